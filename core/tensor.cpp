#include "regraft/core/tensor.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <variant>

#include "regraft/core/digest.h"
#include "regraft/core/error.h"
#include "regraft/core/hash.h"
#include "regraft/core/limits.h"
#include "regraft/core/mapped_file.h"
#include "regraft/core/recipes.h"

namespace regraft {

static_assert(std::endian::native == std::endian::little);

using Strings = std::vector<std::string>;
using RecipePointer = std::shared_ptr<const Recipe>;

struct Holding {
  std::variant<Bytes, FileRange, RecipePointer, Strings> held;
  // For each Coverage; zero until it is known. Threads share them through atomic_ref.
  mutable std::array<size_t, 3> digests{};
  // Set once the elements are known to differ.
  mutable bool is_varied = false;
};

struct Tensor::Storage : Holding {};

namespace {

std::shared_ptr<std::byte[]> allocate(size_t size) { return std::shared_ptr<std::byte[]>(new std::byte[size]); }

int64_t bits_to_int(ElementType type, uint64_t bits) {
  if (type == ElementType::Bool) return bits != 0;
  const int spare = is_signed_integer(type) ? 64 - bit_width(type) : 0;
  return static_cast<int64_t>(bits << spare) >> spare;
}

double bits_to_double(ElementType type, uint64_t bits) {
  if (is_float(type)) return decode_float(type, bits);
  return type == ElementType::U64 ? static_cast<double>(bits) : static_cast<double>(bits_to_int(type, bits));
}

bool is_number(ElementType type) { return is_float(type) || is_integer(type) || type == ElementType::Bool; }

uint64_t int_to_bits(ElementType type, int64_t value) {
  if (is_float(type)) return encode_float(type, static_cast<double>(value));
  return type == ElementType::Bool ? value != 0 : value;
}

uint64_t double_to_bits(ElementType type, double value) {
  if (is_float(type)) return encode_float(type, value);
  if (type == ElementType::Bool) return value != 0;
  require(value >= -0x1p63 && value < 0x1p64, "{} does not fit in {}", value, name_of(type));
  return value < 0 ? static_cast<int64_t>(value) : static_cast<uint64_t>(value);
}

template <class T>
Tensor encode_all(ElementType type, Ints shape, std::span<const T> values, uint64_t (*encode)(ElementType, T)) {
  require(is_number(type), "{} elements are not numbers", name_of(type));
  require(element_count(shape) == std::ssize(values), "{} values do not fill the shape", values.size());
  TensorBuffer buffer(type, std::move(shape));
  const int width = bit_width(type);
  for (int64_t k = 0; k < std::ssize(values); ++k) store_bits(buffer.bytes().data(), width, k, encode(type, values[k]));
  return std::move(buffer).finish();
}

// `Usual` is the type that most such tensors have, and which needs no decoding.
template <class Usual, class T>
std::vector<T> decode_all(const Tensor& tensor, T (*decode)(ElementType, uint64_t)) {
  const Bytes bytes = tensor.bytes();
  if (tensor.type() == element_type_of<Usual>()) return {bytes.as<Usual>().begin(), bytes.as<Usual>().end()};
  const int width = bit_width(tensor.type());
  std::vector<T> values(tensor.count());
  for (int64_t k = 0; k < tensor.count(); ++k) values[k] = decode(tensor.type(), load_bits(bytes.data(), width, k));
  return values;
}

const Holding& holding_of(const Tensor& tensor) { return *static_cast<const Holding*>(tensor.storage()); }

std::atomic_ref<size_t> kept_digest(const Tensor& tensor, Coverage coverage) {
  return std::atomic_ref(holding_of(tensor).digests[static_cast<size_t>(coverage)]);
}

constexpr size_t kLargestSampledWhole = 256;
constexpr size_t kChunkCompared = 1 << 18;

// Small tensors whole; of the others, a few elements spread over the whole.
std::string sample_of(const Tensor& tensor) {
  constexpr size_t kPlaces = 4;
  if (tensor.byte_size() <= kLargestSampledWhole) {
    std::string sample(tensor.byte_size(), '\0');
    tensor.read(std::as_writable_bytes(std::span(sample)));
    return sample;
  }
  const size_t unit = std::max(1, bit_width(tensor.type()) / 8);
  const size_t last = tensor.byte_size() / unit - 1;
  std::string sample(kPlaces * unit, '\0');
  for (size_t k = 0; k < kPlaces; ++k) {
    const auto place = std::as_writable_bytes(std::span(sample)).subspan(k * unit, unit);
    tensor.read_part((last - 1) * k / (kPlaces - 1) * unit + (k % 2) * unit, place);
  }
  return sample;
}

size_t digest_of_range(const Tensor& tensor, size_t begin, size_t end) {
  size_t digest = 0;
  std::string chunk;
  for (; begin < end; begin += kChunkCompared) {
    chunk.resize(std::min(kChunkCompared, end - begin));
    tensor.read_part(begin, std::as_writable_bytes(std::span(chunk)));
    digest = hash_combine(digest, std::hash<std::string>{}(chunk));
  }
  return digest;
}

size_t compute_digest(const Tensor& tensor, Coverage coverage) {
  if (tensor.type() == ElementType::String) {
    const auto add = [](size_t digest, const std::string& text) {
      return hash_combine(digest, std::hash<std::string>{}(text));
    };
    const size_t count = std::min<size_t>(tensor.count(), coverage == Coverage::Sample ? 1 : SIZE_MAX);
    return std::ranges::fold_left(std::span(tensor.strings()).first(count), size_t{0}, add);
  }
  const size_t size = tensor.byte_size();
  if (coverage == Coverage::Sample) return std::hash<std::string>{}(sample_of(tensor));
  if (coverage == Coverage::Whole)
    return digest_of_range(is_cheap_in_parts(tensor) ? tensor : tensor.materialized(), 0, size);
  const size_t end = std::min<size_t>(size, 1024);
  return hash_combine(digest_of_range(tensor, 0, end), digest_of_range(tensor, size - end, size));
}

bool same_bytes(const Tensor& a, const Tensor& b) {
  if (!is_cheap_in_parts(a)) return same_bytes(a.materialized(), b);
  if (!is_cheap_in_parts(b)) return same_bytes(a, b.materialized());
  const size_t chunk = std::min<size_t>(a.byte_size(), kChunkCompared);
  std::vector<std::byte> left(chunk);
  std::vector<std::byte> right(chunk);
  for (size_t offset = 0; offset < a.byte_size(); offset += chunk) {
    const size_t size = std::min(chunk, a.byte_size() - offset);
    a.read_part(offset, std::span(left).first(size));
    b.read_part(offset, std::span(right).first(size));
    if (std::memcmp(left.data(), right.data(), size) != 0) return false;
  }
  return true;
}

}  // namespace

size_t digest_of(const Tensor& tensor, Coverage coverage) {
  const auto kept = kept_digest(tensor, coverage);
  if (kept == 0) kept.store(compute_digest(tensor, coverage) | 1, std::memory_order_relaxed);
  return kept;
}

const Recipe* recipe_of(const Tensor& tensor) {
  const auto* recipe = std::get_if<RecipePointer>(&holding_of(tensor).held);
  return recipe ? recipe->get() : nullptr;
}

bool is_cheap_in_parts(const Tensor& tensor) {
  const auto* recipe = dynamic_cast<const PiecewiseRecipe*>(recipe_of(tensor));
  return recipe ? recipe->is_cheap_in_parts() : !tensor.is_deferred();
}

size_t band_size_of(const Tensor& tensor) {
  const auto* recipe = dynamic_cast<const PiecewiseRecipe*>(recipe_of(tensor));
  return recipe && recipe->band_size() > 0 ? recipe->band_size() : tensor.byte_size();
}

uint64_t load_bits(const std::byte* data, int width, int64_t index) {
  if (width < 8) return std::to_integer<uint64_t>(data[index * width / 8]) >> (index * width % 8) & ((1U << width) - 1);
  uint64_t bits = 0;
  std::memcpy(&bits, data + index * (width / 8), width / 8);
  return bits;
}

void store_bits(std::byte* data, int width, int64_t index, uint64_t bits) {
  if (width >= 8) {
    std::memcpy(data + index * (width / 8), &bits, width / 8);
    return;
  }
  const int64_t shift = index * width % 8;
  const auto mask = static_cast<std::byte>(((1U << width) - 1) << shift);
  std::byte& byte = data[index * width / 8];
  byte = (byte & ~mask) | (static_cast<std::byte>(bits << shift) & mask);
}

size_t byte_size_of(ElementType type, std::span<const int64_t> shape) {
  require(bit_width(type) > 0, "{} elements have no fixed size", name_of(type));
  int64_t bits = 0;
  if (__builtin_mul_overflow(element_count(shape), bit_width(type), &bits)) {
    fail("the shape [{}] is too large", join(shape));
  }
  return (static_cast<size_t>(bits) + 7) / 8;
}

TensorBuffer::TensorBuffer(ElementType type, Ints shape)
    : type_(type), shape_(std::move(shape)), size_(byte_size_of(type, shape_)), data_(allocate(size_)) {
  std::memset(data_.get(), 0, size_);
}

Tensor TensorBuffer::finish() && { return {type_, std::move(shape_), {Bytes(std::move(data_), size_)}}; }

Tensor::Tensor() : Tensor(ElementType::F32, {0}, {}) {}

Tensor::Tensor(ElementType type, Ints shape, Storage storage)
    : type_(type),
      shape_(std::move(shape)),
      count_(element_count(shape_)),
      storage_(std::make_shared<const Storage>(std::move(storage))) {
  require(rank() <= kMaxTensorRank, "a tensor may have {} axes at most, not {}", kMaxTensorRank, rank());
}

Tensor Tensor::mapped(ElementType type, Ints shape, FileRange range) {
  const size_t size = byte_size_of(type, shape);
  const uint64_t available = range.file->size();
  require(range.offset <= available && size <= available - range.offset,
          "{} bytes at offset {} lie beyond the end of {} ({} bytes)", size, range.offset, range.file->path(),
          available);
  return {type, std::move(shape), {std::move(range)}};
}

Tensor Tensor::deferred(ElementType type, Ints shape, std::shared_ptr<const Recipe> recipe) {
  if (bit_width(type) < 8) throw std::logic_error("a deferred tensor needs elements of whole bytes");
  byte_size_of(type, shape);
  return {type, std::move(shape), {std::move(recipe)}};
}

Tensor Tensor::from_bytes(ElementType type, Ints shape, std::span<const std::byte> bytes) {
  const size_t size = byte_size_of(type, shape);
  require(bytes.size() == size, "the shape needs {} bytes of data, but there are {}", size, bytes.size());
  auto data = allocate(size);
  std::ranges::copy(bytes, data.get());
  return {type, std::move(shape), {Bytes(std::move(data), size)}};
}

Tensor Tensor::from_strings(Ints shape, std::vector<std::string> strings) {
  require(element_count(shape) == std::ssize(strings), "{} strings do not fill the shape", strings.size());
  return {ElementType::String, std::move(shape), {std::move(strings)}};
}

Tensor Tensor::from_ints(ElementType type, Ints shape, std::span<const int64_t> values) {
  return encode_all(type, std::move(shape), values, int_to_bits);
}

Tensor Tensor::from_doubles(ElementType type, Ints shape, std::span<const double> values) {
  return encode_all(type, std::move(shape), values, double_to_bits);
}

size_t Tensor::byte_size() const {
  if (type_ != ElementType::String) return (static_cast<size_t>(count_) * bit_width(type_) + 7) / 8;
  size_t size = 0;
  for (const std::string& text : strings()) size += text.size();
  return size;
}

const FileRange* Tensor::file_range() const { return std::get_if<FileRange>(&storage_->held); }
bool Tensor::is_deferred() const { return std::holds_alternative<RecipePointer>(storage_->held); }

Bytes Tensor::bytes() const {
  if (const auto* owned = std::get_if<Bytes>(&storage_->held)) return *owned;
  auto data = allocate(byte_size());
  read({data.get(), byte_size()});
  return {std::move(data), byte_size()};
}

void Tensor::read(std::span<std::byte> into) const {
  if (into.size() != byte_size()) throw std::logic_error("a tensor is read into a buffer of another size");
  if (is_deferred()) return std::get<RecipePointer>(storage_->held)->compute(into);
  read_part(0, into);
}

void Tensor::read_part(size_t offset, std::span<std::byte> into) const {
  require(type_ != ElementType::String, "strings have no raw bytes");
  if (offset + into.size() > byte_size()) throw std::logic_error("a read beyond the end of a tensor");
  if (const FileRange* range = file_range()) return range->file->read(range->offset + offset, into);
  if (const auto* owned = std::get_if<Bytes>(&storage_->held)) {
    std::copy_n(owned->data() + offset, into.size(), into.data());
    return;
  }
  if (into.size() == byte_size()) return recipe_of(*this)->compute(into);
  if (const auto* recipe = dynamic_cast<const PiecewiseRecipe*>(recipe_of(*this))) {
    return recipe->compute_part(offset, into);
  }
  const size_t unit = bit_width(type_) / 8;
  for (size_t at = 0; at < into.size(); at += unit) {
    const auto index = static_cast<int64_t>((offset + at) / unit);
    std::get<RecipePointer>(storage_->held)->compute_element(index, into.subspan(at, unit));
  }
}

const std::vector<std::string>& Tensor::strings() const {
  require(type_ == ElementType::String, "expected strings, not {}", name_of(type_));
  return std::get<Strings>(storage_->held);
}

Ints Tensor::to_ints() const {
  require(is_integer(type_) || type_ == ElementType::Bool, "expected integers, not {}", name_of(type_));
  if (type_ != ElementType::I64) return decode_all<int64_t>(*this, bits_to_int);
  Ints values(count_);
  read(std::as_writable_bytes(std::span(values)));
  return values;
}

std::vector<double> Tensor::to_doubles() const {
  require(is_number(type_), "expected numbers, not {}", name_of(type_));
  return decode_all<float>(*this, bits_to_double);
}

std::optional<double> Tensor::splat() const {
  const std::atomic_ref is_varied(storage_->is_varied);
  if (count_ == 0 || !is_number(type_) || is_varied) return std::nullopt;
  const int width = bit_width(type_);
  const auto all_alike = [&](const void* data, int64_t count) {
    const auto* start = static_cast<const std::byte*>(data);
    // Each element equals the next.
    if (width >= 8) return std::memcmp(start, start + width / 8, (count - 1) * (width / 8)) == 0;
    for (int64_t k = 1; k < count; ++k) {
      if (load_bits(start, width, k) != load_bits(start, width, 0)) return false;
    }
    return true;
  };
  const std::string sample = sample_of(*this);
  const bool may_be = all_alike(sample.data(), std::min<int64_t>(count_, std::ssize(sample) * 8 / width));
  const Bytes all = may_be ? bytes() : Bytes();
  if (!may_be || !all_alike(all.data(), count_)) {
    is_varied = true;
    return std::nullopt;
  }
  const double value = bits_to_double(type_, load_bits(all.data(), width, 0));
  if (is_integer(type_) && std::abs(value) >= 0x1p53) return std::nullopt;
  return value;
}

Tensor Tensor::reshaped(Ints shape) const {
  if (element_count(shape) != count_) fail("[{}] cannot be reshaped to [{}]", join(shape_), join(shape));
  Tensor view = *this;
  view.shape_ = std::move(shape);
  return view;
}

Tensor Tensor::materialized() const { return file_range() || is_deferred() ? Tensor(type_, shape_, {bytes()}) : *this; }

size_t Tensor::hash() const {
  auto seed = static_cast<size_t>(type_);
  for (const int64_t size : shape_) seed = hash_combine(seed, size);
  if (count_ == 0) return seed;
  return hash_combine(seed, digest_of(*this, Coverage::Sample));
}

bool Tensor::operator==(const Tensor& other) const {
  if (type_ != other.type_ || shape_ != other.shape_) return false;
  if (storage_ == other.storage_) return true;
  if (type_ == ElementType::String) return strings() == other.strings();
  const auto* own = std::get_if<Bytes>(&storage_->held);
  const auto* others = std::get_if<Bytes>(&other.storage_->held);
  if (own && others && own->size() <= kLargestSampledWhole)
    return std::ranges::equal(own->as<char>(), others->as<char>());
  const auto agree = [&](Coverage coverage) { return digest_of(*this, coverage) == digest_of(other, coverage); };
  // One that has been digested whole has near twins, and is likely to be compared again.
  const bool is_digested = kept_digest(*this, Coverage::Whole) != 0 || kept_digest(other, Coverage::Whole) != 0;
  return agree(Coverage::Sample) && agree(Coverage::Ends) && (!is_digested || agree(Coverage::Whole)) &&
         same_bytes(*this, other);
}

}  // namespace regraft
