import shutil
from pathlib import Path

from onnx import helper

from tests.command import ROOT, regraft
from tests.differential.support import check_optimize, count_ops

EXAMPLE = ROOT / "examples/lstm_loop.onnx"


def test_the_example_is_what_its_text_converts_to():
    regraft("convert", EXAMPLE.with_suffix(".rgt"), "out.onnx")
    assert Path("out.onnx").read_bytes() == EXAMPLE.read_bytes()


def test_the_loop_takes_in_its_transposes_and_constants(folder):
    flags = ["--passes", "loop-transposes,constants-into-bodies,ports"]
    result = check_optimize(Path(shutil.copy(EXAMPLE, folder)), *flags)
    assert count_ops(result, "Transpose") == 0
    (scan,) = result.graph.node
    assert helper.get_node_attr_value(scan, "scan_input_axes") == [1]
    assert helper.get_node_attr_value(scan, "scan_output_axes") == [1]

    regraft("optimize", EXAMPLE, "out.onnx", *flags)
    outside, inside = regraft("dump", "out.onnx").stdout.split("Loop(")
    for weights in ("f32[3,8]{", "f32[2,8]{", "f32[8]{"):
        assert weights in inside
        assert weights not in outside
    assert inside.count("invariant") == 1


def test_the_default_passes_keep_its_results(folder):
    check_optimize(Path(shutil.copy(EXAMPLE, folder)))
