"""Fused ops in ONNX Runtime, on the inputs where its kernels part from the plain spelling."""

import re

import numpy as np
import onnx
import pytest

from tests.command import ROOT, regraft
from tests.differential.support import check_optimize, count_ops, make_feeds

LOWEST = np.finfo(np.float32).min
CASE = re.compile(r"^=== ([^\n]*)\n(graph\(.*?)^--- expect\n", re.MULTILINE | re.DOTALL)
FUSED = [
    pytest.param(match[2], id=f"{name}: {match[1]}")
    for name in ("activations", "norms", "rotary", "attention")
    for case in re.split(r"(?m)^(?====)", (ROOT / f"tests/golden/{name}.golden").read_text())
    if (match := CASE.match(case))
]


def convert(graph, folder):
    (folder / "model.rgt").write_text(f"opset 24\n{graph}")
    regraft("convert", folder / "model.rgt", folder / "model.onnx")
    return folder / "model.onnx"


def spoilt(feed, name, number):
    array = feed[name].copy()
    array.flat[-1] = number
    return feed | {name: array}


@pytest.mark.parametrize("graph", FUSED)
def test_empty_and_nan_inputs(graph, tmp_path):
    path = convert(graph, tmp_path)
    feeds = list(make_feeds(onnx.load(path)))
    full = max(feeds, key=lambda feed: min(array.size for array in feed.values()))
    feeds += [spoilt(full, name, np.nan) for name, array in full.items() if array.dtype.kind == "f"]
    check_optimize(path, "--passes", "default,group-norms", feeds=feeds)


MASKINGS = {
    "added": "p = Softmax(Add(s, mask))",
    "added and cleared": "w = Softmax(Add(s, mask))  p = Where(IsNaN(w), f32{0}, w)",
    "lowest where hidden": "p = Softmax(Add(s, Where(Less(mask, f32{-1}), f32{-3.4028235e38}, f32{0})))",
    "filled with -1e9": "p = Softmax(Where(Less(mask, f32{-1}), f32{-1e9}, s))",
    "filled with -inf": "p = Softmax(Where(Less(mask, f32{-1}), f32{-inf}, s))",
    "filled, then added": "p = Softmax(Add(Where(bool[3]{1, 1, 0}, s, f32{-3.4028235e38}), mask))",
}


@pytest.mark.parametrize("masking", MASKINGS.values(), ids=MASKINGS)
def test_fully_masked_rows(masking, tmp_path):
    graph = f"""graph(x: f32[B,3,2], mask: f32[B,3,3]) {{
      q, k, v = Split(MatMul(x, f32[2,6]{{1, 0, 2, -1, 1, 3, 0, 1, -1, 1, 2, 0}}), axis=2, num_outputs=3)
      s = MatMul(q, Transpose(k, perm=[0, 2, 1]))
      {masking}
      return MatMul(p, v) as y
    }}"""
    rows = [
        [[LOWEST] * 3, [-np.inf] * 3, [LOWEST, -np.inf, -np.inf]],
        [[0, LOWEST, -np.inf], [np.nan, 0, 0], [np.inf, 0, 0.5]],
    ]
    x = np.random.default_rng(0).standard_normal((2, 3, 2), np.float32)
    feed = {"x": x, "mask": np.array(rows, np.float32)}
    result = check_optimize(convert(graph, tmp_path), feeds=[feed, spoilt(feed, "x", np.nan)])
    assert count_ops(result, "Attention") == 1


@pytest.mark.parametrize(("opset", "fused"), [(24, 1), (25, 0)])
def test_swish_only_where_the_runtime_has_it(opset, fused, tmp_path):
    (tmp_path / "model.rgt").write_text(f"opset {opset}\ngraph(x: f32[N]) {{ return Mul(x, Sigmoid(x)) as y }}")
    regraft("convert", tmp_path / "model.rgt", tmp_path / "model.onnx")
    assert count_ops(check_optimize(tmp_path / "model.onnx"), "Swish") == fused
