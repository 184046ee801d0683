"""Models with random weights, spelt the way exporters leave them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from tests.builder import Builder
from tests.differential.support import all_nodes


def count_nodes(path: Path) -> int:
    return sum(node.op_type != "Constant" for node in all_nodes(onnx.load(path, load_external_data=False).graph))


class Network(Builder):
    def __init__(self, outer: Builder | None = None) -> None:
        super().__init__(outer)
        self._random = np.random.default_rng(0)

    def weights(self, *shape: int) -> NDArray[np.float32]:
        return self._random.standard_normal(shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)

    def linear(self, x: str, width: int, out_width: int) -> str:
        product = self.op("MatMul", x, self.op("Transpose", self.weights(out_width, width), perm=[1, 0]))
        return self.op("Add", product, self.weights(out_width))

    def convolution(self, x: str, channels: int, out_channels: int, stride: int = 1) -> str:
        x = self.op("Conv", x, self.weights(out_channels, channels, 3, 3), pads=[1] * 4, strides=[stride] * 2)
        scale, bias, mean, deviation = self.weights(4, out_channels)
        return self.op("BatchNormalization", x, scale + 1, bias, mean, deviation**2 + 1)

    def view(self, x: str, like: str, *sizes: int) -> str:
        return self.op("Reshape", x, self.op("Concat", self.size(like, 0), self.size(like, 1), list(sizes), axis=0))

    def attention(self, x: str, width: int, heads: int) -> str:
        query, key, value = (
            self.op("Transpose", self.view(self.linear(x, width, width), x, heads, width // heads), perm=[0, 2, 1, 3])
            for _ in range(3)
        )
        scale = self.op("Sqrt", self.op("Cast", self.size(query, 3), to=onnx.TensorProto.FLOAT))
        scores = self.op("Div", self.op("MatMul", query, self.op("Transpose", key, perm=[0, 1, 3, 2])), scale)
        mixed = self.op("Transpose", self.op("MatMul", self.op("Softmax", scores), value), perm=[0, 2, 1, 3])
        return self.linear(self.view(mixed, x, width), width, width)

    def residual(self, x: str, change: str, width: int) -> str:
        return self.op("LayerNormalization", self.op("Add", x, change), self.weights(width), self.weights(width))


def loop(width: int = 64) -> onnx.ModelProto:
    net = Network()
    body = Network(net)
    state, step = body.input(("batch", width)), body.input(("batch", 2 * width))
    state = body.op("Tanh", body.op("Add", body.linear(step, 2 * width, width), body.linear(state, width, width)))
    body.output(state, ("batch", width))
    body.output(body.op("Identity", state), ("batch", width))
    steps = net.op("Transpose", net.input(("batch", "steps", 2 * width)), perm=[1, 0, 2])
    _, states = net.node("Scan", [net.input(("batch", width)), steps], 2, body=body.graph, num_scan_inputs=1)
    net.output(net.op("Transpose", states, perm=[1, 0, 2]), ("batch", "steps", width))
    return net.model()


def cnn() -> onnx.ModelProto:
    net = Network()
    x, channels = net.input(("batch", 3, 224, 224)), 3
    for width in (64, 128, 256, 512):
        x, channels = net.op("Relu", net.convolution(x, channels, width, stride=2)), width
        for _ in range(2):
            inner = net.op("Relu", net.convolution(x, width, width))
            x = net.op("Relu", net.op("Add", x, net.convolution(inner, width, width)))
    pooled = net.op("Flatten", net.op("GlobalAveragePool", x))
    net.output(net.linear(pooled, channels, 1000), ("batch", 1000))
    return net.model()


def transformer(layers: int = 8, width: int = 512, heads: int = 8) -> onnx.ModelProto:
    net = Network()
    x = net.input(("batch", "tokens", width))
    for _ in range(layers):
        x = net.residual(x, net.attention(x, width, heads), width)
        x = net.residual(x, net.linear(net.op("Relu", net.linear(x, width, 4 * width)), 4 * width, width), width)
    net.output(x, ("batch", "tokens", width))
    return net.model()


MODELS: dict[str, Callable[[], onnx.ModelProto]] = {
    "loop": loop,
    "cnn": cnn,
    "transformer": transformer,
    "deep": lambda: transformer(layers=150, width=16, heads=2),
}
