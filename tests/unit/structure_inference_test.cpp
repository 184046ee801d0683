#include "regraft/core/op.h"
#include "regraft/core/ops/structure/reshape.h"
#include "regraft/core/ops/structure/slice.h"
#include "regraft/core/ops/structure/transpose.h"
#include "support.h"

namespace regraft {
namespace {

// A graph that ends in `y = expression`. B, S and P are lists of one size each.
class Example {
 public:
  explicit Example(std::string_view expression)
      : model_(parse_model(str(R"(opset 24
        graph(x: f32[b,s,8], flat: f32[n,8], past: f32[b,p,8], table: f32[512,4], any: f32[*], e: i64[1], mode: bool) {{
          B = Shape(x, end=1)
          S = Shape(x, start=1, end=2)
          P = Shape(past, start=1, end=2)
          y = {}
          return y
        }})",
                               expression))) {}

  const Value& value() const { return *value_named(model_, "y"); }
  const Node& node() const { return *value().producer(); }

 private:
  Model model_;
};

// A dimension of which nothing is known shows as "?".
std::string spelt(const std::optional<Shape>& dims) {
  if (!dims) return "*";
  return join(*dims, ",",
              [](const Dim& dim) { return dim.symbol() && dim.symbol()->name.empty() ? "?" : dim.to_string(); });
}

std::string shape(std::string_view expression) { return spelt(Example(expression).value().shape()); }
std::string contents(std::string_view expression) { return spelt(Example(expression).value().facts.contents); }
bool may_fail(std::string_view expression) { return can_fail(Example(expression).node()); }

std::string reshaped(const Shape& input, const Shape& target, bool allow_zero = false) {
  return spelt(reshape_result(input, target, allow_zero));
}

TEST(StructureInference, ContentsFollowTheElements) {
  EXPECT_EQ(contents("Size(x)"), "8*b*s");
  EXPECT_EQ(contents("Concat(Gather(Shape(x), [1, 0]), [-1], axis=0)"), "s,b,-1");
  EXPECT_EQ(contents("Slice(Shape(x), [-1], [-9], [0], [-1])"), "8,s,b");
  EXPECT_EQ(contents("Transpose(Reshape(Concat(Shape(x), P, axis=0), [2, 2]))"), "b,8,s,p");
  EXPECT_EQ(contents("Pad(Tile(Expand(S, [2]), [2]), [1, -1])"), "0,s,s,s");
  EXPECT_EQ(contents("ScatterND(Shape(x), i64[1,1]{1}, P)"), "b,p,8");
  EXPECT_EQ(contents("GatherElements(Shape(x), [-1, 0])"), "8,b");
  EXPECT_EQ(contents("ConstantOfShape(Shape(Shape(x)), value=i64[1]{1})"), "1,1,1");
  EXPECT_EQ(contents("Range(i64{5}, i64{0}, i64{-2})"), "5,3,1");
}

TEST(StructureInference, ReshapeKeepsWhatItCanProve) {
  const Dim b = Dim::named("b");
  const Dim s = Dim::named("s");
  EXPECT_EQ(reshaped({b, s, 8}, {b, s, 2, 4}), "b,s,2,4");
  EXPECT_EQ(reshaped({b, s, 8}, {0, -1, 2, 4}), "b,s,2,4");
  EXPECT_EQ(reshaped({b, s, 8}, {b * s, 8}), "b*s,8");
  EXPECT_EQ(reshaped({b, s, 8}, {b * 2, -1}), "2*b,4*s");
  EXPECT_EQ(reshaped({b, s, 8}, {b, s, -1, 4}, true), "b,s,2,4");
  EXPECT_EQ(reshaped({2, 3}, {4, -1}), "*");
  EXPECT_EQ(reshaped({0, 3}, {0, -1}), "*");
  // Its bounds alone would let this size be -1.
  const Dim strided = floor_div(s - 3, 2) + 1;
  EXPECT_EQ(reshape_result({1, 4, strided, strided}, Shape{1, 4, strided * strided}, false),
            (Shape{1, 4, strided * strided}));
}

TEST(StructureInference, ReshapeAllowsForZeros) {
  const Dim b = Dim::named("b");
  const Dim s = Dim::named("s");
  // With b = s = 0 the result is [0,8,8].
  EXPECT_EQ(reshaped({b * s, 8}, {b, s, 8}), "b,nonzero_or(s,8),8");
  EXPECT_EQ(reshaped({b * s, 8}, {b, s, 8}, true), "b,s,8");
  // With b = s = 0 ONNX Runtime gives [0,8].
  EXPECT_EQ(reshaped({b, s, 8}, {b, -1}, true), "b,?");
  EXPECT_EQ(reshaped({0, 3, 4}, {0, -1}, true), "0,12");
  EXPECT_EQ(shape("Reshape(flat, Concat(e, [4], axis=0))"), "2*n,4");
  EXPECT_EQ(shape("Reshape(any, Concat(e, [4], axis=0))"), "?,4");
}

TEST(StructureInference, SliceClampsItsBounds) {
  EXPECT_EQ(shape("Slice(table, [0], S)"), "min(s,512),4");
  EXPECT_EQ(shape("Slice(x, [0], [9223372036854775807], [1])"), "b,s,8");
  EXPECT_EQ(shape("Slice(x, [-1], [-9223372036854775807], [1], [-1])"), "b,s,8");
  EXPECT_EQ(shape("Slice(x, [-1], [9223372036854775807], [1])"), "b,min(s,1),8");
  EXPECT_EQ(shape("Slice(x, [1], [9223372036854775807], [1])"), shape("Slice(x, [0], [-1], [1])"));
  EXPECT_EQ(shape("Slice(Concat(past, x, axis=1), P, [9223372036854775807], [1])"), "b,s,8");
  EXPECT_EQ(shape("Slice(x, [0], [1], [1], e)"), "b,?,8");
}

TEST(StructureInference, Shapes) {
  EXPECT_EQ(shape("Concat(past, x, axis=-2)"), "b,p+s,8");
  EXPECT_EQ(shape("Expand(f32[1,8]{0}, Concat(B, [1], axis=0))"), "b,8");
  EXPECT_EQ(shape("Range(i64{0}, Squeeze(S), i64{1})"), "s");
  EXPECT_EQ(shape("Pad(x, Concat(P, [1], axis=0), _, [1])"), "b,p+s+1,8");
  EXPECT_EQ(shape("Squeeze(x)"), "*");
  EXPECT_EQ(shape("Squeeze(Unsqueeze(table, [0, -1]))"), "512,4");
  EXPECT_EQ(shape("SequenceAt(SplitToSequence(x, axis=1, keepdims=0), i64{0})"), "b,8");
  EXPECT_EQ(shape("ConcatFromSequence(SequenceConstruct(x, past), axis=0, new_axis=1)"), "?,b,?,8");
  EXPECT_EQ(shape("SequenceAt(SequenceInsert(SequenceEmpty(), x), i64{0})"), "b,s,8");
  EXPECT_EQ(Example("Gather(any, [0])").value().element_type(), ElementType::F32);
}

TEST(StructureInference, AnEmptyPartOfAConcatDecidesNothing) {
  EXPECT_EQ(shape("Concat(flat, Transpose(flat), axis=0)"), "n+8,?");
  EXPECT_EQ(shape("Concat(Transpose(flat), table, axis=0)"), "520,4");
}

TEST(StructureInference, KnowsWhatCannotFail) {
  EXPECT_FALSE(may_fail("Gather(x, [-8, 7], axis=2)"));
  EXPECT_TRUE(may_fail("Gather(x, [0])"));
  EXPECT_TRUE(may_fail("Gather(table, e)"));
  EXPECT_FALSE(may_fail("Reshape(x, [0, 0, 2, 4])"));
  EXPECT_FALSE(may_fail("Reshape(x, [-1, 4])"));
  EXPECT_TRUE(may_fail("Reshape(x, [0, -1])"));
  EXPECT_FALSE(may_fail("Slice(x, e, S)"));
  EXPECT_TRUE(may_fail("Squeeze(x, [0])"));
  EXPECT_FALSE(may_fail("Concat(past, x, axis=1)"));
  EXPECT_TRUE(may_fail("Concat(past, x, axis=0)"));
}

TEST(StructureInference, DropoutIsRandomOnlyInTraining) {
  EXPECT_EQ(effect_of(Example("Dropout(x)").node()), Effect::Pure);
  EXPECT_EQ(effect_of(Example("Dropout(x, _, bool{false})").node()), Effect::Pure);
  EXPECT_EQ(effect_of(Example("Dropout(x, _, mode)").node()), Effect::Random);
}

TEST(StructureInference, NormalizesAxesForPasses) {
  EXPECT_EQ(permutation_of(Example("Transpose(x)").node()), (Ints{2, 1, 0}));
  EXPECT_EQ(permutation_of(Example("Transpose(any)").node()), std::nullopt);
  EXPECT_EQ(squeezed_axes(Example("Unsqueeze(x, [-1, 0])").node()), (Ints{0, 4}));
  EXPECT_EQ(squeezed_axes(Example("Squeeze(x)").node()), std::nullopt);
  const SliceAxis sliced = slice_axes(Example("Slice(x, [99], [-7], [-1], [-2])").node())->at(0);
  EXPECT_EQ(str("{} {} {}", sliced.axis, spelt(Shape{sliced.start, sliced.length}), sliced.step), "2 7,3 -2");
}

}  // namespace
}  // namespace regraft
