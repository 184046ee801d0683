#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "regraft/patterns/pattern.h"

namespace regraft {

struct Plan;

// Why the attempt that got furthest failed.
struct Miss {
  Node* root = nullptr;
  // The node that the reason is about.
  const Node* node = nullptr;
  std::string reason;
  // Grows with how much had matched.
  size_t progress = 0;
};

// Searches for one pattern, which must outlive it. It reuses its storage, so a miss rarely allocates; give each thread
// a copy of its own.
//
// The pattern's root is the last of its nodes, outside any body, whose outputs the pattern does not read.
class Matcher {
 public:
  // Which failures are worth the cost of a reason.
  enum class Explain { Nothing, Guards, Everything };
  // Returns true to end the search.
  using Visit = std::function<bool(const Match&)>;

  // Throws an Error if the pattern has no node.
  explicit Matcher(const Pattern& pattern, Explain explain = Explain::Nothing);

  // The ops that the root may have. Empty means any.
  const std::vector<Name>& root_ops() const;
  // Visits every way to match at this root. True if `visit` ended the search.
  bool search(Node& root, const Visit& visit);
  std::optional<Match> match(Node& root);
  // The nearest since the last call.
  std::optional<Miss> take_miss() { return std::exchange(miss_, std::nullopt); }

 private:
  class Search;

  const Pattern* pattern_;
  std::shared_ptr<const Plan> plan_;
  Explain explain_;
  Match match_;
  std::optional<Miss> miss_;
};

struct Matches {
  // In the graph's order. Of the matches that cover the same nodes and ports, only the first is listed.
  std::vector<Match> found;
  // Only if nothing was found, and some node has the root's op.
  std::optional<Miss> nearest_miss;
};

// At every depth.
Matches find_matches(const Pattern& pattern, const Graph& graph);

}  // namespace regraft
