#pragma once

#include <optional>
#include <unordered_map>

#include "regraft/core/graph.h"

namespace regraft::passes::linear {

// Says which constants may be rewritten for one user without the model growing. It serves one sweep.
class CopyBudget {
 public:
  explicit CopyBudget(std::optional<size_t> fold_limit) : limit_(fold_limit) {}

  // True if nothing else holds its bytes, or if a copy for each user is within the fold limit.
  bool allows_rewriting(const Value& constant);

 private:
  struct Holders {
    // Keeps the key from being reused.
    Tensor tensor;
    size_t count = 0;
  };

  size_t other_holders(const Value& constant);

  std::optional<size_t> limit_;
  // Bytes that several Constants hold, as those in different bodies do.
  std::optional<std::unordered_map<const void*, Holders>> shared_;
};

}  // namespace regraft::passes::linear
