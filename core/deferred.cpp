#include "regraft/core/deferred.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>
#include <utility>

#include "regraft/core/attributes.h"
#include "regraft/core/error.h"
#include "regraft/core/recipes.h"

namespace regraft {
namespace {

// Below this, holding the sources costs more than holding the result.
constexpr size_t kDeferFrom = 1 << 16;

// What is read in one go stays in the processor's cache while it is worked on.
constexpr size_t kBand = 1 << 18;

size_t unit_of(const Tensor& tensor) { return bit_width(tensor.type()) / 8; }

// A recipe of this file.
class Nested {
 public:
  explicit Nested(std::span<const Tensor> sources) {
    for (const Tensor& source : sources) {
      if (const auto* inner = dynamic_cast<const Nested*>(recipe_of(source)))
        depth_ = std::max(depth_, inner->depth_ + 1);
    }
  }
  virtual ~Nested() = default;

  // Each read would go through all the steps so far, and use the stack for each.
  bool is_too_deep() const {
    constexpr int kDeepest = 16;
    return depth_ > kDeepest;
  }

 private:
  int depth_ = 1;
};

template <class Made>
Tensor make(ElementType type, Ints shape, const std::shared_ptr<Made>& recipe) {
  const Tensor tensor = Tensor::deferred(type, std::move(shape), recipe);
  return tensor.byte_size() < kDeferFrom || recipe->is_too_deep() ? tensor.materialized() : tensor;
}

// Strings and packed elements are rearranged by rearranging their numbers.
template <class Rearrange>
Tensor rearranged_by_number(std::span<const Tensor> sources, Rearrange rearrange) {
  const ElementType type = sources[0].type();
  Strings strings;
  std::vector<Tensor> numbers;
  for (const Tensor& source : sources) {
    Ints codes = identity_permutation(source.count());
    const Bytes bytes = type == ElementType::String ? Bytes() : source.bytes();
    for (int64_t& code : codes) {
      code = type == ElementType::String ? code + std::ssize(strings)
                                         : static_cast<int64_t>(load_bits(bytes.data(), bit_width(type), code));
    }
    if (type == ElementType::String) strings.append_range(source.strings());
    numbers.push_back(Tensor::of(source.shape(), codes));
  }
  const Tensor order = rearrange(numbers);
  const Ints codes = order.to_ints();
  if (type == ElementType::String) return Tensor::from_strings(order.shape(), permuted(strings, codes));
  TensorBuffer buffer(type, order.shape());
  for (int64_t k = 0; k < order.count(); ++k) store_bits(buffer.bytes().data(), bit_width(type), k, codes[k]);
  return std::move(buffer).finish();
}

// The elements of one half of `a` and of `b`, in turn.
template <size_t kHalf, class Vector, size_t... kLane>
Vector interleaved(Vector a, Vector b, std::index_sequence<kLane...> /*lanes*/) {
  constexpr size_t kLanes = sizeof...(kLane);
  return __builtin_shufflevector(a, b, (kHalf * kLanes / 2 + kLane / 2 + kLane % 2 * kLanes)...);
}

// Transposes a square whose rows fill one vector register each. Strides are in bytes.
template <class Element>
void transpose_square(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride) {
  using Vector [[gnu::vector_size(16)]] = Element;
  constexpr int64_t kLanes = 16 / sizeof(Element);
  Vector rows[kLanes];
#pragma GCC unroll 16
  for (int64_t k = 0; k < kLanes; ++k) std::memcpy(&rows[k], from + k * from_stride, sizeof(Vector));
#pragma GCC unroll 4
  for (int64_t round = 1; round < kLanes; round *= 2) {
    Vector mixed[kLanes];
#pragma GCC unroll 8
    for (int64_t k = 0; k < kLanes / 2; ++k) {
      mixed[2 * k] = interleaved<0>(rows[k], rows[k + kLanes / 2], std::make_index_sequence<kLanes>());
      mixed[2 * k + 1] = interleaved<1>(rows[k], rows[k + kLanes / 2], std::make_index_sequence<kLanes>());
    }
#pragma GCC unroll 16
    for (int64_t k = 0; k < kLanes; ++k) rows[k] = mixed[k];
  }
#pragma GCC unroll 16
  for (int64_t k = 0; k < kLanes; ++k) std::memcpy(to + k * to_stride, &rows[k], sizeof(Vector));
}

// to[r][c] = from[c][r], in tiles that stay in the cache. Strides are in elements.
template <class Element>
void transpose_plane(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t rows,
                     int64_t columns) {
  constexpr int64_t kUnit = sizeof(Element);
  constexpr int64_t kLanes = 16 / kUnit;
  constexpr int64_t kTile = 16;
  // Stores then keep one stride, which the processor fetches ahead.
  for (int64_t column = 0; column < columns; column += kTile) {
    for (int64_t row = 0; row < rows; row += kTile) {
      const std::byte* source = from + (column * from_stride + row) * kUnit;
      std::byte* target = to + (row * to_stride + column) * kUnit;
      if constexpr (kLanes > 1) {
        if (row + kTile <= rows && column + kTile <= columns) {
          // Rows a power of two apart evict each other, so each is read once, into a tile of its own.
          std::array<std::byte, kTile * kTile * kUnit> tile;
          for (int64_t c = 0; c < kTile; ++c)
            std::memcpy(&tile[c * kTile * kUnit], source + c * from_stride * kUnit, kTile * kUnit);
          for (int64_t r = 0; r < kTile; r += kLanes) {
            for (int64_t c = 0; c < kTile; c += kLanes) {
              transpose_square<Element>(&tile[(c * kTile + r) * kUnit], kTile * kUnit,
                                        target + (r * to_stride + c) * kUnit, to_stride * kUnit);
            }
          }
          continue;
        }
      }
      for (int64_t r = 0; r < std::min(kTile, rows - row); ++r) {
        for (int64_t c = 0; c < std::min(kTile, columns - column); ++c)
          std::memcpy(target + (r * to_stride + c) * kUnit, source + (c * from_stride + r) * kUnit, kUnit);
      }
    }
  }
}

auto plane_function(size_t unit) {
  switch (unit) {
    case 1: return transpose_plane<uint8_t>;
    case 2: return transpose_plane<uint16_t>;
    case 4: return transpose_plane<uint32_t>;
    case 8: return transpose_plane<uint64_t>;
    default: return transpose_plane<std::array<uint64_t, 2>>;
  }
}

// A recipe whose result, if it is a matrix, can be transposed by transposing its sources instead. Weights that are
// transposed on reading and again on writing are then never moved at all.
class Flippable {
 public:
  virtual ~Flippable() = default;
  // Nothing unless the recipe was made for a matrix of this shape.
  virtual std::optional<Tensor> flipped(const Ints& shape) const = 0;
};

class Transposition final : public PiecewiseRecipe, public Flippable, public Nested {
 public:
  Transposition(const Tensor& source, const Ints& perm) : Nested({&source, 1}), source_(source) {
    const Ints strides = strides_of(source.shape());
    for (const int64_t axis : perm) {
      const int64_t size = source.shape()[axis];
      if (size == 1) continue;
      if (!axes_.empty() && axes_.back().from == strides[axis] * size) {
        axes_.back() = {axes_.back().size * size, strides[axis]};
      } else {
        axes_.push_back({size, strides[axis]});
      }
    }
    for (size_t k = axes_.size(); k-- > 1;) axes_[k - 1].to = axes_[k].to * axes_[k].size;
  }

  bool moves_nothing() const { return axes_.size() <= 1 || source_.count() == 0; }

  void compute(std::span<std::byte> into) const override {
    const size_t unit = unit_of(source_);
    if (is_read_in_bands()) return compute_rows(0, into);
    const Bytes bytes = source_.bytes();
    std::vector<Axis> outer = axes_;
    const Axis columns = outer.back();
    outer.pop_back();
    Axis rows;
    if (columns.from != 1) {
      const auto contiguous = std::ranges::find(outer, 1, &Axis::from);
      rows = *contiguous;
      outer.erase(contiguous);
    }
    const auto plane = plane_function(unit);
    for (int64_t k = 0; k < source_.count() / columns.size / rows.size; ++k) {
      const auto [from, to] = offsets(outer, k);
      if (columns.from == 1) {
        std::memcpy(&into[to * unit], bytes.data() + from * unit, columns.size * unit);
      } else {
        plane(bytes.data() + from * unit, columns.from, &into[to * unit], rows.to, rows.size, columns.size);
      }
    }
  }

  bool is_cheap_in_parts() const override { return false; }

  // A band of the result takes a run from each row of the source, and each run is a read of its own.
  size_t band_size() const override {
    constexpr int64_t kGoodRun = 4 << 10;
    constexpr int64_t kShortestRun = 512;
    if (!is_read_in_bands()) return 0;
    const auto unit = static_cast<int64_t>(unit_of(source_));
    const int64_t columns = axes_[1].size;
    const int64_t run = std::clamp<int64_t>(kGoodRun * columns, 8 << 20, 64 << 20) / columns;
    return run < kShortestRun ? 0 : run / unit * unit * columns;
  }

  void compute_part(size_t offset, std::span<std::byte> into) const override {
    const size_t unit = unit_of(source_);
    const size_t row = axes_.back().size * unit;
    if (is_read_in_bands() && offset % row == 0 && into.size() % row == 0 && !into.empty())
      return compute_rows(static_cast<int64_t>(offset / row), into);
    for (size_t at = 0; at < into.size(); at += unit) {
      const auto index = static_cast<int64_t>((offset + at) / unit);
      source_.read_part(offsets(axes_, index).first * unit, into.subspan(at, unit));
    }
  }

  std::optional<Tensor> flipped(const Ints& shape) const override {
    if (axes_.size() != 2 || shape != Ints{axes_[0].size, axes_[1].size}) return std::nullopt;
    return source_.reshaped({shape[1], shape[0]});
  }

 private:
  // An axis of the result, with its strides in the source and in the result.
  struct Axis {
    int64_t size = 1;
    int64_t from = 1;
    int64_t to = 1;
  };

  static std::pair<int64_t, int64_t> offsets(const std::vector<Axis>& axes, int64_t index) {
    std::pair<int64_t, int64_t> sums;
    for (size_t k = axes.size(); k-- > 0; index /= axes[k].size) {
      sums.first += index % axes[k].size * axes[k].from;
      sums.second += index % axes[k].size * axes[k].to;
    }
    return sums;
  }

  // Most weights are matrices in a file.
  bool is_read_in_bands() const { return axes_.size() == 2 && regraft::is_cheap_in_parts(source_); }

  // A little of the source at a time is read, and is transposed while it is still in the cache.
  void compute_rows(int64_t first_row, std::span<std::byte> into) const {
    const size_t unit = unit_of(source_);
    const int64_t all_rows = axes_[0].size;
    const int64_t columns = axes_[1].size;
    const auto rows = static_cast<int64_t>(into.size() / unit / columns);
    const size_t run = rows * unit;
    const int64_t band = std::min(columns, std::max<int64_t>(1, kBand / run / 16) * 16);
    const auto buffer = std::make_unique_for_overwrite<std::byte[]>(band * run);
    for (int64_t column = 0; column < columns; column += band) {
      const int64_t width = std::min(band, columns - column);
      const int64_t adjoining = rows == all_rows ? width : 1;
      for (int64_t k = 0; k < width; k += adjoining)
        source_.read_part(((column + k) * all_rows + first_row) * unit, {&buffer[k * run], adjoining * run});
      plane_function(unit)(buffer.get(), rows, &into[column * unit], columns, rows, width);
    }
  }

  Tensor source_;
  std::vector<Axis> axes_;
};

class Concatenation final : public PiecewiseRecipe, public Flippable, public Nested {
 public:
  Concatenation(std::span<const Tensor> parts, Ints shape, int64_t axis)
      : Nested(parts),
        parts_(parts.begin(), parts.end()),
        shape_(std::move(shape)),
        axis_(axis),
        rows_(element_count(std::span(shape_).first(axis))) {
    std::erase_if(parts_, [](const Tensor& part) { return part.count() == 0; });
    for (const Tensor& part : parts_) row_bytes_ += part.byte_size() / rows_;
    is_cheap_in_parts_ = std::ranges::all_of(parts_, regraft::is_cheap_in_parts);
  }

  bool is_cheap_in_parts() const override { return is_cheap_in_parts_; }

  void compute(std::span<std::byte> into) const override {
    if (!is_cheap_in_parts()) return compute_part(0, into);
    for (size_t at = 0; at < into.size(); at += kBand) {
      compute_part(at, into.subspan(at, std::min(kBand, into.size() - at)));
    }
  }

  // Any run of the result takes one run from each part.
  void compute_part(size_t offset, std::span<std::byte> into) const override {
    size_t start = 0;
    for (const Tensor& part : parts_) {
      const size_t width = part.byte_size() / rows_;
      const auto in_part = [&](size_t at) {
        return at / row_bytes_ * width + std::clamp(at % row_bytes_, start, start + width) - start;
      };
      const auto place = [&](size_t at) { return into.subspan(at / width * row_bytes_ + start + at % width - offset); };
      const size_t begin = in_part(offset);
      const size_t size = in_part(offset + into.size()) - begin;
      const auto read = [&](std::span<std::byte> run) {
        size == part.byte_size() ? part.read(run) : part.read_part(begin, run);
      };
      if (begin % width + size > width) {
        const auto run = std::make_unique_for_overwrite<std::byte[]>(size);
        read({run.get(), size});
        for (size_t done = 0, step = width - begin % width; done < size; done += std::exchange(step, width)) {
          std::memcpy(place(begin + done).data(), &run[done], std::min(step, size - done));
        }
      } else if (size > 0) {
        read(place(begin).first(size));
      }
      start += width;
    }
  }

  std::optional<Tensor> flipped(const Ints& shape) const override {
    if (shape != shape_) return std::nullopt;
    std::vector<Tensor> parts = parts_;
    for (Tensor& part : parts) part = transposed(part, {1, 0});
    return concatenated(parts, 1 - axis_);
  }

 private:
  std::vector<Tensor> parts_;
  Ints shape_;
  int64_t axis_;
  size_t rows_;
  size_t row_bytes_ = 0;
  bool is_cheap_in_parts_ = false;
};

// The top half of an f32.
struct Bfloat16 {
  Bfloat16() = default;
  explicit Bfloat16(float value) {
    const auto all = std::bit_cast<uint32_t>(value);
    bits = static_cast<uint16_t>((value == value ? all + 0x7fff + (all >> 16 & 1) : all) >> 16);
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

// Element k is multiplied by factors[k * kStep]. Blocks of a fixed size become vector instructions.
template <class Stored, class Wide, size_t kStep>
void multiply_in_place(std::byte* data, size_t count, const double* factors) {
  constexpr size_t kBlock = 16;
  const auto block = [&](size_t first, auto size) {
    std::array<Stored, kBlock> values;
    std::memcpy(values.data(), data + first * sizeof(Stored), size * sizeof(Stored));
    for (size_t k = 0; k < size; ++k) {
      values[k] = static_cast<Stored>(static_cast<Wide>(static_cast<Wide>(values[k]) * factors[(first + k) * kStep]));
    }
    std::memcpy(data + first * sizeof(Stored), values.data(), size * sizeof(Stored));
  };
  size_t first = 0;
  for (; first + kBlock <= count; first += kBlock) block(first, std::integral_constant<size_t, kBlock>());
  block(first, count - first);
}

template <size_t kStep>
auto multiply_function(ElementType type) {
  switch (type) {
    case ElementType::F16: return multiply_in_place<_Float16, float, kStep>;
    case ElementType::BF16: return multiply_in_place<Bfloat16, float, kStep>;
    case ElementType::F32: return multiply_in_place<float, float, kStep>;
    default: return multiply_in_place<double, double, kStep>;
  }
}

class Scaling final : public PiecewiseRecipe, public Flippable, public Nested {
 public:
  Scaling(const Tensor& source, std::span<const double> factors, int64_t axis)
      : Nested({&source, 1}),
        source_(source),
        factors_(factors.begin(), factors.end()),
        axis_(axis),
        run_(strides_of(source.shape())[axis]) {}

  bool is_cheap_in_parts() const override { return regraft::is_cheap_in_parts(source_); }

  void compute(std::span<std::byte> into) const override {
    source_.read(into);
    scale(0, into);
  }

  void compute_part(size_t offset, std::span<std::byte> into) const override {
    source_.read_part(offset, into);
    scale(offset, into);
  }

  std::optional<Tensor> flipped(const Ints& shape) const override {
    if (shape != source_.shape()) return std::nullopt;
    return scaled(transposed(source_, {1, 0}), factors_, 1 - axis_);
  }

 private:
  // Along the last axis, a row of elements meets the row of factors. Along any other, a run of them shares one.
  void scale(size_t offset, std::span<std::byte> bytes) const {
    const size_t unit = unit_of(source_);
    const size_t length = run_ == 1 ? factors_.size() : run_;
    const auto function = run_ == 1 ? multiply_function<1>(source_.type()) : multiply_function<0>(source_.type());
    for (size_t index = offset / unit; !bytes.empty();) {
      const size_t count = std::min(length - index % length, bytes.size() / unit);
      const double* factors = &factors_[index / run_ % factors_.size()];
      if (run_ == 1 || *factors != 1) function(bytes.data(), count, factors);
      bytes = bytes.subspan(count * unit);
      index += count;
    }
  }

  Tensor source_;
  std::vector<double> factors_;
  int64_t axis_;
  size_t run_;
};

}  // namespace

Tensor transposed(const Tensor& tensor, const Ints& perm) {
  if (perm.size() != tensor.rank() || !is_permutation(perm)) {
    fail("[{}] is not a permutation of {} axes", join(perm), tensor.rank());
  }
  auto recipe = std::make_shared<Transposition>(tensor, perm);
  Ints shape = permuted(tensor.shape(), perm);
  if (recipe->moves_nothing()) return tensor.reshaped(std::move(shape));
  if (const auto* made = tensor.rank() == 2 ? dynamic_cast<const Flippable*>(recipe_of(tensor)) : nullptr) {
    if (const auto flipped = made->flipped(tensor.shape())) return *flipped;
  }
  if (unit_of(tensor) > 0) return make(tensor.type(), std::move(shape), recipe);
  return rearranged_by_number({&tensor, 1},
                              [&](const std::vector<Tensor>& numbers) { return transposed(numbers[0], perm); });
}

Tensor concatenated(std::span<const Tensor> parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to join");
  axis = normalize_axis(axis, parts[0].rank());
  Ints shape = parts[0].shape();
  int64_t length = 0;
  for (const Tensor& part : parts) {
    require(part.type() == parts[0].type(), "{} cannot be joined to {}", name_of(part.type()),
            name_of(parts[0].type()));
    if (part.rank() == shape.size()) shape[axis] = part.shape()[axis];
    if (part.shape() != shape || __builtin_add_overflow(length, shape[axis], &length)) {
      fail("[{}] cannot be joined to [{}] on axis {}", join(part.shape()), join(parts[0].shape()), axis);
    }
  }
  if (parts.size() == 1) return parts[0];
  if (unit_of(parts[0]) == 0) {
    return rearranged_by_number(parts, [&](const std::vector<Tensor>& numbers) { return concatenated(numbers, axis); });
  }
  shape[axis] = length;
  auto recipe = std::make_shared<Concatenation>(parts, shape, axis);
  return make(parts[0].type(), std::move(shape), recipe);
}

Tensor scaled(const Tensor& tensor, std::span<const double> factors, int64_t axis) {
  axis = normalize_axis(axis, tensor.rank());
  require(is_float(tensor.type()) && unit_of(tensor) >= 2, "{} elements cannot be scaled", name_of(tensor.type()));
  require(std::ssize(factors) == tensor.shape()[axis], "{} factors do not fit an axis of {}", factors.size(),
          tensor.shape()[axis]);
  return make(tensor.type(), tensor.shape(), std::make_shared<Scaling>(tensor, factors, axis));
}

}  // namespace regraft
