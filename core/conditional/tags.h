#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "regraft/core/graph.h"

namespace regraft {

// An index lies between `first` and `last`, both included. False counts as 0, and true as 1.
struct Condition {
  const Value* index = nullptr;
  int64_t first = 0;
  int64_t last = 0;
  // How many values the index may take.
  int64_t count = 0;

  bool operator==(const Condition&) const = default;
};

// When a node is needed: if all the conditions of any one term hold. With no terms, never. A tag that would outgrow its
// bounds is widened, so it may hold where the node is not needed, but never the reverse.
struct Tag {
  static constexpr size_t kMaxTerms = 8;
  static constexpr size_t kMaxConditions = 8;
  // One condition for each index, the outermost first.
  using Term = std::vector<Condition>;

  std::vector<Term> terms;

  bool is_always() const { return terms.size() == 1 && terms[0].empty(); }
  bool operator==(const Tag&) const = default;
};

// "i == 0 and not c or i in 2..3", "always" or "never". By default, values go by their own names.
std::string spell(const Tag& tag, const std::function<std::string(const Value&)>& name_of = {});

// The tag of each node at every depth, from the choices of the node's own graph: Select, and Where on one element.
class Tags {
 public:
  explicit Tags(const Graph& graph);

  const Tag& of(const Node& node) const;
  bool is_conditional(const Node& node) const { return conditional_.contains(&node); }
  // No node is conditional.
  bool empty() const { return conditional_.empty(); }

 private:
  void tag_nodes(const Graph& graph);

  std::unordered_map<const Node*, std::shared_ptr<const Tag>> conditional_;
};

// Whether the node runs whatever reads it: it has an effect, or nothing reads it at all.
bool runs_regardless(const Node& node);

}  // namespace regraft
