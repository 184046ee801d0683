#include "regraft/io/onnx/target.h"

#include <array>
#include <charconv>

#include "regraft/core/control_flow.h"
#include "regraft/core/error.h"
#include "regraft/core/text/spell.h"
#include "regraft/io/onnx/differences.h"
#include "regraft/io/onnx/kernels.h"
#include "regraft/io/onnx/onnx.h"
#include "regraft/io/onnx/spelling.h"
#include "regraft/io/onnx/vocabulary.h"

namespace regraft::onnx_io {
namespace {

int64_t lowest_opset_for(const Graph& graph) {
  constexpr int64_t kUsual = 21;
  const auto target_of = [](int64_t opset) { return OnnxTarget(Model{.opsets = {{"", opset}}}); };
  const OnnxTarget newest = target_of(newest_opset(""));
  for (int64_t opset = kUsual; opset <= newest_opset(""); ++opset) {
    const OnnxTarget target = target_of(opset);
    bool fits = true;
    // Nodes that no opset holds have no say: they are lowered or refused later.
    for_each_node(graph,
                  [&](const Node& node) { fits &= !target.cannot_express(node) || newest.cannot_express(node); });
    if (fits) return opset;
  }
  return kUsual;
}

Objection scan_cannot_run(const Node& scan) {
  for (const Port* port : scan.ports()) {
    if (!has_result(port->role())) continue;
    if (!port->result() || !port->result()->rank()) return "ONNX Runtime needs the rank of each result of a Scan";
    if (port->role() == Role::Carry && port->result()->shape() != port->input()->shape()) {
      return "a Scan's state must keep its shape";
    }
  }
  return std::nullopt;
}

void check_scan_form(const Node& loop, int64_t opset) {
  require(!loop.operand(0), "a Scan has no count");
  if (const Objection reason = has(loop.metadata, key::kAsRead) ? Objection() : scan_cannot_run(loop))
    fail("{}", *reason);
  for (const Port* port : loop.ports()) {
    const Role role = port->role();
    require(role != Role::Iteration && role != Role::Condition, "a Scan has no {} port", name_of(role));
    require(role != Role::Carry || !port->input()->type().item, "a Scan carries tensors only");
    require(opset >= 11 || port->axis() >= 0 || normalized_axis(*port) || has(loop.metadata, key::kAsRead),
            "a negative axis needs a known rank");
  }
}

// What a schema's lists do not show.
void check_late_additions(const Spelling& node, int64_t opset) {
  struct Addition {
    std::string_view type, attribute, value;
    int64_t since;
  };
  constexpr Addition kAdditions[] = {
      {"Pad", "mode", "wrap", 19},
      {"Resize", "coordinate_transformation_mode", "half_pixel_symmetric", 19},
      {"ScatterElements", "reduction", "max", 18},
      {"ScatterElements", "reduction", "min", 18},
      {"ScatterND", "reduction", "max", 18},
      {"ScatterND", "reduction", "min", 18},
  };
  for (const auto& [type, attribute, value, since] : kAdditions) {
    require(opset >= since || node.type != type || node.attributes.get_or<std::string>(attribute, "") != value,
            "in opset {}, its {} cannot be {}", opset, attribute, value);
  }
  require(opset < 13 || node.type != "Resize" ||
              node.attributes.get_or<std::string>("coordinate_transformation_mode", "") != "tf_half_pixel_for_nn",
          "opset {} no longer has tf_half_pixel_for_nn", opset);
  require(opset >= 20 || node.type != "GridSample" || node.data_type().rank().value_or(4) == 4,
          "in opset {}, it samples only images", opset);
  if (opset >= 8 || (node.type != "Max" && node.type != "Min" && node.type != "Sum" && node.type != "Mean")) return;
  for (const Operand& operand : node.operands) {
    require(operand.value->shape() && operand.value->shape() == node.data_type().shape,
            "in opset {}, it does not broadcast", opset);
  }
}

// Where the opset is regraft's doing, it must not cost the node the kernel that ONNX Runtime has in others.
void check_kernel_in_opset(const Spelling& node, int64_t opset) {
  using enum ElementType;
  struct Gap {
    std::string_view type;
    ElementType element;
    int64_t until;
  };
  constexpr Gap kOldGaps[] = {{"Clip", F64, 12},      {"Max", F64, 8},          {"Min", F64, 8},
                              {"MaxPool", F64, 8},    {"DepthToSpace", I8, 11}, {"DepthToSpace", U8, 11},
                              {"GridSample", F64, 20}};
  for (const auto& [type, element, until] : kOldGaps) {
    if (opset >= until || node.type != type || node.data_type().element != element) continue;
    fail("ONNX Runtime has it for {} only from opset {}", name_of(element), until);
  }
  constexpr std::string_view kUpTo21[] = {"GlobalLpPool",     "MaxRoiPool",    "Multinomial",       "RandomNormal",
                                          "RandomNormalLike", "RandomUniform", "RandomUniformLike", "RoiAlign"};
  require(opset <= 21 || !std::ranges::contains(kUpTo21, node.type), "ONNX Runtime has it only up to opset 21");
  require(opset <= 24 || node.type != "Swish", "ONNX Runtime has it only in opset 24");
}

void check_types(const Node& node, const Spelt& spelt, int64_t opset) {
  // Inference lets operands differ in type that the schema ties together. The list stays on the stack.
  using Binding = std::pair<std::string_view, ElementType>;
  std::array<Binding, 16> bound;
  auto end = bound.begin();
  const auto check = [&](const OpVersion::Parameter& parameter, const Value* value) {
    if (!value) return;
    if (!parameter.admits(value->type()))
      fail("in opset {}, it has no form for {}", opset, spell(value->type().without_shape()));
    const ElementType type = value->element_type();
    if (parameter.type_name.empty() || !is_known(type)) return;
    const auto first = std::ranges::find(bound.begin(), end, parameter.type_name, &Binding::first);
    if (first == end) {
      if (end != bound.end()) *end++ = {parameter.type_name, type};
    } else if (first->second != type) {
      fail("in opset {}, it cannot mix {} with {}", opset, name_of(first->second), name_of(type));
    }
  };
  for (size_t k = 0; k < spelt.node.operands.size() && !node.is("Loop"); ++k) {
    check(spelt.version->operand(k), spelt.node.operands[k].value);
  }
  for (size_t k = 0; k < node.outputs().size(); ++k) check(spelt.version->output(k), node.output(k));
}

}  // namespace

void check_loop_form(const Node& loop, int64_t opset) {
  require(!loop.outputs().empty(), "it has no outputs");
  for (const Role role : {Role::Concat, Role::Last}) require(!loop.port(role), "ONNX has no {} port", name_of(role));
  if (loop.port(Role::Slice)) return check_scan_form(loop, opset);
  require(opset >= 11 || loop.port(Role::Carry), "in opset {}, it needs a carry", opset);
  for (const Port* stack : loop.ports(Role::Stack)) {
    require(!stack->reverse() && normalized_axis(*stack).value_or(stack->axis()) == 0,
            "without slices, it only stacks forward on axis 0");
  }
}

OnnxTarget::OnnxTarget(const Model& model) : opsets_(model.opsets) {
  quirks = {.sliced_loop_needs_a_trip = true, .empty_stack_needs_axis_0 = true, .recurrent_op_needs_data = true};
  if (!opsets_.contains("")) opsets_[""] = lowest_opset_for(*model.graph);
  if (const std::string* text = find_metadata(model.metadata, key::kIrVersion)) {
    const auto parsed = std::from_chars(text->data(), text->data() + text->size(), ir_version_.emplace());
    require(parsed.ec == std::errc(), "'{}' is not an IR version", *text);
  }
}

Objection OnnxTarget::find_objection(const Node& node, bool checks_types) const {
  if (node.is("Constant")) {
    const ElementType type = node.output()->element_type();
    if (!checks_types || !ir_version_ || *ir_version_ >= first_ir_version_with(type)) return std::nullopt;
    return str("IR version {} has no {}", *ir_version_, name_of(type));
  }
  try {
    const int64_t opset = opsets_.at("");
    const Spelt spelt = from_canonical(node, opsets_);
    if (node.is("Loop")) check_loop_form(node, opset);
    require(!node.is("If") || !node.outputs().empty(), "it has no outputs");
    if (!spelt.version || !checks_types) return std::nullopt;
    check_types(node, spelt, opset);
    if (!spelt.node.domain.empty()) return std::nullopt;
    check_late_additions(spelt.node, opset);
    if (!ir_version_) check_kernel_in_opset(spelt.node, opset);
    require(!spelt.version->is_deprecated || node.op().text().contains("_v"), "opset {} has no such op", opset);
    require(keeps_its_meaning(spelt.node, opset), "in opset {}, it may have another meaning", opset);
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

Objection OnnxTarget::cannot_express(const Node& node) const { return find_objection(node, true); }

Objection OnnxTarget::cannot_write(const Node& node) const { return find_objection(node, !ir_version_); }

Objection OnnxTarget::cannot_run(const Node& node) const {
  if (node.is("Loop") && node.port(Role::Slice) && !node.operand(0)) return scan_cannot_run(node);
  return lacks_kernel(node, opsets_.at(""));
}

std::unique_ptr<Target> make_target(const Model& model) { return std::make_unique<OnnxTarget>(model); }

}  // namespace regraft::onnx_io
