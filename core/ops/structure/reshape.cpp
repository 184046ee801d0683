// Reshape. An entry of its target means something else when it is 0 or -1 at run time, so a symbolic entry is the
// result's size only where that can be proved.
#include "regraft/core/ops/structure/reshape.h"

#include <algorithm>

#include "regraft/core/dim_cases.h"
#include "regraft/core/ops/structure/parts.h"
#include "regraft/core/ops/structure/support.h"

namespace regraft {
namespace {

bool may_be_zero(const Dim& size) { return size.range().contains(0); }
bool is_zero(const Dim& size) { return size == 0; }

// The quotient of two products, where no factor of the divisor is zero.
Dim quotient(Shape dividend, const Shape& divisor) {
  Dim rest = 1;
  for (const Dim& factor : divisor) {
    const auto equal = std::ranges::find(dividend, factor);
    if (equal == dividend.end() || factor == 0) {
      rest = rest * factor;
    } else {
      dividend.erase(equal);
    }
  }
  return floor_div(product(dividend), rest);
}

Shape without_zeros(Shape sizes) {
  std::erase_if(sizes, is_zero);
  return sizes;
}

using Substitution = std::function<std::optional<Dim>(const Symbol&)>;

struct Request {
  Shape input;
  Shape target;
  bool allow_zero = false;
  // What has been put for the symbols.
  Substitution assumed;

  // The entry that is -1, if there is one.
  std::optional<size_t> open() const {
    const auto found = std::ranges::find(target, Dim(-1));
    return found == target.end() ? std::nullopt : std::optional<size_t>(found - target.begin());
  }

  bool copies(size_t axis) const { return !allow_zero && axis < input.size(); }
  // What an entry stands for, unless it is -1.
  Dim size(size_t axis) const { return copies(axis) ? nonzero_or(target[axis], input[axis]) : target[axis]; }

  Shape sizes_except(std::optional<size_t> left_out) const {
    Shape sizes;
    for (size_t k = 0; k < target.size(); ++k) {
      if (k != left_out) sizes.push_back(size(k));
    }
    return sizes;
  }

  // Whether it fails on every run. No entry but the open one may be -1.
  bool fails() const {
    if (!allow_zero && std::ranges::any_of(std::span(target).subspan(std::min(input.size(), target.size())), is_zero)) {
      return true;
    }
    const Shape given = sizes_except(open());
    if (!open()) return provably_different(product(input), product(given));
    if (std::ranges::none_of(given, is_zero)) return false;
    return !allow_zero || std::ranges::none_of(input, may_be_zero);
  }

  Request substituted(const Substitution& value_of) const {
    Request result{input, target, allow_zero, value_of};
    for (Shape* dims : {&result.input, &result.target}) {
      for (Dim& dim : *dims) dim = dim.substitute(value_of);
    }
    return result;
  }
};

// The same request, with a new symbol for each of the input's sizes that is not known to be positive when its symbols
// are, such as (h - 3) / 2 + 1. That loses how they are related, but shows that they and their products are sizes.
Request with_plain_sizes(const Request& request) {
  Request plain = request;
  for (size_t axis = 0; axis < request.input.size(); ++axis) {
    const Dim& size = request.input[axis];
    if (size.range().min > 0 || size.is_unknown() || size == 0 || (size.symbol() && size.range().min == 0)) continue;
    const auto positive = [](Symbol symbol) -> std::optional<Dim> {
      if (symbol.range.min == 0 && symbol.range.max > 0) symbol.range.min = 1;
      return Dim(symbol);
    };
    if (size.substitute(positive).range().min > 0) continue;
    const Dim stand_in(Symbol{.serial = std::numeric_limits<uint32_t>::max(), .slot = static_cast<int32_t>(axis)});
    for (Shape* dims : {&plain.input, &plain.target}) {
      for (Dim& dim : *dims) {
        Dim factor = 1;
        while (!dim.constant() && !dim.is_unknown() && floor_div(dim, size) * size == dim) {
          dim = floor_div(dim, size);
          factor = factor * stand_in;
        }
        dim = dim * factor;
      }
    }
  }
  return plain;
}

// The request once for each choice of which symbols are zero and which are positive, less those where it fails.
std::vector<Request> cases_of(const Request& request) {
  constexpr size_t kMaxSymbols = 5;
  std::vector<Symbol> symbols;
  for (const Shape* dims : {&request.target, &request.input}) {
    for (const Dim& dim : *dims) {
      for (const Symbol& symbol : dim.symbols()) {
        const bool is_new = symbol.range.min == 0 && !std::ranges::contains(symbols, symbol);
        if (is_new && symbols.size() < kMaxSymbols) symbols.push_back(symbol);
      }
    }
  }
  std::vector<Request> cases;
  for (size_t zeros = 0; zeros < size_t{1} << symbols.size(); ++zeros) {
    Request one = request.substituted([symbols, zeros](Symbol symbol) -> std::optional<Dim> {
      const size_t index = std::ranges::find(symbols, symbol) - symbols.begin();
      if (index == symbols.size()) return std::nullopt;
      symbol.range.min = 1;
      return zeros >> index & 1 ? Dim(0) : Dim(symbol);
    });
    if (!one.fails()) cases.push_back(std::move(one));
  }
  return cases;
}

// Draws conclusions from the cases, which are made only if a quicker proof fails.
class Analysis {
 public:
  explicit Analysis(const Request& request) : request_(request) {}

  bool may_be_open(size_t axis) {
    const Dim& entry = request_.target[axis];
    if (!entry.range().contains(-1) || std::ranges::contains(request_.input, entry)) return false;
    return !provably_less_equal(0, given_sizes_exist(entry, request_.input)) &&
           !provably_less_equal(0, plain().target[axis]);
  }

  // Whether the entry is the result's size on every run that succeeds.
  bool is_literal(size_t axis) {
    const auto holds = [&](const Request& one) { return one.size(axis).identical(one.target[axis]); };
    const auto is_proved = [&](const Request& one) { return !one.target[axis].is_unknown() && holds(one); };
    return holds(request_) || std::ranges::all_of(cases(), is_proved);
  }

  // With allowzero, ONNX Runtime finds -1 beside a zero by leaving the zeros out of both products. This says whether
  // that is always the quotient that it is elsewhere.
  bool open_ignores_zeros(size_t open) {
    if (std::ranges::none_of(request_.sizes_except(open), may_be_zero)) return true;
    const Dim expected = quotient(plain().input, plain().sizes_except(open));
    return std::ranges::all_of(cases(), [&](const Request& one) {
      const Shape given = one.sizes_except(open);
      if (std::ranges::none_of(given, may_be_zero) || std::ranges::none_of(one.input, may_be_zero)) return true;
      const Shape input = without_zeros(one.input);
      if (std::ranges::any_of(input, may_be_zero) || std::ranges::any_of(without_zeros(given), may_be_zero))
        return false;
      return quotient(input, without_zeros(given)) == expected.substitute(one.assumed);
    });
  }

 private:
  const Request& plain() {
    if (!plain_) plain_ = with_plain_sizes(request_);
    return *plain_;
  }
  const std::vector<Request>& cases() {
    if (!cases_) cases_ = cases_of(plain());
    return *cases_;
  }

  const Request& request_;
  std::optional<Request> plain_;
  std::optional<std::vector<Request>> cases_;
};

// Where some entries may or may not be -1. A single one is still decided by the number of elements.
Shape result_with_doubts(const Request& request, const std::vector<size_t>& doubtful) {
  Shape result = request.sizes_except(std::nullopt);
  for (const size_t axis : doubtful) result[axis] = Dim::unknown();
  const Shape others = request.sizes_except(doubtful[0]);
  if (doubtful.size() == 1 && std::ranges::none_of(others, may_be_zero)) {
    result[doubtful[0]] = quotient(request.input, others);
  }
  return result;
}

// Sets the size at `open` from the others. False if no size fits.
bool fill_open(Shape& result, size_t open, const Request& request, Analysis& analysis) {
  Shape given = result;
  given.erase(given.begin() + open);
  Shape input = request.input;
  if (std::ranges::any_of(given, is_zero)) {
    input = without_zeros(input);
    given = without_zeros(given);
    if (std::ranges::any_of(input, may_be_zero) || std::ranges::any_of(given, may_be_zero)) input = {Dim::unknown()};
  } else if (request.allow_zero && !analysis.open_ignores_zeros(open)) {
    input = {Dim::unknown()};
  }
  result[open] = quotient(input, given);
  const Dim count = product(input);
  return !count.constant() || !product(given).constant() || result[open] * product(given) == count;
}

void infer_reshape(const Node& node, std::span<Facts> out) {
  const Shape* input = ops::inherit_element_type(node, out);
  const auto target = known_dims(node.operand(1));
  if (!target) return;
  const bool allow_zero = node.attribute<int64_t>("allowzero") != 0;
  // With an unknown rank, one more unknown size stands for all the others.
  out[0].type.shape = reshape_result(input ? *input : ops::unknown_sizes(target->size() + 1), *target, allow_zero);
  if (!out[0].type.shape) {
    const auto spell = [](const Shape& dims) {
      return join(dims, ", ", [](const Dim& dim) { return dim.to_string(); });
    };
    fail("[{}] cannot be reshaped to [{}]", input ? spell(*input) : "...", spell(*target));
  }
  out[0].contents = node.operand(0)->facts.contents;
}

std::vector<Data> run_reshape(const Call& call) {
  const Tensor& data = call.tensor(0);
  const Ints target = ops::list_operand(call, 1);
  const bool allow_zero = call.attribute<int64_t>("allowzero") != 0;
  const auto shape = reshape_result(ops::shape_of(data), to_shape(target), allow_zero);
  if (!shape) fail("[{}] cannot be reshaped to [{}]", join(data.shape()), join(target));
  if (allow_zero && std::ranges::contains(target, 0) && std::ranges::contains(target, -1)) {
    call.not_portable("-1 beside a zero");
  }
  return {data.reshaped(ops::fixed(*shape))};
}

bool reshape_can_fail(const Node& node) {
  const auto& input = required_operand(node, 0).shape();
  const auto target = known_dims(node.operand(1));
  if (!input || !target || node.operand(1)->rank() != 1) return true;
  const Request request{*input, *target, node.attribute<int64_t>("allowzero") != 0};
  const auto open = request.open();
  for (size_t k = 0; k < target->size(); ++k) {
    const Dim& entry = (*target)[k];
    if (k == open) continue;
    if (!provably_less_equal(0, entry) && !std::ranges::contains(*input, entry)) return true;
    if (!request.allow_zero && k >= input->size() && may_be_zero(entry)) return true;
  }
  const Shape given = request.sizes_except(open);
  if (!open) return product(given) != product(*input);
  return std::ranges::any_of(given, may_be_zero) || quotient(*input, given) * product(given) != product(*input);
}

}  // namespace

std::optional<Shape> reshape_result(const Shape& input, std::span<const Dim> target, bool allow_zero) {
  const auto is_invalid = [](const Dim& entry) { return entry.range().max < -1; };
  if (std::ranges::count(target, Dim(-1)) > 1 || std::ranges::any_of(target, is_invalid)) return std::nullopt;
  const Request request{input, {target.begin(), target.end()}, allow_zero};
  const auto open = request.open();
  Analysis analysis(request);
  std::vector<size_t> doubtful;
  for (size_t k = 0; k < target.size() && !open; ++k) {
    if (analysis.may_be_open(k)) doubtful.push_back(k);
  }
  if (!doubtful.empty()) return result_with_doubts(request, doubtful);
  if (request.fails()) return std::nullopt;

  Shape result;
  for (size_t k = 0; k < target.size(); ++k) {
    result.push_back(target[k] != 0 && analysis.is_literal(k) ? target[k] : request.size(k));
  }
  if (open && !fill_open(result, *open, request, analysis)) return std::nullopt;
  return result;
}

void ops::add_reshape_op(Definitions& all) { all.push_back({"Reshape", infer_reshape, run_reshape, reshape_can_fail}); }

}  // namespace regraft
