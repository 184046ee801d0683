"""Makes the inputs in examples/openvino with OpenVINO's own API: python -m tests.openvino.examples"""

import os
from pathlib import Path

os.environ["CI"] = "true"  # Keeps OpenVINO from sending telemetry.

import numpy as np
import openvino.opset13 as ops

from tests.command import ROOT
from tests.openvino.support import Loop, Node, Range, parameter, save, weights

FOLDER = ROOT / "examples/openvino"


def swap_batch_and_time(value: Node) -> Node:
    return ops.transpose(value, [1, 0, 2])


def lstm_iterator(path: Path) -> Path:
    """A TensorIterator over an LSTMCell, with Transposes around it and its weights outside."""
    x, h0, c0 = parameter("x", [2, 5, 3]), parameter("h0", [2, 4]), parameter("c0", [2, 4])
    loop = Loop()
    w, r, b = (loop.invariant(weights(*shape)) for shape in ([16, 3], [16, 4], [16]))
    step = ops.reshape(loop.slice(swap_batch_and_time(x), Range()), [2, 3], False)
    (h, next_h), (c, next_c) = loop.carry(h0), loop.carry(c0)
    h_out, c_out = ops.lstm_cell(step, h, c, w, r, b, 4).outputs()
    h_end, c_end, ys = loop.finish([next_h(h_out), next_c(c_out)], [(ops.reshape(h_out, [1, 2, 4], False), Range())])
    return save(path, [swap_batch_and_time(ys), h_end, c_end], [x, h0, c0])


def counted_loop(path: Path) -> Path:
    """A Loop over the first n steps, with Transposes around it and a constant between its other inputs."""
    n, x = parameter("n", [], np.int64), parameter("x", [2, 5, 3])
    s0, floor = parameter("s0", [2, 3]), parameter("floor", [3])
    loop = Loop(n)
    step = ops.squeeze(loop.slice(swap_batch_and_time(x), Range()), [0])
    mix = loop.invariant(weights(3, 3))
    s, next_s = loop.carry(s0)
    peak = ops.maximum(ops.add(ops.matmul(s, mix, False, False), step), loop.invariant(floor))
    s_end, ys = loop.finish([next_s(peak)], [(ops.unsqueeze(peak, [0]), Range())])
    return save(path, [swap_batch_and_time(ys), s_end], [n, x, s0, floor])


if __name__ == "__main__":
    for make in (lstm_iterator, counted_loop):
        make(FOLDER / f"{make.__name__}.xml")
