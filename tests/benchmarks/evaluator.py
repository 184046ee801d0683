"""Times the evaluator beside ONNX Runtime, both on one thread: python -m tests.benchmarks.evaluator [MODEL...]"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import regraft

from tests.benchmarks.latency import make_feed, open_session
from tests.benchmarks.loops import LOOPS
from tests.benchmarks.models import MODELS, Network
from tests.differential.support import Feed


def mobile() -> onnx.ModelProto:
    """Inverted residual blocks, where depthwise convolutions and activations outweigh the products."""
    net = Network()
    x, channels = net.convolution(net.input(("batch", 3, 224, 224)), 3, 16, stride=2), 16
    for width, size, stride in [(24, 3, 2), (24, 3, 1), (40, 5, 2), (40, 5, 1), (80, 3, 2), (112, 5, 1), (160, 5, 2)]:
        wide = 4 * channels
        x = net.op("HardSwish", net.op("Conv", x, net.weights(wide, channels, 1, 1), net.weights(wide)))
        x = net.op("Conv", x, net.weights(wide, 1, size, size), group=wide, pads=[size // 2] * 4, strides=[stride] * 2)
        gate = net.op("Sigmoid", net.op("Conv", net.op("GlobalAveragePool", x), net.weights(wide, wide, 1, 1)))
        x, channels = net.op("Conv", net.op("Mul", x, gate), net.weights(width, wide, 1, 1)), width
    net.output(x, None)
    return net.model()


def unet() -> onnx.ModelProto:
    net = Network()
    x, channels, skips = net.input(("batch", 3, 128, 128)), 3, []
    for width in (16, 32, 64):
        skips.append((net.op("LeakyRelu", net.convolution(x, channels, width)), width))
        x, channels = net.op("MaxPool", skips[-1][0], kernel_shape=[2, 2], strides=[2, 2]), width
    for skip, width in reversed(skips):
        learnt = net.op("ConvTranspose", x, net.weights(channels, width, 4, 4), pads=[1] * 4, strides=[2, 2])
        resized = net.op("Resize", x, "", np.array([1, 1, 2, 2], np.float32), mode="linear")
        x = net.convolution(net.op("Concat", skip, learnt, resized, axis=1), 2 * width + channels, width)
        x, channels = net.op("InstanceNormalization", x, net.weights(width), net.weights(width)), width
    net.output(net.op("Softmax", x, axis=1), None)
    return net.model()


def recurrent(width: int = 128) -> onnx.ModelProto:
    net = Network()
    x = net.op("Transpose", net.input(("batch", "steps", width)), perm=[1, 0, 2])
    for op, gates in (("LSTM", 4), ("GRU", 3)):
        weights = net.weights(2, gates * width, width) * np.float32(width**0.5)
        x = net.op("Squeeze", net.op(op, x, weights[:1], weights[1:], hidden_size=width), [1])
    net.output(x, None)
    return net.model()


def quantized(width: int = 384) -> onnx.ModelProto:
    net = Network()
    x = net.input(("batch", "tokens", width))
    for depth, out_width in [(width, 4 * width), (4 * width, width)] * 3:
        levels, scale, zero_point = net.node("DynamicQuantizeLinear", [net.op("Erf", x)], 3)
        weights = np.random.default_rng(depth).integers(-63, 64, (depth, out_width), np.int8)
        sums = net.op("Cast", net.op("MatMulInteger", levels, weights, zero_point), to=onnx.TensorProto.FLOAT)
        x = net.op("Mul", sums, net.op("Mul", scale, np.array(1e-3, np.float32)))
    net.output(x, None)
    return net.model()


GENERATED = MODELS | LOOPS | {"mobile": mobile, "unet": unet, "recurrent": recurrent, "quantized": quantized}


def least_seconds(action: Callable[[], object], runs: int) -> float:
    """Of processor time, which other programs disturb the least."""

    def seconds() -> float:
        start = time.process_time()
        action()
        return time.process_time() - start

    return min(seconds() for _ in range(runs))


def worst_error(actual: list[Any], expected: list[Any]) -> float:
    """Relative to each output's largest magnitude."""
    pairs = [(np.asarray(a, np.float64), np.asarray(e, np.float64)) for a, e in zip(actual, expected, strict=True)]
    return max(float(np.abs(a - e).max(initial=0) / np.abs(e).max(initial=1e-30)) for a, e in pairs)


def measure(path: Path, feed: Feed, runs: int) -> list[str]:
    """ONNX Runtime has optimized the model and packed its weights beforehand. regraft reads them on each run."""
    session, model = open_session(path), regraft.load(path)
    error = worst_error(list(regraft.run(model, feed, threads=1).values()), session.run(None, feed))
    theirs = least_seconds(lambda: session.run(None, feed), runs)
    ours = least_seconds(lambda: regraft.run(model, feed, threads=1), runs)
    return [f"{theirs * 1e3:.2f}", f"{ours * 1e3:.2f}", f"{ours / theirs:.1f}x", f"{error:.0e}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(GENERATED), help=f"{', '.join(GENERATED)}, or .onnx files")
    parser.add_argument("--runs", type=int, default=5, help="timed runs of each model (default: 5)")
    arguments = parser.parse_args()
    print("| model | ONNX Runtime, ms | regraft, ms | ratio | worst error |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            path = Path(folder, f"{name}.onnx") if name in GENERATED else Path(name)
            if name in GENERATED:
                onnx.save(GENERATED[name](), path)
            print(f"| {' | '.join([path.stem, *measure(path, make_feed(path), arguments.runs)])} |", flush=True)


if __name__ == "__main__":
    main()
