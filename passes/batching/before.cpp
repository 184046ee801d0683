// What depends only on slices and invariants is computed for all steps at once, before the loop.
//
//   Loop { slice xs -> x; use(MatMul(x, w)) }   =>   Loop { slice MatMul(xs, w) -> u; use(u) }
//
// A stack of such work needs no loop at all, so a loop with no carry is left unused.
#include <algorithm>
#include <ranges>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/passes/batching/moves.h"
#include "regraft/passes/batching/outside.h"
#include "regraft/passes/batching/trips.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

class Hoister {
 public:
  Hoister(Node& loop, Patch& patch, bool runs) : loop_(loop), patch_(patch), outside_(loop, patch, runs) {}

  Outcome run() {
    rebuild_all();
    const bool has_forwarded = forward_outputs();
    return replace_with_slices() || has_forwarded ? applied() : declined(reason_);
  }

 private:
  void note(const std::string& what, std::string_view why) {
    if (reason_.empty()) reason_ = str("{} stays: {}", what, why);
  }

  void rebuild_all() {
    const auto is_outside = [&](const Use* use) { return !use->value() || outside_.has(*use->value()); };
    for (Node& node : loop_.body().nodes()) {
      if (node.is("Constant") || !std::ranges::all_of(node.inputs(), is_outside)) continue;
      try {
        outside_.rebuild(node);
        rebuilt_.push_back(&node);
      } catch (const Error& error) {
        note(describe(node), error.what());
      }
    }
  }

  bool forward_outputs() {
    if (!always_continues(loop_) || (!loop_.operand(0) && !loop_.port(Role::Slice))) return false;
    bool has_forwarded = false;
    for (Port* port : std::ranges::to<std::vector>(loop_.ports())) {
      if (!port->output() || port->role() == Role::Carry || !outside_.has(*port->result())) continue;
      try {
        patch_.replace(port->output(), outside_.output_of(*port));
        patch_.remove(*port);
        has_forwarded = true;
      } catch (const Error& error) {
        note(str("a {} port", name_of(port->role())), error.what());
      }
    }
    return has_forwarded;
  }

  // A port costs about as much as a copy, or as arithmetic on an index. Runtimes fuse a DequantizeLinear into its user.
  bool is_worth_a_port(const Node& node) {
    if (node.is("DequantizeLinear")) return false;
    if (!outside_.steps_of(node.output()).axis) return node.is("Shape") || work_of(node) != Work::Copies;
    if (has_tracked_contents(node.output()->type())) return false;
    if (work_of(node) != Work::Copies) return true;
    const Value& source = *node.operand(0);
    return only_reshapes(node) && !node.is("Transpose") && source.has_one_use() && source.producer() &&
           is_worth_a_port(*source.producer());
  }

  bool replace_with_slices() {
    bool has_replaced = false;
    for (Node* node : std::views::reverse(rebuilt_)) {
      if (node->is_used()) {
        if (!is_worth_a_port(*node)) {
          note(describe(*node), "a port would cost as much");
          continue;
        }
        for (Value* output : node->outputs()) {
          if (output->is_used()) patch_.replace(output, outside_.inside(outside_.steps_of(output)));
        }
        has_replaced = true;
      }
      patch_.erase(*node);
    }
    return has_replaced;
  }

  Node& loop_;
  Patch& patch_;
  Outside outside_;
  std::vector<Node*> rebuilt_;
  std::string reason_;
};

}  // namespace

Outcome batch_before_loop(Node& loop, Patch& patch, bool runs) {
  if (always_continues(loop)) trim_slices(loop, patch);
  separate_state(loop, patch);
  const Outcome outcome = Hoister(loop, patch, runs).run();
  return outcome.is_applied() || always_continues(loop) ? outcome : declined("the loop may stop early");
}

}  // namespace regraft::passes
