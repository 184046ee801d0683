#include <numeric>

#include "onnx_support.h"
#include "regraft/core/deferred.h"

namespace regraft {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

// Protobuf's encoding by hand, for what the text syntax cannot say. The numbers are those of onnx.proto.
std::string varint(uint64_t number) {
  return number < 128 ? std::string(1, static_cast<char>(number))
                      : static_cast<char>(number | 128) + varint(number >> 7);
}
std::string field(uint64_t number, uint64_t value) { return varint(number << 3) + varint(value); }
std::string field(uint64_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}
std::string entry(const std::string& key, const std::string& value) { return field(1, key) + field(2, value); }
std::string tensor(const std::string& name, int type, int size) {
  return field(1, size) + field(2, type) + field(8, name);
}
std::string neg(const std::string& input) { return field(1, input) + field(2, "y") + field(4, "Neg"); }
// The graph's output is y.
std::string model_of(const std::string& graph, const std::string& more = "") {
  return field(1, 10) + field(8, field(2, 21)) + field(7, graph + field(12, field(1, "y"))) + more;
}

Tensor counting(int64_t rows, int64_t columns) {
  Floats values(rows * columns);
  std::iota(values.begin(), values.end(), 0.0F);
  return Tensor::of({rows, columns}, values);
}

std::string raw(const Tensor& tensor) {
  const Bytes bytes = tensor.bytes();
  return std::string(std::string_view(bytes.as<char>()));
}

class OnnxFile : public OnnxTest {
 protected:
  std::string put_external(const std::string& name, const std::string& location, const std::string& offset = "4") {
    const std::string place = field(13, entry("location", location)) + field(13, entry("offset", offset));
    return put(name, model_of(field(1, neg("w")) + field(5, tensor("w", 1, 1000) + place + field(14, 1))));
  }

  static std::string weights_in(const std::string& file) {
    return raw(*value_named(read_model(file), "w")->constant());
  }
  static std::string error_reading(const std::string& file) {
    return error_of([&] { read_model(file); });
  }

  static Model returning(const std::vector<Tensor>& tensors) {
    Model model;
    for (const Tensor& tensor : tensors) {
      model.graph->add_output(str("y{}", model.graph->outputs().size()), model.graph->add_constant(tensor));
    }
    return model;
  }

  static void expect_returns(const Model& model, const std::vector<Tensor>& tensors) {
    for (size_t k = 0; k < tensors.size(); ++k)
      EXPECT_TRUE(*model.graph->outputs()[k].value()->constant() == tensors[k]) << k;
  }

  const std::string weights = raw(counting(1, 1000));
};

TEST_F(OnnxFile, TheExtensionNamesTheFormat) {
  EXPECT_EQ(format_of("a.b/M.ONNX"), Format::Onnx);
  EXPECT_THROW(format_of("model.pb"), UsageError);
}

TEST_F(OnnxFile, RawAndPackedWeightsStayMapped) {
  for (const int data_field : {9, 4}) {
    const std::string initializer = tensor("w", 1, 1000) + field(data_field, weights);
    const Model model = read_model(put("m.onnx", model_of(field(1, neg("w")) + field(5, initializer))));
    EXPECT_NE(value_named(model, "w")->constant()->file_range(), nullptr);
    write_model(model, path("m.onnx"));
    EXPECT_EQ(weights_in(path("m.onnx")), weights);
  }
  const std::string halves = field(4, weights.substr(0, 2000)) + field(4, weights.substr(2000));
  EXPECT_EQ(weights_in(put("m.onnx", model_of(field(1, neg("w")) + field(5, tensor("w", 1, 1000) + halves)))), weights);
}

TEST_F(OnnxFile, DeferredTensorsAreComputedAsTheyAreWritten) {
  std::vector<Tensor> tensors;
  for (const int64_t rows : {600, 900, 700, 1000}) tensors.push_back(transposed(counting(rows, 500), {1, 0}));
  ASSERT_TRUE(tensors[0].is_deferred());
  expect_returns(round_trip(returning(tensors)), tensors);
}

TEST_F(OnnxFile, EveryElementTypeSurvivesBothFormats) {
  std::vector<Tensor> tensors{Tensor::from_strings({2}, {"a\"b", ""}), Tensor::from_strings({0}, {}), Tensor(),
                              Tensor::of({4}, Floats{0.1F, -0.0F, INFINITY, 1e-30F}), Tensor::scalar(true)};
  for (auto type = ElementType::F32; is_known(type); type = static_cast<ElementType>(static_cast<int>(type) + 1)) {
    if (type == ElementType::String || type == ElementType::Bool) continue;
    tensors.push_back(Tensor::from_bytes(type, {4}, std::vector(byte_size_of(type, Ints{4}), std::byte{0xb3})));
  }
  const Model model = round_trip(returning(tensors));
  expect_returns(model, tensors);
  write_model(model, path("m.onnxtxt"));
  expect_returns(read_model(path("m.onnxtxt")), tensors);
}

TEST_F(OnnxFile, WhatIsNotUnderstoodIsKept) {
  const Strings kept{"node doc",  "node value",   "node future", "tensor doc",  "graph doc",
                     "model doc", "model future", "six bits",    "SCALE_TENSOR"};
  const std::string node = neg("w") + field(6, kept[0]) + field(9, entry("key", kept[1])) + field(99, kept[2]);
  const std::string constant = tensor("w", 2, 1) + field(9, "a") + field(12, kept[3]);
  const std::string annotation = field(1, "y") + field(2, entry(kept[8], "scale"));
  const std::string graph = field(1, node) + field(5, constant) + field(10, kept[4]) + field(14, annotation) +
                            field(5, tensor("f6", 27, 10) + field(9, kept[7])) +
                            field(5, tensor("scale", 2, 1) + field(9, "b"));
  const Model model = read_model(put("m.onnx", model_of(graph, field(6, kept[5]) + field(99, kept[6]))));
  EXPECT_TRUE(value_named(model, "scale")->is_used());
  // The text form must carry all this too.
  write_model(model, path("m.rgt"));
  round_trip(read_model(path("m.rgt")));
  for (const std::string& text : kept) EXPECT_THAT(bytes_of("first.onnx"), HasSubstr(text));
}

TEST_F(OnnxFile, ASparseInitializerStaysSparse) {
  const std::string sparse =
      field(1, tensor("w", 1, 1) + field(9, "abcd")) + field(2, tensor("", 7, 1) + field(7, 5)) + field(3, 100000);
  const Model model = round_trip(read_model(put("m.onnx", model_of(field(1, neg("w")) + field(15, sparse)))));
  EXPECT_EQ(spell(value_named(model, "y")->type()), "f32[100000]");
  EXPECT_LT(bytes_of("first.onnx").size(), 200U);
  EXPECT_THAT(error_of([&] { written(model); }), HasSubstr("text syntax cannot hold this model"));
}

TEST_F(OnnxFile, WhatTrainingUpdatesIsNoConstant) {
  const std::string graph = field(1, neg("w")) + field(5, tensor("w", 1, 1) + field(9, "abcd"));
  const Model model = round_trip(read_model(put("m.onnx", model_of(graph, field(20, field(4, entry("w", "y")))))));
  EXPECT_EQ(value_named(model, "w")->constant(), nullptr);
  EXPECT_EQ(spell(value_named(model, "w")->type()), "f32[1]");
}

TEST_F(OnnxFile, ExternalDataStaysExternal) {
  put("weights", "skip" + weights);
  const std::string input = put_external("in.onnx", "weights");
  EXPECT_EQ(stored_size(input), fs::file_size(input) + 4004);
  const uint64_t size = write_model(read_model(input), path("out.onnx"));
  EXPECT_EQ(size, stored_size(path("out.onnx")));
  write_model(read_model(path("out.onnx")), path("out.onnx"), {.source = path("out.onnx")});
  EXPECT_EQ(bytes_of("out.onnx.data"), weights);
  EXPECT_EQ(weights_in(path("out.onnx")), weights);
  EXPECT_THAT(files(), ElementsAre("in.onnx", "out.onnx", "out.onnx.data", "weights"));
}

TEST_F(OnnxFile, TheDataOfTheInputIsNotOverwritten) {
  put("out.onnx.data", "skip" + weights);
  const std::string input = put_external("in.onnx", "out.onnx.data");
  EXPECT_THAT(error_of([&] { write_model(read_model(input), path("out.onnx"), {.source = input}); }),
              HasSubstr("holds the data of"));
  EXPECT_EQ(weights_in(input), weights);
}

TEST_F(OnnxFile, ExternalDataMustLieInsideTheFolder) {
  fs::create_directory(path("sub"));
  put("weights", "skip" + weights);
  fs::create_symlink("../weights", path("sub/link"));
  EXPECT_THAT(error_reading(put_external("sub/m.onnx", "../weights")), HasSubstr("not inside the model's folder"));
  EXPECT_THAT(error_reading(put_external("sub/m.onnx", path("weights"))), HasSubstr("not inside the model's folder"));
  EXPECT_THAT(error_reading(put_external("sub/m.onnx", "link")), HasSubstr("a link that leaves"));
  EXPECT_THAT(error_reading(put_external("m.onnx", "absent")), HasSubstr("initializer 'w': cannot read its external"));
  EXPECT_THAT(error_reading(put_external("m.onnx", "weights", "5")), HasSubstr("beyond the end"));
  EXPECT_THAT(error_reading(put_external("m.onnx", "weights", "-1")), HasSubstr("the offset '-1'"));
  // As in a download cache.
  fs::create_symlink(put_external("blob", "link"), path("sub/cached.onnx"));
  EXPECT_EQ(weights_in(path("sub/cached.onnx")), weights);
}

TEST_F(OnnxFile, BadFilesGetClearMessages) {
  const std::string whole = model_of(field(1, neg("w")) + field(5, tensor("w", 1, 1000) + field(9, weights)));
  EXPECT_EQ(error_reading(put("m.onnx", "")), path("m.onnx") + ": the file is empty");
  EXPECT_THAT(error_reading(put("m.onnx", whole.substr(0, 2000))), HasSubstr("truncated"));
  EXPECT_THAT(error_reading(put("m.onnx", "version https://git-lfs.github.com/spec/v1\n")), HasSubstr("Git LFS"));
  EXPECT_THAT(error_reading(put("m.onnx", "Not found")), HasSubstr("not an ONNX model"));
  EXPECT_THAT(error_reading(put("m.onnx", model_of(field(5, tensor("y", 1, 999) + field(9, weights))))),
              HasSubstr("initializer 'y': the shape needs 3996 bytes of data, but there are 4000"));
  EXPECT_THAT(error_reading(put("m.onnxtxt", "<ir_version: 99999999999999999999>")), HasSubstr("m.onnxtxt: "));
}

TEST_F(OnnxFile, TextMayHaveAByteOrderMarkAndCarriageReturns) {
  const std::string text =
      "\xEF\xBB\xBF<ir_version: 8, opset_import: [\"\": 18]>\r\ng (float x) => (float x) {\r\n}\r\n";
  EXPECT_EQ(read_model(put("m.onnxtxt", text)).opsets.at(""), 18);
}

TEST_F(OnnxFile, AnOutputKeepsItsLinkAndPermissions) {
  fs::permissions(put("real.txt", "old"), fs::perms::owner_all);
  fs::create_symlink("real.txt", path("link.txt"));
  write_text_file(path("link.txt"), "new");
  EXPECT_EQ(bytes_of("real.txt"), "new");
  EXPECT_EQ(fs::status(path("real.txt")).permissions(), fs::perms::owner_all);
  EXPECT_THAT(error_of([&] { write_text_file(path("absent/a.txt"), ""); }),
              HasSubstr("a.txt: cannot write it: No such"));
  EXPECT_THAT(files(), ElementsAre("link.txt", "real.txt"));
}

TEST_F(OnnxFile, AFailurePartWayLeavesTheOldOutput) {
  put("weights", "skip" + weights + weights);
  const Model model = read_model(put_external("in.onnx", "weights"));
  put("out.onnx", "old");
  put("weights", "");
  EXPECT_THAT(error_of([&] { write_model(model, path("out.onnx")); }), HasSubstr("shrank"));
  EXPECT_EQ(bytes_of("out.onnx"), "old");
  EXPECT_THAT(files(), ElementsAre("in.onnx", "out.onnx", "weights"));
}

}  // namespace
}  // namespace regraft
