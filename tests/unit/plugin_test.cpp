// Plugins in memory: their order, their ops, and what becomes of faulty ones.
#include "regraft/apps/driver/plugins.h"
#include "regraft/core/evaluate.h"
#include "regraft/core/text/spell.h"
#include "regraft/passes/manager.h"
#include "rule_support.h"

namespace regraft {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kRelu = "graph(x: f32[2]) { y = Relu(x)  return y }";

Plugin with_rules(std::string_view text) {
  Plugin plugin("mine");
  plugin.add_rules(text, "mine.rules");
  return plugin;
}

Plugin with_rewrite(std::function<Outcome(Node&, Patch&)> apply) {
  Plugin plugin("mine");
  plugin.add_pass({.name = "mine"}, {{"faulty", {"Relu"}, std::move(apply)}});
  return plugin;
}

struct Result {
  Model model;
  PassReport report;
};

Result run(const Plugin& plugin, std::string_view graph, const Strings& passes = {"mine"}) {
  const PluginScope scope({plugin});
  Result result{parse_model(graph)};
  Target target;
  result.report = PassManager({.stages = {{passes}}}, scope.registry()).run(*result.model.graph, target);
  scope.declare_ops(result.model);
  return result;
}

std::string type_of_first_op(const Model& model) {
  const auto first = std::ranges::find_if(model.graph->nodes(), [](const Node& node) { return !node.is("Constant"); });
  return spell((*first).output()->type());
}

TEST(Plugin, APatchThatBreaksTheGraphIsUndoneAndReported) {
  const std::vector<std::pair<std::function<void(Node&, Patch&)>, const char*>> faults{
      {[](Node& node, Patch& patch) { patch.replace(node.output(), patch.list({1})); }, "cannot stand for"},
      {[](Node& node, Patch& patch) { patch.replace(node.output(), nullptr); }, "replaced with nothing"},
      {[](Node& node, Patch& patch) { patch.set(*node.inputs()[0], node.output()); }, "depend on itself"},
      {[](Node& node, Patch& patch) { patch.set(*node.inputs()[0], nullptr); }, "would be malformed"},
      {[](Node& node, Patch& patch) { patch.set(*node.graph().results()[0], nullptr); }, "set to nothing"},
      {[](Node& node, Patch& patch) { patch.erase(node); }, "still in use"},
      {[](Node& node, Patch& patch) { patch.add("Add", {node.operand(0)}); }, "Add is malformed"},
      {[](Node& node, Patch& patch) { patch.add("Loop", {node.operand(0)}); }, "Loop is malformed"},
      {[](Node& node, Patch& patch) { patch.add_port(node, {Role::Stack}, nullptr); }, "no body"},
      {[](Node& node, Patch& patch) { patch.add_port(patch.add_loop(node.graph(), nullptr), {Role::Slice}, nullptr); },
       "no input"},
      {[](Node& node, Patch& patch) {
         Node& gone = patch.add_node("Neg", {node.operand(0)});
         patch.erase(gone);
         patch.replace(node.output(), gone.output());
       },
       "after it was erased"},
  };
  for (const auto& [edit, cause] : faults) {
    const auto apply = [&edit](Node& node, Patch& patch) {
      edit(node, patch);
      return applied();
    };
    const Result result = run(with_rewrite(apply), kRelu);
    expect_same(result.model, kRelu);
    EXPECT_THAT(result.report.warnings,
                ElementsAre(AllOf(HasSubstr("plugin mine: rule 'faulty' was undone at Relu 'y'"), HasSubstr(cause))));
  }
}

TEST(Plugin, AnEditOutsideThePatchIsAnError) {
  const Plugin plugin = with_rewrite([](Node& node, Patch&) {
    node.inputs()[0]->set(node.output());
    return applied();
  });
  EXPECT_THAT(error_of([&] { run(plugin, kRelu); }), HasSubstr("faulty (plugin mine) broke the graph"));
}

TEST(Plugin, AnExceptionNamesThePluginAndTheRule) {
  const Plugin plugin = with_rewrite([](Node&, Patch&) -> Outcome { throw std::out_of_range("too far"); });
  EXPECT_THAT([&] { run(plugin, kRelu); },
              testing::ThrowsMessage<PluginError>("plugin mine: rule 'faulty' at Relu 'y' failed: too far"));
  EXPECT_THROW(run(with_rewrite([](Node&, Patch&) -> Outcome { throw 1; }), kRelu), PluginError);
  expect_same(run(with_rewrite([](Node&, Patch&) -> Outcome { fail("a reason"); }), kRelu).model, kRelu);
}

TEST(Plugin, ARuleThatNeverStopsIsNamed) {
  const Plugin grows = with_rules("rule grow match y = Relu(x) replace y = Relu(Relu(x))");
  EXPECT_THAT(error_of([&] { run(grows, kRelu); }), testing::EndsWith("its own result: grow (plugin mine)"));
}

TEST(Plugin, BeforeAndAfterHoldForPatternsOfSeveralNodes) {
  const char* graph = "graph(x: f32[2]) { return Relu(Identity(x)) as y }";
  const std::string rule = " rule both match y = Relu(Identity(x)) replace y = Abs(x)";
  const auto fires = [&](const std::string& head) {
    return run(with_rules(head + rule), graph, {"default"}).report.patches_by_rewrite.contains("both");
  };
  EXPECT_TRUE(fires(""));
  EXPECT_TRUE(fires("pass mine before no-ops"));
  EXPECT_TRUE(fires("pass mine after dead-code before no-ops"));
  EXPECT_FALSE(fires("pass mine after no-ops"));
  EXPECT_FALSE(fires("after legalize-loops"));
}

TEST(Plugin, APassWaitsForTheOneThatItFollows) {
  const Plugin plugin = with_rules(R"(
      pass second after first   rule inner match y = Relu(x) replace y = Abs(x)
      pass first                rule outer match y = Neg(Relu(x)) replace y = Exp(x))");
  expect_same(run(plugin, "graph(x: f32[2]) { return Neg(Relu(x)) as y }", {"default"}).model,
              "graph(x: f32[2]) { return Exp(x) as y }");
}

TEST(Plugin, StatedTypesTakeTheMatchedSizes) {
  const char* graph = "graph(x: f16[batch,3], open: f16[?,3]) { return Relu(x) as y, Exp(open) as z }";
  const std::vector<std::pair<const char*, const char*>> cases{
      {"f32[n, 2 * n + 1, ?, dim(x, 1)]", "f32[batch,2*batch+1,?,3]"},
      {"dtype(x)[shape(x)..., 4]", "f16[batch,3,4]"},
      {"type(x)", "f16[batch,3]"},
      {"i64", "i64"},
      {"i64[*]", "i64[*]"},
      {"seq<f32[*]>", "seq<f32[*]>"}};
  for (const auto& [stated, wanted] : cases) {
    const Plugin plugin =
        with_rules(str("rule r match y = Relu(x: ?[n,3]) replace t: {} = a::B(x) y = a::C(t)", stated));
    const Result result = run(plugin, graph);
    EXPECT_EQ(spell(result.model.graph->nodes().first()->output()->declared), wanted);
    EXPECT_EQ(spell(result.model.graph->outputs()[0].value()->type()), "f16[batch,3]");
  }
  const Result open = run(with_rules("rule r match z = Exp(x) replace z: type(x) = a::B(x)"), graph);
  EXPECT_EQ(spell(open.model.graph->outputs()[1].value()->declared), "f16[?,3]");
}

TEST(Plugin, AnOpThatARuleFileDefinesHasFactsValuesAndACost) {
  const PluginScope scope({with_rules(R"(
      op y = a::Dense(x, w, b?, scale=s) means y = Mul(Add(MatMul(x, w), default(b, constant(x, 0))), constant(x, s))
      op y = a::Twice(x) means y = Concat(x, x, axis=0)
      op y = a::Fourfold(x) means y = a::Twice(a::Twice(x))
      op y = a::Found(x) means y = NonZero(x))")});
  const Model dense = parse_model("graph(x: f32[n,2], w: f32[2,3]) { return a::Dense(x, w, scale=2.0) }");
  EXPECT_EQ(type_of_first_op(dense), "f32[n,3]");
  EXPECT_EQ(cost_of(*dense.graph->nodes().first()).to_string(), "6*n");
  Budget budget;
  const std::vector<Data> feed{Tensor::of<float>({1, 2}, {1, 2}), Tensor::of<float>({2, 3}, {1, 0, 1, 0, 1, 1})};
  EXPECT_THAT(std::get<Tensor>(evaluate(*dense.graph, feed, budget)[0]).to_doubles(), ElementsAre(2, 4, 6));

  const Model open = parse_model("graph(x: f32[?]) { return a::Fourfold(x), a::Found(x), a::Found(Neg(x)) }");
  const auto size_of = [&](size_t output) { return open.graph->outputs()[output].value()->shape()->back(); };
  EXPECT_TRUE(size_of(0) == 4 * open.graph->inputs()[0].value->shape()->back());
  EXPECT_FALSE(size_of(1) == size_of(2));
}

TEST(Plugin, ANodeThatMissesItsDefinitionIsNotEvaluated) {
  const PluginScope scope(
      {with_rules("op y = a::B(x) where rank(x) == 2 means y = Neg(x)  op y = a::C(x) means y = a::C(x)")});
  const auto fault_of = [](std::string_view op) {
    Budget budget;
    return error_of([&] { evaluate(*parse_model(str("graph() {{ return {}(f32{{1}}) }}", op)).graph, {}, budget); });
  };
  EXPECT_THAT(fault_of("a::B"),
              AllOf(HasSubstr("does not fit its definition at mine.rules:1:4"), HasSubstr("rank(x)")));
  EXPECT_THAT(fault_of("a::C"), HasSubstr("a::C is defined by itself"));
}

TEST(Plugin, OpsAreKnownOnlyInTheirScope) {
  const Plugin plugin = with_rules("op y = a::B(x) means y = Neg(x)");
  {
    const PluginScope scope({plugin});
    EXPECT_TRUE(is_known_op("a::B"));
  }
  EXPECT_FALSE(is_known_op("a::B"));
  EXPECT_EQ(error_of([&] { PluginScope({plugin, plugin}); }), "the op a::B is defined twice");
  EXPECT_THAT(error_of([] { PluginScope({with_rules("op y = ai.onnx.ml::Binarizer(x) means y = Neg(x)")}); }),
              HasSubstr("is built in"));
}

TEST(Plugin, TheNewKeywordsAreStillGoodNames) {
  const Plugin plugin =
      with_rules("rule r match op = Relu(pass) where rank(pass) == 1 replace means = Abs(pass) op = means");
  expect_same(run(plugin, kRelu).model, "graph(x: f32[2]) { return Abs(x) as y }");
}

TEST(Plugin, ErrorsInARuleFileGiveThePlaceAndTheCause) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"", "mine.rules: there is no rule"},
      {"pas a", "1:1: expected 'rule', 'pass', 'op' or 'opset'"},
      {"pass a after", "expected the name of a pass"},
      {"pass a pass a", "1:13: the pass 'a' is defined twice"},
      {"opset 3", "1:7: expected a domain in quotes"},
      {"opset \"a\" 0", "1:11: expected a version from 1 on"},
      {"op y = a::B(x)", "expected 'means'"},
      {"op y = Relu(x) means y = Abs(x)", "1:4: expected one op of another domain"},
      {"op y = a::B(Neg(x)) means y = Abs(x)", "1:4: expected one op of another domain"},
      {"op y, z = a::B(x) means y = Abs(x)", "'means' must give each output of a::B"},
      {"rule r match y = Relu(x) replace y: f32 = Abs(x)", "a type is stated only for an op of another domain"},
      {"rule r match y = Relu(x) replace y: f32[m] = a::B(x)", "'m' is not bound"},
      {"rule r match y = Relu(x) replace y: f32[shape(x)] = a::B(x)", "write shape(x)..."},
      {"rule r match y = Relu(x) replace y: float = a::B(x)", "expected a type"}};
  for (const auto& [text, cause] : cases) EXPECT_THAT(error_of([&] { with_rules(text); }), HasSubstr(cause)) << text;
}

}  // namespace
}  // namespace regraft
