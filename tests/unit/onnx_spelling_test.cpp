#include "onnx_support.h"

namespace regraft {
namespace {

using testing::HasSubstr;
using testing::Not;

class OnnxSpelling : public OnnxTest {
 protected:
  // `node` is spelt as the printer spells it.
  void expect_respelt(int opset, const std::string& node, const std::string& canonical,
                      const std::string& type = "float") {
    SCOPED_TRACE(node);
    const Model model = read(opset, str("g ({0}[1,4,6,6] x, float[] a, int64[] k) => ({0}[] y) {{ {1} }}", type, node));
    EXPECT_THAT(plain(model), HasSubstr(canonical));
    EXPECT_THAT(written(model), HasSubstr("{ " + node + " }"));
    EXPECT_EQ(plain(round_trip(model)), plain(model));
  }

  static Model one_node(int opset, const std::string& node) {
    return parse_model(
        str("opset {}\ngraph(x: f32[2,5], u: f32[*], k: i64[1], i: i32[2,2], d: f64[2,2], b: i8[2]) {{\n"
            "{}\nreturn y }}",
            opset, node));
  }

  static std::string objection(const Model& model) {
    return target_for(model, Format::Onnx)->objection(*model.graph->nodes().last()).value_or("none");
  }
};

TEST_F(OnnxSpelling, AttributesBecomeOperandsAndComeBack) {
  expect_respelt(11, "y = Squeeze <axes: ints = [0]> (x)", "Squeeze(x, [0])");
  expect_respelt(11, "y = Unsqueeze <axes: ints = [-1]> (x)", "Unsqueeze(x, [-1])");
  expect_respelt(17, "y = ReduceMean <axes: ints = [1], keepdims: int = 0> (x)", "ReduceMean(x, [1], keepdims=0)");
  expect_respelt(11, "y, z = Split <axis: int = 1, split: ints = [1, 3]> (x)", "Split(x, [1, 3], axis=1)");
  expect_respelt(9, "y = Slice <axes: ints = [1], ends: ints = [3], starts: ints = [2]> (x)",
                 "Slice(x, [2], [3], [1])");
  expect_respelt(9, "y = Pad <pads: ints = [1, 1], value: float = 2.0> (a)", "Pad(a, [1, 1], f32{2})");
  expect_respelt(9, "y, z = TopK <k: int = 2> (x)", "TopK(x, [2])");
  expect_respelt(10, "y = Dropout <ratio: float = 0.25> (x)", "Dropout(x, f32{0.25})");
  expect_respelt(17, "y = DFT (a)", "DFT(a, _, i64{1})");
  expect_respelt(7, "y = Upsample <scales: floats = [1.0, 2.0]> (a)", "Upsample(a, f32[2]{1, 2})");
}

TEST_F(OnnxSpelling, ClipBoundsTakeTheTypeOfTheData) {
  expect_respelt(9, "y = Clip <max: float = 6.0> (x)", "Clip(x, _, f32{6})");
  expect_respelt(9, "y = Clip <max: float = 6.0, min: float = 0.0> (x)", "Clip(x, f16{0}, f16{6})", "float16");
  expect_respelt(9, "y = Clip <min: float = 0.0> (x)", "Clip(x, f64{0}, f64{3.4028234663852886e+38})", "double");
}

TEST_F(OnnxSpelling, ChangedDefaultsAndNamesAreTranslated) {
  expect_respelt(13, "y, z = Split (a)", "Split(a, num_outputs=2)");
  expect_respelt(10, "y = RoiAlign (x, a, k)", R"(coordinate_transformation_mode="output_half_pixel")");
  expect_respelt(16, R"(y = GridSample <mode: string = "bicubic"> (x, a))", R"(mode="cubic")");
  expect_respelt(7, "y = BatchNormalization (x, a, a, a, a)", "BatchNormalization(x, a, a, a, a)");
  expect_respelt(9, "y = Concat <axis: int = -1> (x, x)", "Concat(x, x, axis=-1)");
}

TEST_F(OnnxSpelling, AnOldMeaningIsAnotherOp) {
  expect_respelt(11, "y = Softmax (x)", "Softmax_v11(x)");
  expect_respelt(9, "y = LogSoftmax <axis: int = 2> (x)", "LogSoftmax_v1(x, axis=2)");
  expect_respelt(10, "y = Resize (x, a)", "Resize_v10(x, a)");
  expect_respelt(9, "z, y = Dropout (x)", "Dropout_v7(x)");
  expect_respelt(7, "y = BatchNormalization <spatial: int = 0> (x, a, a, a, a)", "BatchNormalization_v7(");
  expect_respelt(18, "y = GroupNormalization <num_groups: int = 2> (x, a, a)", "GroupNormalization_v18(");
  EXPECT_THAT(plain(read(9, "g (float[2] x) => (float[2] y) { y, mask = Dropout(x) }")), HasSubstr("y = Dropout(x)"));
}

TEST_F(OnnxSpelling, WhatIsNotVouchedForIsOpaque) {
  expect_respelt(11, "y = LayerNormalization <axis: int = -1> (x, a)", "ai.onnx::LayerNormalization(x, a, axis=-1)");
  expect_respelt(6, "y = Add <broadcast: int = 1> (x, a)", "ai.onnx::Add(");
  expect_respelt(6, "y = Relu (x)", "= Relu(x)");
  expect_respelt(28, "y = Mod (x, a)", "ai.onnx::Mod(");
  expect_respelt(28, R"(y = SpaceToDepth <blocksize: int = 2, mode: string = "CRD"> (x))", "ai.onnx::SpaceToDepth(");
  expect_respelt(29, "y = Gemm (x, a)", "ai.onnx::Gemm(");
  expect_respelt(29, "y = Relu (x)", "= Relu(x)");
  expect_respelt(30, "y = Relu (x)", "ai.onnx::Relu(");
}

TEST_F(OnnxSpelling, EveryFormOfConstantIsATensor) {
  const Model model = read(18, R"(g () => (int64[2] a, float b, string[1] c) {
    a = Constant<value_ints = [1, 2]>()  b = Constant<value_float = 0.5>()  c = Constant<value_strings = ["s"]>() })");
  EXPECT_EQ(*value_named(model, "a")->constant(), Tensor::list({1, 2}));
  EXPECT_EQ(*value_named(model, "b")->constant(), Tensor::scalar(0.5F));
  EXPECT_EQ(*value_named(model, "c")->constant(), Tensor::from_strings({1}, {"s"}));
  EXPECT_THAT(written(model), Not(HasSubstr("Constant")));
  EXPECT_THAT(written(model, {.keep_spelling = true}), HasSubstr("a = Constant <value: tensor = int64[2]{1,2}> ()"));
}

TEST_F(OnnxSpelling, WritingSuppliesWhatAnOldOpsetNeeds) {
  EXPECT_THAT(written(one_node(9, "y = Gemm(x, x, transB=1, beta=2)")),
              HasSubstr("Constant = {0}> { y = Gemm <transB: int = 1> (x, x, Constant) }"));
  EXPECT_THAT(written(one_node(11, "y = Resize(x, _, _, [4, 10])")), HasSubstr("(x, Constant, Constant, Constant_1)"));
  EXPECT_THAT(written(one_node(11, "y, z = Split(x, axis=1, num_outputs=2)")), HasSubstr("split: ints = [3, 2]"));
  EXPECT_THAT(written(one_node(9, "y = Unsqueeze(x, [-1, 0])")), HasSubstr("axes: ints = [3, 0]"));
  EXPECT_THAT(written(one_node(9, "y = Gather(x, [-1], axis=-1)")), HasSubstr("{4}> { y = Gather <axis: int = 1>"));
  EXPECT_THAT(written(one_node(11, "y = Softmax(x)")), HasSubstr("y = Softmax (x)"));
}

TEST_F(OnnxSpelling, TheTargetSaysWhatCannotBeExpressed) {
  EXPECT_EQ(objection(one_node(13, "y = Squeeze(x, k)")), "none");
  EXPECT_EQ(objection(one_node(11, "y = Squeeze(x, k)")), "in opset 11, its axes must be constant");
  EXPECT_EQ(objection(one_node(13, "y = Gelu(x)")), "opset 13 has no such op");
  EXPECT_EQ(objection(one_node(13, "y = Reshape(x, k, allowzero=1)")), "in opset 13, it has no attribute 'allowzero'");
  EXPECT_EQ(objection(one_node(11, "y = Softmax(x, axis=0)")), "in opset 11, it has another meaning");
  EXPECT_THAT(objection(one_node(13, "y = Add(b, b)")), HasSubstr("in opset 13, it has no form for i8"));
  EXPECT_EQ(objection(one_node(14, "y = Add(b, b)")), "none");
  EXPECT_THAT(objection(one_node(9, "y = Slice(x, [0], [2], [0], [2])")), HasSubstr("its steps must be 1"));
  EXPECT_THAT(objection(one_node(9, "y = Squeeze(u, [-1])")), HasSubstr("needs a known rank"));
  EXPECT_THAT(objection(one_node(13, "y, z = Split(u, num_outputs=2)")), HasSubstr("split evenly"));
  EXPECT_THAT(objection(one_node(18, R"(y = Pad(x, [0, 1, 0, 1], mode="wrap"))")), HasSubstr("cannot be wrap"));
}

TEST_F(OnnxSpelling, TheTargetSaysWhatCannotRun) {
  EXPECT_EQ(objection(one_node(18, "y = Gemm(i, i)")), "ONNX Runtime has no Gemm for i32");
  EXPECT_EQ(objection(one_node(18, "y = Gemm(d, d)")), "none");
  EXPECT_EQ(objection(one_node(18, "y = MatMul(i, i)")), "none");
  EXPECT_EQ(objection(one_node(18, "y = Neg(Cast(x, to=bf16))")), "ONNX Runtime has no Neg for bf16");
  EXPECT_EQ(objection(one_node(18, "y = LSTM(u, u, u, layout=1)")), "ONNX Runtime has no LSTM with layout=1");
}

TEST_F(OnnxSpelling, TheWriterListsWhatItRefuses) {
  const Model model = one_node(13, "z = Gelu(x)\nw = Gelu(z)\ny = Mish(w)");
  EXPECT_THAT(
      error_of([&] { write_model(model, path("out.onnx")); }),
      HasSubstr("out.onnx: ONNX cannot hold these nodes:\n  2 x Gelu, such as Gelu 'z': opset 13 has no such op\n"
                "  1 x Mish"));
  EXPECT_TRUE(files().empty());
}

TEST_F(OnnxSpelling, AModelWithNoOpsetGetsOneThatHasItsOps) {
  EXPECT_THAT(written(parse_model("graph(x: f32[2]) { y = d::Op(Neg(x))  return y }")),
              HasSubstr(R"(ir_version: 10, opset_import: ["" : 21, "d" : 1])"));
  EXPECT_THAT(written(parse_model("graph(x: f32[2]) { y = RMSNormalization(x, x)  return y }")),
              HasSubstr(R"(ir_version: 11, opset_import: ["" : 23])"));
}

}  // namespace
}  // namespace regraft
