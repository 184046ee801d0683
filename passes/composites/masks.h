#pragma once

#include "regraft/core/patch.h"

// What is added to attention scores before the Softmax.
namespace regraft::passes {

// The lowest finite number of f16 or f32.
double lowest_of(ElementType type);

// Whether it is provably 0 on and below the diagonal of its last two axes, and hides all that lies above.
bool is_causal(const Value* bias);
// Whether it provably holds no NaN and no positive infinity.
bool keeps_softmax_defined(const Value* bias);

// What the original makes of a row that is all minus infinity.
enum class HiddenRows { Nan, Zeros };

// Attention gives zeros for a row that is all minus infinity, and ONNX Runtime also for one of the lowest float, where
// Softmax gives NaN and an even spread. This is a mask with which it gives what the original does.
Value* as_attention_mask(Patch& patch, Value* bias, HiddenRows hidden_rows);

}  // namespace regraft::passes
