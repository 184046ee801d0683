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

  static constexpr int64_t kInPadding = -1;
  static constexpr int64_t kBeyondPadding = -2;
  // For the window at one position, where each tap lies in an input of these spatial sizes: its row-major offset, or
  // one of the two constants.
  void locate_taps(const Ints& position, const Ints& sizes, Ints& taps) const;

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
