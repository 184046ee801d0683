#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "regraft/patterns/rewrite.h"

namespace regraft {

// One attempt that applied, or that declined with a reason.
struct RewriteEvent {
  const Rewrite& rewrite;
  // As it was before the patch.
  std::string_view node;
  // Patches count from 1, over the driver's whole life. Zero if it declined.
  int64_t patch_number = 0;
  std::string_view reason;
};

// Any attempt, whatever came of it.
struct RewriteAttempt {
  const Rewrite& rewrite;
  // Where it was tried. The patch may have erased it.
  const Node& root;
  // Null unless it applied.
  const Change* change = nullptr;
  double seconds = 0;
};

struct DriverOptions {
  // Apply no more patches than this, to bisect a fault.
  std::optional<int64_t> stop_after;
  // Verify the graph after each patch. Debug builds always do.
  bool verify_each = false;
  std::function<void(const RewriteEvent&)> on_event;
  // Called now and then with the number of patches so far.
  std::function<void(int64_t)> on_progress;
  // Attempts are timed only if this is set.
  std::function<void(const RewriteAttempt&)> on_attempt;
};

// Applies rewrites from a worklist, at every depth, revisiting only what a patch touched. Where several apply to one
// node, the earliest in the list wins.
class Driver {
 public:
  explicit Driver(const Target& target, DriverOptions options = {}) : target_(&target), options_(std::move(options)) {}

  // One sweep: every node, and then whatever the patches touch. True if anything changed.
  bool sweep(Graph& graph, std::span<const Rewrite> rewrites);
  // Sweeps until, with facts inferred afresh, nothing applies. That makes a second run on the result do nothing.
  bool run_to_fixed_point(Graph& graph, std::span<const Rewrite> rewrites);

  int64_t patch_count() const { return patch_count_; }
  const std::map<std::string, int64_t>& patches_by_rewrite() const { return patches_by_rewrite_; }
  bool is_stopped() const { return options_.stop_after && patch_count_ >= *options_.stop_after; }
  // A line for each rewrite of a plugin that had patches refused, and so undone, and one for any that were halted.
  Strings warnings() const;
  // For rewrites that never settle: those which have applied since patches_by_rewrite() was `earlier`. Every patch
  // keeps the meaning, so built-in ones are just not tried again. A plugin's is an Error that names them all.
  void halt_unsettled(const std::map<std::string, int64_t>& earlier);
  // Lets halted rewrites be tried again. True if there were any.
  bool resume_halted() { return !std::exchange(halted_, {}).empty(); }
  void set_target(const Target& target) { target_ = &target; }
  void lift_stop() { options_.stop_after.reset(); }

 private:
  class Sweep;

  struct Refusal {
    std::string first;
    std::set<const Node*> nodes;
  };

  const Target* target_;
  DriverOptions options_;
  int64_t patch_count_ = 0;
  std::map<std::string, int64_t> patches_by_rewrite_;
  // By the rewrite's name, for those that have applied.
  std::map<std::string, std::string> plugins_;
  std::map<std::string, Refusal> refusals_;
  std::set<std::string> halted_;
  Strings halts_;
};

}  // namespace regraft
