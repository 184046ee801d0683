#include "regraft/passes/shapes/sizes.h"

#include <algorithm>

#include "regraft/core/dim_algebra.h"
#include "regraft/core/error.h"
#include "regraft/core/hash.h"
#include "regraft/passes/building.h"

namespace regraft::passes {
namespace {

using Kind = Atom::Kind;

bool is_fixed(const Dim& size) { return size.constant().has_value(); }
Dim factor_of(const AtomPointer& atom) { return Algebra::sum({{1, {atom}}}); }
bool is_added(const Term& term) { return term.coefficient > 0; }

// Div rounds toward zero, and fails on a divisor of 0.
bool has_an_op(const Atom& atom) {
  if (atom.kind == Kind::FloorDiv)
    return provably_less_equal(0, atom.arguments[0]) && provably_less(0, atom.arguments[1]);
  return atom.kind == Kind::Min || atom.kind == Kind::Max;
}

}  // namespace

bool holds_sizes(const Value& value) {
  return value.facts.contents && std::ranges::all_of(*value.facts.contents, [](const Dim& element) {
           return is_fixed(element) || std::ranges::all_of(element.symbols(), &Symbol::is_size);
         });
}

size_t SizeBuilder::Hash::operator()(const Shape& sizes) const {
  return std::ranges::fold_left(sizes, size_t{0},
                                [](size_t hash, const Dim& size) { return hash_combine(hash, size.hash()); });
}

SizeBuilder::SizeBuilder(Patch& patch, Graph& graph) : patch_(patch), graph_(graph) {
  for (Value* parameter : graph.parameters()) {
    measure(parameter);
    if (holds_sizes(*parameter)) offer(parameter);
  }
}

void SizeBuilder::measure(Value* tensor) {
  constexpr size_t kMaxPlaces = 8;
  if (!tensor->type().is_tensor() || !tensor->shape()) return;
  for (int64_t axis = 0; axis < std::ssize(*tensor->shape()); ++axis) {
    const Dim& size = (*tensor->shape())[axis];
    if (is_fixed(size)) continue;
    std::vector<Run>& places = places_[size];
    if (places.size() < kMaxPlaces) places.push_back({tensor, axis});
  }
}

void SizeBuilder::offer(Value* value) {
  if (value->element_type() != ElementType::I64) return;
  if (value->rank() == 0) scalars_.try_emplace(value->facts.contents->front(), value);
  if (value->rank() == 1) lists_.try_emplace(*value->facts.contents, value);
}

bool SizeBuilder::can_build(const Dim& size) const {
  if (is_fixed(size) || places_.contains(size) || scalars_.contains(size) || lists_.contains({size})) return true;
  const auto terms = Algebra::terms(size);
  if (terms.size() == 1 && terms[0].factors.size() == 1 && size == factor_of(terms[0].factors[0])) {
    return has_an_op(*terms[0].factors[0]) && can_build(terms[0].factors[0]->arguments);
  }
  return !size.is_unknown() && std::ranges::all_of(terms, [&](const Term& term) {
    return std::ranges::all_of(term.factors, [&](const AtomPointer& atom) { return can_build(factor_of(atom)); });
  });
}

bool SizeBuilder::can_build(std::span<const Dim> sizes) const {
  return std::ranges::all_of(sizes, [&](const Dim& size) { return can_build(size); });
}

Value* SizeBuilder::add(Name op, const Values& operands, Attributes attributes) {
  ++nodes_made_;
  return patch_.add_node(graph_, op, operands, std::move(attributes)).output();
}

// Of the leading sizes. Its length is 0 if no tensor has the first.
SizeBuilder::Run SizeBuilder::longest_run(std::span<const Dim> sizes) const {
  Run best;
  const auto places = places_.find(sizes.front());
  if (places == places_.end()) return best;
  for (Run run : places->second) {
    run.length = std::ranges::mismatch(sizes, std::span(*run.tensor->shape()).subspan(run.begin)).in1 - sizes.begin();
    if (run.length > best.length) best = run;
  }
  return best;
}

bool SizeBuilder::is_at_hand(std::span<const Dim> sizes) const {
  return std::ranges::all_of(sizes, [&](const Dim& size) { return is_fixed(size) || lists_.contains({size}); });
}

Value* SizeBuilder::whole_shape(Value* tensor) {
  Value*& shape = lists_[*tensor->shape()];
  if (!shape) shape = add("Shape", {tensor});
  return shape;
}

Value* SizeBuilder::read(const Run& run) {
  const int64_t rank = std::ssize(*run.tensor->shape());
  if (run.length == rank) return whole_shape(run.tensor);
  Attributes bounds{{"start", run.begin}};
  if (run.begin + run.length < rank) bounds.set("end", run.begin + run.length);
  Value* part = add("Shape", {run.tensor}, std::move(bounds));
  if (!patch_.target().objection(*part->producer())) return part;
  --nodes_made_;
  Ints axes = identity_permutation(run.length);
  for (int64_t& axis : axes) axis += run.begin;
  return add("Gather", {whole_shape(run.tensor), patch_.list(axes)});
}

Value* SizeBuilder::join(const Shape& sizes) {
  Values parts;
  for (std::span<const Dim> rest = sizes; !rest.empty();) {
    int64_t length = std::ranges::find_if_not(rest, is_fixed) - rest.begin();
    if (length == 0) {
      length = std::max<int64_t>(longest_run(rest).length, 1);
      while (is_fixed(rest[length - 1])) --length;
      if (!lists_.contains({rest.begin(), rest.begin() + length}) && is_at_hand(rest.first(length))) length = 1;
    }
    parts.push_back(list({rest.begin(), rest.begin() + length}));
    rest = rest.subspan(length);
  }
  return add("Concat", parts, {{"axis", int64_t{0}}});
}

// The last step of the arithmetic. What comes before it is asked for in turn, and so is shared.
Value* SizeBuilder::compute(const Dim& size) {
  require(!size.is_unknown(), "a step of the arithmetic overflows");
  const auto apply = [&](Name op, const Dim& a, const Dim& b) { return add(op, {list({a}), list({b})}); };
  const auto terms = Algebra::terms(size);
  if (const int64_t offset = Algebra::offset(size); offset != 0) {
    if (std::ranges::none_of(terms, is_added)) return apply("Sub", offset, offset - size);
    return apply("Add", size - offset, offset);
  }
  if (terms.size() > 1) {
    const auto subtracted = std::ranges::find_if_not(terms, is_added);
    const Dim last = Algebra::sum({subtracted == terms.end() ? terms.back() : *subtracted});
    return subtracted == terms.end() ? apply("Add", size - last, last) : apply("Sub", size - last, -last);
  }
  Term term = terms[0];
  if (term.coefficient != 1) return apply("Mul", Algebra::sum({{1, term.factors}}), term.coefficient);
  const AtomPointer last = term.factors.back();
  term.factors.pop_back();
  if (!term.factors.empty()) return apply("Mul", Algebra::sum({term}), factor_of(last));
  if (last->kind == Kind::FloorDiv) return apply("Div", last->arguments[0], last->arguments[1]);
  Value* result = list({last->arguments[0]});
  for (const Dim& argument : std::span(last->arguments).subspan(1)) {
    result = (last->kind == Kind::Min ? least_of : greatest_of)(patch_, result, list({argument}));
    ++nodes_made_;
  }
  return result;
}

Value* SizeBuilder::list(const Shape& sizes) {
  if (const auto fixed = to_ints(sizes)) return patch_.list(*fixed);
  if (const auto found = lists_.find(sizes); found != lists_.end()) return found->second;
  Value* result = nullptr;
  if (const Run run = longest_run(sizes); run.length == std::ssize(sizes)) {
    result = read(run);
  } else if (sizes.size() > 1) {
    result = join(sizes);
  } else if (const auto found = scalars_.find(sizes[0]); found != scalars_.end()) {
    result = add("Unsqueeze", {found->second, patch_.list({0})});
  } else {
    result = compute(sizes[0]);
  }
  return lists_[sizes] = result;
}

Value* SizeBuilder::scalar(const Dim& size) {
  if (const auto found = scalars_.find(size); found != scalars_.end()) return found->second;
  const Run run = longest_run({&size, 1});
  const bool is_picked = run.tensor && !lists_.contains({size});
  return scalars_[size] = is_picked ? add("Gather", {whole_shape(run.tensor), passes::scalar(patch_, run.begin)})
                                    : add("Squeeze", {list({size}), patch_.list({0})});
}

Value* SizeBuilder::equal_of(const Value& value) {
  const Shape& elements = *value.facts.contents;
  Value* result = value.rank() == 0 ? scalar(elements[0]) : list(elements);
  if (value.rank() > 1) result = add("Reshape", {result, patch_.list(*value.type().fixed_shape())});
  if (value.element_type() == ElementType::I64) return result;
  return add("Cast", {result}, {{"to", static_cast<int64_t>(value.element_type())}});
}

}  // namespace regraft::passes
