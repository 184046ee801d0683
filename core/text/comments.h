#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "regraft/core/text/text.h"

// For what is printed beside the text form, and speaks of its values.
namespace regraft {

// How the text refers to each value: by a name, as a literal, or as `_`.
using References = std::unordered_map<const Value*, std::string>;
References references_in_text(const Model& model, const PrintOptions& options);

// Each node's line ends with its comment, unless that is empty.
std::string print_model(const Model& model, const PrintOptions& options,
                        const std::function<std::string(const Node&)>& comment_on);

}  // namespace regraft
