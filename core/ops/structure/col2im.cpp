// Col2Im: puts blocks back where they lie in an image, and adds up where they overlap.
#include <algorithm>

#include "regraft/core/ops/structure/mover.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {
namespace {

struct ImageAxis {
  int64_t size;
  int64_t block;
  int64_t dilation;
  int64_t stride;
  int64_t pad_before;
  // How many places a block takes along it.
  int64_t places;
};

std::vector<ImageAxis> image_axes(const Call& call) {
  const Ints image = list_operand(call, 1);
  const Ints block = list_operand(call, 2);
  const size_t rank = image.size();
  const Attributes& attributes = call.node().attributes();
  const Ints dilations = attributes.get_or("dilations", Ints(rank, 1));
  const Ints strides = attributes.get_or("strides", Ints(rank, 1));
  const Ints pads = attributes.get_or("pads", Ints(2 * rank, 0));
  require(block.size() == rank && dilations.size() == rank && strides.size() == rank && pads.size() == 2 * rank,
          "the block, dilations, strides and pads must fit an image of {} axes", rank);
  std::vector<ImageAxis> axes;
  for (size_t k = 0; k < rank; ++k) {
    require(std::min({block[k], dilations[k], strides[k]}) > 0 && std::min({image[k], pads[k], pads[rank + k]}) >= 0,
            "a size, dilation, stride or pad is out of range");
    const Dim room = Dim(image[k]) + pads[k] + pads[rank + k] - Dim(dilations[k]) * (block[k] - 1) - 1;
    require(room.range().min >= 0, "the block does not fit in the image");
    axes.push_back({image[k], block[k], dilations[k], strides[k], pads[k], *room.constant() / strides[k] + 1});
  }
  return axes;
}

// Where an element of the block at a place lies in the image. Nothing if that is in the padding.
std::optional<int64_t> pixel_of(std::span<const ImageAxis> axes, int64_t element, int64_t place) {
  int64_t pixel = 0;
  int64_t step = 1;
  for (size_t k = axes.size(); k-- > 0;) {
    const ImageAxis& axis = axes[k];
    const int64_t at = place % axis.places * axis.stride + element % axis.block * axis.dilation - axis.pad_before;
    if (at < 0 || at >= axis.size) return std::nullopt;
    pixel += at * step;
    step *= axis.size;
    place /= axis.places;
    element /= axis.block;
  }
  return pixel;
}

int64_t product_of(std::span<const ImageAxis> axes, int64_t ImageAxis::* part) {
  Ints factors;
  for (const ImageAxis& axis : axes) factors.push_back(axis.*part);
  return element_count(factors);
}

void infer_col2im(const Node& node, std::span<Facts> out) {
  const Shape* columns = inherit_element_type(node, out);
  require(!columns || columns->size() == 3, "the operand must have rank 3");
  const auto image = known_dims(node.operand(1));
  if (!image) return;
  const auto block = known_dims(node.operand(2));
  Shape& shape = out[0].type.shape.emplace(unknown_sizes(2));
  if (columns) shape = {(*columns)[0], block ? floor_div((*columns)[1], product(*block)) : Dim::unknown()};
  shape.append_range(*image);
}

std::vector<Data> run_col2im(const Call& call) {
  const Tensor& columns = call.tensor(0);
  require(columns.rank() == 3, "the operand must have rank 3");
  if (!is_float(columns.type())) throw Unsupported("only floats are implemented");
  const std::vector<ImageAxis> axes = image_axes(call);
  const int64_t block = product_of(axes, &ImageAxis::block);
  const int64_t places = product_of(axes, &ImageAxis::places);
  const int64_t pixels = product_of(axes, &ImageAxis::size);
  require(columns.shape()[1] % block == 0 && columns.shape()[2] == places,
          "the operand does not fit the image and the block");
  Ints shape{columns.shape()[0], columns.shape()[1] / block};
  for (const ImageAxis& axis : axes) shape.push_back(axis.size);
  reserve_work(call, element_count(shape), bit_width(columns.type()) / 8);
  call.budget().spend(columns.count());
  const std::vector<double> values = columns.to_doubles();
  std::vector<double> sums(element_count(shape));
  for (int64_t k = 0; k < columns.count(); ++k) {
    const int64_t row = k / places;
    if (const auto pixel = pixel_of(axes, row % block, k % places)) sums[row / block * pixels + *pixel] += values[k];
  }
  return {Tensor::from_doubles(columns.type(), std::move(shape), sums)};
}

}  // namespace

void add_col2im_op(Definitions& all) { all.push_back({"Col2Im", infer_col2im, run_col2im}); }

}  // namespace regraft::ops
