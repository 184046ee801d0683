#pragma once

#include "regraft/patterns/rewrite.h"

namespace regraft::passes::linear {

// Two neighbouring parts of a Split that go through the same nodes stay together until after them, as queries and keys
// do through a rotary embedding.
//
//   q, k, v = Split(x); f(q), f(k)   =>   qk, v = Split(x); Split(f(qk))
Outcome join_twin_parts(Node& split, Patch& patch);

}  // namespace regraft::passes::linear
