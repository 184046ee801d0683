#include "regraft/core/evaluate.h"
#include "regraft/core/op.h"
#include "support.h"

namespace regraft {
namespace {

// A and B are lists of one size each.
Model model_of(std::string_view expression) {
  return parse_model(str(R"(opset 24
    graph(x: f32[a,b,8], image: f32[a,3,b], u: f32[a], v: f32[b]) {{
      A = Shape(u)
      B = Shape(v)
      y = {}
      return y
    }})",
                         expression));
}

// A dimension of which nothing is known shows as "?".
std::string dims_as_text(const std::optional<Shape>& dims) {
  const auto text = [](const Dim& dim) { return dim.symbol() && dim.symbol()->name.empty() ? "?" : dim.to_string(); };
  return dims ? join(*dims, ",", text) : "*";
}

std::string shape(std::string_view y) { return dims_as_text(value_named(model_of(y), "y")->shape()); }
std::string contents(std::string_view y) { return dims_as_text(value_named(model_of(y), "y")->facts.contents); }
bool may_fail(std::string_view y) { return can_fail(*value_named(model_of(y), "y")->producer()); }
std::string cost(std::string_view y) { return cost_of(*value_named(model_of(y), "y")->producer()).to_string(); }

TEST(MathInference, KeepsSymbolicShapes) {
  EXPECT_EQ(shape("Add(x, f32[2,1,1,1]{0})"), "2,a,b,8");
  EXPECT_EQ(shape("MatMul(image, x)"), "a,3,8");
  EXPECT_EQ(shape("MatMul(v, x)"), "a,8");
  EXPECT_EQ(shape(R"(Einsum(image, x, equation="...ij,...jk->k...i"))"), "8,a,3");
  EXPECT_EQ(shape("ReduceMean(x, [-2])"), "a,1,8");
  EXPECT_EQ(shape("ReduceMean(x, A)"), "?,?,?");
  EXPECT_EQ(shape("Conv(image, f32[5,3,3]{0}, pads=[1, 1])"), "a,5,b");
  EXPECT_EQ(shape("ConvTranspose(image, f32[3,5,4]{0}, strides=[2], pads=[1, 1])"), "a,5,2*b");
  EXPECT_EQ(shape("GlobalAveragePool(image)"), "a,3,1");
  EXPECT_EQ(shape("Resize(image, _, f32[3]{1, 1, 2})"), "a,3,2*b");
  EXPECT_EQ(shape("Resize(image, _, _, A, axes=[2])"), "a,3,a");
  EXPECT_EQ(shape("GRU(x, f32[1,6,8]{0}, f32[1,6,2]{0})"), "a,1,b,2");
  EXPECT_EQ(shape("Attention(x, x, x, q_num_heads=2, kv_num_heads=2)"), "a,b,8");
}

TEST(MathInference, LeavesDisputedSizesUnknown) {
  EXPECT_EQ(shape("MaxPool(f32[1,1,3]{0}, kernel_shape=[2], strides=[3], ceil_mode=1)"), "1,1,?");
  EXPECT_EQ(shape(R"(MaxPool(image, kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER"))"), "a,3,?");
  EXPECT_EQ(shape(R"(ConvTranspose(image, f32[3,1,1]{0}, strides=[3], auto_pad="SAME_UPPER"))"), "a,1,?");
  EXPECT_EQ(shape("Resize(f32[10]{0}, _, f32[1]{0.7})"), "?");
}

TEST(MathInference, TracksContents) {
  EXPECT_EQ(contents("Mul(Shape(x), i64{2})"), "2*a,2*b,16");
  EXPECT_EQ(contents("Div(ReduceProd(Shape(x)), [4])"), "2*a*b");
  EXPECT_EQ(contents("Cast(Cast(A, to=i32), to=i64)"), "a");
  EXPECT_EQ(contents("Cast(A, to=i8)"), "?");
  EXPECT_EQ(contents("Cast(Add(A, [1]), to=bool)"), "1");
  EXPECT_EQ(contents("Where(Equal(Shape(x), [-1]), [1], Shape(x))"), "a,b,8");
  EXPECT_EQ(contents("Equal(A, B)"), "?");
  EXPECT_EQ(contents("And(Less(A, [0]), Equal(A, B))"), "0");
  EXPECT_EQ(contents("Or(GreaterOrEqual(A, [0]), Equal(A, B))"), "1");
  EXPECT_EQ(contents("Where(Equal(A, B), A, A)"), "a");
  EXPECT_EQ(contents("ReduceSum([9007199254740993, 1])"), "?");
}

TEST(MathInference, KnowsWhatCannotFail) {
  EXPECT_FALSE(may_fail("Add(x, f32[8]{1})"));
  EXPECT_TRUE(may_fail("Add(u, v)"));
  EXPECT_FALSE(may_fail("Div(A, Add(B, [1]))"));
  EXPECT_TRUE(may_fail("Div(A, B)"));
  EXPECT_FALSE(may_fail("MatMul(image, x)"));
  EXPECT_TRUE(may_fail("MatMul(u, x)"));
  EXPECT_FALSE(may_fail("ArgMax(x, axis=2)"));
  EXPECT_TRUE(may_fail("ArgMax(x, axis=1)"));
  EXPECT_TRUE(may_fail("Conv(image, f32[5,3,3]{0})"));
}

TEST(MathInference, CountsMultiplyAdds) {
  EXPECT_EQ(cost("MatMul(image, x)"), "24*a*b");
  EXPECT_EQ(cost("Conv(image, f32[5,3,3]{0}, pads=[1, 1])"), "45*a*b");
}

// Whatever inference says at these sizes must be what the evaluator finds.
void expect_sound(std::string_view expression, int64_t a, int64_t b) {
  const Model model = model_of(expression);
  const auto at_sizes = [&](const Dim& dim) {
    return dim.substitute(
        [&](const Symbol& symbol) { return symbol.name.empty() ? Dim::unknown() : Dim(symbol.name == "a" ? a : b); });
  };
  const auto expect_same = [&](const Shape& inferred, const Ints& actual) {
    ASSERT_EQ(inferred.size(), actual.size()) << expression;
    for (size_t k = 0; k < actual.size(); ++k) {
      EXPECT_EQ(at_sizes(inferred[k]).constant().value_or(actual[k]), actual[k])
          << expression << " at " << a << ", " << b;
    }
  };
  std::vector<Data> inputs;
  for (Ints sizes : {Ints{a, b, 8}, Ints{a, 3, b}, Ints{a}, Ints{b}}) {
    inputs.emplace_back(TensorBuffer(ElementType::F32, std::move(sizes)).finish());
  }
  const Value& y = *value_named(model, "y");
  try {
    Budget budget;
    const Tensor actual = std::get<Tensor>(evaluate(*model.graph, inputs, budget)[0]);
    expect_same(*y.shape(), actual.shape());
    if (y.facts.contents) expect_same(*y.facts.contents, actual.to_ints());
  } catch (const Error& error) {
    EXPECT_TRUE(can_fail(*y.producer())) << error.what();
  }
}

TEST(MathInference, HoldsAtEverySmallSize) {
  for (const char* expression : {
           "Add(u, v)",
           "Div(Sub(A, B), [2])",
           "Div(Sub(A, B), [-3])",
           "Div(Sub(A, [2]), B)",
           "Mod(Sub(A, B), [3])",
           "Mod(Sub(A, B), [-3])",
           "Mod(A, Sub(B, [2]))",
           "Mod(Sub(A, B), [3], fmod=1)",
           "Sign(Sub(A, B))",
           "Abs(Sub(A, B))",
           "Clip(A, Squeeze(B), i64{2})",
           "Pow(Sub(A, B), [3])",
           "Xor(Less(A, [0]), Not(Less(A, Add(A, B))))",
           "Cast(Min(A, [1]), to=bool)",
           "ReduceMax(Sub(Shape(x), [4]))",
           "Conv(image, f32[1,3,3]{0}, strides=[2], pads=[0, 1])",
           "MaxPool(image, kernel_shape=[3], strides=[2])",
           "MaxPool(image, kernel_shape=[3], strides=[2], ceil_mode=1)",
           "AveragePool(image, kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)",
           "Resize(image, _, f32[3]{1, 1, 1.5})",
       }) {
    for (int64_t a = 0; a < 5; ++a) {
      for (int64_t b = 0; b < 6; ++b) expect_sound(expression, a, b);
    }
  }
}

}  // namespace
}  // namespace regraft
