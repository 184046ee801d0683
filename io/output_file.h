#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "regraft/io/held_signals.h"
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
  void write(const Rope& rope);

  void commit();
  // For a file and the data that it refers to, in one folder: both are replaced, or neither.
  void commit_with(OutputFile& data);

 private:
  void check(bool succeeded) const;
  void open_temporary();
  bool link_as(const char* name) const;
  void finish();
  void place(const std::string& name);

  std::string path_;
  std::string destination_;
  // Empty while the file has no name.
  std::string temporary_;
  std::optional<HeldSignals> held_signals_;
  int descriptor_ = -1;
  // A pipe or a device, which is written directly.
  bool is_stream_ = false;
};

// Both files appear, or neither. A symbolic link at either path is replaced. Returns the number of bytes written.
uint64_t write_with_weights(const std::string& path, const Rope& model, const std::string& weights_path,
                            const Rope& weights);

bool is_same_file(const std::string& a, const std::string& b);

}  // namespace regraft
