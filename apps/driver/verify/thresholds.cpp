#include "regraft/apps/driver/verify/thresholds.h"

#include <cmath>

#include "regraft/apps/driver/verify/hints.h"

namespace regraft::probing {
namespace {

enum class Lying { Below, At, Above };

int64_t way_of(size_t bound, Lying lying) { return 3 * static_cast<int64_t>(bound) + static_cast<int64_t>(lying); }

// The operand that the others are bounds for.
size_t bounded_operand(const Node& node) {
  return !node.is("Clip") && node.operand_count() > 1 && small_constant(node.operand(0)).size() == 1 ? 1 : 0;
}

const Tensor* real_tensor(const Data& data) {
  const auto* tensor = std::get_if<Tensor>(&data);
  return tensor && (is_float(tensor->type()) || is_integer(tensor->type())) ? tensor : nullptr;
}

bool cuts_at_fixed_size(const Node& slice) {
  const auto is_size = [](double number) { return std::abs(number) > 1 && std::abs(number) <= 0x1p20; };
  return !slice.operand(0)->type().fixed_shape() && (std::ranges::any_of(small_constant(slice.operand(1)), is_size) ||
                                                     std::ranges::any_of(small_constant(slice.operand(2)), is_size));
}

void add_open_crossings(const Node& node, std::vector<Branch>& crossings) {
  // A greater bound guards against overflow, and on inputs that reach it little else is sound.
  constexpr double kLargestFloat = 1e4;
  const size_t bounded = bounded_operand(node);
  for (size_t k = 0; k < node.operand_count(); ++k) {
    const std::vector<double> bound = small_constant(node.operand(k));
    if (k == bounded || bound.size() != 1) continue;
    const bool is_whole = is_integer(node.operand(k)->element_type());
    if (!is_whole && std::abs(bound[0]) > kLargestFloat) continue;
    if (node.is("Equal") || (is_whole && is_comparison(node))) crossings.emplace_back(&node, way_of(k, Lying::At));
    if (node.is("Equal")) continue;
    for (const Lying lying : {Lying::Below, Lying::Above}) crossings.emplace_back(&node, way_of(k, lying));
  }
}

}  // namespace

bool may_have_threshold(const Node& node) {
  static const Name others[] = {"Clip", "Max", "Min", "Slice"};
  return is_comparison(node) || std::ranges::contains(others, node.op());
}

Ints ways_crossed(const Node& node, std::span<const Data> inputs, std::span<const Data> outputs) {
  if (node.is("Slice")) return {std::get<Tensor>(outputs[0]).count() < std::get<Tensor>(inputs[0]).count() ? 0 : 1};
  const size_t bounded = bounded_operand(node);
  const Tensor* data = real_tensor(inputs[bounded]);
  Ints ways;
  for (size_t k = 0; k < inputs.size() && data; ++k) {
    const Tensor* limit = real_tensor(inputs[k]);
    if (k == bounded || !limit || limit->count() != 1) continue;
    const double bound = limit->to_doubles()[0];
    for (const double number : data->to_doubles()) {
      if (std::isfinite(number))
        add_once(ways, way_of(k, number < bound ? Lying::Below : number > bound ? Lying::Above : Lying::At));
    }
  }
  return ways;
}

std::vector<Branch> open_crossings(const Graph& graph) {
  std::vector<Branch> crossings;
  for_each_node(graph, [&](const Node& node) {
    if (!may_have_threshold(node) || !node.is_used() || !node.operand(0) || node.output()->facts.known_tensor()) return;
    if (!node.is("Slice")) {
      add_open_crossings(node, crossings);
    } else if (cuts_at_fixed_size(node)) {
      crossings.emplace_back(&node, 0);
    }
  });
  return crossings;
}

}  // namespace regraft::probing
