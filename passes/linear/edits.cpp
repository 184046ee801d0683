#include "regraft/passes/linear/edits.h"

#include <algorithm>
#include <cmath>

#include "regraft/core/deferred.h"

namespace regraft::passes::linear {
namespace {

// Constants of more elements are not read, unless they are f16 and may overflow.
constexpr int64_t kReadUpTo = 1 << 14;
constexpr const char* kOutOfRange = "the weights would go out of range";

bool is_arithmetic(const Node& node) { return is_one_of(node, {"Add", "Sub", "Sum", "Mul", "Div"}); }

bool overflows(const Tensor& before, const Tensor& after) {
  const auto is_finite = [](double value) { return std::isfinite(value); };
  return std::ranges::count_if(after.to_doubles(), is_finite) * before.count() <
         std::ranges::count_if(before.to_doubles(), is_finite) * after.count();
}

bool has_f16_beyond_range(const Tensor& tensor) {
  constexpr uint16_t kExponent = 0x7c00;
  const Bytes bytes = tensor.bytes();
  return std::ranges::any_of(bytes.as<uint16_t>(), [](uint16_t bits) { return (bits & kExponent) == kExponent; });
}

// From a sample of the elements.
double typical_magnitude(const Tensor& tensor) {
  const int64_t samples = std::min<int64_t>(tensor.count(), 61);
  const size_t unit = bit_width(tensor.type()) / 8;
  double total = 0;
  for (int64_t k = 0; k < samples; ++k) {
    uint64_t bits = 0;
    tensor.read_part(tensor.count() * k / samples * unit, std::as_writable_bytes(std::span(&bits, 1)).first(unit));
    total += std::abs(decode_float(tensor.type(), bits));
  }
  return total / static_cast<double>(samples);
}

bool stays_in_range(const Tensor& before, const Tensor& after, const Affine& affine) {
  // Within these bounds, weights of any sensible size stay within the range of f32.
  constexpr double kLargestScale = 1e12;
  if (affine.largest_scale() > kLargestScale) return false;
  if (affine.largest_scale() != 0 && affine.largest_scale() < 1 / kLargestScale) return false;
  const bool is_f16 = before.type() == ElementType::F16;
  if (affine.largest_scale() > 1 &&
      (after.count() <= kReadUpTo ? overflows(before, after) : is_f16 && has_f16_beyond_range(after))) {
    return false;
  }
  if (affine.least_scale() >= 1 || affine.largest_scale() == 0 || (!is_f16 && after.count() > kReadUpTo)) return true;
  const double least_accurate = 8 * (is_f16 ? 0x1p-14 : 0x1p-126);
  return typical_magnitude(after) > least_accurate || typical_magnitude(before) == 0;
}

}  // namespace

bool Edits::refuse(const char* reason) {
  if (!refusal_) refusal_ = reason;
  return false;
}

bool Edits::is_arithmetic_only() const {
  return std::ranges::all_of(edits_, [](const Edit& edit) { return is_arithmetic(*edit.node); });
}

bool Edits::set_scaled(Node& node, size_t operand, const Tensor& tensor, const Affine& affine) {
  if (!copies_->allows_rewriting(*node.operand(operand))) {
    return refuse("the weights are shared, and a copy for each user is over the fold limit");
  }
  if (!stays_in_range(*node.operand(operand)->constant(), tensor, affine)) return refuse(kOutOfRange);
  edits_.push_back({&node, operand, tensor});
  return true;
}

bool Edits::map_tensor(Node& node, size_t operand, const Tensor& tensor, const Affine& affine) {
  if (tensor.count() == 0) return false;
  Ints shape = tensor.shape();
  const int64_t axis = affine.is_uniform() ? -1 : affine.axis();
  const bool is_vector = tensor.count() == 1 || (std::ssize(shape) >= -axis && shape.end()[axis] == tensor.count());
  if (!affine.is_uniform()) {
    if (std::ssize(shape) < -axis) shape.insert(shape.begin(), -axis - std::ssize(shape), 1);
    if (tensor.count() == 1) shape.end()[axis] = affine.size();
    if (shape.end()[axis] != affine.size()) return refuse("a constant would have to grow");
  }
  if (!is_vector && !affine.has_shift()) {
    return set_scaled(node, operand, scaled(tensor.reshaped(shape), affine.scales(shape.end()[axis]), axis), affine);
  }
  // A vector for each layer is no growth to speak of.
  if (!is_vector && (tensor.count() > kReadUpTo || !copies_->allows_rewriting(*node.operand(operand)))) return false;
  Numbers numbers = tensor.to_doubles();
  numbers.resize(element_count(shape), numbers[0]);
  const int64_t run = shape.empty() ? 1 : strides_of(shape).end()[axis];
  for (int64_t k = 0; k < std::ssize(numbers); ++k) {
    const int64_t position = k / run % affine.size();
    numbers[k] *= affine.scale(position);
    // Adding 0 would lose the sign of a factor of -0.
    if (affine.shift(position) != 0) numbers[k] += affine.shift(position);
  }
  const Tensor result = Tensor::from_doubles(tensor.type(), shape, numbers);
  if (overflows(tensor, result)) return refuse("the bias would go out of range");
  const bool is_factor = is_arithmetic(node) ? is_one_of(node, {"Mul", "Div"}) : operand < 2;
  if (is_factor && !stays_in_range(tensor, result, affine)) return refuse(kOutOfRange);
  edits_.push_back({&node, operand, result});
  return true;
}

bool Edits::map_constant(Node& node, size_t operand, const Affine& affine) {
  const Tensor* tensor = node.operand(operand)->constant();
  return tensor ? map_tensor(node, operand, *tensor, affine) : refuse("a scale or a bias is not a constant");
}

bool Edits::map_bias(Node& node, size_t operand, const Affine& affine, const Ints& shape) {
  if (node.operand(operand)) return map_constant(node, operand, affine);
  if (!affine.has_shift()) return true;
  return map_tensor(node, operand, TensorBuffer(node.operand(1)->element_type(), shape).finish(), affine);
}

bool Edits::map_layer_bias(const Layer& layer, const Affine& affine) {
  Node& node = layer.node();
  if (node.is("MatMul") && affine.has_shift() && node.output()->rank() != 2) return false;
  const double beta = node.operand(2) ? node.attributes().get_or<float>("beta", 1) : 1;
  return map_bias(node, 2, affine.along(-1).after_scaling(beta), {layer.outputs()});
}

bool Edits::map_outputs(const Layer& layer, const Affine& affine) {
  return map_layer_bias(layer, affine) &&
         (!affine.has_scale() || set_scaled(layer.node(), 1, layer.with_outputs_scaled(affine), affine));
}

bool Edits::map_inputs(const Layer& layer, const Affine& affine) {
  if (affine.has_scale() && !set_scaled(layer.node(), 1, layer.with_inputs_scaled(affine), affine)) return false;
  if (!affine.has_shift()) return true;
  const Affine response = layer.response_to_shift(affine);
  if (!std::isfinite(response.largest_shift())) return refuse("the weights are not finite");
  const auto add = layer.bias_add();
  return add ? map_constant(*add->first, add->second, response) : map_layer_bias(layer, response);
}

void Edits::apply(Node& folded, size_t operand, Patch& patch) const {
  std::vector<Node*> nodes;
  for (const Edit& edit : edits_) {
    if (!std::ranges::contains(nodes, edit.node)) nodes.push_back(edit.node);
  }
  for (Node* node : nodes) {
    Values operands = node->operands();
    Attributes attributes = node->attributes();
    for (const Edit& edit : edits_) {
      if (edit.node != node) continue;
      operands.resize(std::max(operands.size(), edit.operand + 1));
      operands[edit.operand] = patch.constant(edit.tensor);
      if (node->is("Gemm") && edit.operand == 2) attributes.erase("beta");
    }
    const Name op = node->is("MatMul") && operands.size() == 3 ? Name("Gemm") : node->op();
    Node& edited = patch.add_node(node->graph(), op, operands, attributes, node->outputs().size());
    edited.metadata = node->metadata;
    for (size_t k = 0; k < node->outputs().size(); ++k) {
      const Value* like = node->output(k) == folded.operand(operand) ? folded.output() : node->output(k);
      edited.output(k)->name = like->name;
      edited.output(k)->metadata = like->metadata;
      patch.replace(node->output(k), edited.output(k));
    }
  }
  patch.replace(folded.output(), folded.operand(operand));
}

}  // namespace regraft::passes::linear
