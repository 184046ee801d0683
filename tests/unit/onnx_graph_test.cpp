#include "onnx_support.h"
#include "regraft/core/patch.h"
#include "regraft/core/verify.h"

namespace regraft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class OnnxGraph : public OnnxTest {
 protected:
  std::string error_in(const std::string& nodes) {
    return error_of([&] { read(18, "g (float[2] x) => (float[2] y) { " + nodes + " }"); });
  }

  static std::vector<Role> roles(const Node& node) {
    std::vector<Role> all;
    for (const Port* port : node.ports()) all.push_back(port->role());
    return all;
  }

  static void remove_identities(const Model& model) {
    std::vector<Node*> copies;
    for_each_node(*model.graph, [&](Node& node) { node.is("Identity") ? copies.push_back(&node) : void(); });
    const Target anything;
    for (Node* copy : copies) {
      Patch patch(*copy, anything);
      patch.replace(copy->output(), copy->operand(0));
      ASSERT_TRUE(patch.commit());
    }
  }

  static Model loop(const std::string& count, const std::string& body, const std::string& outputs = "y") {
    return parse_model(
        str("opset 18\ngraph(n: i64, xs: f32[T,2], a: f32[2], p: bool[1]) {{\n{0} = Loop({1}) {{\n{2}\n}}\n"
            "return {0} }}",
            outputs, count, body));
  }
};

TEST_F(OnnxGraph, CapturesBecomeInvariantPortsAtEveryDepth) {
  const Model model = read(18, R"(g (int64 n, bool c, float[2] x) => (float[2] y, float[?,2] s) <float[2] w = {1, 2}> {
    y, s = Loop(n, "", x) <body = b (int64[1] i, bool go, float[9] h) => (bool go, float[2] next, float[2] h) {
      next = If(c) <then_branch = t () => (float[2] r) { r = Add(h, w) },
                    else_branch = e () => (float[2] x) { x = Neg(h) }> }> })");
  verify(*model.graph);
  const Node& loop = *value_named(model, "y")->producer();
  using enum Role;
  EXPECT_THAT(roles(loop), ElementsAre(Iteration, Condition, Carry, Invariant, Invariant, Stack));
  EXPECT_TRUE(loop.port(Iteration)->spec().as_vector);
  EXPECT_EQ(loop.port(Condition)->input(), nullptr);
  EXPECT_EQ(spell(value_named(model, "h")->type()), "f32[2]");
  EXPECT_EQ(value_named(model, "r")->producer()->operand(1)->constant()->to_doubles(), (std::vector<double>{1, 2}));
  EXPECT_THAT(written(round_trip(model)), HasSubstr("x_1 = Neg (h)"));
}

TEST_F(OnnxGraph, AScanKeepsItsAxesAndDirections) {
  const Model model = read(18, R"(g (float[2] a, float[2,T] xs) => (float[2] y, float[2,T] s) {
    y, s = Scan(a, xs) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1],
      body = b (float[2] h, float[2] x) => (float[2] u, float[2] v) { u = Add(h, x)  v = Neg(u) }> })");
  const Node& loop = *value_named(model, "y")->producer();
  EXPECT_EQ(loop.port(Role::Slice)->spec(), (PortSpec{Role::Slice, 1, true}));
  EXPECT_EQ(loop.port(Role::Stack)->spec(), (PortSpec{Role::Stack, -1}));
  EXPECT_EQ(plain(round_trip(model)), plain(model));
}

TEST_F(OnnxGraph, ALoopGetsItsMissingPartsWithNoNodes) {
  EXPECT_THAT(written(loop("n", "carry a -> h\n g = Neg(h)\n next h = g -> y")),
              HasSubstr(R"(y = Loop (n, "", a) <body: graph = body (int64 iteration, bool while, float[2] h) => )"
                        "(bool while, float[2] g) { g = Neg (h) }>"));
}

TEST_F(OnnxGraph, AFirstConditionGetsTheShapeOfItsParameter) {
  EXPECT_THAT(written(loop("n", "while p -> go\n carry a -> h\n next go = go\n next h = h -> y")),
              HasSubstr("p_reshaped = Reshape (p, Constant) y = Loop (n, p_reshaped, a)"));
}

TEST_F(OnnxGraph, CopiesAreAddedOnlyWhereTheRuntimeNeedsThem) {
  const std::string results = "carry a -> h\n invariant n -> m\n next h = h -> y\n stack m -> u\n stack i -> v";
  EXPECT_THAT(written(loop("n", "iteration -> i\n" + results, "y, u, v")),
              HasSubstr("{ n_copy = Identity (n) i_copy = Identity (i) }"));
  EXPECT_THAT(written(loop("",
                           "carry a -> h\n slice xs -> x\n g = Add(h, x)\n next h = g -> y\n stack g -> u\n"
                           "stack x -> v",
                           "y, u, v")),
              HasSubstr("{ g = Add (h, x) g_copy = Identity (g) x_copy = Identity (x) }"));
  EXPECT_THAT(written(parse_model("graph(x: f32[2]) { v = Neg(x)  return v as y, v as z, x as w, x }")),
              HasSubstr("{ y = Neg (x) z = Identity (y) w = Identity (x) }"));
  EXPECT_THAT(written(parse_model("opset 11\ngraph(x: f32[2]) { s = SequenceConstruct(x)  return s, s as t }")),
              HasSubstr("s_longer = SequenceInsert (s, Constant) t = SequenceErase (s_longer)"));
}

TEST_F(OnnxGraph, BytesStayTheSameWhenTheCopiesAreRemovedAgain) {
  const Model model = loop("",
                           "carry a -> h\n slice xs -> x\n invariant a -> w\n next h = Add(Neg(h), Neg(x)) -> y\n"
                           "stack w -> u\n stack w -> v",
                           "y, u, v");
  const Model again = round_trip(model);
  remove_identities(again);
  write_model(again, path("third.onnx"));
  EXPECT_TRUE(bytes_of("third.onnx") == bytes_of("first.onnx"));
}

TEST_F(OnnxGraph, OtherLoopFormsCannotBeExpressed) {
  const auto objection = [](const Model& model) {
    return target_for(model, Format::Onnx)->cannot_express(*model.graph->nodes().last()).value_or("none");
  };
  EXPECT_EQ(objection(loop("", "slice xs -> x\n stack x -> y, axis=1")), "none");
  EXPECT_EQ(objection(loop("n", "slice xs -> x\n stack x -> y")), "a Scan has no count");
  EXPECT_EQ(objection(loop("", "slice xs -> x\n last x -> y")), "ONNX has no last port");
  EXPECT_EQ(objection(loop("n", "invariant a -> w\n stack w -> y, axis=-2")), "none");
  EXPECT_THAT(objection(loop("n", "invariant a -> w\n stack w -> y, axis=1")), HasSubstr("forward on axis 0"));
}

TEST_F(OnnxGraph, AStackKeepsTheShapeThatOnlyTheFileKnows) {
  const Model model = read(18, R"(g (int64 n, float[2] x) => (float[] s) {
    s = Loop(n, "") <body = b (int64 i, bool go) => (bool go, float[3,4] r) { r = my.Op(x) }> })");
  EXPECT_FALSE(value_named(model, "r")->shape());
  EXPECT_THAT(written(round_trip(model)), HasSubstr("=> (bool go, float[3,4] r)"));
}

TEST_F(OnnxGraph, ALargeTensorIsStoredOnceAndASmallOneInEachGraph) {
  const Model model = parse_model(R"(graph(p: bool) {
    big = f32[1000]{1}  small = f32[1]{2}
    y = If(p) { invariant big -> b  invariant small -> s  then { return Add(b, s) } else { return Mul(b, s) } }
    return y })");
  const Node& branch = *value_named(model, "y")->producer();
  for (const auto& body : branch.bodies()) {
    Node& user = *body->nodes().last();
    for (Use* use : user.inputs()) use->set(body->add_constant(*use->value()->constant(), &user));
  }
  const Model again = round_trip(model);
  const Node& stored = *value_named(again, "y")->producer();
  EXPECT_THAT(roles(stored), ElementsAre(Role::Invariant, Role::Branch));
  EXPECT_EQ(stored.port(Role::Invariant)->input()->constant()->count(), 1000);
  EXPECT_LT(bytes_of("first.onnx").size(), 5000U);
}

TEST_F(OnnxGraph, AnInitializerThatIsAnInputIsAConstantOnlyInIrVersion3) {
  const std::string graph = "g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {2}> { y = Add(x, w) }";
  EXPECT_THAT(written(read(9, graph, 3)), testing::AllOf(HasSubstr("ir_version: 4"), HasSubstr("g (float[1] x) =>")));
  const Model model = round_trip(read(9, graph, 4));
  EXPECT_EQ(value_named(model, "w")->constant(), nullptr);
  EXPECT_EQ(model.graph->inputs()[1].default_value->splat(), 2);
}

TEST_F(OnnxGraph, ValueInfoIsNotTrusted) {
  const Model model = read(18, R"(g (float[n,2] x) => (float[-1,2] y) <float[7,7] a, int64[5] b> {
    a = Neg(x)  b = my.Op(a)  y = Cast<to = 1>(b) })");
  EXPECT_EQ(spell(value_named(model, "b")->type()), "i64[*]");
  EXPECT_THAT(written(round_trip(model)), HasSubstr("=> (float[-1,2] y) <float[n,2] a, int64[5] b>"));
}

TEST_F(OnnxGraph, FunctionsAreKeptOrInlined) {
  const std::string graph = R"(g (float[2] x) => (float[2] y) { a = my.Twice(x)  y = Neg(a) }
    <domain: "my", opset_import: ["": 18]> Twice <k: int = 2> (p) => (q) { q = Add(p, p) })";
  const Model model = round_trip(read(18, graph));
  EXPECT_EQ(value_named(model, "a")->element_type(), ElementType::F32);
  EXPECT_THAT(written(model), HasSubstr("Twice <k: int = 2>(p) => (q) { q = Add (p, p) }"));
  const std::string inlined = written(read(18, graph, 10, {.inline_functions = true}));
  EXPECT_THAT(inlined, testing::AllOf(HasSubstr("a = Add (x, x)"), Not(HasSubstr("Twice <"))));
}

TEST_F(OnnxGraph, AnOpaqueBodyKeepsItsNames) {
  const Model model = read(18, R"(g (float[2] x, float[2] w) => (float[2] y) {
    y = my.Search(x) <step = s (float[2] x) => (float[2] logits) { logits = Add(x, w) }> })");
  EXPECT_THAT(written(round_trip(model)), HasSubstr("s (float[2] x) => (float[2] logits) { logits = Add (x, w) }"));
}

TEST_F(OnnxGraph, ABodyIsNamedByAnIdentifierInText) {
  const Model model = loop("n", "invariant a -> w\n stack w -> y");
  model.graph->nodes().last()->body().name = "1st.body";
  EXPECT_THAT(written(model), HasSubstr("<body: graph = _1st_body ("));
}

TEST_F(OnnxGraph, NodesMayComeInAnyOrderAndShareNames) {
  const Model model = read(18, "g (float[2] x) => (float[2] y) { [n] y = Neg(a)  [n] a = ai.onnx.Abs(x) }");
  EXPECT_THAT(written(model), HasSubstr("{ [n] a = Abs (x) [n_1] y = Neg (a) }"));
}

TEST_F(OnnxGraph, ErrorsNameTheFileTheNodeAndTheCause) {
  EXPECT_EQ(error_in("[n] y = Neg(q)"), path("in.onnxtxt") + ": Neg 'n': 'q' is not defined");
  EXPECT_THAT(error_in("y = Neg(a)  a = Neg(y)"), HasSubstr("cycle"));
  EXPECT_THAT(error_in("y = Neg(x)  y = Abs(x)"), HasSubstr("Abs 'y': 'y' is defined twice"));
  EXPECT_THAT(error_in("a = Neg(x)"), HasSubstr("output 'y' is not defined"));
  EXPECT_THAT(error_in("y = Add(x)"), HasSubstr("Add 'y': it takes 2 operands, not 1"));
  EXPECT_THAT(error_in("y = Concat(x)"), HasSubstr("attribute 'axis' is missing"));
  EXPECT_THAT(error_in("y = Concat<axis = 1.5>(x)"), HasSubstr("attribute 'axis' must be an integer"));
  EXPECT_THAT(error_in("y = If(x)"), HasSubstr("If 'y': attribute 'then_branch' is missing"));
  EXPECT_THAT(error_in(R"(y = Loop("", "", x) <body = b (int64 i) => (int64 i) {}>)"), HasSubstr("1 inputs, not 3"));
}

}  // namespace
}  // namespace regraft
