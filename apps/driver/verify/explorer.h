#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "regraft/apps/driver/verify/search.h"

namespace regraft::probing {

// The inputs of one comparison.
struct Probe {
  // One for each input of the graph.
  std::vector<Data> inputs;
  // Those that are not to be nudged.
  std::vector<bool> is_exact;
  // A NaN or an infinity that has been put among them.
  std::optional<double> oddity;
  // It is far from the usual inputs, and does not count if the original overflows on it.
  bool is_extreme = false;
  // The graph's evaluation on them, which need not have finished.
  Run run;
  WatchOptions watch_options;

  // As Coverage means it.
  bool shows_branches() const;
};

// Returns whether the probe counts, which it does not if either model cannot be given it.
using VisitProbe = std::function<bool(const Probe&)>;

// Hands a search's trials on as probes, and keeps track of what they have reached.
class Explorer {
 public:
  Explorer(const Graph& graph, const InputSpace& space, VisitProbe visit)
      : space_(space), search_(graph, space, true), visit_(std::move(visit)) {}

  const InputSpace& space() const { return space_; }
  Search& search() { return search_; }

  // Unless its plan has been handed on before, or it is `only_for_coverage` and adds none.
  void deliver(const Trial& trial, bool only_for_coverage = false);
  // Delivers the plan, or failing that, one near it that is viable. False if there is none.
  bool offer(const Plan& plan, int attempts = 0, std::span<const size_t> held = {});
  // A trial in which the variable has that size, and those that must follow it do.
  Trial with_size(const Plan& plan, size_t variable, int64_t size);

  // The probes from now on are extreme, and a new crossing adds coverage.
  void go_to_extremes() { is_extreme_ = true; }

  // A branch or a crossing.
  bool has_shown(const Branch& goal) const { return coverage_.shown.contains(goal) || crossed_.contains(goal); }
  int64_t delivered() const { return std::ssize(delivered_); }
  const Coverage& coverage() const { return coverage_; }
  // A plan on which the node went some way, or null.
  const Plan* witness(const Node* node) const;

 private:
  const InputSpace& space_;
  Search search_;
  VisitProbe visit_;
  std::unordered_set<std::string> delivered_;
  Coverage coverage_;
  Branches crossed_;
  bool is_extreme_ = false;
  std::unordered_map<const Node*, Plan> witnesses_;
};

}  // namespace regraft::probing
