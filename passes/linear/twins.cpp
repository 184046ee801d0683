#include "regraft/passes/linear/twins.h"

#include <algorithm>
#include <map>

#include "regraft/core/op.h"
#include "regraft/passes/linear/affine.h"

namespace regraft::passes::linear {
namespace {

// The nodes after one part that have a twin after the other, and that treat each position along the axis alike.
class Twins {
 public:
  // The axis counts from the end.
  Twins(Value* first, Value* second, int64_t axis) : axis_(axis), values_{{first, second}} {
    constexpr size_t kMaxNodes = 32;
    std::map<int64_t, Node*> pending;
    for (size_t next = 0; nodes_.size() < kMaxNodes;) {
      for (; next < values_.size(); ++next) {
        for (const Use& use : values_[next].first->uses()) {
          if (use.user()) pending.emplace(use.user()->position(), use.user());
        }
      }
      if (pending.empty() || !pair_up(*pending.extract(pending.begin()).mapped())) break;
      if (const auto last = only_exit()) {
        length_ = nodes_.size();
        exit_ = *last;
      }
    }
  }

  // The most nodes from which just one value goes on, and that value with its twin.
  size_t length() const { return length_; }
  const std::pair<Value*, Value*>& exit() const { return exit_; }

  // Those nodes once more, on the two parts together.
  Value* apply_to(Value* both, Patch& patch) const {
    ValueMap made{{values_[0].first, both}};
    for (const auto& [node, twin] : std::span(nodes_).first(length_)) {
      Values operands = node->operands();
      for (Value*& operand : operands) operand = made.contains(operand) ? made.at(operand) : operand;
      const Node& copy = patch.add_node(node->op(), operands, node->attributes(), node->outputs().size());
      for (size_t k = 0; k < node->outputs().size(); ++k) made[node->output(k)] = copy.output(k);
    }
    return made.at(exit_.first);
  }

 private:
  Value* twin_of(const Value* value) const {
    const auto found = std::ranges::find(values_, value, &std::pair<Value*, Value*>::first);
    return found == values_.end() ? nullptr : found->second;
  }

  bool is_constant_along_axis(const Value* value) const {
    return !value || (value->shape() && (std::ssize(*value->shape()) < -axis_ || value->shape()->end()[axis_] == 1));
  }

  bool treats_positions_alike(const Node& node) const {
    const Values operands = node.operands();
    const auto is_part = [&](const Value* operand) { return twin_of(operand) != nullptr; };
    if (!node.output()->rank()) return false;
    if (is_one_of(node, {"Concat", "Split", "Slice"})) {
      const auto parts = std::ranges::count_if(operands, is_part);
      if (!is_part(operands[0]) || parts != (node.is("Concat") ? std::ssize(operands) : 1)) return false;
      return node.is("Slice") ? keeps_axis_whole(node, axis_) : axis_from_end(node, *node.output()) != axis_;
    }
    const OpDefinition* definition = find_op(node.op());
    return definition && definition->is_elementwise && is_pure(node) &&
           std::ranges::all_of(operands, [&](const Value* x) { return is_part(x) || is_constant_along_axis(x); });
  }

  bool pair_up(Node& node) {
    if (node.outputs().empty() || !treats_positions_alike(node)) return false;
    Values operands = node.operands();
    const Value* known = nullptr;
    for (Value*& operand : operands) {
      if (Value* twin = twin_of(operand)) known = operand = twin;
    }
    if (!known) return false;
    for (const Use& use : known->uses()) {
      Node* twin = use.user();
      if (!twin || twin->op() != node.op() || twin->operands() != operands || twin->attributes() != node.attributes() ||
          twin->outputs().size() != node.outputs().size()) {
        continue;
      }
      nodes_.emplace_back(&node, twin);
      for (size_t k = 0; k < node.outputs().size(); ++k) values_.emplace_back(node.output(k), twin->output(k));
      return true;
    }
    return false;
  }

  std::optional<std::pair<Value*, Value*>> only_exit() const {
    const auto is_inside = [&](const Use& use) {
      return std::ranges::any_of(
          nodes_, [&](const auto& pair) { return pair.first == use.user() || pair.second == use.user(); });
    };
    const auto goes_on = [&](const auto& pair) {
      return !std::ranges::all_of(pair.first->uses(), is_inside) ||
             !std::ranges::all_of(pair.second->uses(), is_inside);
    };
    if (std::ranges::count_if(values_, goes_on) != 1) return std::nullopt;
    return *std::ranges::find_if(values_, goes_on);
  }

  int64_t axis_;
  std::vector<std::pair<Value*, Value*>> values_;
  std::vector<std::pair<Node*, Node*>> nodes_;
  size_t length_ = 0;
  std::pair<Value*, Value*> exit_;
};

}  // namespace

Outcome join_twin_parts(Node& split, Patch& patch) {
  const auto axis = axis_from_end(split, *split.operand(0));
  // A second Split along the last axis would copy many short rows.
  auto sizes = axis && *axis != -1 ? sizes_along(split.outputs(), *axis) : std::nullopt;
  for (size_t k = 0; sizes && k + 1 < sizes->size(); ++k) {
    const Twins twins(split.output(k), split.output(k + 1), *axis);
    // One or two nodes less do not pay for the copy that the second Split makes.
    if (twins.length() < 3) continue;
    const Ints pair{(*sizes)[k], (*sizes)[k + 1]};
    sizes->erase(sizes->begin() + static_cast<int64_t>(k));
    (*sizes)[k] += pair[0];
    const auto cut = [&](Value* whole, const Ints& lengths) -> Values {
      if (lengths.size() == 1) return {whole};
      const Attributes along{{"axis", *axis + static_cast<int64_t>(whole->rank().value_or(0))}};
      return {std::from_range, patch.add_node("Split", {whole, patch.list(lengths)}, along, lengths.size()).outputs()};
    };
    const Values parts = cut(split.operand(0), *sizes);
    const Values results = cut(twins.apply_to(parts[k], patch), pair);
    for (size_t part = 0; part < parts.size(); ++part) {
      if (part != k) patch.replace(split.output(part < k ? part : part + 1), parts[part]);
    }
    patch.replace(twins.exit().first, results[0]);
    patch.replace(twins.exit().second, results[1]);
    return applied();
  }
  return declined();
}

}  // namespace regraft::passes::linear
