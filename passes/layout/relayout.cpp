#include "regraft/passes/layout/relayout.h"

#include <algorithm>
#include <limits>

#include "regraft/core/deferred.h"
#include "regraft/core/op.h"

namespace regraft::passes {
namespace {

// Orders the nodes of all graphs, with a body's between the opening and the closing of its owner's ports.
Ints place_of(const Node& node) {
  const Node* owner = node.graph().owner();
  Ints place = owner ? place_of(*owner) : Ints();
  place.insert(place.end(), {static_cast<int64_t>(owner ? node.graph().index() : 0), node.position()});
  return place;
}

// All that is new is made first, and reads the old graph. Then it takes the old values' places.
class Relayout {
 public:
  Relayout(Patch& patch, const Region& region, const std::vector<bool>& chosen)
      : patch_(patch), region_(region), chosen_(chosen) {}

  std::vector<const Node*> run() {
    enum class Step { Node, Open, Close };
    std::vector<std::tuple<Ints, Step, size_t>> steps;
    for (size_t k = 0; k < region_.members().size(); ++k) {
      if (!chosen_[k]) continue;
      const Member& member = region_.members()[k];
      Ints place = place_of(*member.node);
      steps.emplace_back(place, member.port ? Step::Open : Step::Node, k);
      place.push_back(std::numeric_limits<int64_t>::max());
      if (member.port) steps.emplace_back(place, Step::Close, k);
    }
    std::ranges::sort(steps);
    for (const auto& [place, step, k] : steps) {
      const Member& member = region_.members()[k];
      step == Step::Node ? make_node(member) : step == Step::Open ? open_port(member) : close_port(member);
    }
    if (!refused_.empty()) return refused_;

    for (const Region::Site& site : region_.sites()) serve_others(site);
    // In this order, each new node moves ahead at most once.
    std::ranges::stable_sort(replacements_, {}, [](const auto& entry) {
      return entry.first->producer() ? entry.first->producer()->position() : 0;
    });
    std::unordered_map<const Value*, Value*> replaced;
    for (auto [old, made] : replacements_) {
      while (replaced.contains(made)) made = replaced[made];
      patch_.replace(old, made);
      if (old != made) replaced[old] = made;
    }
    for (const auto& [place, step, k] : steps) {
      if (step == Step::Close) patch_.remove(*region_.members()[k].port);
    }
    return {};
  }

 private:
  Value* constant_in(const Layout& layout, const Value& value, Ints shape) {
    const Tensor& tensor = *value.constant();
    const Tensor turned = layout.moves_data(*value.shape()) ? transposed(tensor, layout.perm()) : tensor;
    return patch_.constant(value.graph(), turned.reshaped(std::move(shape)));
  }

  Value* in_new_layout(const Region::Site& site) {
    Value*& made = made_[site.value];
    if (made) return made;
    if (site.entry) return made = site.entry->route.follow(patch_, site.entry->chain[0]->operand(0));
    if (site.to_new) return made = site.to_new->follow(patch_, site.value);
    return made = constant_in(site.layout, *site.value, *to_ints(site.layout.shape()));
  }

  Value* read(const Member& member, const Member::Slot& slot) {
    if (const Region::Site* site = region_.site_of(slot)) return in_new_layout(*site);
    if (!slot.layout.changes(*slot.value->shape())) return slot.value;
    Ints shape = *to_ints(slot.layout.shape());
    // Runtimes know a bias by its having one axis.
    const OpDefinition* definition = find_op(member.node->op());
    const auto upholds_rank = [&](const Member::Slot& other) {
      return other.use && !other.value->constant() && other.value->rank() == member.frame.rank;
    };
    if (definition && definition->is_elementwise && member.frame.tensors[&slot - member.slots.data()].broadcasts &&
        std::ranges::any_of(member.slots, upholds_rank)) {
      shape.erase(shape.begin(), std::ranges::find_if(shape, [](int64_t size) { return size != 1; }));
    }
    return constant_in(slot.layout, *slot.value, shape);
  }

  void give(const Member& member, Value* old, Value* made) {
    const auto slot = std::ranges::find_if(member.slots, [&](const auto& one) { return one.value == old && !one.use; });
    if (slot != member.slots.end() && region_.site_of(*slot)) {
      made_[old] = made;
    } else {
      replacements_.emplace_back(old, made);
    }
  }

  void make_node(const Member& member) {
    const Node& node = *member.node;
    Values operands = node.operands();
    for (const Member::Slot& slot : member.slots) {
      if (slot.use) operands[std::ranges::find(node.inputs(), slot.use) - node.inputs().begin()] = read(member, slot);
    }
    const Values outputs = rebuild(patch_, member, std::move(operands));
    for (size_t k = 0; k < outputs.size(); ++k) give(member, node.output(k), outputs[k]);
    Node* made = outputs[0]->producer();
    if (!made || made->op() != node.op() || is_view(node)) return;
    made->name = node.name;
    made->metadata = node.metadata;
    if (patch_.target().objection(*made)) refused_.push_back(&node);
  }

  // Inference learns a carry's shape only from the whole body.
  static void restore_shapes(const Member& member, const Port& port) {
    if (port.role() != Role::Carry) return;
    port.parameter()->facts.type.shape = member.slots[1].layout.shape();
    port.output()->facts.type.shape = member.slots.back().layout.shape();
  }

  void open_port(const Member& member) {
    const Port& old = *member.port;
    PortSpec spec = old.spec();
    if (has_axis(spec.role)) spec.axis = member.frame.acted[0];
    Port& port = patch_.add_port(old.node(), spec, old.input() ? read(member, member.slots[0]) : nullptr, {}, &old);
    ports_[&old] = &port;
    restore_shapes(member, port);
    for (size_t k = 0; k < old.parameters().size(); ++k) give(member, old.parameter(k), port.parameter(k));
  }

  void close_port(const Member& member) {
    const Port& port = *ports_[member.port];
    auto result = port.result_uses().begin();
    for (const Member::Slot& slot : member.slots) {
      if (slot.use && !slot.use->user()) patch_.set(**result++, read(member, slot));
    }
    restore_shapes(member, port);
    if (port.output()) give(member, member.port->output(), port.output());
  }

  // Those of its readers that are not members, or were not chosen.
  void serve_others(const Region::Site& site) {
    for (const auto& [chain, route, choice] : site.exits) {
      if (chosen_[choice])
        replacements_.emplace_back(chain.back()->output(), route.follow(patch_, in_new_layout(site)));
    }
    if (site.producer && chosen_[*site.producer] && !chosen_[site.lacks_old] && site.to_old) {
      replacements_.emplace_back(site.value, site.to_old->follow(patch_, in_new_layout(site)));
    }
  }

  Patch& patch_;
  const Region& region_;
  const std::vector<bool>& chosen_;
  std::unordered_map<const Value*, Value*> made_;
  std::unordered_map<const Port*, Port*> ports_;
  std::vector<std::pair<Value*, Value*>> replacements_;
  std::vector<const Node*> refused_;
};

}  // namespace

std::vector<const Node*> relayout(Patch& patch, const Region& region, const std::vector<bool>& chosen) {
  return Relayout(patch, region, chosen).run();
}

}  // namespace regraft::passes
