#include "regraft/core/schema/proto.h"

#include <algorithm>

#include "regraft/core/error.h"

namespace regraft {
namespace {

template <class TensorTypeProto>
Type tensor_type_from(const TensorTypeProto& proto, Type::Kind kind) {
  Type type{kind, static_cast<ElementType>(proto.elem_type())};
  if (!proto.has_shape()) return type;
  type.shape.emplace();
  for (const auto& dim : proto.shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() >= 0) {
      type.shape->emplace_back(dim.dim_value());
    } else {
      type.shape->push_back(dim.dim_param().empty() ? Dim::unknown() : Dim::named(dim.dim_param()));
    }
  }
  return type;
}

template <class TensorTypeProto>
void tensor_type_to(const Type& type, TensorTypeProto& proto, const DimNamer& name_of_dim) {
  proto.set_elem_type(static_cast<int32_t>(type.element));
  if (!type.shape) return;
  auto& shape = *proto.mutable_shape();
  for (const Dim& size : *type.shape) {
    auto& dim = *shape.add_dim();
    if (const auto value = size.constant()) {
      dim.set_dim_value(*value);
    } else if (std::string name = name_of_dim(size); !name.empty()) {
      dim.set_dim_param(std::move(name));
    }
  }
}

template <class Field>
std::span<const std::byte> bytes_of(const Field& field) {
  return std::as_bytes(std::span(field.data(), field.size()));
}

// Narrow types are widened into these fields: one entry for each element, or for each byte of a packed type.
template <class Field>
Tensor narrowed(const Field& field, ElementType type, Ints shape) {
  const int width = std::max(8, bit_width(type));
  const size_t needed = byte_size_of(type, shape) / (width / 8);
  require(std::cmp_equal(field.size(), needed), "the shape needs {} values, but there are {}", needed, field.size());
  TensorBuffer buffer(type, std::move(shape));
  for (int k = 0; k < field.size(); ++k) {
    store_bits(buffer.bytes().data(), width, k, type == ElementType::Bool ? field[k] != 0 : field[k]);
  }
  return std::move(buffer).finish();
}

}  // namespace

Type from_proto(const onnx::TypeProto& proto) {
  switch (proto.value_case()) {
    case onnx::TypeProto::kTensorType: return tensor_type_from(proto.tensor_type(), Type::Kind::Tensor);
    case onnx::TypeProto::kSparseTensorType:
      return tensor_type_from(proto.sparse_tensor_type(), Type::Kind::SparseTensor);
    case onnx::TypeProto::kSequenceType: return Type::sequence(from_proto(proto.sequence_type().elem_type()));
    case onnx::TypeProto::kOptionalType: return Type::optional(from_proto(proto.optional_type().elem_type()));
    case onnx::TypeProto::kMapType:
      return Type::map(static_cast<ElementType>(proto.map_type().key_type()),
                       from_proto(proto.map_type().value_type()));
    default: return {};
  }
}

void to_proto(const Type& type, onnx::TypeProto& proto, const DimNamer& name_of_dim) {
  switch (type.kind) {
    case Type::Kind::Unknown: return;
    case Type::Kind::Tensor: return tensor_type_to(type, *proto.mutable_tensor_type(), name_of_dim);
    case Type::Kind::SparseTensor: return tensor_type_to(type, *proto.mutable_sparse_tensor_type(), name_of_dim);
    case Type::Kind::Sequence:
      return to_proto(*type.item, *proto.mutable_sequence_type()->mutable_elem_type(), name_of_dim);
    case Type::Kind::Optional:
      return to_proto(*type.item, *proto.mutable_optional_type()->mutable_elem_type(), name_of_dim);
    case Type::Kind::Map:
      proto.mutable_map_type()->set_key_type(static_cast<int32_t>(type.element));
      return to_proto(*type.item, *proto.mutable_map_type()->mutable_value_type(), name_of_dim);
  }
}

void to_proto(const Type& type, onnx::TypeProto& proto) {
  to_proto(type, proto, [](const Dim& dim) { return dim.symbol() ? dim.symbol()->name.text() : std::string(); });
}

Tensor from_proto(const onnx::TensorProto& proto) {
  using enum ElementType;
  const auto type = static_cast<ElementType>(proto.data_type());
  require(is_known(type), "element type {} is unknown", proto.data_type());
  require(proto.data_location() != onnx::TensorProto::EXTERNAL, "its data is in another file");
  Ints shape(proto.dims().begin(), proto.dims().end());
  if (type == String) return Tensor::from_strings(shape, {proto.string_data().begin(), proto.string_data().end()});
  if (!proto.raw_data().empty()) return Tensor::from_bytes(type, shape, bytes_of(proto.raw_data()));
  switch (type) {
    case F32:
    case C64: return Tensor::from_bytes(type, shape, bytes_of(proto.float_data()));
    case F64:
    case C128: return Tensor::from_bytes(type, shape, bytes_of(proto.double_data()));
    case I64: return Tensor::from_bytes(type, shape, bytes_of(proto.int64_data()));
    case U32:
    case U64: return narrowed(proto.uint64_data(), type, shape);
    default: return narrowed(proto.int32_data(), type, shape);
  }
}

void to_proto(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int32_t>(tensor.type()));
  proto.mutable_dims()->Assign(tensor.shape().begin(), tensor.shape().end());
  if (tensor.type() == ElementType::String) {
    proto.mutable_string_data()->Assign(tensor.strings().begin(), tensor.strings().end());
    return;
  }
  std::string& raw = *proto.mutable_raw_data();
  raw.resize(tensor.byte_size());
  tensor.read(std::as_writable_bytes(std::span(raw)));
}

Attribute from_proto(const onnx::AttributeProto& proto) {
  switch (proto.ref_attr_name().empty() ? proto.type() : onnx::AttributeProto::UNDEFINED) {
    case onnx::AttributeProto::INT: return proto.i();
    case onnx::AttributeProto::FLOAT: return proto.f();
    case onnx::AttributeProto::STRING: return proto.s();
    case onnx::AttributeProto::TENSOR: return from_proto(proto.t());
    case onnx::AttributeProto::TYPE_PROTO: return from_proto(proto.tp());
    case onnx::AttributeProto::INTS: return Ints(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS: return Floats(proto.floats().begin(), proto.floats().end());
    case onnx::AttributeProto::STRINGS: return Strings(proto.strings().begin(), proto.strings().end());
    default: return Encoded{proto.SerializeAsString()};
  }
}

void to_proto(Name name, const Attribute& attribute, onnx::AttributeProto& proto) {
  if (const auto* integer = std::get_if<int64_t>(&attribute)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* number = std::get_if<float>(&attribute)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(*number);
  } else if (const auto* text = std::get_if<std::string>(&attribute)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* tensor = std::get_if<Tensor>(&attribute)) {
    proto.set_type(onnx::AttributeProto::TENSOR);
    to_proto(*tensor, *proto.mutable_t());
  } else if (const auto* type = std::get_if<Type>(&attribute)) {
    proto.set_type(onnx::AttributeProto::TYPE_PROTO);
    to_proto(*type, *proto.mutable_tp());
  } else if (const auto* ints = std::get_if<Ints>(&attribute)) {
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Assign(ints->begin(), ints->end());
  } else if (const auto* floats = std::get_if<Floats>(&attribute)) {
    proto.set_type(onnx::AttributeProto::FLOATS);
    proto.mutable_floats()->Assign(floats->begin(), floats->end());
  } else if (const auto* strings = std::get_if<Strings>(&attribute)) {
    proto.set_type(onnx::AttributeProto::STRINGS);
    proto.mutable_strings()->Assign(strings->begin(), strings->end());
  } else {
    require(proto.ParseFromString(std::get<Encoded>(attribute).bytes), "attribute '{}' is not encoded as ONNX", name);
  }
  proto.set_name(name.text());
}

}  // namespace regraft
