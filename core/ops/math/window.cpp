#include "regraft/core/ops/math/window.h"

#include <algorithm>

namespace regraft::ops {
namespace {

// Keeps all arithmetic on windows far from overflow.
constexpr int64_t kLargestSetting = int64_t{1} << 30;

Padding padding_of(const Node& node) {
  const auto name = node.attributes().get_or<std::string>("auto_pad", "");
  if (name.empty() || name == "NOTSET") return Padding::Given;
  if (name == "VALID") return Padding::Valid;
  require(name == "SAME_UPPER" || name == "SAME_LOWER", "'{}' is not a kind of padding", name);
  return name == "SAME_UPPER" ? Padding::SameUpper : Padding::SameLower;
}

void check_entries(std::span<const int64_t> list, std::string_view name, int64_t least) {
  for (const int64_t entry : list) {
    require(entry >= least && entry <= kLargestSetting, "{} is out of range for '{}'", entry, name);
  }
}

}  // namespace

Ints list_attribute(const Node& node, std::string_view name, size_t count, int64_t least) {
  Ints list = node.attributes().get_or<Ints>(name, {});
  if (list.empty()) list.assign(count, least);
  require(list.size() == count, "'{}' has {} entries, and needs {}", name, list.size(), count);
  check_entries(list, name, least);
  return list;
}

Window::Window(const Node& node, std::span<const int64_t> kernel) : padding_(padding_of(node)) {
  const size_t rank = kernel.size();
  check_entries(kernel, "kernel_shape", 1);
  const Ints strides = list_attribute(node, "strides", rank, 1);
  const Ints dilations = list_attribute(node, "dilations", rank, 1);
  const Ints pads = padding_ == Padding::Given ? list_attribute(node, "pads", 2 * rank, 0) : Ints(2 * rank);
  for (size_t k = 0; k < rank; ++k) slides_.push_back({kernel[k], strides[k], dilations[k], pads[k], pads[rank + k]});
}

Ints Window::kernel() const {
  Ints sizes;
  for (const Slide& slide : slides_) sizes.push_back(slide.kernel);
  return sizes;
}

void Window::spread_padding(size_t axis, int64_t total) {
  Slide& slide = slides_[axis];
  slide.pad_begin = padding_ == Padding::SameUpper ? total / 2 : total - total / 2;
  slide.pad_end = total - slide.pad_begin;
}

void Window::pad_for(const Call& call, std::span<const int64_t> sizes) {
  if (!pads_to_same()) return;
  for (size_t axis = 0; axis < rank(); ++axis) {
    const Slide& slide = slides_[axis];
    const int64_t needed = (sizes[axis] - 1) / slide.stride * slide.stride + slide.reach() - sizes[axis];
    if (needed < -1) call.not_portable("automatic padding that comes out negative");
    spread_padding(axis, std::max<int64_t>(needed, 0));
  }
}

void Window::locate_taps(const Ints& position, const Ints& sizes, Ints& taps) const {
  taps.assign(1, 0);
  for (size_t axis = 0; axis < rank(); ++axis) {
    const Slide& slide = slides_[axis];
    const size_t outer_count = taps.size();
    taps.resize(outer_count * slide.kernel);
    // Back to front, so that each entry is read before it is overwritten.
    for (size_t outer = outer_count; outer-- > 0;) {
      const int64_t base = taps[outer];
      for (int64_t k = 0; k < slide.kernel; ++k) {
        const int64_t at = position[axis] * slide.stride - slide.pad_begin + k * slide.dilation;
        const int64_t own = at >= sizes[axis] + slide.pad_end ? kBeyondPadding
                            : at < 0 || at >= sizes[axis]     ? kInPadding
                                                              : at;
        taps[outer * slide.kernel + k] = base < 0 || own < 0 ? std::min(base, own) : base * sizes[axis] + own;
      }
    }
  }
}

}  // namespace regraft::ops
