#pragma once

#include <string>

#include "regraft/core/evaluate.h"
#include "regraft/core/text/comments.h"

// Tags and schedules as text. Both name values as the text form does under the same options.
namespace regraft {

// The text form, with each conditional node's tag in a comment.
std::string print_with_tags(const Model& model, const PrintOptions& options = {}, const NodeFilter& shows = {});

// The nodes by stage, or by tag, without the constants. A body's schedule stands under its node.
std::string print_schedule(const Model& model, Order order, const PrintOptions& options = {});

}  // namespace regraft
