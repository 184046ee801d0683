#include "regraft/core/deferred.h"

#include <algorithm>
#include <array>

#include "regraft/core/attributes.h"
#include "regraft/core/error.h"

namespace regraft {
namespace {

// Below this, holding the sources costs more than holding the result.
constexpr size_t kDeferFrom = 1 << 16;

size_t unit_of(const Tensor& tensor) { return bit_width(tensor.type()) / 8; }

Tensor make(ElementType type, Ints shape, std::shared_ptr<const Recipe> recipe) {
  const Tensor tensor = Tensor::deferred(type, std::move(shape), std::move(recipe));
  return tensor.byte_size() < kDeferFrom ? tensor.materialized() : tensor;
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

// to[r][c] = from[c][r], in tiles that stay in the cache. Strides are in elements.
template <size_t kUnit>
void transpose_plane(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t rows,
                     int64_t columns) {
  constexpr int64_t kTile = 16;
  const auto copy = [](const std::byte* source, int64_t source_stride, std::byte* target, int64_t target_stride,
                       int64_t height, int64_t width) {
    for (int64_t r = 0; r < height; ++r) {
#pragma GCC unroll 16
      for (int64_t c = 0; c < width; ++c) {
        std::memcpy(target + (r * target_stride + c) * kUnit, source + (c * source_stride + r) * kUnit, kUnit);
      }
    }
  };
  for (int64_t column = 0; column < columns; column += kTile) {
    for (int64_t row = 0; row < rows; row += kTile) {
      const std::byte* source = from + (column * from_stride + row) * kUnit;
      std::byte* target = to + (row * to_stride + column) * kUnit;
      if (row + kTile > rows || column + kTile > columns) {
        copy(source, from_stride, target, to_stride, std::min(kTile, rows - row), std::min(kTile, columns - column));
        continue;
      }
      // Rows a power of two apart evict each other, so each is read once, into a tile of its own.
      std::array<std::byte, kTile * kTile * kUnit> tile;
      for (int64_t c = 0; c < kTile; ++c)
        std::memcpy(&tile[c * kTile * kUnit], source + c * from_stride * kUnit, kTile * kUnit);
      copy(tile.data(), kTile, target, to_stride, kTile, kTile);
    }
  }
}

auto plane_function(size_t unit) {
  switch (unit) {
    case 1: return transpose_plane<1>;
    case 2: return transpose_plane<2>;
    case 4: return transpose_plane<4>;
    case 8: return transpose_plane<8>;
    default: return transpose_plane<16>;
  }
}

class Transposition final : public Recipe {
 public:
  Transposition(const Tensor& source, const Ints& perm) : source_(source) {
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
    if (axes_.size() == 2 && !source_.is_deferred()) return compute_matrix(into);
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

  void compute_element(int64_t index, std::span<std::byte> into) const override {
    source_.read_part(offsets(axes_, index).first * into.size(), into);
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

  // Most weights are matrices in a file. A band at a time is read, and is transposed while it is still in the cache.
  void compute_matrix(std::span<std::byte> into) const {
    const size_t unit = unit_of(source_);
    const int64_t rows = axes_[0].size;
    const int64_t columns = axes_[1].size;
    const int64_t band = std::min(columns, std::max<int64_t>(1, (1 << 18) / (rows * unit) / 16) * 16);
    const auto buffer = std::make_unique_for_overwrite<std::byte[]>(band * rows * unit);
    for (int64_t column = 0; column < columns; column += band) {
      const int64_t width = std::min(band, columns - column);
      source_.read_part(column * rows * unit, {buffer.get(), width * rows * unit});
      plane_function(unit)(buffer.get(), rows, &into[column * unit], columns, rows, width);
    }
  }

  Tensor source_;
  std::vector<Axis> axes_;
};

class Concatenation final : public Recipe {
 public:
  Concatenation(std::span<const Tensor> parts, int64_t row_count)
      : parts_(parts.begin(), parts.end()), rows_(row_count) {
    std::erase_if(parts_, [](const Tensor& part) { return part.count() == 0; });
    for (const Tensor& part : parts_) row_bytes_ += part.byte_size() / rows_;
  }

  void compute(std::span<std::byte> into) const override {
    size_t start = 0;
    for (const Tensor& part : parts_) {
      const size_t width = part.byte_size() / rows_;
      if (rows_ == 1) {
        part.read(into.subspan(start, width));
      } else {
        const Bytes bytes = part.bytes();
        for (size_t row = 0; row < rows_; ++row)
          std::memcpy(&into[row * row_bytes_ + start], bytes.data() + row * width, width);
      }
      start += width;
    }
  }

  void compute_element(int64_t index, std::span<std::byte> into) const override {
    const size_t row = index * into.size() / row_bytes_;
    size_t offset = index * into.size() % row_bytes_;
    for (const Tensor& part : parts_) {
      const size_t width = part.byte_size() / rows_;
      if (offset < width) return part.read_part(row * width + offset, into);
      offset -= width;
    }
  }

 private:
  std::vector<Tensor> parts_;
  size_t rows_;
  size_t row_bytes_ = 0;
};

class Scaling final : public Recipe {
 public:
  Scaling(const Tensor& source, std::span<const double> factors, int64_t run)
      : source_(source), factors_(factors.begin(), factors.end()), run_(run) {}

  void compute(std::span<std::byte> into) const override {
    source_.read(into);
    const size_t run_bytes = run_ * unit_of(source_);
    for (size_t k = 0; k * run_bytes < into.size(); ++k) scale(into.subspan(k * run_bytes, run_bytes), k);
  }

  void compute_element(int64_t index, std::span<std::byte> into) const override {
    source_.read_part(index * into.size(), into);
    scale(into, index / run_);
  }

 private:
  void scale(std::span<std::byte> run, size_t run_number) const {
    const double factor = factors_[run_number % factors_.size()];
    const ElementType type = source_.type();
    if (type == ElementType::F32) {
      for (size_t at = 0; at < run.size(); at += sizeof(float)) {
        float value = 0;
        std::memcpy(&value, &run[at], sizeof value);
        value = static_cast<float>(value * factor);
        std::memcpy(&run[at], &value, sizeof value);
      }
      return;
    }
    const int width = bit_width(type);
    for (int64_t k = 0; k < std::ssize(run) * 8 / width; ++k) {
      store_bits(run.data(), width, k,
                 encode_float(type, decode_float(type, load_bits(run.data(), width, k)) * factor));
    }
  }

  Tensor source_;
  std::vector<double> factors_;
  int64_t run_;
};

}  // namespace

Tensor transposed(const Tensor& tensor, const Ints& perm) {
  if (perm.size() != tensor.rank() || !is_permutation(perm)) {
    fail("[{}] is not a permutation of {} axes", join(perm), tensor.rank());
  }
  auto recipe = std::make_shared<Transposition>(tensor, perm);
  Ints shape = permuted(tensor.shape(), perm);
  if (recipe->moves_nothing()) return tensor.reshaped(std::move(shape));
  if (unit_of(tensor) > 0) return make(tensor.type(), std::move(shape), std::move(recipe));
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
  auto recipe = std::make_shared<Concatenation>(parts, element_count(std::span(shape).first(axis)));
  return make(parts[0].type(), std::move(shape), std::move(recipe));
}

Tensor scaled(const Tensor& tensor, std::span<const double> factors, int64_t axis) {
  axis = normalize_axis(axis, tensor.rank());
  require(is_float(tensor.type()) && unit_of(tensor) >= 2, "{} elements cannot be scaled", name_of(tensor.type()));
  require(std::ssize(factors) == tensor.shape()[axis], "{} factors do not fit an axis of {}", factors.size(),
          tensor.shape()[axis]);
  return make(tensor.type(), tensor.shape(),
              std::make_shared<Scaling>(tensor, factors, strides_of(tensor.shape())[axis]));
}

}  // namespace regraft
