import shutil
from pathlib import Path

import pytest
from onnx import helper

from tests.command import ROOT, regraft
from tests.differential.support import check_optimize, count_ops

EXAMPLE = ROOT / "examples/lstm_loop.onnx"


@pytest.mark.parametrize("name", ["lstm_loop", "transposed_scan"])
def test_an_example_is_what_its_text_converts_to(name):
    regraft("convert", ROOT / f"examples/{name}.rgt", "out.onnx")
    assert Path("out.onnx").read_bytes() == (ROOT / f"examples/{name}.onnx").read_bytes()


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


def test_the_default_passes_raise_it(folder):
    result = check_optimize(Path(shutil.copy(EXAMPLE, folder)))
    assert (count_ops(result, "LSTM"), count_ops(result, "Scan")) == (1, 0)


def test_a_loop_that_is_no_cell_gets_both_rewrites_by_default(folder):
    result = check_optimize(Path(shutil.copy(ROOT / "examples/transposed_scan.onnx", folder)))
    (scan,) = result.graph.node
    assert helper.get_node_attr_value(scan, "scan_input_axes") == [1]
    assert helper.get_node_attr_value(scan, "scan_output_axes") == [1]
    assert [tensor.name for tensor in helper.get_node_attr_value(scan, "body").initializer] == ["mix", "ceiling"]
    assert not result.graph.initializer
