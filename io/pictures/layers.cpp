#include "regraft/io/pictures/layers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <ranges>
#include <utility>

namespace regraft::pictures {

size_t Layers::add(size_t row, double width, double height, bool is_bend) {
  if (rows_.size() <= row) rows_.resize(row + 1);
  rows_[row].items.push_back(items_.size());
  items_.push_back({row, width, height, is_bend});
  return items_.size() - 1;
}

void Layers::link(End upper, End lower) {
  items_[upper.item].downs.push_back({upper.offset, lower});
  items_[lower.item].ups.push_back({lower.offset, upper});
}

// Between centres.
double Layers::spacing(size_t left, size_t right) const {
  const double gap = items_[left].is_bend && items_[right].is_bend ? 8 : 12;
  return (items_[left].width + items_[right].width) / 2 + gap;
}

// Side by side, about 0.
void Layers::pack(const Row& row) {
  double x = 0;
  for (size_t k = 0; k < row.items.size(); ++k) {
    if (k > 0) x += spacing(row.items[k - 1], row.items[k]);
    items_[row.items[k]].x = x;
    items_[row.items[k]].place = k;
  }
  for (const size_t item : row.items) items_[item].x -= x / 2;
}

// By the mean place of each item's neighbours. An item with none keeps its place.
void Layers::sort_by(Row& row, Side side) {
  std::vector<std::pair<double, size_t>> linked;
  for (const size_t item : row.items) {
    const std::vector<Link>& links = items_[item].*side;
    double sum = 0;
    for (const Link& link : links) sum += x(link.other);
    if (!links.empty()) linked.emplace_back(sum / static_cast<double>(links.size()), item);
  }
  std::ranges::stable_sort(linked, {}, &std::pair<double, size_t>::first);
  auto next = linked.begin();
  for (size_t& item : row.items) {
    if (!(items_[item].*side).empty()) item = next++->second;
  }
  pack(row);
}

size_t Layers::crossings(size_t left, size_t right, Side side) const {
  size_t count = 0;
  for (const Link& a : items_[left].*side) {
    for (const Link& b : items_[right].*side) count += x(a.other) > x(b.other);
  }
  return count;
}

size_t Layers::crossings() const {
  size_t count = 0;
  for (const Row& row : rows_) {
    for (size_t right = 0; right < row.items.size(); ++right) {
      for (size_t left = 0; left < right; ++left) count += crossings(row.items[left], row.items[right], &Item::downs);
    }
  }
  return count;
}

// Ties are swapped too, which lets a crossing move along its lines until it can be undone.
void Layers::swap_neighbours(Row& row) {
  const auto both = [&](size_t a, size_t b) { return crossings(a, b, &Item::ups) + crossings(a, b, &Item::downs); };
  for (size_t k = 1; k < row.items.size(); ++k) {
    const size_t now = both(row.items[k - 1], row.items[k]);
    if (now > 0 && both(row.items[k], row.items[k - 1]) <= now) std::swap(row.items[k - 1], row.items[k]);
  }
  pack(row);
}

void Layers::order_rows() {
  constexpr int kSweeps = 24;
  for (const Row& row : rows_) pack(row);
  std::vector<Row> best = rows_;
  size_t fewest = std::numeric_limits<size_t>::max();
  for (int sweep = 0; sweep < kSweeps && fewest > 0; ++sweep) {
    const bool goes_down = sweep % 2 == 0;
    const auto row_at = [&](size_t k) -> Row& { return rows_[goes_down ? k : rows_.size() - 1 - k]; };
    for (size_t k = 0; k < rows_.size(); ++k) sort_by(row_at(k), goes_down ? &Item::ups : &Item::downs);
    for (size_t k = 0; k < rows_.size(); ++k) swap_neighbours(row_at(k));
    if (const size_t count = crossings(); count < fewest) {
      fewest = count;
      best = rows_;
    }
  }
  rows_ = std::move(best);
  for (const Row& row : rows_) pack(row);
}

double Layers::room(size_t item, int direction) const {
  const std::vector<size_t>& row = rows_[items_[item].row].items;
  const size_t place = items_[item].place + direction;
  if (place >= row.size()) return std::numeric_limits<double>::infinity();
  return direction * (items_[row[place]].x - items_[item].x) - spacing(item, row[place]);
}

// After Brandes and Köpf: an item may go straight below one neighbour, unless that link crosses another upright one.
// Long edges come first, then chains, and then the middle one of several links.
void Layers::join_into_columns(const Row& row) {
  struct Candidate {
    std::pair<int, double> cost;
    size_t item;
    Link link;
  };
  std::vector<Candidate> candidates;
  const auto off_centre = [&](size_t item, const std::vector<Link>& links) {
    double balance = 0;
    for (const Link& link : links)
      balance += static_cast<double>(items_[link.other.item].place) - static_cast<double>(items_[item].place);
    return std::abs(balance) + static_cast<double>(links.size());
  };
  for (const size_t item : row.items) {
    for (const Link& link : items_[item].ups) {
      const Item& upper = items_[link.other.item];
      const double distance = off_centre(item, upper.downs) + off_centre(link.other.item, items_[item].ups);
      candidates.push_back({{upper.is_bend && items_[item].is_bend ? 0 : 1, distance}, item, link});
    }
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::cost);
  // The place of the upper item, by that of the lower.
  std::map<size_t, size_t> upright;
  for (const auto& [cost, index, link] : candidates) {
    Item& item = items_[index];
    const Item& upper = items_[link.other.item];
    const auto next = upright.lower_bound(item.place);
    if (next != upright.end() && (next->first == item.place || next->second <= upper.place)) continue;
    if (next != upright.begin() && std::prev(next)->second >= upper.place) continue;
    upright.emplace(item.place, upper.place);
    item.column = upper.column;
    item.x = x(link.other) - link.offset;
  }
  for (const size_t index : row.items) {
    if (!upright.contains(items_[index].place)) {
      items_[index].column = columns_.size();
      columns_.emplace_back();
    }
    columns_[items_[index].column].push_back(index);
  }
}

// Halfway between all columns pushed to the left and all pushed to the right.
void Layers::compact() {
  constexpr double kTolerance = 0.01;
  std::vector<double> sums(items_.size());
  for (const int direction : {-1, 1}) {
    const auto shift = [&](const std::vector<size_t>& column, double by) {
      for (const size_t item : column) items_[item].x += direction * by;
    };
    for (const auto& column : columns_) {
      const auto reach = [&](size_t item) { return direction * items_[item].x + items_[item].width / 2; };
      shift(column, -std::ranges::max(std::views::transform(column, reach)));
    }
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (const auto& column : columns_) {
        const double least =
            std::ranges::min(std::views::transform(column, [&](size_t item) { return room(item, direction); }));
        if (least > -kTolerance) continue;
        shift(column, least);
        has_moved = true;
      }
    }
    for (size_t k = 0; k < items_.size(); ++k) sums[k] += items_[k].x;
  }
  for (size_t k = 0; k < items_.size(); ++k) items_[k].x = sums[k] / 2;
}

// Toward the median of what it is linked to, as far as there is room.
void Layers::shift_column(const std::vector<size_t>& column) {
  std::vector<double> pulls;
  double left = std::numeric_limits<double>::infinity();
  double right = left;
  for (const size_t index : column) {
    const Item& item = items_[index];
    left = std::min(left, room(index, -1));
    right = std::min(right, room(index, 1));
    for (const Side side : {&Item::ups, &Item::downs}) {
      for (const Link& link : item.*side) {
        if (items_[link.other.item].column != item.column) pulls.push_back(x(link.other) - link.offset - item.x);
      }
    }
  }
  if (pulls.empty()) return;
  std::ranges::sort(pulls);
  const double wanted = (pulls[(pulls.size() - 1) / 2] + pulls[pulls.size() / 2]) / 2;
  for (const size_t index : column) items_[index].x += std::min(std::max(wanted, -left), right);
}

void Layers::place_rows() {
  double y = 0;
  for (Row& row : rows_) {
    double height = 0;
    double run = 0;
    for (const size_t index : row.items) {
      const Item& item = items_[index];
      height = std::max(height, item.height);
      for (const Link& link : item.downs) run = std::max(run, std::abs(x(link.other) - item.x - link.offset));
    }
    row.top = y;
    row.bottom = y + height;
    // A line that goes far sideways needs room to turn.
    y = row.bottom + std::min(10 + run / 10, 44.0);
  }
}

void Layers::arrange() {
  if (items_.empty()) return;
  order_rows();
  for (const Row& row : rows_) join_into_columns(row);
  compact();
  constexpr int kRounds = 30;
  for (int round = 0; round < kRounds; ++round) {
    for (const auto& column : columns_) shift_column(column);
  }
  double left = std::numeric_limits<double>::max();
  for (const Item& item : items_) left = std::min(left, item.x - item.width / 2);
  for (Item& item : items_) {
    item.x -= left;
    width_ = std::max(width_, item.x + item.width / 2);
  }
  place_rows();
}

}  // namespace regraft::pictures
