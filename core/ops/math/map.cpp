#include "regraft/core/ops/math/map.h"

#include <algorithm>
#include <array>
#include <optional>

#include "regraft/core/ops/math/walk.h"

namespace regraft::ops {
namespace {

constexpr int64_t kRunLength = 1024;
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

// An operand's elements, broadcast to a shape, run after run.
template <class T>
class Reader {
 public:
  Reader(const Tensor& tensor, const Ints& shape) : type_(tensor.type()), bytes_(tensor.bytes()) {
    if (tensor.count() == element_count(shape)) return;
    walk_ = Walk::broadcasting(tensor.shape(), shape);
    all_.resize(tensor.count());
    widen<T>(type_, bytes_.data(), 0, all_);
  }

  void read(int64_t first, std::span<T> run) {
    if (!walk_) return widen(type_, bytes_.data(), first, run);
    if (all_.size() == 1) return std::fill(run.begin(), run.end(), all_[0]);
    for (T& value : run) value = all_[walk_->next()];
  }

 private:
  ElementType type_;
  Bytes bytes_;
  std::optional<Walk> walk_;
  std::vector<T> all_;
};

template <class T>
class Mapping final : public Recipe {
 public:
  Mapping(std::vector<Tensor> operands, Ints shape, ElementType result, Step<T> step)
      : operands_(std::move(operands)), shape_(std::move(shape)), result_(result), step_(std::move(step)) {}

  void compute(std::span<std::byte> into) const override {
    const int64_t count = element_count(shape_);
    std::vector<Reader<T>> readers;
    readers.reserve(operands_.size());
    for (const Tensor& operand : operands_) readers.emplace_back(operand, shape_);
    std::array<std::array<T, kRunLength>, 2> runs;
    for (int64_t first = 0; first < count; first += kRunLength) {
      const auto run = [&](size_t k) { return std::span<T>(runs[k].data(), std::min(kRunLength, count - first)); };
      for (size_t k = 0; k < readers.size(); ++k) readers[k].read(first, run(k));
      step_(run(0), run(readers.size() - 1));
      narrow<T>(result_, run(0), into.data(), first);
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
  const Ints shape = broadcast_sizes(operands.front().shape(), operands.back().shape());
  const bool defer = timing == Timing::Anytime && is_worth_deferring(operands, result, shape);
  auto mapping = std::make_shared<const Mapping<T>>(std::move(operands), shape, result, std::move(step));
  if (defer) {
    call.budget().allow_bytes(byte_size_of(result, shape));
    call.budget().spend(element_count(shape));
    return Tensor::deferred(result, shape, std::move(mapping));
  }
  TensorBuffer buffer = call.allocate(result, shape);
  mapping->compute(buffer.bytes());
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
