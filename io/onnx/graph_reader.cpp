// A graph's names, interface and initializers.
#include "regraft/io/onnx/graph_reader.h"

#include "regraft/core/infer.h"
#include "regraft/core/op.h"
#include "regraft/core/schema/proto.h"
#include "regraft/io/onnx/notes.h"
#include "regraft/io/onnx/order.h"

namespace regraft::onnx_io {
namespace {

template <class Dims>
Type dense_type(const onnx::TensorProto& elements, const Dims& dims) {
  const Ints shape(dims.begin(), dims.end());
  element_count(shape);
  return Type::tensor(static_cast<ElementType>(elements.data_type()), to_shape(shape));
}

Encoded encoded(const onnx::AttributeProto& attribute) { return {attribute.SerializeAsString()}; }

template <class Action>
void reading_initializer(const std::string& name, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    fail("initializer '{}': {}", name, error.what());
  }
}

}  // namespace

void keep_value_notes(const onnx::ValueInfoProto& info, Metadata& metadata) {
  if (info.doc_string().empty() && info.metadata_props().empty() && info.unknown_fields().empty()) return;
  onnx::ValueInfoProto notes;
  if (!info.doc_string().empty()) notes.set_doc_string(info.doc_string());
  *notes.mutable_metadata_props() = info.metadata_props();
  if (!info.unknown_fields().empty()) notes.mutable_unknown_fields()->MergeFrom(info.unknown_fields());
  take_notes(notes, metadata);
}

void keep_tensor_notes(const onnx::TensorProto& tensor, Metadata& metadata) {
  if (tensor.doc_string().empty() && tensor.metadata_props().empty() && tensor.unknown_fields().empty()) return;
  onnx::TensorProto notes;
  if (!tensor.doc_string().empty()) notes.set_doc_string(tensor.doc_string());
  *notes.mutable_metadata_props() = tensor.metadata_props();
  if (!tensor.unknown_fields().empty()) notes.mutable_unknown_fields()->MergeFrom(tensor.unknown_fields());
  keep_rest(notes, metadata, key::kTensorRest);
}

void keep_exact_type(const onnx::TypeProto& proto, const Type& declared, Metadata& metadata) {
  onnx::TypeProto again;
  to_proto(declared, again);
  std::string exact = proto.SerializeAsString();
  if (exact.empty() || exact != again.SerializeAsString()) metadata.emplace_back(key::kType, std::move(exact));
}

GraphReader::GraphReader(ReadContext& context, onnx::GraphProto& proto, Graph& graph, GraphReader* outer)
    : context_(context), proto_(proto), graph_(graph), outer_(outer) {
  values_.reserve(proto.input_size() + proto.initializer_size() + proto.node_size());
  initializers_.reserve(proto.initializer_size());
  value_info_.reserve(proto.value_info_size());
  // Of two initializers with one name, ONNX Runtime takes the last.
  for (auto& tensor : *proto.mutable_initializer()) initializers_[tensor.name()] = &tensor;
  for (auto& info : *proto.mutable_value_info()) value_info_[info.name()] = &info;
  for (const auto& output : proto.output()) output_types_[output.name()] = &output.type();
}

void GraphReader::define(const std::string& name, Value* value) {
  value->name = name;
  require(name.empty() || values_.emplace(value->name, value).second, "'{}' is defined twice", name);
}

Value* GraphReader::find(const std::string& name) {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  Value* outer = outer_ ? outer_->find(name) : nullptr;
  if (!outer) return nullptr;
  Value* parameter = capture(outer);
  captured_.emplace(outer, parameter);
  return parameter;
}

Value* GraphReader::lookup(const std::string& name) {
  Value* value = find(name);
  require(value, "'{}' is not defined", name);
  return value;
}

Value* GraphReader::capture(Value* outer) {
  if (const auto known = captured_.find(outer); known != captured_.end()) return known->second;
  Node& owner = *graph_.owner();
  if (const Port* port = owner.invariant_port(*outer)) return port->parameter(graph_.index());
  Port& port = owner.add_port({Role::Invariant}, outer);
  for (Value* parameter : port.parameters()) parameter->name = outer->name;
  infer(port);
  return port.parameter(graph_.index());
}

void GraphReader::read_inputs() {
  for (auto& input : *proto_.mutable_input()) {
    const auto initializer = initializers_.find(input.name());
    const bool has_default = initializer != initializers_.end();
    if (has_default && context_.ir_version < 4) continue;
    require(!input.name().empty(), "an input has no name");
    std::optional<Tensor> default_value;
    Metadata metadata;
    if (has_default && is_known(static_cast<ElementType>(initializer->second->data_type()))) {
      reading_initializer(input.name(), [&] { default_value = context_.tensors.load(*initializer->second); });
      keep_tensor_notes(*initializer->second, metadata);
    } else if (has_default) {
      *rest_.add_initializer() = *initializer->second;
    }
    if (has_default) initializers_.erase(initializer);
    Value* value = graph_.add_input("", from_proto(input.type()), std::move(default_value));
    define(input.name(), value);
    value->metadata = std::move(metadata);
    keep_exact_type(input.type(), value->declared, value->metadata);
    keep_value_notes(input, value->metadata);
  }
  infer(graph_);
}

void GraphReader::add_opaque_initializer(const std::string& name, Attribute value, Type type) {
  Node& node = graph_.add_node(kInitializerOp, {}, {{"value", std::move(value)}});
  node.output()->declared = std::move(type);
  define(name, node.output());
  read_value_info(name, *node.output());
  infer(node);
}

void GraphReader::read_initializer(onnx::TensorProto& tensor) {
  const std::string& name = tensor.name();
  if (!is_known(static_cast<ElementType>(tensor.data_type()))) {
    require(tensor.data_type() > 0, "it has no element type");
    onnx::AttributeProto attribute;
    *attribute.mutable_t() = tensor;
    context_.tensors.embed(attribute);
    return add_opaque_initializer(name, encoded(attribute), dense_type(tensor, tensor.dims()));
  }
  if (!outer_ && context_.trained.contains(name)) {
    add_opaque_initializer(name, context_.tensors.load(tensor), dense_type(tensor, tensor.dims()));
    return keep_tensor_notes(tensor, values_.at(name)->metadata);
  }
  Value* constant = graph_.add_constant(context_.tensors.load(tensor));
  define(name, constant);
  keep_tensor_notes(tensor, constant->metadata);
  read_value_info(name, *constant);
}

void GraphReader::read_initializers() {
  for (auto& tensor : *proto_.mutable_initializer()) {
    const auto chosen = initializers_.find(tensor.name());
    if (chosen == initializers_.end() || chosen->second != &tensor) continue;
    reading_initializer(tensor.name(), [&] { read_initializer(tensor); });
  }
  for (auto& sparse : *proto_.mutable_sparse_initializer()) {
    const std::string& name = sparse.values().name();
    reading_initializer(name, [&] {
      context_.tensors.embed(sparse);
      const auto defined = values_.find(name);
      if (defined != values_.end() && !defined->second->producer()) {
        *rest_.add_sparse_initializer() = sparse;  // An input's default.
        return;
      }
      onnx::AttributeProto attribute;
      *attribute.mutable_sparse_tensor() = sparse;
      add_opaque_initializer(name, encoded(attribute), dense_type(sparse.values(), sparse.dims()));
    });
  }
}

void GraphReader::read_value_info(const std::string& name, Value& value) {
  const auto found = value_info_.find(name);
  if (found == value_info_.end() || name.empty()) return;
  mark(value.metadata, key::kValueInfo);
  if (takes_declared_types(*value.producer())) keep_exact_type(found->second->type(), value.declared, value.metadata);
  keep_value_notes(*found->second, value.metadata);
}

void GraphReader::keep_named_values() {
  for (const auto& annotation : proto_.quantization_annotation()) {
    kept_names_.insert(annotation.tensor_name());
    for (const auto& entry : annotation.quant_parameter_tensor_names()) kept_names_.insert(entry.value());
  }
  if (!outer_) kept_names_.insert(context_.named_by_training.begin(), context_.named_by_training.end());
  Strings names;
  Values values;
  for (const std::string& name : kept_names_) {
    if (!values_.contains(name)) continue;
    names.push_back(name);
    values.push_back(values_[name]);
  }
  if (!values.empty()) infer(graph_.add_node(kKeepOp, values, {{"names", std::move(names)}}, 0));
}

void GraphReader::read_contents() {
  const auto is_dropout = [](const onnx::NodeProto& node) { return node.op_type() == "Dropout"; };
  if (std::ranges::any_of(proto_.node(), is_dropout)) {
    for (const std::string_view name : names_read(proto_)) names_read_.emplace(name);
  }
  read_initializers();
  for (const int index : topological_order(proto_)) read_node(*proto_.mutable_node(index));
  keep_named_values();

  graph_.name = proto_.name();
  rest_.set_doc_string(proto_.doc_string());
  *rest_.mutable_metadata_props() = proto_.metadata_props();
  *rest_.mutable_quantization_annotation() = proto_.quantization_annotation();
  if (!proto_.unknown_fields().empty()) rest_.mutable_unknown_fields()->MergeFrom(proto_.unknown_fields());
  if (rest_.initializer_size() > 0) context_.tensors.embed(rest_);
  take_notes(rest_, graph_.metadata);
}

void GraphReader::read_whole() {
  read_inputs();
  read_contents();
  for (auto& output : *proto_.mutable_output()) {
    Value* value = find(output.name());
    require(value, "output '{}' is not defined", output.name());
    const Type declared = from_proto(output.type());
    Metadata metadata;
    keep_exact_type(output.type(), declared, metadata);
    keep_value_notes(output, metadata);
    graph_.add_output(output.name(), value, declared, std::move(metadata));
  }
}

}  // namespace regraft::onnx_io
