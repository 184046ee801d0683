#pragma once

#include <string>

namespace regraft {

// Throws a UsageError if writing at `path` would replace the model at `model` or its weights. Neither need exist yet.
void keep_off_model(const std::string& path, const std::string& model);

}  // namespace regraft
