#pragma once

#include <optional>
#include <span>
#include <vector>

#include "regraft/core/patch.h"

namespace regraft::passes {

// What a body value is on every trip, as one tensor outside the loop.
struct Steps {
  Value* value = nullptr;
  // The time axis. Nothing if every trip sees `value` itself.
  std::optional<int64_t> axis;
  // The first trip is at the last position.
  bool reverse = false;

  // Of one step. Throws an Error if it is unknown.
  int64_t rank() const;
  // Where one of the step's axes, counted from either end, lies in `value`.
  int64_t outer_axis(int64_t step_axis) const;
};

// Builds ops over all steps at once. Each function throws an Error that says why it cannot.
class StepBuilder {
 public:
  // `has_steps` promises that the time axis is not empty.
  StepBuilder(Patch& patch, bool has_steps) : patch_(patch), has_steps_(has_steps) {}

  Patch& patch() const { return patch_; }
  bool has_steps() const { return has_steps_; }

  // As the patch's, but the target must accept the node.
  Node& add_node(Name op, const Values& operands, Attributes attributes = {}, size_t output_count = 1) const;
  Value* add(Name op, const Values& operands, Attributes attributes = {}) const {
    return add_node(op, operands, std::move(attributes)).output();
  }

  Steps with_time_at(const Steps& steps, int64_t axis) const;
  Steps with_direction(const Steps& steps, bool reverse) const;
  // The time axis stays where it is.
  Steps transposed(const Steps& steps, const Ints& perm) const;
  Steps unsqueezed(const Steps& steps, int64_t step_axis) const;
  Steps squeezed(const Steps& steps, int64_t step_axis) const;
  // Ready to broadcast into steps of the given rank with time at `axis`.
  Value* aligned(const Steps& steps, int64_t rank, int64_t axis) const;
  // A copy of an invariant for each of `length` steps.
  Steps repeated(const Steps& invariant, int64_t axis, Value* length) const;
  // Right for every size, 0 included. Sizes that are not fixed are read from `value` or `like`, which has steps.
  Value* reshaped(Value* value, const Shape& to, const Steps& like) const;

 private:
  Patch& patch_;
  bool has_steps_;
};

// A size as an i64 vector of one element, read from the shape of one of `sources`. Null if none has it.
Value* find_size(Patch& patch, const Dim& size, const Values& sources);

}  // namespace regraft::passes
