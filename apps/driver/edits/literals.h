#pragma once

#include <string>
#include <string_view>

#include "regraft/core/data.h"
#include "regraft/core/type.h"

// The sizes and values that edits give. Each function throws an Error that says what to write instead.
namespace regraft::edits {

// "3", a name, "?" or "-1" for any size, or a range such as "1..8", which is then called `name`.
Dim parse_size(std::string_view text, Name name);
// "1,3,h,w", with or without brackets, for the input of that name.
Shape parse_sizes(std::string_view text, std::string_view input);

// In the type's element type. Floats may be rounded, but no other change is made in silence.
Tensor fitted(const Tensor& tensor, const Type& type);
// The one value in a tensor file, or the one of that name.
Data value_in_file(const std::string& path, const std::string& name, const Type& type);

// "16000", "true", "1,2,3", "[[1,2],[3,4]]" or the path of a tensor file, for the input of that name and type. One
// element fills a fixed shape, and so does a flat list of the right length.
Tensor parse_value(const std::string& text, const std::string& name, const Type& type);

}  // namespace regraft::edits
