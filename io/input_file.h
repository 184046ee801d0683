#pragma once

#include <functional>
#include <memory>
#include <string>

#include "regraft/core/mapped_file.h"

// Opening the files that a user names, and those that a model names.
namespace regraft {

using InputFile = std::shared_ptr<const MappedFile>;

// Opens the file and runs `parse`, which may look at its bytes() on this thread. If the file is cut short meanwhile,
// that is an Error, where the system would end the process.
void parse_mapped(const std::string& path, const std::function<void(const InputFile&)>& parse);

std::string read_whole_file(const std::string& path);

// The real path of a file of weights, which the model at `model` calls `location`. Throws an Error unless it lies in
// the model's folder: a model must not be able to copy other files of the user's into the output.
std::string locate_weights(const std::string& model, const std::string& location);
// Throws an Error if the file only stands in for the weights.
InputFile open_weights(const std::string& path);

}  // namespace regraft
