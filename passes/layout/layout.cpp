#include "regraft/passes/layout/layout.h"

#include <algorithm>

namespace regraft::passes {
namespace {

// The fewest leading sizes of each list that have one product.
std::optional<std::pair<size_t, size_t>> first_match(std::span<const Dim> a, std::span<const Dim> b) {
  if (!a.empty() && !b.empty() && a[0] == b[0]) return {{1, 1}};
  if (!a.empty() && a[0] == 1) return {{1, 0}};
  if (!b.empty() && b[0] == 1) return {{0, 1}};
  Shape products;
  products.reserve(b.size());
  for (const Dim& size : b) products.push_back(products.empty() ? size : products.back() * size);
  Dim total = 1;
  for (size_t k = 0; k < a.size(); ++k) {
    total = total * a[k];
    const auto found = std::ranges::find(products, total);
    if (found != products.end()) return {{k + 1, found - products.begin() + 1}};
  }
  return std::nullopt;
}

}  // namespace

Layout Layout::transposed(const Shape& from, const Ints& perm) {
  Layout layout;
  layout.blocks.reserve(perm.size());
  for (const int64_t axis : perm) layout.blocks.push_back({{axis}, {from[axis]}});
  return layout;
}

std::optional<Layout> Layout::reshaped(const Shape& from, const Ints& perm, const Shape& to) {
  const Shape turned = permuted(from, perm);
  Layout layout;
  layout.blocks.reserve(std::max(perm.size(), to.size()));
  std::span<const int64_t> axes = perm;
  std::span<const Dim> sizes = to;
  while (!axes.empty() || !sizes.empty()) {
    const auto counts = first_match(std::span(turned).last(axes.size()), sizes);
    if (!counts) return std::nullopt;
    layout.blocks.push_back(
        {Ints(axes.begin(), axes.begin() + counts->first), Shape(sizes.begin(), sizes.begin() + counts->second)});
    axes = axes.subspan(counts->first);
    sizes = sizes.subspan(counts->second);
  }
  return layout;
}

Ints Layout::perm() const {
  Ints perm;
  perm.reserve(blocks.size());
  for (const Block& block : blocks) perm.append_range(block.axes);
  return perm;
}

Shape Layout::shape() const {
  Shape shape;
  shape.reserve(blocks.size());
  for (const Block& block : blocks) shape.append_range(block.sizes);
  return shape;
}

bool Layout::only_permutes() const { return std::ranges::all_of(blocks, &Block::is_plain); }

const Layout::Block& Layout::block_of(int64_t axis) const {
  return *std::ranges::find_if(blocks, [&](const Block& block) { return std::ranges::contains(block.axes, axis); });
}

int64_t Layout::position_of(int64_t axis) const {
  int64_t position = 0;
  for (const Block& block : std::span(blocks.data(), &block_of(axis))) position += std::ssize(block.sizes);
  return position;
}

bool Layout::moves_data(const Shape& from) const { return !std::ranges::is_sorted(without_unit_axes(perm(), from)); }

bool Layout::changes(const Shape& from) const { return shape() != from || moves_data(from); }

bool Layout::acts_like(const Layout& other, const Shape& from) const {
  return shape() == other.shape() && without_unit_axes(perm(), from) == without_unit_axes(other.perm(), from);
}

Ints without_unit_axes(Ints perm, const Shape& shape) {
  std::erase_if(perm, [&](int64_t axis) { return shape[axis] == 1; });
  return perm;
}

}  // namespace regraft::passes
