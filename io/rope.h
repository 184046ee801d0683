#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "regraft/core/tensor.h"

namespace regraft {

// The contents of a file to be. Large tensors stay where they are, or uncomputed, until it is written.
class Rope {
 public:
  using Piece = std::variant<std::string, Tensor>;

  void append(std::string_view bytes);
  void append(const Tensor& tensor);
  void append(Rope&& other);
  // With zeros, up to a multiple of `alignment`.
  void pad(uint64_t alignment);

  uint64_t size() const { return size_; }
  std::span<const Piece> pieces() const { return pieces_; }
  std::string flattened() const;

 private:
  std::vector<Piece> pieces_;
  uint64_t size_ = 0;
};

}  // namespace regraft
