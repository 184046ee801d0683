#pragma once

#include <filesystem>
#include <functional>

namespace regraft {

struct NewFile {
  std::filesystem::path destination;
  // Gives the finished file the name that it is passed, which is free and beside or below the destination.
  std::function<void(const std::filesystem::path&)> place;
};

// Replaces a model and its weights, which share a folder, as if in one step: after a failure or a kill at any point,
// their paths lead to both old files or to both new ones. A std::filesystem::filesystem_error means that the old
// ones stay.
void replace_pair(const NewFile& model, const NewFile& weights);

}  // namespace regraft
