import json
from pathlib import Path

import numpy as np
import onnx
import openvino as ov
import openvino.opset13 as ops
import pytest

from tests.cli.editing import edit, interface, model, refusal, results
from tests.command import regraft
from tests.differential.support import assert_same, count_ops
from tests.openvino.support import floats, parameter, save

LAYERS = """opset 18
graph(`input:0`: f32[batch,2], `a,b`: f32[batch,1], gain: f32) {
  w = f32[2,3]{1, -2, 3, 4, 5, -6}
  `dense/out` = MatMul(`input:0`, w) @{name="dense"}
  `sum,1` = Add(`dense/out`, `a,b`) @{name="add"}
  y = Relu(Mul(`sum,1`, gain))
  z = Neg(`a,b`)
  return y: f32[batch,3], z: f32[batch,1]
}"""
FEED = {"input:0": floats(4, 2), "a,b": floats(4, 1), "gain": np.array(2, np.float32)}
DENSE = FEED["input:0"] @ np.array([[1, -2, 3], [4, 5, -6]], np.float32)
EXPECTED = [np.maximum((DENSE + FEED["a,b"]) * 2, 0), -FEED["a,b"]]


@pytest.fixture(params=["optimize onnx onnx", "convert onnx xml", "optimize xml xml", "convert xml onnx"])
def edited(request):
    """Edits a model with each command, from and to each format."""
    command, source, result = request.param.split()
    return lambda text, *flags: edit(model(text, f"in.{source}"), *flags, command=command, to=f"out.{result}")


def test_input_shapes(edited):
    path = edited(LAYERS, "--input-shape", "input:0:4,2", "--input-shape", "a,b:[4,1],gain:")
    assert interface(path) == ({"input:0": [4, 2], "a,b": [4, 1], "gain": []}, {"y": [4, 3], "z": [4, 1]})
    assert_same(results(path, FEED), EXPECTED)


@pytest.mark.parametrize(
    ("flags", "size"), [("--dim batch=4", 4), ("--dim batch=n", "n"), ("--input-shape input:0:4,2", 4)]
)
def test_a_named_size_changes_everywhere(flags, size):
    inputs, outputs = interface(edit(model(LAYERS), *flags.split()))
    assert (inputs["a,b"], outputs) == ([size, 1], {"y": [size, 3], "z": [size, 1]})


def test_a_placeholder_ties_no_sizes():
    source = model("graph(a: f32[None], b: f32[None]) { y = Concat(a, b, axis=0) return y: f32[None] }")
    assert interface(edit(source, "--input-shape", "a:2")) == ({"a": [2], "b": ["None"]}, {"y": ["None"]})


def test_outputs_follow_sizes_that_only_folding_finds():
    source = model("""graph(x: f32[n]) {
      y = Expand(f32{1}, Cast(Mul(Cast(Shape(x), to=f32), f32{1.5}), to=i64))
      return y: f32[m] }""")
    assert interface(edit(source, "--input-shape", "4"))[1] == {"y": [6]}


@pytest.mark.parametrize("size", ["5", "n"])
def test_a_fixed_size_can_change(edited, size):
    text = "graph(x: f32[1,2,3]) { y = Reshape(Relu(x), [0, -1]) return y: f32[1,6] }"
    path = edited(text, "--input-shape", f"x:{size},2,3")
    assert interface(path)[1]["y"] in ([[5, 6]] if size == "5" else [["n", 6], [None, 6]])
    assert_same(results(path, {"x": floats(5, 2, 3)}), [np.maximum(floats(5, 2, 3), 0).reshape(5, 6)])


@pytest.mark.parametrize("suffix", ["onnx", "xml"])
def test_layers_do_not_keep_the_sizes_that_they_were_read_with(folder, suffix):
    x = parameter("x", [1, 4])
    source = save(folder / "in.xml", [ops.roll(x, ops.constant([1]), ops.constant([1])), ops.softmax(x, 1)], [x])
    path = edit(source, "--input-shape", "x:2,6", to=f"out.{suffix}")
    assert interface(path)[1] == {"y0": [2, 6], "y1": [2, 6]}
    assert_same(results(path, {"x": floats(2, 6)})[0], np.roll(floats(2, 6), 1, 1))


def test_a_range_reaches_ir():
    path = edit(model(LAYERS), "--dim", "batch=1..8", to="out.xml")
    assert str(ov.Core().read_model(path).input("a,b").partial_shape) == "[1..8,1]"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--input-shape x:1,5", "MatMul 'dense' fails"),
        ("--input-shape x:2,2", "Reshape 'flat' fails"),
        ("--input-shape x:n,2", "built for size 1 on axis 0 of 'x'. At twice that, Reshape 'flat' fails"),
        ("--input-shape x:1,1,2", "input 'x' is f32[1,2], and cannot be f32[1,1,2]"),
        ("--dim width=3", "Add 'step' in Loop"),
        ("--input-shape bias:3", "input 'bias' would be f32[3], but its default is f32[2]"),
    ],
)
def test_a_contradiction_names_its_place(flags, expected):
    source = model("""graph(x: f32[1,2], trips: i64, v: f32[width], bias: f32[2] = f32[2]{1, 2}) {
      product = MatMul(x, f32[2,2]{1, 2, 3, 4}) @{name="dense"}
      y = Reshape(product, [2]) @{name="flat"}
      sums = Loop(trips) {
        invariant v -> v
        sum = Add(v, f32[2]{1, 2}) @{name="step"}
        stack sum -> sums
      }
      return y, sums, bias as same }""")
    assert expected in refusal(source, *flags.split(), status=1)


def test_a_branch_that_is_not_taken_may_fail():
    source = model("""graph(x: f32[n], wide: bool) {
      y = If(wide) {
        invariant x -> x
        then { return Add(x, f32[3]{1, 2, 3}) }
        else { return Neg(x) }
      }
      return y: f32[n] }""")
    path = edit(source, "--dim", "n=2", "--input-value", "wide=false", command="convert")
    assert count_ops(onnx.load(path), "If") == 0
    assert_same(results(path, {"x": floats(2)}), [-floats(2)])
    assert "in If" in refusal(source, "--dim", "n=2", "--input-value", "wide=true", status=1)


def test_input_values(edited):
    np.save("a.npy", FEED["a,b"])
    path = edited(LAYERS, "--input-value", "gain=2", "--input-value", "a,b=a.npy")
    assert list(interface(path)[0]) == ["input:0"]
    assert_same(results(path, {"input:0": FEED["input:0"]}), EXPECTED)


def constant_from(declared, value):
    source = model(f"graph(x: {declared}) {{ y = Identity(x) return y: {declared} }}")
    return results(edit(source, "--input-value", f"x={value}"), {})[0]


@pytest.mark.parametrize(
    ("declared", "literal", "expected"),
    [
        ("i64", "9007199254740993", np.array(2**53 + 1)),
        ("i32[1]", "1e3", np.array([1000], np.int32)),
        ("f32[2,2]", "-inf", np.full((2, 2), -np.inf, np.float32)),
        ("u8[2,2]", "1,2,3,4", np.array([[1, 2], [3, 4]], np.uint8)),
        ("f64[a,b]", "[[1.5], [2]]", np.array([[1.5], [2]])),
        ("bool[n]", "[true,false]", np.array([True, False])),
        ("f32[n]", "[]", np.zeros(0, np.float32)),
        ("string[1]", "a, b", np.array(["a, b"], object)),
        ("string[n]", '["a, b", c]', np.array(["a, b", "c"], object)),
    ],
)
def test_literals(declared, literal, expected):
    assert_same(constant_from(declared, literal), expected, exact=True)


@pytest.mark.parametrize(
    ("declared", "array", "dtype"),
    [
        ("f32[a,b]", np.asfortranarray(floats(2, 3)), np.float32),
        ("i32[a,b]", np.array([[1, -2, 300]], ">i8"), np.int32),
        ("f16", np.array(0.1), np.float16),
        ("bool[n]", np.array([True, False]), bool),
        ("string[n]", np.array(["", "é€😀", "ab"]), object),
    ],
)
def test_npy_files(declared, array, dtype):
    np.save("x.npy", array)
    assert_same(constant_from(declared, "x.npy"), array.astype(dtype), exact=True)


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda data: data[:-1], "its data is cut short"),
        (lambda data: data[:40], "its header is cut short"),
        (lambda data: data[1:], "this is not a .npy file"),
        (lambda data: data.replace(b"<f4", b"<M8"), "NumPy's type 'M8'"),
        (lambda data: data.replace(b"(4, 1)", b"(2, 2)"), "it is f32[2,2], and the input is f32[batch,1]"),
    ],
)
def test_bad_npy_files(spoil, expected):
    np.save("a.npy", floats(4, 1))
    Path("a.npy").write_bytes(spoil(Path("a.npy").read_bytes()))
    assert expected in refusal(model(LAYERS), "--input-value", "a,b=a.npy")


def test_freeze_defaults():
    source = model("graph(x: f32[2], w: f32[2] = f32[2]{1, 2}) { y = Mul(x, Neg(w)) return y: f32[2] }")
    assert "--freeze-defaults" in regraft("optimize", source, "out.onnx").stdout
    assert "--freeze-defaults" not in regraft("optimize", source, "out.onnx", "--freeze-defaults").stdout
    path = Path("out.onnx").resolve()
    assert list(interface(path)[0]) == ["x"]
    assert count_ops(onnx.load(path), "Neg") == 0
    assert_same(results(path, {"x": floats(2)}), [floats(2) * np.array([-1, -2], np.float32)])
    # IR freezes a default, and a given value comes first.
    assert_same(results(edit(source, "--input-value", "w=1", to="out.xml"), {"x": floats(2)}), [-floats(2)])


def test_no_hint_for_an_unused_default():
    source = model("graph(x: f32[2], w: f32 = f32{1}) { y = Neg(x) return y }")
    assert "hint" not in regraft("optimize", source, "out.onnx").stdout


def test_outputs(edited):
    path = edited(LAYERS, "--outputs", "sum,1,dense/out")
    assert [list(side) for side in interface(path)] == [["input:0", "a,b"], ["sum,1", "dense/out"]]
    assert_same(results(path, {name: FEED[name] for name in ("input:0", "a,b")}), [DENSE + FEED["a,b"], DENSE])


def test_inputs(edited):
    path = edited(LAYERS, "--inputs", "gain,dense/out", "--input-shape", "dense/out:4,3")
    assert list(interface(path)[0]) == ["gain", "dense/out", "a,b"]
    assert interface(path)[1]["y"] == [4, 3]
    assert_same(results(path, {"dense/out": DENSE, "a,b": FEED["a,b"], "gain": FEED["gain"]}), EXPECTED)


def test_a_cut_leaves_out_what_the_format_lacks_and_takes_one_output_of_several():
    source = model("""opset 18 opset "com.example" 1 graph(x: f32[n]) {
      a, b = Split(Concat(x, x, axis=0), num_outputs=2)
      y = Add(a, b)
      z: f32[n] = com.example::Finish(y)
      return z: f32[n] }""")
    path = edit(source, "--inputs", "b", "--outputs", "y", to="out.xml")
    assert_same(results(path, {"x": floats(2), "b": np.ones(2, np.float32)}), [floats(2) + 1])


def test_a_cut_keeps_the_state_that_it_reads(folder):
    x = parameter("x", [2])
    total = ops.add(ops.read_value(ops.constant(np.zeros(2, np.float32)), "v"), x, name="total")
    source = save(folder / "in.xml", [ops.negative(total)], [x], [ops.assign(total, "v")])
    path = edit(source, "--outputs", "total", to="out.xml")
    assert_same([results(path, {"x": floats(2)}) for _ in range(2)], [[floats(2)], [2 * floats(2)]])


def test_keep(edited):
    text = """graph(x: f32[2,3]) {
      `turned:0` = Transpose(x, perm=[1, 0])
      y = Transpose(Neg(`turned:0`), perm=[1, 0])
      return y }"""
    kept = edited(text, "--keep", "turned:0")
    assert interface(kept) == ({"x": [2, 3]}, {"y": [2, 3]})
    rest = edit(kept, "--inputs", "turned:0", to="rest.onnx")
    assert_same(results(rest, {"turned:0": floats(3, 2)}), [-floats(3, 2).T])


def test_the_ir_writer_merges_no_kept_value():
    source = model("graph(x: f32[2,3]) { t = Transpose(x) y = Neg(Transpose(t)) return y }")
    assert "t" in {
        name
        for op in ov.Core().read_model(edit(source, "--keep", "t", to="out.xml")).get_ops()
        for name in op.output(0).names
    }


def test_keep_a_weight_and_a_value_in_a_body():
    source = model("""graph(x: f32[n,2]) {
      w = f32[2]{1, 2}
      y = Loop() {
        slice x -> row
        inner = Neg(row)
        stack Neg(inner) -> y
      }
      z = Mul(y, Neg(w))
      return z: f32[n,2] }""")
    path = edit(source, "--keep", "w,inner")
    assert all(f"{name}" in regraft("dump", path).stdout.split() for name in ("w", "inner:"))
    assert_same(results(path, {"x": floats(3, 2)}), results(source, {"x": floats(3, 2)}))


def test_rename(edited):
    path = edited(LAYERS, "--rename", "input:0=x,a,b=c/d", "--rename", "y=z,z=y", "--rename", "dense/out=hidden")
    assert [list(side) for side in interface(path)] == [["x", "c/d", "gain"], ["z", "y"]]
    assert_same(results(path, {"x": FEED["input:0"], "c/d": FEED["a,b"], "gain": FEED["gain"]}), EXPECTED)
    assert_same(results(edit(path, "--outputs", "hidden", to="cut.onnx"), {"x": FEED["input:0"]}), [DENSE])


def test_any_name_of_an_ir_tensor_will_do(folder):
    x = parameter("x", [-1])
    x.output(0).set_names({"x", "also_x"})
    path = edit(
        save(folder / "in.xml", [ops.relu(x)], [x]), "--input-shape", "also_x:2", "--rename", "also_x=new", to="out.xml"
    )
    assert ov.Core().read_model(path).input().names == {"new"}
    assert interface(path)[0] == {"new": [2]}


def test_strip_metadata():
    noted = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "local": 1]>
      main (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { [scale] t = Mul(x, w) y = local.F(t) }
      <domain: "local", opset_import: ["": 18]> F (a) => (b) { b = Neg(a) }""")
    graph, function = noted.graph, noted.functions[0]
    noted.producer_name = "secret"
    for item in (
        noted,
        graph,
        graph.node[0],
        graph.input[0],
        graph.output[0],
        graph.initializer[0],
        function,
        function.node[0],
    ):
        item.doc_string = "secret"
        item.metadata_props.add(key="secret", value="secret")
    onnx.save(noted, "in.onnx")
    path = edit(Path("in.onnx"), "--strip-metadata", command="convert")
    assert b"secret" not in path.read_bytes()
    assert onnx.load(path).graph.node[0].name == "scale"
    assert_same(results(path, {"x": floats(2)}), results(Path("in.onnx").resolve(), {"x": floats(2)}))


def test_strip_metadata_keeps_what_openvino_acts_on():
    x = parameter("x", [2])
    scaled = ops.multiply(x, ops.constant(np.array([1, 2], np.float32)))
    scaled.rt_info["note"] = "secret"
    net = ov.Model([scaled], [x])
    net.set_rt_info("secret", ["model_info", "author"])
    ov.save_model(net, "in.xml", compress_to_fp16=True)
    assert "secret" in Path("in.xml").read_text()
    text = edit(Path("in.xml"), "--strip-metadata", to="out.xml").read_text()
    assert "secret" not in text
    assert "decompression" in text


@pytest.mark.parametrize("command", ["optimize", "convert"])
def test_edits_combine_in_a_pipeline_file(command):
    Path("job").mkdir()
    np.save("job/a.npy", FEED["a,b"])
    edits = {
        "input_shape": {"input:0": ["batch", 2]},
        "dim": {"batch": 4},
        "input_value": {"a,b": "a.npy", "gain": 7},
        "outputs": ["y"],
        "keep": ["sum,1"],
        "rename": {"y": "out"},
        "freeze_defaults": True,
        "strip_metadata": True,
        "fp16": True,
        "opset": 21,
    }
    Path("job/edits.json").write_text(json.dumps(edits))
    path = edit(model(LAYERS), "--pipeline", "job/edits.json", "--input-value", "gain=2", command=command)
    assert interface(path) == ({"input:0": [4, 2]}, {"out": [4, 3]})
    assert onnx.load(path).opset_import[0].version == 21
    np.testing.assert_allclose(results(path, {"input:0": FEED["input:0"]})[0], EXPECTED[0], atol=0.05)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--input-shape input0:4,2", "--input-shape: no input is named 'input0'; did you mean 'input:0'?"),
        ("--input-shape 4,2", "cannot read '4,2'; write NAME:1,3,224,224"),
        ("--input-shape input:0:4x2", "'4x2' is not a size"),
        ("--input-shape input:0:4,2 a,b:4,1", "unexpected 'a,b:4,1'"),
        ("--input-shape input:0:4,2 --dim batch=5", "--dim makes 'batch' 5, and --input-shape makes it 4"),
        ("--dim batch=1,bach=2", "no dimension is named 'bach'; did you mean 'batch'?"),
        ("--dim length=1", "the names are batch"),
        ("--dim batch=-2", "'-2' is not a size"),
        ("--input-value gain=loud", "--input-value for 'gain': 'loud' is not a number"),
        ("--input-value gain=1e40", "f32 does not hold 1e+40"),
        ("--input-value a,b=0", "one element cannot fill f32[batch,1]"),
        ("--dim batch=300000000 --input-value a,b=0", "and this is 300000000 elements"),
        ("--input-value a,b=[[1],[2,3]]", "its lists differ in length"),
        ("--input-value a,b=absent.npy", "absent.npy: No such file"),
        ("--outputs y,dense/ou", "no value is named 'dense/ou'; did you mean 'dense/out'"),
        ("--inputs dense/out --outputs z", "no output is computed from 'dense/out'"),
        ("--keep sum,2", "did you mean 'sum,1'"),
        ("--rename y=gain", "two values would be named 'gain'"),
        ("--rename y", "write OLD=NEW"),
        ("--fp16 --forbid Cast", "--fp16 needs Cast"),
        ("--fold-limit 1.5MB", "'1.5MB' is not a size: write a whole number"),
        ("--opset new", "--opset takes a whole number"),
    ],
)
def test_bad_usage(flags, expected):
    assert expected in refusal(model(LAYERS), *flags.split())
