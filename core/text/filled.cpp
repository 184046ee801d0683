#include "regraft/core/text/filled.h"

#include <algorithm>

#include "regraft/core/error.h"
#include "regraft/core/recipes.h"

namespace regraft {
namespace {

class Repetition : public PiecewiseRecipe {
 public:
  explicit Repetition(const Tensor& element) : unit_(std::max<size_t>(element.byte_size(), 1)) {
    element.read(unit_);
    const int width = bit_width(element.type());
    for (int k = 1; k < 8 / width; ++k) store_bits(unit_.data(), width, k, load_bits(unit_.data(), width, 0));
  }

  void compute(std::span<std::byte> into) const override {
    if (into.empty()) return;
    std::ranges::copy(unit_, into.begin());
    for (size_t done = unit_.size(); done < into.size(); done *= 2)
      std::copy_n(into.data(), std::min(done, into.size() - done), &into[done]);
  }
  void compute_part(size_t /*offset*/, std::span<std::byte> into) const override { compute(into); }
  bool is_cheap_in_parts() const override { return true; }

 private:
  // One element, or a byte of them.
  std::vector<std::byte> unit_;
};

}  // namespace

Tensor filled(const Tensor& element, Ints shape) {
  constexpr int64_t kMostBytes = int64_t{1} << 30;
  constexpr int64_t kMostHeld = 1 << 20;
  const ElementType type = element.type();
  const int64_t count = element_count(shape);
  const auto each = static_cast<int64_t>(element.byte_size() + (type == ElementType::String ? sizeof(std::string) : 0));
  require(count <= kMostBytes / each, "one element may fill 1 GB at most, and this is {} elements", count);
  if (type == ElementType::String)
    return Tensor::from_strings(std::move(shape), std::vector(count, element.strings()[0]));
  const int width = bit_width(type);
  const auto recipe = std::make_shared<Repetition>(element);
  if (width >= 8 && count * each > kMostHeld) return Tensor::deferred(type, std::move(shape), recipe);
  TensorBuffer buffer(type, std::move(shape));
  recipe->compute(buffer.bytes());
  for (int64_t spare = count; spare * width % 8 != 0; ++spare) store_bits(buffer.bytes().data(), width, spare, 0);
  return std::move(buffer).finish();
}

}  // namespace regraft
