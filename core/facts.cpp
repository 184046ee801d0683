#include "regraft/core/facts.h"

namespace regraft {

Facts Facts::of(const Tensor& tensor) {
  Facts facts{.type = Type::tensor(tensor.type(), to_shape(tensor.shape())), .constant = tensor};
  if (has_tracked_contents(facts.type)) facts.contents = to_shape(tensor.to_ints());
  return facts;
}

bool Facts::identical(const Facts& other) const {
  const auto storage = [](const Facts& facts) { return facts.constant ? facts.constant->storage() : nullptr; };
  return type.identical(other.type) && storage(*this) == storage(other) &&
         contents.has_value() == other.contents.has_value() &&
         (!contents || regraft::identical(*contents, *other.contents));
}

std::optional<Tensor> Facts::known_tensor() const {
  if (constant || !contents) return constant;
  const auto values = to_ints(*contents);
  if (!values) return std::nullopt;
  return Tensor::from_ints(type.element, *type.fixed_shape(), *values);
}

Interval range_of(ElementType type) {
  if (type == ElementType::Bool) return {0, 1};
  const int digits = bit_width(type) - is_signed_integer(type);
  const int64_t largest = digits >= 63 ? Interval().max : (int64_t{1} << digits) - 1;
  return {is_signed_integer(type) ? -largest - 1 : 0, largest};
}

bool has_tracked_contents(const Type& type) {
  if (!type.is_tensor() || !type.shape || type.element == ElementType::U64) return false;
  if (!is_integer(type.element) && type.element != ElementType::Bool) return false;
  int64_t count = 1;
  for (const Dim& dim : *type.shape) {
    const int64_t size = dim.constant().value_or(-1);
    if (size < 0 || size > kMaxContents) return false;
    count *= size;
    if (count > kMaxContents) return false;
  }
  return true;
}

Facts common_facts(const Facts& a, const Facts& b) {
  Facts common{.type = common_type(a.type, b.type)};
  if (a.contents && b.contents && has_tracked_contents(common.type)) {
    common.contents = a.contents;
    for (size_t k = 0; k < a.contents->size(); ++k) {
      if ((*a.contents)[k] != (*b.contents)[k]) (*common.contents)[k] = Dim::unknown();
    }
  }
  return common;
}

}  // namespace regraft
