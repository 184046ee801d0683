#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "regraft/core/hash.h"
#include "regraft/patterns/bindings.h"
#include "regraft/patterns/pairing.h"
#include "regraft/patterns/vf2.h"

namespace regraft {
namespace {

using Nodes = std::vector<Node*>;

size_t output_index(const Value& value) {
  const auto outputs = value.producer()->outputs();
  return std::ranges::find(outputs, &value) - outputs.begin();
}

// The nodes of one graph that are not paired yet. Nodes that could be partners have the same colour.
class Leftovers {
 public:
  Leftovers(const Pairing& pairing, const Graph& graph, size_t side) : pairing_(pairing), side_(side) {
    Nodes nodes;
    for (Node& node : graph.nodes()) {
      const bool is_label = node.is("Constant") && pairing.constant(node.output()) &&
                            (node.is_used() || pairing.options().ignore_constant_placement);
      if (is_label || pairing.is_paired(&node, side)) continue;
      colours_.emplace(&node, colour_by_inputs(node));
      nodes.push_back(&node);
    }
    for (const Node* node : std::views::reverse(nodes)) add_colours_of_users(*node);
    std::unordered_set<const Node*> seen;
    for (Node* node : nodes) {
      if (seen.insert(node).second) components.push_back(component_of(*node, seen));
    }
  }

  size_t colour(const Node& node) const { return colours_.at(&node); }
  size_t colour(const Nodes& component) const {
    return std::ranges::fold_left(component, size_t{0},
                                  [&](size_t sum, const Node* node) { return sum + colour(*node); });
  }

  // Which output is read, and where.
  size_t colour(const Use& use) const {
    const Node& user = *use.user();
    if (use.port() && pairing_.is_loose(*use.port())) return hash_combine(output_index(*use.value()), 0);
    return hash_combine(output_index(*use.value()),
                        1 + (std::ranges::find(user.inputs(), &use) - user.inputs().begin()));
  }

  Node* leftover_producer(const Use& use) const {
    return use.value() && colours_.contains(use.value()->producer()) ? use.value()->producer() : nullptr;
  }

  // Each is connected, and lists a node only after one of its neighbours.
  std::vector<Nodes> components;

 private:
  size_t colour(const Value* value) const {
    if (const Tensor* tensor = pairing_.constant(value)) return tensor->hash();
    if (const Value* known = pairing_.representative(value, side_)) return known->serial();
    return value && colours_.contains(value->producer()) ? colour(*value->producer()) + output_index(*value) : 0;
  }

  size_t colour_by_inputs(const Node& node) const {
    size_t seed = hash_combine(std::hash<Name>{}(node.op()), node.attributes().hash());
    size_t loose = 0;
    for (const Use* use : node.inputs()) {
      if (!use->value()) continue;
      if (!use->port() || !pairing_.is_loose(*use->port())) {
        seed = hash_combine(seed, colour(use->value()));
      } else if (!pairing_.constant(use->value())) {
        loose += hash_combine(1, colour(use->value()));
      }
    }
    return hash_combine(seed, loose);
  }

  void add_colours_of_users(const Node& node) {
    size_t sum = 0;
    for (const Value* output : node.outputs()) {
      for (const Use& use : output->uses()) {
        if (colours_.contains(use.user())) sum += hash_combine(colour(*use.user()), colour(use));
      }
    }
    colours_[&node] = hash_combine(colour(node), sum);
  }

  Nodes component_of(Node& start, std::unordered_set<const Node*>& seen) const {
    Nodes found{&start};
    const auto reach = [&](Node* node) {
      if (colours_.contains(node) && seen.insert(node).second) found.push_back(node);
    };
    for (size_t next = 0; next < found.size();) {
      const Node& node = *found[next++];
      for (const Use* use : node.inputs()) reach(leftover_producer(*use));
      for (const Value* output : node.outputs()) {
        for (const Use& use : output->uses()) reach(use.user());
      }
    }
    return found;
  }

  const Pairing& pairing_;
  size_t side_;
  std::unordered_map<const Node*, size_t> colours_;
};

void pair_in_bodies(Pairing& pairing, size_t first_owner);

// VF2 proposes partners by their colours, and the pairing checks them in full.
bool pair_components(Pairing& pairing, const Leftovers& left, const Nodes& a, const Leftovers& right, const Nodes& b) {
  Sketch sketch{a.size()};
  std::unordered_map<const Node*, size_t> vertex_of;
  for (size_t k = 0; k < a.size(); ++k) vertex_of.emplace(a[k], k);
  std::vector<size_t> edge_colours;
  for (size_t k = 0; k < a.size(); ++k) {
    for (const Use* use : a[k]->inputs()) {
      if (!left.leftover_producer(*use)) continue;
      sketch.edges.push_back({vertex_of.at(use->value()->producer()), k});
      edge_colours.push_back(left.colour(*use));
    }
  }
  // Many look-alikes, with a difference that colours do not show, would take factorial time.
  constexpr int64_t kMaxSteps = 100'000'000;
  constexpr int64_t kStepsPerPair = 50;
  int64_t steps = 0;
  sketch.vertex_fits = [&](size_t vertex, const Node& node) {
    ++steps;
    return steps < kMaxSteps && left.colour(*a[vertex]) == right.colour(node);
  };
  sketch.edge_fits = [&](size_t edge, const Use& use) { return edge_colours[edge] == right.colour(use); };
  if (a.size() != b.size()) return false;
  return for_each_embedding(sketch, b, [&](std::span<Node* const> images) {
    steps += kStepsPerPair * std::ssize(a);
    return pairing.succeeds([&] {
      const size_t first_owner = pairing.open_owner_count();
      for (size_t k = 0; k < a.size(); ++k) pairing.pair(*a[k], *images[k]);
      pair_in_bodies(pairing, first_owner);
    });
  });
}

void report_unused(Pairing& pairing, const Nodes& component, std::string_view side) {
  const Node& last = **std::ranges::max_element(component, {}, &Node::position);
  pairing.report(str("{}, which no output needs, is only in the {}", locate(last), side));
}

void pair_unused_nodes(Pairing& pairing, const Graph& a, const Graph& b) {
  const Leftovers left(pairing, a, 0);
  const Leftovers right(pairing, b, 1);
  std::unordered_multimap<size_t, const Nodes*> open;
  for (const Nodes& component : right.components) open.emplace(right.colour(component), &component);
  for (const Nodes& component : left.components) {
    const auto [first, last] = open.equal_range(left.colour(component));
    const auto partner = std::find_if(first, last, [&](const auto& entry) {
      return pair_components(pairing, left, component, right, *entry.second);
    });
    if (partner == last) {
      report_unused(pairing, component, "first");
    } else {
      open.erase(partner);
    }
  }
  for (const Nodes& component : right.components) {
    if (!pairing.is_paired(component[0], 1)) report_unused(pairing, component, "second");
  }
}

void pair_unused_ports(Pairing& pairing, const Node& a, const Node& b) {
  const auto is_open = [&](const Port* port, size_t side) {
    return !pairing.is_paired(port, side) && !(port->role() == Role::Invariant && pairing.constant(port->parameter()));
  };
  const auto report = [&](const Port& port, std::string_view side) {
    pairing.report(str("{}: the {} port of '{}' is only in the {}", locate(port.node()), name_of(port.role()),
                       port.parameter()->name, side));
  };
  for (const Port* port : a.ports()) {
    const auto pairs = [&](const Port* other) {
      return is_open(other, 1) && pairing.succeeds([&] { pairing.pair(*port, *other); });
    };
    if (is_open(port, 0) && !std::ranges::any_of(b.ports(), pairs)) report(*port, "first");
  }
  for (const Port* port : b.ports()) {
    if (is_open(port, 1)) report(*port, "second");
  }
}

// Inner bodies first: a node in one may be all that tells two ports of an outer one apart.
void pair_in_bodies(Pairing& pairing, size_t first_owner) {
  while (pairing.open_owner_count() > first_owner) {
    const auto [a, b] = pairing.take_innermost_owner(first_owner);
    for (size_t k = 0; k < a->bodies().size(); ++k) pair_unused_nodes(pairing, a->body(k), b->body(k));
    pair_unused_ports(pairing, *a, *b);
  }
}

}  // namespace

void pair_leftovers(Pairing& pairing, const Graph* a, const Graph* b) {
  pair_in_bodies(pairing, 0);
  if (a && b) pair_unused_nodes(pairing, *a, *b);
}

}  // namespace regraft
