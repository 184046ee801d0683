#pragma once

#include "regraft/patterns/rewrite.h"

namespace regraft::passes::linear {

// A joint projection is often unpacked along an axis of its own, which each part then drops. With that axis joined to
// the next one, a Split gives the parts as they are wanted.
//
//   t = Transpose(Reshape(x, [b, n, 3, h, d]), [2, 0, 3, 1, 4]); t[0], t[1], t[2]
//   =>  Split(Transpose(Reshape(x, [b, n, 3 * h, d]), [0, 2, 1, 3]), axis=1)
Outcome unpack_by_split(Node& reshape, Patch& patch);

}  // namespace regraft::passes::linear
