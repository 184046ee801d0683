#pragma once

#include <string>
#include <string_view>

#include "regraft/core/tensor.h"
#include "regraft/core/type.h"

// The sizes and values that edits give. Each function throws an Error that says what to write instead.
namespace regraft::edits {

// "3", a name, "?" or "-1" for any size, or a range such as "1..8", which is then called `name`.
Dim parse_size(std::string_view text, Name name);
// "1,3,h,w", with or without brackets, for the input of that name.
Shape parse_sizes(std::string_view text, std::string_view input);

// "16000", "true", "1,2,3", "[[1,2],[3,4]]" or the path of a .npy file, as a tensor of the type. One element fills a
// fixed shape, and so does a flat list of the right length.
Tensor parse_value(const std::string& text, const Type& type);

}  // namespace regraft::edits
