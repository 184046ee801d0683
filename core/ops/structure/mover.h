#pragma once

#include <limits>
#include <optional>

#include "regraft/core/evaluate.h"

// Moves elements of any type from tensors to a new one. The caller checks positions; they count elements.
namespace regraft::ops {

// Element (i, j, ...) of a block lies at offset + i * strides[0] + j * strides[1] + ...
struct View {
  int64_t offset = 0;
  Ints strides;
};

// A tensor to copy from. A mapped or deferred one is read once, or piece by piece if little of it is wanted.
class Source {
 public:
  explicit Source(Tensor tensor, int64_t wanted = std::numeric_limits<int64_t>::max());

  const Tensor& tensor() const { return tensor_; }

 private:
  friend class Mover;

  Tensor tensor_;
  std::optional<Bytes> bytes_;
};

// A result being filled in. It starts as zeros, or as empty strings.
class Mover {
 public:
  // Checks the budget first.
  Mover(const Call& call, ElementType type, Ints shape);
  // Starts as a copy.
  Mover(const Call& call, const Tensor& initial);

  int64_t count() const { return count_; }
  // Each throws an Error if the source has another element type.
  void copy(int64_t to, const Source& source, int64_t from, int64_t count = 1);
  void copy_block(const Ints& sizes, const View& to, const Source& source, const View& from);
  // One after the other, the runs of this length that start at `from` plus each offset.
  void copy_runs(int64_t to, const Source& source, int64_t from, const Ints& offsets, int64_t length);
  // With the only element of a tensor.
  void fill(const Tensor& element);
  // Not for strings.
  std::byte* data() { return buffer_->bytes().data(); }

  Tensor finish() &&;

 private:
  struct Line {
    int64_t count;
    int64_t to_step;
    int64_t from_step;
  };

  void copy_line(int64_t to, const Source& source, int64_t from, const Line& line);
  void copy_lines(int64_t to, const Source& source, int64_t from, std::span<const Line> nested);

  const Budget& budget_;
  ElementType type_;
  int width_;
  Ints shape_;
  int64_t count_;
  std::optional<TensorBuffer> buffer_;
  Strings strings_;
  size_t string_bytes_ = 0;
};

// Checks that a working list of this many items is within the budget, and spends a unit on each.
void reserve_work(const Call& call, int64_t count, size_t item_size = sizeof(int64_t));

// A block of the source, as a tensor of these sizes.
Tensor block_of(const Call& call, const Source& source, const Ints& sizes, const View& view);
// The shape must be one that the tensor broadcasts to.
Tensor broadcast_to(const Call& call, const Tensor& tensor, const Ints& shape);
// The slices at these positions along an axis.
Tensor slices_at(const Call& call, const Tensor& tensor, size_t axis, const Ints& positions);

}  // namespace regraft::ops
