"""`run` on layers that stay whole when IR is read."""

import numpy as np
import openvino.opset13 as ops

from tests.command import regraft
from tests.differential.support import assert_same
from tests.openvino.support import floats, outputs_of, parameter, save


def test_layers_with_no_twin_run_as_in_openvino(tmp_path):
    x = parameter("x", [2, 4, 6])
    scale = ops.convert(ops.constant(floats(6).astype(np.float16)), np.float32)
    normal = ops.mvn(ops.swish(ops.multiply(x, scale)), ops.constant([2]), True, 1e-5, "inside_sqrt")
    path = save(tmp_path / "model.xml", [ops.scaled_dot_product_attention(normal, x, x)], [x])
    feed = {"x": floats(2, 4, 6)}
    np.savez(tmp_path / "in.npz", **feed)
    regraft("run", path, tmp_path / "in.npz", "-o", tmp_path / "out.npz")
    assert_same(list(np.load(tmp_path / "out.npz").values()), outputs_of(path, [feed])[0])
    regraft("stats", path, tmp_path / "in.npz")


def test_the_layer_that_cannot_run_is_the_one_named(tmp_path):
    x = parameter("x", [1, 4, 2, 2])
    path = save(tmp_path / "model.xml", [ops.grn(ops.swish(x), 1.0)], [x])
    assert "openvino::GRN" in regraft("run", path, status=1).stderr
