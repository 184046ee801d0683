// A constant scale and shift moves on into the layers that read its result.
//
//   Conv(x * scale + shift, w, b)   =>   Conv(x, w * scale, b + w . shift)
#include <algorithm>

#include "regraft/passes/linear/folds.h"

namespace regraft::passes::linear {
namespace {

class Flow {
 public:
  explicit Flow(Edits& edits) : edits_(edits) {}

  // Finds who makes up for it if the value is no longer mapped.
  bool reach(const Value& value, const Affine& affine) {
    if (affine == Affine()) return true;
    return fits(affine, value) && std::ranges::all_of(value.uses(), [&](const Use& use) {
             return !reads_elements(use) || (use.user() && !use.port() && enter(*use.user(), use, affine));
           });
  }

  // Last, since a shift needs the weights read.
  bool edit_layers() {
    return std::ranges::all_of(layers_,
                               [&](const auto& entry) { return edits_.map_inputs(entry.first, entry.second); });
  }

 private:
  bool enter(Node& node, const Use& use, const Affine& affine) {
    constexpr size_t kMaxNodes = 64;
    if (seen_.size() == kMaxNodes || std::ranges::contains(seen_, &node)) return false;
    seen_.push_back(&node);
    const size_t operand = std::ranges::find(node.inputs(), &use) - node.inputs().begin();
    if (node.is("Concat")) return enter_concat(node, operand, affine);
    if (is_one_of(node, {"Add", "Sub"})) {
      // x * s + c is (x + c / s) * s.
      return !affine.has_shift() && affine.least_scale() > 0 && node.operand(1 - operand)->constant() &&
             bit_width(node.output()->element_type()) >= 32 &&
             edits_.map_constant(node, 1 - operand, affine.inverted()) && reach(*node.output(), affine);
    }
    if (operand != 0) return false;
    if (const auto layer = Layer::of(node)) return enter_layer(*layer, affine);
    if (node.is("BatchNormalization")) return enter_batch_norm(node, affine);
    if (node.is("Split")) return enter_split(node, affine);
    const auto carried = carried_across(node, affine, Toward::Result);
    return carried && reach(*node.output(), *carried);
  }

  bool may_move_shift(const Node& node, const Affine& affine) {
    if (!affine.has_shift()) return true;
    if (affine.largest_shift() <= kLargestMovedShift && bit_width(node.output()->element_type()) >= 32) return true;
    return edits_.refuse("the shift would cancel after the sum, where too few digits are left");
  }

  bool enter_layer(const Layer& layer, const Affine& affine) {
    const Node& node = layer.node();
    if (!affine.lies_along(layer.input_axis()) || (!affine.is_uniform() && affine.size() != layer.inputs())) {
      return edits_.refuse("the constant is not one number for each channel");
    }
    if (affine.has_shift()) {
      if (!layer.uses_all_weights_everywhere()) return edits_.refuse("the layer's zero padding is not shifted");
      const bool has_room = node.is("MatMul") ? layer.bias_add() || node.output()->rank() == 2
                                              : !node.operand(2) || node.operand(2)->constant();
      if (!has_room) return edits_.refuse("the layer has no constant bias to take the shift");
    }
    layers_.emplace_back(layer, affine);
    return may_move_shift(node, affine);
  }

  // (x * s + t - mean) * weight is (x - (mean - t) / s) * (weight * s).
  bool enter_batch_norm(Node& node, const Affine& affine) {
    if (node.outputs().size() != 1 || node.attribute<int64_t>("training_mode") != 0 || affine.least_scale() == 0 ||
        !affine.lies_along(1 - static_cast<int64_t>(node.operand(0)->rank().value_or(0)))) {
      return false;
    }
    const Affine own = affine.along(-1);
    return may_move_shift(node, affine) && edits_.map_constant(node, 1, own.without_shift()) &&
           edits_.map_constant(node, 3, own.inverted());
  }

  bool enter_concat(const Node& node, size_t operand, const Affine& affine) {
    const auto axis = axis_from_end(node, *node.output());
    const auto sizes = axis && affine.lies_along(*axis) ? sizes_along(node.operands(), *axis) : std::nullopt;
    if (!sizes) return false;
    std::vector<Affine> parts(sizes->size());
    parts[operand] = affine;
    return reach(*node.output(), Affine::joined(parts, *sizes, *axis));
  }

  bool enter_split(const Node& node, const Affine& affine) {
    const bool is_cut = !affine.is_uniform() && axis_from_end(node, *node.operand(0)) == affine.axis();
    const auto sizes = is_cut ? sizes_along(node.outputs(), affine.axis()) : std::nullopt;
    if (is_cut && (!sizes || std::ranges::fold_left(*sizes, int64_t{0}, std::plus()) != affine.size())) return false;
    int64_t begin = 0;
    for (size_t k = 0; k < node.outputs().size(); ++k) {
      if (!reach(*node.output(k), is_cut ? affine.part(begin, (*sizes)[k]) : affine)) return false;
      if (is_cut) begin += (*sizes)[k];
    }
    return true;
  }

  Edits& edits_;
  std::vector<const Node*> seen_;
  std::vector<std::pair<Layer, Affine>> layers_;
};

}  // namespace

bool plan_fold_forward(Node& node, const AffineNode& folded, Edits& edits) {
  Flow flow(edits);
  return flow.reach(*node.output(), folded.affine) && flow.edit_layers();
}

}  // namespace regraft::passes::linear
