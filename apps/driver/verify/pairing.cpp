#include "regraft/apps/driver/verify/pairing.h"

#include <map>
#include <ranges>

#include "regraft/apps/driver/verify/space.h"
#include "regraft/core/text/spell.h"
#include "regraft/io/annotations.h"

namespace regraft::probing {
namespace {

struct Terminal {
  // Its own comes first.
  Strings names;
  Type type;
  // It can do without a partner, and gets one only by name.
  bool has_default = false;
};

Terminal terminal_of(const std::string& name, const Metadata& metadata, const Value& value, bool has_default) {
  Terminal terminal{{name}, value.type(), has_default};
  terminal.names.append_range(other_names(metadata));
  return terminal;
}

std::vector<Terminal> input_terminals(const Graph& graph) {
  std::vector<Terminal> all;
  for (const auto& [value, usual] : graph.inputs())
    all.push_back(terminal_of(value->name, value->metadata, *value, usual.has_value()));
  return all;
}

std::vector<Terminal> output_terminals(const Graph& graph) {
  std::vector<Terminal> all;
  for (const GraphOutput& output : graph.outputs())
    all.push_back(terminal_of(output.name, output.metadata, *output.value(), false));
  return all;
}

std::vector<std::optional<size_t>> pair_up(const std::vector<Terminal>& first, const std::vector<Terminal>& second) {
  std::vector<std::optional<size_t>> partners(first.size());
  std::vector<bool> is_taken(second.size());
  const auto link = [&](size_t one, size_t other) {
    if (partners[one] || is_taken[other]) return;
    partners[one] = other;
    is_taken[other] = true;
  };
  for (const size_t depth : {size_t{1}, std::numeric_limits<size_t>::max() / 2}) {
    std::multimap<std::string, size_t> by_name;
    for (size_t k = 0; k < second.size(); ++k) {
      for (const std::string& name : second[k].names | std::views::take(depth)) by_name.emplace(name, k);
    }
    for (size_t k = 0; k < first.size(); ++k) {
      for (const std::string& name : first[k].names | std::views::take(depth)) {
        for (auto [entry, end] = by_name.equal_range(name); entry != end; ++entry) link(k, entry->second);
      }
    }
  }
  std::vector<size_t> ours;
  std::vector<size_t> theirs;
  for (size_t k = 0; k < first.size(); ++k) {
    if (!partners[k] && !first[k].has_default) ours.push_back(k);
  }
  for (size_t k = 0; k < second.size(); ++k) {
    if (!is_taken[k] && !second[k].has_default) theirs.push_back(k);
  }
  // Where the numbers differ, only the types can tell.
  for (size_t k = 0; k < ours.size(); ++k) {
    if (ours.size() == theirs.size()) link(ours[k], theirs[k]);
    for (size_t other = 0; other < theirs.size() && !partners[ours[k]]; ++other) {
      if (!contradict(first[ours[k]].type, second[theirs[other]].type)) link(ours[k], theirs[other]);
    }
  }
  return partners;
}

// Checks values against the types of one graph's inputs.
class Fitter {
 public:
  std::optional<Data> fit(const Data& data, const Type& type) {
    const bool is_optional = type.kind == Type::Kind::Optional;
    if (std::holds_alternative<Nothing>(data)) return is_optional ? std::optional(data) : std::nullopt;
    if (is_optional) return fit(data, *type.item);
    if (const auto* tensor = std::get_if<Tensor>(&data)) return fit_tensor(*tensor, type);
    if (type.kind != Type::Kind::Sequence) return std::nullopt;
    Sequence sequence{type.item->element};
    for (const Tensor& item : std::get<Sequence>(data).items) {
      const auto fitted = fit_tensor(item, *type.item);
      if (!fitted) return std::nullopt;
      sequence.items.push_back(*fitted);
    }
    return sequence;
  }

 private:
  std::optional<Tensor> fit_tensor(const Tensor& tensor, const Type& type) {
    if (type.item || type.rank().value_or(tensor.rank()) != tensor.rank()) return std::nullopt;
    for (size_t axis = 0; axis < type.rank().value_or(0); ++axis) {
      const Dim& dim = (*type.shape)[axis];
      const int64_t size = tensor.shape()[axis];
      if (!dim.is_unknown() && !dim.range().contains(size)) return std::nullopt;
      const Name name = dim.symbol() ? dim.symbol()->name : Name();
      if (!name.empty() && sizes_.try_emplace(name, size).first->second != size) return std::nullopt;
    }
    if (tensor.type() == type.element || !is_known(type.element)) return tensor;
    if (tensor.type() == ElementType::String || type.element == ElementType::String) return std::nullopt;
    const std::vector<double> numbers = tensor.to_doubles();
    const Tensor converted = Tensor::from_doubles(type.element, tensor.shape(), numbers);
    // Floats are rounded, but an integer that changes is another input.
    return is_float(type.element) || converted.to_doubles() == numbers ? std::optional(converted) : std::nullopt;
  }

  std::map<Name, int64_t> sizes_;
};

bool is_narrower(const Type& first, const Type& second) {
  if (!first.shape || first.rank() != second.rank()) return false;
  const auto holds = [](const Dim& theirs, const Dim& ours) { return theirs.range().contains(ours.range()); };
  return !std::ranges::equal(*second.shape, *first.shape, holds);
}

void add_remarks(std::string_view noun, const std::vector<Terminal>& first, const std::vector<Terminal>& second,
                 std::span<const std::optional<size_t>> partners, Strings& remarks) {
  for (size_t k = 0; k < first.size(); ++k) {
    const std::string& name = first[k].names[0];
    if (!partners[k]) {
      if (noun == "input" && !first[k].has_default)
        remarks.push_back(str("the result has no input '{0}'; if it holds a value for it, give {0}=VALUE", name));
      continue;
    }
    const Terminal& other = second[*partners[k]];
    if (std::ranges::find_first_of(first[k].names, other.names) == first[k].names.end())
      remarks.push_back(str("{} '{}' is taken to be '{}' in the result", noun, name, other.names[0]));
    const ElementType ours = innermost(first[k].type).element;
    const ElementType theirs = innermost(other.type).element;
    if (ours != theirs && is_known(ours) && is_known(theirs))
      remarks.push_back(str("{} '{}' is {} in the result, not {}", noun, name, name_of(theirs), name_of(ours)));
    if (noun == "input" && is_narrower(first[k].type, other.type))
      remarks.push_back(str("the result takes '{}' only as {}, so no other sizes are tried", name, spell(other.type)));
  }
}

}  // namespace

Pairing::Pairing(const Graph& first, const Graph& second)
    : first_(first),
      second_(second),
      inputs_(pair_up(input_terminals(first), input_terminals(second))),
      outputs_(pair_up(output_terminals(first), output_terminals(second))) {}

std::optional<std::vector<Data>> Pairing::pass_on(std::span<const Data> inputs) const {
  if (unfed()) return std::nullopt;
  std::vector<Data> passed;
  for (const GraphInput& input : second_.inputs())
    passed.push_back(input.default_value ? Data(*input.default_value) : Data());
  Fitter fitter;
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (!inputs_[k]) continue;
    const GraphInput& partner = second_.inputs()[*inputs_[k]];
    const auto& usual = first_.inputs()[k].default_value;
    const auto* tensor = std::get_if<Tensor>(&inputs[k]);
    if (partner.default_value && usual && tensor && tensor->storage() == usual->storage()) continue;
    const auto fitted = fitter.fit(inputs[k], partner.value->type());
    if (!fitted) return std::nullopt;
    passed[*inputs_[k]] = *fitted;
  }
  return passed;
}

const Value* Pairing::unfed() const {
  std::vector<bool> is_fed(second_.inputs().size());
  for (const auto& partner : inputs_) {
    if (partner) is_fed[*partner] = true;
  }
  for (size_t k = 0; k < is_fed.size(); ++k) {
    if (!is_fed[k] && !second_.inputs()[k].default_value) return second_.inputs()[k].value;
  }
  return nullptr;
}

Strings Pairing::remarks() const {
  Strings remarks;
  add_remarks("input", input_terminals(first_), input_terminals(second_), inputs_, remarks);
  add_remarks("output", output_terminals(first_), output_terminals(second_), outputs_, remarks);
  return remarks;
}

}  // namespace regraft::probing
