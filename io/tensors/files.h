#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "regraft/core/data.h"
#include "regraft/core/type.h"

// A model's inputs and outputs in files: .npy, .npz, .pb, or a folder of .pb files as ONNX's test data has them.
namespace regraft {

struct NamedData {
  // Empty where the file has none.
  std::string name;
  Data data;
  // A .pb file holds such a value in a message of its own.
  bool is_optional = false;
};

// By the extension, in any case.
bool is_tensor_file(std::string_view path);

// Only the reader can tell which message a .pb file holds, by the type that it `expects`. Every Error names the file.
std::vector<NamedData> read_tensors(const std::string& path, const Type& expects = {});

// The files of a folder that are named `stem`_0.pb, `stem`_1.pb and so on.
std::vector<std::string> numbered_files(const std::string& folder, std::string_view stem);

// Throws a UsageError unless write_tensors can put that many values at the path.
void check_tensor_path(const std::string& path, size_t count);
// A path that ends in a slash, or names a folder, gets numbered files. Each file appears whole or not at all.
void write_tensors(const std::string& path, std::span<const NamedData> values, std::string_view stem = "output");

}  // namespace regraft
