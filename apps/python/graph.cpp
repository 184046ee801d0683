// Reading a graph.
#include <algorithm>

#include "convert.h"
#include "regraft/core/conditional/tags.h"
#include "regraft/core/control_flow.h"
#include "regraft/core/op.h"
#include "regraft/core/text/spell.h"

namespace regraft::python {
namespace {

using GraphHandle = Handle<Graph>;
using NodeHandle = Handle<Node>;
using PortHandle = Handle<Port>;
using ValueHandle = Handle<Value>;

std::string show(const Graph& graph) {
  return graph.owner() ? str("{} of {}", graph.role(), describe(*graph.owner())) : str("'{}'", graph.name);
}
std::string show(const Node& node) { return describe(node); }
std::string show(const Port& port) { return str("{} of {}", name_of(port.role()), describe(port.node())); }
std::string show(const Value& value) { return str("'{}': {}", value.name, spell(value.type())); }

template <class T>
nb::class_<Handle<T>> bind_handle(nb::module_& module, const char* name) {
  const auto equal = [](const Handle<T>& self, nb::handle other) {
    if (!nb::isinstance<Handle<T>>(other)) return false;
    const auto& peer = nb::cast<const Handle<T>&>(other);
    // A job's graph may be freed and its addresses used again.
    return self.item == peer.item && self.scope->is_open == peer.scope->is_open;
  };
  return nb::class_<Handle<T>>(module, name)
      .def_prop_ro("is_valid", &Handle<T>::is_valid)
      .def("__eq__", equal, nb::arg().none())
      .def("__hash__", [](const Handle<T>& self) { return std::hash<T*>{}(self.item) >> 4; })
      .def("__repr__", [name](const Handle<T>& self) {
        return to_python(str("<{} {}>", name, self.is_valid() ? show(*self) : "(stale)"));
      });
}

template <class T>
void bind_name(nb::class_<Handle<T>>& handles) {
  handles.def_prop_rw(
      "name", [](const Handle<T>& self) { return to_python(self->name); },
      [](const Handle<T>& self, nb::handle name) {
        self.scope->require_no_readers();
        self->name = to_text(name);
      });
  handles.def_prop_ro("metadata", [](const Handle<T>& self) {
    nb::dict metadata;
    for (const auto& [key, text] : self->metadata) metadata[to_python(key)] = to_python(text);
    return metadata;
  });
}

nb::list users(const ValueHandle& value) {
  std::vector<Node*> nodes;
  for (const Use& use : value->uses()) {
    if (use.user()) nodes.push_back(use.user());
  }
  std::ranges::sort(nodes, {}, &Node::position);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  return wrap_all(value.scope, nodes);
}

void bind_value(nb::module_& module) {
  auto values = bind_handle<Value>(module, "Value");
  bind_name(values);
  values.def_prop_ro("graph", [](const ValueHandle& self) { return wrap(self.scope, &self->graph()); })
      .def_prop_ro("producer", [](const ValueHandle& self) { return wrap(self.scope, self->producer()); })
      .def_prop_ro("port", [](const ValueHandle& self) { return wrap(self.scope, self->port()); })
      .def_prop_ro("users", users)
      .def_prop_ro("use_count", [](const ValueHandle& self) { return self->uses().size(); })
      .def_prop_ro("type", [](const ValueHandle& self) { return self->type(); })
      .def_prop_ro("dtype", [](const ValueHandle& self) { return to_python(self->element_type()); })
      .def_prop_ro("shape", [](const ValueHandle& self) { return to_python(self->shape()); })
      .def_prop_ro(
          "rank",
          [](const ValueHandle& self) { return self->rank() ? nb::int_(*self->rank()) : nb::object(nb::none()); })
      .def_prop_ro("contents", [](const ValueHandle& self) { return to_python(self->facts.contents); })
      .def_prop_ro("is_constant", [](const ValueHandle& self) { return self->constant() != nullptr; })
      .def_prop_ro("is_invariant",
                   [](const ValueHandle& self) {
                     return self->constant() || (self->port() && self->port()->role() == Role::Invariant);
                   })
      .def_prop_ro("splat",
                   [](const ValueHandle& self) {
                     const auto number = self->constant() ? self->constant()->splat() : std::nullopt;
                     return number ? nb::float_(*number) : nb::object(nb::none());
                   })
      .def_prop_ro("array", [](const ValueHandle& self) {
        require(self->constant(), "{} is not a constant", show(*self));
        // A copy, since another thread may erase the value while a deferred tensor is computed.
        return to_python(Tensor(*self->constant()));
      });
}

const Node& complete(const NodeHandle& node) {
  require_complete(*node);
  return *node;
}

void bind_node(nb::module_& module) {
  auto nodes = bind_handle<Node>(module, "Node");
  bind_name(nodes);
  nodes.def_prop_ro("graph", [](const NodeHandle& self) { return wrap(self.scope, &self->graph()); })
      .def_prop_ro("op", [](const NodeHandle& self) { return to_python(self->op().text()); })
      .def_prop_ro("attributes", [](const NodeHandle& self) { return to_python(Attributes(self->attributes())); })
      .def_prop_ro("operands", [](const NodeHandle& self) { return wrap_all(self.scope, self->operands()); })
      .def_prop_ro("outputs", [](const NodeHandle& self) { return wrap_all(self.scope, self->outputs()); })
      .def_prop_ro("output",
                   [](const NodeHandle& self) {
                     require(!self->outputs().empty(), "{} has no output", describe(*self));
                     return wrap(self.scope, self->output());
                   })
      .def_prop_ro("ports", [](const NodeHandle& self) { return wrap_all(self.scope, self->ports()); })
      .def_prop_ro("bodies",
                   [](const NodeHandle& self) {
                     return list_of(self->bodies(), [&](const auto& body) { return wrap(self.scope, body.get()); });
                   })
      .def_prop_ro("body",
                   [](const NodeHandle& self) {
                     require(!self->bodies().empty(), "{} has no body", describe(*self));
                     return wrap(self.scope, &self->body());
                   })
      .def_prop_ro("is_pure", [](const NodeHandle& self) { return is_pure(complete(self)); })
      .def_prop_ro("can_fail", [](const NodeHandle& self) { return can_fail(complete(self)); })
      .def_prop_ro("cost", [](const NodeHandle& self) { return to_python(cost_of(complete(self))); })
      .def_prop_ro("trip_count", [](const NodeHandle& self) {
        require(self->is("Loop"), "{} is not a Loop", describe(*self));
        return to_python(trip_count(complete(self)));
      });
}

void bind_port(nb::module_& module) {
  bind_handle<Port>(module, "Port")
      .def_prop_ro("node", [](const PortHandle& self) { return wrap(self.scope, &self->node()); })
      .def_prop_ro("role", [](const PortHandle& self) { return to_python(name_of(self->role())); })
      .def_prop_ro("axis", [](const PortHandle& self) { return self->axis(); })
      .def_prop_ro("reverse", [](const PortHandle& self) { return self->reverse(); })
      .def_prop_ro("input", [](const PortHandle& self) { return wrap(self.scope, self->input()); })
      .def_prop_ro("parameter", [](const PortHandle& self) { return wrap(self.scope, self->parameter()); })
      .def_prop_ro("result", [](const PortHandle& self) { return wrap(self.scope, self->result()); })
      .def_prop_ro("output", [](const PortHandle& self) { return wrap(self.scope, self->output()); })
      .def_prop_ro("parameters", [](const PortHandle& self) { return wrap_all(self.scope, self->parameters()); })
      .def_prop_ro("results", [](const PortHandle& self) {
        return list_of(self->result_uses(), [&](const Use* use) { return wrap(self.scope, use->value()); });
      });
}

void bind_graph_class(nb::module_& module) {
  auto graphs = bind_handle<Graph>(module, "Graph");
  bind_name(graphs);
  graphs.def_prop_ro("owner", [](const GraphHandle& self) { return wrap(self.scope, self->owner()); })
      .def_prop_ro("nodes",
                   [](const GraphHandle& self) {
                     return list_of(self->nodes(), [&](Node& node) { return wrap(self.scope, &node); });
                   })
      .def_prop_ro("inputs", [](const GraphHandle& self) { return wrap_all(self.scope, self->parameters()); })
      .def_prop_ro("outputs",
                   [](const GraphHandle& self) {
                     return list_of(self->results(), [&](const Use* use) { return wrap(self.scope, use->value()); });
                   })
      .def_prop_ro("output_names",
                   [](const GraphHandle& self) {
                     return list_of(self->outputs(), [](const GraphOutput& output) { return to_python(output.name); });
                   })
      .def("tags",
           [](const GraphHandle& self) {
             for (const Node& node : self->nodes()) require_complete(node);
             const Tags tags(*self);
             nb::dict spelt;
             for_each_node(*self, [&](Node& node) {
               if (tags.is_conditional(node)) spelt[wrap(self.scope, &node)] = to_python(spell(tags.of(node)));
             });
             return spelt;
           })
      .def("walk", [](const GraphHandle& self, const nb::args& ops) {
        const Strings wanted = to_strings(ops);
        nb::list nodes;
        for_each_node(*self, [&](Node& node) {
          if (wanted.empty() || std::ranges::contains(wanted, node.op().text())) nodes.append(wrap(self.scope, &node));
        });
        return nodes;
      });
}

}  // namespace

void Scope::require_no_readers() const {
  require(readers == 0, "the model cannot be changed while it is being optimized or saved");
}

void Scope::require_no_patch() const { require(!has_open_patch, "the model has a patch that is not finished"); }

bool is_live(const Graph& graph) { return !graph.owner() || is_live(*graph.owner()); }
bool is_live(const Node& node) { return !node.is_erased() && is_live(node.graph()); }
bool is_live(const Port& port) { return is_live(port.node()) && std::ranges::contains(port.node().ports(), &port); }

bool is_live(const Value& value) {
  if (value.port()) return is_live(*value.port());
  return value.producer() ? is_live(*value.producer()) : is_live(value.graph());
}

void require_complete(const Node& node) {
  for (const auto& body : node.bodies()) {
    const auto check = [&](const Value* value) {
      require(value && is_live(*value) && &value->graph() == body.get(), "the patch has left a body of {} unfinished",
              describe(node));
    };
    for (const Use* result : body->results()) check(result->value());
    for (const Node& inner : body->nodes()) {
      for (const Use* use : inner.inputs()) {
        if (use->value()) check(use->value());
      }
      require_complete(inner);
    }
  }
}

ModelHandle own(Model model, std::string source) {
  return {std::make_shared<Scope>(std::move(model), std::move(source))};
}

void bind_graph(nb::module_& module) {
  bind_value(module);
  bind_node(module);
  bind_port(module);
  bind_graph_class(module);
}

}  // namespace regraft::python
