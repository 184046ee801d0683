#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace regraft::passes::precision {

// Divides items between two sides at the least cost, as a minimum cut.
class Partition {
 public:
  // The items that stand for the two sides. Others are numbered from kFirstItem.
  static constexpr size_t kLeft = 0;
  static constexpr size_t kRight = 1;
  static constexpr size_t kFirstItem = 2;

  explicit Partition(size_t item_count) : vertex_count_(kFirstItem + item_count) {}

  // The cost is paid once, unless all of the items are on one side.
  void tie(std::vector<size_t> items, int64_t cost);
  // For each item, by its number.
  std::vector<bool> left_side() const;

 private:
  struct Arc {
    size_t from;
    size_t to;
    int64_t capacity;
    int64_t capacity_back;
  };

  size_t vertex_count_;
  std::vector<Arc> arcs_;
};

}  // namespace regraft::passes::precision
