#include "regraft/core/verify.h"

#include <algorithm>

#include "regraft/core/error.h"
#include "regraft/core/schema/schema.h"
#include "regraft/core/verify_node.h"

namespace regraft {
namespace {

void verify_ports(const Node& node) {
  const bool is_loop = node.is("Loop");
  const bool is_branch = node.is("If");
  for (const Port* port : node.ports()) {
    const Role role = port->role();
    const bool is_allowed = role == Role::Invariant || (role == Role::Branch ? is_branch : is_loop);
    require(is_allowed && !node.bodies().empty(), "it cannot have a {} port", name_of(role));
    require(port->input() || !takes_input(role) || role == Role::Condition, "a {} port has no input", name_of(role));
  }
  if (!is_loop && !is_branch) return;
  require(node.bodies().size() == (is_loop ? 1U : 2U), "it has {} bodies", node.bodies().size());
  require(node.operand_count() <= 1 && (is_loop || node.operand(0)), "it takes one operand, its {}",
          is_loop ? "count" : "condition");
  require(std::ranges::all_of(node.outputs(), &Value::port), "an output belongs to no port");
  for (const Role role : {Role::Iteration, Role::Condition}) {
    require(node.ports(role).size() <= 1, "it has more than one {} port", name_of(role));
  }
  for (const auto& body : node.bodies()) {
    require(body->inputs().empty() && body->outputs().empty(), "its body has an input or output with no port");
  }
}

// For each value that is defined so far, by its serial: how many of its uses have yet to be met.
using UnseenUses = std::vector<std::optional<size_t>>;

class Scope {
 public:
  Scope(const Graph& graph, UnseenUses& unseen) : graph_(graph), unseen_(unseen) {}

  void define(const Value* value) {
    if (value->serial() >= unseen_.size()) unseen_.resize(size_t{2} * value->serial());
    unseen_[value->serial()] = value->uses().size();
    defined_.push_back(value);
  }

  void read(const Use& use) {
    const Value* value = use.value();
    if (!value) return;
    require(&value->graph() == &graph_ && value->serial() < unseen_.size() && unseen_[value->serial()],
            "'{}' is not defined before this point in the same graph", value->name);
    --*unseen_[value->serial()];
  }

  void expect_all_uses_seen() const {
    for (const Value* value : defined_)
      require(unseen_[value->serial()] == 0U, "the use list of '{}' is wrong", value->name);
  }

 private:
  const Graph& graph_;
  UnseenUses& unseen_;
  std::vector<const Value*> defined_;
};

void verify(const Graph& graph, UnseenUses& unseen) {
  Scope scope(graph, unseen);
  for (const Value* parameter : graph.parameters()) scope.define(parameter);
  for (const Node& node : graph.nodes()) {
    try {
      require(!node.is_erased() && (!node.previous() || node.previous()->position() < node.position()),
              "it is misplaced");
      for (const Use* use : node.inputs()) scope.read(*use);
      verify_node(node);
      for (const auto& body : node.bodies()) verify(*body, unseen);
    } catch (const Error& error) {
      fail("{}: {}", describe(node), error.what());
    }
    for (const Value* output : node.outputs()) scope.define(output);
  }
  for (const Use* result : graph.results()) {
    require(result->value(), "a result is not set");
    scope.read(*result);
  }
  scope.expect_all_uses_seen();
}

}  // namespace

void verify_node(const Node& node) {
  check_against_schema(node);
  verify_ports(node);
}

void verify(const Graph& graph) {
  UnseenUses unseen;
  verify(graph, unseen);
}

}  // namespace regraft
