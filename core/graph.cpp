#include "regraft/core/graph.h"

#include <algorithm>
#include <array>
#include <deque>

namespace regraft {

struct Graph::Storage {
  std::deque<Value> values;
  std::deque<Use> uses;
  std::deque<Port> ports;
  std::deque<Node> nodes;
};

const std::string* find_metadata(const Metadata& metadata, std::string_view key) {
  const auto found = std::ranges::find(metadata, key, &Metadata::value_type::first);
  return found == metadata.end() ? nullptr : &found->second;
}

void Use::set(Value* value) {
  if (value_) value_->uses_.remove(*this);
  value_ = value;
  if (value_) value_->uses_.insert(*this, nullptr);
}

Node* Value::produced_by(std::string_view op) const { return producer_ && producer_->is(op) ? producer_ : nullptr; }

std::string_view name_of(Role role) {
  constexpr std::array kNames{"iteration", "while", "carry", "slice", "invariant", "stack", "concat", "last", "branch"};
  return kNames[static_cast<size_t>(role)];
}

bool has_parameter(Role role) { return role <= Role::Invariant; }
bool takes_input(Role role) { return has_parameter(role) && role != Role::Iteration; }
bool gives_output(Role role) { return role == Role::Carry || role >= Role::Stack; }
bool has_result(Role role) { return role == Role::Condition || gives_output(role); }
bool has_axis(Role role) { return role == Role::Slice || role == Role::Stack || role == Role::Concat; }

Node::Node() = default;
Node::~Node() = default;

Values Node::operands() const {
  Values values(operand_count_);
  for (size_t k = 0; k < operand_count_; ++k) values[k] = inputs_[k]->value();
  return values;
}

bool Node::is_used() const { return std::ranges::any_of(outputs_, &Value::is_used); }

std::vector<Port*> Node::ports(Role role) const {
  std::vector<Port*> found;
  std::ranges::copy_if(ports_, std::back_inserter(found), [&](const Port* port) { return port->role() == role; });
  return found;
}

Port* Node::port(Role role) const {
  const auto found = std::ranges::find(ports_, role, &Port::role);
  return found == ports_.end() ? nullptr : *found;
}

Graph& Node::add_body(std::string role) {
  Graph& body = *bodies_.emplace_back(std::make_unique<Graph>());
  body.root_ = graph_->root_;
  body.owner_ = this;
  body.role_ = std::move(role);
  body.depth_ = graph_->depth_ + 1;
  return body;
}

Port& Node::add_port(const PortSpec& spec, Value* input, const Port* before) {
  Port& port = *graph_->new_port();
  port.node_ = this;
  port.spec_ = spec;
  if (takes_input(spec.role)) port.input_ = graph_->new_use(input, this, &port);
  if (gives_output(spec.role)) port.output_ = graph_->new_value(this, &port);
  for (const auto& body : bodies_) {
    if (has_parameter(spec.role)) port.parameters_.push_back(body->new_value(nullptr, &port));
    if (has_result(spec.role)) port.results_.push_back(body->new_use(nullptr, nullptr, &port));
  }

  const auto group = [](const Port* other) { return std::min(other->role(), Role::Stack); };
  std::vector<Port*> ports = ports_;
  const auto peers = std::ranges::equal_range(ports, group(&port), {}, group);
  ports.insert(std::ranges::find(peers, before), &port);
  set_ports(std::move(ports));
  return port;
}

void Node::set_ports(std::vector<Port*> ports) {
  ports_ = std::move(ports);
  inputs_.resize(operand_count_);
  outputs_.resize(own_output_count_);
  for (const Port* port : ports_) {
    if (port->input_) inputs_.push_back(port->input_);
    if (port->output_) outputs_.push_back(port->output_);
  }
}

std::string describe(const Node& node) {
  if (!node.name.empty()) return str("{} '{}'", node.op(), node.name);
  for (const Value* output : node.outputs()) {
    if (!output->name.empty()) return str("{} '{}'", node.op(), output->name);
  }
  return node.op().text();
}

Graph::Graph() : storage_(std::make_unique<Storage>()) {}
Graph::~Graph() = default;

size_t Graph::index() const {
  return std::ranges::find(owner_->bodies(), this, &std::unique_ptr<Graph>::get) - owner_->bodies().begin();
}

bool Graph::encloses(const Graph& other) const {
  return &other == this || (other.depth_ > depth_ && encloses(other.owner_->graph()));
}

Values Graph::parameters() const {
  Values values;
  values.reserve(inputs_.size() + (owner_ ? owner_->ports().size() : 0));
  for (const GraphInput& input : inputs_) values.push_back(input.value);
  if (!owner_) return values;
  const size_t body = index();
  for (const Port* port : owner_->ports()) {
    if (has_parameter(port->role())) values.push_back(port->parameter(body));
  }
  return values;
}

std::vector<Use*> Graph::results() const {
  std::vector<Use*> uses;
  uses.reserve(outputs_.size() + (owner_ ? owner_->ports().size() : 0));
  for (const GraphOutput& output : outputs_) uses.push_back(output.use);
  if (!owner_) return uses;
  const size_t body = index();
  for (const Port* port : owner_->ports()) {
    if (has_result(port->role())) uses.push_back(port->result_uses()[body]);
  }
  return uses;
}

Value* Graph::add_input(std::string name, Type declared, std::optional<Tensor> default_value) {
  Value* value = new_value(nullptr, nullptr);
  value->name = std::move(name);
  value->declared = std::move(declared);
  inputs_.push_back({value, std::move(default_value)});
  return value;
}

void Graph::add_output(std::string name, Value* value, Type declared, Metadata metadata) {
  outputs_.push_back({std::move(name), new_use(value, nullptr, nullptr), std::move(declared), std::move(metadata)});
}

Node& Graph::add_node(Name op, const Values& operands, Attributes attributes, size_t output_count, Node* before) {
  Node& node = storage_->nodes.emplace_back();
  node.graph_ = this;
  node.op_ = op;
  node.attributes_ = std::move(attributes);
  node.operand_count_ = operands.size();
  node.own_output_count_ = output_count;
  node.inputs_.reserve(operands.size());
  for (Value* operand : operands) node.inputs_.push_back(new_use(operand, &node, nullptr));
  for (size_t k = 0; k < output_count; ++k) node.outputs_.push_back(new_value(&node, nullptr));
  link(node, before);
  return node;
}

Value* Graph::add_constant(const Tensor& tensor, Node* before) {
  static const Name constant = "Constant";
  static const Name value = "value";
  Node& node = add_node(constant, {}, {{value, tensor}}, 1, before);
  node.output()->facts = Facts::of(tensor);
  node.stale = false;
  return node.output();
}

void Graph::move_to_end(Node& node) {
  nodes_.remove(node);
  link(node, nullptr);
}

Value* Graph::new_value(Node* producer, Port* port) {
  Value& value = storage_->values.emplace_back();
  value.graph_ = this;
  value.producer_ = producer;
  value.port_ = port;
  value.serial_ = ++root_->last_serial_;
  return &value;
}

Use* Graph::new_use(Value* value, Node* user, Port* port) {
  Use& use = storage_->uses.emplace_back();
  use.graph_ = this;
  use.user_ = user;
  use.port_ = port;
  use.set(value);
  return &use;
}

Port* Graph::new_port() { return &storage_->ports.emplace_back(); }

void Graph::link(Node& node, Node* before) {
  constexpr int64_t kGap = int64_t{1} << 24;
  nodes_.insert(node, before);
  // Spreads positions over the shortest run of nodes that has room, which is logarithmic on average.
  int64_t position = node.previous() ? node.previous()->position_ : 0;
  int64_t count = 2;
  const Node* end = node.next();
  for (; end && end->position_ - position < count * count; end = end->next()) ++count;
  const int64_t step = end ? (end->position_ - position) / count : kGap;
  for (Node* spread = &node; spread != end; spread = spread->next()) spread->position_ = position += step;
}

}  // namespace regraft
