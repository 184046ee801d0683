#include "regraft/passes/lowering/builder.h"

#include <algorithm>
#include <ranges>

#include "regraft/core/evaluate.h"
#include "regraft/core/op.h"
#include "regraft/passes/lowering/table.h"

namespace regraft::passes::lowering {
namespace {

bool vanishes_with(const Dim& size, const Dim& wanted) {
  if (size == wanted) return true;
  const auto without = [](const Dim& dim, const Symbol& zero) {
    return dim.substitute([&](const Symbol& symbol) { return symbol == zero ? std::optional<Dim>(0) : std::nullopt; });
  };
  Dim symbols = 1;
  for (const Symbol& symbol : wanted.symbols()) {
    if (without(size, symbol) != 0) return false;
    symbols = symbols * Dim(symbol);
  }
  // A multiple of a product of symbols is zero only if one of them is.
  const auto factor = wanted.substitute([](const Symbol&) { return std::optional<Dim>(1); }).constant();
  return factor && *factor != 0 && symbols * *factor == wanted;
}

}  // namespace

const Shape& shape_of(const Value* value) {
  require(value && value->shape(), "the rank of an operand is unknown");
  return *value->shape();
}

int64_t rank_of(const Value* value) { return std::ssize(shape_of(value)); }

int64_t fixed_size(const Value* value, int64_t axis) {
  const auto size = shape_of(value)[normalize_axis(axis, rank_of(value))].constant();
  require(size, "the size of axis {} is not fixed", axis);
  return *size;
}

Ints axes_between(int64_t begin, int64_t end) {
  return std::views::iota(begin, std::max(begin, end)) | std::ranges::to<Ints>();
}

bool reads_zeros_alike(const Value* data, const Value* target) {
  // A zero would ask for an empty result.
  if (data->shape() && product(*data->shape()).range().min > 0) return true;
  const auto sizes = known_dims(target);
  if (!sizes) return false;
  for (size_t k = 0; k < sizes->size(); ++k) {
    if (provably_different((*sizes)[k], 0)) continue;
    if (std::ranges::contains(*sizes, Dim(-1)) || data->rank() <= k || !vanishes_with((*data->shape())[k], (*sizes)[k]))
      return false;
  }
  return true;
}

Results Builder::run(const Lowering& lowering) {
  lowering_ = lowering.name;
  Results results = lowering.lower(*this);
  if (results.empty()) return results;
  results.resize(node_.outputs().size());
  for (size_t k = 0; k < results.size(); ++k) require(results[k] || !wants(k), "its output {} is used", k);
  return results;
}

Builder Builder::within(Graph& body) const {
  Builder inner = *this;
  inner.graph_ = &body;
  return inner;
}

// A node that another lowering has just made has no users yet.
bool Builder::wants(size_t output) const {
  return output < node_.outputs().size() && (caller_ || node_.output(output)->is_used());
}

int64_t Builder::axis() const { return normalize_axis(integer("axis"), rank_of(in())); }

Ints Builder::ints(size_t index, std::string_view what) const {
  const auto values = known_ints(in(index));
  require(values, "its {} must be constant", what);
  return *values;
}

Values Builder::folded(const Node& node, size_t max_bytes) {
  std::vector<Tensor> tensors;
  for (const Value* output : node.outputs()) {
    if (auto tensor = output->facts.known_tensor()) tensors.push_back(std::move(*tensor));
  }
  if (tensors.size() < node.outputs().size()) {
    if (!is_pure(node) || !node.bodies().empty()) return {};
    std::vector<Data> inputs;
    for (const Value* operand : node.operands()) {
      const auto tensor = operand ? operand->facts.known_tensor() : std::nullopt;
      if (operand && (!tensor || tensor->byte_size() > max_bytes)) return {};
      inputs.push_back(tensor ? Data(*tensor) : Data());
    }
    tensors.clear();
    try {
      Budget budget{.bytes = max_bytes, .portable_only = true};
      for (const Data& result : evaluate(node, inputs, budget)) {
        if (!std::holds_alternative<Tensor>(result)) return {};
        tensors.push_back(std::get<Tensor>(result));
      }
    } catch (const Error&) {
      return {};
    }
  }
  Values constants;
  for (const Tensor& tensor : tensors) constants.push_back(constant(tensor));
  return constants;
}

bool Builder::is_under_way(const Lowering& lowering, Name op) const {
  return (lowering_ == lowering.name && node_.op() == op) || (caller_ && caller_->is_under_way(lowering, op));
}

// What a failed attempt has made is unused, and the patch erases it.
Values Builder::lowered(const Node& node, const std::string& objection) {
  for (const Lowering& lowering : all_lowerings()) {
    const bool applies = lowering.ops.empty() || std::ranges::contains(lowering.ops, node.op());
    if (!applies || is_under_way(lowering, node.op())) continue;
    try {
      if (Results results = Builder(node, patch_, this).run(lowering); !results.empty()) return results;
    } catch (const Error&) {
      continue;
    }
  }
  fail("that needs {}, but {}", node.op(), objection);
}

Values Builder::ops(Name op, const Values& operands, Attributes attributes, size_t output_count) {
  constexpr size_t kSmall = 4096;
  const Node& node = patch_.add_node(*graph_, op, operands, std::move(attributes), output_count);
  if (Values constants = folded(node, kSmall); !constants.empty()) return constants;
  if (const Objection objection = patch_.target().objection(node)) return lowered(node, *objection);
  return {node.outputs().begin(), node.outputs().end()};
}

Value* Builder::op(Name op, const Values& operands, Attributes attributes) {
  return ops(op, operands, std::move(attributes), 1)[0];
}

Values Builder::again(const Values& operands, const Attributes& changed,
                      std::initializer_list<std::string_view> dropped) {
  Attributes attributes = node_.attributes();
  for (const auto& [name, value] : changed) attributes.set(name, value);
  for (const std::string_view name : dropped) attributes.erase(name);
  return ops(node_.op(), operands, std::move(attributes), node_.outputs().size());
}

Value* Builder::like(const Value* model, double number) {
  const ElementType type = model->element_type();
  require(bit_width(type) > 0, "an operand is not known to hold numbers");
  if (is_float(type)) return constant(Tensor::from_doubles(type, {}, std::span(&number, 1)));
  return constant(Tensor::from_ints(type, {}, Ints{static_cast<int64_t>(number)}));
}

Value* Builder::cast(Value* value, ElementType type) {
  require(is_known(type), "an element type is unknown");
  return value->element_type() == type ? value : op("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
}

Value* Builder::sizes(Value* value, int64_t begin, int64_t end) {
  const Shape& all = shape_of(value);
  require(0 <= begin && begin <= end && end <= std::ssize(all), "an operand has too few axes");
  if (const auto fixed = to_ints(std::span(all).subspan(begin, end - begin))) return list(*fixed);
  return end - begin == std::ssize(all) ? shape(value) : gather(shape(value), 0, list(axes_between(begin, end)));
}

Value* Builder::count(Value* value, int64_t begin, int64_t end) {
  Value* total = begin < end ? size(value, begin) : list({1});
  for (int64_t axis = begin + 1; axis < end; ++axis) total = op("Mul", {total, size(value, axis)});
  return total;
}

Value* Builder::concat(Values parts, int64_t axis) {
  Value* first = parts.at(0);
  std::erase_if(parts, [](const Value* part) { return part->rank() == 1 && known_count(part) == 0; });
  return parts.empty() ? first : parts.size() == 1 ? parts[0] : op("Concat", parts, {{"axis", axis}});
}

Value* Builder::positions(Value* size, int64_t axis, int64_t rank) {
  Ints others = axes_between(0, rank);
  std::erase(others, axis);
  return unsqueeze(op("Range", {scalar(0), reshape(size, list({})), scalar(1)}), others);
}

Value* Builder::reshape(Value* value, Value* target) {
  if (value->shape() && value->shape() == known_dims(target)) return value;
  return op("Reshape", {value, target}, {{"allowzero", int64_t{!reads_zeros_alike(value, target)}}});
}

Value* Builder::unsqueeze(Value* value, const Ints& axes) {
  return axes.empty() ? value : op("Unsqueeze", {value, list(axes)});
}

Value* Builder::transpose(Value* value, const Ints& perm) {
  return is_identity(perm) ? value : op("Transpose", {value}, {{"perm", perm}});
}

Value* Builder::reduce(Name op, Value* value, const Ints& axes, bool keeps_axes) {
  return axes.empty() ? value : this->op(op, {value, list(axes)}, {{"keepdims", int64_t{keeps_axes}}});
}

Value* Builder::slice(Value* value, int64_t axis, Value* begin, Value* end) {
  return op("Slice", {value, begin, end, list({axis})});
}

Value* Builder::gather(Value* value, int64_t axis, Value* indices) {
  return op("Gather", {value, indices}, {{"axis", axis}});
}

}  // namespace regraft::passes::lowering
