#include "regraft/passes/precision/weights.h"

#include <algorithm>
#include <array>
#include <bit>

namespace regraft::passes::precision {
namespace {

// Loops over a whole block have a fixed length and no branches, so that they are vectorized.
constexpr size_t kBlock = 256;
using Block = std::array<int32_t, kBlock>;

constexpr int32_t kMagnitude = 0x7fffffff;
constexpr int32_t kInfinity = 0x7f800000;

// Calls `visit` with the bits of each block, and how many elements count. The last is filled up with zeros.
template <class Visit>
void for_each_block(const Tensor& tensor, const Visit& visit) {
  constexpr size_t kBlocksPerRead = 256;
  // A recipe computes the whole far faster than its parts.
  const Tensor source = tensor.is_deferred() ? tensor.materialized() : tensor;
  const auto count = static_cast<size_t>(source.count());
  std::vector<Block> blocks(std::min(kBlocksPerRead, count / kBlock + 1));
  for (size_t first = 0; first < count; first += blocks.size() * kBlock) {
    const size_t length = std::min(count - first, blocks.size() * kBlock);
    if (length % kBlock != 0) blocks[length / kBlock] = {};
    source.read_part(first * sizeof(float), std::as_writable_bytes(std::span(blocks)).first(length * sizeof(float)));
    for (size_t k = 0; k * kBlock < length; ++k) visit(blocks[k], std::min(kBlock, length - k * kBlock));
  }
}

int32_t choose(bool first, int32_t a, int32_t b) { return b ^ ((a ^ b) & -static_cast<int32_t>(first)); }

// To nearest, ties to even.
uint16_t half_bits(int32_t bits) {
  constexpr int32_t kLeastNormal = std::bit_cast<int32_t>(0x1p-14F);
  constexpr int32_t kBeyond = std::bit_cast<int32_t>(0x1p16F);
  constexpr int32_t kExponentShift = (127 - 15) << 23;
  const int32_t magnitude = bits & kMagnitude;
  const int32_t bounded = choose(magnitude < kBeyond, magnitude, kBeyond);
  const int32_t normal = (bounded - kExponentShift + 0xfff + (bounded >> 13 & 1)) >> 13;
  // The last bit of 0.5 is worth that of a subnormal f16, so the addition does the rounding.
  const int32_t subnormal = std::bit_cast<int32_t>(std::bit_cast<float>(bounded) + 0.5F) - std::bit_cast<int32_t>(0.5F);
  const int32_t quiet = choose(magnitude > kInfinity, 0x200, 0);
  return static_cast<uint16_t>(choose(magnitude < kLeastNormal, subnormal, normal) | quiet | (bits >> 16 & 0x8000));
}

class Halving final : public Recipe {
 public:
  explicit Halving(const Tensor& source) : source_(source) {}

  void compute(std::span<std::byte> into) const override {
    for_each_block(source_, [&](const Block& block, size_t count) {
      std::array<uint16_t, kBlock> halves;
      for (size_t k = 0; k < kBlock; ++k) halves[k] = half_bits(block[k]);
      std::memcpy(into.data(), halves.data(), count * sizeof(uint16_t));
      into = into.subspan(count * sizeof(uint16_t));
    });
  }

  void compute_element(int64_t index, std::span<std::byte> into) const override {
    int32_t bits = 0;
    source_.read_part(index * sizeof bits, std::as_writable_bytes(std::span(&bits, 1)));
    const uint16_t half = half_bits(bits);
    std::memcpy(into.data(), &half, sizeof half);
  }

 private:
  Tensor source_;
};

}  // namespace

// Floats of one sign are ordered as their bits are.
Magnitudes magnitudes_of(const Tensor& tensor) {
  int32_t least = kInfinity;
  int32_t most = 0;
  for_each_block(tensor, [&](const Block& block, size_t) {
    int32_t low = least;
    int32_t high = most;
    for (const int32_t bits : block) {
      const int32_t magnitude = bits & kMagnitude;
      low = std::min(low, choose(magnitude == 0, kInfinity, magnitude));
      high = std::max(high, choose(magnitude < kInfinity, magnitude, 0));
    }
    least = low;
    most = high;
  });
  return {std::bit_cast<float>(std::min(least, most)), std::bit_cast<float>(most)};
}

Tensor halved(const Tensor& tensor) {
  return Tensor::deferred(ElementType::F16, tensor.shape(), std::make_shared<Halving>(tensor));
}

}  // namespace regraft::passes::precision
