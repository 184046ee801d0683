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

// "axis=1" for each attribute that is not at its default.
Strings spell_attributes(const Node& node, int64_t max_elements);

using NodeFilter = std::function<bool(const Node&)>;

// Each node's line ends with its comment, unless that is empty. A run of nodes that are not shown becomes a comment.
std::string print_model(const Model& model, const PrintOptions& options,
                        const std::function<std::string(const Node&)>& comment_on, const NodeFilter& shows = {});

}  // namespace regraft
