// Constant, Loop and If. The facts of the last two cross their ports, in port_facts.cpp.
#include <algorithm>

#include "regraft/core/control_flow.h"
#include "regraft/core/deferred.h"
#include "regraft/core/evaluate.h"
#include "regraft/core/hash.h"
#include "regraft/core/ops/families.h"

namespace regraft::ops {
namespace {

const Tensor& as_tensor(const Data& data, std::string_view what) {
  require(std::holds_alternative<Tensor>(data), "{} must be a tensor", what);
  return std::get<Tensor>(data);
}

int64_t as_integer(const Data& data, std::string_view what) {
  const Tensor& tensor = as_tensor(data, what);
  require(tensor.count() == 1, "{} must have one element, not {}", what, tensor.count());
  return tensor.to_ints()[0];
}

Tensor step_of(const Tensor& whole, size_t axis, int64_t index) {
  Ints shape = whole.shape();
  const int64_t length = shape[axis];
  const int64_t run = element_count(std::span(shape).subspan(axis + 1));
  shape.erase(shape.begin() + axis);
  const int64_t count = element_count(shape);
  const auto source = [&](int64_t k) { return (k / run * length + index) * run + k % run; };
  if (whole.type() == ElementType::String) {
    Strings strings(count);
    for (int64_t k = 0; k < count; ++k) strings[k] = whole.strings()[source(k)];
    return Tensor::from_strings(shape, std::move(strings));
  }
  const int width = bit_width(whole.type());
  if (width < 8) throw Unsupported("slices of packed elements are not implemented");
  TensorBuffer step(whole.type(), shape);
  const size_t unit = width / 8;
  for (int64_t k = 0; k < count; k += run)
    whole.read_part(source(k) * unit, step.bytes().subspan(k * unit, run * unit));
  return std::move(step).finish();
}

// After zero trips only the gathered axis has a specified size.
Tensor gather_nothing(const Port& port, const Call& call) {
  const Type& type = port.output()->type();
  if (!type.shape || !is_known(type.element)) throw Unsupported("the type of an empty stack is unknown");
  Ints shape;
  for (const Dim& size : *type.shape) shape.push_back(size.constant().value_or(0));
  shape[normalize_axis(port.axis(), shape.size())] = 0;
  if (type.element == ElementType::String) return Tensor::from_strings(shape, {});
  return call.allocate(type.element, shape).finish();
}

Tensor gather(const Port& port, std::vector<Tensor> parts, const Call& call) {
  if (parts.empty()) return gather_nothing(port, call);
  if (port.reverse()) std::ranges::reverse(parts);
  if (port.role() == Role::Stack) {
    for (Tensor& part : parts) {
      Ints shape = part.shape();
      shape.insert(shape.begin() + normalize_axis(port.axis(), shape.size() + 1), 1);
      part = part.reshaped(std::move(shape));
    }
  }
  return concatenated(parts, port.axis()).materialized();
}

class LoopRun {
 public:
  explicit LoopRun(const Call& call) : call_(call) {
    const Node& loop = call.node();
    if (has_disputed_condition(loop)) call.not_portable("a body's condition when the loop has no first one");
    if (loop.operand(0)) limit_ = as_integer(call.inputs()[0], "the count");
    size_t next_input = loop.operand_count();
    std::optional<int64_t> length;
    for (const Port* port : loop.ports()) {
      State& state = states_.emplace_back(port);
      if (takes_input(port->role())) state.data = call.inputs()[next_input++];
      if (port->role() == Role::Condition && port->input()) goes_on_ = as_integer(state.data, "the condition") != 0;
      if (port->role() != Role::Slice) continue;
      const Tensor whole = as_tensor(state.data, "a sliced input").materialized();
      const int64_t size = whole.shape()[normalize_axis(port->axis(), whole.rank())];
      require(length.value_or(size) == size, "its slices have lengths {} and {}", length.value_or(0), size);
      length = size;
      limit_ = std::min(limit_, size);
      state.data = whole;
    }
  }

  std::vector<Data> run() {
    const uint64_t seed = call_.budget().seed;
    int64_t trip = 0;
    for (; trip < limit_ && goes_on_; ++trip) {
      // Each trip draws other random numbers.
      call_.budget().seed = hash_combine(seed, trip);
      constexpr int64_t kWorkPerTrip = 256;
      call_.budget().spend(kWorkPerTrip);
      take(evaluate(call_.node().body(), arguments(trip), call_.budget()));
    }
    call_.budget().seed = seed;
    std::vector<Data> outputs;
    for (State& state : states_) {
      const Role role = state.port->role();
      require(role != Role::Last || trip > 0, "it has no last value after zero trips");
      if (role == Role::Stack || role == Role::Concat) state.data = gather(*state.port, std::move(state.parts), call_);
      if (gives_output(role)) outputs.push_back(std::move(state.data));
    }
    return outputs;
  }

 private:
  struct State {
    const Port* port;
    Data data;
    std::vector<Tensor> parts;
    size_t gathered_bytes = 0;
  };

  std::vector<Data> arguments(int64_t trip) const {
    std::vector<Data> all;
    for (const State& state : states_) {
      const PortSpec& spec = state.port->spec();
      const Ints shape(spec.as_vector, 1);
      if (spec.role == Role::Iteration) {
        all.emplace_back(Tensor::scalar(trip).reshaped(shape));
      } else if (spec.role == Role::Condition) {
        all.emplace_back(Tensor::scalar(true).reshaped(shape));
      } else if (spec.role == Role::Slice) {
        const auto& whole = std::get<Tensor>(state.data);
        const size_t axis = normalize_axis(spec.axis, whole.rank());
        all.emplace_back(step_of(whole, axis, spec.reverse ? whole.shape()[axis] - 1 - trip : trip));
      } else if (has_parameter(spec.role)) {
        all.push_back(state.data);
      }
    }
    return all;
  }

  void take(std::vector<Data> results) {
    auto result = results.begin();
    for (State& state : states_) {
      const Role role = state.port->role();
      if (!has_result(role)) continue;
      state.data = std::move(*result++);
      if (role == Role::Condition) goes_on_ = as_integer(state.data, "the condition") != 0;
      if (role != Role::Stack && role != Role::Concat) continue;
      state.parts.push_back(as_tensor(state.data, "a gathered result"));
      call_.budget().allow_bytes(state.gathered_bytes += state.parts.back().byte_size());
    }
  }

  const Call& call_;
  std::vector<State> states_;
  int64_t limit_ = std::numeric_limits<int64_t>::max();
  bool goes_on_ = true;
};

std::vector<Data> run_branch(const Call& call) {
  const size_t taken = as_integer(call.inputs()[0], "the condition") != 0 ? 0 : 1;
  return evaluate(call.node().body(taken), call.inputs().subspan(1), call.budget());
}

bool branch_can_fail(const Node& node) {
  const auto body_can_fail = [](const auto& body) { return std::ranges::any_of(body->nodes(), can_fail); };
  const auto& shape = node.operand(0)->shape();
  return !shape || product(*shape) != 1 || std::ranges::any_of(node.bodies(), body_can_fail);
}

Dim body_cost(const Graph& body) {
  Dim total;
  for (const Node& node : body.nodes()) total = total + cost_of(node);
  return is_defined_outside(total, *body.owner()) ? total : Dim::unknown();
}

void inferred_through_ports(const Node& /*node*/, std::span<Facts> /*outputs*/) {}

}  // namespace

void add_control_ops(Definitions& all) {
  all.push_back({
      .op = "Constant",
      .infer = [](const Node& node, std::span<Facts> out) { out[0] = Facts::of(node.attribute<Tensor>("value")); },
      .kernel = [](const Call& call) { return std::vector<Data>{call.attribute<Tensor>("value")}; },
      .can_fail = [](const Node&) { return false; },
      .cost = [](const Node&) { return Dim(0); },
  });
  all.push_back({
      .op = "Loop",
      .infer = inferred_through_ports,
      .kernel = [](const Call& call) { return LoopRun(call).run(); },
      .cost = [](const Node& loop) { return trip_count(loop) * body_cost(loop.body()); },
  });
  all.push_back({
      .op = "If",
      .infer = inferred_through_ports,
      .kernel = run_branch,
      .can_fail = branch_can_fail,
      .cost = [](const Node& node) { return max(body_cost(node.body(0)), body_cost(node.body(1))); },
  });
}

}  // namespace regraft::ops
