#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "regraft/core/conditional/tags.h"
#include "regraft/core/text/text.h"
#include "regraft/io/pictures/view.h"

// What a picture holds, whatever its format. All text is legible, and escaped for no format.
namespace regraft::pictures {

struct Drawing {
  enum class Kind { Input, Output, Constant, Layer, Elementwise, Sizes, Choice, Op, InPort, OutPort, Elided };

  struct Box {
    Kind kind = Kind::Op;
    std::string title;
    Strings lines;
    // What the lines leave out or cut short.
    Strings details;
    // When the node is needed. Empty for always.
    std::string condition;
    bool is_marked = false;
    size_t group = 0;
  };

  // A node with bodies, or one of several bodies.
  struct Group {
    std::string title;
    std::string condition;
    bool is_marked = false;
    size_t parent = 0;
    std::vector<size_t> boxes;
    std::vector<size_t> groups;
  };

  struct Edge {
    size_t from = 0;
    size_t to = 0;
    std::string label;
    // Its position, where that matters and there are several.
    std::string operand;
    // To the next trip. The other edges make no cycle.
    bool is_back = false;

    std::string caption() const { return operand.empty() ? label : str("{}: {}", operand, label); }
  };

  std::vector<Box> boxes;
  // The first is the whole drawing.
  std::vector<Group> groups{1};
  std::vector<Edge> edges;
};

// The node's own, or else an output's.
const std::string& shown_name(const Node& node);

Drawing draw(const View& view, const Tags& tags, const PrintOptions& options);

// How each kind of box looks, in the order of the kinds.
struct Look {
  std::string_view name;
  std::string_view stroke;
  // For a light background.
  std::string_view fill;
  bool is_round = false;
};

inline constexpr Look kLooks[] = {
    {"input", "#2f9e62", "#dff3e7", true},  {"output", "#2f9e62", "#b9e6cb", true},
    {"constant", "#8a919c", "#ffffff"},     {"layer", "#3b76d1", "#d9e7fb"},
    {"elementwise", "#d08a1d", "#fdf0d9"},  {"sizes", "#2a9aa8", "#e0f4f6"},
    {"choice", "#d1477a", "#fbdfea"},       {"op", "#7b8594", "#edeff3"},
    {"inport", "#8a5fd0", "#ebe2fa", true}, {"outport", "#8a5fd0", "#dccdf6", true},
    {"elided", "#b4bac4", "#ffffff"},
};
inline constexpr std::string_view kGroupColor = "#8a5fd0";
inline constexpr std::string_view kConditionColor = "#d1477a";
inline constexpr std::string_view kMarkColor = "#e0452c";

inline const Look& look_of(Drawing::Kind kind) { return kLooks[static_cast<size_t>(kind)]; }

// For Graphviz.
std::string to_dot(const Drawing& drawing);
std::string to_mermaid(const Drawing& drawing);
// An element for an HTML page that has svg_styles(). It is laid out here, which suits a few hundred boxes.
std::string to_svg(const Drawing& drawing, std::string_view description);
// They take their colours from --ink, --faint and --paper.
std::string svg_styles();

}  // namespace regraft::pictures
