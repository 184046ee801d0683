#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "regraft/core/mapped_file.h"
#include "regraft/io/formats.h"

// ONNX, as formats.cpp sees it. docs/onnx.md says what is kept.
namespace regraft::onnx_io {

using File = std::shared_ptr<const MappedFile>;

Model read_binary(const File& file, const ReadOptions& options);
Model read_text(const File& file, std::string_view text, const ReadOptions& options);
// The external data that a binary model refers to.
std::vector<File> data_files(const File& file);

uint64_t write_binary(const Model& model, const std::string& path, const WriteOptions& options);
std::string print_text(const Model& model, const WriteOptions& options);

std::unique_ptr<Target> make_target(const Model& model);

}  // namespace regraft::onnx_io
