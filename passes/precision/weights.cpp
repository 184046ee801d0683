#include "regraft/passes/precision/weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <future>
#include <thread>

#include "regraft/core/recipes.h"

namespace regraft::passes::precision {
namespace {

constexpr size_t kBlock = 256;
using Block = std::array<int32_t, kBlock>;

constexpr size_t kLanes = 8;
using IntLanes [[gnu::vector_size(kLanes * sizeof(int32_t))]] = int32_t;
using FloatLanes [[gnu::vector_size(kLanes * sizeof(float))]] = float;
using HalfLanes [[gnu::vector_size(kLanes * sizeof(uint16_t))]] = uint16_t;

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

// Processors that have wider vectors get code for them. The arithmetic is the same.
#ifdef __x86_64__
#define REGRAFT_WIDE_VECTORS gnu::target_clones("avx2", "default")
#else
#define REGRAFT_WIDE_VECTORS
#endif

// To nearest, ties to even.
[[REGRAFT_WIDE_VECTORS]] void halve_block(const Block& block, std::span<std::byte> into) {
  constexpr int32_t kLeastNormal = std::bit_cast<int32_t>(0x1p-14F);
  constexpr int32_t kBeyond = std::bit_cast<int32_t>(0x1p16F);
  constexpr int32_t kExponentShift = (127 - 15) << 23;
  std::array<uint16_t, kBlock> halves;
  for (size_t k = 0; k < kBlock; k += kLanes) {
    IntLanes bits;
    std::memcpy(&bits, &block[k], sizeof bits);
    const IntLanes magnitude = bits & kMagnitude;
    const IntLanes bounded = magnitude < kBeyond ? magnitude : kBeyond;
    const IntLanes normal = (bounded - kExponentShift + 0xfff + (bounded >> 13 & 1)) >> 13;
    // The last bit of 0.5 is worth that of a subnormal f16, so the addition does the rounding.
    const IntLanes subnormal =
        reinterpret_cast<IntLanes>(reinterpret_cast<FloatLanes>(bounded) + 0.5F) - std::bit_cast<int32_t>(0.5F);
    const IntLanes quiet = (magnitude > kInfinity) & 0x200;
    const IntLanes half = (magnitude < kLeastNormal ? subnormal : normal) | quiet | (bits >> 16 & 0x8000);
    const HalfLanes narrow = __builtin_convertvector(half, HalfLanes);
    std::memcpy(&halves[k], &narrow, sizeof narrow);
  }
  std::memcpy(into.data(), halves.data(), into.size());
}

// Floats of one sign are ordered as their bits are.
struct Extremes {
  int32_t least = kInfinity;
  int32_t most = 0;
};

[[REGRAFT_WIDE_VECTORS]] Extremes widened(Extremes extremes, const Block& block) {
  IntLanes least = IntLanes{} + extremes.least;
  IntLanes most = IntLanes{} + extremes.most;
  for (size_t k = 0; k < kBlock; k += kLanes) {
    IntLanes magnitude;
    std::memcpy(&magnitude, &block[k], sizeof magnitude);
    magnitude &= kMagnitude;
    const IntLanes nonzero = magnitude == 0 ? kInfinity : magnitude;
    const IntLanes finite = magnitude & (magnitude < kInfinity);
    least = nonzero < least ? nonzero : least;
    most = finite > most ? finite : most;
  }
  for (size_t k = 0; k < kLanes; ++k) extremes = {std::min(extremes.least, least[k]), std::max(extremes.most, most[k])};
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
