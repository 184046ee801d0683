#include "regraft/apps/driver/verify/space.h"

#include <limits>
#include <set>

#include "regraft/core/evaluate.h"
#include "regraft/core/text/spell.h"

namespace regraft::probing {
namespace {

constexpr int64_t kMostRank = 5;
// The kinds of variable that are not numbered by rank and axis.
constexpr int kImageKind = -1;
constexpr int kLengthKind = -2;
constexpr int kRankKind = -3;

}  // namespace

const Type& innermost(const Type& type) {
  const Type* inner = &type;
  while (inner->item) inner = inner->item.get();
  return *inner;
}

std::string Plan::key() const {
  return str("{} {} {}", seed, join(sizes), join(fillings, ";", [](const Filling& one) { return one.key(); }));
}

InputSpace::InputSpace(const Graph& graph, const Feed& feed, std::span<const Type> limits) : seed_(feed.seed) {
  for (const GraphInput& input : graph.inputs()) add_input(input, feed);
  widen_images(graph);
  for (const Input& input : inputs_) {
    const Tensor* given = input.given ? std::get_if<Tensor>(&*input.given) : nullptr;
    if (given) narrow(input, to_shape(given->shape()), true);
    const auto& usual = input.declared->default_value;
    if (given || !usual) continue;
    if (input.rank) variables_[*input.rank].usual = std::ssize(usual->shape());
    for (size_t axis = 0; axis < std::min(usual->rank(), input.shape.size()); ++axis) {
      if (const Symbol* symbol = input.shape[axis].symbol())
        variables_[*variable_for(*symbol)].usual = usual->shape()[axis];
    }
  }
  for (size_t k = 0; k < limits.size(); ++k) {
    if (limits[k].shape) narrow(inputs_[k], *limits[k].shape, false);
  }
}

size_t InputSpace::add_variable(Input& input, const Symbol* symbol, int64_t usual, int kind) {
  // No value has such a serial.
  const Symbol own{.serial = std::numeric_limits<uint32_t>::max() - static_cast<uint32_t>(variables_.size())};
  const Symbol& chosen = symbol ? *symbol : own;
  const auto [entry, is_new] = by_symbol_.try_emplace({chosen.name, chosen.serial, chosen.slot}, variables_.size());
  if (is_new) variables_.push_back({chosen, chosen.range, usual, kind});
  add_once(input.variables, entry->second);
  return entry->second;
}

void InputSpace::add_input(const GraphInput& declared, const Feed& feed) {
  const Value& value = *declared.value;
  by_value_[&value] = inputs_.size();
  Input& input = inputs_.emplace_back(&declared);
  if (const auto given = feed.given.find(value.name); given != feed.given.end()) input.given = given->second;
  input.is_optional = value.type().kind == Type::Kind::Optional;
  const Type& content = input.is_optional ? *value.type().item : value.type();
  if (content.kind == Type::Kind::Sequence) input.length = add_variable(input, nullptr, 3, kLengthKind);
  const Type& type = input.length ? *content.item : content;
  if (type.is_tensor()) input.element = type.element;
  if (!type.shape) {
    input.rank = add_variable(input, nullptr, 2, kRankKind);
    variables_.back().range = {0, kMostRank};
  }
  input.shape = type.shape.value_or(Shape(kMostRank, Dim::unknown()));
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    constexpr int64_t kUsual[] = {2, 3, 5, 4};
    constexpr size_t kKindsPerRank = 64;
    const int64_t usual = kUsual[axis % std::size(kUsual)];
    const auto kind = static_cast<int>(input.shape.size() * kKindsPerRank + axis);
    Dim& size = input.shape[axis];
    if (size.is_unknown()) size = Dim(variables_[add_variable(input, nullptr, usual, kind)].symbol);
    for (const Symbol& symbol : size.symbols()) add_variable(input, &symbol, usual, kind);
  }
  if (!input.given) input.hint = hint_for(value, input.element);
}

void InputSpace::narrow(const Input& input, const Shape& shape, bool must_fit) {
  const auto keep_within = [&](size_t index, const Interval& wanted) {
    Variable& variable = variables_[index];
    const Interval both{std::max(variable.range.min, wanted.min), std::min(variable.range.max, wanted.max)};
    if (both.min <= both.max) variable.range = both;
    require(both.min <= both.max || !must_fit || index == input.rank,
            "input '{}' is given size {} for dimension '{}', which {}", input.declared->value->name, wanted.min,
            Dim(variable.symbol).to_string(),
            variable.is_free() ? "cannot have it" : str("is {} in another input", variable.range.min));
  };
  if (input.rank) keep_within(*input.rank, {std::ssize(shape), std::ssize(shape)});
  for (size_t axis = 0; axis < std::min(shape.size(), input.shape.size()); ++axis) {
    if (const Symbol* symbol = input.shape[axis].symbol()) keep_within(*variable_for(*symbol), shape[axis].range());
  }
}

// A network may well run on three pixels, but then sees little but padding.
void InputSpace::widen_images(const Graph& graph) {
  constexpr int64_t kPixels = 32;
  static const Name windows[] = {"AveragePool", "Conv", "ConvInteger", "LpPool", "MaxPool", "QLinearConv"};
  for_each_node(graph, [&](const Node& node) {
    if (!std::ranges::contains(windows, node.op()) || !node.operand(0) || !node.operand(0)->shape()) return;
    const Shape& shape = *node.operand(0)->shape();
    for (size_t axis = 2; axis < shape.size(); ++axis) {
      for (const Symbol& symbol : shape[axis].symbols()) {
        const auto index = variable_for(symbol);
        if (!index) continue;
        variables_[*index].usual = kPixels;
        variables_[*index].kind = kImageKind;
      }
    }
  });
}

std::optional<size_t> InputSpace::variable_for(const Symbol& symbol) const {
  const auto found = by_symbol_.find({symbol.name, symbol.serial, symbol.slot});
  return found == by_symbol_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<size_t> InputSpace::input_for(const Value* value) const {
  const auto found = by_value_.find(value);
  return found == by_value_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<size_t> InputSpace::representatives(std::span<const size_t> variables, size_t count) const {
  std::vector<size_t> chosen;
  std::vector<size_t> others;
  std::set<int> kinds;
  for (const size_t index : variables) (kinds.insert(variables_[index].kind).second ? chosen : others).push_back(index);
  chosen.append_range(others);
  chosen.resize(std::min(chosen.size(), count));
  return chosen;
}

Plan InputSpace::usual_plan(std::optional<int64_t> size) const {
  Plan plan{.seed = seed_};
  for (const Variable& variable : variables_)
    plan.sizes.push_back(std::clamp(size.value_or(variable.usual), variable.range.min, variable.range.max));
  for (const Input& input : inputs_)
    plan.fillings.push_back(input.declared->default_value ? Filling{Filling::Pattern::Default} : input.hint.usual);
  return plan;
}

Plan InputSpace::resized(Plan plan, std::span<const size_t> variables, int64_t size) const {
  for (const size_t index : variables) {
    if (variables_[index].range.contains(size)) plan.sizes[index] = size;
  }
  return plan;
}

std::optional<int64_t> InputSpace::size_of(const Dim& dim, const Plan& plan) const {
  const auto value_of = [&](const Symbol& symbol) {
    const auto index = variable_for(symbol);
    return index ? std::optional<Dim>(plan.sizes[*index]) : std::nullopt;
  };
  return dim.is_unknown() ? std::nullopt : dim.substitute(value_of).constant();
}

Ints InputSpace::shape_of(size_t input, const Plan& plan) const {
  const Input& chosen = inputs_[input];
  Ints shape;
  for (const Dim& size : chosen.shape) shape.push_back(std::max<int64_t>(size_of(size, plan).value_or(1), 0));
  if (chosen.rank) shape.resize(plan.sizes[*chosen.rank]);
  return shape;
}

double InputSpace::count_elements(const Plan& plan) const {
  double total = 0;
  for (size_t k = 0; k < inputs_.size(); ++k) {
    if (inputs_[k].given || plan.fillings[k].pattern == Filling::Pattern::Default) continue;
    double count = inputs_[k].length ? static_cast<double>(plan.sizes[*inputs_[k].length]) : 1;
    for (const int64_t size : shape_of(k, plan)) count *= static_cast<double>(std::max<int64_t>(size, 1));
    total += count;
  }
  return total;
}

Data InputSpace::make(size_t input, const Plan& plan) const {
  const Input& chosen = inputs_[input];
  if (chosen.given) return *chosen.given;
  Filling filling = plan.fillings[input];
  if (filling.pattern == Filling::Pattern::Absent) return Nothing();
  const Ints shape = shape_of(input, plan);
  const auto& fallback = chosen.declared->default_value;
  const Tensor* usual = fallback && fallback->shape() == shape ? &*fallback : nullptr;
  if (filling.pattern == Filling::Pattern::Default && !usual) filling = chosen.hint.usual;
  if (filling.cap) filling.high = std::min(filling.high, static_cast<double>(size_of(*filling.cap, plan).value_or(1)));

  Dice dice(plan.seed, input);
  const auto draw = [&] { return fill(filling, chosen.element, shape, chosen.hint.words, usual, dice); };
  try {
    if (!chosen.length) return draw();
    Sequence sequence{chosen.element};
    while (std::ssize(sequence.items) < plan.sizes[*chosen.length]) sequence.items.push_back(draw());
    return sequence;
  } catch (const Unsupported&) {
    const Value& value = *chosen.declared->value;
    throw Unsupported(str("input '{}' is {}, which cannot be made up", value.name, spell(value.declared)));
  }
}

}  // namespace regraft::probing
