#include "regraft/passes/batching/footprint.h"

#include <algorithm>
#include <cmath>

#include "regraft/core/control_flow.h"

namespace regraft::passes {
namespace {

constexpr int64_t kLargeSize = 1 << 16;

double nominal(const Dim& size) {
  const auto large = [](const Symbol& symbol) {
    return Dim(std::clamp(kLargeSize, symbol.range.min, symbol.range.max));
  };
  return static_cast<double>(std::max<int64_t>(size.substitute(large).constant().value_or(kLargeSize), 1));
}

// The product of the sizes that are fixed.
double fixed_width(const Value& value) {
  double width = 1;
  for (const Dim& size : *value.shape()) width *= static_cast<double>(size.constant().value_or(1));
  return width;
}

}  // namespace

double nominal_size(const Value& value) {
  if (!value.shape()) return INFINITY;
  double size = 1;
  for (const Dim& one : *value.shape()) size *= nominal(one);
  return size;
}

Footprint::Footprint(const Node& loop) : trips_(std::min<double>(nominal(trip_bound(loop)), kLargeSize)) {
  for (const Port* port : loop.ports()) {
    const Value* step = has_parameter(port->role()) ? port->parameter() : port->result();
    if (!step->shape()) continue;
    const double size = nominal_size(*step);
    largest_ = std::max(largest_, has_axis(port->role()) ? size * trips_ : size);
    if (port->role() == Role::Carry) largest_state_ = std::max(largest_state_, size);
  }
}

bool Footprint::admits(const Value& step, bool is_projected) const {
  constexpr double kSmallStep = 256;
  constexpr double kGrowth = 2;
  constexpr double kStateGrowth = 16;
  constexpr double kNarrowState = 1024;
  constexpr double kProjectedGrowth = 32;
  if (!step.shape()) return false;
  const double size = nominal_size(step);
  if (is_projected) return size <= std::max(kSmallStep, kProjectedGrowth * std::max(largest_ / trips_, largest_state_));
  const double step_size = largest_ / trips_;
  if (size <= std::max(kSmallStep, kGrowth * step_size)) return true;
  // The terms of a state-space update are as large as its state. Wide ones run faster a step at a time, in the cache.
  return size <= std::min(largest_state_, kStateGrowth * step_size) && fixed_width(step) <= kNarrowState;
}

}  // namespace regraft::passes
