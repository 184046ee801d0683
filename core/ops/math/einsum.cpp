#include "regraft/core/ops/math/einsum.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/matrix.h"
#include "regraft/core/ops/math/walk.h"

namespace regraft::ops {
namespace {

constexpr std::string_view kEllipsis = "...";

Labels parse_term(std::string_view term, int64_t ellipsis_rank) {
  Labels labels;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t k = 0; k < term.size(); ++k) {
    if (k == ellipsis) {
      for (int64_t back = ellipsis_rank; back > 0; --back) labels.push_back(-back);
      k += kEllipsis.size() - 1;
    } else {
      require(std::isalpha(static_cast<unsigned char>(term[k])), "'{}' is not a term of an equation", term);
      labels.push_back(term[k]);
    }
  }
  return labels;
}

// The ellipsis, and then the letters that occur once.
Labels implicit_result(const Equation& equation, std::string_view terms) {
  Labels labels;
  for (const auto& [label, size] : equation.sizes) {
    if (label < 0 || std::ranges::count(terms, label) == 1) labels.push_back(label);
  }
  if (!labels.empty() && labels.back() >= 'a' &&
      std::ranges::any_of(labels, [](int64_t c) { return c > 0 && c < 'a'; })) {
    throw Unsupported("runtimes disagree on the order of capital and small letters");
  }
  return labels;
}

Equation parse(const Node& node, std::span<const Shape> shapes) {
  std::string text = node.attribute<std::string>("equation");
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string terms = text.substr(0, arrow);
  require(std::ranges::count(terms, ',') + 1 == std::ssize(shapes), "the equation needs one term for each operand");
  Equation equation;
  size_t start = 0;
  for (const Shape& shape : shapes) {
    const std::string term = terms.substr(start, terms.find(',', start) - start);
    start += term.size() + 1;
    const Labels labels = parse_term(term, std::ssize(shape) - std::ssize(term) + std::ssize(kEllipsis));
    require(labels.size() == shape.size(), "'{}' does not fit an operand of rank {}", term, shape.size());
    for (size_t k = 0; k < shape.size(); ++k) {
      Dim& size = equation.sizes.try_emplace(labels[k], 1).first->second;
      size = broadcast(Shape{size}, Shape{shape[k]})[0];
    }
    equation.operands.push_back(labels);
  }
  const int64_t ellipsis_rank = equation.sizes.empty() ? 0 : std::max<int64_t>(0, -equation.sizes.begin()->first);
  equation.result =
      arrow == std::string::npos ? implicit_result(equation, terms) : parse_term(text.substr(arrow + 2), ellipsis_rank);
  for (const int64_t label : equation.result) {
    require(equation.sizes.contains(label) && std::ranges::count(equation.result, label) == 1,
            "each letter of the result must occur once in it, and also in an operand");
  }
  return equation;
}

void infer_einsum(const Node& node, std::span<Facts> outputs) {
  outputs[0].type = Type::tensor(shared_type(node));
  if (const auto equation = known_equation(node)) outputs[0].type.shape = equation->shape_of(equation->result);
}

Dim einsum_cost(const Node& node) {
  const auto equation = known_equation(node);
  return equation ? product(equation->shape_of(equation->all_labels())) : Dim::unknown();
}

// Over all labels, with offsets into one operand. A label that it repeats walks its diagonal.
Walk walk_operand(const Labels& all, const Ints& sizes, const Labels& own, const Ints& shape) {
  const Ints own_strides = strides_of(shape);
  Ints strides(all.size());
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (shape[axis] != 1) strides[std::ranges::find(all, own[axis]) - all.begin()] += own_strides[axis];
  }
  return {sizes, strides};
}

template <class T>
Tensor contract(const Call& call, const Equation& equation) {
  using Exact = std::conditional_t<std::integral<T>, uint64_t, double>;
  const ElementType type = call.tensor(0).type();
  const Labels all = equation.all_labels();
  const Ints sizes = *to_ints(equation.shape_of(all));
  spend(call, {element_count(sizes), std::ssize(equation.operands)});
  std::vector<Array<T>> operands;
  std::vector<Walk> walks;
  for (size_t k = 0; k < equation.operands.size(); ++k) {
    operands.push_back(load_factor<T>(call, call.tensor(k)));
    walks.push_back(walk_operand(all, sizes, equation.operands[k], operands[k].shape));
  }
  Array<T> result = blank<T>(call, type, *to_ints(equation.shape_of(equation.result)));
  const int64_t terms = element_count(std::span(sizes).subspan(equation.result.size()));
  for (T& value : result.values) {
    Exact total = 0;
    for (int64_t term = 0; term < terms; ++term) {
      Exact product = 1;
      for (size_t k = 0; k < operands.size(); ++k) product *= operands[k].values[walks[k].next()];
      total += product;
    }
    value = static_cast<T>(total);
  }
  return store(call, type, result);
}

std::vector<Data> run_einsum(const Call& call) {
  std::vector<Shape> shapes;
  for (size_t k = 0; k < call.inputs().size(); ++k) {
    require_same_type(call.tensor(0), call.tensor(k));
    shapes.push_back(to_shape(call.tensor(k).shape()));
  }
  const Equation equation = parse(call.node(), shapes);
  return {with_product_carrier(call.tensor(0).type(), [&]<class T>(T) { return contract<T>(call, equation); })};
}

}  // namespace

Shape Equation::shape_of(const Labels& labels) const {
  Shape shape;
  for (const int64_t label : labels) shape.push_back(sizes.at(label));
  return shape;
}

Labels Equation::all_labels() const {
  Labels all = result;
  for (const auto& [label, size] : sizes) {
    if (!std::ranges::contains(result, label)) all.push_back(label);
  }
  return all;
}

std::optional<Equation> known_equation(const Node& node) {
  std::vector<Shape> shapes;
  for (size_t k = 0; k < node.operand_count(); ++k) {
    if (!operand_shape(node, k)) return std::nullopt;
    shapes.push_back(*operand_shape(node, k));
  }
  try {
    return parse(node, shapes);
  } catch (const Unsupported&) {
    return std::nullopt;
  }
}

void add_einsum_ops(Definitions& all) {
  all.push_back({.op = "Einsum", .infer = infer_einsum, .kernel = run_einsum, .cost = einsum_cost});
}

}  // namespace regraft::ops
