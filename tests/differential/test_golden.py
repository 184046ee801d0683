"""The golden cases' inputs, under the default passes, with ONNX Runtime as the judge."""

import re

import onnx
import pytest

from tests.command import ROOT, regraft
from tests.differential.support import Failure, check_optimize, make_feeds, run

CASE = re.compile(r"^=== ([^\n]*)\n.*?^(graph\(.*?)(?=^---|^===|\Z)", re.MULTILINE | re.DOTALL)
# Runs that are random or endless cannot be compared.
CASES = [
    pytest.param(graph, id=f"{path.stem}: {title}")
    for path in sorted((ROOT / "tests/golden").glob("*.golden"))
    for title, graph in CASE.findall(path.read_text())
    if not re.search("Random|may train|never ends", title + graph)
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
