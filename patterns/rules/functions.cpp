#include <algorithm>
#include <cmath>

#include "regraft/core/op.h"
#include "regraft/patterns/numbers.h"
#include "regraft/patterns/rules/expression.h"

namespace regraft::rules {
namespace {

using In = std::span<const Datum>;
// True, false, or not proved either way.
using Truth = std::optional<bool>;

// No guard has a use for a longer list, and a constant's would have to be read.
constexpr int64_t kMaxList = 1 << 16;

Value& value(const Datum& datum) { return *std::get<Value*>(datum); }
const Dim& dim(const Datum& datum) { return std::get<Dim>(datum); }
const Shape& list(const Datum& datum) { return std::get<Shape>(datum); }
const Doubles& doubles(const Datum& datum) { return std::get<Doubles>(datum); }
Datum integer(size_t number) { return Dim(static_cast<int64_t>(number)); }
Datum datum_of(Truth truth) { return truth ? Datum(*truth) : Unknown(); }

Truth truth_of(const Datum& datum) {
  return std::holds_alternative<bool>(datum) ? Truth(std::get<bool>(datum)) : std::nullopt;
}

int64_t fixed(const Datum& datum) {
  require(dim(datum).constant(), "a symbolic integer");
  return *dim(datum).constant();
}

Ints fixed_list(const Datum& datum) {
  const auto ints = to_ints(list(datum));
  require(ints, "a symbolic list");
  return *ints;
}

Ints permutation(const Datum& datum) {
  Ints perm = fixed_list(datum);
  require(is_permutation(perm), "not a permutation");
  return perm;
}

ElementType element(const Datum& datum) {
  const auto type = static_cast<ElementType>(fixed(datum));
  require(is_known(type) && static_cast<int64_t>(type) == fixed(datum), "not an element type");
  return type;
}

Truth proved(bool is_true, bool is_false) { return is_true || is_false ? Truth(is_true) : std::nullopt; }
Truth both(Truth a, Truth b) { return proved(a == true && b == true, a == false || b == false); }
Truth either(Truth a, Truth b) { return proved(a == true || b == true, a == false && b == false); }
Truth equal(const Dim& a, const Dim& b) { return proved(a == b, provably_different(a, b)); }
Datum less(const Dim& a, const Dim& b) { return datum_of(proved(provably_less(a, b), provably_less_equal(b, a))); }
Datum at_most(const Dim& a, const Dim& b) { return datum_of(proved(provably_less_equal(a, b), provably_less(b, a))); }

Truth equal(const Shape& a, const Shape& b) {
  Truth all = a.size() == b.size();
  for (size_t k = 0; k < a.size() && all != false; ++k) all = both(all, equal(a[k], b[k]));
  return all;
}

Datum same_lists(In in) { return datum_of(equal(list(in[0]), list(in[1]))); }
Datum same_attributes(In in) { return identical(std::get<Attribute>(in[0]), std::get<Attribute>(in[1])); }
Datum same_doubles(In in) {
  return std::ranges::equal(doubles(in[0]), doubles(in[1]), same_number, nearest_f32, nearest_f32);
}

// Two values that are not one may still be equal on some run.
Datum same_values(In in) {
  const Value& a = value(in[0]);
  const Value& b = value(in[1]);
  if (&a == &b) return true;
  return a.constant() && b.constant() ? Datum(*a.constant() == *b.constant()) : Unknown();
}

Datum is_present(In in) {
  return std::holds_alternative<Unknown>(in[0]) ? in[0] : Datum(!std::holds_alternative<Absent>(in[0]));
}

Datum is_tensor(In in) {
  const Type& type = value(in[0]).type();
  return type.kind == Type::Kind::Unknown ? Unknown() : Datum(type.is_tensor());
}

Datum same_shape(In in) {
  const Value& a = value(in[0]);
  const Value& b = value(in[1]);
  if (&a == &b) return true;
  return a.shape() && b.shape() ? datum_of(equal(*a.shape(), *b.shape())) : Unknown();
}

Datum same_type(In in) {
  if (&value(in[0]) == &value(in[1])) return true;
  const Type& a = value(in[0]).type();
  const Type& b = value(in[1]).type();
  if (contradict(a, b)) return false;
  if (!a.is_tensor() || !b.is_tensor() || !is_known(a.element) || !a.shape || !b.shape) return Unknown();
  return a.element == b.element ? datum_of(equal(*a.shape, *b.shape)) : Unknown();
}

// A scalar fits even a value of unknown rank.
Datum broadcasts_into(In in) {
  const Datum narrow = converted(in[0], Sort::Shape);
  const Datum wide = converted(in[1], Sort::Shape);
  if (!std::holds_alternative<Shape>(narrow)) return Unknown();
  if (list(narrow).empty()) return true;
  if (!std::holds_alternative<Shape>(wide)) return Unknown();
  Truth all = list(narrow).size() <= list(wide).size();
  for (size_t back = 1; back <= list(narrow).size() && all != false; ++back) {
    const Dim& size = list(narrow).end()[-back];
    all = both(all, either(equal(size, 1), equal(size, list(wide).end()[-back])));
  }
  return datum_of(all);
}

Datum splat(In in) {
  const Tensor* tensor = value(in[0]).constant();
  const auto number = tensor ? tensor->splat() : std::nullopt;
  if (!number) return Unknown();
  return tensor->type() == ElementType::F32 ? Datum(static_cast<float>(*number)) : Datum(*number);
}

Datum ints(In in) {
  const Facts& facts = value(in[0]).facts;
  if (facts.contents) return *facts.contents;
  if (!facts.constant || facts.constant->count() > kMaxList) return Unknown();
  const Ints elements = facts.constant->to_ints();
  require(std::ranges::all_of(elements, [&](int64_t item) { return range_of(facts.type.element).contains(item); }),
          "a u64 that wraps");
  return to_shape(elements);
}

Datum tensor_of(ElementType type, Ints shape, const Ints& items) {
  if (is_float(type))
    return Attribute(Tensor::from_doubles(type, std::move(shape), Doubles(items.begin(), items.end())));
  require(is_integer(type) || type == ElementType::Bool, "not a number type");
  for (const int64_t item : items) require(range_of(type).contains(item), "out of range");
  return Attribute(Tensor::from_ints(type, std::move(shape), items));
}

Datum tensor_of(ElementType type, Ints shape, const Doubles& items) {
  if (is_float(type)) return Attribute(Tensor::from_doubles(type, std::move(shape), items));
  for (const double item : items) require(item == std::trunc(item) && std::abs(item) < 0x1p63, "not an integer");
  return tensor_of(type, std::move(shape), Ints(items.begin(), items.end()));
}

Datum is_invariant(In in) {
  const Value& subject = value(in[0]);
  return subject.constant() || (subject.port() && subject.port()->role() == Role::Invariant);
}

Datum item_of(In in) { return list(in[0])[normalize_axis(fixed(in[1]), list(in[0]).size())]; }

Datum contains(In in) {
  Truth any = false;
  for (const Dim& item : list(in[0])) any = either(any, equal(item, dim(in[1])));
  return datum_of(any);
}

Datum joined(In in) {
  Shape all = list(in[0]);
  all.append_range(list(in[1]));
  return all;
}

Datum permute(In in) {
  require(list(in[0]).size() == list(in[1]).size(), "lengths differ");
  return permuted(list(in[0]), permutation(in[1]));
}

size_t length(const Datum& datum) {
  require(Interval{0, kMaxList}.contains(fixed(datum)), "not a length");
  return fixed(datum);
}

const Dim& divisor(const Datum& datum) {
  require(provably_different(dim(datum), 0), "it may be zero");
  return dim(datum);
}

// clang-format off
void add_operators(std::vector<Function>& table) {
  using enum Sort;
  table.append_range(std::initializer_list<Function>{
      {"and", {Bool, Bool}, Bool, [](In in) { return datum_of(both(truth_of(in[0]), truth_of(in[1]))); }, true},
      {"or", {Bool, Bool}, Bool, [](In in) { return datum_of(either(truth_of(in[0]), truth_of(in[1]))); }, true},
      {"not", {Bool}, Bool, [](In in) -> Datum { return !std::get<bool>(in[0]); }},
      {"==", {Bool, Bool}, Bool, [](In in) -> Datum { return truth_of(in[0]) == truth_of(in[1]); }},
      {"==", {Int, Int}, Bool, [](In in) { return datum_of(equal(dim(in[0]), dim(in[1]))); }},
      {"==", {Float, Float}, Bool, [](In in) -> Datum { return same_number(number_of(in[0]), number_of(in[1])); }},
      {"==", {Ints, Ints}, Bool, same_lists},
      {"==", {Floats, Floats}, Bool, same_doubles},
      {"==", {Value, Value}, Bool, same_values},
      {"==", {String, String}, Bool, same_attributes},
      {"==", {Strings, Strings}, Bool, same_attributes},
      {"==", {Tensor, Tensor}, Bool, same_attributes},
      {"==", {Type, Type}, Bool, same_attributes},
      {"<", {Int, Int}, Bool, [](In in) { return less(dim(in[0]), dim(in[1])); }},
      {">", {Int, Int}, Bool, [](In in) { return less(dim(in[1]), dim(in[0])); }},
      {"<=", {Int, Int}, Bool, [](In in) { return at_most(dim(in[0]), dim(in[1])); }},
      {">=", {Int, Int}, Bool, [](In in) { return at_most(dim(in[1]), dim(in[0])); }},
      {"<", {Float, Float}, Bool, [](In in) -> Datum { return number_of(in[0]) < number_of(in[1]); }},
      {">", {Float, Float}, Bool, [](In in) -> Datum { return number_of(in[0]) > number_of(in[1]); }},
      {"<=", {Float, Float}, Bool, [](In in) -> Datum { return number_of(in[0]) <= number_of(in[1]); }},
      {">=", {Float, Float}, Bool, [](In in) -> Datum { return number_of(in[0]) >= number_of(in[1]); }},
      {"-", {Int}, Int, [](In in) -> Datum { return -dim(in[0]); }},
      {"+", {Int, Int}, Int, [](In in) -> Datum { return dim(in[0]) + dim(in[1]); }},
      {"-", {Int, Int}, Int, [](In in) -> Datum { return dim(in[0]) - dim(in[1]); }},
      {"*", {Int, Int}, Int, [](In in) -> Datum { return dim(in[0]) * dim(in[1]); }},
      {"/", {Int, Int}, Int, [](In in) -> Datum { return floor_div(dim(in[0]), divisor(in[1])); }},
      {"%", {Int, Int}, Int, [](In in) -> Datum { return floor_mod(dim(in[0]), divisor(in[1])); }},
      {"-", {Float}, Float, [](In in) -> Datum { return -number_of(in[0]); }},
      {"+", {Float, Float}, Float, [](In in) -> Datum { return number_of(in[0]) + number_of(in[1]); }},
      {"-", {Float, Float}, Float, [](In in) -> Datum { return number_of(in[0]) - number_of(in[1]); }},
      {"*", {Float, Float}, Float, [](In in) -> Datum { return number_of(in[0]) * number_of(in[1]); }},
      {"/", {Float, Float}, Float, [](In in) -> Datum { return number_of(in[0]) / number_of(in[1]); }},
      {"+", {Ints, Ints}, Ints, joined},
      {"[]", {Ints, Int}, Int, item_of},
      {"[]", {Floats, Int}, Float,
       [](In in) -> Datum {
         return static_cast<float>(doubles(in[0])[normalize_axis(fixed(in[1]), doubles(in[0]).size())]);
       }},
      {"present", {Any}, Bool, is_present, true},
      {"default", {Any, Any}, Any, [](In in) { return in[std::holds_alternative<Absent>(in[0])]; }, true},
  });
}

void add_value_functions(std::vector<Function>& table) {
  using enum Sort;
  table.append_range(std::initializer_list<Function>{
      {"rank", {Shape}, Int, [](In in) { return integer(list(in[0]).size()); }},
      {"shape", {Shape}, Ints, [](In in) { return in[0]; }},
      {"dim", {Shape, Int}, Int, item_of},
      {"count", {Shape}, Int, [](In in) -> Datum { return product(list(in[0])); }},
      {"dtype", {ElementType}, ElementType, [](In in) { return in[0]; }},
      {"is_tensor", {Value}, Bool, is_tensor},
      {"is_float", {ElementType}, Bool, [](In in) -> Datum { return is_float(element(in[0])); }},
      {"is_integer", {ElementType}, Bool, [](In in) -> Datum { return is_integer(element(in[0])); }},
      {"is_signed", {ElementType}, Bool, [](In in) -> Datum { return is_signed_integer(element(in[0])); }},
      {"bits", {ElementType}, Int, [](In in) { return integer(bit_width(element(in[0]))); }},
      {"lossless", {ElementType, ElementType}, Bool,
       [](In in) -> Datum { return holds_every_value(element(in[1]), element(in[0])); }},
      {"same_shape", {Value, Value}, Bool, same_shape},
      {"same_type", {Value, Value}, Bool, same_type},
      {"broadcasts_into", {Shape, Shape}, Bool, broadcasts_into, true},
      {"is_constant", {Value}, Bool, [](In in) -> Datum { return value(in[0]).constant() != nullptr; }},
      {"splat", {Value}, Float, splat},
      {"ints", {Value}, Ints, ints},
      {"constant", {ElementType, Int}, Tensor,
       [](In in) { return tensor_of(element(in[0]), {}, regraft::Ints{fixed(in[1])}); }},
      {"constant", {ElementType, Float}, Tensor,
       [](In in) { return tensor_of(element(in[0]), {}, Doubles{number_of(in[1])}); }},
      {"constant", {ElementType, Ints}, Tensor,
       [](In in) { return tensor_of(element(in[0]), {std::ssize(list(in[1]))}, fixed_list(in[1])); }},
      {"constant", {ElementType, Floats}, Tensor,
       [](In in) { return tensor_of(element(in[0]), {std::ssize(doubles(in[1]))}, doubles(in[1])); }},
      {"uses", {Value}, Int, [](In in) { return integer(value(in[0]).uses().size()); }},
      {"one_use", {Value}, Bool, [](In in) -> Datum { return value(in[0]).has_one_use(); }},
      {"invariant", {Value}, Bool, is_invariant},
      {"is_pure", {Value}, Bool,
       [](In in) -> Datum { return !value(in[0]).producer() || is_pure(*value(in[0]).producer()); }},
      {"can_fail", {Value}, Bool,
       [](In in) -> Datum { return value(in[0]).producer() && can_fail(*value(in[0]).producer()); }},
  });
}

void add_list_functions(std::vector<Function>& table) {
  using enum Sort;
  table.append_range(std::initializer_list<Function>{
      {"compose", {Ints, Ints}, Ints,
       [](In in) -> Datum { return to_shape(compose(permutation(in[0]), permutation(in[1]))); }},
      {"inverse", {Ints}, Ints, [](In in) -> Datum { return to_shape(inverse(permutation(in[0]))); }},
      {"is_identity", {Ints}, Bool, [](In in) -> Datum { return is_identity(fixed_list(in[0])); }},
      {"permute", {Ints, Ints}, Ints, permute},
      {"reversed", {Ints}, Ints,
       [](In in) -> Datum { return regraft::Shape(list(in[0]).rbegin(), list(in[0]).rend()); }},
      {"range", {Int}, Ints, [](In in) -> Datum { return to_shape(identity_permutation(length(in[0]))); }},
      {"len", {Ints}, Int, [](In in) { return integer(list(in[0]).size()); }},
      {"len", {Floats}, Int, [](In in) { return integer(doubles(in[0]).size()); }},
      {"len", {Strings}, Int,
       [](In in) { return integer(std::get<regraft::Strings>(std::get<Attribute>(in[0])).size()); }},
      {"len", {Values}, Int, [](In in) { return integer(std::get<regraft::Values>(in[0]).size()); }},
      {"product", {Ints}, Int, [](In in) -> Datum { return product(list(in[0])); }},
      {"contains", {Ints, Int}, Bool, contains},
      {"axis", {Int, Int}, Int, [](In in) -> Datum { return Dim(normalize_axis(fixed(in[0]), length(in[1]))); }},
      {"min", {Int, Int}, Int, [](In in) -> Datum { return min(dim(in[0]), dim(in[1])); }},
      {"max", {Int, Int}, Int, [](In in) -> Datum { return max(dim(in[0]), dim(in[1])); }},
  });
}
// clang-format on

}  // namespace

std::span<const Function> all_functions() {
  static const std::vector<Function> table = [] {
    std::vector<Function> all;
    for (const auto add : {add_operators, add_value_functions, add_list_functions}) add(all);
    return all;
  }();
  return table;
}

}  // namespace regraft::rules
