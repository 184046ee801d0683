// How each op takes an extra axis for time. That axis stays where it is if the op allows, and else goes to the front.
#include "regraft/passes/batching/table.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "regraft/core/error.h"
#include "regraft/core/op.h"
#include "regraft/core/ops/operands.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/core/ops/structure/transpose.h"
#include "regraft/passes/building.h"
#include "regraft/passes/loops/port_axes.h"

namespace regraft::passes {
namespace {

using Results = std::vector<Steps>;

// One node on its way out of a loop.
struct Move {
  const Node& node;
  std::span<const Steps> operands;
  const StepBuilder& build;

  Patch& patch() const { return build.patch(); }
  int64_t number(std::string_view name, int64_t fallback = 0) const { return node.attributes().get_or(name, fallback); }

  // The first operand, where no other may vary, with time at `last_axis` or before.
  Steps data(int64_t last_axis = Interval().max) const {
    require(std::ranges::none_of(operands.subspan(1), [](const Steps& other) { return other.axis.has_value(); }),
            "only its first operand may change from step to step");
    return *operands[0].axis <= last_axis ? operands[0] : build.with_time_at(operands[0], 0);
  }

  // The same op on new leading operands, with time at `axis` of each result.
  Results again(Values leading, int64_t axis, const Attributes& changes = {}) const {
    for (const Steps& rest : operands | std::views::drop(leading.size())) leading.push_back(rest.value);
    Attributes attributes = node.attributes();
    for (const auto& [name, value] : changes) attributes.set(name, value);
    Results results;
    for (Value* output : build.add_node(node.op(), leading, attributes, node.outputs().size()).outputs()) {
      results.push_back({output, axis});
    }
    return results;
  }

  // A list with one more entry.
  Value* inserting(Value* list, int64_t position, int64_t entry) const {
    const auto part = [&](int64_t begin, int64_t end) {
      return build.add("Slice", {list, patch().list({begin}), patch().list({end})});
    };
    return build.add("Concat", {part(0, position), patch().list({entry}), part(position, Interval().max)},
                     {{"axis", int64_t{0}}});
  }
};

Ints constant_ints(const Value* value) {
  const auto ints = known_ints(value);
  require(ints, "its axes are not constant");
  return *ints;
}

Ints outer_axes(const Steps& steps, Ints axes) {
  for (int64_t& axis : axes) axis = steps.outer_axis(axis);
  return axes;
}

struct Alignment {
  Values operands;
  int64_t axis = 0;
};

// Time goes where the varying operand of the highest rank has it, provided that `core` axes are left behind it.
Alignment align(const StepBuilder& build, std::span<const Steps> operands, int64_t core = 0) {
  int64_t rank = 0;
  const Steps* leader = nullptr;
  for (const Steps& operand : operands) {
    rank = std::max(rank, operand.rank());
    if (operand.axis && (!leader || operand.rank() > leader->rank())) leader = &operand;
  }
  Alignment alignment;
  if (*leader->axis > 0 && *leader->axis <= leader->rank() - core) {
    alignment.axis = *leader->axis + rank - leader->rank();
  }
  for (const Steps& operand : operands) alignment.operands.push_back(build.aligned(operand, rank, alignment.axis));
  return alignment;
}

Results elementwise(const Move& move) {
  const auto [operands, axis] = align(move.build, move.operands);
  return move.again(operands, axis);
}

Results with_scalar_operands(const Move& move) { return move.again({move.data().value}, *move.data().axis); }

Results prelu(const Move& move) {
  require(move.operands[0].axis, "only its slope changes from step to step");
  return elementwise(move);
}

Steps multiply(const StepBuilder& build, const Steps& a, const Steps& b) {
  if (!a.axis && !b.axis) return {build.add("MatMul", {a.value, b.value})};
  // The steps become more rows of one product.
  if (!b.axis && b.rank() <= 2) {
    const Steps rows = *a.axis < a.rank() ? a : build.with_time_at(a, 0);
    return {build.add("MatMul", {rows.value, b.value}), rows.axis};
  }
  if (!a.axis && a.rank() <= 2) {
    if (b.rank() == 1) return multiply(build, b, a.rank() == 2 ? build.transposed(a, {1, 0}) : a);
    if (b.rank() == 2 && (*b.value->shape())[b.outer_axis(1)] == 1) {
      return build.unsqueezed(multiply(build, a, build.squeezed(b, 1)), a.rank() - 1);
    }
  }
  if (b.rank() == 1) return build.squeezed(multiply(build, a, build.unsqueezed(b, 1)), -1);
  if (a.rank() == 1) return build.squeezed(multiply(build, build.unsqueezed(a, 0), b), -2);
  if (!b.axis && (*a.value->shape())[a.outer_axis(-2)] == 1) {
    const int64_t row_axis = std::max(a.rank(), b.rank()) - 2;
    const Steps rows = build.with_time_at(build.squeezed(a, -2), a.rank() - 2);
    return build.unsqueezed({build.add("MatMul", {rows.value, b.value}), row_axis}, row_axis);
  }
  const auto [operands, axis] = align(build, std::array{a, b}, 2);
  Value* result = build.add("MatMul", operands);
  require(build.has_steps() || !can_fail(*result->producer()), "it may fail over no steps");
  return {result, axis};
}

Results matmul(const Move& move) { return {multiply(move.build, move.operands[0], move.operands[1])}; }

Results gemm(const Move& move) {
  const StepBuilder& build = move.build;
  const auto factor = [&](size_t index, std::string_view flag) {
    return move.number(flag) != 0 ? build.transposed(move.operands[index], {1, 0}) : move.operands[index];
  };
  const auto scaled = [&](Steps steps, std::string_view name) {
    const double scale = move.node.attribute<float>(name);
    if (scale == 1) return steps;
    const ElementType type = steps.value->element_type();
    require(is_float(type) && scale != 0, "runtimes differ on its {}", name);
    steps.value = build.add("Mul", {steps.value, move.patch().constant(Tensor::from_doubles(type, {}, {&scale, 1}))});
    return steps;
  };
  const Steps left = factor(0, "transA");
  const Steps result = scaled(multiply(build, left, factor(1, "transB")), "alpha");
  if (!move.node.operand(2)) return {result};
  const auto [terms, axis] = align(build, std::array{result, scaled(move.operands[2], "beta")});
  return {{build.add("Add", terms), axis}};
}

// What an equation with no arrow gives: the ellipsis, and then the letters that occur once.
std::string implicit_result(const std::string& terms) {
  std::string letters;
  for (const char letter : terms) {
    if (letter != ',' && std::ranges::count(terms, letter) == 1) letters += letter;
  }
  std::ranges::sort(letters);
  return (terms.contains('.') ? "..." : "") + letters;
}

// Its two terms and its result may spell a product with a matrix of weights, turned either way.
std::optional<Steps> as_projection(const Move& move, const Strings& terms, const std::string& result) {
  if (terms.size() != 2) return std::nullopt;
  const size_t data = move.operands[0].axis ? 0 : 1;
  const std::string& rows = terms[data];
  const std::string& matrix = terms[1 - data];
  const Steps& weights = move.operands[1 - data];
  if (weights.axis || matrix.size() != 2 || rows.empty() || !matrix.contains(rows.back())) return std::nullopt;
  const int64_t summed = matrix[0] == rows.back() ? 0 : 1;
  const std::string kept = rows.substr(0, rows.size() - 1);
  if (matrix[0] == matrix[1] || kept.find_first_of(matrix) != std::string::npos ||
      result != kept + matrix[1 - summed]) {
    return std::nullopt;
  }
  const Steps& steps = move.operands[data];
  // Unlike MatMul, an Einsum may broadcast the axis that it sums over.
  if ((*steps.value->shape())[steps.outer_axis(-1)] != weights.value->shape()->at(summed)) return std::nullopt;
  return multiply(move.build, steps, move.build.transposed(weights, {summed, 1 - summed}));
}

Results einsum(const Move& move) {
  std::string equation = move.node.attribute<std::string>("equation");
  std::erase(equation, ' ');
  char time = 'z';
  while (time >= 'a' && equation.contains(time)) --time;
  require(time >= 'a', "its equation has no letter to spare");
  const size_t arrow = equation.find("->");
  std::string result = arrow == std::string::npos ? implicit_result(equation) : equation.substr(arrow + 2);
  auto terms = std::ranges::to<Strings>(std::views::split(equation.substr(0, arrow), ','));
  terms.resize(move.operands.size());
  if (const auto projected = as_projection(move, terms, result)) return {*projected};
  const auto is_empty = [](const Value* operand) { return may_be_empty(*operand); };
  require(move.build.has_steps() && std::ranges::none_of(move.node.operands(), is_empty),
          "an operand may be empty, and runtimes die of transposing one for an Einsum");
  const auto letters_ahead = [](const std::string& term) { return std::min(term.find('.'), term.size()); };
  Values operands;
  size_t axis = letters_ahead(result);
  for (size_t k = 0; k < terms.size(); ++k) {
    Steps operand = move.operands[k];
    if (operand.axis) {
      if (std::cmp_greater(*operand.axis, letters_ahead(terms[k]))) operand = move.build.with_time_at(operand, 0);
      terms[k].insert(*operand.axis, 1, time);
      axis = std::min<size_t>(axis, *operand.axis);
    }
    operands.push_back(operand.value);
  }
  result.insert(axis, 1, time);
  return move.again(operands, static_cast<int64_t>(axis), {{"equation", join(terms, ",") + "->" + result}});
}

// Ops that treat each sample of a batch alone take the steps as more samples.
Results per_sample(const Move& move) {
  require(move.node.outputs().size() == 1 && move.number("training_mode") == 0, "it looks across the batch");
  require(!move.node.is("GroupNormalization") ||
              (move.build.has_steps() && provably_less(0, move.node.operand(0)->shape()->at(0))),
          "it fails on an empty batch");
  const Steps data = move.data(1);
  const Shape& from = *data.value->shape();
  Shape merged(from.begin() + 1, from.end());
  merged.at(0) = from[0] * from[1];
  Value* result = move.again({move.build.reshaped(data.value, merged, data)}, 0)[0].value;
  require(result->shape(), "a rank is unknown");
  Shape parted = *result->shape();
  parted[0] = from[1];
  parted.insert(parted.begin(), from[0]);
  return {{move.build.reshaped(result, parted, data), data.axis}};
}

Results along_axis(const Move& move) {
  require(move.number("block_size") == 0, "it works in blocks");
  const Steps data = move.data();
  const int64_t axis = data.outer_axis(move.number("axis"));
  const bool loses_earlier_axis = move.number("keepdims", 1) == 0 && axis < *data.axis;
  return move.again({data.value}, *data.axis - loses_earlier_axis, {{"axis", axis}});
}

Results quantization(const Move& move) {
  return known_count(move.node.operand(1)) == 1 && move.number("block_size") == 0 ? with_scalar_operands(move)
                                                                                  : along_axis(move);
}

// Time must not come between the axes from `axis` on.
Results over_trailing_axes(const Move& move) {
  const int64_t rank = move.operands[0].rank();
  const int64_t axis = normalize_axis(move.number("axis"), rank);
  const Steps data = move.data(axis);
  for (const Steps& weight : move.operands.subspan(1)) {
    require(!weight.value || weight.rank() <= rank - *data.axis, "its weights span the time axis");
  }
  return move.again({data.value}, *data.axis, {{"axis", axis + 1}});
}

// The last axis stays last: it is the fastest, and the only one that older opsets have.
Results softmax(const Move& move) {
  const int64_t rank = move.operands[0].rank();
  return normalize_axis(move.number("axis"), rank) == rank - 1 ? over_trailing_axes(move) : along_axis(move);
}

Results cumulative(const Move& move) {
  const Steps data = move.data();
  const Ints axis = outer_axes(data, constant_ints(move.node.operand(1)));
  require(axis.size() == 1, "it must have one axis");
  return move.again({data.value, scalar(move.patch(), axis[0])}, *data.axis);
}

Results reduction(const Move& move) {
  const Steps data = move.data();
  Ints axes = move.node.operand(1) ? constant_ints(move.node.operand(1)) : Ints();
  if (axes.empty() && move.number("noop_with_empty_axes") == 0) axes = identity_permutation(data.rank());
  require(!axes.empty(), "it reduces no axis");
  axes = outer_axes(data, axes);
  const auto ahead = std::ranges::count_if(axes, [&](int64_t axis) { return axis < *data.axis; });
  return move.again({data.value, move.patch().list(axes)}, *data.axis - (move.number("keepdims") != 0 ? 0 : ahead));
}

Results gather(const Move& move) {
  const Steps& table = move.operands[0];
  const Steps& indices = move.operands[1];
  require(!table.axis || !indices.axis, "both its data and its indices change from step to step");
  const int64_t axis = table.outer_axis(move.number("axis"));
  const int64_t time = indices.axis ? axis + *indices.axis : *table.axis + (axis < *table.axis) * (indices.rank() - 1);
  return move.again({}, time, {{"axis", axis}});
}

Results concat(const Move& move) {
  const Steps& leader = *std::ranges::find_if(move.operands, [](const Steps& part) { return part.axis.has_value(); });
  const int64_t time = *leader.axis;
  Values parts;
  for (const Steps& part : move.operands) {
    parts.push_back(part.axis ? move.build.with_time_at(part, time).value
                              : move.build.repeated(part, time, size_of(move.patch(), leader.value, time)).value);
  }
  return move.again(parts, time, {{"axis", leader.outer_axis(move.number("axis"))}});
}

Results slice(const Move& move) {
  const Steps data = move.data();
  const auto sliced = slice_axes(move.node);
  require(sliced, "its axes or steps are not constant");
  Ints axes;
  for (const SliceAxis& one : *sliced) axes.push_back(data.outer_axis(one.axis));
  return move.again({data.value, move.operands[1].value, move.operands[2].value, move.patch().list(axes)}, *data.axis);
}

Results permute(const Move& move) {
  const auto perm = permutation_of(move.node);
  require(perm, "its permutation is unknown");
  return {move.build.transposed(move.operands[0], *perm)};
}

Results pad(const Move& move) {
  const Steps data = move.data();
  if (const Value* axes = move.node.operand(3)) {
    Value* shifted = move.patch().list(outer_axes(data, constant_ints(axes)));
    return move.again({data.value, move.operands[1].value, move.operands[2].value, shifted}, *data.axis);
  }
  const auto fixed = known_ints(move.node.operand(1));
  if (!fixed) {
    Value* with_end = move.inserting(move.operands[1].value, data.rank() + *data.axis, 0);
    return move.again({data.value, move.inserting(with_end, *data.axis, 0)}, *data.axis);
  }
  // Older opsets take constants only.
  Ints pads = *fixed;
  require(std::ssize(pads) == 2 * data.rank(), "it must have two pads for each axis");
  for (const int64_t position : {data.rank() + *data.axis, *data.axis}) pads.insert(pads.begin() + position, 0);
  return move.again({data.value, move.patch().list(pads)}, *data.axis);
}

Results tile(const Move& move) {
  const Steps data = move.data();
  return move.again({data.value, move.inserting(move.operands[1].value, *data.axis, 1)}, *data.axis);
}

Results expand(const Move& move) {
  const Steps data = move.data(0);
  require(move.node.output()->rank(), "a rank is unknown");
  return move.again({move.build.aligned(data, static_cast<int64_t>(*move.node.output()->rank()), 0)}, 0);
}

Results triangle(const Move& move) {
  const Steps data = move.data(move.operands[0].rank() - 2);
  return move.again({data.value}, *data.axis);
}

// Time can stay wherever as many elements lie ahead of it as before.
Results reshape(const Move& move) {
  Steps data = move.data();
  require(move.node.output()->shape(), "a rank is unknown");
  Shape to = *move.node.output()->shape();
  const auto ahead = [](const Shape& shape, int64_t axis) { return product(std::span(shape).first(axis)); };
  int64_t axis = 0;
  while (axis <= std::ssize(to) && ahead(to, axis) != ahead(*data.value->shape(), *data.axis)) ++axis;
  if (axis > std::ssize(to)) data = move.build.with_time_at(data, axis = 0);
  to.insert(to.begin() + axis, (*data.value->shape())[*data.axis]);
  return {{move.build.reshaped(data.value, to, data), axis}};
}

// Every step has the same shape.
Results shape(const Move& move) {
  const Steps data = move.data();
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis + (axis < 0) * data.rank(), 0, data.rank()); };
  Ints axes;
  for (int64_t axis = bound(move.number("start")); axis < bound(move.number("end", data.rank())); ++axis) {
    axes.push_back(data.outer_axis(axis));
  }
  return {{move.build.add("Gather", {move.build.add("Shape", {data.value}), move.patch().list(axes)})}};
}

struct Row {
  Results (*rule)(const Move&);
  Work work;
};

const Row* row_of(const Node& node) {
  using enum Work;
  static const auto table = [] {
    std::unordered_map<Name, Row> rows;
    const auto add = [&](Results (*rule)(const Move&), Work work, std::initializer_list<const char*> ops) {
      for (const char* op : ops) rows[op] = {rule, work};
    };
    for (const OpDefinition& definition : all_ops()) {
      if (definition.is_elementwise) rows[definition.op] = {elementwise, Computes};
    }
    add(with_scalar_operands, Computes, {"Clip"});
    add(with_scalar_operands, Copies, {"Identity"});
    add(prelu, Computes, {"PRelu"});
    add(quantization, Computes, {"QuantizeLinear", "DequantizeLinear"});
    add(matmul, Multiplies, {"MatMul"});
    add(gemm, Multiplies, {"Gemm"});
    add(einsum, Multiplies, {"Einsum"});
    add(per_sample, Multiplies, {"Conv", "ConvTranspose"});
    add(per_sample, Computes,
        {"MaxPool", "AveragePool", "LpPool", "GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool", "LRN",
         "BatchNormalization", "InstanceNormalization", "GroupNormalization"});
    add(over_trailing_axes, Computes,
        {"LayerNormalization", "RMSNormalization", "Softmax_v1", "Softmax_v11", "LogSoftmax_v1", "LogSoftmax_v11"});
    add(softmax, Computes, {"Softmax", "LogSoftmax", "Hardmax"});
    add(along_axis, Computes, {"LpNormalization", "ArgMax", "ArgMin", "TopK"});
    add(cumulative, Computes, {"CumSum", "CumProd"});
    add(reduction, Computes,
        {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare",
         "ReduceLogSum", "ReduceLogSumExp"});
    add(triangle, Computes, {"Trilu"});
    add(concat, Computes, {"Concat"});
    add(gather, Copies, {"Gather"});
    add(along_axis, Copies, {"Split"});
    add(slice, Copies, {"Slice"});
    add(permute, Copies, {"Transpose"});
    add(pad, Copies, {"Pad"});
    add(tile, Copies, {"Tile"});
    add(expand, Copies, {"Expand"});
    add(reshape, Copies, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"});
    add(shape, Copies, {"Shape"});
    return rows;
  }();
  const auto found = table.find(node.op());
  return found == table.end() ? nullptr : &found->second;
}

}  // namespace

std::optional<Work> work_of(const Node& node) {
  const Row* row = row_of(node);
  return row ? std::optional(row->work) : std::nullopt;
}

std::vector<Steps> over_all_steps(const Node& node, std::span<const Steps> operands, const StepBuilder& builder) {
  const Row* row = row_of(node);
  require(row, "it cannot take a time axis");
  return row->rule({node, operands, builder});
}

}  // namespace regraft::passes
