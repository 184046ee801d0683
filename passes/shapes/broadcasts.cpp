// A tensor is widened as late as possible, and not at all where its reader broadcasts anyway.
#include "regraft/core/op.h"
#include "regraft/core/ops/operands.h"
#include "regraft/passes/nodes.h"
#include "regraft/passes/shapes/elements.h"
#include "regraft/passes/shapes/family.h"
#include "regraft/passes/shapes/reshaping.h"

namespace regraft::passes {
namespace {

// These two broadcast one way only.
bool broadcasts_operands(const Node& node) {
  const OpDefinition* definition = find_op(node.op());
  return definition && definition->is_elementwise && !node.is("Clip") && !node.is("PRelu");
}

// Whether `narrow` may stand for the operand, provided that the result keeps its shape.
bool may_stand_in(const Node& node, size_t index, const Shape& narrow) {
  if (node.is("Expand")) return index == 0;
  if (!node.is("MatMul")) return true;
  const auto& wide = node.operand(index)->shape();
  return wide && narrow.size() >= 2 && std::ranges::equal(std::span(narrow).last(2), std::span(*wide).last(2));
}

Value* with_operand(Patch& patch, const Node& node, size_t index, Value* operand) {
  Values operands = node.operands();
  operands[index] = operand;
  return patch.add_node(node.graph(), node.op(), operands, node.attributes()).output();
}

// `narrowed` gives an operand as it was before it was widened, or null.
Outcome narrow_an_operand(Node& node, Patch& patch, Value* (*narrowed)(Patch&, const Value&)) {
  if (node.operand_count() < 2 || node.outputs().size() != 1 || !node.output()->shape()) return declined();
  if (!broadcasts_operands(node) && !node.is("MatMul") && !node.is("Expand")) return declined();
  Outcome outcome;
  for (size_t k = 0; k < node.operand_count(); ++k) {
    Value* narrow = node.operand(k)->constant() ? nullptr : narrowed(patch, *node.operand(k));
    if (!narrow || !narrow->shape() || !may_stand_in(node, k, *narrow->shape())) continue;
    Value* result = with_operand(patch, node, k, narrow);
    if (result->shape() == node.output()->shape()) return replace_with(node, result, patch);
    outcome = declined("the other operands do not give the result its shape");
  }
  return outcome;
}

Value* before_expansion(Patch& patch, const Value& value) {
  if (const auto filler = filler_of(value)) return patch.constant(*filler);
  // The row of token type 0, at every position.
  if (const Node* lookup = value.produced_by("Gather"); lookup && lookup->operand(0)->constant()) {
    const auto index = lookup->attribute<int64_t>("axis") == 0 ? filler_of(*lookup->operand(1)) : std::nullopt;
    const Ints& table = lookup->operand(0)->constant()->shape();
    if (!index || table.empty() || !Interval{-table[0], table[0] - 1}.contains(index->to_ints()[0])) return nullptr;
    return lookup->operand(1)->rank() == 0 ? nullptr
                                           : patch.add("Gather", {lookup->operand(0), patch.constant(*index)});
  }
  const Node* expand = value.produced_by("Expand");
  return expand ? expand->operand(0) : nullptr;
}

Value* before_leading_ones(Patch& /*patch*/, const Value& value) {
  const Node* node = value.producer();
  // To move a Transpose past a reader, ONNX Runtime puts the axes back, once for each.
  if (!node || !value.has_one_use() || !only_reshapes(*node) || !value.shape() || !node->operand(0)->shape())
    return nullptr;
  Shape padded = *node->operand(0)->shape();
  if (padded.size() >= *value.rank()) return nullptr;
  padded.insert(padded.begin(), *value.rank() - padded.size(), 1);
  return padded == value.shape() ? node->operand(0) : nullptr;
}

Outcome drop_expand_before_broadcast(Node& node, Patch& patch) {
  return narrow_an_operand(node, patch, before_expansion);
}
Outcome drop_leading_ones(Node& node, Patch& patch) { return narrow_an_operand(node, patch, before_leading_ones); }

bool is_narrower(const Shape& narrow, const Shape& wide) {
  for (size_t back = 1; back <= wide.size(); ++back) {
    if (wide.end()[-back] != 1 && (back > narrow.size() || narrow.end()[-back] == 1)) return true;
  }
  return false;
}

// A test of one number that only steers a Where, which needs no Expand and may then become an If.
bool is_single_condition(const Node& test, const Value* narrow) {
  const Node* reader = only_reader(*test.output());
  return known_count(narrow) == 1 && reader && reader->is("Where") && reader->operand(0) == test.output();
}

//   Cast(Expand(x, s))   =>   Expand(Cast(x), s)
Outcome expand_after_op(Node& node, Patch& patch) {
  for (size_t k = 0; k < node.operand_count(); ++k) {
    const Value* wide = node.operand(k);
    const Node* maker = wide ? wide->producer() : nullptr;
    if (!maker || !is_one_of(*maker, {"Expand", "ConstantOfShape"}) || !broadcasts_operands(node)) continue;
    // The Expand may leave nothing, and so hide an element that the op would fail on.
    const bool divides_integers = is_one_of(node, {"Div", "Mod"}) && !is_float(wide->element_type());
    if (divides_integers || wide->element_type() == ElementType::String)
      return declined("the op may fail on an element");
    const auto filler = filler_of(*wide);
    Value* narrow = maker->is("Expand") ? maker->operand(0) : patch.constant(*filler);
    const auto is_fixed = [&](const Value* operand) { return operand == wide || operand->constant(); };
    const bool is_single = filler || is_single_condition(node, narrow);
    if (!wide->has_one_use() &&
        !(is_single && node.operand_count() <= 2 && std::ranges::all_of(node.operands(), is_fixed) &&
          std::ranges::count(node.operands(), wide) == 1)) {
      return declined("the wide tensor has other readers");
    }
    Value* result = with_operand(patch, node, k, narrow);
    if (!result->shape() || (!result->shape()->empty() && !node.output()->shape())) continue;
    if (!result->shape()->empty() && !is_narrower(*result->shape(), *node.output()->shape())) continue;
    return replace_with(node, patch.add("Expand", {result, maker->operand(maker->is("Expand"))}), patch);
  }
  return declined();
}

// Exporters build the zeros from the batch size, which takes several nodes.
Outcome drop_zero_state(Node& node, Patch& patch) {
  constexpr size_t kFirstState = 5;
  Values operands = node.operands();
  for (size_t k = kFirstState; k < std::min(operands.size(), kFirstState + 2); ++k) {
    const auto filler = operands[k] && !operands[k]->constant() ? filler_of(*operands[k]) : std::nullopt;
    if (filler && filler->splat() == 0) operands[k] = nullptr;
  }
  if (operands == node.operands()) return declined();
  const Node& layer = patch.add_node(node.graph(), node.op(), operands, node.attributes(), node.outputs().size());
  for (size_t k = 0; k < node.outputs().size(); ++k) patch.replace(node.output(k), layer.output(k));
  return applied();
}

}  // namespace

Pass broadcasts() {
  return {.name = "broadcasts",
          .summary = "Expand a tensor as late as possible, or leave it to its reader",
          .after = {"shape-folding"},
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"drop-expand-before-broadcast", {}, drop_expand_before_broadcast},
                                        {"expand-after-op", {}, expand_after_op}};
          }};
}

Pass implied_operands() {
  return {.name = "implied-operands",
          .summary = "Leave out the leading axes and the zero states that an op supplies itself",
          .group = std::string(kCompactGroup),
          .rewrites = [](const PassOptions&) {
            return std::vector<Rewrite>{{"drop-leading-ones", {}, drop_leading_ones},
                                        {"drop-zero-state", {"LSTM", "GRU", "RNN"}, drop_zero_state}};
          }};
}

}  // namespace regraft::passes
