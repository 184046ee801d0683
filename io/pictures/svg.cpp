#include <algorithm>
#include <cmath>

#include "regraft/io/pictures/drawing.h"
#include "regraft/io/pictures/layout.h"
#include "regraft/io/pictures/legible.h"

namespace regraft::pictures {
namespace {

// Text is set in a font of fixed width, so that its size is known without the font.
constexpr double kColumnsPerEm = 0.605;
constexpr double kTitleSize = 12;
constexpr double kLineSize = 10;
constexpr double kLineHeight = 12;
constexpr double kArrowLength = 5;

double text_width(std::string_view text, double size) {
  return static_cast<double>(columns_of(text)) * size * kColumnsPerEm;
}

Point box_size(const Drawing::Box& box) {
  double width = std::max(text_width(box.title, kTitleSize), text_width(box.condition, kLineSize));
  for (const std::string& line : box.lines) width = std::max(width, text_width(line, kLineSize));
  return {width + 16, 22 + kLineHeight * static_cast<double>(box.lines.size() + !box.condition.empty())};
}

Point title_size(const Drawing::Group& group) {
  return {text_width(group.title, kTitleSize) + text_width(group.condition, kLineSize) + 8, 20};
}

Point label_size(const std::string& label) { return {text_width(label, kLineSize) + 4, kLineHeight}; }

std::string svg_rect(const Frame& frame, int radius) {
  return str(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" rx="{}"/>)", frame.x, frame.y, frame.width,
             frame.height, radius);
}

std::string svg_text(Point place, std::string_view style, std::string_view text) {
  return str(R"(<text class="{}" x="{:.1f}" y="{:.1f}">{}</text>)", style, place.x, place.y, markup(text));
}

template <class Item>
std::string state_classes(const Item& item) {
  return str("{}{}", item.condition.empty() ? "" : " conditional", item.is_marked ? " marked" : "");
}

std::string svg_box(const Drawing::Box& box, const Frame& frame) {
  const Look& look = look_of(box.kind);
  Point place{frame.x + frame.width / 2, frame.y + 15};
  std::string text =
      str(R"(<g class="box {}{}"><title>{}</title>{}{})", look.name, state_classes(box),
          join(box.details, "\n", markup), svg_rect(frame, look.is_round ? 10 : 3), svg_text(place, "head", box.title));
  for (const std::string& line : box.lines) text += svg_text({place.x, place.y += kLineHeight}, "line", line);
  if (!box.condition.empty()) text += svg_text({place.x, place.y + kLineHeight}, "when", box.condition);
  return text + "</g>\n";
}

std::string svg_edge(const Drawing::Edge& edge, std::vector<Point> route) {
  if (edge.is_back) std::ranges::reverse(route);
  const Point tip = route.back();
  const double base = tip.y + (edge.is_back ? kArrowLength : -kArrowLength);
  for (Point& point : route) point.y = edge.is_back ? std::max(point.y, base) : std::min(point.y, base);
  std::string path = str("M{:.1f} {:.1f}", route[0].x, route[0].y);
  const auto is_upright = [&](size_t k) { return k < route.size() && std::abs(route[k - 1].x - route[k].x) < 0.01; };
  for (size_t k = 1; k < route.size(); ++k) {
    if (is_upright(k) && is_upright(k + 1)) continue;
    const Point& from = route[k - 1];
    const Point& to = route[k];
    path += is_upright(k)
                ? str("V{:.1f}", to.y)
                : str("C{0:.1f} {2:.1f} {1:.1f} {2:.1f} {1:.1f} {3:.1f}", from.x, to.x, (from.y + to.y) / 2, to.y);
  }
  return str(R"(<g class="edge{}"><path d="{}"/><path class="tip" d="M{:.1f} {:.1f}l-3 {:.0f}h6z"/>{}</g>)"
             "\n",
             edge.is_back ? " back" : "", path, tip.x, tip.y, base - tip.y,
             edge.operand.empty() ? "" : svg_text({tip.x + 4, tip.y - 2}, "operand", edge.operand));
}

}  // namespace

std::string to_svg(const Drawing& drawing, std::string_view description) {
  const Placement placement = lay_out(drawing, {box_size, title_size, label_size});
  const Frame& whole = placement.groups[0];
  // It shrinks to fit for as long as it can be read, and then scrolls.
  std::string text = str(R"(<svg class="drawing" role="img" aria-label="{0}" viewBox="0 0 {1:.0f} {2:.0f}" )"
                         R"(style="max-width:{1:.0f}px;min-width:{3:.0f}px">)"
                         "\n",
                         markup(description), whole.width, whole.height, whole.width * 0.75);
  std::string titles;
  for (size_t k = 1; k < drawing.groups.size(); ++k) {
    const Drawing::Group& group = drawing.groups[k];
    const Frame& frame = placement.groups[k];
    text += str("<g class=\"group{}\">{}</g>\n", state_classes(group), svg_rect(frame, 8));
    titles += svg_text({frame.x + 8, frame.y + 15}, "head caption", group.title);
    if (!group.condition.empty())
      titles +=
          svg_text({frame.x + 16 + text_width(group.title, kTitleSize), frame.y + 15}, "when caption", group.condition);
  }
  for (size_t k = 0; k < drawing.edges.size(); ++k) text += svg_edge(drawing.edges[k], placement.routes[k]);
  for (const auto& [centre, label] : placement.labels) {
    const Point size = label_size(label);
    text +=
        str("<g class=\"type\">{}{}</g>\n", svg_rect({centre.x - size.x / 2, centre.y - size.y / 2, size.x, size.y}, 3),
            svg_text({centre.x, centre.y + 3}, "line", label));
  }
  for (size_t k = 0; k < drawing.boxes.size(); ++k) text += svg_box(drawing.boxes[k], placement.boxes[k]);
  return text + titles + "</svg>\n";
}

std::string svg_styles() {
  std::string styles =
      str(R"(.drawing {{ display: block; margin: 0 auto; font: {}px ui-monospace, Menlo, Consolas, monospace; }}
.drawing text {{ fill: var(--faint); text-anchor: middle; white-space: pre; }}
.drawing .head {{ fill: var(--ink); font-size: {}px; font-weight: 600; }}
.drawing .operand {{ font-size: 8px; text-anchor: start; }}
.drawing .caption {{ text-anchor: start; }}
.drawing .caption {{ stroke: var(--paper); stroke-width: 4px; stroke-linejoin: round; paint-order: stroke; }}
.drawing .edge {{ color: #8a919c; }}
.drawing .edge path {{ fill: none; stroke: currentColor; }}
.drawing .edge .tip {{ fill: currentColor; stroke: none; }}
.drawing .back {{ color: {}; stroke-dasharray: 5 3; stroke-width: 1.4; }}
.drawing rect {{ stroke: currentColor; fill: currentColor; fill-opacity: .17; }}
.drawing .type rect {{ stroke: none; fill: var(--paper); fill-opacity: .9; }}
.drawing .group rect {{ color: {}; fill-opacity: .04; }}
.drawing .elided rect {{ fill: none; stroke-dasharray: 2 2; }}
.drawing .elided .head {{ fill: var(--faint); font-weight: 400; }}
.drawing .when {{ fill: {}; }}
.drawing .conditional rect {{ stroke: {}; stroke-dasharray: 5 3; }}
.drawing .marked rect {{ stroke-width: 2.5; }}
)",
          kLineSize, kTitleSize, kGroupColor, kGroupColor, kConditionColor, kConditionColor);
  for (const Look& look : kLooks) styles += str(".drawing .{} {{ color: {}; }}\n", look.name, look.stroke);
  return styles;
}

}  // namespace regraft::pictures
