#include <algorithm>

#include "regraft/passes/composites/family.h"

namespace regraft::passes {
namespace {

// Not for MaxPool: runtimes' two kernels for a maximum differ on NaN and on minus infinity.
Outcome whole_window_to_global_pool(Node& pool, Patch& patch) {
  const auto& shape = pool.operand(0)->shape();
  if (!shape || shape->size() < 3) return declined();
  if (to_ints(std::span(*shape).subspan(2)) != pool.attribute<Ints>("kernel_shape")) return declined();
  const auto is_all = [&](std::string_view name, int64_t number) {
    return std::ranges::all_of(pool.attributes().get_or<Ints>(name, {}), [&](int64_t item) { return item == number; });
  };
  if (!is_all("pads", 0) || !is_all("dilations", 1) || pool.attribute<std::string>("auto_pad").starts_with("SAME")) {
    return declined("its window is padded or dilated");
  }
  patch.replace(pool.output(), patch.add("GlobalAveragePool", {pool.operand(0)}));
  return applied();
}

}  // namespace

Pass global_pools() {
  return {.name = "global-pools",
          .summary = "Turn an AveragePool whose window is the whole image into a global one",
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"whole-window-to-global-pool", {"AveragePool"}, whole_window_to_global_pool}};
          }};
}

}  // namespace regraft::passes
