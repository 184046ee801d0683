#include <ranges>

#include "rule_support.h"

namespace regraft {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

constexpr std::string_view kCleanUp = R"(
  rule negs match y = Neg(Neg(x)) replace y = x
  rule copy match y = Identity(x) replace y = x)";

TEST(Driver, OneSweepRevisitsWhatAPatchTouches) {
  // The Relu is passed over first, and matches only once its later sibling is gone.
  const Model model = parse_model("graph(a: f32) { e = Exp(a)  y = Relu(e)  z = Shape(e)  return y, z }");
  const Target target;
  Driver driver(target);
  EXPECT_TRUE(driver.sweep(*model.graph, rewrites_of(R"(
    rule positive match e = Exp(x)  y = Relu(e) where one_use(e) replace y = e
    rule shape match y = Shape(Exp(x)) replace y = Shape(x))")));
  expect_same(model, "graph(a: f32) { y = Exp(a)  z = Shape(a)  return y, z }");
  EXPECT_THAT(driver.patches_by_rewrite(), ElementsAre(Pair("positive", 1), Pair("shape", 1)));
}

TEST(Driver, VisitsGrowInLineWithTheGraph) {
  constexpr int kLength = 2000;
  std::string text = "graph(v0: f32) {";
  for (int k = 0; k < kLength; ++k) text += str(" v{} = Relu(Identity(v{}))", k + 1, k);
  const Model model = parse_model(str("{} return v{} }}", text, kLength));
  int visits = 0;
  std::vector<Rewrite> rewrites{{"count", {}, [&](Node&, Patch&) {
                                   ++visits;
                                   return declined();
                                 }}};
  rewrites.append_range(rewrites_of(kCleanUp));
  const Target target;
  Driver(target).sweep(*model.graph, rewrites);
  EXPECT_EQ(model.graph->nodes().size(), kLength);
  EXPECT_LE(visits, 4 * kLength);
}

TEST(Driver, DescendsIntoBodies) {
  const auto nested = [](std::string_view result) {
    return str(R"(graph(p: bool, xs: f32[3]) {{
      ys = Loop() {{ slice xs -> x  invariant p -> p
        y = If(p) {{ invariant x -> x  then {{ return {} }}  else {{ return Abs(x) }} }}
        stack y -> ys }}
      return ys }})",
               result);
  };
  const Model model = parse_model(nested("Neg(Identity(Neg(x)))"));
  const Target target;
  Driver driver(target, {.verify_each = true});
  EXPECT_TRUE(driver.run_to_fixed_point(*model.graph, rewrites_of(kCleanUp)));
  expect_same(model, nested("x"));
  EXPECT_FALSE(driver.run_to_fixed_point(*model.graph, rewrites_of(kCleanUp)));
}

TEST(Driver, StopsAfterTheGivenPatch) {
  const Model model = parse_model("graph(a: f32) { i = Identity(a)  y = Neg(Identity(Neg(i)))  return y }");
  const Target target;
  Strings events;
  const auto note = [&](const RewriteEvent& event) {
    events.push_back(str("{} {} {}", event.patch_number, event.rewrite.name, event.node));
  };
  Driver driver(target, {.stop_after = 2, .on_event = note});
  driver.run_to_fixed_point(*model.graph, rewrites_of(kCleanUp));
  EXPECT_TRUE(driver.is_stopped());
  EXPECT_THAT(events, ElementsAre("1 copy Identity 'i'", "2 copy Identity"));
  expect_same(model, "graph(a: f32) { y = Neg(Neg(a))  return y }");
}

TEST(Driver, TheEarliestRewriteThatTheTargetAllowsWins) {
  const Model model = parse_model("graph(a: f32) { y = Add(a, a)  return y }");
  Target target;
  target.forbidden_ops = {"Sum"};
  Driver(target).sweep(*model.graph, rewrites_of(R"(
    rule sum match y = Add(x, x) replace y = Sum(x, x)
    rule double match y = Add(x, x) replace y = Mul(x, f32{2})
    rule halve match y = Add(x, x) replace y = Div(x, f32{0.5}))"));
  expect_same(model, "graph(a: f32) { y = Mul(a, f32{2})  return y }");
}

TEST(Driver, ARewriteThatThrowsIsUndone) {
  constexpr std::string_view kGraph = "graph(a: f32) { y = Neg(a)  return y }";
  const Model model = parse_model(kGraph);
  const Rewrite faulty{"faulty", {"Neg"}, [](Node& node, Patch& patch) -> Outcome {
                         patch.replace(node.output(), patch.add("Abs", node.operands()));
                         fail("no");
                       }};
  const Target target;
  EXPECT_FALSE(Driver(target).sweep(*model.graph, {&faulty, 1}));
  expect_same(model, kGraph);
}

constexpr std::string_view kRestless = R"(
  rule copy match y = Identity(x) replace y = x
  rule to-sum match y = Add(a, b) replace y = Sum(a, b)
  rule to-add match y = Sum(a, b) replace y = Add(a, b))";

TEST(Driver, HaltsBuiltInRulesThatNeverSettleAndGoesOnWithTheRest) {
  const Model model = parse_model("graph(a: f32) { y = Identity(Add(Identity(a), a))  return y }");
  const Target target;
  Driver driver(target);
  driver.run_to_fixed_point(*model.graph, rewrites_of(kRestless));
  EXPECT_THAT(driver.warnings(), ElementsAre(AllOf(HasSubstr("to-add, to-sum"), Not(HasSubstr("copy")))));
  EXPECT_EQ(model.graph->nodes().size(), 1);
}

TEST(Driver, NamesAPluginsRulesThatNeverSettle) {
  const Model model = parse_model("graph(a: f32) { y = Add(Identity(a), a)  return y }");
  const Target target;
  auto rewrites = rewrites_of(kRestless);
  rewrites.back().plugin = "my.rules";
  EXPECT_THAT(error_of([&] { Driver(target).run_to_fixed_point(*model.graph, rewrites); }),
              AllOf(HasSubstr("never settle"), HasSubstr("to-add (plugin my.rules), to-sum"), Not(HasSubstr("copy"))));
}

TEST(Driver, ALargeNodeIsNotVisitedAfterEachOfItsReaders) {
  static constexpr int kWidth = 2000;
  const auto each = [](auto spell) { return join(std::views::iota(0, kWidth), ", ", spell); };
  const Model model = parse_model(str("graph(x: f32[{}]) {{ {} = Split(x)  y = Concat({}, axis=0)  return y }}", kWidth,
                                      each([](int k) { return str("v{}", k); }),
                                      each([](int k) { return str("Relu(Identity(v{}))", k); })));
  int visits = 0;
  std::vector<Rewrite> rewrites = rewrites_of(kCleanUp);
  rewrites.push_back({"count", {"Split"}, [&](Node&, Patch&) {
                        ++visits;
                        return declined();
                      }});
  const Target target;
  Driver(target).sweep(*model.graph, rewrites);
  EXPECT_EQ(model.graph->nodes().size(), kWidth + 2);
  EXPECT_LE(visits, 50);
}

}  // namespace
}  // namespace regraft
