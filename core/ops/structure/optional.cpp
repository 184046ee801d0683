// Optional, OptionalHasElement and OptionalGetElement. The last two also take a plain tensor or sequence.
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft::ops {
namespace {

bool is_provably_present(const Value* value) {
  if (!value) return false;
  if (const Node* wrapper = value->produced_by("Optional")) return wrapper->operand(0) != nullptr;
  return value->type().is_tensor() || value->type().kind == Type::Kind::Sequence;
}

void infer_optional(const Node& node, std::span<Facts> out) {
  out[0].type =
      Type::optional(node.operand(0) ? node.operand(0)->type() : node.attribute<Type>("type").without_shape());
}

std::vector<Data> run_optional(const Call& call) { return {call.has(0) ? call.inputs()[0] : Data()}; }

void infer_has_element(const Node& node, std::span<Facts> out) {
  out[0].type = Type::tensor(ElementType::Bool, Shape{});
  const Value* optional = node.operand(0);
  if (is_provably_present(optional)) {
    out[0].contents.emplace(1, 1);
  } else if (!optional || optional->produced_by("Optional")) {
    out[0].contents.emplace(1, 0);
  }
}

std::vector<Data> run_has_element(const Call& call) { return {Tensor::scalar(call.has(0))}; }

void infer_get_element(const Node& node, std::span<Facts> out) {
  const Type& type = required_operand(node, 0).type();
  out[0].type = type.kind == Type::Kind::Optional ? *type.item : type;
}

std::vector<Data> run_get_element(const Call& call) {
  require(call.has(0), "the optional is empty");
  return {call.inputs()[0]};
}

bool get_element_can_fail(const Node& node) { return !is_provably_present(node.operand(0)); }

}  // namespace

void add_optional_ops(Definitions& all) {
  all.push_back({"Optional", infer_optional, run_optional, never_fails});
  all.push_back({"OptionalHasElement", infer_has_element, run_has_element, never_fails});
  all.push_back({"OptionalGetElement", infer_get_element, run_get_element, get_element_can_fail});
}

}  // namespace regraft::ops
