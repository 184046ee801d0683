#include "regraft/passes/layout/frame.h"

#include <algorithm>
#include <unordered_map>

#include "regraft/core/control_flow.h"
#include "regraft/core/op.h"
#include "regraft/core/ops/operands.h"

namespace regraft::passes {
namespace {

// Fills in a frame. Each step gives false if the facts do not allow it.
struct Framer {
  const Node& node;
  Frame frame;

  int64_t rank() const { return static_cast<int64_t>(frame.rank); }
  int64_t number(std::string_view name, int64_t fallback = 0) const { return node.attributes().get_or(name, fallback); }

  bool spans(const Value* value) {
    frame.rank = value->rank().value_or(0);
    return frame.rank > 0;
  }

  // A tensor with all the frame's axes but those that are dropped.
  bool add(Value* value, Use* use, const Ints& dropped = {}) {
    Ints axes = identity_permutation(frame.rank);
    std::erase_if(axes, [&](int64_t axis) { return std::ranges::contains(dropped, axis); });
    const bool fits = value && value->rank() == axes.size();
    frame.tensors.push_back({value, use, std::move(axes)});
    return fits;
  }
  bool reads(size_t operand, const Ints& dropped = {}) {
    return node.operand(operand) && add(node.operand(operand), node.inputs()[operand], dropped);
  }
  bool broadcasts(size_t operand) {
    const auto own = node.operand(operand) ? node.operand(operand)->rank() : std::nullopt;
    if (!own || *own > frame.rank || !reads(operand, identity_permutation(frame.rank - *own))) return false;
    return frame.tensors.back().broadcasts = true;
  }
  bool gives(const Ints& dropped = {}) {
    return std::ranges::all_of(node.outputs(), [&](Value* output) { return add(output, nullptr, dropped); });
  }
  bool reads_data() { return spans(node.operand(0)) && reads(0); }

  bool acts_along(const std::optional<Ints>& axes) {
    if (!axes) return false;
    for (const int64_t axis : *axes) {
      if (axis < -rank() || axis >= rank()) return false;
      frame.acted.push_back(normalize_axis(axis, frame.rank));
    }
    return true;
  }
  bool acts_along_attribute() { return frame.has_axis_attribute = acts_along(Ints{number("axis")}); }
  bool acts_along_operand(size_t operand) {
    frame.axes_operand = operand;
    return acts_along(known_ints(node.operand(operand)));
  }
  bool keeps_last(size_t count) {
    frame.trailing = count;
    return count <= frame.rank;
  }

  // It acts along the axes whose entries are not known to be neutral. A short list lacks the first axes.
  bool lists(const Frame::List& list, bool may_be_short = false) {
    frame.lists.push_back(list);
    const Value* value = node.operand(list.operand);
    const auto count = known_count(value);
    if (!count || value->rank() != 1) return false;
    const int64_t missing = rank() * static_cast<int64_t>(list.halves) - *count;
    if (missing < 0 || (missing > 0 && !(may_be_short && value->constant()))) return false;
    if (!value->constant()) return acts_along(identity_permutation(frame.rank));
    const std::vector<double> entries = value->constant()->to_doubles();
    for (int64_t k = 0; k < *count; ++k) {
      if (entries[k] != static_cast<double>(list.neutral)) frame.acted.push_back((k + missing) % rank());
    }
    return true;
  }
};

bool elementwise(Framer& op) {
  if (!op.spans(op.node.output())) return false;
  for (size_t k = 0; k < op.node.operand_count(); ++k) {
    if (!op.broadcasts(k)) return false;
  }
  return op.gives();
}

bool with_scalar_operands(Framer& op) { return op.reads_data() && op.gives(); }

bool prelu(Framer& op) { return op.reads_data() && op.broadcasts(1) && op.gives(); }

bool along_axis(Framer& op) {
  return op.reads_data() && op.acts_along_attribute() &&
         op.gives(op.number("keepdims", 1) == 0 ? op.frame.acted : Ints());
}

bool all_along_axis(Framer& op) {
  if (!along_axis(op)) return false;
  for (size_t k = 1; k < op.node.operand_count(); ++k) {
    if (!op.reads(k)) return false;
  }
  return true;
}

// Its indices may be smaller than its data along any axis.
bool by_element(Framer& op) { return all_along_axis(op) && op.acts_along(identity_permutation(op.frame.rank)); }

bool quantization(Framer& op) {
  if (op.number("block_size") != 0) return false;
  return known_count(op.node.operand(1)) == 1 ? with_scalar_operands(op) : along_axis(op);
}

bool over_trailing_axes(Framer& op) {
  if (!along_axis(op) || !op.keeps_last(op.rank() - op.frame.acted[0])) return false;
  return std::ranges::all_of(op.node.inputs().subspan(1), [&](const Use* weight) {
    return !weight->value() || weight->value()->rank().value_or(op.frame.rank + 1) <= op.frame.trailing;
  });
}

bool reduction(Framer& op) {
  if (!op.reads_data() || (op.node.operand(1) && !op.acts_along_operand(1))) return false;
  if (op.frame.acted.empty()) {
    op.frame.axes_operand.reset();
    if (op.number("noop_with_empty_axes") == 0) op.frame.acted = identity_permutation(op.frame.rank);
  }
  return op.gives(op.number("keepdims") == 0 ? op.frame.acted : Ints());
}

bool cumulative(Framer& op) { return with_scalar_operands(op) && op.acts_along_operand(1); }

bool triangle(Framer& op) { return with_scalar_operands(op) && op.keeps_last(2); }

bool slice(Framer& op) {
  if (!with_scalar_operands(op)) return false;
  if (op.node.operand(3)) return op.acts_along_operand(3);
  op.frame.axes_operand = 3;
  const auto count = known_count(op.node.operand(1));
  return count && *count <= op.rank() && op.acts_along(identity_permutation(*count));
}

bool pad(Framer& op) {
  return with_scalar_operands(op) && (op.node.operand(3) ? op.acts_along_operand(3) : op.lists({1, 0, 2}));
}

bool tile(Framer& op) { return with_scalar_operands(op) && op.lists({1, 1}); }

bool expand(Framer& op) {
  return op.spans(op.node.output()) && op.broadcasts(0) && op.lists({1, 1}, true) && op.gives();
}

bool filled(Framer& op) { return op.spans(op.node.output()) && op.lists({0, 1}) && op.gives(); }

bool resize(Framer& op) {
  if (!with_scalar_operands(op) || op.node.attributes().has("axes")) return false;
  const auto word = [&](std::string_view name) { return op.node.attributes().get_or<std::string>(name, "stretch"); };
  if (word("keep_aspect_ratio_policy") != "stretch" || word("coordinate_transformation_mode") == "tf_crop_and_resize") {
    return false;
  }
  if (!op.node.is("Resize")) return op.lists({1, 1});
  if (!op.node.operand(3) || known_count(op.node.operand(3)) == 0) return op.lists({2, 1});
  if (!op.lists({3, 1})) return false;
  op.frame.acted = identity_permutation(op.frame.rank);
  std::erase_if(op.frame.acted, [&](int64_t axis) {
    return (*op.node.operand(0)->shape())[axis] == (*op.node.output()->shape())[axis];
  });
  return true;
}

// With a matrix of indices it looks rows up, and it is the indices that have the result's layout.
bool gather(Framer& op) {
  const auto index_rank = op.node.operand(1)->rank();
  if (!index_rank) return false;
  if (*index_rank <= 1) {
    return op.reads_data() && op.acts_along_attribute() && op.gives(*index_rank == 0 ? op.frame.acted : Ints());
  }
  if (op.number("axis") != 0 || !op.spans(op.node.output()) || op.frame.rank < *index_rank) return false;
  Ints row = identity_permutation(op.frame.rank);
  row.erase(row.begin(), row.begin() + static_cast<int64_t>(*index_rank));
  return op.keeps_last(row.size()) && op.reads(1, row) && op.gives();
}

// The summed axis stands where the result has the axis that the operand lacks.
bool matmul(Framer& op) {
  const size_t left = op.node.operand(0)->rank().value_or(0);
  const size_t right = op.node.operand(1)->rank().value_or(0);
  if (left == 0 || right < 2 || !op.spans(op.node.output())) return false;
  if (right == 2) return op.keeps_last(1) && op.reads(0) && op.gives();
  return left >= 2 && op.keeps_last(2) && op.broadcasts(0) && op.broadcasts(1) && op.gives();
}

bool sizes(Framer& op) {
  return op.reads_data() && (op.node.is("Size") || op.acts_along(identity_permutation(op.frame.rank)));
}

using Rule = bool (*)(Framer&);

Rule rule_of(Name op) {
  static const auto table = [] {
    std::unordered_map<Name, Rule> rules;
    const auto add = [&](Rule rule, std::initializer_list<const char*> ops) {
      for (const char* name : ops) rules[name] = rule;
    };
    for (const OpDefinition& definition : all_ops()) {
      if (definition.is_elementwise) rules[definition.op] = elementwise;
      if (definition.op.text().starts_with("Reduce")) rules[definition.op] = reduction;
    }
    add(with_scalar_operands, {"Clip", "Identity", "CastLike"});
    add(prelu, {"PRelu"});
    add(along_axis, {"Softmax", "LogSoftmax", "Hardmax", "LpNormalization", "ArgMax", "ArgMin", "TopK", "Split"});
    add(all_along_axis, {"Concat"});
    add(by_element, {"GatherElements", "ScatterElements"});
    add(quantization, {"QuantizeLinear", "DequantizeLinear"});
    add(over_trailing_axes,
        {"LayerNormalization", "RMSNormalization", "Softmax_v1", "Softmax_v11", "LogSoftmax_v1", "LogSoftmax_v11"});
    add(cumulative, {"CumSum", "CumProd"});
    add(triangle, {"Trilu"});
    add(slice, {"Slice"});
    add(pad, {"Pad"});
    add(tile, {"Tile"});
    add(expand, {"Expand"});
    add(filled, {"ConstantOfShape"});
    add(resize, {"Resize", "Resize_v10", "Upsample"});
    add(gather, {"Gather"});
    add(matmul, {"MatMul"});
    add(sizes, {"Shape", "Size"});
    return rules;
  }();
  const auto found = table.find(op);
  return found == table.end() ? nullptr : found->second;
}

}  // namespace

std::optional<Frame> frame_of(const Node& node) {
  const Rule rule = rule_of(node.op());
  Framer op{node};
  return rule && rule(op) ? std::optional(std::move(op.frame)) : std::nullopt;
}

std::optional<Frame> frame_of(const Port& port) {
  const Role role = port.role();
  if (role == Role::Iteration || role == Role::Condition || !(port.node().is("Loop") || port.node().is("If"))) {
    return std::nullopt;
  }
  Framer op{port.node()};
  bool fits = op.spans(port.input() ? port.input() : port.output());
  if (has_axis(role)) fits = fits && op.acts_along(Ints{port.axis()});
  const Ints dropped = role == Role::Concat ? Ints() : op.frame.acted;
  if (port.input()) fits = fits && op.add(port.input(), port.input_use());
  for (Value* parameter : port.parameters()) fits = fits && op.add(parameter, nullptr, dropped);
  for (Use* result : port.result_uses()) fits = fits && op.add(result->value(), result, dropped);
  if (port.output()) fits = fits && op.add(port.output(), nullptr);
  return fits ? std::optional(std::move(op.frame)) : std::nullopt;
}

}  // namespace regraft::passes
