#include "regraft/passes/precision/sites.h"

#include "regraft/passes/precision/op_kinds.h"

namespace regraft::passes::precision {
namespace {

bool is_single(const Value* value) {
  return value && value->type().is_tensor() && value->element_type() == ElementType::F32;
}

void add(Site site, Sites& sites) {
  std::erase_if(site.reads, [](const Use* use) { return !use || !is_single(use->value()); });
  std::erase_if(site.makes, [](const Value* value) { return !is_single(value); });
  if (!site.reads.empty() || !site.makes.empty()) sites.all.push_back(std::move(site));
}

void add_ports(Node& node, bool before_bodies, Sites& sites) {
  for (Port* port : node.ports()) {
    if (port->role() == Role::Invariant || has_parameter(port->role()) != before_bodies) continue;
    Site site{&node, port, {port->input_use()}, {port->output()}};
    site.reads.append_range(port->result_uses());
    site.makes.append_range(port->parameters());
    add(std::move(site), sites);
  }
}

void add_graph(const Graph& graph, Sites& sites) {
  for (Node& node : graph.nodes()) {
    if (node.is("Constant") || reads_only_shape(node)) continue;
    Site site{&node};
    for (size_t k = 0; k < node.operand_count(); ++k) {
      if (is_single(node.operand(k)))
        (is_always_float(node, k) ? sites.float_uses : site.reads).push_back(node.inputs()[k]);
    }
    for (Value* output : node.outputs()) {
      if (!output->port()) site.makes.push_back(output);
    }
    add(std::move(site), sites);
    add_ports(node, true, sites);
    for (const auto& body : node.bodies()) add_graph(*body, sites);
    add_ports(node, false, sites);
  }
  for (const GraphOutput& output : graph.outputs()) {
    if (is_single(output.value())) sites.float_uses.push_back(output.use);
  }
}

}  // namespace

Sites sites_of(const Graph& graph) {
  Sites sites;
  add_graph(graph, sites);
  return sites;
}

Value* origin_of(Value* value) {
  return value->port() && value->port()->role() == Role::Invariant ? origin_of(value->port()->input()) : value;
}

Value* half_behind(const Value& value) {
  const Node* cast = value.producer();
  return cast && is_cast(*cast) && cast->operand(0)->element_type() == ElementType::F16 ? cast->operand(0) : nullptr;
}

const Tensor* stored_tensor(Value* value) {
  const Value* origin = origin_of(value);
  const Value* half = half_behind(*origin);
  return (half ? half : origin)->constant();
}

}  // namespace regraft::passes::precision
