#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "regraft/io/rope.h"

namespace regraft {

// A file that appears whole or not at all. Until it is committed it has no name, where the file system allows that,
// so even a killed process leaves nothing behind. Every Error names the path.
class OutputFile {
 public:
  enum class Link { Follow, Replace };

  // `link` says what becomes of a symbolic link at `path`. A file that is replaced passes on its permissions.
  explicit OutputFile(std::string path, Link link = Link::Follow);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  // Mapped tensors go from file to file, and deferred ones are computed as they are written.
  void write(const Rope& rope);

  void commit();
  // For a file and the data that it refers to: whatever may fail is done for both before either is replaced.
  void commit_with(OutputFile& data);

 private:
  void check(bool succeeded) const;
  void open_temporary();
  void splice(const Tensor& tensor);
  void close_named();
  void publish();

  std::string path_;
  std::string destination_;
  // Empty while the file has no name.
  std::string temporary_;
  int descriptor_ = -1;
  // A pipe or a device, which is written directly.
  bool is_stream_ = false;
  std::string chunk_;
};

bool is_same_file(const std::string& a, const std::string& b);

}  // namespace regraft
