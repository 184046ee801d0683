#include "regraft/core/ops/structure/mover.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace regraft::ops {
namespace {

// Calls `visit` with an element's size as a constant, with which each memcpy is one move.
template <class Visit>
void with_constant_size(int64_t size, Visit visit) {
  switch (size) {
    case 1: return visit(std::integral_constant<int64_t, 1>());
    case 2: return visit(std::integral_constant<int64_t, 2>());
    case 4: return visit(std::integral_constant<int64_t, 4>());
    case 8: return visit(std::integral_constant<int64_t, 8>());
    default: return visit(std::integral_constant<int64_t, 16>());
  }
}

}  // namespace

Source::Source(Tensor tensor, int64_t wanted) : tensor_(std::move(tensor)) {
  // Reading one piece costs about as much as copying this many elements.
  constexpr int64_t kCostOfPiece = 64;
  if (tensor_.type() == ElementType::String) return;
  const bool is_in_memory = !tensor_.file_range() && !tensor_.is_deferred();
  if (is_in_memory || bit_width(tensor_.type()) < 8 || wanted > tensor_.count() / kCostOfPiece)
    bytes_ = tensor_.bytes();
}

Mover::Mover(const Call& call, ElementType type, Ints shape)
    : budget_(call.budget()),
      type_(type),
      width_(bit_width(type)),
      shape_(std::move(shape)),
      count_(element_count(shape_)) {
  if (type == ElementType::String) {
    reserve_work(call, count_, sizeof(std::string));
    strings_.resize(count_);
  } else {
    buffer_ = call.allocate(type, shape_);
  }
}

Mover::Mover(const Call& call, const Tensor& initial) : Mover(call, initial.type(), initial.shape()) {
  copy(0, Source(initial), 0, count_);
}

void Mover::copy(int64_t to, const Source& source, int64_t from, int64_t count) {
  if (count > 0) copy_line(to, source, from, {count, 1, 1});
}

void Mover::copy_block(const Ints& sizes, const View& to, const Source& source, const View& from) {
  if (std::ranges::contains(sizes, 0)) return;
  // Axes that continue one another on both sides become one, so that runs are as long as they can be.
  std::vector<Line> nested;
  for (size_t k = 0; k < sizes.size(); ++k) {
    if (sizes[k] == 1) continue;
    Line line{sizes[k], to.strides[k], from.strides[k]};
    if (!nested.empty() && nested.back().to_step == line.count * line.to_step &&
        nested.back().from_step == line.count * line.from_step) {
      line.count *= nested.back().count;
      nested.pop_back();
    }
    nested.push_back(line);
  }
  if (nested.empty()) nested.push_back({1, 1, 1});
  copy_lines(to.offset, source, from.offset, nested);
}

void Mover::copy_runs(int64_t to, const Source& source, int64_t from, const Ints& offsets, int64_t length) {
  if (length != 1 || width_ < 8 || !source.bytes_ || source.tensor_.type() != type_) {
    for (const int64_t offset : offsets) copy(std::exchange(to, to + length), source, from + offset, length);
    return;
  }
  with_constant_size(width_ / 8, [=, &offsets, target = data(), start = source.bytes_->data()](auto unit) mutable {
    for (const int64_t offset : offsets) std::memcpy(target + to++ * unit, start + (from + offset) * unit, unit);
  });
}

void Mover::fill(const Tensor& element) {
  require(element.count() == 1, "the value to fill with must have one element, not {}", element.count());
  copy_line(0, Source(element), 0, {count_, 1, 0});
}

Tensor Mover::finish() && {
  return buffer_ ? std::move(*buffer_).finish() : Tensor::from_strings(std::move(shape_), std::move(strings_));
}

void Mover::copy_lines(int64_t to, const Source& source, int64_t from, std::span<const Line> nested) {
  const Line& outer = nested.front();
  if (nested.size() == 1) return copy_line(to, source, from, outer);
  for (int64_t k = 0; k < outer.count; ++k) {
    copy_lines(to + k * outer.to_step, source, from + k * outer.from_step, nested.subspan(1));
  }
}

void Mover::copy_line(int64_t to, const Source& source, int64_t from, const Line& line) {
  const Tensor& tensor = source.tensor_;
  if (tensor.type() != type_) fail("elements of {} and {} are mixed", name_of(type_), name_of(tensor.type()));
  const auto [count, to_step, from_step] = line;
  const int64_t size = width_ / 8;
  if (!buffer_) {
    for (int64_t k = 0; k < count; ++k) {
      const std::string& text = tensor.strings()[from + k * from_step];
      budget_.allow_bytes(string_bytes_ += text.size());
      strings_[to + k * to_step] = text;
    }
  } else if (size == 0) {
    for (int64_t k = 0; k < count; ++k) {
      store_bits(data(), width_, to + k * to_step, load_bits(source.bytes_->data(), width_, from + k * from_step));
    }
  } else if (to_step == 1 && from_step == 1 && source.bytes_) {
    std::memcpy(data() + to * size, source.bytes_->data() + from * size, count * size);
  } else if (source.bytes_) {
    with_constant_size(size, [=, target = data() + to * size, start = source.bytes_->data() + from * size](auto unit) {
      for (int64_t k = 0; k < count; ++k) std::memcpy(target + k * to_step * unit, start + k * from_step * unit, unit);
    });
  } else {
    const int64_t run = to_step == 1 && from_step == 1 ? count : 1;
    for (int64_t k = 0; k < count; k += run) {
      tensor.read_part((from + k * from_step) * size, buffer_->bytes().subspan((to + k * to_step) * size, run * size));
    }
  }
}

void reserve_work(const Call& call, int64_t count, size_t item_size) {
  int64_t bytes = 0;
  require(!__builtin_mul_overflow(count, item_size, &bytes), "the result is too large");
  call.budget().allow_bytes(bytes);
  call.budget().spend(count);
}

Tensor block_of(const Call& call, const Source& source, const Ints& sizes, const View& view) {
  Mover result(call, source.tensor().type(), sizes);
  result.copy_block(sizes, {0, strides_of(sizes)}, source, view);
  return std::move(result).finish();
}

Tensor broadcast_to(const Call& call, const Tensor& tensor, const Ints& shape) {
  if (element_count(shape) == tensor.count()) return tensor.reshaped(shape);
  Ints strides = strides_of(tensor.shape());
  for (size_t k = 0; k < strides.size(); ++k) strides[k] *= tensor.shape()[k] != 1;
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return block_of(call, Source(tensor), shape, {0, strides});
}

Tensor slices_at(const Call& call, const Tensor& tensor, size_t axis, const Ints& positions) {
  Ints shape = tensor.shape();
  const int64_t length = std::exchange(shape[axis], std::ssize(positions));
  const int64_t run = element_count(std::span(shape).subspan(axis + 1));
  Mover result(call, tensor.type(), std::move(shape));
  const Source source(tensor, result.count());
  Ints offsets = positions;
  for (int64_t& offset : offsets) offset *= run;
  for (int64_t to = 0, from = 0; to < result.count(); to += std::ssize(offsets) * run, from += length * run) {
    result.copy_runs(to, source, from, offsets, run);
  }
  return std::move(result).finish();
}

}  // namespace regraft::ops
