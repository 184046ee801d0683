#include "regraft/core/ops/math/einsum.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>

#include "regraft/core/ops/math/families.h"
#include "regraft/core/ops/math/inference.h"
#include "regraft/core/ops/math/matrix.h"
#include "regraft/core/ops/math/rows.h"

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

// The operands are multiplied in turn, each step being a batch of matrix products.
struct Contraction {
  Labels batch;
  Labels rows;
  Labels columns;
  Labels summed;
};

Labels chained(std::initializer_list<Labels> parts) {
  Labels all;
  for (const Labels& part : parts) all.append_range(part);
  return all;
}

// One for each operand after the first. A lone operand is multiplied by 1.
std::vector<Contraction> contractions_of(const Equation& equation) {
  const std::vector<Labels>& operands = equation.operands;
  std::vector<Contraction> all(std::max<size_t>(operands.size(), 2) - 1);
  Labels left = operands[0];
  for (size_t next = 1; next <= all.size(); ++next) {
    Contraction& step = all[next - 1];
    for (const int64_t label : equation.all_labels()) {
      const auto has_label = [&](const Labels& labels) { return std::ranges::contains(labels, label); };
      const bool is_right = next < operands.size() && has_label(operands[next]);
      if (!has_label(left) && !is_right) continue;
      const bool is_kept =
          has_label(equation.result) || std::ranges::any_of(operands | std::views::drop(next + 1), has_label);
      (!is_kept ? step.summed : !is_right ? step.rows : has_label(left) ? step.batch : step.columns).push_back(label);
    }
    left = chained({step.batch, step.rows, step.columns});
  }
  return all;
}

Dim einsum_cost(const Node& node) {
  const auto equation = known_equation(node);
  if (!equation) return Dim::unknown();
  Dim total = 0;
  if (equation->operands.size() < 2) return total;
  for (const auto& [batch, rows, columns, summed] : contractions_of(*equation)) {
    total = total + product(equation->shape_of(chained({batch, rows, columns, summed})));
  }
  return total;
}

template <class T>
struct Labelled {
  Labels labels;
  Factor<T> array;
};

// With one axis for each group of labels. A label that the operand repeats walks its diagonal.
template <class T>
Array<T> regrouped(const Call& call, const Equation& equation, const Labelled<T>& operand,
                   std::initializer_list<Labels> groups) {
  const Labels all = chained(groups);
  const Ints sizes = *to_ints(equation.shape_of(all));
  call.budget().allow_bytes(byte_size_of(call.tensor(0).type(), sizes));
  spend(call, sizes);
  const Ints own_strides = strides_of(operand.array.shape);
  Ints strides(all.size());
  for (size_t axis = 0; axis < operand.labels.size(); ++axis) {
    if (operand.array.shape[axis] == 1) continue;
    strides[std::ranges::find(all, operand.labels[axis]) - all.begin()] += own_strides[axis];
  }
  Ints shape;
  for (const Labels& group : groups) shape.push_back(element_count(*to_ints(equation.shape_of(group))));
  return picked(operand.array.values.data(), std::move(shape), Walk(sizes, strides));
}

template <class T>
Tensor contract(const Call& call, const Equation& equation) {
  const ElementType type = call.tensor(0).type();
  const auto operand = [&](size_t index) -> Labelled<T> {
    if (index >= equation.operands.size()) return {{}, Array<T>{{}, {1}}};
    return {equation.operands[index], load_factor<T>(call, call.tensor(index))};
  };
  Labelled<T> total = operand(0);
  size_t next = 1;
  for (const auto& [batch, rows, columns, summed] : contractions_of(equation)) {
    Array<T> sums = matmul<T>(call, type, regrouped(call, equation, total, {batch, rows, summed}),
                              regrouped(call, equation, operand(next++), {batch, summed, columns}));
    const Labels labels = chained({batch, rows, columns});
    sums.shape = *to_ints(equation.shape_of(labels));
    total = {labels, std::move(sums)};
  }
  const Array<T> result = regrouped(call, equation, total, {equation.result});
  return store(call, type, result).reshaped(*to_ints(equation.shape_of(equation.result)));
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
