#include "regraft/io/pictures/around.h"

#include <algorithm>
#include <deque>
#include <ranges>

#include "regraft/core/error.h"
#include "regraft/core/text/comments.h"
#include "regraft/io/pictures/legible.h"

namespace regraft::pictures {
namespace {

// A name, and the node or else the value that bears it.
struct Bearer {
  std::string_view name;
  const Node* node = nullptr;
  const Value* value = nullptr;
};

// Outer graphs first.
std::vector<Bearer> bearers_in(const Graph& root) {
  std::vector<Bearer> bearers;
  std::vector<const Graph*> graphs{&root};
  for (size_t next = 0; next < graphs.size(); ++next) {
    const Graph& graph = *graphs[next];
    for (const Value* parameter : graph.parameters()) bearers.push_back({parameter->name, nullptr, parameter});
    for (const Node& node : graph.nodes()) {
      bearers.push_back({node.name, &node});
      for (const Value* output : node.outputs()) bearers.push_back({output->name, nullptr, output});
      for (const auto& body : node.bodies()) graphs.push_back(body.get());
    }
    for (const GraphOutput& output : graph.outputs()) bearers.push_back({output.name, nullptr, output.value()});
  }
  std::erase_if(bearers, [](const Bearer& bearer) { return bearer.name.empty(); });
  return bearers;
}

// A name may also be given as a picture shows it, or as the text form spells it or made it up.
std::vector<Bearer> bearers_of(const std::string& name, const std::vector<Bearer>& all, const Model& model) {
  std::vector<Bearer> found;
  const auto collect = [&](const auto& matches) { std::ranges::copy_if(all, std::back_inserter(found), matches); };
  collect([&](const Bearer& one) { return one.name == name; });
  if (found.empty())
    collect([&](const Bearer& one) { return legible(one.name) == name || spell_name(one.name) == name; });
  if (!found.empty()) return found;
  for (const auto& [value, printed] : references_in_text(model, {.metadata = false, .max_elements = 0})) {
    if (printed != "_" && (printed == name || printed == spell_name(name))) found.push_back({name, nullptr, value});
  }
  std::ranges::sort(found, {}, [](const Bearer& one) { return one.value->serial(); });
  if (!found.empty()) return found;

  Strings known;
  for (const Bearer& one : all) known.push_back(legible(one.name));
  std::ranges::sort(known);
  known.erase(std::ranges::unique(known).begin(), known.end());
  const std::string nearest = suggestion(name, known);
  throw UsageError(str("no node or value is named '{}'{}", legible(name),
                       nearest.empty() ? "; `regraft dump --metadata` prints the names" : nearest));
}

// Follows values in one direction, nearest first.
class Walk {
 public:
  Walk(View& view, const Reach& reach) : view_(view), reach_(reach) {}

  void start(const Value* value, int64_t steps) { after_node(value, steps); }
  void start_at_inputs(const Node& node, int64_t steps) {
    for (const Use* use : node.inputs() | std::views::take(reach_.breadth)) after_node(use->value(), steps);
  }
  void start_at_outputs(const Node& node, int64_t steps) {
    for (const Value* output : node.outputs() | std::views::take(reach_.breadth)) after_node(output, steps);
  }

  void go_up() { run(&Walk::to_source); }
  void go_down() { run(&Walk::to_users); }

 private:
  void after_node(const Value* value, int64_t steps) { pending_.emplace_back(value, steps); }
  void through_port(const Value* value, int64_t steps) { pending_.emplace_front(value, steps); }

  void run(void (Walk::*step)(const Value&, int64_t)) {
    while (!pending_.empty()) {
      const auto [value, steps] = pending_.front();
      pending_.pop_front();
      if (value && steps > 0 && seen_.insert(value).second) (this->*step)(*value, steps);
    }
  }

  void to_source(const Value& value, int64_t steps) {
    view_.add(value);
    if (const Port* port = value.port()) {
      through_port(port->input(), steps);
      for (const Use* result : port->result_uses()) through_port(result->value(), steps);
    } else if (value.producer()) {
      start_at_inputs(*value.producer(), steps - 1);
    }
  }

  void to_users(const Value& value, int64_t steps) {
    for (const Use& use : value.uses() | std::views::take(reach_.breadth)) {
      if (const Port* port = use.port()) {
        view_.add(*port);
        for (const Value* parameter : port->parameters()) through_port(parameter, steps);
        if (!use.user()) through_port(port->output(), steps);
      } else if (const Node* user = use.user()) {
        view_.add(*user);
        for (const Value* output : user->outputs() | std::views::take(reach_.breadth)) {
          if (output->port() && steps > 1) view_.add(*output);
        }
        start_at_outputs(*user, steps - 1);
      }
    }
  }

  View& view_;
  const Reach& reach_;
  // With the steps that are left, which never grow toward the back.
  std::deque<std::pair<const Value*, int64_t>> pending_;
  std::unordered_set<const Value*> seen_;
};

}  // namespace

View view_around(const Model& model, const Strings& names, const Reach& reach) {
  constexpr size_t kNodesInBodies = 200;
  if (reach.depth < 0 || reach.breadth < 1) throw UsageError("the depth must be 0 or more, and the breadth 1 or more");
  const std::vector<Bearer> all = bearers_in(*model.graph);
  View view = View::none_of(*model.graph);
  Walk up(view, reach);
  Walk down(view, reach);
  for (const std::string& name : names) {
    size_t budget = kNodesInBodies;
    const std::vector<Bearer> found = bearers_of(name, all, model);
    for (const Bearer& bearer : found | std::views::take(reach.breadth)) {
      // The output of a node stands for the node. That of a port leads into a body.
      const Node* node = bearer.node ? bearer.node : bearer.value->port() ? nullptr : bearer.value->producer();
      if (node) {
        view.add(*node);
        view.add_whole(*node, budget);
        view.mark(node);
        up.start_at_inputs(*node, reach.depth);
      } else {
        view.add(*bearer.value);
        view.mark(bearer.value);
        up.start(bearer.value, reach.depth);
      }
      bearer.node ? down.start_at_outputs(*node, reach.depth) : down.start(bearer.value, reach.depth);
    }
  }
  up.go_up();
  down.go_down();
  return view;
}

}  // namespace regraft::pictures
