#pragma once

#include <concepts>
#include <functional>
#include <span>
#include <vector>

#include "regraft/core/ops/math/numbers.h"

// The kernel of element-wise ops.
namespace regraft::ops {

// Overwrites a run of the first operand's elements with the results. `y` is the second operand's run, if there is one.
template <class T>
using Step = std::function<void(std::span<T> x, std::span<const T> y)>;

enum class Timing {
  Now,      // the step may decline, and may refer to the call
  Anytime,  // it does neither, so a large result may be deferred
};

// For one operand, or two that broadcast.
template <class T>
Tensor map_runs(const Call& call, std::vector<Tensor> operands, ElementType result, Timing timing, Step<T> step);

// The same with a function of elements. It runs in the carrier of the first operand's type, if it accepts that.
template <class Function>
Tensor map_elements(const Call& call, std::vector<Tensor> operands, ElementType result, Timing timing,
                    Function function) {
  const ElementType type = operands[0].type();
  return with_narrow_carrier(type, [&]<class T>(T) -> Tensor {
    if constexpr (std::invocable<Function, T, T>) {
      return map_runs<T>(call, std::move(operands), result, timing, [=](std::span<T> x, std::span<const T> y) {
        for (size_t k = 0; k < x.size(); ++k) x[k] = function(x[k], y[k]);
      });
    } else if constexpr (std::invocable<Function, T>) {
      return map_runs<T>(call, std::move(operands), result, timing, [=](std::span<T> x, std::span<const T>) {
        for (T& value : x) value = function(value);
      });
    } else {
      throw Unsupported(str("it cannot be computed on {} elements", name_of(type)));
    }
  });
}

// The two operands of a binary op. Throws an Error unless they have one type.
std::vector<Tensor> operand_pair(const Call& call);

}  // namespace regraft::ops
