#include <algorithm>
#include <array>

#include "regraft/core/text/utf8.h"
#include "regraft/io/pictures/drawing.h"

namespace regraft::pictures {
namespace {

bool is_alphanumeric(char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// Even in quotes, Mermaid reads HTML, Markdown, formulas, icons, comments and `direction TB`. So whatever is not known
// to be harmless becomes an entity.
std::string mermaid_text(std::string_view text) {
  std::string result;
  for (size_t k = 0; k < text.size();) {
    const auto [code, length] = first_character(text.substr(k));
    const char c = text[k];
    const bool is_inside = k > 0 && k + 1 < text.size();
    const bool is_in_word = is_inside && is_alphanumeric(text[k - 1]) && is_alphanumeric(text[k + 1]);
    const bool is_harmless = is_alphanumeric(c) || std::string_view(",=/?[]").contains(c) || (c == '_' && is_in_word) ||
                             (c == '.' && is_in_word && !result.ends_with("www")) ||
                             (c == ' ' && is_inside && !result.ends_with("direction"));
    result += is_harmless ? std::string(1, c) : str("#{};", static_cast<uint32_t>(code));
    // Some steps come after entities are decoded: a line break, a formula, an icon, and Mermaid's own stand-ins for the
    // ends of an entity.
    const auto starts_here = [&](std::string_view markup) { return text.substr(k).starts_with(markup); };
    if (std::ranges::any_of(std::array{"\\n", "$$", ":fa-", "ﬂ°", "¶ß"}, starts_here)) result += "<wbr>";
    k += length;
  }
  return result;
}

std::string mermaid_box(const Drawing::Box& box, size_t index) {
  std::string label = str("<b>{}</b>", mermaid_text(box.title));
  for (const std::string& line : box.lines) label += "<br>" + mermaid_text(line);
  if (!box.condition.empty()) label += str("<br><i>{}</i>", mermaid_text(box.condition));
  const Look& look = look_of(box.kind);
  return look.is_round ? str(R"(n{}("{}"):::{})", index, label, look.name)
                       : str(R"(n{}["{}"]:::{})", index, label, look.name);
}

template <class Item>
std::string mermaid_classes(const Item& item, std::string_view indent, std::string_view id) {
  return (item.condition.empty() ? "" : str("{}class {} conditional\n", indent, id)) +
         (item.is_marked ? str("{}class {} marked\n", indent, id) : "");
}

void write_mermaid_group(const Drawing& drawing, size_t index, const std::string& indent, std::string& text) {
  const Drawing::Group& group = drawing.groups[index];
  for (const size_t box : group.boxes) {
    text += indent + mermaid_box(drawing.boxes[box], box) + "\n";
    text += mermaid_classes(drawing.boxes[box], indent, str("n{}", box));
  }
  for (const size_t inner : group.groups) {
    const Drawing::Group& body = drawing.groups[inner];
    const std::string title = body.condition.empty() ? body.title : str("{} {}", body.title, body.condition);
    text += str("{}subgraph g{} [\"{}\"]\n", indent, inner, title.empty() ? "_" : mermaid_text(title));
    write_mermaid_group(drawing, inner, indent + "  ", text);
    text += str("{0}end\n{0}class g{1} bodies\n", indent, inner) + mermaid_classes(body, indent, str("g{}", inner));
  }
}

std::string mermaid_edge(const Drawing::Edge& edge) {
  // An edge that closed a cycle would have the body laid out from the middle, and none can have a head at its start
  // only.
  if (edge.is_back) return str(R"(n{} -.-|"↑ next trip"| n{})", edge.to, edge.from);
  const std::string label = edge.caption();
  return str("n{} -->{} n{}", edge.from, label.empty() ? "" : str(R"(|"{}"|)", mermaid_text(label)), edge.to);
}

}  // namespace

std::string to_mermaid(const Drawing& drawing) {
  std::string text = "flowchart TD\n";
  write_mermaid_group(drawing, 0, "  ", text);
  for (const Drawing::Edge& edge : drawing.edges) text += "  " + mermaid_edge(edge) + "\n";
  for (const Look& look : kLooks)
    text += str("  classDef {} fill:{},stroke:{},color:#1c2128\n", look.name, look.fill, look.stroke);
  text += str("  classDef bodies fill:{0}0d,stroke:{0}\n", kGroupColor);
  text += str("  classDef conditional stroke:{},stroke-dasharray:5 3\n", kConditionColor);
  text += str("  classDef marked stroke:{},stroke-width:4px\n", kMarkColor);
  return text;
}

}  // namespace regraft::pictures
