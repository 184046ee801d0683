#include "regraft/patterns/matcher.h"
#include "support.h"

namespace regraft {
namespace {

using testing::HasSubstr;

TEST(Pattern, BindsValuesAttributesAndNodes) {
  const Model model = parse_model("graph(a: f32[2,3]) { t = Transpose(a, perm=[1,0])  y = Add(a, Neg(t))  return y }");
  Pattern p;
  const Var x = p.value("x");
  const Var perm = p.attribute("perm");
  const Var moved = p.op("Transpose", {x}, {{"perm", perm}});
  const Var sum = p.op("Add", {p.optional_op("Neg", {moved}), x});
  const auto found = find_matches(p, *model.graph).found;
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].value(x), value_named(model, "a"));
  EXPECT_EQ(found[0].node(moved), value_named(model, "t")->producer());
  EXPECT_EQ(found[0].node(sum), found[0].root);
  EXPECT_EQ(std::get<Ints>(*found[0].attribute(perm)), (Ints{1, 0}));
  EXPECT_EQ(found[0].nodes().size(), 3);
}

TEST(Pattern, PredicatesAndGuardsExplainThemselves) {
  const Model model = parse_model("graph(a: f32[2,3]) { y = Softmax(a, axis=0)  return y }");
  const auto reason = [&](const std::function<void(Pattern&, Var, Var, Var)>& restrict) {
    Pattern p;
    const Var x = p.value();
    const Var axis = p.attribute();
    restrict(p, x, axis, p.op("Softmax", {x}, {{"axis", axis}}));
    return find_matches(p, *model.graph).nearest_miss.value().reason;
  };
  const auto never = [](const auto&) { return false; };
  EXPECT_EQ(reason([&](Pattern& p, Var x, Var, Var) { p.require(x, "a vector", never); }),
            "operand 0 is f32[2,3], not a vector");
  EXPECT_EQ(reason([&](Pattern& p, Var, Var axis, Var) { p.require_attribute(axis, "the last", never); }),
            "attribute axis is 0, not the last");
  EXPECT_EQ(reason([&](Pattern& p, Var, Var, Var y) { p.require_node(y, "named", never); }), "it is not named");
  EXPECT_EQ(reason([&](Pattern& p, Var, Var, Var) { p.where("luck", never); }), "guard luck is false");
}

TEST(Pattern, BindsPorts) {
  const Model model = parse_model(R"(graph(a: f32[2,3], b: f32[3,2]) {
    ys = Loop() { slice a -> u, axis=1   slice b -> v   stack Sub(u, Relu(v)) -> ys }
    return ys })");
  Pattern p;
  const Var step = p.value();
  const Var axis = p.attribute();
  const Var relu = p.op("Relu", {step});
  p.node({.ops = {"Loop"}, .ports = {{.role = Role::Slice, .parameters = {step}, .axis = axis}}, .bodies = {{relu}}});
  const auto found = find_matches(p, *model.graph).found;
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].port(step)->input(), value_named(model, "b"));
}

TEST(Pattern, RefusesMisuse) {
  Pattern p;
  EXPECT_THAT(error_of([&] { Matcher{p}; }), HasSubstr("at least one op"));
  EXPECT_THAT(error_of([&] { p.op("Relu", {p.attribute("a")}); }), HasSubstr("'a' is of the wrong kind"));
  EXPECT_THAT(error_of([&] { p.op("Relu", {Var{99}}); }), HasSubstr("not its own"));
  const Var x = p.value("x");
  EXPECT_THAT(error_of([&] { p.node({.ops = {"Relu"}, .operands = {x}, .outputs = {x}}); }),
              HasSubstr("already defined or read"));
}

TEST(Pattern, AMatcherSurvivesAGuardThatThrows) {
  const Model model = parse_model("graph(a: f32[2]) { y = Neg(a)  z = Neg(y)  return z }");
  Pattern p;
  const Var x = p.value();
  p.op("Neg", {x});
  p.where("computed", [x](const Match& match) {
    require(match.node(x), "an input");
    return true;
  });
  Matcher matcher(p);
  EXPECT_EQ(error_of([&] { matcher.match(*value_named(model, "y")->producer()); }), "an input");
  EXPECT_TRUE(matcher.match(*value_named(model, "z")->producer()));
}

}  // namespace
}  // namespace regraft
