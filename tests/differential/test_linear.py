"""Folds and merges of weights, and the fusions that ONNX Runtime makes when it loads the result."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.builder import Builder
from tests.command import regraft
from tests.differential.support import check_optimize, compare_runs, count_ops, save


def number(value):
    return np.array(value, np.float32)


class Net(Builder):
    def __init__(self, seed=0):
        super().__init__()
        self.random = np.random.default_rng(seed)

    def weights(self, *shape):
        return (self.random.standard_normal(shape) / np.sqrt(max(shape))).astype(np.float32)

    def linear(self, x, inputs, outputs):
        return self.op("Add", self.op("MatMul", x, self.weights(inputs, outputs)), self.weights(outputs))

    def conv(self, x, inputs, outputs, kernel=1, **attributes):
        return self.op("Conv", x, self.weights(outputs, inputs, kernel, kernel), self.weights(outputs), **attributes)

    def batch_norm(self, x, channels):
        scale, bias, mean, variance = self.weights(4, channels)
        return self.op("BatchNormalization", x, scale + 1, bias, mean, np.abs(variance) + 1)

    def layer_norm(self, x, width):
        return self.op("LayerNormalization", x, self.weights(width), self.weights(width))

    def attention(self, x, width):
        def heads(perm):
            return self.op(
                "Transpose", self.op("Reshape", self.linear(x, width, width), [0, 0, 2, width // 2]), perm=perm
            )

        scores = self.op("Div", self.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), number(3))
        mixed = self.op("MatMul", self.op("Softmax", scores), heads([0, 2, 1, 3]))
        return self.linear(
            self.op("Reshape", self.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, width]), width, width
        )


def gelu(net, x):
    gate = net.op("Add", net.op("Erf", net.op("Div", x, number(np.sqrt(2)))), number(1))
    return net.op("Mul", net.op("Mul", x, gate), number(0.5))


def encoder(net, width=8):
    x = net.layer_norm(net.input(("batch", "seq", width)), width)
    x = net.layer_norm(net.op("Add", net.attention(x, width), x), width)
    h = net.linear(gelu(net, net.linear(x, width, 16)), 16, width)
    net.output(net.layer_norm(net.op("Add", h, x), width), ("batch", "seq", width))


def decoder(net):
    x = net.input(("batch", "seq", 8))
    mean = net.op("ReduceMean", net.op("Pow", x, number(2)), axes=[-1])
    x = net.op("Mul", net.weights(8), net.op("Div", x, net.op("Sqrt", net.op("Add", mean, number(1e-6)))))
    gate, up = (net.op("MatMul", x, net.weights(8, 16)) for _ in range(2))
    h = net.op("MatMul", net.op("Mul", net.op("Mul", gate, net.op("Sigmoid", gate)), up), net.weights(16, 8))
    scores = net.op("MatMul", net.op("Tanh", h), net.op("Transpose", net.op("Sin", h), perm=[0, 2, 1]))
    net.output(net.op("Mul", scores, number(0.3)), ("batch", "seq", "seq"))


def rotary(net):
    x, cos, sin = net.input(("batch", "seq", 8)), net.input(("seq", 4)), net.input(("seq", 4))

    def heads():
        projected = net.op("MatMul", x, net.weights(8, 8))
        return net.op("Transpose", net.op("Reshape", projected, [0, 0, 2, 4]), perm=[0, 2, 1, 3])

    def rotated(h):
        turned = net.op(
            "Concat", net.op("Neg", net.op("Slice", h, [2], [4], [3])), net.op("Slice", h, [0], [2], [3]), axis=3
        )
        return net.op("Add", net.op("Mul", h, cos), net.op("Mul", turned, sin))

    scores = net.op("MatMul", rotated(heads()), net.op("Transpose", rotated(heads()), perm=[0, 1, 3, 2]))
    net.output(net.op("MatMul", net.op("Softmax", net.op("Mul", scores, number(0.3))), heads()), ("batch", 2, "seq", 4))


def inception(net):
    x = net.op("Div", net.op("Sub", net.input(("batch", 16, "height", "width")), net.weights(16, 1, 1)), number(0.3))
    x = net.op("Relu", net.batch_norm(net.conv(x, 16, 32), 32))
    branches = [net.op("Relu", net.batch_norm(net.conv(x, 32, 16), 16)) for _ in range(2)]
    padded = net.op("Pad", net.op("Concat", *branches, axis=1), [0, 0, 1, 1, 0, 0, 1, 1])
    net.output(net.op("Relu", net.op("Add", net.conv(padded, 32, 32, 3), x)), ("batch", 32, "height", "width"))


def heads(net):
    x = net.input(("batch", 8))
    for activation in ("Relu", "Tanh", "Sigmoid"):
        net.output(net.op(activation, net.linear(x, 8, 4)), ("batch", 4))
    net.output(net.linear(gelu(net, net.op("Sin", x)), 8, 4), ("batch", 4))
    signal = net.input(("batch", 4, "time"))
    for activation in ("Relu", "Tanh", "Sigmoid"):
        net.output(net.op(activation, net.op("Conv", signal, net.weights(4, 4, 1))), ("batch", 4, "time"))


def build(architecture, folder):
    net = Net()
    architecture(net)
    return save(net.model(17), folder)


def ops_as_deployed(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.optimized_model_filepath = str(path.with_suffix(".deployed.onnx"))
    onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return Counter(node.op_type for node in onnx.load(options.optimized_model_filepath).graph.node)


@pytest.mark.parametrize(
    ("architecture", "fused", "unfused"),
    [
        (encoder, {"BiasGelu", "SkipLayerNormalization"}, {"Div", "Mul", "Erf"}),
        (decoder, {"SimplifiedLayerNormalization", "QuickGelu", "FusedMatMul"}, {"Sqrt", "Transpose"}),
        (inception, set(), {"Relu", "Add", "ReorderInput", "ReorderOutput", "BatchNormalization"}),
        (heads, {"FusedGemm", "FusedConv", "Gelu"}, {"Relu", "Tanh", "Sigmoid"}),
    ],
)
def test_the_runtime_fuses_the_result_as_it_does_the_original(architecture, fused, unfused, tmp_path):
    source = build(architecture, tmp_path)
    check_optimize(source)
    before, after = ops_as_deployed(source), ops_as_deployed(tmp_path / "result" / source.name)
    assert all(after[op] >= before[op] > 0 for op in fused), (before, after)
    assert all(after[op] <= before[op] for op in unfused), (before, after)


def test_queries_and_keys_are_projected_scaled_and_rotated_as_one(tmp_path):
    result = check_optimize(build(rotary, tmp_path))
    assert [count_ops(result, op) for op in ("MatMul", "Add")] == [3, 1]
    assert count_ops(result, "Mul") <= 3


@pytest.mark.parametrize("suffix", [".onnx", ".xml"])
def test_large_weights_are_joined_and_scaled_as_they_are_written(suffix, tmp_path):
    source = build(lambda net: encoder(net, width=202), tmp_path)
    result = tmp_path / f"result{suffix}"
    regraft("optimize", source, result)
    feed = {onnx.load(source).graph.input[0].name: Net().weights(2, 3, 202)}
    assert compare_runs(source, result, [feed]) == 1
    if suffix == ".xml":
        assert result.read_text().count('transpose_b="true"') >= 2
    else:
        assert [count_ops(onnx.load(result), op) for op in ("MatMul", "Split")] == [6, 1]


def test_weights_that_two_branches_share_are_not_copied(tmp_path):
    net = Net()
    x, weights = net.input(("batch", 128)), net.value(net.weights(128, 128))
    branches = [Builder(net), Builder(net)]
    for branch, factor in zip(branches, (2, 3), strict=True):
        product = branch.op("MatMul", branch.op("Cos" if factor == 2 else "Sin", x), weights)
        branch.output(branch.op("Mul", product, number(factor)), ("batch", 128))
    condition = net.input((), onnx.TensorProto.BOOL)
    net.output(net.op("If", condition, then_branch=branches[0].graph, else_branch=branches[1].graph), ("batch", 128))
    source = save(net.model(), tmp_path)
    assert check_optimize(source).ByteSize() < 1.1 * source.stat().st_size


def random_step(net, x, earlier):
    """Every value is [batch, 4, 4, 4], so that any axis can be mistaken for the channels."""

    def pick(*choices):
        return choices[net.random.integers(len(choices))]

    def constant():
        shape = pick((), (4,), (4, 1), (4, 1, 1), (1, 4, 1, 1))
        return number(net.random.uniform(0.5, 2, shape) * pick(1, 1, -1))

    def regrouped(axis):
        first, second = net.node("Split", [x, [1, 3]], 2, axis=axis)
        return net.op("Concat", net.op("Mul", second, number(0.7)), first, axis=axis)

    def reshaped():
        flat = net.op("Reshape", x, pick([-1, 16, 4], [-1, 4, 16], [-1, 2, 8, 4]))
        return net.op("Reshape", net.op("Mul", flat, number(1.5)), [-1, 4, 4, 4])

    def arithmetic():
        return net.op(pick("Mul", "Div", "Add", "Sub"), x, constant())

    groups = pick(1, 2, 4)
    return pick(
        *[arithmetic] * 5,
        lambda: net.op("Sub", constant(), x),
        lambda: net.batch_norm(x, 4),
        lambda: net.conv(x, 4 // groups, 4, group=groups),
        lambda: net.conv(x, 4, 4, 3, pads=[1] * 4),
        lambda: net.conv(net.op("Pad", x, [0, 0, 2, 1, 0, 0, 0, 1]), 4, 4, 3),
        lambda: net.op("ConvTranspose", x, net.weights(4, 4 // groups, 1, 1), group=groups),
        lambda: net.linear(x, 4, 4),
        lambda: net.op("MatMul", x, net.weights(4, 4)),
        lambda: net.op(pick("Add", "Sub", "Mul", "MatMul"), x, earlier),
        lambda: net.op(pick("Relu", "LeakyRelu", "Neg"), x),
        lambda: net.op(pick("MaxPool", "AveragePool"), x, kernel_shape=[3, 3], pads=[1] * 4),
        lambda: net.op("Transpose", x, perm=[0, *net.random.permutation([1, 2, 3])]),
        lambda: net.op("Gather", x, [3, 0, 0, 1], axis=pick(1, 2, -1)),
        lambda: net.op("Sum", *[net.linear(x, 4, 4) for _ in range(2)], net.op("MatMul", x, net.weights(4, 4))),
        lambda: regrouped(pick(1, 2, -1)),
        reshaped,
    )()


def test_random_chains_of_scales_and_layers(seed, tmp_path):
    net = Net(seed)
    start = net.input(("batch", 4, 4, 4))
    for _ in range(8):
        values = [start]
        for _ in range(6):
            values.append(random_step(net, values[-1], values[net.random.integers(len(values))]))
        net.output(values[-1], ("batch", 4, 4, 4))
    check_optimize(save(net.model(), tmp_path))
