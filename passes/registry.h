#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "regraft/patterns/rewrite.h"

namespace regraft {

// What the user may set for the passes of one run.
struct PassOptions {
  // The bytes by which one fold may grow the model. By default it follows the model's size.
  std::optional<size_t> fold_limit;
};

// The passes of a group share one worklist, and run to a fixed point together.
inline constexpr std::string_view kSimplifyGroup = "simplify";
// Lowers what the target lacks. It runs last, whatever passes were chosen.
inline constexpr std::string_view kLegalizeGroup = "legalize";

struct Pass {
  std::string name;
  std::string summary;
  std::string group{kSimplifyGroup};
  // Names of other passes. Where the rewrites of two passes apply to one node, the earlier pass wins.
  Strings after;
  Strings before;
  // Otherwise it runs only when it is asked for.
  bool is_default = true;
  std::function<std::vector<Rewrite>(const PassOptions&)> rewrites;
  // Set by Plugin::add_pass. Empty for a built-in pass.
  std::string plugin;
};

class Registry {
 public:
  // Throws a UsageError if the name is taken.
  void add(Pass pass);

  // Every `after` and `before` holds. A plugin's pass in the simplify group comes as early as they allow, and the
  // others keep the order in which they were added. Throws a UsageError that spells out a cycle, or names an unknown
  // pass.
  std::vector<const Pass*> ordered() const;

 private:
  std::vector<Pass> passes_;
};

Registry builtin_passes();

}  // namespace regraft
