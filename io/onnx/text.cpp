// ONNX's text syntax, through libonnx's parser and printer.
#include <sstream>

#include <onnx/defs/parser.h>
#include <onnx/defs/printer.h>

#include "regraft/core/error.h"
#include "regraft/io/onnx/graph_reader.h"
#include "regraft/io/onnx/graph_writer.h"

namespace regraft::onnx_io {

Model read_text(const File& file, std::string_view text, const ReadOptions& options) {
  google::protobuf::Arena arena;
  auto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(&arena);
  const auto status = onnx::OnnxParser::Parse(proto, std::string(text).c_str());
  require(status.IsOK(), "{}", status.ErrorMessage());
  return read_model_proto(proto, file, options);
}

std::string print_text(const Model&, const WriteOptions&) { fail("writing .onnxtxt is not implemented"); }

}  // namespace regraft::onnx_io
