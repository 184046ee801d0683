#include "regraft/passes/composites/making.h"

#include <algorithm>
#include <array>

#include "regraft/core/error.h"
#include "regraft/core/infer.h"
#include "regraft/core/schema/schema.h"
#include "regraft/core/text/filled.h"
#include "regraft/passes/composites/terms.h"
#include "regraft/passes/shapes/sizes.h"

namespace regraft::passes {
namespace {

Objection objection_to(const Target& target, Name op) {
  const Schema& schema = *find_schema(op);
  Graph graph;
  const Values operands(schema.min_operands, graph.add_input("x", Type::tensor(ElementType::F32)));
  Attributes attributes = schema.defaults;
  for (const auto& attribute : schema.attributes) {
    if (attribute.is_required) attributes.set(attribute.name, attribute.example);
  }
  const Node& node = graph.add_node(op, operands, attributes);
  infer(graph);
  return target.objection(node);
}

SizeBuilder builder_for(Patch& patch, Graph& graph, const std::vector<Extent>& extents) {
  SizeBuilder builder(patch, graph);
  for (const Extent& extent : extents) {
    for (Value* tensor : extent.sources) builder.measure(tensor);
  }
  return builder;
}

Value* product_of(Patch& patch, Graph& graph, const std::vector<Extent>& extents) {
  Dim count = 1;
  for (const Extent& extent : extents) count = count * extent.size;
  for (Value* parameter : graph.parameters()) {
    if (parameter->shape() && product(*parameter->shape()) == count) return patch.add("Size", {parameter});
  }
  SizeBuilder builder = builder_for(patch, graph, extents);
  Value* all = nullptr;
  for (const Extent& extent : extents) {
    all = all ? patch.add("Mul", {all, builder.list({extent.size})}) : builder.list({extent.size});
  }
  return all;
}

}  // namespace

Rewrite fusion_into(Name op, std::string name, std::vector<Name> roots, std::function<Outcome(Node&, Patch&)> apply) {
  auto where_possible = [op, apply = std::move(apply), answer = std::optional<Objection>()](Node& node,
                                                                                            Patch& patch) mutable {
    if (!answer) answer = objection_to(patch.target(), op);
    return *answer ? declined(str("{}: {}", op, **answer)) : apply(node, patch);
  };
  return {std::move(name), std::move(roots), std::move(where_possible)};
}

Value* filled(Patch& patch, const Value* like, double number, const Ints& shape) {
  return patch.constant(regraft::filled(Tensor::from_doubles(like->element_type(), {}, std::array{number}), shape));
}

Value* multiplied(Patch& patch, Value* value, double factor) {
  return agree(factor, 1, value->element_type()) ? value : patch.add("Mul", {value, filled(patch, value, factor)});
}

Value* with_rank(Patch& patch, Value* value, size_t rank) {
  const size_t missing = rank - *value->rank();
  return missing == 0 ? value : patch.add("Unsqueeze", {value, patch.list(identity_permutation(missing))});
}

Extent Extent::operator+(const Extent& other) const {
  Extent sum = *this;
  sum.size = size + other.size;
  sum.sources.append_range(other.sources);
  return sum;
}

Value* shape_from(Patch& patch, Graph& graph, const std::vector<Extent>& extents) {
  Shape sizes;
  for (const Extent& extent : extents) sizes.push_back(extent.size);
  SizeBuilder builder = builder_for(patch, graph, extents);
  require(builder.can_build(sizes), "a size cannot be computed");
  return builder.list(sizes);
}

Values unless_empty(Patch& patch, Graph& graph, std::vector<Extent> extents, const BranchMaker& usual,
                    const BranchMaker& empty) {
  std::vector<Extent> doubtful;
  for (Extent& extent : extents) {
    if (extent.may_be_zero() && !std::ranges::contains(doubtful, extent.size, &Extent::size)) {
      doubtful.push_back(std::move(extent));
    }
  }
  if (doubtful.empty()) return usual(graph);
  Value* has_data =
      patch.add("Cast", {product_of(patch, graph, doubtful)}, {{"to", static_cast<int64_t>(ElementType::Bool)}});
  Node& guard = patch.add_if(graph, has_data);
  Values results = usual(guard.body(0));
  const Values others = empty(guard.body(1));
  for (size_t k = 0; k < results.size(); ++k) {
    Value* other = patch.import(guard.body(1), others[k]);
    results[k] = patch.add_port(guard, {Role::Branch}, nullptr, {results[k], other}).output();
  }
  return results;
}

}  // namespace regraft::passes
