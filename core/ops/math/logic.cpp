// Comparisons, logic on bools and on bits, and Where.

#include <array>
#include <cmath>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/map.h"
#include "regraft/core/ops/math/reader.h"
#include "regraft/core/ops/math/walk.h"

namespace regraft::ops {
namespace {

using Elements = std::span<const Dim>;
using enum ElementType;

template <class Compare>
std::vector<Data> run_comparison(const Call& call) {
  return {map_elements(call, operand_pair(call), Bool, Timing::Anytime, Compare())};
}

std::vector<Data> run_equal(const Call& call) {
  if (call.tensor(0).type() != String) return run_comparison<std::equal_to<>>(call);
  const Tensor& a = call.tensor(0);
  const Tensor& b = call.tensor(1);
  TensorBuffer result = call.allocate(Bool, broadcast_sizes(a.shape(), b.shape()));
  Walk left = Walk::broadcasting(a.shape(), result.shape());
  Walk right = Walk::broadcasting(b.shape(), result.shape());
  for (uint8_t& equal : result.as<uint8_t>()) equal = a.strings()[left.next()] == b.strings()[right.next()];
  return {std::move(result).finish()};
}

// Bools are carried as 0 and 1, so this serves them too.
template <class Operator>
std::vector<Data> run_bitwise(const Call& call) {
  return {map_elements(call, operand_pair(call), call.tensor(0).type(), Timing::Anytime, Operator())};
}

std::vector<Data> run_not(const Call& call) {
  require(call.tensor(0).type() == Bool, "its operand must be bool");
  return {map_elements(call, {call.tensor(0)}, Bool, Timing::Anytime, [](std::integral auto x) { return !x; })};
}

std::vector<Data> run_bitwise_not(const Call& call) {
  require(is_integer(call.tensor(0).type()), "its operand must be an integer");
  return {map_elements(call, {call.tensor(0)}, call.tensor(0).type(), Timing::Anytime, std::bit_not())};
}

std::vector<Data> run_bit_shift(const Call& call) {
  const auto& direction = call.attribute<std::string>("direction");
  require(direction == "LEFT" || direction == "RIGHT", "the direction must be LEFT or RIGHT, not '{}'", direction);
  const bool left = direction == "LEFT";
  const ElementType type = call.tensor(0).type();
  const auto width = static_cast<uint64_t>(bit_width(type));
  return {map_elements(call, operand_pair(call), type, Timing::Now, [&]<std::integral T>(T x, T by) -> T {
    if (static_cast<uint64_t>(by) < width) return left ? x << by : x >> by;
    // The opset that added signed types is the first to define this.
    if (!is_signed_integer(type)) call.not_portable("a shift by the type's width or more");
    return !left && std::signbit(x) ? -1 : 0;
  })};
}

template <class T>
Tensor choose_numbers(const Call& call, const Ints& shape) {
  TensorBuffer result = call.allocate(call.tensor(1).type(), shape);
  std::array<Reader<T>, 3> readers{{{call.tensor(0), shape}, {call.tensor(1), shape}, {call.tensor(2), shape}}};
  std::array<std::array<T, kRunLength>, 3> runs;
  const int64_t count = element_count(shape);
  for (int64_t first = 0; first < count; first += kRunLength) {
    const size_t length = std::min(kRunLength, count - first);
    for (size_t k = 0; k < readers.size(); ++k) readers[k].read({runs[k].data(), length});
    for (size_t k = 0; k < length; ++k) {
      const T x = runs[1][k];
      const T y = runs[2][k];
      runs[0][k] = runs[0][k] != 0 ? x : y;
    }
    narrow<T>(result.type(), {runs[0].data(), length}, result.bytes().data(), first);
  }
  return std::move(result).finish();
}

std::vector<Data> run_where(const Call& call) {
  const Tensor& condition = call.tensor(0);
  const Tensor& x = call.tensor(1);
  const Tensor& y = call.tensor(2);
  require(condition.type() == Bool, "the condition must be bool");
  require_same_type(x, y);
  const Ints shape = broadcast_sizes(condition.shape(), broadcast_sizes(x.shape(), y.shape()));
  if (x.type() != String)
    return {with_narrow_carrier(x.type(), [&]<class T>(T) { return choose_numbers<T>(call, shape); })};
  const int64_t count = element_count(shape);
  const Bytes flags = condition.bytes();
  Walk over_flags = Walk::broadcasting(condition.shape(), shape);
  Walk over_x = Walk::broadcasting(x.shape(), shape);
  Walk over_y = Walk::broadcasting(y.shape(), shape);
  call.budget().allow_bytes(byte_size_of(U8, {{count, sizeof(std::string)}}));
  std::vector<std::string> chosen(count);
  for (std::string& text : chosen) {
    const std::string& first = x.strings()[over_x.next()];
    const std::string& second = y.strings()[over_y.next()];
    text = flags.data()[over_flags.next()] != std::byte{} ? first : second;
    call.budget().spend(std::ssize(text) + 1);
  }
  return {Tensor::from_strings(shape, std::move(chosen))};
}

Dim verdict(bool proved, bool refuted) { return proved ? 1 : refuted ? 0 : Dim::unknown(); }

Dim is_equal(const Dim& a, const Dim& b) { return verdict(a == b, provably_different(a, b)); }
Dim is_less(const Dim& a, const Dim& b) { return verdict(provably_less(a, b), provably_less_equal(b, a)); }
Dim is_greater(const Dim& a, const Dim& b) { return is_less(b, a); }
Dim is_at_most(const Dim& a, const Dim& b) { return 1 - is_less(b, a); }
Dim is_at_least(const Dim& a, const Dim& b) { return 1 - is_less(a, b); }
Dim both(const Dim& a, const Dim& b) {
  return a == 0 || b == 0 ? 0 : a == 1 || a == b ? b : b == 1 ? a : Dim::unknown();
}
Dim either(const Dim& a, const Dim& b) { return 1 - both(1 - a, 1 - b); }

Dim just_one(const Dim& a, const Dim& b) {
  if (a == b) return 0;
  return a.constant() || b.constant() ? a + b - 2 * a * b : Dim::unknown();
}

template <Dim (*rule)(const Dim&, const Dim&)>
void infer_predicate(const Node& node, std::span<Facts> outputs) {
  infer_broadcast(node, outputs[0], Bool, [](const Node&, Elements x) { return rule(x.front(), x.back()); });
}

void infer_not(const Node& node, std::span<Facts> outputs) {
  infer_broadcast(node, outputs[0], Bool, [](const Node&, Elements x) { return 1 - x[0]; });
}

void infer_bits(const Node& node, std::span<Facts> outputs) { infer_broadcast(node, outputs[0], shared_type(node)); }

// Before opset 12, this is how the lesser or the greater of two integers is spelt.
Dim chosen_by_comparison(const Node& where, const Dim& x, const Dim& y) {
  const Node* less = where.operand(0)->produced_by("Less");
  if (!less) return Dim::unknown();
  const Dim a = known_dim(less->operand(0));
  const Dim b = known_dim(less->operand(1));
  return x == a && y == b ? min(a, b) : x == b && y == a ? max(a, b) : Dim::unknown();
}

void infer_where(const Node& node, std::span<Facts> outputs) {
  required_operand(node, 2);
  infer_broadcast(node, outputs[0], shared_type(node, 1), [](const Node& where, Elements x) {
    return x[0] == 1 || x[1] == x[2] ? x[1] : x[0] == 0 ? x[2] : chosen_by_comparison(where, x[1], x[2]);
  });
}

}  // namespace

void add_logic_ops(Definitions& all) {
  const auto add = [&](Name op, auto infer, auto kernel, bool is_commutative = false) {
    all.push_back({.op = op,
                   .infer = infer,
                   .kernel = kernel,
                   .can_fail = may_not_broadcast,
                   .is_elementwise = true,
                   .is_commutative = is_commutative});
  };
  constexpr bool kCommutes = true;
  add("Equal", infer_predicate<is_equal>, run_equal, kCommutes);
  add("Less", infer_predicate<is_less>, run_comparison<std::less<>>);
  add("Greater", infer_predicate<is_greater>, run_comparison<std::greater<>>);
  add("LessOrEqual", infer_predicate<is_at_most>, run_comparison<std::less_equal<>>);
  add("GreaterOrEqual", infer_predicate<is_at_least>, run_comparison<std::greater_equal<>>);
  add("And", infer_predicate<both>, run_bitwise<std::bit_and<>>, kCommutes);
  add("Or", infer_predicate<either>, run_bitwise<std::bit_or<>>, kCommutes);
  add("Xor", infer_predicate<just_one>, run_bitwise<std::bit_xor<>>, kCommutes);
  add("Not", infer_not, run_not);
  add("BitwiseAnd", infer_bits, run_bitwise<std::bit_and<>>, kCommutes);
  add("BitwiseOr", infer_bits, run_bitwise<std::bit_or<>>, kCommutes);
  add("BitwiseXor", infer_bits, run_bitwise<std::bit_xor<>>, kCommutes);
  add("BitwiseNot", infer_bits, run_bitwise_not);
  add("BitShift", infer_bits, run_bit_shift);
  add("Where", infer_where, run_where);
}

}  // namespace regraft::ops
