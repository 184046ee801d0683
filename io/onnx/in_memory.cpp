#include "regraft/io/onnx/in_memory.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include <sys/mman.h>

#include "regraft/core/clone.h"
#include "regraft/core/error.h"
#include "regraft/core/verify.h"
#include "regraft/io/foreign.h"
#include "regraft/io/onnx/graph_writer.h"
#include "regraft/io/onnx/vocabulary.h"

namespace regraft::onnx_io {
namespace {

// Tensors are mapped from a file, so the bytes become one that has no name.
File as_file(std::string_view bytes) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(fdopen(memfd_create("model", MFD_CLOEXEC), "w"),
                                                             std::fclose);
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() || std::fflush(file.get()) != 0)
    fail("cannot hold the model in memory: {}", std::strerror(errno));
  return MappedFile::open(str("/proc/self/fd/{}", fileno(file.get())));
}

}  // namespace

Model read_bytes(std::string_view bytes, const ReadOptions& options) {
  require(!bytes.empty(), "the model is empty");
  const File file = as_file(bytes);
  try {
    return read_binary(file, options);
  } catch (const Error& error) {
    refuse_foreign(bytes, "model.onnx");
    require(!std::string_view(error.what()).contains("its external data"),
            "the model has external data, which only its path can lead to");
    throw;
  }
}

Model read_again(const Model& model, const ReadOptions& options) {
  require(!options.expects_other_sizes, "IR is translated for the sizes that it has, so other sizes need its path");
  verify(*model.graph);
  // Functions are kept among the fields that regraft does not read.
  if (!options.inline_functions || !find_metadata(model.metadata, key::kRest)) return clone(model);
  return read_bytes(encode_whole(model, {.keep_spelling = true}).flattened(), options);
}

Rope encode_whole(const Model& model, const WriteOptions& options) {
  TensorSink inside;
  Rope encoded = encode_model(model, options, inside);
  require(encoded.size() <= kLargestMessage, "the model is over 2 GB, so it must be saved to a file");
  return encoded;
}

void flatten(const Rope& rope, std::span<char> into) {
  for (const Rope::Piece& piece : rope.pieces()) {
    if (const auto* tensor = std::get_if<Tensor>(&piece)) {
      tensor->read(std::as_writable_bytes(into.first(tensor->byte_size())));
      into = into.subspan(tensor->byte_size());
    } else {
      into = into.subspan(std::get<std::string>(piece).copy(into.data(), into.size()));
    }
  }
}

}  // namespace regraft::onnx_io
