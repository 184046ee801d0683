#include "regraft/passes/precision/weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <future>
#include <thread>

#include "regraft/core/recipes.h"

namespace regraft::passes::precision {
namespace {

// Loops over a whole block have a fixed length and no branches, so that they are vectorized.
constexpr size_t kBlock = 256;
using Block = std::array<int32_t, kBlock>;

constexpr int32_t kMagnitude = 0x7fffffff;
constexpr int32_t kInfinity = 0x7f800000;

Tensor readable_in_parts(const Tensor& tensor) { return is_cheap_in_parts(tensor) ? tensor : tensor.materialized(); }

// Calls `visit` with the bits of each block of these elements, and how many count. The last is filled up with zeros.
template <class Visit>
void for_each_block(const Tensor& source, size_t begin, size_t count, const Visit& visit) {
  constexpr size_t kBlocksPerRead = 256;
  const size_t block_count = std::min(kBlocksPerRead, count / kBlock + 1);
  const auto buffer = std::make_unique_for_overwrite<Block[]>(block_count);
  const std::span blocks(buffer.get(), block_count);
  for (size_t first = 0; first < count; first += blocks.size() * kBlock) {
    const size_t length = std::min(count - first, blocks.size() * kBlock);
    if (length % kBlock != 0) blocks[length / kBlock] = {};
    source.read_part((begin + first) * sizeof(float), std::as_writable_bytes(blocks).first(length * sizeof(float)));
    for (size_t k = 0; k * kBlock < length; ++k) visit(blocks[k], std::min(kBlock, length - k * kBlock));
  }
}

int32_t choose(bool first, int32_t a, int32_t b) { return b ^ ((a ^ b) & -static_cast<int32_t>(first)); }

// To nearest, ties to even.
[[gnu::always_inline]] inline uint16_t half_bits(int32_t bits) {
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

// Processors that have wider vectors get code for them. The arithmetic is the same.
#ifdef __x86_64__
#define REGRAFT_WIDE_VECTORS gnu::target_clones("avx2", "default")
#else
#define REGRAFT_WIDE_VECTORS
#endif

[[REGRAFT_WIDE_VECTORS]] void halve_block(const Block& block, std::span<std::byte> into) {
  std::array<uint16_t, kBlock> halves;
  for (size_t k = 0; k < kBlock; ++k) halves[k] = half_bits(block[k]);
  std::memcpy(into.data(), halves.data(), into.size());
}

// Floats of one sign are ordered as their bits are.
struct Extremes {
  int32_t least = kInfinity;
  int32_t most = 0;
};

[[REGRAFT_WIDE_VECTORS]] Extremes widened(Extremes extremes, const Block& block) {
  for (const int32_t bits : block) {
    const int32_t magnitude = bits & kMagnitude;
    extremes.least = std::min(extremes.least, choose(magnitude == 0, kInfinity, magnitude));
    extremes.most = std::max(extremes.most, choose(magnitude < kInfinity, magnitude, 0));
  }
  return extremes;
}

Extremes extremes_of(const Tensor& source, size_t begin, size_t count) {
  Extremes extremes;
  for_each_block(source, begin, count, [&](const Block& block, size_t) { extremes = widened(extremes, block); });
  return extremes;
}

class Halving final : public PiecewiseRecipe {
 public:
  explicit Halving(const Tensor& source) : source_(source) {}

  bool is_cheap_in_parts() const override { return regraft::is_cheap_in_parts(source_); }
  void compute(std::span<std::byte> into) const override { halve(readable_in_parts(source_), 0, into); }
  void compute_part(size_t offset, std::span<std::byte> into) const override { halve(source_, offset, into); }

 private:
  static void halve(const Tensor& source, size_t offset, std::span<std::byte> into) {
    constexpr size_t kUnit = sizeof(uint16_t);
    for_each_block(source, offset / kUnit, into.size() / kUnit, [&](const Block& block, size_t count) {
      halve_block(block, into.first(count * kUnit));
      into = into.subspan(count * kUnit);
    });
  }

  Tensor source_;
};

}  // namespace

Magnitudes magnitudes_of(const Tensor& tensor) {
  constexpr size_t kLeastPerThread = 1 << 18;
  const Tensor source = readable_in_parts(tensor);
  const auto count = static_cast<size_t>(source.count());
  static const size_t cores = std::max(1U, std::thread::hardware_concurrency());
  const size_t shares = std::clamp<size_t>(count / kLeastPerThread, 1, cores);
  const size_t share = count / shares;
  std::vector<std::future<Extremes>> others;
  for (size_t k = 0; k + 1 < shares; ++k)
    others.push_back(std::async(std::launch::async | std::launch::deferred, extremes_of, source, k * share, share));
  auto [least, most] = extremes_of(source, others.size() * share, count - others.size() * share);
  for (std::future<Extremes>& other : others) {
    const Extremes theirs = other.get();
    least = std::min(least, theirs.least);
    most = std::max(most, theirs.most);
  }
  return {std::bit_cast<float>(std::min(least, most)), std::bit_cast<float>(most)};
}

Tensor halved(const Tensor& tensor) {
  return Tensor::deferred(ElementType::F16, tensor.shape(), std::make_shared<Halving>(tensor));
}

}  // namespace regraft::passes::precision
