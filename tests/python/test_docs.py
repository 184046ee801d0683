import re
import shutil

import onnx

from tests.benchmarks.models import transformer
from tests.benchmarks.rules import compare_rules, norms
from tests.command import ROOT


def test_the_snippets_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(transformer(layers=1, width=8, heads=2), "in.onnx")
    shutil.copytree(ROOT / "examples/plugins/rules", "tests")
    names = {"__name__": "snippets"}
    for snippet in re.findall(
        r"^```python\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.DOTALL | re.MULTILINE
    ):
        exec(snippet, names)
    plugins = [names[name] for name in ("double", "project_first", "round_weights", "swish")]
    assert names["regraft"].optimize("in.onnx", plugins=plugins)[1].patches["round-weights"] == 1


def test_the_benchmarks_rules_do_the_same_work(tmp_path):
    onnx.save(norms(100), tmp_path / "in.onnx")
    rows = compare_rules(tmp_path / "in.onnx", tmp_path, "false", runs=1, timeout=120)
    assert [row[-1] for row in rows] == ["80", "80"]
