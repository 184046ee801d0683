#include "regraft/core/error.h"
#include "regraft/io/openvino/loops.h"
#include "regraft/io/openvino/mapping.h"
#include "regraft/io/openvino/openvino.h"
#include "regraft/io/openvino/vocabulary.h"

namespace regraft::openvino {
namespace {

class IrTarget : public Target {
 public:
  // A loop with slices and no count is a TensorIterator, which fails on length 0. A Loop layer does not.
  // A recurrent layer over no steps or no rows gives stale results, or crashes, as does a join behind an empty axis.
  IrTarget() {
    quirks = {.sliced_loop_needs_a_trip = true, .empty_stack_needs_axis_0 = true, .recurrent_op_needs_data = true};
  }

  Objection cannot_express(const Node& node) const override {
    if (node.is("Constant")) {
      const ElementType type = node.output()->element_type();
      return has_spelling(type) ? Objection() : str("IR has no {}", name_of(type));
    }
    if (node.is("Loop")) return no_loop_layer_for(node);
    return node.is("If") ? std::nullopt : no_layer_for(node, forbidden_ops);
  }

  Objection cannot_run(const Node& node) const override {
    if (!node.is("Attention") && !node.is("RotaryEmbedding") && !node.is("RMSNormalization")) return std::nullopt;
    return "in IR it takes several layers, and OpenVINO fuses the plain spelling itself";
  }
};

}  // namespace

std::unique_ptr<Target> make_target() { return std::make_unique<IrTarget>(); }

}  // namespace regraft::openvino
