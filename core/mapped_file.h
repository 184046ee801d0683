#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace regraft {

// A file held open and mapped. It stays readable after its path is replaced, so an output may overwrite its input.
class MappedFile {
 public:
  // Throws an Error that names the path and the cause.
  static std::shared_ptr<const MappedFile> open(const std::string& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::string& path() const { return path_; }
  int descriptor() const { return descriptor_; }
  uint64_t size() const { return bytes_.size(); }
  // A touch through this view makes up to 2 MB around it resident, until release(). Bulk data goes through read().
  std::string_view bytes() const { return bytes_; }
  // The view stays valid.
  void release() const;
  void read(uint64_t offset, std::span<std::byte> into) const;

 private:
  MappedFile() = default;

  std::string path_;
  int descriptor_ = -1;
  std::string_view bytes_;
};

}  // namespace regraft
