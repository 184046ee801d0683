#include "rule_support.h"

namespace regraft {
namespace {

using testing::ElementsAre;

constexpr std::string_view kLinear = R"(graph(x: f32[n,4], w: f32[4,4], b: f32[4]) {
  m = MatMul(x, w)  y = Add(b, m)  return y })";

TEST(Matcher, CommutesOnlyCommutativeOps) {
  EXPECT_THAT(matches_in("Add(MatMul(p, q), r)", kLinear).matches, ElementsAre("Add 'y': p=x, q=w, r=b"));
  EXPECT_EQ(miss_in("Sub(Neg(p), q)", "graph(a: f32) { y = Sub(Relu(a), Neg(a))  return y }"),
            "Sub 'y': operand 0 comes from Relu, not Neg");
  EXPECT_EQ(miss_in("Conv(x, w)", kLinear), "the model has no Conv");
}

TEST(Matcher, BacktracksWhenAGuardFails) {
  EXPECT_THAT(matches_in("Add(p, q) where rank(p) == 2", kLinear).matches, ElementsAre("Add 'y': p=m, q=b"));
  EXPECT_THAT(matches_in("Add(MatMul(p, w) | p, q) where rank(p) == 2, not present(w)", kLinear).matches,
              ElementsAre("Add 'y': p=m, w=_, q=b"));
  EXPECT_EQ(miss_in("Add(MatMul(p, q), r) where rank(q) == 3", kLinear),
            "Add 'y': guard rank(q) == 3 is false: rank(q) is 2");
}

TEST(Matcher, RepeatedVariablesAgree) {
  constexpr std::string_view kGraph = R"(graph(a: f32[2,2], b: f32[2,2]) {
    y = Sub(a, a)  z = Sub(a, b)  s = Softmax(Softmax(a, axis=0), axis=1)  return y, z, s })";
  EXPECT_THAT(matches_in("Sub(x, x)", kGraph).matches, ElementsAre("Sub 'y': x=a"));
  EXPECT_EQ(count_in("Sub(x, y)", kGraph), 2);
  EXPECT_EQ(miss_in("Softmax(Softmax(x, axis=k), axis=k)", kGraph),
            "Softmax 's': attribute axis is 1, but k is already 0");
}

TEST(Matcher, TwoCallsNeverMatchOneNode) {
  constexpr std::string_view kGraph = "graph(a: f32) { r = Relu(a)  y = Sub(r, r)  return y }";
  EXPECT_EQ(count_in("Sub(Relu(p), Relu(q))", kGraph), 0);
  EXPECT_EQ(count_in("r = Relu(p)  Sub(r, r)", kGraph), 1);
}

TEST(Matcher, EverythingMustBeAccountedFor) {
  constexpr std::string_view kGraph = R"(graph(a: f32[2,2], c: f32[2]) {
    y = Gemm(a, a, c, alpha=0.5)  p, q = Split(a, num_outputs=2)  return y, p })";
  EXPECT_EQ(miss_in("Gemm(a, b, c)", kGraph), "Gemm 'y': attribute alpha=0.5 is not accounted for");
  EXPECT_EQ(miss_in("Gemm(a, b, alpha=k)", kGraph), "Gemm 'y': operand 2 is not accounted for");
  EXPECT_EQ(miss_in("Gemm(a, b, _, **)", kGraph), "Gemm 'y': operand 2 is f32[2], not absent");
  EXPECT_EQ(miss_in("Gemm(a, b, c, alpha=1)", kGraph), "Gemm 'y': attribute alpha is 0.5, not 1.0");
  EXPECT_EQ(miss_in("y = Split(x, **)", kGraph), "Split 'p': its number of outputs is 2, not 1");
  EXPECT_EQ(count_in("Gemm(a, b, c?, alpha=0.5, beta=1)", kGraph), 1);
  EXPECT_EQ(count_in("y, ... = Split(x, s?, num_outputs=n?)", kGraph), 1);
  EXPECT_EQ(count_in("y, _ = Split(x, num_outputs=_)", kGraph), 0);
}

TEST(Matcher, ConstantsMatchExactly) {
  const auto count = [](std::string_view pattern, std::string_view constant) {
    return count_in(str("Sub(x, {})", pattern), str("graph(a: f32) {{ return Sub(a, {}) }}", constant));
  };
  EXPECT_EQ(count("f32{0}", "f32{0}"), 1);
  EXPECT_EQ(count("f32{0}", "f32{-0.0}"), 0);
  EXPECT_EQ(count("0", "f32{-0.0}"), 0);
  EXPECT_EQ(count("-0.0", "f32{-0.0}"), 1);
  EXPECT_EQ(count("1", "f32{1.0000001}"), 0);
  EXPECT_EQ(count("1", "f32[1]{1}"), 0);
  EXPECT_EQ(count("0.1", "f32{0.1}"), 1);
  EXPECT_EQ(count("1e-60", "f32{0}"), 0);
  EXPECT_EQ(count("16777217", "f32{16777216}"), 0);
  EXPECT_EQ(count("f64{1}", "f32{1}"), 0);
  EXPECT_EQ(count_in("Neg(1)", "graph(a: f32 = f32{1}) { return Neg(a) }"), 0);
}

TEST(Matcher, TypesBindSizes) {
  EXPECT_THAT(matches_in("MatMul(p: f32[r,k], q: ?[k,4])", kLinear).matches,
              ElementsAre("MatMul 'm': p=x, r=n, k=4, q=w"));
  EXPECT_EQ(count_in("MatMul(p: f32[k,k], q)", kLinear), 0);
  EXPECT_EQ(count_in("MatMul(p: f32[1,?], q)", kLinear), 0);
  EXPECT_EQ(miss_in("MatMul(p: f16[*], q)", kLinear), "MatMul 'm': operand 0 is f32[n,4], not f16");
}

TEST(Matcher, RunsOfOperandsAndOutputs) {
  constexpr std::string_view kGraph = R"(graph(a: f32[2], b: f32[2]) {
    n = Neg(a)  c = Concat(a, n, b, b, axis=0)  s = Sum(a, n, b)
    p, q = Split(a, num_outputs=2)  u = Concat(p, q, axis=0)  v = Concat(q, p, axis=0)
    return c, s, u, v })";
  EXPECT_THAT(matches_in("Concat(l..., Neg(x), r..., **)", kGraph).matches,
              ElementsAre("Concat 'c': l=[a], x=a, r=[b, b]"));
  EXPECT_THAT(matches_in("Sum(Neg(x), r...)", kGraph).matches, ElementsAre("Sum 's': x=a, r=[a, b]"));
  EXPECT_THAT(matches_in("ps... = Split(x, **)  Concat(ps..., **)", kGraph).matches,
              ElementsAre("Concat 'u': x=a, ps=[p, q]"));
  EXPECT_EQ(count_in("Sum(x, y)", kGraph), 0);
  EXPECT_EQ(count_in("Sum(x, y, z, w?)", kGraph), 1);
}

TEST(Matcher, OptionalNodesAndOpSets) {
  constexpr std::string_view kGraph = "graph(a: f32) { y = Relu(Neg(a))  z = Tanh(a)  return y, z }";
  EXPECT_THAT(
      matches_in("{f: Relu | Tanh}(Neg?(x))  where x == x", kGraph).matches,
      ElementsAre("Relu 'y': f=\"Relu\", x=a", "Relu 'y': f=\"Relu\", x=Neg(...)", "Tanh 'z': f=\"Tanh\", x=a"));
  EXPECT_EQ(count_in("{*}(x)", kGraph), 3);
  EXPECT_EQ(count_in("Relu(x) | Tanh(x)", kGraph), 2);
}

TEST(Matcher, FollowsUsesToOtherResults) {
  constexpr std::string_view kGraph = R"(graph(a: f32, b: f32) {
    p = Relu(Neg(a))  q = Tanh(a)  r = Relu(b)  s = Exp(Abs(b))  return p, q, r, s })";
  EXPECT_THAT(matches_in("u = Relu(Neg?(x))  v = Tanh(x)", kGraph).matches, ElementsAre("Tanh 'q': x=a, u=p, v=q"));
  EXPECT_EQ(miss_in("Exp(x)  Tanh(x)", kGraph), "Tanh 'q': no Exp beside it fits");
  EXPECT_THAT(matches_in("u = Exp(Abs(y))  v = Tanh(x)", kGraph).matches, ElementsAre("Tanh 'q': y=b, u=s, x=a, v=q"));
  EXPECT_EQ(count_in("Relu(x)  Relu(y)", kGraph), 1);
  EXPECT_EQ(count_in("Relu(x) | Exp(x)  Tanh(y)", kGraph), 3);
}

constexpr std::string_view kRecurrent = R"(graph(n: i64, xs: f32[3,5,4], h0: f32[3,4], w: f32[4,4], v: f32[4]) {
  end, ys = Loop(n) {
    iteration -> i
    carry h0 -> h
    slice xs -> x, axis=-2, reverse
    invariant v -> v
    invariant w -> w
    u = MatMul(x, w)
    h2 = Tanh(Add(Add(u, h), v))
    next h = h2 -> end
    stack h2 -> ys, axis=1
  }
  return end, Relu(ys) as out })";

TEST(Matcher, LoopPortsAndBodies) {
  EXPECT_THAT(
      matches_in("Loop(n?) { slice s -> x, axis=a, reverse=r  invariant m -> m  MatMul(x, m) }", kRecurrent).matches,
      ElementsAre("Loop 'end': n=n, s=xs, x=x, a=1, r=1, m=w"));
  EXPECT_EQ(
      count_in("ys = Loop(n) { carry _ -> h  t = Tanh(z)  next h = t  stack t -> ys, axis=1 }  Relu(ys)", kRecurrent),
      1);
  EXPECT_EQ(count_in("Loop(...) { Tanh(Add(a, b)) }", kRecurrent), 1);
  EXPECT_EQ(count_in("Loop(...) { invariant a -> a }", kRecurrent), 2);
  EXPECT_EQ(count_in("Loop(...) { invariant a -> a  invariant b -> b  invariant c -> c }", kRecurrent), 0);
  EXPECT_EQ(miss_in("Loop()", kRecurrent), "Loop 'end': operand 0 is not accounted for");
  EXPECT_EQ(miss_in("Loop(n) { slice s -> x, axis=1 }", kRecurrent),
            "Loop 'end': reverse=1 of a slice port is not accounted for");
  EXPECT_EQ(miss_in("Loop(n) { Exp(x) }", kRecurrent), "Loop 'end': no Exp in its body fits");
  EXPECT_THAT(matches_in("MatMul(a, b)", kRecurrent).matches, ElementsAre("MatMul 'u' in Loop 'end': a=x, b=w"));
}

TEST(Matcher, Branches) {
  constexpr std::string_view kGraph = R"(graph(p: bool, a: f32, b: f32) {
    y, z = If(p) { invariant a -> a  invariant b -> b  then { return a, Neg(b) }  else { return Abs(a), b } }
    return y, z })";
  EXPECT_THAT(matches_in("r = If(c) { invariant x -> x  then { return Neg(x) }  else { return x } }", kGraph).matches,
              ElementsAre("If 'y': c=p, x=b, r=z"));
  EXPECT_EQ(count_in("If(c) { invariant x -> x  then { return x }  else { return x } }", kGraph), 0);
  EXPECT_EQ(count_in("If(c) { else { Abs(x) } }", kGraph), 1);
  EXPECT_EQ(count_in("If(c) { then { Abs(x) } }", kGraph), 0);
}

}  // namespace
}  // namespace regraft
