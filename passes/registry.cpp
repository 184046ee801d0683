#include "regraft/passes/registry.h"

#include <algorithm>

#include "regraft/core/error.h"

namespace regraft {
namespace {

// Depth first, so that the path in hand is the cycle to report.
class Ordering {
 public:
  explicit Ordering(const std::vector<Pass>& passes) : passes_(passes) {}

  void place(const Pass& pass) {
    if (std::ranges::contains(order, &pass)) return;
    const auto repeat = std::ranges::find(path_, pass.name);
    if (repeat != path_.end()) {
      throw UsageError(str("the passes cannot be ordered: {} must run after {}",
                           join(std::span(repeat, path_.end()), " must run after "), pass.name));
    }
    path_.push_back(pass.name);
    for (const std::string& name : pass.before) named(name, pass);
    for (const std::string& name : pass.after) place(named(name, pass));
    for (const Pass& other : passes_) {
      if (std::ranges::contains(other.before, pass.name)) place(other);
    }
    path_.pop_back();
    order.push_back(&pass);
  }

  std::vector<const Pass*> order;

 private:
  const Pass& named(const std::string& name, const Pass& asker) const {
    const auto found = std::ranges::find(passes_, name, &Pass::name);
    if (found != passes_.end()) return *found;
    Strings known;
    for (const Pass& pass : passes_) known.push_back(pass.name);
    throw UsageError(
        str("pass '{}' is ordered against unknown pass '{}'{}", asker.name, name, suggestion(name, known)));
  }

  const std::vector<Pass>& passes_;
  Strings path_;
};

}  // namespace

void Registry::add(Pass pass) {
  if (std::ranges::contains(passes_, pass.name, &Pass::name)) {
    throw UsageError(str("there is already a pass named '{}'", pass.name));
  }
  passes_.push_back(std::move(pass));
}

std::vector<const Pass*> Registry::ordered() const {
  Ordering ordering(passes_);
  for (const Pass& pass : passes_) ordering.place(pass);
  return ordering.order;
}

}  // namespace regraft
