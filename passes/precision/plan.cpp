#include "regraft/passes/precision/plan.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "regraft/passes/precision/op_kinds.h"
#include "regraft/passes/precision/partition.h"
#include "regraft/passes/precision/ranges.h"

namespace regraft::passes::precision {
namespace {

enum class Choice { Half, Float, Either };

bool is_sum(const Node& node) { return node.is("Add") || node.is("Sub") || node.is("Sum"); }

bool is_product(const Site& site) { return !site.port && kind_of(*site.node) == Kind::Product; }

bool has_untyped_input(const Site& site) {
  const auto is_untyped = [](const Use* use) {
    return use && use->value() && !use->value()->type().item && use->value()->element_type() == ElementType::Unknown;
  };
  if (!site.port) return std::ranges::any_of(site.node->inputs(), is_untyped);
  return is_untyped(site.port->input_use()) || std::ranges::any_of(site.port->result_uses(), is_untyped);
}

// A node with no outputs pins its operands' names, or stores them.
bool is_kept(const Value* value) {
  return std::ranges::any_of(value->uses(), [](const Use& use) { return use.user() && use.user()->outputs().empty(); });
}

// Halving fewer elements than this saves too little to pay for a Cast.
constexpr int64_t kWorthACast = 4096;

int64_t largest_weight(const Site& site) {
  int64_t count = 0;
  for (const Use* use : site.reads) {
    if (const Tensor* tensor = stored_tensor(use->value())) count = std::max(count, tensor->count());
  }
  return count;
}

bool is_copy(const Node* node) { return node && (node->is("Identity") || node->is("Dropout") || node->is("Cast")); }

// ONNX Runtime dies while loading a Cast between a MatMul and a Transpose that moves the first axis to the end or next
// to it, unless the MatMul's operands have one rank. It puts such a Cast before any MatMul in f16.
bool is_fatal_in_half(const Use& use) {
  const Value* value = use.value();
  while (is_copy(value->producer())) value = value->producer()->operand(0);
  const Node* transpose = value->produced_by("Transpose");
  const Node* product = use.user();
  if (!transpose || !product || !product->is("MatMul")) return false;
  if (product->operand(0)->rank() && product->operand(0)->rank() == product->operand(1)->rank()) return false;
  const Ints perm = transpose->attributes().get_or("perm", Ints());
  return perm.size() >= 3 && perm[0] == 1;
}

// A Cast in a loop is paid on every trip.
int64_t cost_of_cast(const Graph& graph) {
  constexpr int64_t kOutermost = int64_t{1} << 20;
  constexpr int64_t kMost = kOutermost << 16;
  const Node* owner = graph.owner();
  return owner ? std::min(kMost, cost_of_cast(owner->graph()) * (owner->is("If") ? 1 : 16)) : kOutermost;
}

class Planner {
 public:
  explicit Planner(const Sites& sites) : sites_(sites.all), float_uses_(sites.float_uses), ranges_(sites) {
    for (size_t k = 0; k < sites_.size(); ++k) {
      choices_.push_back(choice_for(sites_[k]));
      for (const Value* value : sites_[k].makes) makers_[value] = k;
    }
  }

  Plan plan() {
    keep_exact_values();
    for (size_t k = 0; k < sites_.size(); ++k) {
      if (sites_[k].port && sites_[k].port->role() == Role::Carry) keep_running_sum(k);
    }
    keep_fatal_pairs();
    // With no product and no weights, the fewest Casts are none. But f16 is what was asked for.
    if (!std::ranges::contains(choices_, Choice::Half) && std::ranges::none_of(sites_, is_product))
      std::ranges::replace(choices_, Choice::Either, Choice::Half);
    const std::vector<bool> is_left = partition().left_side();
    Plan plan;
    for (size_t k = 0; k < sites_.size(); ++k) {
      plan.is_half.push_back(is_left[item_of(k)]);
      if (!plan.is_half.back()) add_compressed(sites_[k], plan);
    }
    return plan;
  }

 private:
  Choice choice_for(const Site& site) {
    const Node& node = *site.node;
    if (!site.port && !site.makes.empty() && half_behind(*site.makes[0])) return Choice::Half;
    if (!site.port && !may_be_half(kind_of(node))) return Choice::Float;
    if (has_untyped_input(site) || std::ranges::any_of(site.makes, is_kept) ||
        std::ranges::any_of(site.makes, [&](Value* value) { return ranges_.of(value) != Range::Moderate; }) ||
        std::ranges::any_of(site.reads, [&](const Use* use) { return ranges_.of(*use) != Range::Moderate; })) {
      return Choice::Float;
    }
    if (site.port && site.port->role() != Role::Slice) return Choice::Either;
    if (kind_of(node) == Kind::Product || (node.is("Cast") && node.output()->element_type() == ElementType::F16))
      return Choice::Half;
    return !site.makes.empty() && largest_weight(site) >= kWorthACast ? Choice::Half : Choice::Either;
  }

  std::optional<size_t> maker_of(const Use& use) const {
    const auto found = makers_.find(origin_of(use.value()));
    return found == makers_.end() ? std::nullopt : std::optional(found->second);
  }

  // Whatever computes a position, a size, an angle or a scale, back to the nearest products.
  void keep_exact_values() {
    std::vector<const Use*> pending;
    const auto add_if_needed = [&](const Use* use) {
      if (!use->user() || use->port()) return;
      const auto inputs = use->user()->inputs();
      if (needs_exact_operand(*use->user(), std::ranges::find(inputs, use) - inputs.begin())) pending.push_back(use);
    };
    std::ranges::for_each(float_uses_, add_if_needed);
    for (const Site& site : sites_) std::ranges::for_each(site.reads, add_if_needed);
    for (std::unordered_set<size_t> seen; !pending.empty();) {
      const auto maker = maker_of(*pending.back());
      pending.pop_back();
      if (!maker || is_product(sites_[*maker]) || !seen.insert(*maker).second) continue;
      choices_[*maker] = Choice::Float;
      pending.append_range(sites_[*maker].reads);
    }
  }

  // A carry that only adds to itself would stop growing once it is 2048 times its terms.
  void keep_running_sum(size_t carry) {
    const Port& port = *sites_[carry].port;
    std::vector<size_t> sums{carry};
    std::vector<const Use*> pending{port.result_uses()[0]};
    bool adds_to_itself = false;
    while (!pending.empty()) {
      const Use* use = pending.back();
      pending.pop_back();
      adds_to_itself |= use->value() == port.parameter() && sums.size() > 1;
      const auto maker = maker_of(*use);
      if (!maker || &sites_[*maker].node->graph() != &port.node().body() || std::ranges::contains(sums, *maker))
        continue;
      if (!is_sum(*sites_[*maker].node) && !sites_[*maker].node->is("Identity")) continue;
      sums.push_back(*maker);
      pending.append_range(sites_[*maker].reads);
    }
    if (!adds_to_itself) return;
    for (const size_t site : sums) choices_[site] = Choice::Float;
  }

  void keep_fatal_pairs() {
    for (size_t k = 0; k < sites_.size(); ++k) {
      for (const Use* use : sites_[k].reads) {
        if (!is_fatal_in_half(*use)) continue;
        choices_[k] = Choice::Float;
        for (std::optional<size_t> maker = maker_of(*use); maker;) {
          choices_[*maker] = Choice::Float;
          const Node* node = sites_[*maker].node;
          maker = is_copy(node) ? maker_of(*node->inputs()[0]) : std::nullopt;
        }
      }
    }
  }

  size_t item_of(size_t site) const {
    if (choices_[site] == Choice::Either) return Partition::kFirstItem + site;
    return choices_[site] == Choice::Half ? Partition::kLeft : Partition::kRight;
  }

  // A value needs one Cast unless its maker and all its readers agree. Of equal choices, f16 is the better, except
  // for sums of activations, which grow from layer to layer.
  Partition partition() const {
    Partition partition(sites_.size());
    Values values;
    std::unordered_map<const Value*, std::vector<size_t>> users;
    const auto add_reader = [&](const Use* use, size_t item) {
      if (stored_tensor(use->value())) return;
      const auto [entry, is_new] = users.try_emplace(origin_of(use->value()));
      if (is_new) {
        const auto maker = maker_of(*use);
        values.push_back(origin_of(use->value()));
        entry->second.push_back(maker ? item_of(*maker) : Partition::kRight);
      }
      entry->second.push_back(item);
    };
    for (const Use* use : float_uses_) add_reader(use, Partition::kRight);
    for (size_t k = 0; k < sites_.size(); ++k) {
      const Site& site = sites_[k];
      for (const Use* use : site.reads) add_reader(use, item_of(k));
      const bool accumulates = (is_sum(*site.node) || site.node->is("ReduceMean")) &&
                               std::ranges::none_of(site.reads, stored_tensor, &Use::value);
      partition.tie({item_of(k), accumulates ? Partition::kRight : Partition::kLeft}, accumulates ? 4 : 1);
    }
    for (const Value* value : values) partition.tie(users[value], cost_of_cast(value->graph()));
    return partition;
  }

  void add_compressed(const Site& site, Plan& plan) {
    if (!is_product(site) || std::ranges::any_of(site.makes, is_kept)) return;
    for (Use* use : site.reads) {
      const Tensor* weight = use->value()->constant();
      if (weight && weight->count() >= kWorthACast && ranges_.of(*use) == Range::Moderate &&
          !is_kept(origin_of(use->value()))) {
        plan.compressed.push_back(use);
      }
    }
  }

  const std::vector<Site>& sites_;
  const std::vector<Use*>& float_uses_;
  Ranges ranges_;
  std::vector<Choice> choices_;
  std::unordered_map<const Value*, size_t> makers_;
};

}  // namespace

Plan plan_precisions(const Sites& sites) { return Planner(sites).plan(); }

}  // namespace regraft::passes::precision
