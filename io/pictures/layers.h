#pragma once

#include <cstddef>
#include <vector>

namespace regraft::pictures {

// Items in rows, with links between neighbouring rows.
class Layers {
 public:
  // A point on an item, from its centre.
  struct End {
    size_t item = 0;
    double offset = 0;
  };

  // A bend is a place where a line passes through a row.
  size_t add(size_t row, double width, double height, bool is_bend);
  void link(End upper, End lower);

  // Orders each row for few crossings, and places the items for straight links. Left and top are 0.
  void arrange();

  double width() const { return width_; }
  double height() const { return rows_.empty() ? 0 : rows_.back().bottom; }
  double x(End end) const { return items_[end.item].x + end.offset; }
  double row_top(size_t item) const { return rows_[items_[item].row].top; }
  double row_bottom(size_t item) const { return rows_[items_[item].row].bottom; }
  double middle(size_t item) const { return (row_top(item) + row_bottom(item)) / 2; }
  double top(size_t item) const { return middle(item) - items_[item].height / 2; }
  double bottom(size_t item) const { return middle(item) + items_[item].height / 2; }

 private:
  struct Link {
    double offset;
    End other;
  };
  struct Item {
    size_t row;
    double width;
    double height;
    bool is_bend;
    double x = 0;
    // In its row.
    size_t place = 0;
    // The items of a column are joined by upright links, and move together.
    size_t column = 0;
    std::vector<Link> ups;
    std::vector<Link> downs;
  };
  struct Row {
    std::vector<size_t> items;
    double top = 0;
    double bottom = 0;
  };
  using Side = std::vector<Link> Item::*;

  double spacing(size_t left, size_t right) const;
  void pack(const Row& row);
  // How far the item can move left or right before it meets its neighbour. Negative if they overlap.
  double room(size_t item, int direction) const;
  void sort_by(Row& row, Side side);
  void swap_neighbours(Row& row);
  size_t crossings(size_t left, size_t right, Side side) const;
  size_t crossings() const;
  void order_rows();
  void join_into_columns(const Row& row);
  void compact();
  void shift_column(const std::vector<size_t>& column);
  void place_rows();

  std::vector<Item> items_;
  std::vector<Row> rows_;
  std::vector<std::vector<size_t>> columns_;
  double width_ = 0;
};

}  // namespace regraft::pictures
