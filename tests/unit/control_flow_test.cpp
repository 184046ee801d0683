// Inference and evaluation through loops and branches.
#include "regraft/core/control_flow.h"

#include "regraft/core/evaluate.h"
#include "support.h"

namespace regraft {
namespace {

using testing::HasSubstr;

Model model_of(std::string_view statements) {
  return parse_model(str("graph(x: f32[N,3], xs: f32[T,2], n: i64, p: bool) {{ {} return }}", statements));
}

// Of `y`, with ? for each size that is not an expression of the inputs' sizes.
std::string type_of_y(std::string_view statements) {
  Type type = value_named(model_of(statements), "y")->type();
  if (!type.shape) return spell(type);
  for (Dim& size : *type.shape) {
    for (const Symbol& symbol : size.symbols()) {
      EXPECT_EQ(symbol.depth, 0) << "a body's symbol leaks out of " << statements;
      if (symbol.name.empty()) size = Dim::unknown();
    }
  }
  return spell(type);
}

TEST(Infer, ACarryKeepsWhatEveryTripKeeps) {
  EXPECT_EQ(type_of_y("y = Loop(n) { carry x -> s  next s = Neg(s) -> y }"), "f32[N,3]");
  EXPECT_EQ(type_of_y("y = Loop(n) { carry x -> s  next s = Concat(s, s, axis=0) -> y }"), "f32[?,3]");
  EXPECT_EQ(type_of_y("y = Loop(n) { carry x -> s  next s = Unsqueeze(s, [0]) -> y }"), "f32[*]");
}

TEST(Infer, AChangeReachesACarryThroughOthers) {
  EXPECT_EQ(type_of_y(R"(y, _, _ = Loop(n) {
      carry x -> a  carry x -> b  carry x -> c
      next a = b -> y  next b = c -> _  next c = Concat(c, c, axis=1) -> _ })"),
            "f32[N,?]");
}

TEST(Infer, ACounterIsNotTakenForItsFirstValue) {
  const Model model =
      model_of("y, z = Loop(n) { carry [1] -> a  carry [5] -> b  next a = Add(a, a) -> y  next b = b -> z }");
  EXPECT_FALSE(value_named(model, "a")->facts.known_tensor() || value_named(model, "y")->facts.known_tensor());
  EXPECT_TRUE(value_named(model, "z")->facts.known_tensor() == Tensor::list({5}));
}

TEST(Infer, FactsCrossNestedBodies) {
  EXPECT_EQ(type_of_y(R"(y = Loop() {
      slice xs -> step  invariant p -> p  invariant Shape(x) -> size
      t = If(p) { invariant size -> size  then { return ConstantOfShape(size) } else { return Expand(f32{1}, size) } }
      stack t -> y, axis=-1 })"),
            "f32[N,3,T]");
  EXPECT_EQ(type_of_y("y = Loop() { slice xs -> step  concat step -> y }"), "f32[2*T]");
}

TEST(Infer, ABodysSymbolsStayInside) {
  EXPECT_EQ(type_of_y("y = Loop(n) { iteration -> i  last Range(i64{0}, i, i64{1}) -> y }"), "i64[?]");
  EXPECT_EQ(type_of_y("y = Loop() { slice xs -> step  stack NonZero(step) -> y }"), "i64[T,1,?]");
  EXPECT_EQ(type_of_y("y = Loop(i64{4}) { iteration -> i  concat Range(i64{0}, i, i64{1}) -> y }"), "i64[?]");
  EXPECT_EQ(type_of_y("y = If(p) { invariant x -> x  then { return NonZero(x) } else { return NonZero(x) } }"),
            "i64[2,?]");
}

TEST(Infer, TheTripCountHeedsEverythingThatStopsALoop) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"Loop(i64{4}) {", "4"},
      {"Loop(i64{-4}) {", "0"},
      {"Loop() { slice xs -> s", "T"},
      {"Loop(i64{4}) { slice f32[2]{0} -> s", "2"},
      {"Loop(i64{4}) { while bool{true} -> go  next go = go", "4"},
      {"Loop(i64{4}) { while bool{false} -> go  next go = go", "0"},
      {"Loop(i64{4}) { while bool{true} -> go  next go = bool{false}", "1"},
      {"Loop(i64{4}) { while p -> go  next go = go", "?"},
      {"Loop(i64{4}) { while bool{true} -> go  invariant p -> p  next go = p", "?"},
      {"Loop(i64{4}) { while _ -> go  next go = bool{false}", "?"},
  };
  for (const auto& [head, trips] : cases) {
    const Model model = model_of(str("y = {} stack f32{{0}} -> y }}", head));
    EXPECT_EQ(trip_count(*value_named(model, "y")->producer()).to_string(), trips) << head;
  }
}

std::string run(std::string_view statements, Budget budget = {}) {
  const Model model = parse_model(str("graph() {{ m = i32[2,3]{{1, 2, 3, 4, 5, 6}} {} }}", statements));
  return join(evaluate(*model.graph, {}, budget), " ", [](const Data& data) { return spell(std::get<Tensor>(data)); });
}

TEST(Evaluate, ZeroTripsGiveTheInitialValuesAndEmptyStacks) {
  EXPECT_EQ(run("y, ys = Loop(i64{-1}) { carry m -> s  next s = Neg(s) -> y  stack s -> ys, axis=1 } return y, ys"),
            run("return m, i32[2,0,3]{}"));
  EXPECT_THAT(error_of([] { run("y = Loop(i64{0}) { iteration -> i  last i -> y } return y"); }),
              HasSubstr("Loop 'y': it has no last value"));
}

TEST(Evaluate, CarriesUpdateAtOnce) {
  EXPECT_EQ(
      run(R"(y, z = Loop(i64{3}) { carry [1] -> a  carry [2] -> b  next a = b -> y  next b = a -> z } return y, z)"),
      run("return [2], [1]"));
}

TEST(Evaluate, PortsFollowTheirAxesAndDirections) {
  EXPECT_EQ(run(R"(a, b, c, d = Loop() {
        slice m -> s, axis=-1, reverse
        stack s -> a  stack s -> b, axis=1, reverse  concat s -> c  last s -> d
      } return a, b, c, d)"),
            run("return i32[3,2]{3, 6, 2, 5, 1, 4}, m, i32[6]{3, 6, 2, 5, 1, 4}, i32[2]{1, 4}"));
}

TEST(Evaluate, LoopsNestedTooDeeplyForAFixedPointAtEachLevel) {
  std::string nest = "y = Neg(k)";
  for (int depth = 0; depth < 40; ++depth) {
    nest.insert(0, "y = Loop(i64{1}) { carry k -> j  k = Add(j, i64{1})  ").append("  next j = y -> y }");
  }
  EXPECT_EQ(run("k = i64{0}  " + nest + " return y"), run("return i64{-40}"));
}

TEST(Evaluate, TheTripThatEndsALoopStillCounts) {
  EXPECT_EQ(
      run("y = Loop() { iteration -> i  while bool{true} -> go  next go = Less(i, i64{2})  stack i -> y } return y"),
      run("return [0, 1, 2]"));
}

TEST(Evaluate, OnlyTheBranchTakenRuns) {
  EXPECT_EQ(run("y = If(bool{false}) { invariant m -> m  then { return Reshape(m, [7]) } else { return m } } return y"),
            run("return m"));
}

TEST(Evaluate, FailsOnUnequalSlicesAndDeclinesAnEndlessLoop) {
  EXPECT_THAT(error_of([] { run("y = Loop() { slice m -> a  slice m -> b, axis=1  last a -> y } return y"); }),
              HasSubstr("lengths 2 and 3"));
  EXPECT_THROW(run("y = Loop() { carry m -> s  next s = s -> y } return y", {.work = 100'000}), Unsupported);
}

}  // namespace
}  // namespace regraft
