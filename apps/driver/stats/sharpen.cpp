#include "regraft/apps/driver/stats/sharpen.h"

#include "regraft/core/evaluate.h"
#include "regraft/core/infer.h"
#include "regraft/core/interface.h"
#include "regraft/core/op.h"

namespace regraft::stats {
namespace {

void compute_if_small(Node& node) {
  if (node.is("Constant") || !is_pure(node)) return;
  std::vector<Data> inputs;
  for (const Use* use : node.inputs()) {
    auto tensor = use->value() ? use->value()->facts.known_tensor() : std::nullopt;
    // Only this operand's type is read.
    if (node.is("CastLike") && !inputs.empty() && use->value() && bit_width(use->value()->element_type()) > 0)
      tensor = TensorBuffer(use->value()->element_type(), {0}).finish();
    if (use->value() && (!tensor || tensor->count() > kMaxContents)) return;
    inputs.push_back(tensor ? Data(*tensor) : Data());
  }
  try {
    Budget budget{.bytes = kMaxContents * sizeof(int64_t), .work = int64_t{1} << 16};
    const std::vector<Data> outputs = evaluate(node, inputs, budget);
    for (size_t k = 0; k < outputs.size(); ++k) {
      if (const auto* tensor = std::get_if<Tensor>(&outputs[k])) node.output(k)->facts = Facts::of(*tensor);
    }
  } catch (const Error&) {
    // What inference has found stands.
    return;
  }
}

void sharpen(Graph& graph) {
  for (Node& node : graph.nodes()) {
    infer(node);
    for (const auto& body : node.bodies()) sharpen(*body);
    for (Port* port : node.ports(Role::Branch)) infer(*port);
    if (node.bodies().empty()) compute_if_small(node);
  }
}

}  // namespace

Model with_sharper_facts(const Model& model) {
  Model copy = with_interface(model, interface_of(*model.graph));
  for (const GraphInput& input : copy.graph->inputs()) {
    if (!input.value->shape()) continue;
    for (Dim& size : *input.value->facts.type.shape) {
      size = size.substitute([](Symbol symbol) {
        symbol.range.min = std::max<int64_t>(symbol.range.min, 1);
        return Dim(symbol);
      });
    }
  }
  sharpen(*copy.graph);
  return copy;
}

}  // namespace regraft::stats
