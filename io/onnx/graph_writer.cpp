// A graph's interface and initializers.
#include "regraft/io/onnx/graph_writer.h"

#include "regraft/core/op.h"
#include "regraft/core/schema/proto.h"
#include "regraft/io/onnx/body_types.h"
#include "regraft/io/onnx/notes.h"

namespace regraft::onnx_io {
namespace {

// With the type exactly as the file had it, unless the declared one has changed since.
void describe_declared(onnx::ValueInfoProto& info, const std::string& name, const Type& declared, const Value& value,
                       const Metadata& metadata) {
  onnx::TypeProto exact;
  restore_rest(metadata, exact, key::kType);
  const bool is_exact = has(metadata, key::kType) && from_proto(exact).identical(declared);
  const Type type = declared.kind == Type::Kind::Unknown ? writable(value.type()) : declared;
  describe_value(info, name, is_exact ? Type() : type, metadata);
  if (is_exact && exact.ByteSizeLong() > 0) *info.mutable_type() = std::move(exact);
}

}  // namespace

void describe_value(onnx::ValueInfoProto& info, const std::string& name, const Type& type, const Metadata& metadata) {
  info.set_name(name);
  if (type.kind != Type::Kind::Unknown) to_proto(type, *info.mutable_type());
  restore_notes(metadata, info);
}

const std::string& GraphWriter::refer(const Value& value) {
  const Value& source = names_.source(value);
  if (names_.is_initializer(source)) {
    GraphWriter* home = this;
    while (&home->graph_ != &names_.home(source)) home = home->outer_;
    home->store_initializer(source);
  }
  return names_.of(source);
}

// An equal constant is reused, so that nothing is left for a second optimization to merge.
std::string GraphWriter::refer(const Tensor& made) {
  const auto place = [&](const Tensor& tensor) -> std::optional<Held>& {
    return held_->place(tensor, [&](const Held& other) { return other.tensor != tensor; });
  };
  if (!held_) {
    held_.emplace();
    for (const Node& node : graph_.nodes()) {
      if (!node.is("Constant") || !names_.is_initializer(*node.output())) continue;
      const auto& tensor = node.attribute<Tensor>("value");
      if (auto& held = place(tensor); !held) held = {tensor, node.output()};
    }
  }
  std::optional<Held>& held = place(made);
  if (!held) {
    held = {made, nullptr, names_.fresh("Constant")};
    append_field(initializers_, interface_.kInitializerFieldNumber, store(made, held->name, {}));
  }
  return held->value ? refer(*held->value) : held->name;
}

Rope GraphWriter::store(const Tensor& tensor, const std::string& name, const Metadata& metadata) {
  context_.ir_version = std::max(context_.ir_version, first_ir_version_with(tensor.type()));
  onnx::TensorProto proto;
  if (!name.empty()) proto.set_name(name);
  restore_rest(metadata, proto, key::kTensorRest);
  return context_.tensors.store(tensor, std::move(proto));
}

void GraphWriter::store_initializer(const Value& source) {
  if (!is_stored_.insert(&source).second) return;
  stored_.push_back(&source);
  const std::string& name = names_.of(source);
  const Attribute* value = source.producer()->attributes().find("value");
  require(value, "initializer '{}' has no value", name);
  if (const auto* tensor = std::get_if<Tensor>(value)) {
    return append_field(initializers_, interface_.kInitializerFieldNumber, store(*tensor, name, source.metadata));
  }
  onnx::AttributeProto attribute;
  to_proto("value", *value, attribute);
  if (attribute.has_sparse_tensor()) {
    attribute.mutable_sparse_tensor()->mutable_values()->set_name(name);
    append_field(initializers_, interface_.kSparseInitializerFieldNumber, attribute.sparse_tensor());
  } else {
    attribute.mutable_t()->set_name(name);
    append_field(initializers_, interface_.kInitializerFieldNumber, attribute.t());
  }
}

void GraphWriter::copy(const Value& value, const std::string& name) {
  const std::string& from = refer(value);
  const Type& type = value.type();
  const OpVersion* identity = find_version("", "Identity", context_.target.opsets().at(""));
  if (!type.item && is_forbidden("Identity")) {
    const std::string shape = names_.fresh(name + "_shape");
    add_helper("Shape", {from}, shape);
    return add_helper("Reshape", {from, shape}, name);
  }
  if (!type.item || (identity && identity->operand(0).admits(type) && !is_forbidden("Identity"))) {
    return add_helper("Identity", {from}, name);
  }
  if (type.kind == Type::Kind::Sequence && type.item->is_tensor() && is_known(type.item->element)) {
    // Identity takes sequences only from opset 14.
    const ElementType element = type.item->element;
    const Tensor item =
        element == ElementType::String ? Tensor::from_strings({0}, {}) : Tensor::from_bytes(element, {0}, {});
    const std::string longer = names_.fresh(from + "_longer");
    add_helper("SequenceInsert", {from, refer(item)}, longer);
    return add_helper("SequenceErase", {longer}, name);
  }
  // No op copies a map, so it is computed again.
  const Node* producer = names_.source(value).producer();
  require(producer && producer->outputs().size() == 1 && producer->bodies().empty() && is_pure(*producer),
          "'{}' needs a copy, but Identity does not take its type", from);
  write_op(*producer, {name});
}

// The checker cannot tell how many sizes a Compress keeps, so it has nothing to hold against the declaration.
void GraphWriter::copy_hiding_rank(const Value& value, const std::string& name) {
  const std::string shape = names_.fresh(name + "_shape");
  const std::string all =
      refer(Tensor::from_ints(ElementType::Bool, {std::ssize(*value.shape())}, Ints(*value.rank(), 1)));
  const std::string sizes = names_.fresh(name + "_sizes");
  add_helper("Shape", {refer(value)}, shape);
  add_helper("Compress", {shape, all}, sizes);
  add_helper("Reshape", {refer(value), sizes}, name);
}

void GraphWriter::expose(const Use& use) {
  const std::string* name = names_.required(use);
  const bool is_itself = !name || *name == refer(*use.value());
  if (!is_itself && copies_.insert(*name).second) copy(*use.value(), *name);
}

void GraphWriter::write_nodes() {
  for (const Node& node : graph_.nodes()) {
    try {
      write_node(node);
    } catch (const Error& error) {
      fail("{}: {}", describe(node), error.what());
    }
  }
}

void GraphWriter::write_value_info() {
  const auto write = [&](const Value* value) {
    const bool is_marked = has(value->metadata, key::kValueInfo);
    // Nothing else could tell a reader the type of such a value.
    const bool is_declared = value->produced_by(kHashOp) ||
                             (value->declared.kind != Type::Kind::Unknown && !value->produced_by(kInitializerOp));
    if (returned_.contains(value) || !(is_marked || (is_declared && value->is_used()))) return;
    onnx::ValueInfoProto& info = *interface_.add_value_info();
    if (!takes_declared_types(*value->producer())) {
      return describe_value(info, names_.of(*value), writable(value->type()), value->metadata);
    }
    const bool is_exact = has(value->metadata, key::kType);
    describe_value(info, names_.of(*value), is_exact ? Type() : writable(value->declared), value->metadata);
    if (is_exact && !find_metadata(value->metadata, key::kType)->empty()) {
      restore_rest(value->metadata, *info.mutable_type(), key::kType);
    }
  };
  std::ranges::for_each(stored_, write);
  for (const Node& node : graph_.nodes()) {
    if (node.outputs().empty() || !names_.is_initializer(*node.output())) std::ranges::for_each(node.outputs(), write);
  }
}

Rope GraphWriter::finish() {
  for (const Node& node : graph_.nodes()) {
    if (!node.outputs().empty() && !node.is_used() && names_.is_initializer(*node.output())) refer(*node.output());
  }
  write_value_info();
  interface_.set_name(!graph_.name.empty() ? graph_.name : graph_.owner() ? graph_.role() : "main");
  restore_notes(graph_.metadata, interface_);
  nodes_.append(std::move(initializers_));
  append_fields(nodes_, interface_);
  return std::move(nodes_);
}

Rope GraphWriter::write_whole() {
  for (const auto& [value, default_value] : graph_.inputs()) {
    const std::string& name = names_.of(*value);
    describe_declared(*interface_.add_input(), name, value->declared, *value, value->metadata);
    if (!default_value) continue;
    append_field(initializers_, interface_.kInitializerFieldNumber, store(*default_value, name, value->metadata));
  }
  write_nodes();
  for (const GraphOutput& output : graph_.outputs()) {
    const std::string& name = *names_.required(*output.use);
    if (overstates_rank(output) && find_version("", "Compress", context_.target.opsets().at("")) &&
        copies_.insert(name).second) {
      copy_hiding_rank(*output.value(), name);
    }
    expose(*output.use);
    if (!copies_.contains(name)) returned_.insert(&names_.source(*output.value()));
    describe_declared(*interface_.add_output(), name, output.declared, *output.value(), output.metadata);
  }
  return finish();
}

}  // namespace regraft::onnx_io
