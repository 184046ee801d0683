#include "regraft/passes/linear/rounding.h"

#include <cmath>
#include <unordered_set>

#include "regraft/passes/linear/affine.h"
#include "regraft/passes/nodes.h"

namespace regraft::passes::linear {

bool rounding_may_show(const Value& start) {
  constexpr size_t kMaxVisits = 64;
  std::vector<const Value*> values{&start};
  std::unordered_set<const Node*> seen;
  for (size_t next = 0; next < values.size() && seen.size() < kMaxVisits; ++next) {
    for (const Use& use : values[next]->uses()) {
      const Node* user = use.user();
      if (use.port()) return true;
      if (!user || !reads_elements(use) || !seen.insert(user).second) continue;
      if (is_one_of(*user, {"MatMul", "Gemm", "Conv", "ConvTranspose", "Softmax", "LayerNormalization"})) continue;
      if (is_one_of(*user, {"Floor", "Ceil", "Round", "Sign", "Mod", "Range"})) return true;
      if (user->is("Resize") && user->operand(0) != values[next]) return true;
      for (const Value* output : user->outputs()) {
        if (!is_float(output->element_type())) return true;
        values.push_back(output);
      }
    }
  }
  return false;
}

bool is_power_of_two(double number) {
  int exponent = 0;
  return std::abs(std::frexp(number, &exponent)) == 0.5;
}

}  // namespace regraft::passes::linear
