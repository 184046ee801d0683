#include "regraft/patterns/diff.h"

#include <algorithm>
#include <array>
#include <map>

#include "regraft/core/text/spell.h"
#include "regraft/patterns/pairing.h"

namespace regraft {
namespace {

const std::string& name_of(const GraphInput& input) { return input.value->name; }
const std::string& name_of(const GraphOutput& output) { return output.name; }

// Reports the names that only one side has, or a change of order, and calls `compare` for the others.
template <class Item, class Compare>
void compare_by_name(std::string_view noun, std::span<const Item> a, std::span<const Item> b, Strings& lines,
                     const Compare& compare) {
  const auto name = [](const Item& item) -> const std::string& { return name_of(item); };
  std::multimap<std::string_view, const Item*> open;
  for (const Item& item : b) open.emplace(name(item), &item);
  for (const Item& item : a) {
    const auto partner = open.lower_bound(name(item));
    if (partner == open.end() || partner->first != name(item)) {
      lines.push_back(str("{} '{}' is only in the first", noun, name(item)));
    } else {
      compare(str("{} '{}'", noun, name(item)), item, *open.extract(partner).mapped());
    }
  }
  for (const auto& [only, item] : open) lines.push_back(str("{} '{}' is only in the second", noun, only));
  if (open.empty() && a.size() == b.size() && !std::ranges::equal(a, b, {}, name, name)) {
    lines.push_back(contrast(str("the order of {}s", noun), join(a, ", ", name), join(b, ", ", name)));
  }
}

void compare_types(const std::string& what, const Type& a, const Type& b, Strings& lines) {
  if (!agree(a, b)) lines.push_back(contrast(what, spell(a), spell(b)));
}

void compare_defaults(const std::string& what, const GraphInput& a, const GraphInput& b, Strings& lines) {
  if (a.default_value == b.default_value) return;
  lines.push_back(a.default_value && b.default_value
                      ? contrast(str("the default of {}", what), *a.default_value, *b.default_value)
                      : str("{} has a default only in the {}", what, a.default_value ? "first" : "second"));
}

void compare_op_counts(const Graph& a, const Graph& b, Strings& lines) {
  std::map<Name, std::array<int64_t, 2>> counts;
  for_each_node(a, [&](const Node& node) { ++counts[node.op()][0]; });
  for_each_node(b, [&](const Node& node) { ++counts[node.op()][1]; });
  counts.erase("Constant");
  for (const auto& [op, count] : counts) {
    if (count[0] != count[1]) lines.push_back(str("{}: {} in the first, {} in the second", op, count[0], count[1]));
  }
}

}  // namespace

Strings differences(const Model& a, const Model& b, const DiffOptions& options) {
  Strings lines;
  Pairing pairing({.ignore_constant_placement = options.ignore_constant_placement});
  compare_by_name("input", a.graph->inputs(), b.graph->inputs(), lines,
                  [&](const std::string& what, const GraphInput& first, const GraphInput& second) {
                    compare_types(what, first.value->declared, second.value->declared, lines);
                    compare_defaults(what, first, second, lines);
                    pairing.link(first.value, second.value);
                  });
  size_t paired_outputs = 0;
  compare_by_name("output", a.graph->outputs(), b.graph->outputs(), lines,
                  [&](const std::string& what, const GraphOutput& first, const GraphOutput& second) {
                    compare_types(what, first.declared, second.declared, lines);
                    pairing.pair(first.value(), second.value(), what);
                    ++paired_outputs;
                  });
  const bool are_outputs_paired = paired_outputs == std::max(a.graph->outputs().size(), b.graph->outputs().size());
  // Past a difference, nodes stay unpaired though they are used.
  if (are_outputs_paired && pairing.faults().empty()) pair_leftovers(pairing, a.graph.get(), b.graph.get());
  compare_op_counts(*a.graph, *b.graph, lines);

  constexpr size_t kFaultsShown = 10;
  const Strings& faults = pairing.faults();
  lines.append_range(std::span(faults).first(std::min(faults.size(), kFaultsShown)));
  if (faults.size() > kFaultsShown) lines.push_back(str("and {} more", faults.size() - kFaultsShown));
  return lines;
}

bool same_bodies(const Node& a, const Node& b) {
  if (a.bodies().empty() && b.bodies().empty()) return true;
  Pairing pairing({.ports_by_position = true});
  pairing.pair_bodies(a, b);
  if (pairing.faults().empty()) pair_leftovers(pairing, nullptr, nullptr);
  return pairing.faults().empty();
}

}  // namespace regraft
