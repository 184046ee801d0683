// Sums and products are respelt so that the terms that read no state can leave together.
//
//   MatMul(Concat(x, h), w)           =>   MatMul(x, w_top) + MatMul(h, w_bottom)
//   Gemm(x, w, Gemm(h, r, b)) + c     =>   Gemm(h, r) + (Gemm(x, w) + (b + c))
#include <algorithm>
#include <array>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "regraft/core/control_flow.h"
#include "regraft/core/op.h"
#include "regraft/passes/batching/moves.h"
#include "regraft/passes/batching/outside.h"
#include "regraft/passes/building.h"

namespace regraft::passes {
namespace {

// What a body value depends on. Each includes those before it.
enum class Source { Invariants, Slices, State };

class Sources {
 public:
  explicit Sources(const Graph& body) : has_fixed_steps_(always_continues(*body.owner())) {
    for (const Node& node : body.nodes()) {
      Source source = is_pure(node) ? Source::Invariants : Source::State;
      for (const Use* use : node.inputs()) source = std::max(source, of(use->value()));
      if (source == Source::Slices && !work_of(node)) source = Source::State;
      nodes_[&node] = source;
    }
  }

  // A node that is newer than this table counts as state.
  Source of(const Value* value) const {
    if (!value || is_invariant(*value)) return Source::Invariants;
    if (!value->producer())
      return has_fixed_steps_ && value->port()->role() != Role::Carry ? Source::Slices : Source::State;
    const auto found = nodes_.find(value->producer());
    return found == nodes_.end() ? Source::State : found->second;
  }

 private:
  // Otherwise it is the state that says which steps are taken.
  bool has_fixed_steps_;
  std::unordered_map<const Node*, Source> nodes_;
};

// Narrower floats round too coarsely for their sums to be reordered.
bool may_be_reordered(const Value& value) {
  return value.element_type() == ElementType::F32 || value.element_type() == ElementType::F64;
}

// The nodes as they are now, last first.
std::vector<Node*> nodes_backward(const Graph& body) {
  std::vector<Node*> nodes;
  for (Node* node = body.nodes().last(); node; node = node->previous()) nodes.push_back(node);
  return nodes;
}

// The axes of its two factors that a product sums over. The factor that is not `data` is a matrix of weights.
std::optional<std::array<int64_t, 2>> summed_axes(const Node& node, size_t data) {
  if (!node.operand(data)->rank()) return std::nullopt;
  const auto rank = static_cast<int64_t>(*node.operand(data)->rank());
  const auto is_set = [&](std::string_view flag) { return node.attribute<int64_t>(flag) != 0; };
  if (node.is("Gemm")) return {{is_set("transA") ? 0 : 1, is_set("transB") ? 1 : 0}};
  if (node.is("MatMul") && node.operand(1 - data)->rank() == 2) {
    return data == 0 ? std::array<int64_t, 2>{rank - 1, 0} : std::array<int64_t, 2>{1, std::max<int64_t>(rank - 2, 0)};
  }
  if (node.is("Conv") && data == 0 && node.attribute<int64_t>("group") == 1) return {{1, 1}};
  return std::nullopt;
}

// The same product of other operands. Before opset 11, a Gemm with no third operand must be a MatMul.
Value* multiply_like(const Node& product, Values operands, Patch& patch) {
  Graph& body = product.graph();
  const Node& same = patch.add_node(body, product.op(), operands, product.attributes());
  if (!product.is("Gemm") || !patch.target().objection(same) || product.attribute<float>("alpha") != 1 ||
      same.operand(2)) {
    return same.output();
  }
  operands.resize(2);
  if (product.attribute<int64_t>("transA") != 0) operands[0] = transpose(patch, operands[0], {1, 0});
  if (product.attribute<int64_t>("transB") != 0) operands[1] = transpose(patch, operands[1], {1, 0});
  return patch.add_node(body, "MatMul", operands).output();
}

void split_product(Node& product, const Sources& sources, Patch& patch) {
  if (!product.operand(0) || !product.operand(1)) return;
  const size_t data = sources.of(product.operand(1)) == Source::Invariants ? 0 : 1;
  Value* matrix = product.operand(1 - data);
  const Node* concat = product.operand(data)->produced_by("Concat");
  const auto axes = concat ? summed_axes(product, data) : std::nullopt;
  if (!axes || sources.of(matrix) != Source::Invariants || !may_be_reordered(*product.output())) return;
  const int64_t axis = normalize_axis(concat->attribute<int64_t>("axis"), *concat->output()->rank());
  if (axis != (*axes)[data] || sources.of(concat->output()) != Source::State) return;
  if (matrix->produced_by("DequantizeLinear")) return;

  // Neighbours stay together unless one reads state and the other does not.
  std::vector<Values> runs;
  Ints widths;
  const auto reads_state = [&](const Value* part) { return sources.of(part) == Source::State; };
  for (Value* part : concat->operands()) {
    const int64_t width = part->shape() ? part->shape()->at(axis).constant().value_or(0) : 0;
    if (width == 0) return;
    if (runs.empty() || reads_state(runs.back().back()) != reads_state(part)) {
      runs.emplace_back();
      widths.push_back(0);
    }
    runs.back().push_back(part);
    widths.back() += width;
  }
  if (runs.size() < 2) return;

  Graph& body = product.graph();
  const Node& weights =
      patch.add_node(body, "Split", {matrix, patch.list(widths)}, {{"axis", (*axes)[1 - data]}}, runs.size());
  Value* bias = product.operand(2);
  Value* sum = nullptr;
  for (size_t k = 0; k < runs.size(); ++k) {
    Value* part = runs[k].size() == 1 ? runs[k][0] : patch.add_node(body, "Concat", runs[k], {{"axis", axis}}).output();
    Value* own_bias = reads_state(runs[k][0]) ? nullptr : std::exchange(bias, nullptr);
    Values operands{part, weights.output(k), own_bias};
    if (data == 1) std::swap(operands[0], operands[1]);
    Value* term = multiply_like(product, operands, patch);
    sum = sum ? patch.add("Add", {sum, term}) : term;
  }
  patch.replace(product.output(), sum);
}

// A tree of Add, Sub, Sum and Gemm, flattened.
class Sum {
 public:
  Sum(Node& root, const Sources& sources) : sources_(sources) { open(root, false); }

  static bool adds(const Node& node) {
    const bool is_plain_gemm = node.is("Gemm") && node.operand(2) && node.attribute<float>("beta") == 1;
    return (node.is("Add") || node.is("Sub") || node.is("Sum") || is_plain_gemm) && may_be_reordered(*node.output());
  }

  const std::vector<Node*>& nodes() const { return nodes_; }

  // Whether regrouping would free work: a product that state is added to, or terms that state keeps apart.
  bool is_tangled() const {
    const auto is_free = [](const Term& term) { return term.source != Source::State; };
    const auto is_free_product = [&](const Term& term) { return is_free(term) && term.is_product; };
    return std::ranges::count_if(terms_, is_free) > 1 || std::ranges::any_of(terms_, is_free_product);
  }

  Value* regrouped(Patch& patch) const {
    Term total;
    for (const Source source : {Source::Invariants, Source::Slices, Source::State}) {
      for (Term term : terms_) {
        if (term.source != source) continue;
        if (term.is_product) term.value = product_alone(*term.value->producer(), patch);
        total = total.value ? combine(term, total, patch) : term;
      }
    }
    return total.value;
  }

 private:
  struct Term {
    Value* value = nullptr;
    bool is_negated = false;
    Source source = Source::State;
    // `value` is a Gemm, and the term is that without its third operand.
    bool is_product = false;
  };

  static Term combine(const Term& a, const Term& b, Patch& patch) {
    if (a.is_negated == b.is_negated) return {patch.add("Add", {a.value, b.value}), a.is_negated};
    return {patch.add("Sub", a.is_negated ? Values{b.value, a.value} : Values{a.value, b.value})};
  }

  static Value* product_alone(const Node& gemm, Patch& patch) {
    return multiply_like(gemm, {gemm.operand(0), gemm.operand(1)}, patch);
  }

  void open(Node& node, bool is_negated) {
    nodes_.push_back(&node);
    if (node.is("Gemm")) {
      const Source source = std::max(sources_.of(node.operand(0)), sources_.of(node.operand(1)));
      terms_.push_back({node.output(), is_negated, source, true});
    }
    for (size_t k = node.is("Gemm") ? 2 : 0; k < node.operand_count(); ++k) {
      take(node.operand(k), is_negated != (k == 1 && node.is("Sub")));
    }
  }

  void take(Value* value, bool is_negated) {
    constexpr size_t kMaxNodes = 64;
    const Source source = sources_.of(value);
    const bool is_inner =
        source == Source::State && value->has_one_use() && value->producer() && adds(*value->producer());
    if (is_inner && nodes_.size() < kMaxNodes) return open(*value->producer(), is_negated);
    terms_.push_back({value, is_negated, source});
  }

  const Sources& sources_;
  std::vector<Node*> nodes_;
  std::vector<Term> terms_;
};

void regroup_sums(Graph& body, Patch& patch) {
  const Sources sources(body);
  std::unordered_set<const Node*> seen;
  for (Node* node : nodes_backward(body)) {
    if (seen.contains(node) || !Sum::adds(*node) || sources.of(node->output()) != Source::State) continue;
    const Sum sum(*node, sources);
    seen.insert_range(sum.nodes());
    if (!sum.is_tangled()) continue;
    patch.replace(node->output(), sum.regrouped(patch));
    for (Node* old : sum.nodes()) patch.erase(*old);
  }
}

}  // namespace

void separate_state(Node& loop, Patch& patch) {
  Graph& body = loop.body();
  const Sources sources(body);
  for (Node* node : nodes_backward(body)) split_product(*node, sources, patch);
  erase_unused(body, patch);
  regroup_sums(body, patch);
  erase_unused(body, patch);
}

}  // namespace regraft::passes
