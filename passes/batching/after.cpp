// What only feeds stacks is computed for all steps at once, after the loop.
//
//   Loop { ...; stack MatMul(h, w) -> ys }   =>   Loop { ...; stack h -> hs }; ys = MatMul(hs, w)
#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/core/op.h"
#include "regraft/passes/batching/moves.h"
#include "regraft/passes/batching/outside.h"
#include "regraft/passes/batching/trips.h"

namespace regraft::passes {
namespace {

bool is_stack(const Use& use) { return !use.user() && use.port() && use.port()->role() == Role::Stack; }

// After zero trips, a runtime gives 0 for each size of a stack that is not fixed. That is as if every symbol were 0,
// which an op that cannot fail survives, provided that no other operand has the true size.
bool survives_empty_stack(const Value& operand, bool is_stacked) {
  const auto agrees = [&](const Dim& size) {
    return size.constant() || (is_stacked && size.symbol() && size.range().min == 0);
  };
  const auto& contents = operand.facts.contents;
  const bool may_hold_sizes = !is_stacked && contents && !operand.facts.known_tensor();
  return operand.shape() && std::ranges::all_of(*operand.shape(), agrees) && !may_hold_sizes;
}

// A recurrent op that was lowered can be raised again only while its steps are masked together with its state.
bool masks_lowered_steps(const Node& node, const Target& target) {
  const auto is_recurrent = [](Name op) { return op == "LSTM" || op == "GRU" || op == "RNN"; };
  return node.is("Where") && !node.operand(0)->has_one_use() && std::ranges::any_of(target.forbidden_ops, is_recurrent);
}

class Sinker {
 public:
  Sinker(Node& loop, Patch& patch, bool runs) : loop_(loop), patch_(patch), runs_(runs) {}

  // A node that cannot leave holds back all that it is computed from, so each refusal starts the search again.
  Outcome run() {
    for (find_region(); std::ranges::any_of(region_, computes); find_region()) {
      if (try_to_sink()) return applied();
      patch_.roll_back();
    }
    return declined(reason_);
  }

 private:
  static bool computes(const Node* node) { return work_of(*node) != Work::Copies; }

  void find_region() {
    region_.clear();
    members_.clear();
    const auto leaves = [&](const Use& use) { return is_stack(use) || members_.contains(use.user()); };
    const auto only_leaves = [&](const Value* output) { return std::ranges::all_of(output->uses(), leaves); };
    for (Node* node = loop_.body().nodes().last(); node; node = node->previous()) {
      if (!work_of(*node) || node->is("Shape") || staying_.contains(node) || !node->is_used()) continue;
      if (masks_lowered_steps(*node, patch_.target())) continue;
      if (is_invariant(*node->output()) || !std::ranges::all_of(node->outputs(), only_leaves)) continue;
      region_.push_back(node);
      members_.insert(node);
    }
    std::ranges::reverse(region_);
  }

  bool try_to_sink() {
    const auto is_member = [&](const Use& use) { return members_.contains(use.user()); };
    const auto is_read = [&](const Port* slice) { return std::ranges::any_of(slice->parameter()->uses(), is_member); };
    if (always_continues(loop_) && std::ranges::any_of(loop_.ports(Role::Slice), is_read)) trim_slices(loop_, patch_);
    Outside outside(loop_, patch_, runs_);
    const std::vector<Port*> stacks = loop_.ports(Role::Stack);
    for (const Node* node : region_) {
      try {
        stack_operands(*node, outside);
        outside.rebuild(*node);
      } catch (const Error& error) {
        reason_ = str("{} stays: {}", describe(*node), error.what());
        staying_.insert(node);
        return false;
      }
    }
    for (Port* stack : stacks) {
      if (!members_.contains(stack->result()->producer())) continue;
      patch_.replace(stack->output(), outside.output_of(*stack));
      patch_.remove(*stack);
    }
    erase_unused(loop_.body(), patch_);
    return true;
  }

  void stack_operands(const Node& node, Outside& outside) {
    Values unstacked;
    bool continues_region = false;
    for (Value* operand : node.operands()) {
      if (!operand || std::ranges::contains(unstacked, operand)) continue;
      if (members_.contains(operand->producer())) {
        continues_region = true;
        continue;
      }
      const bool is_given = is_invariant(*operand) ||
                            (!operand->producer() && operand->port()->role() != Role::Carry && outside.has(*operand));
      require(runs_ || survives_empty_stack(*operand, !is_given),
              "it may fail on the stack of a loop that does not run");
      if (!outside.has(*operand)) unstacked.push_back(operand);
    }
    double added = 0;
    for (Value* operand : unstacked) {
      const auto use = std::ranges::find_if(operand->uses(), is_stack);
      const Port* stack = use == operand->uses().end() ? nullptr : (*use).port();
      if (!stack) {
        check_stackable(*operand, node, outside);
        added += nominal_size(*operand);
        stack = &patch_.add_port(loop_, {Role::Stack, 0, is_reversed()}, nullptr, {operand});
      }
      outside.define(
          operand, {stack->output(), normalize_axis(stack->axis(), operand->rank().value_or(0) + 1), stack->reverse()});
    }
    if (continues_region || work_of(node) == Work::Multiplies || added == 0) return;
    require(computes(&node) && !node.is("QuantizeLinear") && added <= nominal_size(*node.output()),
            "stacking its operands would cost as much");
  }

  void check_stackable(const Value& step, const Node& user, const Outside& outside) const {
    const auto is_steady = [&](const Dim& size) { return is_defined_outside(size, loop_); };
    require(step.shape() && std::ranges::all_of(*step.shape(), is_steady), "an operand's shape may change");
    require(outside.footprint().admits(step, is_projection(user)),
            "a stack of its operand would dwarf the loop's inputs and outputs");
  }

  bool is_reversed() const { return loop_.port(Role::Stack)->reverse(); }

  Node& loop_;
  Patch& patch_;
  bool runs_;
  // In the body's order.
  std::vector<const Node*> region_;
  std::unordered_set<const Node*> members_;
  std::unordered_set<const Node*> staying_;
  std::string reason_;
};

}  // namespace

Outcome batch_after_loop(Node& loop, Patch& patch, bool runs) {
  return has_disputed_condition(loop) ? declined() : Sinker(loop, patch, runs).run();
}

}  // namespace regraft::passes
