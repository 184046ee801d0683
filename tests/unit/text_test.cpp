#include <random>

#include "support.h"

namespace regraft {
namespace {

using testing::HasSubstr;

Model read_back(const Model& model) {
  const std::string text = print_model(model);
  Model again = parse_model(text);
  EXPECT_EQ(print_model(again), text);
  EXPECT_EQ(print_model(parse_model(print_model(model, {.types = true}))), text);
  return again;
}

constexpr std::string_view kEverything = R"(
  opset 18
  opset "com.x" 2
  @{"onnx.doc"="two\nlines"}
  graph(x: f32[N,3] @{"k"="v"}, n: i64, p: bool, d: f32[2] = f32[2]{1, 2}, s: seq<f32[*]>, o: optional<seq<i8[?]>>,
        m: map<string,f32>) @{name="main"} {
    y, ys, zs, l = Loop(n) @{name="outer"} {
      iteration -> i, vector
      while _ -> go
      carry x -> h
      invariant p -> q
      body @{name="inner"}
      t = If(q) {
        invariant h -> u
        then { w = Loop() { slice u -> r, axis=-1, reverse  stack r -> w, axis=1 }  return w }
        else { return u }
      }
      next go = go
      next h = t -> y
      stack i -> ys, axis=1, reverse
      concat t -> zs
      last t -> l
    }
    e: f32[*] = com.x::Op(y, _, d, f=1.0, fs=[1.5, 2], none=floats[], t=i8{1}, words=["a", ""]) {
      invariant x -> c
      bodies first, second
      first(a: f32[*]) { return Add(a, c) as sum }
      second() { return }
    }
    return e, ys as renamed: i64[1,?] @{"k"="w"}, x
  })";

TEST(Text, EveryConstructReadsBack) {
  const std::string text = print_model(read_back(parse_model(kEverything)));
  for (const char* kept : {R"(opset "com.x" 2)", R"(two\nlines)", "optional<seq<i8[?]>>", "i, vector", "floats[]",
                           "axis=-1, reverse", R"(body @{name="inner"})", "bodies first, second", "(y, _, d"}) {
    EXPECT_THAT(text, HasSubstr(kept));
  }
}

TEST(Text, AnyNameReadsBack) {
  const Strings names{
      "a b",   "/layer.0/Add:0", "1",     "_",      "`",       "\\",   "\n",     "é",      "\xff",     "#",
      "f32",   "type7",          "graph", "return", "as",      "in",   "out",    "next",   "last",     "stack",
      "carry", "while",          "slice", "body",   "then",    "nan",  "inf",    "true",   "seq",      "any",
      "Add",   "a::b",           "name",  "bodies", "reverse", "axis", "vector", "concat", "invariant"};
  for (const std::string& name : names) {
    for (const char* renamed : {"x", "y", "h", "t", "w", "go", "ys", "e"}) {
      const Model model = parse_model(kEverything);
      value_named(model, renamed)->name = name;
      value_named(model, "d")->declared = Type::tensor(ElementType::F32, Shape{Dim::named(name)});
      Model again;
      ASSERT_NO_THROW(again = read_back(model)) << print_model(model);
      EXPECT_NO_THROW(value_named(again, name));
      EXPECT_TRUE(value_named(again, "d")->declared.identical(value_named(model, "d")->declared)) << name;
    }
  }
}

TEST(Text, ValuesMayShareAName) {
  const Model model = parse_model("graph(x: f32) { a = Neg(x)  b = Exp(a)  return Sub(a, b) as y }");
  value_named(model, "b")->name = "a";
  const Model again = read_back(model);
  const Node& sub = *again.graph->outputs()[0].value()->producer();
  EXPECT_TRUE(sub.operand(0)->produced_by("Neg") && sub.operand(1)->produced_by("Exp"));
  EXPECT_EQ(sub.operand(1)->name, "a");
}

// Random bits include NaNs with payloads, subnormals and negative zeros.
TEST(Text, ConstantsOfEveryTypeKeepTheirBits) {
  std::mt19937 random(4);
  for (int number = 1; is_known(ElementType{number}); ++number) {
    const ElementType type{number};
    for (int round = 0; round < 60 && type != ElementType::String; ++round) {
      std::vector<std::byte> bytes(byte_size_of(type, Ints{4}));
      const unsigned mask = type == ElementType::Bool ? 1 : 0xff;
      for (std::byte& byte : bytes) byte = std::byte((round % 3 == 0 ? 0xff - random() % 2 : random()) & mask);
      const Tensor tensor = Tensor::from_bytes(type, {4}, bytes);
      const Model model = parse_model(str("graph() {{ c = {} return c }}", spell(tensor)));
      ASSERT_TRUE(*value_named(model, "c")->constant() == tensor) << spell(tensor);
    }
  }
}

TEST(Text, ErrorsGiveThePlaceAndTheCause) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {"y = Neg(inptu)", "m.rgt:2:9: 'inptu' is not defined; did you mean 'input'?"},
      {"y = Rellu(input)", "m.rgt:2:5: unknown op 'Rellu'; did you mean 'Relu'"},
      {"input = Neg(input)", "m.rgt:2:1: 'input' is defined twice"},
      {"y = Add(input)", "m.rgt:2:5: Add: "},
      {"y = u8{256}", "m.rgt:2:8: 256 does not fit in u8"},
      {"y = f32[3]{1, 2}", "expected 3 elements, found 2"},
      {"y = f32[-2]{1}", "a dimension cannot be negative"},
      {"y = f32[9]{...}", "make it with --constants"},
      {"y = Elu(input, alpha=1.0, alpha=2.0)", "'alpha' is given twice"},
      {"y = Loop() { last input -> y }", "'input' is outside this body; give it a port"},
      {"y = Loop() { carry input -> s }", "expected 'next s = ...'"},
      {"y = If(bool{true}) { then { return } else { return } }", "expected 1 results"},
  };
  for (const auto& [statement, message] : cases) {
    const std::string text = str("graph(input: f32[2]) {{\n{}\nreturn y }}", statement);
    EXPECT_THAT(error_of([&] { parse_model(text, "m.rgt"); }), HasSubstr(message));
  }
}

TEST(Text, DamagedTextIsAnErrorOrAModel) {
  for (size_t at = 0; at < kEverything.size(); ++at) {
    EXPECT_THROW(parse_model(kEverything.substr(0, at)), Error);
    const std::string error = error_of([&] { parse_model(std::string(kEverything).erase(at, 1 + at % 7)); });
    EXPECT_TRUE(error == "no error" || error.starts_with("<text>:")) << error;
  }
}

TEST(Text, DeepNestingIsAnError) {
  std::string text = "graph(x: f32) { return ";
  for (int k = 0; k < 100'000; ++k) text += "Neg(";
  EXPECT_THAT(error_of([&] { parse_model(text); }), HasSubstr("nested too deeply"));
}

}  // namespace
}  // namespace regraft
