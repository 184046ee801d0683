#include "regraft/io/pictures/layout.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "regraft/io/pictures/layers.h"

namespace regraft::pictures {
namespace {

constexpr double kGroupMargin = 12;

// What an edge leaves or reaches within one group. A gate is where a wire crosses the group's top or bottom.
struct Stop {
  enum class Kind { Box, Group, Entry, Exit };

  Kind kind;
  // For a gate, the wire's.
  size_t index;

  auto operator<=>(const Stop&) const = default;
};

// The part of an edge that lies in one group, from top to bottom.
struct Leg {
  size_t edge;
  Stop from;
  Stop to;
  Layers::End start;
  std::vector<size_t> bends;
  Layers::End end;

  bool has_label() const { return from.kind != Stop::Kind::Entry && to.kind != Stop::Kind::Exit; }
};

// One group. Its boxes are in odd rows, and labels and gates in even ones.
struct Level {
  std::vector<Leg> legs;
  std::map<Stop, size_t> rows;
  std::map<Stop, size_t> items;
  std::vector<std::pair<size_t, std::string>> labels;
  Layers layers;
  Point size;
  // Of the layers, within the group.
  Point margin;
};

class Placer {
 public:
  Placer(const Drawing& drawing, const Ruler& ruler)
      : drawing_(drawing), ruler_(ruler), levels_(drawing.groups.size()) {}

  Placement place() && {
    std::map<std::tuple<size_t, std::string, bool>, size_t> first_edges;
    for (size_t k = 0; k < drawing_.edges.size(); ++k) {
      const Drawing::Edge& edge = drawing_.edges[k];
      wires_.push_back(first_edges.try_emplace({edge.from, edge.label, edge.is_back}, k).first->second);
      split_into_legs(k);
    }
    // A group comes after its parent.
    for (size_t group = levels_.size(); group-- > 0;) arrange(group);
    placement_.boxes.resize(drawing_.boxes.size());
    placement_.groups.resize(levels_.size());
    placement_.routes.resize(drawing_.edges.size());
    emit(0, {});
    for (std::vector<Point>& route : placement_.routes) std::ranges::stable_sort(route, {}, &Point::y);
    return std::move(placement_);
  }

 private:
  void split_into_legs(size_t index) {
    const Drawing::Edge& edge = drawing_.edges[index];
    Stop from{Stop::Kind::Box, edge.is_back ? edge.to : edge.from};
    Stop to{Stop::Kind::Box, edge.is_back ? edge.from : edge.to};
    size_t upper = drawing_.boxes[from.index].group;
    size_t lower = drawing_.boxes[to.index].group;
    while (upper != lower) {
      if (upper > lower) {
        levels_[upper].legs.push_back({index, from, {Stop::Kind::Exit, wires_[index]}});
        from = {Stop::Kind::Group, std::exchange(upper, drawing_.groups[upper].parent)};
      } else {
        levels_[lower].legs.push_back({index, {Stop::Kind::Entry, wires_[index]}, to});
        to = {Stop::Kind::Group, std::exchange(lower, drawing_.groups[lower].parent)};
      }
    }
    levels_[upper].legs.push_back({index, from, to});
  }

  bool is(Stop stop, Drawing::Kind kind) const {
    return stop.kind == Stop::Kind::Box && drawing_.boxes[stop.index].kind == kind;
  }

  // Ports line the top and the bottom. Each other box goes below what it reads.
  void assign_rows(size_t group) {
    Level& level = levels_[group];
    std::map<Stop, size_t>& rows = level.rows;
    for (const size_t box : drawing_.groups[group].boxes) rows[{Stop::Kind::Box, box}];
    for (const size_t inner : drawing_.groups[group].groups) rows[{Stop::Kind::Group, inner}];
    const auto is_top = [&](Stop stop) { return is(stop, Drawing::Kind::InPort); };
    const bool has_top = std::ranges::any_of(std::views::keys(rows), is_top);
    for (auto& [stop, row] : rows) row = has_top && !is_top(stop) ? 3 : 1;
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (const Leg& leg : level.legs) {
        if (!leg.has_label() || rows[leg.to] >= rows[leg.from] + 2) continue;
        rows[leg.to] = rows[leg.from] + 2;
        has_moved = true;
      }
    }
    size_t last = 1;
    for (const auto& [stop, row] : rows) last = std::max(last, is(stop, Drawing::Kind::OutPort) ? row - 2 : row);
    size_t exit = last + 1;
    for (auto& [stop, row] : rows) {
      if (is(stop, Drawing::Kind::OutPort)) exit = (row = last + 2) + 1;
    }
    for (const Leg& leg : level.legs) {
      if (leg.from.kind == Stop::Kind::Entry) rows[leg.from] = 0;
      if (leg.to.kind == Stop::Kind::Exit) rows[leg.to] = exit;
    }
    sink_to_users(level);
  }

  // That shortens the edges of a box with no more of them above than below.
  void sink_to_users(Level& level) const {
    std::map<Stop, std::vector<const Leg*>> below;
    std::map<Stop, size_t> above;
    for (const Leg& leg : level.legs) {
      below[leg.from].push_back(&leg);
      ++above[leg.to];
    }
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (const auto& [stop, legs] : std::views::reverse(below)) {
        if (stop.kind == Stop::Kind::Entry || is(stop, Drawing::Kind::InPort) || above[stop] > legs.size()) continue;
        if (std::ranges::any_of(legs, [&](const Leg* leg) { return is(leg->to, Drawing::Kind::OutPort); })) continue;
        const size_t lowest = std::ranges::min(legs | std::views::transform([&](const Leg* leg) {
                                                 return level.rows[leg->to] - (leg->has_label() ? 2 : 1);
                                               }));
        has_moved |= std::exchange(level.rows[stop], lowest) != lowest;
      }
    }
  }

  Point size_of(Stop stop) const {
    if (stop.kind == Stop::Kind::Box) return ruler_.box(drawing_.boxes[stop.index]);
    return stop.kind == Stop::Kind::Group ? levels_[stop.index].size : Point{};
  }

  // A leg meets a group at the gate of its wire.
  Layers::End end_at(const Level& level, Stop stop, Stop gate) const {
    Layers::End end{level.items.at(stop)};
    if (stop.kind != Stop::Kind::Group) return end;
    const Level& inner = levels_[stop.index];
    end.offset = inner.margin.x + inner.layers.x({inner.items.at(gate)}) - inner.size.x / 2;
    return end;
  }

  // The legs of one wire share their bends, the first of which holds the label.
  void add_legs(Level& level) const {
    std::map<size_t, std::vector<size_t>> bends_by_wire;
    for (Leg& leg : level.legs) {
      const size_t wire = wires_[leg.edge];
      leg.start = end_at(level, leg.from, {Stop::Kind::Exit, wire});
      leg.end = end_at(level, leg.to, {Stop::Kind::Entry, wire});
      const size_t first = level.rows[leg.from] + 1;
      const size_t count = level.rows[leg.to] - first;
      std::vector<size_t>& bends = bends_by_wire[wire];
      while (bends.size() < count) {
        const std::string label = bends.empty() && leg.from.kind != Stop::Kind::Entry ? drawing_.edges[wire].label : "";
        const Point size = label.empty() ? Point{} : ruler_.label(label);
        const size_t bend = level.layers.add(first + bends.size(), size.x, size.y, true);
        if (!label.empty()) level.labels.emplace_back(bend, label);
        level.layers.link(bends.empty() ? leg.start : Layers::End{bends.back()}, {bend});
        bends.push_back(bend);
      }
      leg.bends.assign_range(bends | std::views::take(count));
      level.layers.link(leg.bends.empty() ? leg.start : Layers::End{leg.bends.back()}, leg.end);
    }
  }

  // Edges reach a box side by side, and a back edge meets its port beside the edge that leaves it.
  void spread_ends(Level& level) const {
    std::map<Stop, std::vector<Leg*>> arriving;
    for (Leg& leg : level.legs) {
      if (leg.to.kind == Stop::Kind::Box) arriving[leg.to].push_back(&leg);
      if (!drawing_.edges[leg.edge].is_back) continue;
      const bool goes_left = level.layers.x({leg.bends.front()}) < level.layers.x(leg.start);
      leg.start.offset = size_of(leg.from).x / (goes_left ? -4 : 4);
    }
    for (auto& [stop, legs] : arriving) {
      std::ranges::stable_sort(legs, {}, [&](const Leg* leg) {
        return level.layers.x(leg->bends.empty() ? leg->start : Layers::End{leg->bends.back()});
      });
      const auto count = static_cast<double>(legs.size());
      const double step = std::min(24.0, (size_of(stop).x - 8) / count);
      for (size_t k = 0; k < legs.size(); ++k) legs[k]->end.offset = (static_cast<double>(k) - (count - 1) / 2) * step;
    }
  }

  void arrange(size_t group) {
    Level& level = levels_[group];
    assign_rows(group);
    for (const auto& [stop, row] : level.rows) {
      const Point size = size_of(stop);
      level.items[stop] = level.layers.add(row, size.x, size.y, size.x == 0);
    }
    add_legs(level);
    level.layers.arrange();
    spread_ends(level);
    const Point title = group == 0 ? Point{} : ruler_.title(drawing_.groups[group]);
    level.size = {std::max(level.layers.width(), title.x) + 2 * kGroupMargin,
                  title.y + level.layers.height() + kGroupMargin / 2};
    level.margin = {(level.size.x - level.layers.width()) / 2, title.y};
  }

  void emit(size_t group, Point corner) {
    const Level& level = levels_[group];
    const Layers& layers = level.layers;
    placement_.groups[group] = {corner.x, corner.y, level.size.x, level.size.y};
    const auto at = [&](Layers::End end, double y) {
      return Point{corner.x + level.margin.x + layers.x(end), corner.y + level.margin.y + y};
    };
    for (const auto& [stop, item] : level.items) {
      const Point size = size_of(stop);
      const Point top_left = at({item, -size.x / 2}, layers.top(item));
      if (stop.kind == Stop::Kind::Box) placement_.boxes[stop.index] = {top_left.x, top_left.y, size.x, size.y};
      if (stop.kind == Stop::Kind::Group) emit(stop.index, top_left);
    }
    for (const auto& [item, label] : level.labels)
      placement_.labels.emplace_back(at({item}, layers.middle(item)), label);
    for (const Leg& leg : level.legs) {
      std::vector<Point>& route = placement_.routes[leg.edge];
      route.push_back(at(leg.start, layers.bottom(leg.start.item)));
      route.push_back(at(leg.start, layers.row_bottom(leg.start.item)));
      for (const size_t bend : leg.bends) {
        route.push_back(at({bend}, layers.row_top(bend)));
        route.push_back(at({bend}, layers.row_bottom(bend)));
      }
      route.push_back(at(leg.end, layers.row_top(leg.end.item)));
      route.push_back(at(leg.end, layers.top(leg.end.item)));
    }
  }

  const Drawing& drawing_;
  const Ruler& ruler_;
  std::vector<Level> levels_;
  // For each edge, the first that carries the same value from the same box.
  std::vector<size_t> wires_;
  Placement placement_;
};

}  // namespace

Placement lay_out(const Drawing& drawing, const Ruler& ruler) { return Placer(drawing, ruler).place(); }

}  // namespace regraft::pictures
