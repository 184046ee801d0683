"""Transposes and reshapes in random graphs, in TensorFlow's exports and in quantized models."""

from collections import Counter

import numpy as np
import onnx
import pytest

from tests.builder import Builder
from tests.command import regraft
from tests.differential.support import all_nodes, check_optimize, count_ops, make_feeds, save
from tests.random_graphs.layouts import transposed_model


def test_random_transposes(seed, tmp_path):
    model = transposed_model(seed)
    result = check_optimize(save(model, tmp_path))
    assert len(list(all_nodes(result.graph))) <= len(list(all_nodes(model.graph))) or count_ops(model, "Loop")


class ChannelsLast(Builder):
    """Layers as tf2onnx spells them."""

    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)

    def weights(self, *shape):
        return self.random.uniform(0.1, 0.5, shape).astype(np.float32) * self.random.choice(np.float32([-1, 1]), shape)

    def wrapped(self, op, x, *operands, **attributes):
        first = self.op("Transpose", x, perm=[0, 3, 1, 2])
        return self.op("Transpose", self.op(op, first, *operands, **attributes), perm=[0, 2, 3, 1])

    def conv(self, x, width, out, kernel=1, **attributes):
        weights = self.op("Transpose", self.weights(kernel, kernel, width, out), perm=[3, 2, 0, 1])
        y = self.wrapped("Conv", x, weights, kernel_shape=[kernel] * 2, **attributes)
        return self.op("Add", y, self.weights(out))

    def block(self, x):
        y = self.op("Relu", self.op("Mul", self.conv(x, 16, 16, 3, pads=[1] * 4), self.weights(16)))
        squeezed = self.op("Reshape", self.op("ReduceMean", y, [1, 2], keepdims=0), [-1, 1, 1, 16])
        gate = self.op("Sigmoid", self.conv(self.op("Relu", self.conv(squeezed, 16, 4)), 4, 16))
        return self.op("Add", x, self.conv(self.op("Mul", y, gate), 16, 16))

    def trunk(self):
        padded = self.op("Pad", self.input(("n", 8, 8, 3)), [0, 1, 1, 0, 0, 1, 1, 0])
        return self.block(self.block(self.op("Relu", self.conv(padded, 3, 16, 3))))


def classifier():
    graph = ChannelsLast()
    pooled = graph.op("ReduceMean", graph.trunk(), [1, 2], keepdims=0)
    graph.output(graph.op("Softmax", graph.op("MatMul", pooled, graph.weights(16, 5))), ("n", 5))
    return graph.model()


def segmenter():
    graph = ChannelsLast()
    skip = graph.trunk()
    low = graph.block(graph.wrapped("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2]))
    high = graph.wrapped("Resize", low, "", np.float32([1, 1, 2, 2]), mode="linear")
    left, right = graph.node("Split", [graph.op("Concat", skip, high, axis=-1), [8, 24]], 2, axis=3)
    joined = graph.op("Add", graph.conv(left, 8, 2), graph.conv(right, 24, 2))
    graph.output(graph.op("Relu", graph.conv(joined, 2, 2)), ("n", 8, 8, 2))
    return graph.model()


def audio_encoder():
    graph = ChannelsLast()
    x = graph.input(("n", 12, 4))
    for _ in range(3):
        y = graph.op("Squeeze", graph.wrapped("Conv", graph.op("Unsqueeze", x, [1]), graph.weights(4, 4, 1, 1)), [1])
        x = graph.op("Add", x, graph.op("Relu", graph.op("Add", y, graph.weights(4))))
    graph.output(x, ("n", 12, 4))
    return graph.model()


def as_deployed(path):
    """The ops that are left once ONNX Runtime has fused what it can."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(path.with_suffix(".deployed.onnx"))
    options.log_severity_level = 4
    onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)


@pytest.mark.parametrize(("make", "transposes"), [(classifier, 1), (segmenter, 2), (audio_encoder, 2)])
def test_only_the_interface_stays_channels_last(make, transposes, tmp_path):
    source = save(make(), tmp_path)
    assert count_ops(check_optimize(source), "Transpose") == transposes
    assert as_deployed(tmp_path / "result/model.onnx").total() <= as_deployed(source).total()


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("make", [classifier, segmenter])
def test_quantized_model_stays_in_integers(make, form, tmp_path):
    from onnxruntime import quantization

    model = make()
    feeds = [feed for feed in make_feeds(model) if all(array.size for array in feed.values())]

    class Samples(quantization.CalibrationDataReader):
        rest = iter(feeds)

        def get_next(self):
            return next(self.rest, None)

    source, result = tmp_path / "quantized.onnx", tmp_path / "result/quantized.onnx"
    regraft("optimize", save(model, tmp_path), source, "--passes", "constant-folding")
    types = {"activation_type": quantization.QuantType.QUInt8, "quant_format": quantization.QuantFormat[form]}
    quantization.quantize_static(source, source, Samples(), per_channel=True, **types)
    optimized = check_optimize(source, feeds=feeds)
    assert result.stat().st_size <= source.stat().st_size
    assert form == "QOperator" or count_ops(optimized, "Transpose") <= 2
    before, after = as_deployed(source), as_deployed(result)
    assert all(after[op] >= count for op, count in before.items() if op.startswith("QLinear"))
    assert all(after[op] <= before[op] for op in ("QuantizeLinear", "DequantizeLinear"))
