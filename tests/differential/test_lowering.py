"""--opset and --forbid, with ONNX Runtime as the judge."""

import re

import onnx
import onnx.parser
import pytest

from tests.command import ROOT, regraft
from tests.differential.support import all_nodes, compare_runs

CASE = re.compile(r"^=== ([^\n]*)\n(.*?)^(graph\(.*?)^--- expect( unchanged)?", re.MULTILINE | re.DOTALL)
CASES = [
    pytest.param(settings, graph, id=f"{path.stem}: {title}")
    for path in sorted((ROOT / "tests/golden/lowering").glob("*.golden"))
    for title, settings, graph, stays in CASE.findall(path.read_text())
    # The checker and the runtime have withdrawn the first GroupNormalization. ONNX has no Select to start from.
    if not stays and "_v18" not in graph and "Select(" not in graph
]


def save(tmp_path, opset, text, *, ir_version=10):
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "local": 1]>'
    onnx.save(onnx.parser.parse_model(header + text), tmp_path / "source.onnx")
    return tmp_path / "source.onnx"


def edited(source, command, *flags):
    """Checks the result, and returns it."""
    result = source.with_name("result.onnx")
    regraft(command, source, result, *flags)
    onnx.checker.check_model(result, full_check=True)
    assert compare_runs(source, result) > 0
    return onnx.load(result)


def ops_of(model):
    return {node.op_type for node in all_nodes(model.graph)}


@pytest.mark.parametrize(("settings", "graph"), CASES)
def test_golden_lowering(settings, graph, tmp_path):
    text, source = tmp_path / "source.rgt", tmp_path / "source.onnx"
    old = re.search(r"_v(\d+)|Upsample|\bScatter\(", graph)
    text.write_text(f"opset {max(int(old[1] or 9), 7)}\n{graph}" if old else graph)
    regraft("convert", text, source)
    if opset := re.search(r"opset (\d+)", settings):
        assert edited(source, "convert", "--opset", opset[1]).opset_import[0].version == int(opset[1])
    else:
        forbidden = re.search(r"forbid: (.*)", settings)[1].split(", ")
        assert ops_of(edited(source, "convert", "--forbid", ",".join(forbidden))).isdisjoint(forbidden)


@pytest.mark.parametrize(("opset", "ir_version"), [(7, 4), (11, 6), (13, 7), (17, 8), (20, 9), (21, 10), (23, 11)])
def test_the_ir_version_follows_the_opset(opset, ir_version, tmp_path):
    source = save(tmp_path, 18, "g (float[N,2,3] x) => (float[N,2,3] y) { y = Softmax<axis = 1>(x) }")
    assert edited(source, "optimize", "--opset", opset).ir_version == ir_version


FUNCTIONS = """
g (float[N,2,3] x) => (float[N,2,3] y) { t = local.Outer<along = 1>(x)  y = local.Plain(t) }
<domain: "local", opset_import: ["": OPSET, "local": 1]>
Outer <along> (a) => (b) { t = Softmax<axis: int = @along>(a)  b = local.Plain(t) }
<domain: "local", opset_import: ["": OPSET]>
Plain (a) => (b) { b = Neg(a) }
"""


@pytest.mark.parametrize(("before", "after", "kept"), [(13, 17, 2), (12, 17, 0), (17, 11, 0)])
def test_functions_are_kept_only_if_their_ops_are_the_same(before, after, kept, tmp_path):
    source = save(tmp_path, before, FUNCTIONS.replace("OPSET", str(before)))
    assert len(edited(source, "convert", "--opset", after).functions) == kept


def test_a_function_of_another_opset_is_inlined(tmp_path):
    result = edited(save(tmp_path, 18, FUNCTIONS.replace("OPSET", "13")), "convert", "--inline-functions")
    assert ops_of(result) == {"Softmax", "Neg"}
    assert not result.functions


def test_the_first_scan_is_upgraded(tmp_path):
    text = """g (float[2,3] h, float[2,4,3] xs) => (float[2,3] last, float[2,4,3] all) {
      last, all = Scan<num_scan_inputs = 1, directions = [1],
        body = b (float[3] s, float[3] x) => (float[3] t, float[3] u) {
        t = Add(s, x)  u = Neg(t) }>("", h, xs) }"""
    assert "Scan" in ops_of(edited(save(tmp_path, 8, text), "convert", "--opset", 13))


@pytest.mark.parametrize(
    ("flags", "lines"),
    [
        ("--opset 17", ["2 x BitwiseNot, such as BitwiseNot 'a'", "1 x BitwiseOr, such as BitwiseOr 'y'"]),
        ("--forbid BitwiseNot", ["2 x BitwiseNot, such as BitwiseNot 'a': BitwiseNot is forbidden, but"]),
    ],
)
def test_what_remains_is_listed(flags, lines, tmp_path):
    text = "g (int32[N] x, int32[N] z) => (int32[N] y) { a = BitwiseNot(x)  b = BitwiseNot(z)  y = BitwiseOr(a, b) }"
    result = tmp_path / "result.onnx"
    message = regraft("convert", save(tmp_path, 18, text), result, *flags.split(), status=1).stderr
    assert all(line in message for line in lines), message
    assert not result.exists()


def test_an_op_that_is_only_carried_must_keep_its_definition(tmp_path):
    source = save(tmp_path, 6, "g (float[2] x) => (float[2] y) { y = Add<broadcast = 1>(x, x) }")
    assert "1 x Add" in regraft("convert", source, tmp_path / "result.onnx", "--opset", 13, status=1).stderr


def test_the_writer_adds_no_forbidden_op(tmp_path):
    text = """g (float[N] x) => (float[N] y, float[N] z) {
      c = Constant<value = float {2}>()  y = Identity(x)  z = Mul(x, c) }"""
    result = edited(save(tmp_path, 18, text), "convert", "--forbid", "Identity,Constant")
    assert ops_of(result) == {"Shape", "Reshape", "Mul"}


def test_layers_are_forbidden_by_their_own_names(tmp_path):
    source = save(tmp_path, 18, "g (float[2,3] x, float[3] w) => (float[2,3] y) { y = LayerNormalization(x, w) }")
    whole, parts = tmp_path / "whole.xml", tmp_path / "parts.xml"
    regraft("convert", source, whole)
    assert 'type="MVN"' in whole.read_text()
    for start in (source, whole):
        regraft("optimize", start, parts, "--forbid", "MVN")
        assert 'type="MVN"' not in parts.read_text()
    assert compare_runs(source, parts) > 0
    assert "did you mean 'MVN'" in regraft("convert", source, parts, "--forbid", "MVM", status=2).stderr


def test_a_lowered_sequence_leaves_nothing_to_optimize(tmp_path):
    text = """g (int64 n, float[A,T] x) => (float[A,U] y) <bool yes = {1}, int64[1] zero = {0}, int64[1] one = {1}> {
      empty = SequenceEmpty <dtype = 1> ()
      parts = Loop(n, yes, empty) <body = b (int64 i, bool go, seq(float) s) => (bool more, seq(float) next) {
        more = Identity(go)
        end = Unsqueeze(i, zero)
        item = Slice(x, zero, end, one)
        next = SequenceInsert(s, item)
      }>
      y = ConcatFromSequence <axis = 1> (parts)
    }"""
    source = save(tmp_path, 18, text)
    edited(source, "optimize", "--opset", "11")
    regraft("optimize", tmp_path / "result.onnx", tmp_path / "again.onnx")
    regraft("diff", tmp_path / "result.onnx", tmp_path / "again.onnx")
