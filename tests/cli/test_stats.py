import json
import re
from pathlib import Path

import pytest

from tests.command import regraft

LAYERS = """\
opset 18
graph(x: f32[batch,3,8,8]) {
  k = f32[4,3,3,3]{0.5}
  w = f32[144,10]{0.25}
  c = Conv(x, k)
  r = Relu(c)
  p = MaxPool(r, kernel_shape=[1, 1])
  f = Flatten(p)
  y = MatMul(f, w)
  z = MatMul(f, w)
  return y, z
}
"""
CONTROL = """\
<ir_version: 8, opset_import: ["": 18]>
control (int64 n, bool wide, float[2,4] h0, float[4,4] w, float[4,8] u) => (float[2,?] y) {
  h = Loop(n, , h0) <body = step (int64 i, bool on, float[2,4] state) => (bool next, float[2,4] product) {
    next = Identity(on)
    product = MatMul(state, w)
  }>
  y = If(wide) <then_branch = wider () => (float[2,8] more) { more = MatMul(h, u) },
                else_branch = same () => (float[2,4] less) { less = MatMul(h, w) }>
}
"""


@pytest.fixture(autouse=True)
def models(folder):
    Path("layers.rgt").write_text(LAYERS)
    Path("control.onnxtxt").write_text(CONTROL)


def stats(*arguments):
    return json.loads(regraft("stats", *arguments, "--json").stdout)


def of_node(report, name):
    return next(node for node in report["by_node"] if node["name"] == name)


def test_figures_are_symbolic_where_sizes_are():
    report = stats("layers.rgt")
    assert not report["measured"]
    assert report["total"] == {
        "nodes": 6,
        "runs": 6,
        "parameters": 108 + 1440,
        "parameter_bytes": 4 * (108 + 1440),
        "multiply_adds": f"{144 * 27 + 2 * 1440}*batch",
        "peak_bytes": f"{4 * (192 + 144)}*batch",
    }
    assert report["by_op"]["MatMul"]["multiply_adds"] == "2880*batch"
    assert report["by_op"]["MaxPool"]["multiply_adds"] == 0
    assert [of_node(report, name)["parameters"] for name in "yz"] == [1440, 0]
    assert of_node(report, "z")["peak_bytes"] == f"{4 * (144 + 10 + 10)}*batch"


@pytest.mark.parametrize("extension", ["rgt", "onnx", "xml"])
def test_counting_and_running_agree(extension):
    regraft("convert", "layers.rgt", f"same.{extension}")
    counted = stats(f"same.{extension}", "--input-shape", "5,3,8,8")
    measured = stats(f"same.{extension}", "--input-shape", "5,3,8,8", "--run")
    assert measured["measured"]
    assert counted["total"]["multiply_adds"] == 5 * 6768
    assert counted | {"measured": True} == measured


def test_a_body_counts_once_a_trip_and_an_if_as_its_costlier_branch():
    report = stats("control.onnxtxt")
    assert re.fullmatch(r"32\*max\((0,n|n,0)\)\+64", report["total"]["multiply_adds"])
    assert of_node(report, "less")["multiply_adds"] == 32
    assert of_node(report, "product")["scope"] == "h.body"


@pytest.mark.parametrize(("trips", "wide", "total"), [(3, "true", 3 * 32 + 64), (5, "false", 6 * 32), (0, "false", 32)])
def test_inputs_give_what_really_ran(trips, wide, total):
    report = stats("control.onnxtxt", f"n={trips}", f"wide={wide}")
    assert report["total"]["multiply_adds"] == total
    assert [of_node(report, name)["runs"] for name in ("product", "more", "less")] == [
        trips,
        wide == "true",
        wide == "false",
    ]


def test_an_exporters_shape_arithmetic_gives_plain_sizes():
    Path("positions.rgt").write_text(
        "opset 18\ngraph(x: f32[n,4]) {\n  n = Gather(Shape(x), i64{0})\n"
        "  r = Range(i64{0}, n, CastLike(f32{1}, n))\n  c = Reshape(Cast(r, to=f32), i64[2]{-1, 1})\n"
        "  y = MatMul(c, f32[1,7]{2})\n  return y\n}\n"
    )
    assert stats("positions.rgt")["total"]["multiply_adds"] == "7*n"


def test_what_cannot_be_counted_is_marked():
    Path("custom.rgt").write_text("graph(x: f32[2,2]) {\n  y: f32[2,2] = my::Op(MatMul(x, x))\n  return y\n}\n")
    assert stats("custom.rgt")["total"]["multiply_adds"] == "8+?"
    assert "an unknown op's work" in regraft("stats", "custom.rgt").stdout


def test_two_models_stand_side_by_side():
    regraft("optimize", "layers.rgt", "out.onnx")
    table = regraft("stats", "layers.rgt", "out.onnx", "--by-node").stdout
    assert re.search(r"^multiply-adds +6\.77 k\*batch +5\.33 k\*batch +0\.79$", table, re.MULTILINE)
    assert re.search(r"^MatMul +2 +1 ", table, re.MULTILINE)
    assert "node of B" in table
    both = stats("layers.rgt", "out.onnx", "--run", "--dim", "batch=2")
    assert [report["total"]["multiply_adds"] for report in both] == [2 * 6768, 2 * 5328]
    assert "one model or two" in regraft("stats", "layers.rgt", "out.onnx", "out.onnx", status=2).stderr


def test_a_name_stays_on_its_line():
    Path("odd.rgt").write_text('graph(x: f32[2]) {\n  y = Neg(x) @{name="a\\nb"}\n  return y\n}\n')
    assert '"a\\nb"' in regraft("stats", "odd.rgt", "--by-node").stdout
    assert stats("odd.rgt")["by_node"][0]["name"] == "a\nb"


def test_a_second_model_takes_the_sizes_of_the_first():
    regraft("convert", "layers.rgt", "out.xml")
    for flags, expected in ([], "6768*batch"), (["--dim", "batch=2"], 2 * 6768):
        both = stats("layers.rgt", "out.xml", *flags)
        assert [report["total"]["multiply_adds"] for report in both] == [expected, expected]


def test_a_hash_does_not_multiply():
    Path("hash.rgt").write_text("graph(x: f32[8]) {\n  return CryptoHash(x) as y\n}\n")
    assert stats("hash.rgt")["total"]["multiply_adds"] == 0


def test_a_trip_number_goes_by_its_name():
    inner = """Loop(i, , state) <body = again (int64 j, bool go, float[2,4] s) => (bool more, float[2,4] t) {
      more = Identity(go)
      t = MatMul(s, w)
    }>"""
    Path("nested.onnxtxt").write_text(CONTROL.replace("MatMul(state, w)", inner))
    assert "shape" not in of_node(stats("nested.onnxtxt"), "t")["multiply_adds"]


def test_a_lazy_run_leaves_out_the_rest_of_a_stack():
    Path("stack.rgt").write_text("""\
opset 18
graph(i: i64, x: f32[2,4], u: f32[4,4], w: f32[4,4]) {
  return Gather(Concat(Unsqueeze(MatMul(x, u), [0]), Unsqueeze(MatMul(x, w), [0]), axis=0), i) as y
}
""")
    orders = ["--eager", "--lazy"]
    assert [stats("stack.rgt", "i=-1", order)["total"]["multiply_adds"] for order in orders] == [64, 32]
    eager, lazy = (regraft("run", "stack.rgt", "i=-1", order).stdout.splitlines()[-2] for order in orders)
    assert eager == lazy
    assert "when " in regraft("dump", "stack.rgt", "--schedule", "lazy").stdout
