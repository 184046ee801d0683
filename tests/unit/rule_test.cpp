#include "rule_support.h"

namespace regraft {
namespace {

using testing::Contains;
using testing::HasSubstr;

// The reasons for which the rules declined.
Strings run(std::string_view rules, const Model& model) {
  Strings reasons;
  const Target target;
  const auto note = [&](const RewriteEvent& event) {
    if (event.patch_number == 0) reasons.emplace_back(event.reason);
  };
  Driver(target, {.verify_each = true, .on_event = note}).run_to_fixed_point(*model.graph, rewrites_of(rules));
  return reasons;
}

std::string graph_of(std::string_view inputs, std::string_view body) {
  return str("graph({}) {{ {} as out }}", inputs, body);
}

void expect_rewrite(std::string_view rule, std::string_view inputs, std::string_view before, std::string_view after) {
  const Model model = parse_model(graph_of(inputs, before));
  const Strings reasons = run(str("rule r match {}", rule), model);
  SCOPED_TRACE(join(reasons));
  expect_same(model, graph_of(inputs, after));
}

void expect_declined(std::string_view rule, std::string_view inputs, std::string_view body, const std::string& reason) {
  const Model model = parse_model(graph_of(inputs, body));
  EXPECT_THAT(run(str("rule r match {}", rule), model), Contains(HasSubstr(reason)));
  expect_same(model, graph_of(inputs, body));
}

constexpr std::string_view kMerge =
    "y = Transpose(Transpose(x, perm=p), perm=q) replace y = Transpose(x, perm=compose(p, q))";
constexpr std::string_view kGemm = R"(y = Add(MatMul(a, b), c)
  where rank(a) == 2, rank(b) == 2, is_float(a), broadcasts_into(c, [dim(a, 0), dim(b, 1)])
  replace y = Gemm(a, b, c))";

TEST(Rule, ForwardsAValue) {
  expect_rewrite("y = Identity(x) replace y = x", "a: f32", "return Neg(Identity(Identity(a)))", "return Neg(a)");
  constexpr std::string_view kSingle = "y = {Sum | Max}(x) | Concat(x, axis=a) replace y = x";
  expect_rewrite(kSingle, "a: f32[2]", "return Sum(Max(Concat(a, axis=0)), a)", "return Sum(a, a)");
  constexpr std::string_view kByOne = "y = Mul(x, c) where splat(c) == 1, broadcasts_into(c, x) replace y = x";
  expect_rewrite(kByOne, "a: f32[n,2]", "return Mul(f32[1,2]{1}, a)", "return a");
  expect_declined(kByOne, "a: f32[2]", "return Mul(a, f32[1,2]{1})", "broadcasts_into(c, x) is false");
  expect_declined(kByOne, "a: f32[n]", "return Mul(a, f32[2]{1})", "broadcasts_into(c, x) cannot be proved");
}

TEST(Rule, ComputesAttributes) {
  expect_rewrite(kMerge, "a: f32[2,3,4]", "return Transpose(Transpose(a, perm=[1,0,2]), perm=[0,2,1])",
                 "return Transpose(a, perm=[1,2,0])");
  expect_rewrite(
      "y = Gemm(Transpose(a, perm=[1,0]), b, c?, transA=t, **rest) replace y = Gemm(a, b, c, transA=1 - t, **rest)",
      "a: f32[2,2]", "return Gemm(Transpose(a, perm=[1,0]), a, alpha=2, transB=1)",
      "return Gemm(a, a, alpha=2, transA=1, transB=1)");
  expect_rewrite("y = Cast(Cast(x, to=m), to=t) where lossless(x, m) replace y = Cast(x, to=t)", "a: f16",
                 "return Cast(Cast(Cast(a, to=f32), to=i8), to=f64)", "return Cast(Cast(a, to=i8), to=f64)");
  expect_rewrite("y = {f: Relu | Tanh}(Transpose(x, perm=p?)) replace y = Transpose({f}(x), perm=p)", "a: f32[2,3]",
                 "return Tanh(Transpose(a))", "return Transpose(Tanh(a))");
}

TEST(Rule, ComputesConstants) {
  expect_rewrite("y = Add(x, x) replace y = Mul(x, constant(x, 2))", "a: f16[2]", "return Add(a, a)",
                 "return Mul(a, f16{2})");
  constexpr std::string_view kFlatten = "y = Flatten(x) replace y = Reshape(x, [dim(x, 0), -1])";
  expect_rewrite(kFlatten, "a: f32[2,3,4]", "return Flatten(a)", "return Reshape(a, [2, -1])");
  expect_declined(kFlatten, "a: f32[n,3,4]", "return Flatten(a)", "is not known until the model runs");
  expect_declined("y = Neg(x) replace y = Mul(x, constant(x, 0.5))", "a: i32", "return Neg(a)", "is not known");
}

TEST(Rule, ReplacesSeveralOutputs) {
  expect_rewrite(R"(a = MatMul(x, v)  b = MatMul(x, w)  where is_constant(v), is_constant(w)
                    replace  all = MatMul(x, Concat(v, w, axis=1))
                             a, b = Split(all, [dim(v, 1), dim(w, 1)], axis=1))",
                 "x: f32[2,2]", "p = Relu(MatMul(x, f32[2,1]{1}))  return Add(p, MatMul(x, f32[2,3]{2}))",
                 R"(b, a = Split(MatMul(x, Concat(f32[2,3]{2}, f32[2,1]{1}, axis=1)), [3, 1], axis=1)
                    return Add(Relu(a), b))");
}

TEST(Rule, TriesOtherMatchesWhenOneDeclines) {
  expect_rewrite(kGemm, "a: f32[2,2], b: f32[2,2]", "m = MatMul(a, a)  return m, Add(m, MatMul(b, b))",
                 "m = MatMul(a, a)  return m, Gemm(b, b, m)");
}

TEST(Rule, NeverDuplicatesWork) {
  expect_rewrite(kMerge, "a: f32[2,3]", "t = Transpose(a, perm=[1,0])  return t, Transpose(t, perm=[1,0])",
                 "t = Transpose(a, perm=[1,0])  return t, Transpose(a, perm=[0,1])");
  expect_declined(kGemm, "a: f32[n,2], c: f32[2]", "m = MatMul(a, f32[2,2]{1})  return m, Add(m, c)",
                  "MatMul 'm' has other users");
  constexpr std::string_view kSpread = "y = Exp(Add(a, b)) replace y = Mul(Exp(a), Exp(b))";
  expect_declined(kSpread, "a: f32", "s = Add(a, a)  return s, Exp(s)", "Add 's' has other users");
  expect_rewrite(kSpread, "a: f32", "return Exp(Add(a, a))", "return Mul(Exp(a), Exp(a))");
  expect_rewrite("s = Abs(x)  y = Sqrt(s) replace y = Exp(Mul(Log(s), f32{0.5}))", "a: f32", "return Sqrt(Abs(a))",
                 "return Exp(Mul(Log(Abs(a)), f32{0.5}))");
}

TEST(Rule, KeepsImpureNodesApart) {
  expect_declined("a = RandomNormalLike(x)  b = RandomNormalLike(x) replace b = a", "x: f32[2]",
                  "return Sub(RandomNormalLike(x), RandomNormalLike(x))", "is impure");
  constexpr std::string_view kFuse = "y = Relu(d::Op(x)) replace y = d::OpRelu(x)";
  expect_declined(kFuse, "x: f32", "o = d::Op(x)  return o, Relu(o)", "is impure");
  expect_rewrite(kFuse, "x: f32", "return Relu(d::Op(x))", "return d::OpRelu(x)");
  expect_rewrite("y = d::Scale(x, k=k) where k > 1.5 replace y = Mul(x, constant(x, k * 2))", "x: f32",
                 "return d::Scale(x, k=2.5)", "return Mul(x, f32{5})");
}

TEST(Rule, RefusesAReplacementOfAnotherType) {
  expect_declined("y = Cast(x, to=t) replace y = x", "a: f32", "return Cast(a, to=i32)", "cannot stand for");
  expect_declined("y = Neg(Neg(x)) replace y = Shape(Abs(x))", "a: f32", "return Neg(Neg(a))", "cannot stand for");
}

TEST(Rule, LeavesUnusedValuesAlone) {
  expect_rewrite("y = Abs(x) replace y = Relu(y)", "a: f32", "d = Abs(a)  return a", "d = Abs(a)  return a");
}

constexpr std::string_view kProject = R"(Loop(n?) { slice xs -> x, axis=0, reverse=r   u = MatMul(x, w) }
  where invariant(w), rank(w) == 2, rank(xs) >= 2
  replace slice MatMul(xs, w) -> u, axis=0, reverse=r)";

TEST(Rule, AddsASlicePort) {
  expect_rewrite(kProject, "xs: f32[T,2,3], w: f32[3,4]",
                 "ys = Loop() { slice xs -> x, reverse  invariant w -> w  stack Tanh(MatMul(x, w)) -> ys }  return ys",
                 R"(ys = Loop() { slice xs -> x, reverse  slice MatMul(xs, w) -> u, reverse  invariant w -> w
                                  stack Tanh(u) -> ys }  return ys)");
  expect_rewrite(kProject, "xs: f32[5,3]",
                 "ys = Loop() { slice xs -> x  stack MatMul(x, f32[3,4]{1}) -> ys }  return ys",
                 "ys = Loop() { slice xs -> x  slice MatMul(xs, f32[3,4]{1}) -> u  stack u -> ys }  return ys");
}

TEST(Rule, HoistsOnlyWhatIsSafe) {
  expect_declined(
      "y = If(c) { invariant x -> x  then { return Div(x, x) } } replace y = Where(c, Div(x, x), x)", "p: bool, a: i32",
      "y = If(p) { invariant a -> a  then { return Div(a, a) }  else { return a } }  return y", "Div may fail");
  constexpr std::string_view kDivide = "Loop(n?) { slice xs -> x  u = Div(x, d) } replace slice Div(xs, d) -> u";
  expect_declined(kDivide, "xs: i32[T], d: i32",
                  "ys = Loop() { slice xs -> x  invariant d -> d  stack Div(x, d) -> ys }  return ys", "Div may fail");
  expect_declined(kDivide, "xs: f32[4]", "ys = Loop() { slice xs -> x  d = Neg(x)  stack Div(x, d) -> ys }  return ys",
                  "'d' exists only inside its body");
}

TEST(Rule, AddsAStackPortAndImportsOuterValues) {
  expect_rewrite("ys = Loop() { stack v -> ys }  y = Mul(ys, k: f32) replace stack Mul(v, k) -> y",
                 "xs: f32[4], k: f32", "ys = Loop() { slice xs -> x  stack x -> ys }  return Mul(ys, k)",
                 "_, y = Loop() { slice xs -> x  invariant k -> k  stack x -> _  stack Mul(x, k) -> y }  return y");
}

TEST(Rule, ReplacesAnIf) {
  expect_rewrite("y = If(c) { invariant x -> v  then { return v }  else { return v } } replace y = v",
                 "p: bool, a: f32", "y = If(p) { invariant a -> a  then { return a }  else { return a } }  return y",
                 "return a");
}

// 1 for true, 0 for false and -1 for unknown.
int truth_of(std::string_view condition) {
  constexpr std::string_view kGraph = R"(graph(x: f32[n,3], u: f32[*]) {
    return d::Op(x, u, f32[2]{0.1}, f32{-0.0}, [2, 0, 1], Shape(x), alpha=0.2, mode="edge") })";
  const auto holds = [&](std::string_view prefix) {
    return count_in(str("d::Op(x, u, c, z, p, s, o?, alpha=a, mode=m) where {}({})", prefix, condition), kGraph) == 1;
  };
  return holds("") ? 1 : holds("not ") ? 0 : -1;
}

TEST(Guard, IsTrueOnlyWhereProved) {
  for (const char* condition : {"rank(x) == 2",
                                "dim(x, -1) * 2 + 1 == 7",
                                "-7 / 2 == -4 and -7 % 2 == 1",
                                "dim(x, 0) >= 0",
                                "ints(s) == shape(x)",
                                "count(x) == 3 * ints(s)[0]",
                                "dtype(x) == f32",
                                "bits(p) == 64",
                                "splat(c) == 0.1",
                                "splat(z) == -0.0",
                                "a == 0.2",
                                "m == \"edge\"",
                                "c == f32[2]{0.1}",
                                "inverse(ints(p)) == [1, 2, 0]",
                                "is_identity(compose(ints(p), inverse(ints(p))))",
                                "rank(u) == 2 or true",
                                "broadcasts_into(z, u)",
                                "uses(x) == 2",
                                "same_type(u, u)",
                                "permute([4, 5, 6], ints(p)) == [6, 4, 5]",
                                "reversed(range(2)) + [7] == [1, 0, 7]",
                                "axis(-1, rank(x)) == 1",
                                "rank(default(o, x)) == 2",
                                "lossless(f16, x)",
                                "invariant(c)"}) {
    EXPECT_EQ(truth_of(condition), 1) << condition;
  }
  for (const char* condition : {"rank(x) != 2", "dim(x, 0) < 0", "splat(z) == 0", "present(o)", "is_integer(x)",
                                "one_use(x)", "rank(u) == 2 and false", "same_shape(x, c)", "lossless(x, f16)",
                                "is_constant(x)", "contains(ints(p), 3)", "broadcasts_into(x, c)"}) {
    EXPECT_EQ(truth_of(condition), 0) << condition;
  }
  for (const char* condition :
       {"rank(u) == 2", "dim(x, 0) == 1", "dim(x, 0) != 1", "dim(x, 0) > 0", "dim(x, 2) == 1", "splat(x) == 1",
        "1 / 0 == 0", "rank(o) == 0", "same_shape(x, u)", "x == u", "m == 1", "inverse([0, 0]) == [0, 0]",
        "compose([0], [1, 0]) == [0]", "is_float(99)", "9223372036854775807 + 1 < 0", "len(range(99999999999)) > 0"}) {
    EXPECT_EQ(truth_of(condition), -1) << condition;
  }
}

}  // namespace
}  // namespace regraft
