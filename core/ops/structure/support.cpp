#include "regraft/core/ops/structure/support.h"

#include <algorithm>
#include <numeric>

#include "regraft/core/op.h"

namespace regraft::ops {
namespace {

// Adds the value's contents to `labelled`, and gives a tensor of their positions there.
std::optional<Tensor> label(const Value& value, std::vector<Dim>& labelled) {
  const auto& contents = value.facts.contents;
  if (!contents) return std::nullopt;
  Ints labels(contents->size());
  std::ranges::iota(labels, std::ssize(labelled));
  labelled.append_range(*contents);
  return Tensor::of(*value.type().fixed_shape(), labels);
}

}  // namespace

const Shape* inherit_element_type(const Node& node, std::span<Facts> outputs, size_t operand) {
  const Value& source = required_operand(node, operand);
  const bool is_typed = source.element_type() != ElementType::Unknown;
  for (size_t k = 0; k < outputs.size(); ++k) {
    outputs[k].type = Type::tensor(is_typed ? source.element_type() : node.output(k)->declared.element);
  }
  return source.shape() ? &*source.shape() : nullptr;
}

void infer_like_input(const Node& node, std::span<Facts> outputs) {
  if (const Shape* shape = inherit_element_type(node, outputs)) outputs[0].type.shape = *shape;
}

void trace_contents(const Node& node, std::span<Facts> outputs, std::span<const size_t> moved) {
  if (!std::ranges::all_of(outputs, has_tracked_contents, &Facts::type)) return;
  std::vector<Dim> labelled{0};
  std::vector<Data> inputs(node.operand_count());
  for (size_t k = 0; k < inputs.size(); ++k) {
    const Value* operand = node.operand(k);
    if (!operand) continue;
    auto tensor = std::ranges::contains(moved, k) ? label(*operand, labelled) : operand->facts.known_tensor();
    if (!tensor) return;
    inputs[k] = std::move(*tensor);
  }
  Budget budget{.bytes = 1 << 16, .work = 1 << 16, .portable_only = true};
  std::vector<Data> results;
  try {
    results = find_op(node.op())->kernel(Call(node, inputs, budget));
  } catch (const Unsupported&) {
    return;
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    auto& contents = outputs[k].contents.emplace();
    for (const int64_t position : std::get<Tensor>(results[k]).to_ints()) contents.push_back(labelled[position]);
  }
}

Ints fixed(const Shape& shape) {
  auto sizes = to_ints(shape);
  require(sizes, "the result is too large");
  element_count(*sizes);
  return std::move(*sizes);
}

void require_sizes(std::span<const Dim> sizes, std::string_view what) {
  for (const Dim& size : sizes) {
    if (size.range().max < 0) fail("{} is negative ({})", what, size.to_string());
  }
}

void require_equal(const Dim& a, const Dim& b, std::string_view what) {
  if (provably_different(a, b)) fail("{} differ: {} and {}", what, a.to_string(), b.to_string());
}

Ints list_operand(const Call& call, size_t index) {
  const Tensor& list = call.tensor(index);
  require(list.rank() == 1, "operand {} must be a vector, but has rank {}", index, list.rank());
  return list.to_ints();
}

int64_t int_operand(const Call& call, size_t index) {
  const Tensor& scalar = call.tensor(index);
  require(scalar.count() == 1, "operand {} must have one element, not {}", index, scalar.count());
  return scalar.to_ints()[0];
}

bool is_list_of_sizes(const Value* value) {
  const auto sizes = known_dims(value);
  return sizes && value->rank() == 1 &&
         std::ranges::all_of(*sizes, [](const Dim& size) { return provably_less_equal(0, size); });
}

}  // namespace regraft::ops
