#pragma once

#include <functional>
#include <string>
#include <vector>

#include "regraft/io/pictures/drawing.h"

namespace regraft::pictures {

struct Point {
  double x = 0;
  double y = 0;
};

struct Frame {
  double x = 0;
  double y = 0;
  double width = 0;
  double height = 0;
};

// Where a drawing's parts go. The lists follow the drawing's.
struct Placement {
  std::vector<Frame> boxes;
  std::vector<Frame> groups;
  // From top to bottom, so a back edge's starts at its head.
  std::vector<std::vector<Point>> routes;
  // Centres. Edges that carry one value share a label.
  std::vector<std::pair<Point, std::string>> labels;
};

// The room that each part needs.
struct Ruler {
  std::function<Point(const Drawing::Box&)> box;
  std::function<Point(const Drawing::Group&)> title;
  std::function<Point(const std::string&)> label;
};

// In layers from top to bottom, after Sugiyama. A group is laid out first, and is then one large box in its parent.
Placement lay_out(const Drawing& drawing, const Ruler& ruler);

}  // namespace regraft::pictures
