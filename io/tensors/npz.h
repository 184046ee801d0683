#pragma once

#include "regraft/io/tensors/files.h"

// NumPy's archive of arrays. A sequence's items are the members "name[0]", "name[1]" and so on, an empty sequence is an
// empty array, and an optional without content has no member.
namespace regraft {

// The members as they stand, each a tensor. Throws an Error that names the cause.
std::vector<NamedData> parse_npz(std::string_view bytes);
std::string to_npz(std::span<const NamedData> values);

}  // namespace regraft
