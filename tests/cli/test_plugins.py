"""Plugins on the command line, in pipelines and in golden files."""

from pathlib import Path
from xml.etree import ElementTree

import onnx
import pytest

from tests.command import BINARY, ROOT, regraft

SWIGLU = ROOT / "examples/plugins/rules/swiglu.rules"
GATE = "graph(a: f32[N,4], b: f32[N,4]) { return Exp(Mul(Mul(a, Sigmoid(a)), b)) as y: f32[N,4] }"


@pytest.fixture(autouse=True)
def gate(folder):
    Path("gate.rgt").write_text(GATE)


def write_rule(replacement, head=""):
    Path("mine.rules").write_text(f"{head}\nrule mine-rule match y = Sigmoid(x) replace {replacement}")
    return "--plugin", "mine.rules"


@pytest.mark.parametrize("defined", [True, False])
def test_a_custom_op_is_written_with_its_import_and_type(defined):
    head = 'opset "my" 3' + (" op y = my::Op(x) means y = Div(x, x)" if defined else "")
    flags = write_rule("y = my::Op(x)", head)
    regraft("optimize", "gate.rgt", "out.onnx", *flags)
    model = onnx.load("out.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {entry.domain: entry.version for entry in model.opset_import}["my"] == 3
    (info,) = model.graph.value_info
    assert onnx.helper.printable_type(info.type) == "FLOAT, Nx4"
    regraft("optimize", "out.onnx", "again.onnx", *flags)
    assert Path("again.onnx").read_bytes() == Path("out.onnx").read_bytes()


def test_a_node_of_mixed_types_is_undone():
    warning = regraft("optimize", "gate.rgt", "out.onnx", *write_rule("y = Add(x, Cast(x, to=f64))")).stderr
    assert "cannot mix f32 with f64" in warning
    onnx.checker.check_model("out.onnx", full_check=True)


def test_another_version_of_the_domain_is_refused():
    Path("gate.rgt").write_text('opset "com.example" 5\n' + GATE)
    error = regraft("optimize", "gate.rgt", "out.onnx", "--plugin", SWIGLU, status=1).stderr
    assert "is for version 1 of com.example, but the model imports version 5" in error


def test_ir_gets_a_custom_layer_only_if_the_rule_asks_for_one():
    warning = regraft("optimize", "gate.rgt", "out.xml", "--plugin", SWIGLU).stderr
    assert "rule 'swiglu' was undone" in warning
    assert "the new com.example::SwiGlu is refused" in warning
    assert "SwiGlu" not in Path("out.xml").read_text()

    regraft("optimize", "gate.rgt", "out.xml", *write_rule('y = openvino::My(x, version="ext", e=0.5, axes=[1, 2])'))
    layer = ElementTree.parse("out.xml").find(".//layer[@type='My'][@version='ext']")
    assert layer.find("data").attrib == {"e": "0.5", "axes": "1,2"}
    assert [size.text for size in layer.findall("output/port/dim")] == ["-1", "4"]


def test_a_defined_op_is_taken_apart_where_it_is_forbidden():
    regraft("optimize", "gate.rgt", "fused.onnx", "--plugin", SWIGLU, "--plugin", SWIGLU)
    assert "SwiGlu" in regraft("dump", "fused.onnx").stdout
    regraft("convert", "fused.onnx", "plain.onnx", "--plugin", SWIGLU, "--forbid", "com.example::SwiGlu")
    regraft("diff", "gate.rgt", "plain.onnx")


def test_a_plugin_is_traced_skipped_and_bisected():
    def trace(*flags):
        return regraft("optimize", "gate.rgt", "out.rgt", "--plugin", SWIGLU, "--trace", *flags).stderr

    assert "     1 swiglu at Mul" in trace()
    for flags in (["--skip", "fuse-swiglu"], ["--skip", "swiglu"], ["--stop-after", "0"]):
        assert "swiglu" not in trace(*flags)
        assert "SwiGlu" not in Path("out.rgt").read_text()


def test_a_breaking_rule_is_undone_with_a_warning_and_fails_its_golden():
    flags = write_rule("y = Cast(x, to=i32)")
    warning = regraft("optimize", "gate.rgt", "out.rgt", "--quiet", *flags).stderr
    assert warning.startswith("regraft: warning: plugin mine.rules: rule 'mine-rule' was undone at Sigmoid")
    assert "Cast" not in Path("out.rgt").read_text()

    case = f"passes: mine\n=== t\n{GATE}\n--- expect unchanged"
    Path("t.golden").write_text(case)
    assert "was undone" in regraft("test", "t.golden", "--update", *flags, status=1).stdout
    Path("t.golden").write_text(case + ": cannot stand for")
    regraft("test", "t.golden", *flags)


def test_a_rule_that_fights_a_built_in_one_is_named_with_it():
    error = regraft("optimize", "gate.rgt", "out.rgt", *write_rule("y = Identity(Sigmoid(x))"), status=1).stderr
    assert "never settle" in error
    assert "mine-rule (plugin mine.rules)" in error
    assert not Path("out.rgt").exists()


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        ("pass no-ops", "mine.rules: there is already a pass named 'no-ops'"),
        ("pass a after no-op", "mine.rules: pass 'a' is ordered against unknown pass 'no-op'; did you mean 'no-ops'"),
        ("pass a after no-ops before no-ops", "cannot be ordered"),
    ],
)
def test_a_bad_place_among_the_passes_is_explained(head, cause):
    assert cause in regraft("passes", *write_rule("y = Abs(x)", head), status=2).stderr


def test_a_file_that_is_no_plugin_is_refused():
    assert "one of .rules, .so, .py" in regraft("passes", "--plugin", "gate.rgt", status=2).stderr
    assert "absent.so" in regraft("passes", "--plugin", "absent.so", status=1).stderr
    library = BINARY.parent.parent / "lib/libregraft.so"
    assert "not a plugin" in regraft("passes", "--plugin", library, status=1).stderr


def test_a_golden_file_never_loads_code():
    Path("code.py").write_text("open('loaded', 'w')")
    Path("code.golden").write_text(f"plugins: code.py\n=== needs code\n{GATE}\n--- expect unchanged\n")
    report = regraft("test", ".", status=1).stdout
    assert "skipped ./code.golden: it needs the plugin code.py" in report
    assert regraft("test", ".", SWIGLU.parent).stdout.endswith("5 passed, 0 failed, 1 skipped\n")
    assert not Path("loaded").exists()


def test_a_failure_shows_a_diff_and_reaches_the_junit_file():
    body = "graph(x: f32[2]) {{\n  a = Exp(x)\n  b = {}(a)\n  y = Sin(b)\n  return y\n}}\n".format
    Path("t.golden").write_bytes(
        f'passes:\n=== <b> & "c"\n{body("Abs")}--- expect\n{body("Neg")}'.encode()
        + b"=== odd \x01\xff\n"
        + f"{GATE}\n--- expect unchanged\n=== later\nplugins: a.so\n{GATE}\n".encode()
    )
    Path("u.golden").write_text("nonsense")
    regraft("test", ".", "--junit", "report.xml", status=1)
    report = ElementTree.parse("report.xml").getroot()
    assert [report.get(key) for key in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    differs, passes, skipped, unread = report.iter("testcase")
    assert (differs.get("name"), passes.get("name")) == ('<b> & "c"', "odd ?\ufffd")
    assert "    a = Exp(x)\n-   b = Neg(a)\n+   b = Abs(a)\n    y = Sin(b)\n" in differs.findtext("failure")
    assert (len(passes), skipped[0].tag, unread[0].tag) == (0, "skipped", "failure")
