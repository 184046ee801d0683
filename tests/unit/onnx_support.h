#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "regraft/io/formats.h"
#include "support.h"

namespace regraft {

// Gives each test a folder of its own.
class OnnxTest : public testing::Test {
 protected:
  OnnxTest() { folder_ = mkdtemp(folder_.data()); }
  ~OnnxTest() override { std::filesystem::remove_all(folder_); }

  std::string path(const std::string& name) const { return folder_ + "/" + name; }

  std::string put(const std::string& name, std::string_view bytes) const {
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }

  std::string bytes_of(const std::string& name) const {
    std::ostringstream bytes;
    bytes << std::ifstream(path(name), std::ios::binary).rdbuf();
    return bytes.str();
  }

  Strings files() const {
    Strings names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
  }

  // `graph` is in ONNX's text syntax.
  Model read(int opset, const std::string& graph, int ir_version = 10, const ReadOptions& options = {}) const {
    const std::string header = str(R"(<ir_version: {}, opset_import: ["": {}, "my": 1]>)", ir_version, opset);
    return read_model(put("in.onnxtxt", header + graph), options);
  }

  // In ONNX's text syntax, with single spaces.
  std::string written(const Model& model, const WriteOptions& options = {}) const {
    write_model(model, path("out.onnxtxt"), options);
    std::istringstream words(bytes_of("out.onnxtxt"));
    return join(Strings(std::istream_iterator<std::string>(words), {}), " ");
  }

  // Through a binary file, which must come out the same when it is written again.
  Model round_trip(const Model& model) const {
    write_model(model, path("first.onnx"));
    Model again = read_model(path("first.onnx"));
    write_model(again, path("second.onnx"));
    EXPECT_TRUE(bytes_of("first.onnx") == bytes_of("second.onnx"));
    return again;
  }

  static std::string plain(const Model& model) { return print_model(model, {.metadata = false}); }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "regraft-XXXXXX";
};

}  // namespace regraft
