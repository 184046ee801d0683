#include "regraft/passes/recurrent/algebra.h"

#include <algorithm>
#include <cmath>

#include "regraft/core/error.h"

namespace regraft::passes {
namespace {

void add_term(Polynomial& sum, const Monomial& monomial, double coefficient) {
  constexpr size_t kMaxTerms = 64;
  sum[monomial] += coefficient;
  if (sum[monomial] == 0) sum.erase(monomial);
  require(sum.size() <= kMaxTerms, "the update has too many terms");
}

bool is_transposed(const Node& product, size_t operand) {
  return product.is("Gemm") && product.attribute<int64_t>(operand == 0 ? "transA" : "transB") != 0;
}

// Where an axis of a product's result is in the operand that is not the weights.
int64_t axis_in_data(const Node& product, size_t side, int64_t axis) {
  if (axis == kNoAxis) return kNoAxis;
  const Shape& weights = *product.operand(1 - side)->shape();
  const auto rank = static_cast<int64_t>(*product.operand(side)->rank());
  const int64_t from_end = static_cast<int64_t>(*product.output()->rank()) - axis;
  const bool is_in_weights =
      from_end > 2 ? from_end <= std::ssize(weights) && weights.end()[-from_end] != 1 : from_end != (side == 0 ? 2 : 1);
  require(rank >= std::max<int64_t>(from_end, 2) && !is_in_weights, "a product mixes the rows of the batch");
  return is_transposed(product, side) ? from_end - 1 : rank - from_end;
}

// All that a product sums over.
View data_of(const View& result, const Node& product, size_t side) {
  View data = result;
  data.value = product.operand(side);
  data.batch = axis_in_data(product, side, result.batch);
  data.time = axis_in_data(product, side, result.time);
  const auto features = feature_shape(data);
  require(features, "a size in the cell is not fixed");
  const bool sums_last = features->size() == 1 || (side == 0) != is_transposed(product, side);
  const int64_t depth = features->end()[sums_last ? -1 : -2];
  require(depth == element_count(*features), "a product takes several vectors for each row");
  data.at = identity_permutation(depth);
  return data;
}

std::optional<std::pair<double, double>> clip_bounds(const Node* node) {
  if (!node || !node->is("Clip")) return std::nullopt;
  const auto low = uniform_value(node->operand(1));
  const auto high = uniform_value(node->operand(2));
  return low && high ? std::optional(std::pair(*low, *high)) : std::nullopt;
}

}  // namespace

Polynomial number(double value) { return value == 0 ? Polynomial() : Polynomial{{Monomial(), value}}; }
Polynomial variable(int atom) { return {{Monomial{atom}, 1}}; }

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const auto& [monomial, coefficient] : b) add_term(a, monomial, coefficient);
  return a;
}

Polynomial operator-(const Polynomial& a, const Polynomial& b) { return a + b * number(-1); }

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial result;
  for (const auto& [left, x] : a) {
    for (const auto& [right, y] : b) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both));
      add_term(result, both, x * y);
    }
  }
  return result;
}

Division divide(const Polynomial& dividend, int atom) {
  Division result;
  for (const auto& [monomial, coefficient] : dividend) {
    Monomial rest = monomial;
    const auto found = std::ranges::find(rest, atom);
    const bool has_atom = found != rest.end();
    if (has_atom) rest.erase(found);
    (has_atom ? result.quotient : result.remainder)[rest] = coefficient;
  }
  return result;
}

std::optional<int> lone_atom(const Polynomial& polynomial) {
  if (polynomial.size() != 1) return std::nullopt;
  const auto& [monomial, coefficient] = *polynomial.begin();
  return monomial.size() == 1 && coefficient == 1 ? std::optional(monomial[0]) : std::nullopt;
}

std::optional<double> uniform_value(const Value* value) {
  return value && value->constant() ? value->constant()->splat() : std::nullopt;
}

int Algebra::intern(const Atom& atom) {
  const auto number = static_cast<int>(std::ranges::find(atoms_, atom) - atoms_.begin());
  if (number == std::ssize(atoms_)) atoms_.push_back(atom);
  return number;
}

int Algebra::name(const View& view, std::optional<int> atom) {
  const View source = origin(view, loop_);
  return names_.emplace_back(source, atom ? *atom : intern({.view = source})).second;
}

Polynomial Algebra::expand(const View& view) {
  constexpr int kMaxSteps = 2000;
  require(++steps_ <= kMaxSteps, "the update has too many terms");
  const View source = origin(view, loop_);
  const auto named = std::ranges::find(names_, source, &std::pair<View, int>::first);
  if (named != names_.end()) return variable(named->second);
  if (is_invariant(source, loop_)) {
    if (rows_of(source) != 1) return variable(intern({.view = source}));
    const auto value = uniform_value(source.value);
    if (value && std::isfinite(*value)) return number(*value);
    return variable(intern({.kind = Atom::Kind::Invariant, .weights = {source.value, source.at}}));
  }
  const Node* node = source.value->producer();
  return node ? expand_op(source, *node) : variable(intern({.view = source}));
}

Polynomial Algebra::expand_op(const View& view, const Node& node) {
  const auto operand = [&](size_t index) { return expand(broadcast_from(view, node.operand(index))); };
  if (node.is("Add") || node.is("Sum")) {
    Polynomial sum;
    for (size_t k = 0; k < node.operand_count(); ++k) sum = sum + operand(k);
    return sum;
  }
  if (node.is("Neg")) return number(0) - operand(0);
  if (node.is("Sub") || node.is("Mul")) {
    const Polynomial left = operand(0);
    const Polynomial right = operand(1);
    if (node.is("Sub")) return left - right;
    // A product with zero may be NaN.
    if (!left.empty() && !right.empty()) return left * right;
  }
  if (const double divisor = node.is("Div") ? uniform_value(node.operand(1)).value_or(0) : 0; std::isnormal(divisor)) {
    return operand(0) * number(1 / divisor);
  }
  if (node.is("MatMul")) return expand_product(view, node);
  if (node.is("Gemm")) {
    const Polynomial product = expand_product(view, node) * number(node.attribute<float>("alpha"));
    return node.operand(2) ? product + operand(2) * number(node.attribute<float>("beta")) : product;
  }
  return variable(intern(activation_at(view, node).value_or(Atom{.view = view})));
}

Polynomial Algebra::expand_product(const View& view, const Node& node) {
  const bool is_in_body = &node.graph() == &loop_.body();
  // Before the loop, the data is what has an axis for the steps.
  const size_t side =
      is_in_body ? is_invariant(node.operand(0), loop_) : node.operand(0)->rank() < node.operand(1)->rank();
  Value* weights = node.operand(1 - side);
  require(!is_in_body || is_invariant(weights, loop_), "neither side of a product is the same on every trip");
  require(weights->type().fixed_shape() && weights->rank() >= 2 && node.operand(side)->shape() && view.value->shape(),
          "the weights of a product are not a matrix of fixed shape");
  require(element_count(*weights->type().fixed_shape()) > 0, "the weights of a product are empty");
  products_.push_back(&node);
  Polynomial sum;
  Weights::Span span{.is_last_axis = (side == 1) != is_transposed(node, 1 - side)};
  for (const View& part : parts_of(data_of(view, node, side), loop_)) {
    span.begin = span.end;
    span.end += std::ssize(part.at);
    sum = sum + variable(intern({.kind = Atom::Kind::Product, .view = part, .weights = {weights, view.at, span}}));
  }
  return sum;
}

std::optional<Atom> Algebra::activation_at(const View& view, const Node& node) const {
  Atom atom{.kind = Atom::Kind::Activation};
  if (clip_bounds(&node) == std::pair(0.0, 1.0)) {
    atom.activation = {"HardSigmoid", 2, 1, 0};
  } else if (const Activation* known = find_activation(node.op().text())) {
    atom.activation = *known;
    atom.activation.alpha = node.attributes().get_or<float>("alpha", known->alpha);
    atom.activation.beta = node.attributes().get_or<float>("beta", known->beta);
  } else {
    return std::nullopt;
  }
  atom.view = origin(broadcast_from(view, node.operand(0)), loop_);
  const Node* clip = atom.view.value->producer();
  if (const auto bounds = clip_bounds(clip); bounds && bounds->second > 0 && bounds->first == -bounds->second) {
    atom.clip = static_cast<float>(bounds->second);
    atom.view = origin(broadcast_from(atom.view, clip->operand(0)), loop_);
  }
  return atom;
}

}  // namespace regraft::passes
