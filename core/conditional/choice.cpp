#include "regraft/core/conditional/choice.h"

#include <algorithm>
#include <unordered_set>

#include "regraft/core/error.h"
#include "regraft/core/ops/operands.h"

namespace regraft {
namespace {

bool holds_indices(ElementType type) { return is_integer(type) || type == ElementType::Bool; }

Interval overlap(Interval a, Interval b) { return {std::max(a.min, b.min), std::min(a.max, b.max)}; }

// The operands that every element of the result comes from, if the node only moves or converts integers.
Values sources_of_elements(const Node& node) {
  constexpr std::string_view kMoves[] = {"Cast",     "Expand",  "Flatten", "Gather",  "GatherElements", "GatherND",
                                         "Identity", "Reshape", "Slice",   "Squeeze", "Transpose",      "Unsqueeze"};
  Values sources = node.operands();
  if (node.is("Where") || node.is("Select")) {
    if (!sources.empty()) sources.erase(sources.begin());
  } else {
    sources.resize(std::ranges::contains(kMoves, node.op().text()) ? 1 : 0);
  }
  const auto is_usable = [](const Value* source) { return source && holds_indices(source->element_type()); };
  return std::ranges::all_of(sources, is_usable) ? sources : Values();
}

Interval range_by_facts(const Value& value) {
  if (!holds_indices(value.element_type()) || value.element_type() == ElementType::U64) return {};
  const Dim element = known_dim(&value);
  return overlap(element.is_unknown() ? Interval() : element.range(), range_of(value.element_type()));
}

Interval range_by_op(const Value& value) {
  constexpr int64_t kLargestTable = 1 << 16;
  if (const Tensor* table = value.constant(); table && table->count() > 0 && table->count() <= kLargestTable) {
    const auto [least, most] = std::ranges::minmax(table->to_ints());
    return {least, most};
  }
  const Node* node = value.producer();
  if (node && node->is("Mod")) {
    const bool is_floored = node->attribute<int64_t>("fmod") == 0 || !is_signed_integer(value.element_type());
    if (const auto divisor = known_int(node->operand(1)); divisor > 0 && is_floored) return {0, *divisor - 1};
  }
  if (node && (node->is("ArgMax") || node->is("ArgMin")) && node->operand(0)->shape()) {
    const Shape& shape = *node->operand(0)->shape();
    const int64_t axis = node->attribute<int64_t>("axis");
    if (axis >= -std::ssize(shape) && axis < std::ssize(shape)) {
      return {0, std::max<int64_t>(shape[normalize_axis(axis, shape.size())].range().max, 1) - 1};
    }
  }
  return range_by_facts(value);
}

}  // namespace

bool has_whole_alternatives(const Node& where) {
  const auto& shape = where.output()->shape();
  return shape && where.operand(1)->shape() == shape && where.operand(2)->shape() == shape;
}

bool is_choice(const Node& node) {
  static const Name select = "Select";
  static const Name where = "Where";
  if (node.op() != select && node.op() != where) return false;
  if (node.operand_count() < 2 || node.outputs().size() != 1) return false;
  if (!std::ranges::all_of(node.inputs(), &Use::value)) return false;
  if (node.op() == select) return true;
  return node.operand_count() == 3 && known_count(node.operand(0)) == 1 &&
         (has_whole_alternatives(node) || node.output()->type().fixed_shape());
}

bool has_choice(const Graph& graph) { return std::ranges::any_of(graph.nodes(), is_choice); }

size_t taken_operand(const Node& choice, const Data& index) {
  const auto* tensor = std::get_if<Tensor>(&index);
  require(tensor && holds_indices(tensor->type()), "the index must be an integer or a bool");
  require(tensor->count() == 1, "the index must have one element, not {}", tensor->count());
  const int64_t position = tensor->to_ints()[0];
  if (position < 0 || position >= alternative_count(choice)) {
    const bool has_wrapped = tensor->type() == ElementType::U64;
    fail("index {} is out of range for {} alternatives",
         has_wrapped ? str("{}", static_cast<uint64_t>(position)) : str("{}", position), alternative_count(choice));
  }
  return operand_at(choice, position);
}

Interval index_range(const Value& index) {
  if (!holds_indices(index.element_type())) return {};
  Interval reached{Interval().max, Interval().min};
  // What every type on the way holds.
  Interval kept;
  std::vector<const Value*> pending{&index};
  std::unordered_set<const Value*> seen{&index};
  while (!pending.empty()) {
    const Value& value = *pending.back();
    pending.pop_back();
    kept = overlap(kept, range_of(value.element_type()));
    const Values sources = value.producer() ? sources_of_elements(*value.producer()) : Values();
    for (const Value* source : sources) {
      if (seen.insert(source).second) pending.push_back(source);
    }
    if (!sources.empty()) continue;
    const Interval own = range_by_op(value);
    reached = {std::min(reached.min, own.min), std::max(reached.max, own.max)};
  }
  return kept.contains(reached) ? overlap(reached, range_by_facts(index)) : range_by_facts(index);
}

}  // namespace regraft
