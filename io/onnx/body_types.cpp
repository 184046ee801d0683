#include "regraft/io/onnx/body_types.h"

#include "regraft/core/text/lexer.h"
#include "regraft/core/text/literals.h"
#include "regraft/core/text/spell.h"
#include "regraft/io/onnx/vocabulary.h"

namespace regraft::onnx_io {
namespace {

bool is_complete(const Type& type) {
  return type.item ? is_complete(*type.item) : type.kind != Type::Kind::Unknown && type.element != ElementType::Unknown;
}

bool is_named(const Dim& size) { return size.symbol() && !size.symbol()->name.empty(); }

Type completed(Type type, const Type& declared) {
  if (type.kind == Type::Kind::Unknown) return declared;
  if (!type.is_tensor() || !declared.is_tensor() || !declared.shape) return type;
  if (!type.shape) type.shape = declared.shape;
  if (type.rank() != declared.rank()) return type;
  for (size_t k = 0; k < type.shape->size(); ++k) {
    if ((*type.shape)[k].is_unknown()) (*type.shape)[k] = (*declared.shape)[k];
  }
  return type;
}

}  // namespace

Type writable(const Type& type) {
  if (!is_complete(type)) return {};
  if (!type.is_tensor() || !type.shape) return type.without_shape();
  Type plain = type;
  for (Dim& size : *plain.shape) size = size.constant() || is_named(size) ? size : Dim::unknown();
  return plain;
}

void keep_result_type(const Port& port, const Type& declared) {
  Type kept = writable(declared);
  // A Loop's carry may change its shape, whatever the body declares.
  if (port.role() == Role::Carry && !port.node().port(Role::Slice)) kept = kept.without_shape();
  if (kept.shape) {
    for (Dim& size : *kept.shape) size = size.constant() ? size : Dim::unknown();
  }
  const Type inferred = writable(port.result()->type());
  if (completed(inferred, kept).identical(inferred)) return;
  port.output()->metadata.emplace_back(key::kResultType, spell(kept));
}

Type parameter_type(const Port& port) {
  const Type type = writable(port.parameter()->type());
  return type.kind == Type::Kind::Unknown && port.role() == Role::Carry ? writable(port.input()->type()).without_shape()
                                                                        : type;
}

Type result_type(const Port& port, size_t body) {
  const Value& result = *port.result(body);
  Type type = writable(result.type());
  // A shape that the file did not give could show a runtime a fault in a branch that is never taken, and make it
  // refuse the model.
  if (port.role() == Role::Branch) return has(result.metadata, key::kValueInfo) ? type : type.without_shape();
  const std::string* declared = port.output() ? find_metadata(port.output()->metadata, key::kResultType) : nullptr;
  if (!declared) return type;
  Lexer lexer(*declared, std::string(key::kResultType));
  return completed(std::move(type), parse_type(lexer));
}

}  // namespace regraft::onnx_io
