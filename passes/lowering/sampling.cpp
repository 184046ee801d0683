// GridSample, as gathers of each point's neighbours.
#include "regraft/passes/lowering/table.h"

namespace regraft::passes::lowering {
namespace {

using enum ElementType;

// One neighbour of every point, each part of shape [batch, 1, points].
struct Neighbour {
  // Row-major, over the axes so far.
  Value* place;
  Value* is_inside;
  Value* weight;
};

std::vector<Neighbour> neighbours_along(Builder& b, Value* points, int64_t axis) {
  // The grid lists the last axis first.
  Value* unit = b.op("Add", {b.gather(points, 3, b.scalar(rank_of(b.in()) - 1 - axis)), b.like(points, 1)});
  Value* size = b.cast(b.size(b.in(), axis), points->element_type());
  Value* zero = b.like(points, 0);
  Value* one = b.like(points, 1);
  Value* last = b.op("Sub", {size, one});
  Value* doubled =
      b.integer("align_corners") != 0 ? b.op("Mul", {unit, last}) : b.op("Sub", {b.op("Mul", {unit, size}), one});
  Value* exact = b.op("Mul", {doubled, b.like(points, 0.5)});
  if (b.text("padding_mode") == "border") exact = b.op("Min", {b.op("Max", {exact, zero}), last});
  const auto at = [&](Value* place, Value* weight) {
    Value* is_inside = b.op("And", {b.op("Greater", {place, b.like(points, -1)}), b.op("Less", {place, size})});
    return Neighbour{b.cast(b.op("Where", {is_inside, place, zero}), I64), is_inside, weight};
  };
  if (b.text("mode") == "nearest") return {at(b.op("Round", {exact}), one)};
  Value* below = b.op("Floor", {exact});
  Value* share = b.op("Sub", {exact, below});
  return {at(below, b.op("Sub", {one, share})), at(b.op("Add", {below, one}), share)};
}

Results lower_grid_sample(Builder& b) {
  require(b.text("mode") == "nearest" || b.text("mode") == "linear", "its mode is {}", b.text("mode"));
  require(b.text("padding_mode") != "reflection", "it pads by reflection");
  Value* x = b.in();
  require(is_float(x->element_type()), "it samples integers");
  Value* grid = b.in(1)->element_type() == F64 ? b.in(1) : b.cast(b.in(1), F32);
  const int64_t rank = rank_of(x);
  require(rank > 2, "it has no axis to sample");
  require(rank <= 10, "each axis doubles the nodes, and it has {}", rank);
  Value* count = b.count(grid, 1, rank - 1);
  Value* points = b.reshape(grid, b.concat({b.size(grid, 0), b.list({1}), count, b.list({rank - 2})}));
  std::vector<Neighbour> corners = neighbours_along(b, points, 2);
  for (int64_t axis = 3; axis < rank; ++axis) {
    const std::vector<Neighbour> sides = neighbours_along(b, points, axis);
    for (const Neighbour& corner : std::exchange(corners, {})) {
      Value* start = b.op("Mul", {corner.place, b.size(x, axis)});
      for (const Neighbour& side : sides) {
        corners.push_back({b.op("Add", {start, side.place}), b.op("And", {corner.is_inside, side.is_inside}),
                           b.op("Mul", {corner.weight, side.weight})});
      }
    }
  }
  Value* flat = b.reshape(x, b.concat({b.sizes(x, 0, 2), b.count(x, 2, rank)}));
  Value* every_channel = b.concat({b.size(x, 1), b.list({1})});
  Value* sum = nullptr;
  for (const Neighbour& corner : corners) {
    Value* read = b.op("GatherElements", {flat, b.op("Expand", {corner.place, every_channel})}, {{"axis", int64_t{2}}});
    read = b.op("Where", {corner.is_inside, read, b.like(x, 0)});
    if (corners.size() > 1) read = b.op("Mul", {read, b.cast(corner.weight, x->element_type())});
    sum = sum ? b.op("Add", {sum, read}) : read;
  }
  return b.reshape(sum, b.concat({b.sizes(x, 0, 2), b.sizes(grid, 1, rank - 1)}));
}

}  // namespace

Table sampling_lowerings() { return {{"lower-grid-sample", {"GridSample"}, lower_grid_sample}}; }

}  // namespace regraft::passes::lowering
