"""The inputs that are made up: the model must run on them, and they must reach its branches."""

import numpy as np
import pytest

from tests.command import regraft
from tests.verify.support import model, verified

DEMANDING = {
    "a mask as long as past and tokens": """graph(x: f32[B,S,4], past: f32[B,P,4], mask: f32[B,T,1]) {
        return Concat(Concat(past, x, axis=1), mask, axis=2) as y }""",
    "unnamed sizes that must fit": "graph(a: f32[?,?], b: f32[?,?], c: f32[?]) { return Add(MatMul(a, b), c) as y }",
    "an image of one size": """graph(x: f32[N,1,H,W]) {
        return MatMul(Flatten(Conv(x, f32[1,1,7,7]{0.1}, strides=[7, 7])), f32[1024,2]{1}) as y }""",
    "a multiple": "graph(x: f32[N]) { return Reshape(x, [-1, 7, 3]) as y }",
    "token ids in floats": "graph(ids: f32[B,9]) { return Gather(f32[3,2]{1, 2, 3, 4, 5, 6}, Cast(ids, to=i32)) as y }",
    "indices into an open axis": "graph(x: f32[N,3], at: i64[K,2]) { return GatherND(x, at) as y }",
    "a shape": "graph(x: f32[N,6], to: i64[3]) { return MatMul(Reshape(x, to), f32[6,2]{1}) as y }",
    "lengths of rows": """graph(x: f32[T,B,2], lengths: i32[B]) {
        y, h = GRU(x, f32[1,3,2]{0.5}, f32[1,3,1]{0.5}, _, lengths, hidden_size=1) return y, h }""",
    "strings": 'graph(s: string[N]) { return Equal(s, string{"yes"}) as y }',
    "a sequence": "graph(xs: seq<f32[2,?]>) { return ConcatFromSequence(xs, axis=0) as y }",
    "an optional": "graph(x: optional<f32[N]>) { return OptionalGetElement(x) as y }",
    "an unknown rank": "graph(x: f32[*]) { return Transpose(x, perm=[2, 0, 1]) as y }",
    "a loop that most inputs never leave": """graph(x: f32) {
        y = Loop() { while bool{true} -> go carry x -> h d = Add(h, h)
                     next go = Less(d, f32{100}) next h = d -> y } return y }""",
}


@pytest.mark.parametrize("name", DEMANDING)
def test_inputs_are_found(name):
    path = model("a.rgt", DEMANDING[name])
    assert "output y" in regraft("run", path).stdout
    assert verified(path, path)["probes"] > 1


def test_an_image_is_large_enough_and_the_seed_decides():
    path = model("a.rgt", "graph(x: f32[N,1,H,W]) { return Conv(x, f32[1,1,1,1]{2}) as y }")
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        regraft("run", path, "--seed", seed, "--save-inputs", f"{name}.npy")
    first, again, other = (np.load(f"{name}.npy") for name in "abc")
    assert min(first.shape[2:]) >= 32
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


RARE = {
    "a flag": "p",
    "one number": "Equal(n, i64{16000})",
    "a computed number": "Equal(Add(Mul(n, i64{3}), i64{5}), i64{1235})",
    "a size": "Equal(Shape(x, end=1), [23])",
    "a large size": "Greater(Size(x), i64{1000})",
    "a sum": "Less(ReduceSum(x), f32{-900})",
    "a narrow band": "And(Greater(t, f32{7.25}), Less(t, f32{7.5}))",
    "silence": "Equal(ReduceMax(Abs(x)), f32{0})",
    "three things at once": "And(And(Equal(n, i64{77}), Not(p)), Greater(t, f32{40}))",
}


@pytest.mark.parametrize("name", RARE)
@pytest.mark.parametrize(
    "branching", ["If({}) {{ invariant x -> x then {{ return Cos(x) }} else {{ return x }} }}", "Where({}, Cos(x), x)"]
)
def test_a_rare_branch_is_reached_in_either_model(name, branching):
    graph = "graph(x: f32[N,4], p: bool, n: i64, t: f32) {{\n y = {}\n return y }}"
    branched, plain = graph.format(branching.format(RARE[name])), graph.format("Identity(x)")
    assert verified(branched, branched)["unreached"] == []
    assert verified(branched, plain, status=1)["verdict"] == "differ"
    assert verified(plain, branched, status=1)["verdict"] == "differ"


def test_a_choice_that_is_discarded_does_not_count():
    graph = """graph(x: f32[4], a: i64, b: i64) {{
        inner = Where(Less(a, b), Exp(x), {}(x))
        return Where(Equal(a, i64{{5}}), x, Where(Equal(b, i64{{9}}), Sin(x), inner)) as y }}"""
    assert verified(graph.format("Cos"), graph.format("Cos"))["unreached"] == []
    assert verified(graph.format("Cos"), graph.format("Tan"), status=1)["verdict"] == "differ"


def test_a_branch_out_of_reach_is_reported():
    graph = "graph(x: f32[4]) { y = Where(Less(ReduceMax(Abs(x)), f32{-1}), Cos(x), x) return y }"
    assert verified(graph, graph)["unreached"] == ["Where 'y': a true condition"]
    assert "never reached:\n  Where 'y': a true condition\n" in regraft("verify", "a.rgt", "b.rgt").stdout


def test_given_inputs_are_the_only_probe():
    graph = "graph(x: f32[2], n: i64) { y = Loop(n) { carry x -> h next h = Sin(h) -> y } return y }"
    assert verified(graph, graph)["unreached"] == []
    report = verified(graph, graph, "x=1,2", "n=1")
    assert (report["probes"], report["unreached"]) == (1, ["Loop 'y': no trip", "Loop 'y': several trips"])
    assert verified(graph, graph, "--probes", 3)["probes"] == 3


def test_a_result_that_never_ends_is_a_difference():
    graph = """graph(x: f32[2]) {{ y = Loop() {{ iteration -> i while bool{{true}} -> go carry x -> h
        next go = {}(i, i64{{-3}}) next h = Sin(h) -> y }} return y }}"""
    assert "has not ended" in verified(graph.format("Less"), graph.format("Greater"), status=1)["reason"]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("y = Gather(x, i64{7})", "Gather"),
        ("y: f32[2] = com.example::Op(x)", "com.example::Op"),
        ("y = If(p) { invariant x -> x then { return x } else { z: f32[2] = com.example::Op(x) return z } }", "::Op"),
    ],
)
def test_what_cannot_run_does_not_pass(statement, cause):
    graph = f'opset "com.example" 1\ngraph(x: f32[2], p: bool) {{ {statement} return y }}'
    report = verified(graph, graph, status=1)
    assert report["verdict"] == "unchecked"
    assert cause in report["reason"]
    assert "nothing is written" in regraft("convert", "a.rgt", "out.onnx", "--verify", status=1).stderr


# The input, and two expressions that agree on everyday values.
BEYOND = {
    "a computed threshold": ("x: f32[N,4]", "Where(Greater(Mul(x, x), f32{9000}), f32{0}, x)", "Identity(x)"),
    "a padding id": (
        "x: i64[N]",
        "Mul(Gather(f32[5000]{1}, x), Cast(Equal(x, i64{4321}), to=f32))",
        "Mul(Gather(f32[5000]{1}, x), f32{0})",
    ),
    "a floor for integers": ("x: i64[N]", "Max(x, i64{-100})", "Identity(x)"),
    "a computed setting": ("x: i64", "Equal(Add(x, i64{5}), i64{30005})", "Less(x, x)"),
    "a window": ("x: f32[N]", "Slice(x, [-128], [9223372036854775807], [0])", "Identity(x)"),
    "a greatest size": ("x: f32[N]", "Min(Shape(x), [100])", "Shape(x)"),
    "a narrower integer": ("x: i64[N]", "Cast(Cast(x, to=i32), to=i64)", "Identity(x)"),
    "flags together": ("a: bool, b: bool, c: bool, d: bool", "And(And(a, Not(b)), And(c, Not(d)))", "Xor(a, a)"),
}


@pytest.mark.parametrize("name", BEYOND)
def test_a_threshold_is_crossed_in_either_model(name):
    inputs, *expressions = BEYOND[name]
    first, second = (f"graph({inputs}) {{ return {one} as y }}" for one in expressions)
    assert verified(first, first)["unreached"] == []
    assert verified(first, second, status=1)["verdict"] == "differ"
    assert verified(second, first, status=1)["verdict"] == "differ"


def test_an_overflow_is_a_fault_only_in_the_result():
    sound, naive = (
        f"graph(x: f32[N,8]) {{ return {one} as y }}" for one in ("Softmax(x)", "Div(Exp(x), ReduceSum(Exp(x), [1]))")
    )
    assert "nan" in verified(sound, naive, status=1)["reason"]
    verified(naive, sound)


def test_a_model_that_runs_only_on_empty_inputs_does_not_pass():
    graph = "graph(x: f32[N,8]) { return Gather(x, Add(Cast(Abs(x), to=i64), i64{100}), axis=1) as y }"
    report = verified(graph, graph, status=1)
    assert report["verdict"] == "unchecked"
    assert "give real inputs" in report["reason"]
    always_empty = "graph(x: f32[N,8]) { return Slice(x, [0], [0], [1]) as y }"
    verified(always_empty, always_empty)
