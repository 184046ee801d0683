#include "regraft/io/pictures/drawing.h"
#include "regraft/io/pictures/legible.h"

namespace regraft::pictures {
namespace {

// Graphviz expands escapes such as \N in both kinds of label.
std::string with_backslashes_doubled(std::string_view text) {
  std::string result;
  for (const char c : text) result.append(c == '\\' ? 2 : 1, c);
  return result;
}

// It also decodes entities in both.
std::string dot_text(std::string_view text) { return with_backslashes_doubled(markup(text)); }

std::string dot_row(std::string_view text, std::string_view color) {
  return str(R"(<TR><TD><FONT POINT-SIZE="9" COLOR="{}">{}</FONT></TD></TR>)", color, dot_text(text));
}

std::string dot_box(const Drawing::Box& box, size_t index) {
  const Look& look = look_of(box.kind);
  const bool is_elided = box.kind == Drawing::Kind::Elided;
  std::string rows =
      is_elided ? dot_row(box.title, "#4a5260") : str("<TR><TD><B>{}</B></TD></TR>", dot_text(box.title));
  for (const std::string& line : box.lines) rows += dot_row(line, "#4a5260");
  if (!box.condition.empty()) rows += dot_row(box.condition, kConditionColor);
  return str(R"(n{} [class="{}", label=<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{}</TABLE>>, tooltip="{}", )"
             R"(style="filled{}{}", color="{}", fillcolor="{}"{}];)",
             index, look.name, rows, join(box.details, "\\n", dot_text), look.is_round ? ",rounded" : "",
             is_elided               ? ",dotted"
             : box.condition.empty() ? ""
                                     : ",dashed",
             box.is_marked           ? kMarkColor
             : box.condition.empty() ? look.stroke
                                     : kConditionColor,
             look.fill, box.is_marked ? ", penwidth=3" : "");
}

void write_dot_group(const Drawing& drawing, size_t index, const std::string& indent, std::string& text) {
  const Drawing::Group& group = drawing.groups[index];
  for (const size_t box : group.boxes) text += indent + dot_box(drawing.boxes[box], box) + "\n";
  for (const Drawing::Kind kind : {Drawing::Kind::InPort, Drawing::Kind::OutPort}) {
    std::string ports;
    for (const size_t box : group.boxes) {
      if (drawing.boxes[box].kind == kind) ports += str(" n{};", box);
    }
    if (!ports.empty()) text += str("{}{{rank=same;{}}}\n", indent, ports);
  }
  for (const size_t inner : group.groups) {
    const Drawing::Group& cluster = drawing.groups[inner];
    const bool is_conditional = !cluster.condition.empty();
    text +=
        str("{0}subgraph cluster_{1} {{\n{0}  graph [label=\"{2}{3}\", style=\"filled,rounded{4}\", color=\"{5}\", "
            "fillcolor=\"{6}0d\", penwidth={7}];\n",
            indent, inner, dot_text(cluster.title), is_conditional ? "  " + dot_text(cluster.condition) : "",
            is_conditional ? ",dashed" : "",
            cluster.is_marked ? kMarkColor
            : is_conditional  ? kConditionColor
                              : kGroupColor,
            kGroupColor, cluster.is_marked ? 3 : 1);
    write_dot_group(drawing, inner, indent + "  ", text);
    // An empty cluster is not drawn.
    if (cluster.boxes.empty() && cluster.groups.empty())
      text += str("{}  e{} [shape=point, style=invis];\n", indent, inner);
    text += indent + "}\n";
  }
}

std::string dot_edge(const Drawing::Edge& edge) {
  // Given from the top, so that it does not turn the body upside down.
  if (edge.is_back) {
    return str(R"(n{} -> n{} [class="back", dir=back, style=dashed, color="{}", weight=0];)", edge.to, edge.from,
               kGroupColor);
  }
  return str(R"(n{} -> n{} [label=" {}"];)", edge.from, edge.to, dot_text(edge.caption()));
}

}  // namespace

std::string to_dot(const Drawing& drawing) {
  std::string text = R"(digraph model {
  graph [fontname="Helvetica", fontsize=11, labeljust=l, nodesep=0.25, ranksep=0.25, pad=0.15, tooltip=" "];
  node [fontname="Helvetica", fontsize=11, shape=box, margin="0.08,0.03", width=0.5, height=0.25];
  edge [fontname="Helvetica", fontsize=9, fontcolor="#4a5260", color="#7b8594", arrowsize=0.6];
)";
  write_dot_group(drawing, 0, "  ", text);
  for (const Drawing::Edge& edge : drawing.edges) text += "  " + dot_edge(edge) + "\n";
  text += "}\n";
  return text;
}

}  // namespace regraft::pictures
