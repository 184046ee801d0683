#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "regraft/io/pictures/drawing.h"
#include "regraft/patterns/driver.h"

namespace regraft::report {

// A loop, or what became of it, at one time.
struct LoopState {
  // Without constants, and without the loop itself.
  int64_t nodes_inside = 0;
  int64_t nodes_outside = 0;
  // Empty unless there is a loop.
  std::string trips;
  // Only the largest loops are drawn.
  std::optional<pictures::Drawing> drawing;
  bool is_drawn_in_part = false;
};

struct LoopStory {
  std::string name;
  // "kept", "raised to LSTM", "unrolled" and the like.
  std::string fate;
  // With how often, in the order in which they first applied.
  std::vector<std::pair<std::string, int64_t>> rules;
  // Nothing for a loop that a rewrite made.
  std::optional<LoopState> before;
  LoopState after;
};

struct LoopReport {
  int64_t count_before = 0;
  int64_t count_after = 0;
  // Of the largest loops, in the model's order.
  std::vector<LoopStory> stories;
};

// Follows each loop through the patches. A patch at a loop, in its body, or at a node that came of it hands the loop's
// story on to the nodes that it makes.
class LoopTracker {
 public:
  explicit LoopTracker(const Graph& graph);

  void note(const RewriteAttempt& patch);
  LoopReport finish() &&;

 private:
  using Nodes = std::vector<const Node*>;
  using Indices = std::vector<size_t>;

  struct Trail {
    LoopStory story;
    Nodes heirs;
    // The heirs that are the loop still, unlike copies of a loop that was nested in it.
    Nodes selves;
    // Loops and layers among the heirs, whose end is noticed wherever the patch is rooted.
    Nodes watched;
    std::string ending_rule;
    bool had_layer = false;
  };

  Nodes made_by(const RewriteAttempt& patch);
  Indices trails_at(const Node& node) const;
  void inherit(size_t trail, const Node& heir, bool may_be_self);
  void hand_to_copies(const Node& root, const Nodes& made);
  static std::string fate_of(const Trail& trail);

  const Graph& graph_;
  int64_t count_before_ = 0;
  uint32_t last_serial_ = 0;
  std::vector<Trail> trails_;
  std::unordered_map<const Node*, Indices> trails_by_heir_;
};

}  // namespace regraft::report
