#include "regraft/io/pictures/drawing.h"

#include <algorithm>
#include <ranges>

#include "regraft/core/conditional/choice.h"
#include "regraft/core/op.h"
#include "regraft/core/text/comments.h"
#include "regraft/io/pictures/legible.h"

namespace regraft::pictures {
namespace {

using Kind = Drawing::Kind;

constexpr size_t kLineColumns = 36;
constexpr size_t kTypeColumns = 44;
constexpr size_t kDetailColumns = 400;
constexpr size_t kMaxLines = 6;
constexpr size_t kMaxDetails = 24;
// In a part of a graph, the most edges between one box and what is not shown, or one other box.
constexpr size_t kMaxSpareEdges = 8;

Kind kind_of(const Node& node) {
  const OpDefinition* definition = find_op(node.op());
  if (is_choice(node)) return Kind::Choice;
  if (!node.outputs().empty() && node.output()->facts.contents) return Kind::Sizes;
  if (definition && definition->cost) return Kind::Layer;
  return definition && definition->is_elementwise ? Kind::Elementwise : Kind::Op;
}

// Itself, or through invariant ports.
bool is_constant(const Value& value) {
  const bool is_source = value.produced_by("Constant") || (value.port() && value.port()->role() == Role::Invariant);
  return is_source && value.constant();
}

// An alternative goes by the index that picks it.
std::string operand_label(const Node& node, size_t position) {
  if (!node.is("Select")) return std::to_string(position);
  return position == 0 ? "index" : str("={}", position - 1);
}

void add_detail(Drawing::Box& box, std::string_view text) {
  if (!text.empty() && box.details.size() < kMaxDetails) box.details.push_back(clipped(text, kDetailColumns));
}

void add_line(Drawing::Box& box, std::string_view text) {
  if (text.empty()) return;
  add_detail(box, text);
  if (box.lines.size() < kMaxLines) {
    box.lines.push_back(clipped(text, kLineColumns));
  } else {
    box.lines.back() = "…";
  }
}

class Artist {
 public:
  Artist(const View& view, const Tags& tags, const PrintOptions& options)
      : view_(view), tags_(tags), options_(options) {}

  Drawing draw() && {
    draw_graph(view_.graph(), 0);
    if (!view_.is_whole()) draw_hidden_uses();
    return std::move(drawing_);
  }

 private:
  // The reference lasts until the next box is added.
  Drawing::Box& box(size_t index) { return drawing_.boxes[index]; }

  size_t add_box(size_t group, Kind kind, std::string_view title, std::string_view line = {}) {
    const size_t index = drawing_.boxes.size();
    drawing_.groups[group].boxes.push_back(index);
    drawing_.boxes.push_back(
        {.kind = kind, .title = title.empty() ? "_" : clipped(title, kLineColumns), .group = group});
    add_detail(box(index), title);
    add_line(box(index), line);
    return index;
  }

  size_t add_group(size_t parent, std::string title) {
    drawing_.groups[parent].groups.push_back(drawing_.groups.size());
    drawing_.groups.push_back({.title = std::move(title), .parent = parent});
    return drawing_.groups.size() - 1;
  }

  void define(const Value& value, size_t index) {
    sources_.emplace(&value, index);
    if (view_.is_whole()) return;
    box(index).is_marked |= view_.is_marked(&value);
    if (box(index).kind != Kind::Elided && box(index).kind != Kind::Constant) defined_.push_back(&value);
  }

  std::string spell_constant(const Value& value) const {
    const Tensor& tensor = *value.constant();
    return tensor.count() <= options_.max_elements ? spell(tensor) : spell(value.type());
  }

  // An input, a constant or what is not shown gets its box once something reads it.
  size_t source_of(const Value& value) {
    if (const auto found = sources_.find(&value); found != sources_.end()) return found->second;
    const size_t group = groups_.at(&value.graph());
    size_t index = 0;
    if (is_constant(value)) {
      index = add_box(group, Kind::Constant, "Constant", value.name);
      add_line(box(index), spell_constant(value));
      box(index).is_marked = value.producer() && view_.is_marked(value.producer());
    } else if (value.producer()) {
      index = add_box(group, Kind::Elided, "… " + value.producer()->op().text(), value.name);
    } else if (value.port()) {
      index = add_box(group, Kind::Elided, str("… {}", name_of(value.port()->role())), value.name);
    } else {
      index = add_box(group, Kind::Input, value.name);
    }
    define(value, index);
    return index;
  }

  Drawing::Edge& connect(const Use& use, size_t to) {
    const Value& value = *use.value();
    if (!view_.is_whole()) drawn_.insert(&use);
    const size_t from = source_of(value);
    return drawing_.edges.emplace_back(from, to, label_of(value));
  }

  std::string label_of(const Value& value) const {
    const bool is_typed = options_.types && value.type().kind != Type::Kind::Unknown;
    const std::string type = is_typed ? clipped(spell(value.type()), kTypeColumns) : "";
    const auto position = output_positions_.find(&value);
    return position == output_positions_.end() ? type : str("#{} {}", position->second, type);
  }

  // A constant is a line in the box that reads it.
  bool is_line(const Value& value) const { return is_constant(value) && !sources_.contains(&value); }

  void draw_operands(const Node& node, size_t to) {
    const OpDefinition* definition = find_op(node.op());
    const size_t first_edge = drawing_.edges.size();
    std::unordered_set<size_t> met;
    size_t spare = 0;
    for (size_t k = 0; k < node.operand_count(); ++k) {
      const Value* operand = node.operand(k);
      if (!operand) continue;
      if (is_line(*operand)) {
        add_line(box(to), str("{}: {}", operand_label(node, k), spell_constant(*operand)));
        continue;
      }
      const bool is_spare =
          !view_.is_whole() && (!sources_.contains(operand) || !met.insert(sources_.at(operand)).second);
      if (is_spare && ++spare > kMaxSpareEdges) {
        drawn_.insert(node.inputs()[k]);
      } else {
        connect(*node.inputs()[k], to).operand = operand_label(node, k);
      }
    }
    if (drawing_.edges.size() < first_edge + 2 || (definition && definition->is_commutative)) {
      for (Drawing::Edge& edge : std::span(drawing_.edges).subspan(first_edge)) edge.operand.clear();
    }
    if (spare <= kMaxSpareEdges) return;
    const size_t rest = add_box(groups_.at(&node.graph()), Kind::Elided, str("… {} more", spare - kMaxSpareEdges));
    drawing_.edges.push_back({rest, to});
  }

  size_t draw_op(const Node& node, size_t index) {
    for (const std::string& attribute : spell_attributes(node, options_.max_elements)) add_line(box(index), attribute);
    draw_operands(node, index);
    for (const auto [position, output] : std::views::enumerate(node.outputs())) {
      if (output->port()) continue;
      if (node.outputs().size() > 1) output_positions_.emplace(output, position);
      define(*output, index);
      if (!output->name.empty()) add_detail(box(index), "→ " + output->name);
    }
    if (options_.metadata) {
      for (const auto& [key, text] : node.metadata) add_detail(box(index), str("{}: {}", key, text));
    }
    return index;
  }

  size_t add_port_box(const Port& port, size_t group, Kind kind, std::string_view role, const Value& value) {
    const size_t index = add_box(group, kind, role, value.name);
    if (has_axis(port.role())) add_line(box(index), str("axis={}{}", port.axis(), port.reverse() ? ", reverse" : ""));
    return index;
  }

  void draw_input_port(const Port& port, size_t group) {
    const size_t index = add_port_box(port, group, Kind::InPort, name_of(port.role()), *port.parameter());
    if (port.input() && is_line(*port.input())) {
      add_line(box(index), spell_constant(*port.input()));
    } else if (port.input()) {
      connect(*port.input_use(), index);
    }
    for (const Value* parameter : port.parameters()) define(*parameter, index);
  }

  void draw_output_port(const Port& port, size_t group) {
    const Value* parameter = port.parameter();
    const std::string_view role = parameter ? "next" : port.role() == Role::Branch ? "result" : name_of(port.role());
    const size_t index = add_port_box(port, group, Kind::OutPort, role, parameter ? *parameter : *port.output());
    for (const Use* result : port.result_uses()) {
      if (port.role() != Role::Branch || result->value()->producer()) {
        connect(*result, index);
        continue;
      }
      // An edge from port to port would not show which branch it stands for.
      const size_t passage = add_box(groups_.at(&result->graph()), Kind::Op, "as it is");
      connect(*result, passage);
      drawing_.edges.push_back({passage, index, label_of(*result->value())});
    }
    if (parameter) drawing_.edges.push_back({.from = index, .to = sources_.at(parameter), .is_back = true});
    if (port.output()) define(*port.output(), index);
  }

  std::string condition_of(const Node& node) const {
    if (!tags_.is_conditional(node)) return {};
    const Tag& tag = tags_.of(node);
    return (tag.terms.empty() ? "" : "when ") + spell(tag);
  }

  std::string share_shown(const Graph& body) const {
    if (view_.is_whole()) return {};
    const auto is_op = [](const Node& node) { return !node.is("Constant"); };
    const auto all = std::ranges::count_if(body.nodes(), is_op);
    const auto shown = std::ranges::count_if(view_.nodes_in(body), [&](const Node* node) { return is_op(*node); });
    return shown == all ? "" : str(" ({} of {} nodes)", shown, all);
  }

  void draw_with_bodies(const Node& node, size_t parent) {
    const bool is_loop = node.is("Loop");
    const size_t group =
        add_group(parent, str("{} {}{}", clipped(node.op().text(), kLineColumns),
                              clipped(shown_name(node), kLineColumns), is_loop ? share_shown(node.body()) : ""));
    drawing_.groups[group].condition = clipped(condition_of(node), kTypeColumns);
    drawing_.groups[group].is_marked = view_.is_marked(&node);
    if (!is_loop || node.operand(0)) {
      draw_op(node, add_box(group, Kind::InPort, is_loop ? "count" : node.is("If") ? "condition" : node.op().text()));
    }
    for (const Port* port : node.ports()) {
      if (view_.shows(*port) && has_parameter(port->role())) draw_input_port(*port, group);
    }
    for (const auto& body : node.bodies()) {
      draw_graph(*body, is_loop ? group : add_group(group, clipped(body->role(), kLineColumns) + share_shown(*body)));
    }
    for (const Port* port : node.ports()) {
      if (view_.shows(*port) && has_result(port->role())) draw_output_port(*port, group);
    }
  }

  void draw_node(const Node& node, size_t group) {
    if (!node.bodies().empty()) return draw_with_bodies(node, group);
    if (node.is("Constant")) {
      if (!node.is_used() || view_.is_marked(&node)) source_of(*node.output());
      return;
    }
    const size_t index = draw_op(node, add_box(group, kind_of(node), node.op().text(), shown_name(node)));
    box(index).is_marked |= view_.is_marked(&node);
    const std::string condition = condition_of(node);
    box(index).condition = clipped(condition, kTypeColumns);
    add_detail(box(index), condition);
  }

  void draw_graph(const Graph& graph, size_t group) {
    groups_[&graph] = group;
    for (const GraphInput& input : graph.inputs()) {
      if (view_.shows(input)) source_of(*input.value);
    }
    for (const Node* node : view_.nodes_in(graph)) draw_node(*node, group);
    std::unordered_map<size_t, size_t> output_counts;
    for (const GraphOutput& output : graph.outputs()) {
      const auto source = sources_.find(output.value());
      const bool is_near = source != sources_.end() && box(source->second).kind != Kind::Elided;
      if (view_.is_whole() || (is_near && ++output_counts[source->second] <= kMaxSpareEdges))
        connect(*output.use, add_box(group, Kind::Output, output.name));
    }
  }

  void draw_hidden_uses() {
    std::unordered_map<size_t, size_t> stub_counts;
    for (const Value* value : defined_) {
      size_t count = 0;
      const Use* hidden = nullptr;
      for (const Use& use : value->uses()) {
        if (drawn_.contains(&use)) continue;
        ++count;
        hidden = &use;
      }
      if (!hidden) continue;
      const size_t source = sources_.at(value);
      if (const size_t earlier = stub_counts[source]++; earlier >= kMaxSpareEdges) {
        // A box's values are defined in a row, so the last stub is its own.
        drawing_.boxes.back() = {.kind = Kind::Elided,
                                 .title = str("… {} more", earlier - kMaxSpareEdges + 2),
                                 .group = drawing_.boxes.back().group};
        drawing_.edges.back().label.clear();
        continue;
      }
      const Node* user = count == 1 ? hidden->user() : nullptr;
      const std::string title = user ? user->op().text() : count == 1 ? "result" : str("{} uses", count);
      const size_t stub =
          add_box(groups_.at(&value->graph()), Kind::Elided, "… " + title, user ? shown_name(*user) : "");
      drawing_.edges.push_back({source, stub, label_of(*value)});
    }
  }

  const View& view_;
  const Tags& tags_;
  const PrintOptions& options_;
  Drawing drawing_;
  std::unordered_map<const Value*, size_t> sources_;
  // For the outputs of nodes that have several.
  std::unordered_map<const Value*, int64_t> output_positions_;
  std::unordered_map<const Graph*, size_t> groups_;
  // These two are kept only for a part of a graph.
  std::vector<const Value*> defined_;
  std::unordered_set<const Use*> drawn_;
};

}  // namespace

const std::string& shown_name(const Node& node) {
  const auto named = std::ranges::find_if(node.outputs(), [](const Value* output) { return !output->name.empty(); });
  return node.name.empty() && named != node.outputs().end() ? (*named)->name : node.name;
}

Drawing draw(const View& view, const Tags& tags, const PrintOptions& options) {
  return Artist(view, tags, options).draw();
}

}  // namespace regraft::pictures
