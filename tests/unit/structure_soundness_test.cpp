// Random chains of shape ops over symbolic sizes. Whatever inference says must hold whenever the evaluator succeeds.
#include <map>
#include <random>

#include "regraft/core/evaluate.h"
#include "regraft/core/infer.h"
#include "regraft/core/op.h"
#include "regraft/core/schema/schema.h"
#include "support.h"

namespace regraft {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

class RandomChain {
 public:
  explicit RandomChain(unsigned seed) : random_(seed) {
    const Shape sizes{Dim::named("a"), Dim::named("b"), Dim::named("c"), 1, 2, 4};
    for (const char* name : {"x", "y"}) {
      Shape shape(1 + below(3));
      for (Dim& size : shape) size = pick(sizes);
      tensors_.push_back(graph.add_input(name, Type::tensor(ElementType::I64, shape)));
    }
    any_integer_ = graph.add_input("e", Type::tensor(ElementType::I64, Shape{1}));
    infer(graph);
    for (int step = 0; step < 6; ++step) grow();
  }

  Graph graph;

 private:
  int64_t below(size_t limit) { return static_cast<int64_t>(random_() % limit); }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }

  Value* constant(const Ints& values) { return apply("Constant", {}, {{"value", Tensor::list(values)}}); }
  Value* apply(Name op, const Values& operands, const Attributes& attributes = {}, size_t outputs = 1) {
    Node& node = graph.add_node(op, operands, op == "Constant" ? attributes : with_defaults(op, attributes), outputs);
    infer(node);
    return node.output(below(outputs));
  }

  int64_t axis_of(const Value* tensor) { return below(std::max<size_t>(1, tensor->rank().value_or(1))); }

  // A list of one number: one of the usual ones, a size, a product of sizes, or any integer.
  Value* number(Value* near, const Ints& usual) {
    const int64_t kind = below(10);
    if (kind < 4) return constant({pick(usual)});
    if (kind == 4) return any_integer_;
    Value* tensor = below(3) > 0 ? near : pick(tensors_);
    if (kind == 5) tensor = apply("Flatten", {tensor}, {{"axis", axis_of(tensor)}});
    return apply("Gather", {apply("Shape", {tensor}), constant({axis_of(tensor)})});
  }

  Value* numbers(size_t count, Value* near, const Ints& usual) {
    Values parts(count);
    for (Value*& part : parts) part = number(near, usual);
    return count == 0 ? constant({}) : apply("Concat", parts, {{"axis", 0}});
  }

  Value* scalar(Value* near, const Ints& usual) { return apply("Squeeze", {number(near, usual)}); }

  Value* random_op(Value* x) {
    const Ints bounds{0, 1, 2, -1, -2, 3, -9, kLargest, -kLargest - 1};
    const size_t rank = x->rank().value_or(1);
    const int64_t axis = axis_of(x);
    switch (below(20)) {
      case 0: return apply("Shape", {x}, {{"start", below(4) - 2}});
      case 1: return apply("Flatten", {x}, {{"axis", axis}});
      case 2: return apply("Squeeze", {x, below(2) ? constant({axis}) : nullptr});
      case 3: return apply("Unsqueeze", {x, constant({axis})});
      case 4: return apply("Transpose", {x});
      case 5: return apply("Expand", {x, numbers(below(4), x, {1, 1, 2, 0})});
      case 6: return apply("Tile", {x, numbers(rank, x, {0, 1, 2})});
      case 7: return apply("Concat", {x, pick(tensors_)}, {{"axis", axis}});
      case 8: return apply("Split", {x}, {{"axis", axis}, {"num_outputs", 3}}, 3);
      case 9: return apply("Split", {x, numbers(2, x, {0, 1, 2})}, {{"axis", axis}}, 2);
      case 10: return apply("Gather", {x, numbers(below(3), x, {0, 1, -1})}, {{"axis", axis}});
      case 11:
        return apply("Pad", {x, numbers(2, x, {0, 1, -1}), nullptr, constant({axis})},
                     {{"mode", pick<std::string>({"constant", "edge", "wrap"})}});
      case 12: return apply("Range", {scalar(x, {0, 1, -2}), scalar(x, {0, 3, -1}), scalar(x, {1, 2, -1, -2})});
      case 13: return apply("ConstantOfShape", {numbers(below(3), x, {0, 2})}, {{"value", Tensor::list({7})}});
      case 14:
      case 15:
        return apply("Slice", {x, number(x, bounds), number(x, bounds), constant({axis}),
                               constant({pick<int64_t>({1, 1, 2, -1, -2})})});
      default: return apply("Reshape", {x, numbers(1 + below(3), x, {-1, -1, 0, 1, 2})}, {{"allowzero", below(2)}});
    }
  }

  void grow() { tensors_.push_back(random_op(below(2) ? tensors_.back() : pick(tensors_))); }

  std::mt19937 random_;
  Values tensors_;
  Value* any_integer_;
};

// One evaluation, which checks the facts of each value that it can compute.
class CheckedRun {
 public:
  CheckedRun(const Graph& graph, const Ints& sizes, int64_t integer)
      : symbols_{{"a", sizes[0]}, {"b", sizes[1]}, {"c", sizes[2]}} {
    for (const Value* input : graph.parameters()) {
      Ints shape;
      for (const Dim& size : *input->shape()) shape.push_back(*value_of(size));
      Ints elements = identity_permutation(element_count(shape));
      for (int64_t& element : elements) element += integer;
      define(*input, Tensor::of(shape, elements));
    }
    for (const Node& node : graph.nodes()) run(node);
  }

  const std::string& fault() const { return fault_; }
  int reshapes_run() const { return reshapes_run_; }

 private:
  std::optional<int64_t> value_of(const Dim& dim) const {
    const auto look_up = [&](const Symbol& symbol) { return Dim(symbols_.at(Dim(symbol).to_string())); };
    return dim.substitute(look_up).constant();
  }

  void check(const Value& value, const std::vector<Dim>& facts, const Ints& actual) {
    bool holds = facts.size() == actual.size();
    for (size_t k = 0; holds && k < facts.size(); ++k) {
      if (facts[k].symbol()) symbols_.emplace(facts[k].to_string(), actual[k]);
      holds = value_of(facts[k]) == actual[k] && facts[k].range().contains(actual[k]);
    }
    if (!holds && fault_.empty()) fault_ = str("{} gives [{}]", describe(*value.producer()), join(actual));
  }

  void define(const Value& value, const Tensor& tensor) {
    if (value.shape()) check(value, *value.shape(), tensor.shape());
    if (value.facts.contents) check(value, *value.facts.contents, tensor.to_ints());
    computed_[&value] = tensor;
  }

  void run(const Node& node) {
    std::vector<Data> inputs;
    for (const Value* operand : node.operands()) {
      if (operand && !computed_.contains(operand)) return;
      inputs.push_back(operand ? computed_[operand] : Data());
    }
    try {
      Budget budget{.bytes = 1 << 14};
      const std::vector<Data> outputs = evaluate(node, inputs, budget);
      for (size_t k = 0; k < outputs.size(); ++k) define(*node.output(k), std::get<Tensor>(outputs[k]));
      reshapes_run_ += node.is("Reshape");
    } catch (const Unsupported&) {
      return;
    } catch (const Error& error) {
      if (!can_fail(node) && fault_.empty()) fault_ = str("said not to fail: {}", error.what());
    }
  }

  std::map<std::string, int64_t> symbols_;
  std::map<const Value*, Data> computed_;
  std::string fault_;
  int reshapes_run_ = 0;
};

std::string listing(const Graph& graph) {
  const auto spell_dims = [](const std::optional<Shape>& dims) {
    return dims ? join(*dims, ",", [](const Dim& dim) { return dim.to_string(); }) : "*";
  };
  const auto spell_facts = [&](const Value* value) {
    return value ? str("[{}]{{{}}}", spell_dims(value->shape()), spell_dims(value->facts.contents)) : "_";
  };
  return join(graph.nodes(), "\n", [&](const Node& node) {
    return str("{}({}) -> {}", node.op(), join(node.operands(), " ", spell_facts),
               join(node.outputs(), " ", spell_facts));
  });
}

TEST(StructureSoundness, FactsHoldOnEveryRunThatSucceeds) {
  const Ints choices{0, 1, 2, 5};
  int reshapes_run = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    const RandomChain chain(seed);
    for (int64_t k = 0; k < 64; ++k) {
      const Ints sizes{choices[k % 4], choices[k / 4 % 4], choices[k / 16]};
      const int64_t integer = (k + seed) % 7 - 3;
      const CheckedRun run(chain.graph, sizes, integer);
      ASSERT_EQ(run.fault(), "") << "seed " << seed << ", sizes " << join(sizes) << ", e " << integer << "\n"
                                 << listing(chain.graph);
      reshapes_run += run.reshapes_run();
    }
  }
  EXPECT_GT(reshapes_run, 1000);
}

}  // namespace
}  // namespace regraft
