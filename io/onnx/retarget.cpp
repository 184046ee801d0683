#include "regraft/io/onnx/retarget.h"

#include "regraft/core/error.h"
#include "regraft/core/infer.h"
#include "regraft/core/patch.h"
#include "regraft/core/refusals.h"
#include "regraft/io/onnx/differences.h"
#include "regraft/io/onnx/functions.h"
#include "regraft/io/onnx/vocabulary.h"

namespace regraft::onnx_io {
namespace {

bool is_first_scan(const Node& node) {
  return node.is("ai.onnx::Scan") && node.bodies().size() == 1 && !node.operand(0) && node.operand_count() > 1;
}

// Opset 8's Scan is a loop over the batch, around a loop over the steps.
void upgrade_first_scan(Node& scan) {
  const Graph& body = scan.body();
  const size_t count = scan.operand_count() - 1;
  const auto slices = static_cast<size_t>(scan.attribute<int64_t>("num_scan_inputs"));
  const Ints directions = scan.attributes().get_or("directions", Ints(std::min(slices, count)));
  require(slices >= 1 && slices <= count && directions.size() == slices && body.inputs().size() == count &&
              body.outputs().size() == scan.outputs().size() && body.outputs().size() >= count - slices,
          "{}: its body does not fit its operands", describe(scan));
  const size_t states = count - slices;
  const Target anything;
  Patch patch(scan, anything);
  Node& rows = patch.add_loop(scan.graph(), nullptr);
  Node& steps = patch.add_loop(rows.body(), nullptr);
  ValueMap values;
  for (const Port* port : scan.ports()) values[port->parameter()] = port->input();
  std::vector<Port*> carries;
  for (size_t k = 0; k < count; ++k) {
    Value* row = patch.add_port(rows, {Role::Slice}, scan.operand(k + 1)).parameter();
    const PortSpec spec = k < states ? PortSpec{Role::Carry} : PortSpec{Role::Slice, 0, directions[k - states] != 0};
    carries.push_back(&patch.add_port(steps, spec, row));
    values[body.inputs()[k].value] = carries.back()->parameter();
  }
  patch.copy_nodes(body, steps.body(), values);
  for (size_t k = 0; k < body.outputs().size(); ++k) {
    const Port& port = k < states ? *carries[k] : patch.add_port(steps, {Role::Stack}, nullptr);
    patch.set(*port.result_uses()[0], values.at(body.outputs()[k].value()));
    patch.replace(scan.output(k), patch.add_port(rows, {Role::Stack}, nullptr, {port.output()}).output());
  }
  patch.erase(scan);
  if (const auto change = patch.commit(); !change) fail("{}: {}", describe(scan), change.error());
}

void upgrade_first_scans(const Graph& graph) {
  std::vector<Node*> scans;
  for (Node& node : graph.nodes()) {
    for (const auto& body : node.bodies()) upgrade_first_scans(*body);
    if (is_first_scan(node)) scans.push_back(&node);
  }
  for (Node* scan : scans) {
    if (!scan->is_erased()) upgrade_first_scan(*scan);
  }
}

// An initializer may have any type, but a Constant node only those of its opset.
void store_newer_constants(const Graph& graph, int64_t opset) {
  const OpVersion::Parameter& allowed = find_version("", "Constant", opset)->output(0);
  for_each_node(graph, [&](Node& node) {
    if (node.is("Constant") && !allowed.admits(node.output()->type())) unmark(node.metadata, key::kConstantNode);
  });
}

}  // namespace

bool is_same_op(const std::string& type, int64_t first, int64_t second) {
  if (first == second) return true;
  if (std::max(first, second) > newest_opset("")) return false;
  const OpVersion* one = find_version("", type, first);
  const OpVersion* other = find_version("", type, second);
  // ONNX Runtime had it before the standard did.
  if (!one && type == "LayerNormalization") return true;
  return one && other ? one->since == other->since : one == other;
}

void carry_opaque_ops(Graph& graph, int64_t from, int64_t to) {
  if (from == 8 && to != 8) {
    upgrade_first_scans(graph);
    infer(graph);
  }
  const std::string refusals = list_refusals(graph, [&](const Node& node) -> Objection {
    if (!node.op().text().starts_with(kOpaquePrefix)) return std::nullopt;
    const Spelling name = name_in_file(node);
    if (!name.domain.empty() || is_same_op(name.type, from, to)) return std::nullopt;
    return "regraft only carries it, and its definition differs";
  });
  require(refusals.empty(), "these nodes cannot go from opset {} to {}:{}", from, to, refusals);
}

void set_opset(Model& model, int64_t opset) {
  if (opset < kOldestOpset || opset > kNewestCompared)
    throw UsageError(str("there is no opset {} to write: choose from {} to {}", opset, kOldestOpset, kNewestCompared));
  const auto before = model.opsets.find("");
  if (before != model.opsets.end() && before->second == opset) return;
  retarget_functions(model, opset);
  if (model.opsets.contains("")) carry_opaque_ops(*model.graph, model.opsets[""], opset);
  model.opsets[""] = opset;
  store_newer_constants(*model.graph, opset);
  // The writer then chooses the IR version, and holds every node to the opset's types.
  unmark(model.metadata, key::kIrVersion);
}

}  // namespace regraft::onnx_io
