#include "regraft/core/deferred.h"
#include "regraft/core/evaluate.h"
#include "support.h"

namespace regraft {
namespace {

using testing::HasSubstr;

Tensor computed(std::string_view expression, Budget budget = {}, const Tensor& input = {}) {
  const Model model = parse_model(str(R"(opset 26
    graph(x: f32[*]) {{
      m = i32[2,3]{{1, 2, 3, 4, 5, 6}}
      v = [1, 2, 3, 4]
      y = {}
      return y
    }})",
                                      expression));
  return std::get<Tensor>(evaluate(*model.graph, std::vector<Data>{input}, budget)[0]);
}

struct Case {
  std::string_view expression;
  std::string_view expected;
};

void expect_results(std::initializer_list<Case> cases) {
  for (const auto& [expression, expected] : cases) {
    EXPECT_TRUE(computed(expression) == computed(str("Identity({})", expected))) << expression;
  }
}

TEST(StructureKernels, MoveElements) {
  expect_results({
      {"Slice(m, [-1], [-9223372036854775808], [1], [-2])", "i32[2,2]{3, 1, 6, 4}"},
      {"Slice(v, [9223372036854775807], [-9], [0], [-9223372036854775808])", "[4]"},
      {"Expand(i32[2,1]{1, 2}, [2, 1, 2])", "i32[2,2,2]{1, 1, 2, 2, 1, 1, 2, 2}"},
      {"Tile(m, [1, 2])", "i32[2,6]{1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6}"},
      {"Gather(m, [-1, 0], axis=1)", "i32[2,2]{3, 1, 6, 4}"},
      {"GatherElements(m, i64[1,2]{1, 0})", "i32[1,2]{4, 2}"},
      {"GatherND(m, i64[2,1]{2, 0}, batch_dims=1)", "i32[2]{3, 4}"},
      {"Trilu(m, i64{-1}, upper=0)", "i32[2,3]{0, 0, 0, 4, 0, 0}"},
      {"ReverseSequence(m, [3, 2], batch_axis=0, time_axis=1)", "i32[2,3]{3, 2, 1, 5, 4, 6}"},
      {"DepthToSpace(i8[1,4,1,2]{1, 2, 3, 4, 5, 6, 7, 8}, blocksize=2)", "i8[1,1,2,4]{1, 3, 2, 4, 5, 7, 6, 8}"},
      {"SpaceToDepth(i8[1,1,2,4]{1, 3, 2, 4, 5, 7, 6, 8}, blocksize=2)", "i8[1,4,1,2]{1, 2, 3, 4, 5, 6, 7, 8}"},
      {"ConcatFromSequence(SplitToSequence(m, keepdims=0), axis=1, new_axis=1)", "i32[3,2]{1, 4, 2, 5, 3, 6}"},
      {"SequenceAt(SequenceErase(SequenceInsert(SequenceConstruct(v, [5]), [6], i64{-1}), i64{0}), i64{0})", "[6]"},
  });
}

TEST(StructureKernels, MoveEveryElementType) {
  expect_results({
      {"Gather(i4[3]{-8, 7, 1}, [2, 0, 1])", "i4[3]{1, -8, 7}"},
      {"Pad(u2[3]{1, 2, 3}, [-1, 3], u2{1})", "u2[5]{2, 3, 1, 1, 1}"},
      {R"(Tile(string[2]{"a", "bc"}, [2]))", R"(string[4]{"a", "bc", "a", "bc"})"},
      {"Slice(f16[3]{1, 2, 3}, [2], [0], [0], [-1])", "f16[2]{3, 2}"},
  });
}

TEST(StructureKernels, Pad) {
  expect_results({
      {R"(Pad(v, [2, 1], mode="reflect"))", "[3, 2, 1, 2, 3, 4, 3]"},
      {R"(Pad(v, [5, 0], mode="wrap"))", "[4, 1, 2, 3, 4, 1, 2, 3, 4]"},
      {R"(Pad(v, [-2, 2], mode="edge"))", "[3, 4, 4, 4]"},
      {"Pad(v, [-5, 3], i64{9})", "[9, 9]"},
      {"CenterCropPad(m, [3, 2])", "i32[3,2]{1, 2, 4, 5, 0, 0}"},
  });
}

TEST(StructureKernels, Scatter) {
  expect_results({
      {"ScatterND(m, i64[1,1]{-1}, i32[1,3]{7, 8, 9})", "i32[2,3]{1, 2, 3, 7, 8, 9}"},
      {R"(ScatterElements(v, [1, 1], [5, 6], reduction="mul"))", "[1, 60, 3, 4]"},
      {R"(ScatterElements(v, [0, 3], [-5, 6], reduction="min"))", "[-5, 2, 3, 4]"},
      {R"(ScatterElements(f32[1]{0.5}, [0, 0], f32[2]{1, 2}, reduction="add"))", "f32[1]{3.5}"},
      {R"(TensorScatter(m, i32[2,2]{7, 8, 9, 0}, [2, 0], axis=1, mode="circular"))", "i32[2,3]{8, 2, 7, 9, 0, 6}"},
  });
}

TEST(StructureKernels, MakeAndSelect) {
  expect_results({
      {"Range(i32{-2147483648}, i32{2147483647}, i32{2147483647})", "i32[3]{-2147483648, -1, 2147483646}"},
      {"Gather(Range(f32{0}, f32{1}, f32{0.1}), i64{7})", "f32{0.7000000476837158}"},
      {"EyeLike(m, k=1)", "i32[2,3]{0, 1, 0, 0, 0, 1}"},
      {"OneHot([-1, 3], i64{3}, [5, 6], axis=0)", "i64[3,2]{5, 5, 5, 5, 6, 5}"},
      {"NonZero(f32[2,2]{0, 1, -2, -0.0})", "i64[2,2]{0, 1, 1, 0}"},
      {"Compress(m, bool[2]{false, true}, axis=1)", "i32[2,1]{2, 5}"},
      {"Unique(f32[4]{2, -1, 2, -3})", "f32[3]{-3, -1, 2}"},
      {"Unique([2, 1, 2], sorted=0)", "[2, 1]"},
      {"Col2Im(f32[1,2,2]{1, 2, 3, 4}, [1, 3], [1, 2])", "f32[1,1,1,3]{1, 5, 4}"},
      {"BitCast(f32{1}, to=i32)", "i32{1065353216}"},
      {R"(StringConcat(string[2]{"a", "b"}, string{"c"}))", R"(string[2]{"ac", "bc"})"},
  });
}

TEST(StructureKernels, Optionals) {
  expect_results({
      {"OptionalGetElement(Optional(v))", "[1, 2, 3, 4]"},
      {"OptionalHasElement(Optional(v))", "bool{true}"},
      {"OptionalHasElement()", "bool{false}"},
  });
}

TEST(StructureKernels, SeveralOutputsAndBodies) {
  const Model model = parse_model(R"(opset 20
    graph() {
      head, tail = Split([1, 2, 3], num_outputs=2)
      words, counts = StringSplit(string[2]{" a  b c", "d"}, maxsplit=1)
      end = [9]
      longer = SequenceMap(SequenceConstruct(head, tail)) {
        invariant end -> last
        bodies body
        body(item: i64[*]) { return Concat(item, last, axis=0) }
      }
      joined = ConcatFromSequence(longer, axis=0)
      return joined, words, counts
    })");
  Budget budget;
  const std::vector<Data> results = evaluate(*model.graph, {}, budget);
  EXPECT_EQ(std::get<Tensor>(results[0]).to_ints(), (Ints{1, 2, 9, 3, 9}));
  EXPECT_EQ(std::get<Tensor>(results[1]).strings(), (Strings{"a", "b c", "d", ""}));
  EXPECT_EQ(std::get<Tensor>(results[2]).to_ints(), (Ints{2, 1}));
}

TEST(StructureKernels, EmptyTensorsOfHugeShapesTakeNoWork) {
  const Tensor empty = Tensor::of<float>({int64_t{1} << 50, 2, 0}, {});
  for (const char* expression :
       {"Gather(x, [1], axis=1)", "Trilu(x)", "Tile(x, [1, 3, 1])", "Pad(x, [0, 1, 0, 0, 1, 0])"}) {
    EXPECT_EQ(computed(expression, {}, empty).count(), 0) << expression;
  }
}

TEST(StructureKernels, LargeTensorsAreNotRead) {
  std::vector<float> elements(size_t{256} * 256);
  elements[3 * 256 + 5] = 7;
  const Tensor large = transposed(Tensor::of({256, 256}, elements), {1, 0});
  EXPECT_EQ(computed("Flatten(Unsqueeze(Reshape(x, [-1]), [0]))", {}, large).storage(), large.storage());
  EXPECT_TRUE(computed("Concat(Transpose(x), x, axis=0)", {}, large).is_deferred());
  EXPECT_EQ(computed("Gather(Gather(x, i64{5}), i64{3})", {}, large).splat(), 7);
}

TEST(StructureKernels, RejectBadOperands) {
  const Tensor vector = Tensor::of<float>({2}, {1, 2});
  for (const auto& [expression, message] : std::initializer_list<Case>{
           {"Gather(x, [2])", "index 2 is out of range"},
           {"Slice(x, [0], [1], [0], [0])", "a step is zero"},
           {"Reshape(x, [3])", "cannot be reshaped"},
           {"Tile(x, [9223372036854775807])", "too large"},
           {"Pad(x, [-9223372036854775808, -1])", "is negative"},
           {"Pad(x, [9223372036854775807, 1])", "too large"},
           {"Expand(x, [3])", "do not broadcast"},
           {"ScatterND(x, i64[1,1]{0}, x)", "the updates have shape"},
       }) {
    EXPECT_THAT(error_of([&] { computed(expression, {}, vector); }), HasSubstr(message));
  }
}

TEST(StructureKernels, DeclineWhatIsTooLargeOrNotPortable) {
  for (const char* expression : {
           "ConstantOfShape([1000000000000])",
           "Range(i64{0}, i64{1000000000000}, i64{1})",
           R"(Expand(string{"a"}, [1000000000000]))",
           R"(Pad(v, [0, 1000000000000], mode="wrap"))",
           "ScatterElements(v, [1, 1], [5, 6])",
           "Slice(v, [-1], [9223372036854775807], [0], [-1])",
           "NonZero(f32{1})",
       }) {
    EXPECT_THROW(computed(expression, {.bytes = 1 << 20, .portable_only = true}), Unsupported) << expression;
  }
}

}  // namespace
}  // namespace regraft
