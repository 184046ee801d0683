#include "regraft/passes/registry.h"

#include <algorithm>

#include "regraft/core/error.h"

namespace regraft {
namespace {

// The start of a message about the pass.
std::string origin(const Pass& pass) { return pass.plugin.empty() ? "" : pass.plugin + ": "; }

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

  // Those that wait for no pass that is still to be placed.
  void place_ready_plugins() {
    const auto is_placed = [&](const std::string& name) { return std::ranges::contains(order, name, &Pass::name); };
    const auto is_ready = [&](const Pass& pass) {
      return !pass.plugin.empty() && pass.group == kSimplifyGroup && !is_placed(pass.name) &&
             std::ranges::all_of(pass.after, is_placed) && std::ranges::none_of(passes_, [&](const Pass& other) {
               return std::ranges::contains(other.before, pass.name) && !is_placed(other.name);
             });
    };
    for (auto next = std::ranges::find_if(passes_, is_ready); next != passes_.end();
         next = std::ranges::find_if(passes_, is_ready)) {
      place(*next);
    }
  }

  std::vector<const Pass*> order;

 private:
  const Pass& named(const std::string& name, const Pass& asker) const {
    const auto found = std::ranges::find(passes_, name, &Pass::name);
    if (found != passes_.end()) return *found;
    Strings known;
    for (const Pass& pass : passes_) known.push_back(pass.name);
    throw UsageError(str("{}pass '{}' is ordered against unknown pass '{}'{}", origin(asker), asker.name, name,
                         suggestion(name, known)));
  }

  const std::vector<Pass>& passes_;
  Strings path_;
};

}  // namespace

void Registry::add(Pass pass) {
  if (const auto twin = std::ranges::find(passes_, pass.name, &Pass::name); twin != passes_.end()) {
    throw UsageError(str("{}there is already a pass named '{}'{}", origin(pass), pass.name,
                         twin->plugin.empty() ? "" : ", in " + twin->plugin));
  }
  // Nothing but legalization follows legalization.
  for (const Pass& other : passes_) {
    if (other.group == kLegalizeGroup && std::ranges::contains(pass.after, other.name)) pass.group = kLegalizeGroup;
  }
  passes_.push_back(std::move(pass));
}

std::vector<const Pass*> Registry::ordered() const {
  Ordering ordering(passes_);
  for (const Pass& pass : passes_) {
    ordering.place_ready_plugins();
    ordering.place(pass);
  }
  return ordering.order;
}

}  // namespace regraft
