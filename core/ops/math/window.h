#pragma once

#include <span>
#include <vector>

#include "regraft/core/evaluate.h"

// The sliding window of convolutions and pools.
namespace regraft::ops {

// How a window moves along one spatial axis.
struct Slide {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  // From its first tap to its last.
  int64_t reach() const { return (kernel - 1) * dilation + 1; }
  // How far it can move over an axis of this size.
  Dim travel(const Dim& size) const { return size + pad_begin + pad_end - reach(); }
};

// One tap of a window at consecutive places. All numbers are row-major.
struct TapRun {
  int64_t tap;
  // Counted from the first place that was asked for.
  int64_t place;
  int64_t offset;
  int64_t length;
};

// Calls `visit` with the number of each place of the run, and with its offset in the input.
template <class Visit>
void for_each_place(const TapRun& run, int64_t step, Visit visit) {
  const auto loop = [place = run.place, offset = run.offset, length = run.length, &visit](auto stride) {
    for (int64_t k = 0; k < length; ++k) visit(place + k, offset + k * stride);
  };
  // With a constant step, the loop becomes vector instructions.
  step == 1 ? loop(std::integral_constant<int64_t, 1>()) : loop(step);
}

enum class Padding { Given, Valid, SameUpper, SameLower };

class Window {
 public:
  // Reads the node's attributes. Throws an Error if they do not fit the kernel.
  Window(const Node& node, std::span<const int64_t> kernel);

  size_t rank() const { return slides_.size(); }
  const Slide& operator[](size_t axis) const { return slides_[axis]; }
  Padding padding() const { return padding_; }
  bool pads_to_same() const { return padding_ == Padding::SameUpper || padding_ == Padding::SameLower; }
  Ints kernel() const;

  // Splits this much padding between the ends of an axis.
  void spread_padding(size_t axis, int64_t total);
  // Works out automatic padding for an input with these spatial sizes.
  void pad_for(const Call& call, std::span<const int64_t> sizes);

  // The window has one place for each position of `places`, on an input of these spatial sizes. Gives where its taps
  // fall inside the input at `count` places from number `first` on, in the order of the taps.
  std::vector<TapRun> tap_runs(const Call& call, const Ints& sizes, const Ints& places, int64_t first,
                               int64_t count) const;
  // How far a tap moves in the input from one place of a run to the next.
  int64_t step() const { return slides_.back().stride; }

 private:
  std::vector<Slide> slides_;
  Padding padding_;
};

// A list with `count` entries. Throws an Error if it has another length, or an entry under `least`.
Ints list_attribute(const Node& node, std::string_view name, size_t count, int64_t least);

// The sizes after batch and channels. Throws an Error if there are none.
template <class Size>
std::vector<Size> spatial_sizes(const std::vector<Size>& shape) {
  require(shape.size() > 2, "a rank of {} leaves no spatial axes", shape.size());
  return {shape.begin() + 2, shape.end()};
}

}  // namespace regraft::ops
