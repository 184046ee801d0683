#include "rule_support.h"

namespace regraft {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Of two graphs with the same inputs. The answer must not depend on which comes first.
Strings diff(std::string_view a, std::string_view b, const DiffOptions& options = {}) {
  const auto parse = [](std::string_view body) {
    return parse_model(str("graph(x: f32[2,2], y: f32[2,2], n: i64) {{ {} as out }}", body));
  };
  Strings lines = differences(parse(a), parse(b), options);
  EXPECT_EQ(lines.empty(), differences(parse(b), parse(a), options).empty());
  return lines;
}

TEST(Diff, IgnoresNamesOrderAndSharedConstants) {
  EXPECT_THAT(diff("c = f32{1}  a = Add(x, c)  b = Mul(y, c) @{name=\"m\", \"k\"=\"v\"}  return Sub(a, b)",
                   "q = Mul(y, f32{1})  p = Add(x, f32{1})  return Sub(p, q)"),
              IsEmpty());
}

TEST(Diff, SeesTheInterface) {
  const auto lines = [](std::string_view other) {
    return differences(parse_model("graph(a: f32[n], b: f32 = f32{1}) { return a: f32[n], b }"), parse_model(other));
  };
  EXPECT_THAT(lines("graph(a: f32[n], b: f32 = f32{1}) { return a, b: f32 }"), IsEmpty());
  EXPECT_THAT(lines("graph(a: f32[m], b: f32 = f32{1}) { return a, b }"),
              ElementsAre("input 'a' is f32[n] in the first and f32[m] in the second"));
  EXPECT_THAT(lines("graph(b: f32 = f32{1}, a: f32[n]) { return a, b }"),
              ElementsAre("the order of inputs is a, b in the first and b, a in the second"));
  EXPECT_THAT(lines("graph(a: f32[n], b: f32) { return a, b }"),
              ElementsAre("input 'b' has a default only in the first"));
  EXPECT_THAT(lines("graph(a: f32[n], b: f32 = f32{2}) { return a, b }"),
              ElementsAre(HasSubstr("the default of input 'b'")));
  EXPECT_THAT(lines("graph(a: f32[n], b: f32 = f32{1}) { return a, b as c }"),
              ElementsAre("output 'b' is only in the first", "output 'c' is only in the second"));
}

TEST(Diff, SeesNodes) {
  EXPECT_THAT(diff("s = Softmax(x, axis=0)  return s", "return Softmax(x, axis=1)"),
              ElementsAre("Softmax 's': attribute axis is 0 in the first and 1 in the second"));
  EXPECT_THAT(diff("r = Neg(x)  return r", "i = Identity(x)  return Neg(i)"),
              ElementsAre("Identity: 0 in the first, 1 in the second",
                          "Neg 'r': operand 0 is the input 'x' in the first and Identity 'i' in the second"));
  EXPECT_THAT(diff("return Add(x, y)", "return Add(y, x)"), Not(IsEmpty()));
  EXPECT_THAT(diff("r = Neg(x)  return Add(r, r)", "return Add(Neg(x), Neg(x))"), Not(IsEmpty()));
  EXPECT_THAT(diff("a, b = Split(x, num_outputs=2)  return a", "a, b = Split(x, num_outputs=2)  return b"),
              Not(IsEmpty()));
  EXPECT_THAT(diff("return Add(x, f32{0})", "return Add(x, f32{-0.0})"), Not(IsEmpty()));
}

TEST(Diff, ReadsConstantsInFull) {
  const auto holding = [](float odd_one) {
    std::vector<float> elements(100'000, 1);
    elements[54'321] = odd_one;
    Model model;
    model.graph->add_output("y", model.graph->add_constant(Tensor::of({100'000}, elements)));
    return model;
  };
  EXPECT_THAT(differences(holding(2), holding(2)), IsEmpty());
  EXPECT_THAT(differences(holding(2), holding(3)), ElementsAre(HasSubstr("differs from element 54321 on")));
}

TEST(Diff, PairsUnusedNodes) {
  EXPECT_THAT(diff("a = Neg(x)  b = Neg(y)  c = Sub(a, b)  d = Abs(x)  return x",
                   "d = Abs(x)  b = Neg(y)  a = Neg(x)  c = Sub(a, b)  return x"),
              IsEmpty());
  EXPECT_THAT(diff("a = Neg(x)  return x", "a = Neg(y)  return x"),
              Contains("Neg 'a', which no output needs, is only in the first"));
  EXPECT_THAT(diff("c = f32{1}  return x", "return x"), Not(IsEmpty()));
  EXPECT_THAT(diff("a = Neg(x)  b = Neg(x)  c = Sub(a, b)  d = Div(a, b)  return x",
                   "a = Neg(x)  b = Neg(x)  c = Sub(b, a)  d = Div(b, a)  return x"),
              IsEmpty());
  EXPECT_THAT(diff("a = Neg(x)  b = Neg(x)  c = Sub(a, b)  d = Div(a, b)  return x",
                   "a = Neg(x)  b = Neg(x)  c = Sub(a, b)  d = Div(b, a)  return x"),
              Not(IsEmpty()));
}

std::string loop(std::string_view inside) { return str("r = Loop(n) {{ {} }}  return r", inside); }

TEST(Diff, SeesPorts) {
  const std::string plain = loop("invariant x -> a  invariant y -> b  stack Sub(a, b) -> r");
  EXPECT_THAT(diff(plain, loop("invariant y -> p  invariant x -> q  stack Sub(q, p) -> r")), IsEmpty());
  EXPECT_THAT(diff(plain, loop("invariant y -> a  invariant x -> b  stack Sub(a, b) -> r")), Not(IsEmpty()));
  EXPECT_THAT(
      diff(plain, loop("invariant x -> a  invariant y -> b  stack Sub(a, b) -> r, axis=1")),
      ElementsAre("Loop 'r': the list of ports is (stack, axis=0) in the first and (stack, axis=1) in the second"));
  EXPECT_THAT(diff(plain, loop("invariant x -> a  invariant y -> b  invariant n -> n  stack Sub(a, b) -> r")),
              ElementsAre("Loop 'r': the invariant port of 'n' is only in the second"));
  EXPECT_THAT(diff(loop("slice x -> a  stack a -> r"), loop("slice x -> a, reverse  stack a -> r")), Not(IsEmpty()));
  EXPECT_THAT(diff(loop("invariant Neg(x) -> a  invariant Abs(x) -> b  d = Exp(a)  stack f32{1} -> r"),
                   loop("invariant Abs(x) -> b  invariant Neg(x) -> a  d = Exp(a)  stack f32{1} -> r")),
              IsEmpty());
  EXPECT_THAT(diff(loop("invariant Neg(x) -> a  invariant Abs(x) -> b  d = Exp(a)  stack f32{1} -> r"),
                   loop("invariant Neg(x) -> a  invariant Abs(x) -> b  d = Exp(b)  stack f32{1} -> r")),
              Not(IsEmpty()));
}

TEST(Diff, ConstantPlacementCountsUnlessIgnored) {
  const std::string outside = loop("slice x -> a  invariant f32{2} -> c  stack Mul(a, c) -> r");
  const std::string inside = loop("slice x -> a  stack Mul(a, f32{2}) -> r");
  EXPECT_THAT(diff(outside, inside), Not(IsEmpty()));
  EXPECT_THAT(diff(outside, inside, {.ignore_constant_placement = true}), IsEmpty());
  EXPECT_THAT(diff(outside, loop("slice x -> a  stack Mul(a, f32{3}) -> r"), {.ignore_constant_placement = true}),
              Not(IsEmpty()));
}

TEST(Diff, LongChainsNeedNoDeepStack) {
  const auto chain = [](bool is_used) {
    Model model;
    Value* input = model.graph->add_input("x", {});
    Value* last = input;
    for (int k = 0; k < (is_used ? 100'000 : 3000); ++k) last = model.graph->add_node("Neg", {last}).output();
    model.graph->add_output("y", is_used ? last : input);
    return model;
  };
  EXPECT_THAT(differences(chain(true), chain(true)), IsEmpty());
  EXPECT_THAT(differences(chain(false), chain(false)), IsEmpty());
}

TEST(Diff, SameBodiesGoesByPosition) {
  const Model model = parse_model(R"(graph(x: f32, y: f32, n: i64) {
    a = Loop(n) { invariant x -> p  invariant y -> q  stack Sub(p, q) -> a }
    b = Loop(n) { invariant y -> u  invariant y -> v  stack Sub(u, v) -> b }
    c = Loop(n) { invariant y -> q  invariant x -> p  stack Sub(p, q) -> c }
    d = Loop(n) { invariant x -> p  invariant y -> q  e = d::Print(p)  stack Sub(p, q) -> d }
    f = d::Op(x) { bodies g  g(i: f32) { return Neg(i) } }
    g = d::Op(x) { bodies g  g(j: f32) { return Neg(j) } }
    h = d::Op(x) { bodies g  g(j: f32) { return Abs(j) } }
    return a })");
  const auto same = [&](std::string_view first, std::string_view second) {
    return same_bodies(*value_named(model, first)->producer(), *value_named(model, second)->producer());
  };
  EXPECT_TRUE(same("a", "a"));
  EXPECT_TRUE(same("a", "b"));
  EXPECT_FALSE(same("a", "c"));
  EXPECT_FALSE(same("a", "d"));
  EXPECT_TRUE(same("f", "g"));
  EXPECT_FALSE(same("f", "h"));
}

}  // namespace
}  // namespace regraft
