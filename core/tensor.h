#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "regraft/core/axes.h"
#include "regraft/core/element_type.h"

namespace regraft {

class MappedFile;

// A tensor's bytes, aligned for its type, for as long as this object lives.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const std::byte[]> data, size_t size) : data_(std::move(data)), size_(size) {}

  const std::byte* data() const { return data_.get(); }
  size_t size() const { return size_; }
  template <class T>
  std::span<const T> as() const& {
    return {reinterpret_cast<const T*>(data_.get()), size_ / sizeof(T)};
  }
  template <class T>
  void as() const&& = delete;  // The span would outlive the bytes.

 private:
  std::shared_ptr<const std::byte[]> data_;
  size_t size_ = 0;
};

// How a deferred tensor is made from others. It cannot decline, and may be called from any thread.
class Recipe {
 public:
  virtual ~Recipe() = default;
  virtual void compute(std::span<std::byte> into) const = 0;
  // One element, at the cost of one element, so that constants can be told apart without computing them.
  virtual void compute_element(int64_t index, std::span<std::byte> into) const = 0;
};

// Where a mapped tensor's bytes lie. A writer splices them from there.
struct FileRange {
  std::shared_ptr<const MappedFile> file;
  uint64_t offset = 0;
};

// An immutable, shared, row-major array. Its bytes are little-endian; types under 8 bits are packed from the low bits.
class Tensor {
 public:
  // An empty f32 vector.
  Tensor();
  static Tensor mapped(ElementType type, Ints shape, FileRange range);
  // For types of whole bytes only.
  static Tensor deferred(ElementType type, Ints shape, std::shared_ptr<const Recipe> recipe);
  static Tensor from_bytes(ElementType type, Ints shape, std::span<const std::byte> bytes);
  static Tensor from_strings(Ints shape, std::vector<std::string> strings);
  // Integers wrap to the type's width, and floats are rounded to it.
  static Tensor from_ints(ElementType type, Ints shape, std::span<const int64_t> values);
  static Tensor from_doubles(ElementType type, Ints shape, std::span<const double> values);
  template <class T>
  static Tensor of(Ints shape, const std::vector<T>& values) {
    return from_bytes(element_type_of<T>(), std::move(shape), std::as_bytes(std::span(values)));
  }
  template <class T>
  static Tensor scalar(T value) {
    return from_bytes(element_type_of<T>(), {}, std::as_bytes(std::span(&value, 1)));
  }
  // An i64 vector.
  static Tensor list(const Ints& values) { return of({std::ssize(values)}, values); }

  ElementType type() const { return type_; }
  const Ints& shape() const { return shape_; }
  size_t rank() const { return shape_.size(); }
  int64_t count() const { return count_; }
  // For strings, the sum of their lengths.
  size_t byte_size() const;

  // Null unless the tensor is mapped.
  const FileRange* file_range() const;
  bool is_deferred() const;
  // The same for tensors that share their bytes, whatever their shapes.
  const void* storage() const { return storage_.get(); }

  // Reads or computes a mapped or deferred tensor, anew on each call: hold on to the result.
  Bytes bytes() const;
  void read(std::span<std::byte> into) const;
  // The bytes from `offset` on. A deferred tensor computes them element by element, so ask it for few.
  void read_part(size_t offset, std::span<std::byte> into) const;
  const std::vector<std::string>& strings() const;
  // For integers and bools; u64 wraps. Throws an Error for other types.
  Ints to_ints() const;
  // For floats, integers and bools. Throws an Error for other types.
  std::vector<double> to_doubles() const;
  // The number that every element equals, bit for bit, if there is one and a double holds it exactly.
  std::optional<double> splat() const;

  // Shares the bytes.
  Tensor reshaped(Ints shape) const;
  // An owned copy of a mapped or deferred tensor.
  Tensor materialized() const;

  // Of the type, the shape and a few elements.
  size_t hash() const;
  // Bit for bit. Reads in full only what a sample cannot tell apart.
  bool operator==(const Tensor& other) const;

 private:
  friend class TensorBuffer;
  struct Storage;
  Tensor(ElementType type, Ints shape, Storage storage);

  ElementType type_;
  Ints shape_;
  int64_t count_;
  std::shared_ptr<const Storage> storage_;
};

// Throws an Error if the size overflows or the type has no fixed width.
size_t byte_size_of(ElementType type, std::span<const int64_t> shape);

// A tensor being filled in. It starts as zeros.
class TensorBuffer {
 public:
  TensorBuffer(ElementType type, Ints shape);

  ElementType type() const { return type_; }
  const Ints& shape() const { return shape_; }
  std::span<std::byte> bytes() { return {data_.get(), size_}; }
  template <class T>
  std::span<T> as() {
    return {reinterpret_cast<T*>(data_.get()), size_ / sizeof(T)};
  }
  Tensor finish() &&;

 private:
  ElementType type_;
  Ints shape_;
  size_t size_;
  std::shared_ptr<std::byte[]> data_;
};

// One element's bits, for widths up to 64, packed ones included.
uint64_t load_bits(const std::byte* data, int width, int64_t index);
void store_bits(std::byte* data, int width, int64_t index, uint64_t bits);

}  // namespace regraft
