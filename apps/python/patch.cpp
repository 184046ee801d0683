// Editing a graph. Patch trusts its callers, so whatever Python passes is checked here first.
#include <algorithm>

#include "convert.h"
#include "regraft/core/custom_op.h"
#include "regraft/core/infer.h"
#include "terms.h"

namespace regraft::python {
namespace {

// One call of a method of Patch.
class Step {
 public:
  explicit Step(Editor& editor) : editor_(editor) {
    if (!editor.patch) throw Stale("this patch is finished");
    require(editor.thread == PyThread_get_thread_ident(), "a patch belongs to the thread that started it");
    require(!editor.is_busy, "a patch cannot be used from within one of its own steps");
    editor.is_busy = true;
  }
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step() { editor_.is_busy = false; }

  Patch* operator->() const { return editor_.patch; }
  template <class T>
  T& operator[](const Handle<T>& handle) const {
    return handle.within(editor_.scope);
  }
  Graph* graph(const Handle<Graph>* handle) const { return handle ? &(*this)[*handle] : nullptr; }
  Value* value(nb::handle term, Graph* graph) const {
    if (term.is_none()) wrong_type("a value", term);
    return optional_value(term, graph);
  }
  Value* optional_value(nb::handle term, Graph* graph) const { return editor_.terms->make(term, graph); }

 private:
  Editor& editor_;
};

Role role_named(const std::string& name) {
  Strings known;
  for (int role = 0; role <= static_cast<int>(Role::Branch); ++role) {
    known.emplace_back(name_of(static_cast<Role>(role)));
    if (known.back() == name) return static_cast<Role>(role);
  }
  fail("unknown role '{}': there are {}", name, join(known));
}

nb::object add_port(Editor& editor, const Handle<Node>& handle, nb::handle role_name, nb::handle input,
                    nb::handle results, int64_t axis, nb::handle reverse) {
  const Step step(editor);
  Node& node = step[handle];
  const Role role = role_named(to_text(role_name));
  const bool is_allowed =
      role == Role::Invariant ? !node.bodies().empty() : node.is(role == Role::Branch ? "If" : "Loop");
  require(is_allowed, "{} cannot have a {} port", describe(node), name_of(role));
  require(role > Role::Condition || !node.port(role), "{} has a {} port already", describe(node), name_of(role));
  require(role == Role::Condition || takes_input(role) != input.is_none(), "a {} port takes {} input", name_of(role),
          takes_input(role) ? "an" : "no");
  const PortSpec spec{role, axis, nb::cast<bool>(nb::bool_(reverse))};
  require(has_axis(role) || spec == PortSpec{role}, "a {} port has no axis or direction", name_of(role));
  const nb::list terms(results);
  const size_t wanted = has_result(role) ? node.bodies().size() : 0;
  require(terms.empty() || terms.size() == wanted, "this port takes {} results, not {}", wanted, terms.size());
  Values values;
  for (size_t k = 0; k < terms.size(); ++k) values.push_back(step.value(terms[k], &node.body(k)));
  return wrap(editor.scope, &step->add_port(node, spec, step.optional_value(input, &node.graph()), values));
}

void replace(Editor& editor, const Handle<Value>& handle, nb::handle term) {
  const Step step(editor);
  Value& old = step[handle];
  Value* fresh = step.value(term, &old.graph());
  // An op that nothing can infer has the type of what it stands for.
  if (fresh->type().kind == Type::Kind::Unknown && !fresh->is_used() && fresh->producer() &&
      fresh->producer()->bodies().empty() && takes_declared_types(*fresh->producer())) {
    fresh->declared = declarable(old.type());
    infer(*fresh->producer());
  }
  step->replace(&old, fresh);
}

void set(const Step& step, Use& use, nb::handle term) { step->set(use, step.value(term, &use.graph())); }

nb::object copy(Editor& editor, const Handle<Node>& handle, nb::handle stand_ins, const Handle<Graph>* graph) {
  const Step step(editor);
  const Node& node = step[handle];
  Graph& into = graph ? step[*graph] : node.graph();
  ValueMap values;
  for (const Use* use : node.inputs()) {
    if (!use->value()) continue;
    const nb::object value = wrap(editor.scope, use->value());
    values[use->value()] = step.value(stand_ins.is_none() ? value : stand_ins.attr("get")(value, value), &into);
  }
  require_complete(node);
  require(std::ranges::none_of(node.bodies(), [&](const auto& body) { return body->encloses(into); }),
          "{} cannot be copied into itself", describe(node));
  return wrap(editor.scope, &step->copy(node, into, values));
}

// The driver does this for the patches of a job.
void update_facts(std::vector<Node*> nodes) {
  while (!nodes.empty()) {
    Node& node = *nodes.back();
    nodes.pop_back();
    if (!node.stale || !infer(node).changed) continue;
    for (const Value* output : node.outputs()) {
      for (const Use& use : output->uses()) {
        Node* reader = use.user() ? use.user() : use.graph().owner();
        if (!reader) continue;
        reader->stale = true;
        nodes.push_back(reader);
      }
    }
  }
}

void end(Editor& editor, bool keeps) {
  const Step step(editor);
  require(editor.owned, "a rule's or a pass's patch ends when its function returns");
  const std::shared_ptr<Patch> patch = editor.owned;
  editor.finish();
  if (!keeps) return;
  auto change = patch->commit();
  if (!change) fail("the patch was undone: {}", change.error());
  std::ranges::sort(change->touched, std::greater(), &Node::position);
  update_facts(std::move(change->touched));
}

// New nodes go before the anchor, or at the end if it is erased.
Node& anchor_in(Graph& graph, const Target& target) {
  if (!graph.nodes().empty()) return *graph.nodes().last();
  Node& placeholder = *graph.add_constant(Tensor())->producer();
  Patch removal(placeholder, target);
  removal.erase(placeholder);
  if (!removal.commit()) throw std::logic_error("an unused constant cannot be erased");
  return placeholder;
}

Editor start(const ModelHandle& model) {
  // The target is asked when the model is saved.
  static const Target anywhere;
  model.scope->require_no_patch();
  model.scope->require_no_readers();
  const auto release = [scope = model.scope](const Patch* patch) {
    delete patch;
    scope->has_open_patch = false;
  };
  const std::shared_ptr<Patch> patch(new Patch(anchor_in(*model.model().graph, anywhere), anywhere), release);
  model.scope->has_open_patch = true;
  Editor editor(model.scope, *patch);
  editor.owned = patch;
  return editor;
}

}  // namespace

Editor::Editor(const ScopePointer& scope, Patch& patch)
    : scope(scope), patch(&patch), terms(std::in_place, scope, patch), thread(PyThread_get_thread_ident()) {}

void Editor::finish() {
  patch = nullptr;
  terms.reset();
  owned.reset();
}

void bind_patch(nb::module_& module) {
  using namespace nb::literals;
  const auto graph = "graph"_a.none() = nb::none();
  nb::class_<Editor>(module, "Patch")
      .def(
          "add",
          [](Editor& editor, nb::handle term, const Handle<Graph>* into) {
            const Step step(editor);
            Value* value = step.value(term, step.graph(into));
            return wrap(editor.scope, into ? step->import(step[*into], value) : value);
          },
          "value"_a, graph)
      .def("replace", replace, "old"_a, "new"_a)
      .def(
          "set_operand",
          [](Editor& editor, const Handle<Node>& node, size_t index, nb::handle term) {
            const Step step(editor);
            require(index < step[node].operand_count(), "{} has no operand {}", describe(*node), index);
            set(step, *node->inputs()[index], term);
          },
          "node"_a, "index"_a, "value"_a)
      .def(
          "set_input",
          [](Editor& editor, const Handle<Port>& port, nb::handle term) {
            const Step step(editor);
            require(step[port].input_use(), "a {} port has no input", name_of(port->role()));
            set(step, *port->input_use(), term);
          },
          "port"_a, "value"_a)
      .def(
          "set_result",
          [](Editor& editor, const Handle<Port>& port, nb::handle term, size_t body) {
            const Step step(editor);
            require(body < step[port].result_uses().size(), "this {} port has no result {}", name_of(port->role()),
                    body);
            set(step, *port->result_uses()[body], term);
          },
          "port"_a, "value"_a, "body"_a = 0)
      .def("add_port", add_port, "node"_a, "role"_a, "input"_a.none() = nb::none(), nb::kw_only(),
           "results"_a = nb::tuple(), "axis"_a = 0, "reverse"_a = false)
      .def(
          "remove_port",
          [](Editor& editor, const Handle<Port>& port) {
            const Step step(editor);
            step->remove(step[port]);
          },
          "port"_a)
      .def(
          "add_loop",
          [](Editor& editor, const Handle<Graph>& into, nb::handle count) {
            const Step step(editor);
            return wrap(editor.scope, &step->add_loop(step[into], step.optional_value(count, &step[into])));
          },
          "graph"_a, "count"_a.none() = nb::none())
      .def(
          "add_if",
          [](Editor& editor, const Handle<Graph>& into, nb::handle condition) {
            const Step step(editor);
            return wrap(editor.scope, &step->add_if(step[into], step.value(condition, &step[into])));
          },
          "graph"_a, "condition"_a)
      .def("copy", copy, "node"_a, "stand_ins"_a.none() = nb::none(), graph)
      .def(
          "erase",
          [](Editor& editor, const Handle<Node>& node) {
            const Step step(editor);
            step->erase(step[node]);
          },
          "node"_a)
      .def("commit", [](Editor& editor) { end(editor, true); })
      .def("roll_back", [](Editor& editor) { end(editor, false); })
      .def("__enter__", [](nb::handle self) { return nb::borrow(self); })
      .def("__exit__", [](Editor& editor, const nb::args& raised) {
        if (editor.patch) end(editor, raised.empty() || raised[0].is_none());
      });
  nb::setattr(nb::type<ModelHandle>(), "edit", nb::cpp_function(start, nb::is_method(), nb::name("edit")));
}

}  // namespace regraft::python
