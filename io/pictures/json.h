#pragma once

#include <string>

#include "regraft/core/text/text.h"
#include "regraft/io/pictures/view.h"

namespace regraft::pictures {

// docs/pictures.md gives the fields. A node or a value takes one line.
std::string to_json(const Model& model, const View& view, const PrintOptions& options);

}  // namespace regraft::pictures
