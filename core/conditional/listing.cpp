#include "regraft/core/conditional/listing.h"

#include <algorithm>

#include "regraft/core/conditional/schedule.h"
#include "regraft/core/conditional/tags.h"

namespace regraft {
namespace {

std::string heading_of(const Tag& tag, const References& references) {
  const std::string text = spell(tag, [&](const Value& index) { return references.at(&index); });
  return tag.is_always() || tag.terms.empty() ? text : "when " + text;
}

class ScheduleListing {
 public:
  ScheduleListing(const Model& model, Order order, const PrintOptions& options)
      : order_(order), tags_(*model.graph), references_(references_in_text(model, options)) {
    list(*model.graph, 0);
  }

  std::string text() && { return std::move(text_); }

 private:
  void line(size_t depth, std::string_view text) { text_.append(2 * depth, ' ').append(text) += '\n'; }

  static NodeList without_constants(NodeList nodes) {
    std::erase_if(nodes, [](const Node* node) { return node->is("Constant"); });
    return nodes;
  }

  void list(const Graph& graph, size_t depth) {
    if (order_ == Order::Lazy) {
      const Tag* open = nullptr;
      for (const Node* node : without_constants(lazy_order(graph))) {
        const Tag& tag = tags_.of(*node);
        if (!open || *open != tag) line(depth, heading_of(tag, references_));
        open = &tag;
        list(*node, depth + 1);
      }
      return;
    }
    int number = 0;
    for (const NodeList& stage : eager_stages(graph)) {
      const NodeList nodes = without_constants(stage);
      if (!nodes.empty()) line(depth, str("stage {}", ++number));
      for (const Node* node : nodes) list(*node, depth + 1);
    }
  }

  void list(const Node& node, size_t depth) {
    const auto reference = [&](const Value* value) { return value ? references_.at(value) : "_"; };
    const std::string outputs = join(node.outputs(), ", ", reference);
    line(depth, str("{}{}{}({})", outputs, outputs.empty() ? "" : " = ", spell_name(node.op().text()),
                    join(node.inputs(), ", ", [&](const Use* use) { return reference(use->value()); })));
    for (const auto& body : node.bodies()) {
      line(depth + 1, spell_name(body->role()));
      list(*body, depth + 2);
    }
  }

  Order order_;
  Tags tags_;
  References references_;
  std::string text_;
};

}  // namespace

std::string print_with_tags(const Model& model, const PrintOptions& options, const NodeFilter& shows) {
  const Tags tags(*model.graph);
  if (tags.empty()) return print_model(model, options, {}, shows);
  const References references = references_in_text(model, options);
  return print_model(
      model, options,
      [&](const Node& node) {
        return tags.is_conditional(node) && !node.is("Constant") ? heading_of(tags.of(node), references) : "";
      },
      shows);
}

std::string print_schedule(const Model& model, Order order, const PrintOptions& options) {
  return ScheduleListing(model, order, options).text();
}

}  // namespace regraft
