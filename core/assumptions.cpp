#include "regraft/core/assumptions.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <ranges>

#include "regraft/core/error.h"
#include "regraft/core/infer.h"
#include "regraft/core/trim.h"

namespace regraft {
namespace {

// Each named dimension, and the symbol that now stands for it.
class Dimensions {
 public:
  explicit Dimensions(const Graph& graph) {
    for (const GraphInput& input : graph.inputs()) {
      for (const Dim& size : input.value->declared.shape.value_or(Shape())) {
        for (const Symbol& symbol : size.symbols()) symbols_.emplace(symbol.name, symbol);
      }
    }
  }

  void assume(const Assumption& assumption) {
    const Symbol subject = at(assumption.dimension);
    const auto* other = std::get_if<Name>(&assumption.claim);
    Symbol merged = other ? at(*other) : subject;
    const Interval bounds = other ? subject.range : std::get<Interval>(assumption.claim);
    merged.range = {std::max(merged.range.min, bounds.min), std::min(merged.range.max, bounds.max)};
    if (merged.range.min > merged.range.max) {
      throw UsageError(str("no size meets all that is assumed of '{}'", assumption.dimension));
    }
    for (Symbol& symbol : std::views::values(symbols_)) {
      if (symbol == subject || symbol == merged) symbol = merged;
    }
  }

  Dim narrowed(const Dim& size) const {
    return size.substitute([&](const Symbol& symbol) { return Dim(symbols_.at(symbol.name)); });
  }

 private:
  Symbol at(Name name) const {
    if (symbols_.contains(name)) return symbols_.at(name);
    Strings known;
    for (const Name other : std::views::keys(symbols_)) known.push_back(other.text());
    throw UsageError(str("no input has a dimension named '{}'; {}", name,
                         known.empty() ? "none is named" : "the names are " + join(known)));
  }

  std::map<Name, Symbol> symbols_;
};

}  // namespace

Assumption parse_assumption(std::string_view text) {
  const size_t start = std::min(text.size(), text.find_first_of("<>="));
  const size_t end = std::min(text.size(), text.find_first_not_of("<>=", start));
  const std::string_view name = trimmed(text.substr(0, start));
  const std::string_view relation = text.substr(start, end - start);
  const std::string_view other = trimmed(text.substr(end));
  int64_t size = 0;
  const auto parsed = std::from_chars(std::to_address(other.begin()), std::to_address(other.end()), size);
  const bool is_number = parsed.ec == std::errc() && parsed.ptr == std::to_address(other.end());
  if (!name.empty() && !other.empty() && (!is_number || kSizeRange.contains(size))) {
    if (relation == "==" || relation == "=") {
      return is_number ? Assumption{name, Interval{size, size}} : Assumption{name, Name(other)};
    }
    if (is_number && (relation == ">=" || relation == ">")) return {name, Interval{.min = size + (relation == ">")}};
    if (is_number && (relation == "<=" || relation == "<")) return {name, Interval{.max = size - (relation == "<")}};
  }
  throw UsageError(
      str("cannot read the assumption '{}'; write, in quotes, 'batch>=1', 'seq<=512', 'batch==1' or "
          "'query==key'",
          text));
}

Assuming::Assuming(Graph& graph, std::span<const Assumption> assumptions) : graph_(graph) {
  if (assumptions.empty()) return;
  Dimensions dimensions(graph);
  for (const Assumption& assumption : assumptions) dimensions.assume(assumption);
  for (const GraphInput& input : graph.inputs()) {
    Type& type = input.value->declared;
    declared_.push_back(type);
    if (!type.shape) continue;
    for (Dim& size : *type.shape) size = dimensions.narrowed(size);
  }
  infer(graph);
}

Assuming::~Assuming() {
  for (size_t k = 0; k < declared_.size(); ++k) graph_.inputs()[k].value->declared = std::move(declared_[k]);
}

}  // namespace regraft
