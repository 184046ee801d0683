#include "regraft/core/evaluate.h"
#include "regraft/core/infer.h"
#include "regraft/core/op.h"
#include "support.h"

namespace regraft {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

// `statement` defines y.
Tensor run(std::string_view statement, Budget budget = {.portable_only = true}, const Tensor& x = {}) {
  const Model model = parse_model(str("opset 26\ngraph(x: f32[*]) {{\n{}\nreturn y\n}}", statement));
  return std::get<Tensor>(evaluate(*model.graph, std::vector<Data>{x}, budget)[0]);
}

Tensor computed(std::string_view expression, const Tensor& x = {}) {
  return run(str("y = {}", expression), {.portable_only = true}, x);
}

struct Case {
  std::string_view expression;
  std::string_view expected;
};

void expect_exact(std::initializer_list<Case> cases) {
  for (const auto& [expression, expected] : cases) {
    EXPECT_EQ(spell(computed(expression)), spell(computed(str("Identity({})", expected)))) << expression;
  }
}

void expect_near(const Tensor& actual, std::string_view literal) {
  const Tensor expected = computed(str("Identity({})", literal));
  EXPECT_EQ(actual.type(), expected.type()) << literal;
  EXPECT_EQ(actual.shape(), expected.shape()) << literal;
  EXPECT_THAT(actual.to_doubles(), Pointwise(DoubleNear(1e-4), expected.to_doubles())) << literal;
}

void expect_near(std::initializer_list<Case> cases) {
  for (const auto& [expression, expected] : cases) expect_near(computed(expression), expected);
}

TEST(MathKernels, IntegersWrapAndKeepAllBits) {
  expect_exact({
      {"Add([9223372036854775807, 9007199254740993], [1, 0])", "[-9223372036854775808, 9007199254740993]"},
      {"Mul(i8{100}, i8{3})", "i8{44}"},
      {"Sub(u8{1}, u8{2})", "u8{255}"},
      {"Div([-7, 7, 7], [2, -2, -1])", "[-3, -3, -7]"},
      {"Div(u64{18446744073709551615}, u64{2})", "u64{9223372036854775807}"},
      {"Mod([-7, 7, 6], [3, -3, -3])", "[2, -2, 0]"},
      {"Mod([-7, 7], [3, -3], fmod=1)", "[-1, 1]"},
      {"Abs(i8[2]{-128, -3})", "i8[2]{-128, 3}"},
      {"Pow([-2, 3], f32{3})", "[-8, 27]"},
      {R"(BitShift(u8[2]{129, 1}, u8{1}, direction="LEFT"))", "u8[2]{2, 2}"},
      {R"(BitShift(i8{-8}, i8[2]{1, 9}, direction="RIGHT"))", "i8[2]{-4, -1}"},
      {"Less(u64{1}, u64{18446744073709551615})", "bool{1}"},
  });
}

TEST(MathKernels, FloatsRoundInTheirOwnType) {
  expect_exact({
      {"Add(f16{2048}, f16{1})", "f16{2048}"},
      {"Sum(f16{2048}, f16{1}, f16{1})", "f16{2050}"},
      {"Sum(f32{16777216}, f32{1}, f32{1})", "f32{16777216}"},
      {"Mul(f16{300}, f16{300})", "f16{inf}"},
      {"Add(bf16{256}, bf16{3})", "bf16{260}"},
      {"Round(f32[3]{0.5, 1.5, -2.5})", "f32[3]{0, 2, -2}"},
      {"Max(f32[2]{nan, 1}, f32[2]{1, nan})", "f32[2]{nan, nan}"},
      {"Relu(f32[2]{nan, -inf})", "f32[2]{nan, 0}"},
      {"Clip(f32[3]{-1, 1, nan}, f32{2}, f32{0})", "f32[3]{0, 0, nan}"},
      {"Mod(f32[2]{-7, 7}, f32[2]{3, -inf})", "f32[2]{2, -inf}"},
  });
}

TEST(MathKernels, Broadcast) {
  expect_exact({
      {"Sub(i32[2,1]{10, 20}, i32[3]{1, 2, 3})", "i32[2,3]{9, 8, 7, 19, 18, 17}"},
      {"Add(f32[0,1]{}, f32[1,3]{1})", "f32[0,3]{}"},
      {"Where(bool[2,1]{1, 0}, [1, 2], i64{9})", "i64[2,2]{1, 2, 9, 9}"},
      {R"(Where(bool[2]{1, 0}, string{"a"}, string{"b"}))", R"(string[2]{"a", "b"})"},
      {R"(Equal(string[2]{"a", "b"}, string{"b"}))", "bool[2]{0, 1}"},
      {"Mean(f32[2]{1, 2}, f32{4}, f32{1})", "Div(f32[2]{6, 7}, f32{3})"},
  });
}

TEST(MathKernels, Cast) {
  expect_exact({
      {"Cast(f32[2]{-1.9, 2.9}, to=i32)", "i32[2]{-1, 2}"},
      {"Cast(i16{200}, to=i8)", "i8{-56}"},
      {"Cast([4294967296, 0], to=bool)", "bool[2]{1, 0}"},
      {"Cast(f32[3]{nan, -0.0, 0.1}, to=bool)", "bool[3]{1, 0, 1}"},
      {"Cast(f32[2]{65520, 2049}, to=f16)", "f16[2]{inf, 2048}"},
      {"Cast(f32[2]{1000, 17}, to=f8e4m3fn)", "f8e4m3fn[2]{448, 16}"},
      {R"(Cast(f32[2]{5, 4}, to=f8e8m0, round_mode="up"))", "f8e8m0[2]{8, 4}"},
      {"Cast(i4[3]{-8, 7, 1}, to=f32)", "f32[3]{-8, 7, 1}"},
      {"Cast([9, -1, 2], to=u2)", "u2[3]{1, 3, 2}"},
      {"Cast([-12], to=string)", R"(string[1]{"-12"})"},
      {R"(Cast(string[2]{"1e3", "-INF"}, to=f32))", "f32[2]{1000, -inf}"},
      {"CastLike([3], f16[0]{})", "f16[1]{3}"},
  });
}

TEST(MathKernels, AlongAxes) {
  expect_exact({
      {"ReduceSum(i32[2,2,2]{1, 2, 3, 4, 5, 6, 7, 8}, [0, -1], keepdims=0)", "i32[2]{14, 22}"},
      {"ReduceSum([1, 2], noop_with_empty_axes=1)", "[1, 2]"},
      {"ReduceProd(f32[2,0]{}, [1])", "f32[2,1]{1}"},
      {"ReduceMax(f32[0]{}, keepdims=0)", "f32{-inf}"},
      {"ReduceMin(bool[2]{1, 0})", "bool[1]{0}"},
      {"ReduceMean([-3, -4])", "[-3]"},
      {"ReduceL2(f32[2]{3, -4})", "f32[1]{5}"},
      {"ArgMax([1, 5, 5], select_last_index=1)", "[2]"},
      {"CumSum([1, 2, 3], i64{0}, exclusive=1, reverse=1)", "[5, 3, 0]"},
      {"CumProd(i64[2,2]{1, 2, 3, 4}, i64{0})", "i64[2,2]{1, 2, 3, 8}"},
      {"Softmax(f32[2,2]{0, -inf, 7, 7})", "f32[2,2]{1, 0, 0.5, 0.5}"},
      {"Softmax_v11(f32[1,2,2]{3})", "f32[1,2,2]{0.25}"},
      {"Hardmax(f32[3]{1, 2, 2})", "f32[3]{0, 1, 0}"},
  });
  EXPECT_EQ(run("v, y = TopK([3, 9, 3, 1], [3])").to_ints(), (Ints{1, 0, 2}));
}

TEST(MathKernels, Products) {
  expect_exact({
      {"MatMul(f32[2,1,2]{1, 2, 3, 4}, f32[2]{1, 10})", "f32[2,1]{21, 43}"},
      {"MatMul(f32[1,0]{}, f32[0,2]{})", "f32[1,2]{0}"},
      {"MatMul([9007199254740993], [1])", "i64{9007199254740993}"},
      {"Gemm(f32[2,1]{1, 2}, f32[2,2]{1, 2, 3, 4}, f32{1}, transA=1, alpha=2, beta=3)", "f32[1,2]{17, 23}"},
      {"MatMulInteger(u8[1,2]{3, 4}, u8[2,2]{1, 2, 3, 4}, u8{1}, u8[2]{0, 2})", "i32[1,2]{11, 6}"},
      {R"(Einsum(i64[2,2]{1, 2, 3, 4}, equation="ii"))", "i64{5}"},
      {R"(Einsum(i64[1,2]{1, 2}, [1, 10], equation="...j,k->k...j"))", "i64[2,1,2]{1, 2, 10, 20}"},
      {"Det(f32[2,2]{0, 2, 3, 4})", "f32{-6}"},
  });
}

TEST(MathKernels, Windows) {
  expect_exact({
      {"Conv(f32[1,1,4]{1, 2, 3, 4}, f32[1,1,2]{1, 10}, f32[1]{100}, pads=[1, 0], strides=[2])",
       "f32[1,1,2]{110, 132}"},
      {"Conv(f32[1,2,3]{1, 2, 3, 4, 5, 6}, f32[2,1,2]{1, 1, 1, -1}, group=2, dilations=[2])", "f32[1,2,1]{4, -2}"},
      {R"(Conv(f32[1,1,2]{1, 2}, f32[1,1,2]{1, 10}, auto_pad="SAME_LOWER"))", "f32[1,1,2]{10, 21}"},
      {"ConvTranspose(f32[1,1,2]{1, 2}, f32[1,1,3]{1, 10, 100}, strides=[2])", "f32[1,1,5]{1, 10, 102, 20, 200}"},
      {"MaxPool(f32[1,1,3]{-3, -2, -5}, kernel_shape=[2], strides=[2], ceil_mode=1)", "f32[1,1,2]{-2, -5}"},
      {"AveragePool(f32[1,1,2]{2, 4}, kernel_shape=[2], pads=[1, 0], count_include_pad=1)", "f32[1,1,2]{1, 3}"},
      {"GlobalLpPool(f32[1,1,1,2]{3, 4})", "f32[1,1,1,1]{5}"},
      {"MaxUnpool(f32[1,1,2]{5, 6}, i64[1,1,2]{1, 2}, kernel_shape=[2], strides=[2])", "f32[1,1,4]{0, 5, 6, 0}"},
  });
  EXPECT_EQ(run("v, y = MaxPool(f32[1,2,2,2]{0, 9, 0, 0, 0, 0, 9, 0}, kernel_shape=[2, 2], storage_order=1)").to_ints(),
            (Ints{2, 5}));
}

TEST(MathKernels, Layers) {
  expect_near({
      {"Gelu(f32{1})", "f32{0.841345}"},
      {"Softplus(f32[2]{1000, 0})", "f32[2]{1000, 0.693147}"},
      {"LayerNormalization(f32[1,2]{1, 5}, f32[2]{2, 3}, f32[2]{1})", "f32[1,2]{-1, 4}"},
      {"RMSNormalization(f32[2]{1, 7}, f32[2]{5})", "f32[2]{1, 7}"},
      {"BatchNormalization(f32[2,1]{3, 5}, f32[1]{2}, f32[1]{1}, f32[1]{1}, f32[1]{4})", "f32[2,1]{3, 5}"},
      {"GroupNormalization(f32[1,2,1]{1, 5}, f32[2]{1}, f32[2]{0}, num_groups=1)", "f32[1,2,1]{-1, 1}"},
      {R"(Resize(f32[2]{1, 3}, _, f32[1]{2}, mode="linear"))", "f32[4]{1, 1.5, 2.5, 3}"},
      {"Resize(i32[4]{1, 2, 3, 4}, _, _, [2])", "i32[2]{1, 3}"},
      {"GridSample(f32[1,1,1,2]{2, 4}, f32[1,1,2,2]{0, 0, 1, 0})", "f32[1,1,1,2]{3, 2}"},
      {"DFT(f32[1,4,1]{0, 1, 0, 0}, onesided=1)", "f32[1,3,2]{1, 0, 0, -1, -1, 0}"},
      {"NonMaxSuppression(f32[1,3,4]{0, 0, 2, 2, 0, 0, 2, 3, 5, 5, 6, 6}, f32[1,1,3]{2, 3, 1}, [9], f32[1]{0.5})",
       "i64[2,3]{0, 0, 1, 0, 0, 2}"},
      {"QuantizeLinear(f32[3]{1, 3, 999}, f32{2}, i8{1})", "i8[3]{1, 3, 127}"},
      {"DequantizeLinear(i4[1,3]{1, 2, 3}, f32[1,2]{1, 10}, block_size=2)", "f32[1,3]{1, 2, 30}"},
      {"Attention(f32[1,1,2,1]{0}, f32[1,1,2,1]{0}, f32[1,1,2,1]{2, 4}, is_causal=1)", "f32[1,1,2,1]{2, 3}"},
  });
}

TEST(MathKernels, RecurrentLayers) {
  // A reversed sequence starts at its own end, and leaves zeros beyond it.
  expect_exact({{R"(RNN(f32[3,1,1]{1, 2, 4}, f32[1,1,1]{1}, f32[1,1,1]{10}, _, i32[1]{2}, hidden_size=1,
                        direction="reverse", activations=["Relu"]))",
                 "f32[3,1,1,1]{21, 2, 0}"}});
  // With no weights every gate is a half.
  expect_near(run("y = GRU(f32[1,2,1]{0}, f32[1,3,1]{0}, f32[1,3,1]{0}, _, _, f32[1,1,1]{8}, layout=1)"),
              "f32[1,2,1,1]{4, 2}");
  expect_near(run("a, y = LSTM(f32[2,1,1]{0}, f32[1,4,1]{0}, f32[1,4,1]{0}, _, _, _, f32[1,1,1]{4})"),
              "f32[1,1,1]{0.380797}");
}

TEST(MathKernels, CountMultiplyAdds) {
  for (const auto& [expression, expected] : std::initializer_list<Case>{
           {"MatMul(f32[2,1,3,5]{1}, f32[7,5,11]{1})", "2310"},
           {"Gemm(f32[5,3]{1}, f32[7,5]{1}, transA=1, transB=1)", "105"},
           {"MatMulInteger(u8[3,5]{1}, i8[5,7]{1})", "105"},
           {"Conv(f32[2,6,9]{1}, f32[4,3,5]{1}, group=2, strides=[2])", "360"},
           {"ConvTranspose(f32[2,6,9]{1}, f32[6,2,5]{1}, group=2, strides=[2])", "1080"},
           {"DeformConv(f32[1,3,4,4]{1}, f32[5,3,2,2]{1}, f32[1,8,3,3]{0})", "540"},
           {R"(Einsum(f32[2,3]{1}, f32[3,5]{1}, f32[5,7]{1}, equation="ij,jk,kl->il"))", "100"},
           {R"(Einsum(f32[2,3]{1}, equation="ij->ji"))", "0"},
           {"Attention(f32[1,4,3,2]{1}, f32[1,2,5,2]{1}, f32[1,2,5,7]{1})", "540"},
           {"GRU(f32[5,2,3]{1}, f32[1,12,3]{1}, f32[1,12,4]{1})", "840"},
       }) {
    Model model = parse_model(str("opset 26\ngraph() {{\ny = {}\nreturn y\n}}", expression));
    infer(*model.graph);
    EXPECT_EQ(cost_of(*value_named(model, "y")->producer()).to_string(), expected) << expression;
  }
}

TEST(MathKernels, DeclineWhereRuntimesDisagree) {
  for (const char* expression : {
           "Div(i32{-2147483648}, i32{-1})",
           "Cast(f32{nan}, to=i32)",
           "Cast(f32{256}, to=u8)",
           "Cast(f32{0.1}, to=string)",
           R"(BitShift(u32{1}, u32{32}, direction="LEFT"))",
           "Pow([3], [39])",
           "RandomNormal(shape=[1], seed=1)",
           "Dropout(f32[1]{1}, f32{0.5}, bool{1})",
           "Clip(f32{inf}, f32{0})",
           "ReduceSum(i32[2]{2147483647, 1})",
           "ReduceSum([9007199254740993, 0])",
           "ReduceMax(f32[2]{1, nan})",
           "ArgMax(f32[2]{1, nan})",
           "Softmax(f32[2]{-inf})",
           "MatMul(f32[2]{1e30}, f32[2]{1e30, -1e30})",
           "MaxPool(f32[1,1,2]{1}, kernel_shape=[3], strides=[2])",
           "LSTM(f32[0,1,1]{}, f32[1,4,1]{0}, f32[1,4,1]{0})",
           "Resize(f32[10]{1}, _, f32[1]{0.7})",
           R"(Resize(f32[2]{1}, _, _, [4], axes=[-1], keep_aspect_ratio_policy="not_larger"))",
           "DFT(f32[1,3,2]{1}, i64{8}, inverse=1, onesided=1)",
           "Attention(f32[1,1,1,1]{0}, f32[1,1,2,1]{0}, f32[1,1,2,1]{0}, _, _, _, [2], is_causal=1)",
       }) {
    EXPECT_THROW(computed(expression), Unsupported) << expression;
  }
}

TEST(MathKernels, RejectBadOperands) {
  const auto error = [](std::string_view expression) {
    return error_of([&] { computed(expression, Tensor::of<float>({1, 1, 2}, {1, 2})); });
  };
  EXPECT_THAT(error("Div([1], [0])"), HasSubstr("divided by zero"));
  EXPECT_THAT(error("Add(x, f32[3]{1})"), HasSubstr("do not broadcast"));
  EXPECT_THAT(error("Add(x, [1])"), HasSubstr("one type"));
  EXPECT_THAT(error("MatMul(x, f32[3]{1})"), HasSubstr("inner sizes"));
  EXPECT_THAT(error("Conv(x, f32[1,1,3]{1})"), HasSubstr("larger than"));
  EXPECT_THAT(error("Conv(x, f32[1,1,1]{1}, strides=[0])"), HasSubstr("out of range"));
  EXPECT_THAT(error("MaxUnpool(x, i64[1,1,2]{9}, kernel_shape=[1])"), HasSubstr("outside"));
  EXPECT_THAT(error("RNN(x, f32[1,1,3]{1}, f32[1,1,1]{1})"), HasSubstr("must have shape"));
}

TEST(MathKernels, StayWithinTheBudget) {
  EXPECT_THROW(run("y = Add(f32[1000,1]{1}, f32[1000]{1})", {.bytes = 100'000}), Unsupported);
  EXPECT_THROW(run("y = MatMul(f32[100,100]{1}, f32[100,100]{1})", {.work = 100'000}), Unsupported);
  EXPECT_THROW(run("y = ReduceSum(f32[1000000000000,0]{}, [1])", {.bytes = 100'000}), Unsupported);
  EXPECT_EQ(run("y = Softmax(f32[1000000000000,0]{})", {.work = 1000}).count(), 0);
}

TEST(MathKernels, DeferLargeResults) {
  std::vector<float> values(40'000);
  for (size_t k = 0; k < values.size(); ++k) values[k] = static_cast<float>(k % 1000);
  const Tensor x = Tensor::of({200, 200}, values);
  const Tensor y = computed("Sub(f16{1}, Cast(x, to=f16))", x);
  EXPECT_TRUE(y.is_deferred());
  for (float& value : values) value = 1 - value;
  EXPECT_TRUE(y ==
              Tensor::from_doubles(ElementType::F16, {200, 200}, std::vector<double>(values.begin(), values.end())));
  EXPECT_FALSE(computed("Cast(x, to=i32)", x).is_deferred());
  EXPECT_FALSE(computed("Neg(Neg(Neg(Neg(Neg(x)))))", x).is_deferred());
}

}  // namespace
}  // namespace regraft
