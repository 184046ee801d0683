#include "regraft/core/ops/math/map.h"

#include <algorithm>
#include <array>
#include <optional>

#include "regraft/core/ops/math/reader.h"
#include "regraft/core/ops/math/walk.h"

namespace regraft::ops {
namespace {

constexpr size_t kSmallestDeferred = 64 << 10;
// Reading a deferred tensor computes the whole chain behind it, so a long one is cut.
constexpr int kLongestChain = 4;

// Counts the mappings that single elements have been read through.
thread_local int64_t mappings_passed = 0;

int64_t chain_behind(const Tensor& tensor) {
  if (!tensor.is_deferred()) return 0;
  const int64_t before = mappings_passed;
  std::array<std::byte, sizeof(uint64_t)> element;
  tensor.read_part(0, std::span(element).first(bit_width(tensor.type()) / 8));
  return mappings_passed - before;
}

template <class T>
class Mapping final : public Recipe {
 public:
  Mapping(std::vector<Tensor> operands, Ints shape, ElementType result, Step<T> step)
      : operands_(std::move(operands)), shape_(std::move(shape)), result_(result), step_(std::move(step)) {}

  void compute(std::span<std::byte> into) const override {
    const int64_t count = element_count(shape_);
    Reader<T> left(operands_[0], shape_);
    std::optional<Reader<T>> right;
    if (operands_.size() > 1) right.emplace(operands_[1], shape_);
    const bool is_in_place =
        result_ == element_type_of<T>() && reinterpret_cast<uintptr_t>(into.data()) % alignof(T) == 0;
    std::array<std::array<T, kRunLength>, 2> runs;
    for (int64_t first = 0; first < count; first += kRunLength) {
      const size_t length = std::min(kRunLength, count - first);
      const std::span<T> x(is_in_place ? reinterpret_cast<T*>(into.data()) + first : runs[0].data(), length);
      const std::span<T> y(runs[1].data(), length);
      left.read(x);
      if (right) right->read(y);
      step_(x, right ? y : x);
      if (!is_in_place) narrow<T>(result_, x, into.data(), first);
    }
  }

  void compute_element(int64_t index, std::span<std::byte> into) const override {
    ++mappings_passed;
    T x = element_of(operands_[0], index);
    const T y = operands_.size() > 1 ? element_of(operands_[1], index) : x;
    step_({&x, 1}, {&y, 1});
    alignas(uint64_t) std::array<std::byte, sizeof(uint64_t)> bytes;
    narrow<T>(result_, {&x, 1}, bytes.data(), 0);
    std::copy_n(bytes.begin(), into.size(), into.begin());
  }

 private:
  T element_of(const Tensor& operand, int64_t index) const {
    const int width = bit_width(operand.type());
    const int64_t bit = Walk::broadcasting(operand.shape(), shape_).offset_at(index) * width;
    alignas(uint64_t) std::array<std::byte, sizeof(uint64_t)> bytes;
    operand.read_part(bit / 8, std::span(bytes).first((width + 7) / 8));
    T value;
    widen<T>(operand.type(), bytes.data(), bit % 8 / width, {&value, 1});
    return value;
  }

  std::vector<Tensor> operands_;
  Ints shape_;
  ElementType result_;
  Step<T> step_;
};

// Only with one large operand: a recipe over two would hold on to more than it saves.
bool is_worth_deferring(std::span<const Tensor> operands, ElementType result, const Ints& shape) {
  const Tensor& largest = *std::ranges::max_element(operands, {}, &Tensor::count);
  if (bit_width(result) < 8 || element_count(shape) != largest.count()) return false;
  if (std::max(byte_size_of(result, shape), largest.byte_size()) < kSmallestDeferred) return false;
  if (operands.size() > 1 && std::min(operands[0].count(), operands[1].count()) != 1) return false;
  return chain_behind(largest) < kLongestChain;
}

}  // namespace

template <class T>
Tensor map_runs(const Call& call, std::vector<Tensor> operands, ElementType result, Timing timing, Step<T> step) {
  require_numbers(result);
  for (const Tensor& operand : operands) require_numbers(operand.type());
  Ints shape = broadcast_sizes(operands.front().shape(), operands.back().shape());
  if (timing == Timing::Anytime && is_worth_deferring(operands, result, shape)) {
    call.budget().allow_bytes(byte_size_of(result, shape));
    call.budget().spend(element_count(shape));
    return Tensor::deferred(result, shape,
                            std::make_shared<const Mapping<T>>(std::move(operands), shape, result, std::move(step)));
  }
  TensorBuffer buffer = call.allocate(result, shape);
  Mapping<T>(std::move(operands), std::move(shape), result, std::move(step)).compute(buffer.bytes());
  return std::move(buffer).finish();
}

template Tensor map_runs(const Call&, std::vector<Tensor>, ElementType, Timing, Step<float>);
template Tensor map_runs(const Call&, std::vector<Tensor>, ElementType, Timing, Step<double>);
template Tensor map_runs(const Call&, std::vector<Tensor>, ElementType, Timing, Step<int64_t>);
template Tensor map_runs(const Call&, std::vector<Tensor>, ElementType, Timing, Step<uint64_t>);

std::vector<Tensor> operand_pair(const Call& call) {
  require_same_type(call.tensor(0), call.tensor(1));
  return {call.tensor(0), call.tensor(1)};
}

}  // namespace regraft::ops
