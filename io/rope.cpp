#include "regraft/io/rope.h"

namespace regraft {
namespace {

// Each piece costs a system call, and each byte of a string a copy.
constexpr size_t kChunk = 1 << 16;
constexpr size_t kLargestCopied = 1 << 12;

std::string bytes_of(const Tensor& tensor) {
  std::string bytes(tensor.byte_size(), '\0');
  tensor.read(std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace

void Rope::append(std::string_view bytes) {
  std::string* last = pieces_.empty() ? nullptr : std::get_if<std::string>(&pieces_.back());
  if (last && last->size() + bytes.size() <= kChunk) {
    // A long rope will fill the chunk.
    if (size_ > kChunk && last->size() + bytes.size() > kLargestCopied) last->reserve(kChunk);
    last->append(bytes);
  } else {
    pieces_.emplace_back(std::string(bytes));
  }
  size_ += bytes.size();
}

void Rope::append(const Tensor& tensor) {
  if (tensor.byte_size() <= kLargestCopied) return append(bytes_of(tensor));
  pieces_.emplace_back(tensor);
  size_ += tensor.byte_size();
}

void Rope::append(Rope&& other) {
  const uint64_t total = size_ + other.size_;
  for (Piece& piece : other.pieces_) {
    const auto* bytes = std::get_if<std::string>(&piece);
    if (bytes && bytes->size() <= kLargestCopied) {
      append(*bytes);
    } else {
      pieces_.push_back(std::move(piece));
    }
  }
  size_ = total;
}

void Rope::pad(uint64_t alignment) { append(std::string((alignment - size_ % alignment) % alignment, '\0')); }

std::string Rope::flattened() const {
  std::string all;
  for (const Piece& piece : pieces_) {
    all += std::holds_alternative<Tensor>(piece) ? bytes_of(std::get<Tensor>(piece)) : std::get<std::string>(piece);
  }
  return all;
}

}  // namespace regraft
