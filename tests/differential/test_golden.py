"""The golden cases' inputs, under the default passes, with ONNX Runtime as the judge."""

import onnx
import pytest

from tests.command import regraft
from tests.differential.support import Failure, check_optimize, make_feeds, run
from tests.goldens import all_goldens

CASES = [
    pytest.param(golden.text, id=golden.name)
    for golden in all_goldens()
    if golden.is_repeatable and golden.path.parent.name != "lowering" and golden.text.startswith("graph")
]


@pytest.mark.parametrize("opset", [11, 21])
@pytest.mark.parametrize("graph", CASES)
def test_golden_input(graph, opset, tmp_path):
    text, path = tmp_path / "model.rgt", tmp_path / "model.onnx"
    text.write_text(f"opset {opset}\n{graph}")
    converted = regraft("convert", text, path, status=None)
    if converted.returncode == 1 and "internal error" not in converted.stderr:
        pytest.skip(converted.stderr)
    assert converted.returncode == 0, converted.stderr
    model = onnx.load(path)
    if not all(item.type.tensor_type.HasField("shape") for item in [*model.graph.input, *model.graph.output]):
        pytest.skip("the checker wants the rank of every input and output")
    outputs = [run(path, feed) for feed in make_feeds(model)]
    if all(isinstance(item, Failure) for item in outputs):
        pytest.skip(outputs[0].message)
    check_optimize(path)
