#include "regraft/passes/precision/half.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "regraft/core/infer.h"
#include "regraft/core/rewire.h"
#include "regraft/core/schema/schema.h"
#include "regraft/passes/precision/plan.h"
#include "regraft/passes/precision/weights.h"

namespace regraft::passes {
namespace {

using namespace precision;
using enum ElementType;

// Carries out a plan. Until it has finished, the facts are those of the f32 graph.
class Conversion {
 public:
  Conversion(const Sites& sites, const Plan& plan) : sites_(sites), plan_(plan) {
    for (const auto& [site, is_half] : std::views::zip(sites.all, plan.is_half)) {
      for (Value* value : site.makes) {
        if (Value* half = half_behind(*value)) {
          twins_[value] = half;
          superseded_.push_back(value);
        } else if (is_half) {
          halves_.insert(value);
        }
      }
    }
  }

  void run() {
    for (Use* use : sites_.float_uses) use->set(as(F32, use->value()));
    for (const auto& [site, is_half] : std::views::zip(sites_.all, plan_.is_half)) {
      for (Use* use : site.reads) use->set(as(is_half ? F16 : F32, use->value()));
    }
    for (Use* use : plan_.compressed) use->set(twin_of(as(F16, use->value()), F32));
    for (const auto& [site, is_half] : std::views::zip(sites_.all, plan_.is_half)) {
      if (is_half && !site.port) retype(site);
    }
    // Inner ones come last, and hold on to outer ones.
    for (Value* value : std::views::reverse(superseded_)) erase_if_unused(*value);
  }

 private:
  Value* as(ElementType type, Value* value) {
    return halves_.contains(origin_of(value)) == (type == F16) ? value : twin_of(value, type);
  }

  // The value in the other precision. An outer value is converted outside, once.
  Value* twin_of(Value* value, ElementType type) {
    if (const auto known = twins_.find(value); known != twins_.end()) return known->second;
    Value* twin = nullptr;
    if (origin_of(value) != value) {
      twin = imported(twin_of(value->port()->input(), type), value->graph());
    } else if (value->produced_by("Constant") && type == F16) {
      twin = half_constant(*value);
    } else {
      twin = add_cast(*value, type, place_after(*value)).output();
      if (!value->name.empty()) twin->name = str("{}_{}", value->name, name_of(type));
    }
    superseded_.push_back(value);
    return twins_[value] = twin;
  }

  static Value* imported(Value* outer, const Graph& body) {
    for (const Port* port : body.owner()->ports(Role::Invariant)) {
      if (port->input() == outer) return port->parameter(body.index());
    }
    return body.owner()->add_port({Role::Invariant}, outer).parameter(body.index());
  }

  static Node& add_cast(Value& value, ElementType type, Node* before) {
    return value.graph().add_node("Cast", {&value}, with_defaults("Cast", {{"to", static_cast<int64_t>(type)}}), 1,
                                  before);
  }

  static void inherit(Node& heir, const Node& node) {
    heir.name = node.name;
    heir.metadata = node.metadata;
    heir.output()->name = node.output()->name;
    heir.output()->metadata = node.output()->metadata;
  }

  // Constants that share their bytes still do, so that they are stored once.
  Value* half_constant(const Value& constant) {
    const Tensor& tensor = *constant.constant();
    const Tensor& half = half_tensors_.try_emplace(tensor.storage(), halved(tensor)).first->second;
    Value* twin = constant.graph().add_constant(half.reshaped(tensor.shape()), constant.producer());
    inherit(*twin->producer(), *constant.producer());
    // A runtime wants its nodes' names to differ, and the original may stay.
    twin->producer()->name.clear();
    return twin;
  }

  // Most ops take their type from their operands. Others have it declared, or in an attribute.
  void retype(const Site& site) {
    Node& node = *site.node;
    for (Value* output : site.makes) {
      if (halves_.contains(output) && output->declared.is_tensor()) output->declared.element = F16;
    }
    const bool gives_half =
        !node.outputs().empty() && (halves_.contains(node.output()) || node.output()->element_type() == F16);
    Value* result = nullptr;
    if (node.is("Cast") && gives_half) {
      result = site.reads.empty() ? add_cast(*node.operand(0), F16, &node).output() : node.operand(0);
    } else if (node.is("ConstantOfShape")) {
      const Tensor fill = halved(node.attributes().get_or("value", Tensor::of({1}, std::vector{0.0F}))).materialized();
      result = node.graph().add_node(node.op(), node.operands(), {{"value", fill}}, 1, &node).output();
    }
    if (!result) return;
    if (site.reads.empty()) inherit(*result->producer(), node);
    redirect_uses(*node.output(), *result);
    superseded_.push_back(node.output());
  }

  static void erase_if_unused(Value& value) {
    if (Node* producer = value.producer()) {
      if (!producer->is_erased() && !producer->is_used() && producer->bodies().empty()) erase_unused(*producer);
    } else if (Port* port = value.port(); port && port->role() == Role::Invariant) {
      const bool is_there = std::ranges::contains(port->node().ports(), port);
      if (is_there && std::ranges::none_of(port->parameters(), &Value::is_used)) erase_unused(*port);
    }
  }

  const Sites& sites_;
  const Plan& plan_;
  // The values that become f16 where they are made.
  std::unordered_set<const Value*> halves_;
  std::unordered_map<const Value*, Value*> twins_;
  std::unordered_map<const void*, Tensor> half_tensors_;
  // They may have lost their last use.
  Values superseded_;
};

}  // namespace

void convert_to_half(Graph& graph) {
  const Sites sites = sites_of(graph);
  const Plan plan = plan_precisions(sites);
  Conversion(sites, plan).run();
  infer(graph);
}

}  // namespace regraft::passes
