#include "regraft/io/formats.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "regraft/core/error.h"
#include "regraft/core/interface.h"
#include "regraft/core/mapped_file.h"
#include "regraft/core/text/text.h"
#include "regraft/io/onnx/onnx.h"
#include "regraft/io/openvino/mapping.h"
#include "regraft/io/openvino/openvino.h"
#include "regraft/io/output_file.h"

namespace regraft {
namespace {

using Extension = std::pair<std::string_view, Format>;
constexpr Extension kExtensions[] = {
    {".onnx", Format::Onnx}, {".onnxtxt", Format::OnnxText}, {".xml", Format::OpenVino}, {".rgt", Format::Text}};

// Names the file in an Error, unless that has been done.
template <class Action>
auto concerning(const std::string& path, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(path + ":")) throw;
    fail("{}: {}", path, error.what());
  }
}

std::string_view text_of(const MappedFile& file) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return file.bytes().substr(file.bytes().starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

// The files that hold a model's weights, other than its own.
Strings data_paths(const std::string& path) {
  Strings paths;
  const Format format = format_of(path);
  if (format == Format::Onnx) {
    for (const auto& data : onnx_io::data_files(MappedFile::open(path))) paths.push_back(data->path());
  } else if (std::error_code error; format == Format::OpenVino) {
    if (std::filesystem::is_regular_file(openvino::weights_path(path), error))
      paths.push_back(openvino::weights_path(path));
  }
  return paths;
}

}  // namespace

void protect_source(const std::string& source, const std::string& path, const std::string& overwritten) {
  std::error_code error;
  if (source.empty() || !std::filesystem::exists(overwritten, error) || is_same_file(source, path)) return;
  for (const std::string& data : data_paths(source)) {
    require(!is_same_file(data, overwritten), "writing it would overwrite {}, which holds the data of {}", overwritten,
            source);
  }
}

Format format_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto* found = std::ranges::find(kExtensions, extension, &Extension::first);
  if (found != std::end(kExtensions)) return found->second;
  throw UsageError(str("{}: the extension names the format, and must be one of {}", path,
                       join(kExtensions, ", ", [](const Extension& known) { return known.first; })));
}

Model read_model(const std::string& path, const ReadOptions& options) {
  const Format format = format_of(path);
  return concerning(path, [&] {
    const auto file = MappedFile::open(path);
    require(file->size() > 0, "the file is empty");
    require(!file->bytes().starts_with("version https://git-lfs"),
            "this is a Git LFS pointer, not a model; `git lfs pull` fetches the model");
    switch (format) {
      case Format::Onnx: return onnx_io::read_binary(file, options);
      case Format::OnnxText: return onnx_io::read_text(file, text_of(*file), options);
      case Format::OpenVino: return openvino::read(file->bytes(), path, options);
      default: return parse_model(text_of(*file), path);
    }
  });
}

uint64_t write_model(const Model& model, const std::string& path, const WriteOptions& options) {
  const Format format = format_of(path);
  return concerning(path, [&]() -> uint64_t {
    if (format == Format::Onnx) return onnx_io::write_binary(model, path, options);
    if (format == Format::OpenVino) {
      protect_source(options.source, path, openvino::weights_path(path));
      return openvino::write(model, path, options.forbidden_ops);
    }
    const std::string text = format == Format::Text ? print_model(model) : onnx_io::print_text(model, options);
    write_text_file(path, text);
    return text.size();
  });
}

uint64_t stored_size(const std::string& path) {
  return concerning(path, [&] {
    uint64_t size = MappedFile::open(path)->size();
    for (const std::string& data : data_paths(path)) size += MappedFile::open(data)->size();
    return size;
  });
}

Model fitted_to(Model model, Format format) {
  const auto has_default = [](const GraphInput& input) { return input.default_value.has_value(); };
  // IR has no optional inputs.
  if (format == Format::OpenVino && std::ranges::any_of(model.graph->inputs(), has_default)) {
    return with_defaults_frozen(model);
  }
  const bool is_onnx = format == Format::Onnx || format == Format::OnnxText;
  if (is_onnx && openvino::has_layers(model)) return openvino::without_layers(model);
  return model;
}

std::unique_ptr<Target> target_for(const Model& model, Format format) {
  if (format == Format::OpenVino) return openvino::make_target();
  return format == Format::Text ? std::make_unique<Target>() : onnx_io::make_target(model);
}

void write_text_file(const std::string& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace regraft
