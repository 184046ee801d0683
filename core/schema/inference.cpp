// Runs ONNX's inference function for one node.
#include <algorithm>
#include <charconv>
#include <map>

#include "regraft/core/error.h"
#include "regraft/core/schema/proto.h"
#include "regraft/core/schema/registry.h"
#include "regraft/core/schema/schema.h"

namespace regraft {
namespace {

bool has_element_type(const Type& type) {
  return type.item ? has_element_type(*type.item) : type.element != ElementType::Unknown;
}

// Expressions cross as numbered names.
class Context final : public onnx::InferenceContext {
 public:
  explicit Context(const Node& node)
      : node_(node), inputs_(node.operand_count()), data_(node.operand_count()), outputs_(node.outputs().size()) {
    for (const auto& [name, value] : node.attributes()) to_proto(name, value, attributes_[name.text()]);
    const auto number = [&](const Dim& dim) -> std::string {
      if (dim.is_unknown()) return {};
      if (!std::ranges::contains(dims_, dim)) dims_.push_back(dim);
      return std::to_string(std::ranges::find(dims_, dim) - dims_.begin());
    };
    for (size_t k = 0; k < inputs_.size(); ++k) {
      const Value* operand = node.operand(k);
      if (!operand) continue;
      to_proto(operand->type(), inputs_[k], number);
      const auto tensor = operand->facts.known_tensor();
      if (tensor && tensor->count() <= kMaxContents) to_proto(*tensor, data_[k]);
    }
  }

  Type output_type(size_t index) const { return restored(from_proto(outputs_[index])); }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const auto found = attributes_.find(name);
    return found == attributes_.end() ? nullptr : &found->second;
  }
  size_t getNumInputs() const override { return inputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    return node_.operand(index) ? &inputs_[index] : nullptr;
  }
  const onnx::TensorProto* getInputData(size_t index) const override {
    return index < data_.size() && data_[index].has_data_type() ? &data_[index] : nullptr;
  }
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return &outputs_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& /*name*/) override { return nullptr; }
  const onnx::SparseTensorProto* getInputSparseData(size_t /*index*/) const override { return nullptr; }
  const onnx::TensorShapeProto* getSymbolicInput(size_t /*index*/) const override { return nullptr; }

 private:
  Type restored(Type type) const {
    if (type.item) type.item = std::make_shared<Type>(restored(*type.item));
    if (!type.shape) return type;
    for (Dim& size : *type.shape) {
      if (!size.symbol()) continue;
      const std::string& name = size.symbol()->name.text();
      size_t index = dims_.size();
      std::from_chars(name.data(), name.data() + name.size(), index);
      size = index < dims_.size() ? dims_[index] : Dim::unknown();
    }
    return type;
  }

  const Node& node_;
  std::map<std::string, onnx::AttributeProto> attributes_;
  std::vector<onnx::TypeProto> inputs_;
  std::vector<onnx::TensorProto> data_;
  std::vector<onnx::TypeProto> outputs_;
  std::vector<Dim> dims_;
};

}  // namespace

void infer_by_schema(const Node& node, std::span<Facts> outputs) {
  const onnx::OpSchema* schema = find_onnx_schema(node.op());
  const auto is_typed = [](const Value* operand) { return !operand || has_element_type(operand->type()); };
  if (!schema || !std::ranges::all_of(node.operands(), is_typed)) return;
  Context context(node);
  bool is_trusted = true;
  try {
    schema->GetTypeAndShapeInferenceFunction()(context);
  } catch (const std::exception&) {
    // Runtimes run some nodes that ONNX's inference refuses, so this proves no fault.
    is_trusted = false;
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    outputs[k].type = is_trusted ? context.output_type(k) : context.output_type(k).without_shape();
  }
}

}  // namespace regraft
