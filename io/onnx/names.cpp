#include "regraft/io/onnx/names.h"

#include <algorithm>

#include "regraft/core/error.h"
#include "regraft/io/onnx/vocabulary.h"

namespace regraft::onnx_io {
namespace {

// Smaller constants stay in each graph that uses them, where a runtime's shape inference can see them.
constexpr size_t kLargestRepeated = 256;

std::string base_name(const Value& value) {
  if (!value.name.empty()) return value.name;
  if (!value.producer()) return std::string(value.port() ? name_of(value.port()->role()) : "input");
  const std::string& op = value.producer()->op().text();
  return op.substr(op.rfind(':') + 1);
}

// ONNX Runtime makes a signed pair of QuantizeLinear and DequantizeLinear unsigned if their zero point is stored in
// their own graph. A DequantizeLinear with no such partner stays signed, and an op between the two kinds is not fused.
bool must_stay_signed(const Value& zero_point) {
  const auto has_no_partner = [&](const Use& use) {
    const Node* user = use.user();
    return user && user->is("DequantizeLinear") && user->operand(2) == &zero_point &&
           !user->operand(0)->produced_by("QuantizeLinear") && !user->operand(0)->constant();
  };
  return zero_point.element_type() == ElementType::I8 && std::ranges::any_of(zero_point.uses(), has_no_partner);
}

}  // namespace

Names::Names(const Graph& graph, bool keeps_constant_nodes) : keeps_constant_nodes_(keeps_constant_nodes) {
  taken_.reserve(graph.nodes().size());
  share_constants(graph);
  bind_interfaces(graph, nullptr);
  for_each_node(graph, [&](const Node& node) {
    if (!node.is(kKeepOp)) return;
    const auto& names = node.attribute<Strings>("names");
    for (size_t k = 0; k < std::min(names.size(), node.operand_count()); ++k) {
      if (node.operand(k) && taken_.insert(names[k]).second) bind(*node.inputs()[k], names[k]);
    }
  });
  take_hints(graph);
}

void Names::share_constants(const Graph& graph) {
  FlatMap<std::pair<const void*, Ints>, const Value*> firsts;
  for_each_node(graph, [&](const Node& node) {
    if (!node.is("Constant") || !is_initializer(*node.output())) return;
    const auto& tensor = node.attribute<Tensor>("value");
    if (!keeps_constant_nodes_ && node.graph().owner() && must_stay_signed(*node.output())) {
      return store_outermost(*node.output(), graph);
    }
    if (tensor.byte_size() <= kLargestRepeated) return;
    const Value* first = firsts.try_emplace({tensor.storage(), tensor.shape()}, node.output()).first->second;
    shared_[*node.output()] = first;
    const Graph*& home = homes_[*first];
    if (!home) home = &node.graph();
    while (!home->encloses(node.graph())) home = &home->owner()->graph();
  });
}

// An equal constant that is there already is reused, so that nothing is left for a second optimization to merge.
void Names::store_outermost(const Value& constant, const Graph& outermost) {
  if (outermost_constants_.empty()) {
    for (const Node& node : outermost.nodes()) {
      if (node.is("Constant")) outermost_constants_.push_back(node.output());
    }
  }
  const auto is_equal = [&](const Value* other) { return *other->constant() == *constant.constant(); };
  const auto equal = std::ranges::find_if(outermost_constants_, is_equal);
  const Value* stored = equal == outermost_constants_.end() ? outermost_constants_.emplace_back(&constant) : *equal;
  shared_[constant] = stored;
  homes_[*stored] = &outermost;
}

const Value& Names::source(const Value& value) const {
  if (value.port() && value.port()->role() == Role::Invariant) return source(*value.port()->input());
  const Value* shared = shared_.get(value);
  return *(shared ? shared : &value);
}

const Graph& Names::home(const Value& source) const {
  const Graph* home = homes_.get(source);
  return home ? *home : source.graph();
}

bool Names::is_initializer(const Value& source) const {
  const Node* constant = source.produced_by("Constant");
  return constant ? !keeps_constant_nodes_ || !has(constant->metadata, key::kConstantNode)
                  : source.produced_by(kInitializerOp) != nullptr;
}

bool overstates_rank(const GraphOutput& output) {
  const Value& value = *output.value();
  return !value.graph().owner() && value.producer() && value.rank() > size_t{0} &&
         output.declared.rank() > value.rank();
}

bool Names::Scope::is_in_outer(std::string_view name) const {
  return outer && (outer->names.contains(name) || outer->is_in_outer(name));
}

void Names::bind(const Use& use, const std::string& name) {
  required_[&use] = &name;
  const Value& value = source(*use.value());
  if (&home(value) == &use.graph() && !names_[value]) names_[value] = &name;
}

void Names::bind_outputs(const Graph& graph, Scope& scope) {
  FlatMap<std::string_view, const Value*> meanings;
  for (const GraphInput& input : graph.inputs()) meanings[*names_[*input.value]] = input.value;
  for (const GraphOutput& output : graph.outputs()) {
    const std::string& wanted = output.name.empty() ? fresh("output") : output.name;
    const Value* value = &source(*output.value());
    const bool clashes = meanings.try_emplace(wanted, value).first->second != value;
    require(!clashes || graph.owner(), "two inputs or outputs are named '{}'", wanted);
    const std::string& name = clashes || (scope.is_in_outer(wanted) && value->producer()) ? fresh(wanted) : wanted;
    taken_.insert(name);
    scope.names.insert(name);
    if (overstates_rank(output)) {
      required_[output.use] = &name;
    } else {
      bind(*output.use, name);
    }
  }
}

// An opaque op may know its body's inputs and outputs by name, so those are kept even where they shadow others.
void Names::bind_interfaces(const Graph& graph, const Scope* outer) {
  FlatSet<std::string_view> captured;
  for (const Port* port :
       graph.owner() && !graph.inputs().empty() ? graph.owner()->ports() : std::span<Port* const>()) {
    if (const std::string* name = names_.get(source(*port->input()))) captured.insert(*name);
  }
  Scope scope{outer};
  for (const GraphInput& input : graph.inputs()) {
    const std::string& wanted = input.value->name;
    const bool is_usable = !wanted.empty() && captured.insert(wanted).second;
    const std::string& name = is_usable ? wanted : fresh(base_name(*input.value));
    names_[*input.value] = &name;
    taken_.insert(name);
    scope.names.insert(name);
  }
  bind_outputs(graph, scope);
  for (const Node& node : graph.nodes()) {
    for (const auto& body : node.bodies()) bind_interfaces(*body, &scope);
  }
}

void Names::take_hints(const Graph& graph) {
  const auto take = [&](const Value* value) {
    if (value->name.empty() || &source(*value) != value || names_[*value]) return;
    if (taken_.insert(value->name).second) names_[*value] = &value->name;
  };
  // Outer values have the first claim.
  std::ranges::for_each(graph.parameters(), take);
  for (const Node& node : graph.nodes()) std::ranges::for_each(node.outputs(), take);
  for (const Node& node : graph.nodes()) {
    for (const auto& body : node.bodies()) take_hints(*body);
  }
}

const std::string& Names::of(const Value& source) {
  const std::string*& name = names_[source];
  if (!name) name = &fresh(base_name(source));
  return *name;
}

const std::string* Names::required(const Use& use) const {
  const auto found = required_.find(&use);
  return found == required_.end() ? nullptr : found->second;
}

const std::string& Names::fresh(const std::string& base) {
  std::string& name = made_.emplace_back(base);
  while (!taken_.insert(name).second) name = str("{}_{}", base, ++last_suffix_[base]);
  return name;
}

}  // namespace regraft::onnx_io
