#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "regraft/core/patch.h"

namespace regraft {

// Declining is a normal result. Its reason answers "why did this not fire?".
class Outcome {
 public:
  bool is_applied() const { return is_applied_; }
  // Empty where the node is plainly not what the rewrite looks for.
  std::string_view reason() const { return literal_ ? literal_ : std::string_view(composed_); }

 private:
  friend Outcome applied();
  friend Outcome declined(const char* reason);
  friend Outcome declined(std::string reason);

  bool is_applied_ = false;
  // Most reasons are never read, so a literal one is not copied.
  const char* literal_ = nullptr;
  std::string composed_;
};

inline Outcome applied() {
  Outcome outcome;
  outcome.is_applied_ = true;
  return outcome;
}

// The text must be a literal.
inline Outcome declined(const char* reason = nullptr) {
  Outcome outcome;
  outcome.literal_ = reason;
  return outcome;
}

inline Outcome declined(std::string reason) {
  Outcome outcome;
  outcome.composed_ = std::move(reason);
  return outcome;
}

// One named transformation, tried at one node at a time.
struct Rewrite {
  std::string name;
  // The ops at which it is tried. Empty means all.
  std::vector<Name> roots;
  // Edits through the patch, which is committed only if it returns applied(). An Error that it throws, as the checked
  // helpers do on a node that cannot run, counts as declining. The driver works on a copy of this function for each
  // sweep over the graph, so it may keep a table of what it has seen.
  std::function<Outcome(Node& node, Patch& patch)> apply;
  // The plugin that it comes from, for messages. Empty for a built-in one.
  std::string plugin;
};

}  // namespace regraft
