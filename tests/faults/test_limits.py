"""Input that is small and asks for a great deal. docs/limits.md states the limits."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.builder import F32
from tests.faults.support import capped, refusal

HUGE = 1 << 40
DEEP = 100_000


def chain(first, step, count):
    """Statements that define v0 to v{count}. In `step`, {v} is the value before."""
    return f"v0 = {first}\n" + "\n".join(f"v{k + 1} = {step.format(v=f'v{k}', k=k)}" for k in range(count))


def nested_loops(depth, count):
    body = "h0 = Add(c0, f32{1})"
    for k in range(depth):
        body = f"h{k + 1} = Loop(i64{{{count}}}) {{ carry c{k + 1} -> c{k}\n{body}\nnext c{k} = h{k} -> h{k + 1} }}"
    return f"c{depth} = f32{{0}}\n{body}\ny = Add(x, h{depth})"


GREEDY = {
    "ConstantOfShape": f"y = ReduceSum(ConstantOfShape([{HUGE}], value=f32[1]{{1}}))",
    "ConstantOfShape beyond i64": f"y = Add(x, ConstantOfShape([{HUGE}, {HUGE}]))",
    "Range": f"y = ReduceSum(Range(i64{{0}}, i64{{{HUGE}}}, i64{{1}}))",
    "Range of floats": "y = ReduceSum(Range(f32{0}, f32{1e30}, f32{1e-30}))",
    "Tile": f"y = Mul(x, Tile(f32[1]{{2}}, [{HUGE}]))",
    "Expand": f"y = ReduceMax(Expand(f32[2,1]{{2, 3}}, [2, {HUGE}]))",
    "Expand of strings": f'y = Gather(Expand(string[1]{{"{"a" * 100_000}"}}, [1000000]), [0, 1])',
    "Pad": f"y = ReduceSum(Pad(f32[1]{{2}}, [0, {HUGE}]))",
    "OneHot": f"y = ReduceSum(OneHot([1], [{HUGE}], f32[2]{{0, 1}}))",
    "Resize": "y = ReduceSum(Resize(f32[1,1,1,1]{2}, _, f32[4]{1, 1, 1e6, 1e6}))",
    "EyeLike": "y = ReduceSum(EyeLike(ConstantOfShape([1000000, 1000000])))",
    "HannWindow": f"y = ReduceSum(HannWindow(i64{{{HUGE}}}))",
    "DFT": f"y = ReduceSum(DFT(f32[1,2,1]{{1}}, i64{{{1 << 20}}}))",
    "MatMul": "c = ConstantOfShape([2000, 2000], value=f32[1]{2})\ny = ReduceSum(MatMul(c, MatMul(c, c)))",
    "MatMul of nothing": f"y = MatMul(ConstantOfShape([{HUGE}, 0, 3]), ConstantOfShape([3, 0]))",
    "Softmax of nothing": f"y = Softmax(ConstantOfShape([{HUGE}, 0]))",
    "MaxPool": "y = MaxPool(f32[1,1,1,1]{2}, kernel_shape=[1000000, 1000000], pads=[999999, 999999, 0, 0])",
    "SplitToSequence": f"y = SequenceLength(SplitToSequence(ConstantOfShape([{HUGE}, 0])))",
    "doubling Concat": chain("f32[1]{2}", "Concat({v}, {v}, axis=0)", 70) + "\ny = ReduceSum(v70)",
    "doubling Concat of an input": chain("Neg(x)", "Concat({v}, {v}, axis=0)", 70) + "\ny = Shape(v70)",
    "doubling sum": chain("Neg(x)", "Add({v}, {v})", 200) + "\ny = Neg(v200)",
    "doubling rank": chain("i64[1,1]{0}", "Gather({v}, {v})", 40) + "\ny = Neg(v40)",
    "doubling rank of an input": chain("Cast(Unsqueeze(x, [0]), to=i64)", "Gather({v}, {v})", 40) + "\ny = Neg(v40)",
    "squared size": chain("Shape(x)", "Mul({v}, Add({v}, [1]))", 200) + "\ny = Expand(x, v200)",
    "nested division": chain("Shape(x)", "Add(Div({v}, [3]), Max({v}, [{k}]))", 200) + "\ny = Expand(x, v200)",
    "long loop": nested_loops(1, 1 << 62),
    "nested loops": nested_loops(12, 16),
    "endless loop": "y = Loop() { carry f32{0} -> c\nnext c = Add(c, f32{1}) -> y }",
    "long empty loop": f"y = Loop(i64{{{HUGE}}}) {{ iteration -> i\nstack i -> y }}",
    "growing carry": "y = Loop(i64{100}) { carry f32[1]{1} -> c\nnext c = Concat(c, c, axis=0) -> y }",
    "growing sequence": f"y0 = Loop(i64{{{HUGE}}}) {{ carry SequenceEmpty() -> s\n"
    "next s = SequenceInsert(s, f32[1000]{1}) -> y0 }\ny = SequenceLength(y0)",
}


@pytest.mark.parametrize("name", GREEDY)
def test_work_without_end_is_declined(name):
    Path("model.rgt").write_text(f"graph(x: f32[N]) {{\n{GREEDY[name]}\nreturn y\n}}")
    capped("optimize", "model.rgt", "out.onnx")
    assert Path("out.onnx").stat().st_size < 1 << 20


def calling(levels, calls, last):
    """Each function calls the next so many times."""
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]

    def function(k):
        nodes = [helper.make_node(f"f{k + 1}", [f"v{j}"], [f"v{j + 1}"], domain="local") for j in range(calls)]
        nodes = nodes if k < levels else last
        return helper.make_function("local", f"f{k}", ["v0"], nodes[-1].output, nodes, opsets)

    x, y = (helper.make_tensor_value_info(name, F32, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("f0", ["x"], ["y"], domain="local")], "g", [x], [y])
    functions = [function(k) for k in range(levels + 1)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)


SINE = [helper.make_node("Sin", ["v0"], ["v1"])]
HEAVY = [
    helper.make_node("Constant", [], ["w"], value=onnx.numpy_helper.from_array(np.ones(1 << 18, np.float32))),
    helper.make_node("Add", ["v0", "w"], ["v1"]),
]


@pytest.mark.parametrize(
    ("levels", "calls", "last", "cause"),
    [
        (70, 2, SINE, "more than 1000000 nodes"),
        (14, 2, HEAVY, "more than 2 GB"),
        (5000, 1, SINE, "more than 100 deep"),
        (1, 2, [helper.make_node("f0", ["v0"], ["v1"], domain="local")], "call themselves"),
    ],
    ids=["many", "heavy", "deep", "recursive"],
)
def test_functions_that_would_explode_stay_calls(levels, calls, last, cause):
    onnx.save(calling(levels, calls, last), "model.onnx")
    assert cause in refusal("optimize", "model.onnx", "out.onnx", "--inline-functions")
    assert cause in refusal("convert", "model.onnx", "out.xml")
    capped("optimize", "model.onnx", "out.onnx")
    assert [node.op_type for node in onnx.load("out.onnx").graph.node] == ["f0"]


def nested_graphs(depth, padding):
    """Bytes, since Python's protobuf has a limit of its own."""

    def field(number, payload):
        size, length = len(payload), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + payload

    graph = field(10, b" " * padding)
    for _ in range(depth):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    return b"\x08\x0a" + field(8, b"\x10\x12") + field(7, graph)


def ir(layers, more=""):
    return f'<net name="n" version="11"><layers>{layers}</layers><edges/>{more}</net>'


ONNX_TEXT = '<ir_version: 8, opset_import: ["": 18]>\n'
DEEP_FILES = {
    "calls.rgt": "graph(x: f32) { return " + "Neg(" * DEEP + "x" + ")" * DEEP + " }",
    "types.rgt": "graph(x: " + "seq<" * DEEP + "f32" + ">" * DEEP + ") { return x }",
    "bodies.rgt": "graph(x: f32) {" + "y = Loop() {" * DEEP,
    "types.onnxtxt": ONNX_TEXT + "g (" + "seq(" * DEEP + "float" + ")" * DEEP + " x) => () {}",
    "bodies.onnxtxt": ONNX_TEXT + "g () => () {" + "y = If(c) <then_branch = g () => () {" * DEEP,
    "large.onnx": nested_graphs(2000, 2000),
    "small.onnx": nested_graphs(40, 0),
    "notes.xml": ir("", "<rt_info>" + "<a>" * DEEP + "</a>" * DEEP + "</rt_info>"),
}


@pytest.mark.parametrize("name", DEEP_FILES)
def test_deep_nesting_is_refused(name):
    content = DEEP_FILES[name]
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert "nested" in refusal("optimize", name, "out.xml")


@pytest.mark.parametrize(
    "constant", [f"f32[{1 << 30}]{{1}}", f'string[{1 << 22}]{{"{"a" * 1000}"}}'], ids=["f32", "string"]
)
def test_one_element_stands_for_only_so_many(constant):
    Path("model.rgt").write_text(f"graph() {{ return {constant} }}")
    assert "one element may fill" in refusal("dump", "model.rgt")


@pytest.fixture
def model():
    Path("model.rgt").write_text(f"graph(x: f32[2]) {{\n{chain('Neg(x)', 'Add({v}, {v})', 60)}\nreturn v60\n}}")
    return "model.rgt"


@pytest.mark.parametrize("key", ["skip", "input_value", "stages", "version"])
def test_a_deep_pipeline_is_refused(model, key):
    Path("deep.json").write_text(f'{{"{key}": {{"x": {"[" * DEEP}{"]" * DEEP}}}}}')
    assert "nested" in refusal("optimize", model, "out.onnx", "--pipeline", "deep.json", status=2)


def test_a_deep_literal_is_refused(model):
    Path("deep.json").write_text(json.dumps({"input_value": {"x": "[" * DEEP + "1" + "]" * DEEP}}))
    assert len(refusal("optimize", model, "out.onnx", "--pipeline", "deep.json", status=2)) < 1000


@pytest.mark.parametrize(
    "rule",
    [
        "match y = " + "Neg(" * DEEP + "x" + ")" * DEEP + "\nreplace y = x",
        "match y = Neg(x)\nwhere " + "(" * DEEP + "1" + ")" * DEEP + " == 1\nreplace y = x",
        "match y = Neg(x)\nwhere " + "1 + " * DEEP + "1 == 1\nreplace y = x",
        "match y = Neg(x)\nwhere " + "not " * DEEP + "1 == 1\nreplace y = x",
        "match y = Neg(x)\nwhere " + "-" * DEEP + "1 == 1\nreplace y = x",
        "match y = Neg(x)\nreplace y = " + "Abs(" * DEEP + "x" + ")" * DEEP,
        "match " + chain("Neg(x)", "Neg({v})", 5000) + "\nreplace v5000 = x",
    ],
    ids=["pattern", "brackets", "sum", "not", "minus", "replacement", "statements"],
)
def test_a_huge_rule_is_refused(model, rule):
    Path("my.rules").write_text(f"rule huge\n{rule}\n")
    assert re.search(" too | at most ", refusal("optimize", model, "out.onnx", "--plugin", "my.rules"))


def test_a_pattern_with_endless_choices_gives_up(model):
    """Each Add may be taken either way round, and the guard fails only at the end."""
    pattern = "x"
    for k in range(50):
        pattern = f"Add({pattern}, a{k})"
    guard = " + ".join(f"rank(a{k})" for k in range(50))
    Path("my.rules").write_text(f"rule slow\nmatch y = {pattern}\nwhere {guard} + rank(x) == 0\nreplace y = x\n")
    capped("optimize", model, "out.onnx", "--plugin", "my.rules", "--passes", "slow")
    assert "steps" in capped("match", model, "--plugin", "my.rules", status=1)


@pytest.mark.parametrize("replacement", ["Neg(Neg(Neg(x)))", "Add(Neg(x), Sub(Neg(x), Neg(x)))"])
def test_a_rule_that_feeds_itself_is_named(model, replacement):
    Path("my.rules").write_text(f"rule grow\nmatch y = Neg(x)\nreplace y = {replacement}\n")
    assert "never settle" in refusal("optimize", model, "out.onnx", "--plugin", "my.rules", "--passes", "grow")
