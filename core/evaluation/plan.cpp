#include "regraft/core/evaluation/plan.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "regraft/core/conditional/choice.h"
#include "regraft/core/conditional/schedule.h"
#include "regraft/core/custom_op.h"
#include "regraft/core/schema/function.h"

namespace regraft::evaluation {
namespace {

// Kernels evaluate a body by its graph alone. This leads them to its plan.
thread_local Step* running_step = nullptr;

// Gives a variable another value for as long as it lives.
template <class T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), saved_(std::exchange(variable, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = saved_; }

 private:
  T& variable_;
  T saved_;
};

bool is_within_loop(const Graph& graph) {
  return graph.owner() && (graph.owner()->is("Loop") || is_within_loop(graph.owner()->graph()));
}

// Folding leaves weights unread where it can.
bool is_reread(const Value& value, const Budget& budget) {
  if (budget.portable_only) return false;
  if (value.uses().size() > 1 && !value.constant()) return true;
  return is_within_loop(value.graph()) ||
         std::ranges::any_of(value.uses(), [](const Use& use) { return use.user() && use.user()->is("Loop"); });
}

// A plugin's ops are known only to the thread that loaded it.
bool has_custom_op(const Node& node) {
  return CustomOpScope::find(node.op()) || std::ranges::any_of(node.bodies(), [](const auto& body) {
           return std::ranges::any_of(body->nodes(), has_custom_op);
         });
}

// An observer must hear of one body at a time.
bool can_detach(const Node& node, const Budget& budget) {
  return (!budget.observer || node.bodies().empty()) && !has_custom_op(node) && is_pure(node);
}

}  // namespace

Step::Step(const Node& node) : node_(&node), definition_(find_op(node.op())), is_constant_(node.is("Constant")) {}
Step::Step(Step&&) noexcept = default;
Step& Step::operator=(Step&&) noexcept = default;
Step::~Step() = default;

std::vector<Data> Step::run(std::span<const Data> inputs, Budget& budget) {
  constexpr int64_t kWorkPerNode = 256;
  const Node& node = *node_;
  try {
    budget.spend(kWorkPerNode);
    std::vector<Data> outputs;
    {
      const Override running(running_step, this);
      // The graph that defines an op is kept from the observer.
      const Override observing(budget.observer, node.bodies().empty() ? nullptr : budget.observer);
      const Call call(node, inputs, budget);
      outputs = definition_ && definition_->kernel ? definition_->kernel(call) : evaluate_function_body(call);
    }
    if (outputs.size() < node.outputs().size()) throw Unsupported("not all of its outputs can be computed");
    outputs.resize(node.outputs().size());
    if (budget.observer) budget.observer->ran(node, inputs, outputs);
    return outputs;
  } catch (const Unsupported& reason) {
    throw Unsupported(str("{}: {}", describe(node), reason.what()));
  } catch (const Error& error) {
    fail("{}: {}", describe(node), error.what());
  }
}

const Tensor& Step::constant(const Budget& budget) {
  if (!constant_) {
    const auto& value = node_->attribute<Tensor>("value");
    constant_ = is_reread(*node_->output(), budget) ? value.materialized() : value;
  }
  return *constant_;
}

Plan* Step::plan_of_running(const Graph& body, const Budget& budget) {
  if (!running_step || running_step->node_ != body.owner()) return nullptr;
  running_step->bodies_.resize(body.owner()->bodies().size());
  std::unique_ptr<Plan>& plan = running_step->bodies_[body.index()];
  if (!plan) plan = std::make_unique<Plan>(body, budget);
  return plan.get();
}

Plan::Plan(const Graph& graph, const Budget& budget) : graph(graph), read_counts(1), producers(1, kNoStep) {
  std::unordered_map<const Value*, uint32_t> slots{{nullptr, kLeftOut}};
  slots.reserve(graph.nodes().size());
  const auto next_slot = [&] { return static_cast<uint32_t>(producers.size()); };
  const auto define = [&](const Value* value, uint32_t producer) {
    slots.emplace(value, next_slot());
    producers.push_back(producer);
    read_counts.push_back(0);
  };
  const auto read = [&](const Use* use) {
    const uint32_t slot = slots.at(use->value());
    ++read_counts[slot];
    return slot;
  };
  const bool is_lazy = budget.order == Order::Lazy && has_choice(graph);
  const bool is_staged = budget.order == Order::Eager && budget.threads > 1;

  for (const Value* parameter : graph.parameters()) define(parameter, kNoStep);
  parameter_count = next_slot() - kFirstParameter;
  std::unordered_map<const Node*, uint32_t> positions;
  entries.reserve(graph.nodes().size());
  for (const Node& node : graph.nodes()) {
    const auto position = static_cast<uint32_t>(entries.size());
    if (is_lazy || is_staged) positions.emplace(&node, position);
    entries.push_back({Step(node), static_cast<uint32_t>(inputs.size()), next_slot(), is_lazy && is_choice(node),
                       is_staged && can_detach(node, budget),
                       std::ranges::any_of(node.outputs(), [&](const Value* out) { return is_reread(*out, budget); })});
    for (const Use* use : node.inputs()) inputs.push_back(read(use));
    for (const Value* output : node.outputs()) define(output, position);
  }
  for (const Use* result : graph.results()) results.push_back(read(result));

  const auto positions_of = [&](const NodeList& nodes) {
    std::vector<uint32_t> all;
    all.reserve(nodes.size());
    for (const Node* node : nodes) all.push_back(positions.at(node));
    return all;
  };
  if (is_lazy) goals = positions_of(lazy_goals(graph));
  if (!is_staged) return;
  for (const NodeList& stage : eager_stages(graph)) stages.push_back(positions_of(stage));
}

}  // namespace regraft::evaluation
