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

std::vector<TapRun> Window::tap_runs(const Call& call, const Ints& sizes, const Ints& places, int64_t first,
                                     int64_t count) const {
  const int64_t width = places.back();
  const Ints strides = strides_of(places);
  std::vector<TapRun> all;
  std::vector<TapRun> runs;
  std::vector<TapRun> finer;
  for (int64_t start = first - first % width; start < first + count; start += width) {
    runs.assign(1, {});
    for (size_t axis = 0; axis < rank(); ++axis, runs.swap(finer)) {
      const Slide& slide = slides_[axis];
      // The places of this row: a stretch of the last axis, and one on each other.
      const bool is_last = axis + 1 == rank();
      const int64_t begin = is_last ? std::max<int64_t>(first - start, 0) : start / strides[axis] % places[axis];
      const int64_t end = is_last ? std::min(width, first + count - start) : begin + 1;
      call.budget().allow_bytes((all.size() + runs.size() * slide.kernel) * sizeof(TapRun));
      finer.clear();
      for (int64_t k = 0; k < slide.kernel; ++k) {
        const int64_t shift = k * slide.dilation - slide.pad_begin;
        const auto places_before = [&](int64_t at) { return at <= shift ? 0 : (at - shift - 1) / slide.stride + 1; };
        const int64_t low = std::max(begin, places_before(0));
        const int64_t high = std::min(end, places_before(sizes[axis]));
        if (low >= high) continue;
        for (const TapRun& outer : runs) {
          finer.push_back({outer.tap * slide.kernel + k, start + low - first,
                           outer.offset * sizes[axis] + low * slide.stride + shift, high - low});
        }
      }
    }
    all.append_range(runs);
  }
  std::ranges::stable_sort(all, {}, &TapRun::tap);
  runs.clear();
  for (const TapRun& run : all) {
    const auto continues = [&](const TapRun& last) {
      return last.tap == run.tap && last.place + last.length == run.place &&
             last.offset + last.length * step() == run.offset;
    };
    !runs.empty() && continues(runs.back()) ? void(runs.back().length += run.length) : runs.push_back(run);
  }
  return runs;
}

}  // namespace regraft::ops
