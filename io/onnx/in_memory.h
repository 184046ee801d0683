#pragma once

#include <span>
#include <string_view>

#include "regraft/io/formats.h"
#include "regraft/io/rope.h"

// ONNX models that are in no file.
namespace regraft::onnx_io {

// From a serialized ModelProto, which need not outlive the result. It can have no external data.
Model read_bytes(std::string_view bytes, const ReadOptions& options = {});
// A verified copy, as if the model had been read with these options.
Model read_again(const Model& model, const ReadOptions& options);

// A serialized ModelProto with all its weights inside.
Rope encode_whole(const Model& model, const WriteOptions& options = {});
// `into` has the rope's size.
void flatten(const Rope& rope, std::span<char> into);

}  // namespace regraft::onnx_io
