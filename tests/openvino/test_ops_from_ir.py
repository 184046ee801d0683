"""Layers as ops: each case runs in OpenVINO, and must give the same after a trip to IR and one to ONNX."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import onnx
import openvino as ov
import openvino.opset1 as v1
import openvino.opset4 as v4
import openvino.opset8 as v8
import openvino.opset15 as ops
import pytest
from openvino.utils.node_factory import NodeFactory

from tests.command import regraft
from tests.differential.support import assert_same
from tests.openvino.support import Loop, Node, Range, floats, outputs_of, parameter, save, weights

IMAGE = (2, 4, 6, 4)
PLAIN = ([1, 1], [0, 0], [0, 0], [1, 1])


def layer_counts(path: Path) -> Counter[str]:
    return Counter(layer.attrib["type"] for layer in ElementTree.parse(path).iter("layer"))


def check(folder: Path, build: Callable[[Node], Any], shape: Sequence[int] = IMAGE, batch: int = -1) -> Counter[str]:
    """Returns the layers that `optimize` added, other than constants."""
    x = parameter("x", [batch, *shape[1:]])
    made = build(x)
    outputs = [output for node in (made if isinstance(made, list) else [made]) for output in node.outputs()]
    source = save(folder / "model.xml", outputs, [x])
    feeds = [{"x": floats(*shape)}]
    expected = outputs_of(source, feeds)
    for command in ("convert", "optimize"):
        for suffix in (".xml", ".onnx"):
            regraft(command, source, folder / f"result{suffix}")
            assert_same(outputs_of(folder / f"result{suffix}", feeds), expected)
    onnx.checker.check_model(folder / "result.onnx", full_check=True)
    return layer_counts(folder / "result.xml") - layer_counts(source) - Counter(Const=1000)


def i32(*values: int) -> Node:
    return ops.constant(np.array(values, np.int32))


def f32(value: Any) -> Node:
    return ops.constant(np.array(value, np.float32))


def whole(x: Node) -> Node:
    return ops.convert(ops.floor(x * f32(9)), np.int32)


def half(*shape: int) -> Node:
    """A weight as OpenVINO compresses it."""
    convert = ops.convert(ops.constant(floats(*shape).astype(np.float16)), np.float32)
    convert.get_rt_info()["decompression_0"] = ""
    return convert


def spectrum(x: Node) -> Node:
    return ops.rdft(x, i32(1, 2))


def upsampled(x: Node, sizes: Node = None, **settings: Any) -> Node:
    return ops.convolution_backprop_data(x, weights(4, 2, 3, 3), [2, 2], sizes, **settings)


# These take several ops in ONNX, and stay as they are in IR.
WHOLE: dict[str, Callable[[Node], Any]] = {
    "swish": lambda x: [ops.swish(x), ops.swish(x, f32(0.5))],
    "mvn": lambda x: [ops.mvn(x, i32(2, 3), True, 0.1, mode) for mode in ("inside_sqrt", "outside_sqrt")],
    "old mvn": lambda x: v4.mvn(x, True, True, 0.1),
    "normalize": lambda x: [ops.normalize_l2(x, i32(1), 2.0, mode) for mode in ("add", "max")],
    "attention": lambda x: ops.scaled_dot_product_attention(x, x, x, causal=True),
    "masked attention": lambda x: ops.scaled_dot_product_attention(x, x, x, weights(6, 6), f32(0.3)),
    "floor division": lambda x: ops.divide(whole(x), i32(2, -3, 4, -1)),
    "floor mod": lambda x: ops.floor_mod(x, f32([0.7, -0.7, 2, -2])),
    "round away": lambda x: ops.round(ops.floor(x * f32(4)) / f32(2), "half_away_from_zero"),
    "squared difference": lambda x: ops.squared_difference(x, weights(4)),
    "finite": lambda x: ops.is_finite(f32(1) / ops.relu(x)),
    "select bools": lambda x: ops.select(ops.less(x, f32(0)), ops.less(x, f32(-1)), ops.less(x, f32(1))),
    "fake quantize": lambda x: ops.fake_quantize(x, f32(-1), weights(4, 1, 1) + f32(2), f32(0), f32(3), 16),
    "fake quantize to bytes": lambda x: ops.fake_quantize(x, f32(-2), f32(1.984375), f32(-2), f32(1.984375), 256),
    "fake quantize by data": lambda x: ops.fake_quantize(
        x, f32(-1), ops.reduce_max(x, i32(0, 1, 2, 3)), f32(-1), f32(1), 5
    ),
    "strided slice": lambda x: ops.strided_slice(
        x,
        i32(0, 0, -1, 0, 3),
        i32(0, 0, 0, 0, 0),
        i32(1, 1, 1, 1, -2),
        [0] * 5,
        [0, 0, 0, 0, 1],
        [0, 0, 0, 1, 0],
        [0, 0, 1, 0, 0],
        [0, 1, 0, 0, 0],
    ),
    "batched gather": lambda x: ops.gather(x, ops.constant(np.array([[0, -1, 2], [1, 1, 5]])), 2, 1),
    "scatter": lambda x: ops.scatter_update(x, i32(3, 0), weights(2, 4, 2, 4), 2),
    "symmetric pad": lambda x: ops.pad(x, i32(0, 0, 2, 1), i32(0, 1, 0, 3), "symmetric"),
    "one hot": lambda x: ops.one_hot(whole(x), 5, f32(2), f32(-1), 1),
    "space to batch": lambda x: ops.space_to_batch(x, i32(1, 1, 2, 3), i32(0, 0, 1, 2), i32(0, 0, 1, 0)),
    "batch to space": lambda x: ops.batch_to_space(x, i32(1, 1, 2, 1), i32(0, 0, 1, 0), i32(0, 1, 2, 0)),
    "shuffle": lambda x: ops.shuffle_channels(x, 2, 3),
    "roll": lambda x: ops.roll(x, i32(-1, 8), i32(1, 2)),
    "adaptive pools": lambda x: [ops.adaptive_avg_pool(x, i32(3, 1)), ops.adaptive_avg_pool(x, i32(1, 1))],
    "pool indices": lambda x: ops.max_pool(x, [2, 2], [1, 1], [0, 0], [0, 0], [2, 2], axis=2),
    "linear resize": lambda x: ops.interpolate(x, i32(9, 3), "linear", "sizes", axes=i32(2, 3)),
    "real fourier": lambda x: [spectrum(x), ops.irdft(spectrum(x), i32(1, 2)), ops.idft(spectrum(x), i32(-1, 1))],
    "reverse sequences": lambda x: ops.reverse_sequence(x, i32(6, 1, 3, 2), 1, 2),
    "half weights": lambda x: ops.matmul(x, half(3, 4), False, True) + half(3),
    "half grouped weights": lambda x: ops.group_convolution(x, half(2, 3, 2, 1, 1), *PLAIN),
    "byte weights": lambda x: ops.convolution(
        x,
        (ops.convert(ops.constant(np.arange(8, dtype=np.uint8).reshape(2, 4, 1, 1)), np.float32) - f32(3))
        * half(2, 1, 1, 1),
        *PLAIN,
    ),
}

OTHERS: dict[str, Callable[[Node], Any]] = {
    "slope on the channels": lambda x: ops.prelu(x, weights(4)),
    "integer clamp": lambda x: ops.clamp(whole(x), -2.5, 3.5),
    "remainders": lambda x: [ops.mod(whole(x), i32(-4)), ops.floor_mod(whole(x), i32(-4))],
    "squeeze passes over": lambda x: ops.squeeze(ops.unsqueeze(x, 1), i32(1, 2)),
    "reversing transpose": lambda x: ops.transpose(x, i32()),
    "split the rest": lambda x: ops.variadic_split(x, 2, i32(1, -1, 2)),
    "broadcast on axes": lambda x: x + ops.broadcast(weights(4), i32(4, 6, 4), i32(0), "explicit"),
    "tile": lambda x: [ops.tile(x, i32(2, 1)), ops.tile(x, i32(2, 1, 1, 1, 2))],
    "reverse": lambda x: NodeFactory("opset1").create("Reverse", [x, i32(1, 3)], {"mode": "index"}),
    "shape slices": lambda x: ops.strided_slice(ops.shape_of(x, "i32"), i32(-1), i32(0), i32(1), [0], [0], [0], [1]),
    "range": lambda x: ops.range(f32(0.5), ops.gather(ops.shape_of(x), 0, 0), f32(0.25), "f32"),
    "no axes": lambda x: [ops.reduce_sum(x, i32()) + x, ops.reduce_max(x, 1)],
    "all": lambda x: ops.reduce_logical_and(ops.less(x, f32(1)), i32(3)),
    "top": lambda x: ops.topk(x, 3, 2, "min", "value"),
    "transposed product": lambda x: ops.matmul(x, x, True, False),
    "dilated same": lambda x: ops.convolution(x, weights(2, 4, 2, 2), [2, 1], [5, 5], [5, 5], [3, 1], "same_lower"),
    "valid ignores pads": lambda x: ops.convolution(x, weights(2, 4, 2, 2), [1, 1], [5, 5], [5, 5], [1, 1], "valid"),
    "upsample same": lambda x: upsampled(x, auto_pad="same_upper"),
    "upsample to upper": lambda x: upsampled(x, i32(12, 8), auto_pad="same_upper"),
    "upsample to lower": lambda x: upsampled(x, i32(12, 8), auto_pad="same_lower"),
    "upsample to pads": lambda x: upsampled(x, i32(12, 9), pads_begin=[1, 0], pads_end=[0, 0]),
    "pools round up": lambda x: [
        v8.max_pool(x, [2, 2], [1, 1], [0, 0], [0, 0], [3, 3], "ceil"),
        v1.avg_pool(x, [2, 2], [1, 0], [1, 0], [3, 3], False, "ceil"),
    ],
    "old resize": lambda x: NodeFactory("opset4").create(
        "Interpolate",
        [x, i32(12, 6), f32([2, 1.5]), i32(2, 3)],
        {
            "mode": "nearest",
            "shape_calculation_mode": "scales",
            "coordinate_transformation_mode": "asymmetric",
            "nearest_mode": "simple",
            "pads_begin": [0] * 4,
            "pads_end": [0] * 4,
        },
    ),
}


@pytest.mark.parametrize("name", WHOLE)
def test_layer_stays_whole(name: str, tmp_path: Path) -> None:
    assert not check(tmp_path, WHOLE[name])


@pytest.mark.parametrize("name", OTHERS)
def test_layer(name: str, tmp_path: Path) -> None:
    check(tmp_path, OTHERS[name])


@pytest.mark.parametrize(
    "build",
    [
        lambda x: ops.lrn(x, i32(1), 0.3, 0.6, 1.5, 3),
        lambda x: ops.range(f32(0.5), ops.reduce_max(x, i32(0, 1, 2, 3)) + f32(5), f32(1.5), "i32"),
    ],
    ids=["fractional bias", "range from floats"],
)
def test_layer_keeps_its_quirk(build: Callable[[Node], Any], tmp_path: Path) -> None:
    x = parameter("x", IMAGE)
    source = save(tmp_path / "model.xml", [build(x)], [x])
    regraft("optimize", source, tmp_path / "result.xml")
    feeds = [{"x": floats(*IMAGE)}]
    assert_same(outputs_of(tmp_path / "result.xml", feeds), outputs_of(source, feeds))


def test_short_time_fourier(tmp_path: Path) -> None:
    check(tmp_path, lambda x: ops.stft(x, weights(5), 8, 3, True), (2, 20))


@pytest.mark.parametrize("make", [weights, half])
@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
@pytest.mark.parametrize("kind", ["lstm", "gru", "late gru", "rnn"])
def test_sequences(kind: str, direction: str, make: Callable[..., Node], tmp_path: Path) -> None:
    count, gates = 1 + (direction == "bidirectional"), {"lstm": 4, "rnn": 1}.get(kind, 3)
    states = [weights(2, count, 3)] * (1 + (kind == "lstm"))
    rest = [make(count, 3 * gates, 4), make(count, 3 * gates, 3), make(count, 3 * (gates + (kind == "late gru")))]
    settings = {"linear_before_reset": True} if kind == "late gru" else {}
    layer = getattr(ops, kind.split()[-1] + "_sequence")
    added = check(tmp_path, lambda x: layer(x, *states, i32(5, 2), *rest, 3, direction, **settings), (2, 5, 4), batch=2)
    assert not added


@pytest.mark.parametrize(("kind", "gates", "biases"), [("lstm", 4, 4), ("gru", 3, 3), ("gru", 3, 4), ("rnn", 1, 1)])
def test_cells(kind: str, gates: int, biases: int, tmp_path: Path) -> None:
    operands = [
        *[weights(2, 3)] * (1 + (kind == "lstm")),
        weights(3 * gates, 4),
        weights(3 * gates, 3),
        weights(3 * biases),
    ]
    settings: dict[str, Any] = {"linear_before_reset": biases == 4} if kind == "gru" else {}
    settings |= {"activations": ["relu"], "activations_alpha": [], "activations_beta": []} if kind == "rnn" else {}
    assert not check(tmp_path, lambda x: getattr(ops, kind + "_cell")(x, *operands, 3, **settings), (2, 4), batch=2)


def test_clipped_sequence(tmp_path: Path) -> None:
    operands = [weights(2, 1, 3), weights(2, 1, 3), i32(5, 5), weights(1, 12, 4), weights(1, 12, 3), weights(1, 12)]
    assert not check(tmp_path, lambda x: ops.lstm_sequence(x, *operands, 3, "forward", clip=0.4), (2, 5, 4), batch=2)


def test_half_weights_stay_half(tmp_path: Path) -> None:
    x = parameter("x", [-1, 256])
    source = tmp_path / "model.xml"
    ov.save_model(ov.Model([ops.matmul(x, weights(128, 256), False, True)], [x]), source, compress_to_fp16=True)
    regraft("optimize", source, tmp_path / "result.xml")
    regraft("optimize", source, tmp_path / "result.onnx")
    assert 'name="decompression"' in (tmp_path / "result.xml").read_text()
    assert (tmp_path / "result.bin").read_bytes() == source.with_suffix(".bin").read_bytes()
    assert [tensor.data_type for tensor in onnx.load(tmp_path / "result.onnx").graph.initializer] == [
        onnx.TensorProto.FLOAT16
    ]


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_raised_cell_keeps_half_weights(kind: str, tmp_path: Path) -> None:
    x, h0 = parameter("x", [2, 5, 4]), parameter("h0", [2, 3])
    loop, rows = Loop(), 12 if kind == "lstm" else 9
    step, carries = ops.squeeze(loop.slice(x, Range(1)), 1), [loop.carry(h0) for _ in range(1 + (kind == "lstm"))]
    cell = getattr(ops, kind + "_cell")(step, *(c[0] for c in carries), half(rows, 4), half(rows, 3), half(rows), 3)
    finals = loop.finish([feed_back(state) for (_, feed_back), state in zip(carries, cell.outputs(), strict=True)])
    source = save(tmp_path / "model.xml", finals, [x, h0])
    regraft("optimize", source, tmp_path / "result.xml")
    feeds = [{"x": floats(2, 5, 4), "h0": floats(2, 3)}]
    assert_same(outputs_of(tmp_path / "result.xml", feeds), outputs_of(source, feeds))
    counts = layer_counts(tmp_path / "result.xml")
    assert (counts[kind.upper() + "Sequence"], counts["Convert"], counts["Gather"], counts["Add"]) == (1, 3, 0, 0)


def test_state_becomes_an_input_and_an_output(tmp_path: Path) -> None:
    x = parameter("x", [1, 3])
    total = ops.read_value(f32([[1, 2, 3]]), "sum", np.float32, [1, 3]) + x
    source = save(tmp_path / "model.xml", [ops.tanh(total)], [x], [ops.assign(total, "sum")])
    feeds = [{"x": floats(1, 3) * step} for step in (1, 2, 3)]
    expected = outputs_of(source, feeds)
    regraft("optimize", source, tmp_path / "result.xml")
    assert_same(outputs_of(tmp_path / "result.xml", feeds), expected)

    regraft("optimize", source, tmp_path / "result.onnx")
    assert [output.name for output in onnx.load(tmp_path / "result.onnx").graph.output] == ["y0", "sum_out"]
    state: dict[str, Any] = {}
    for feed, wanted in zip(feeds, expected, strict=True):
        [[y, state["sum_in"]]] = outputs_of(tmp_path / "result.onnx", [feed | state])
        assert_same([y], wanted)


def test_one_message_lists_all_that_is_refused(tmp_path: Path) -> None:
    x = parameter("x", IMAGE)
    layers = [ops.grn(x, 0.1, name="first"), ops.grn(x, 0.2), ops.space_to_depth(x, "depth_first", 2, name="blocks")]
    source = save(tmp_path / "model.xml", layers, [x])
    message = regraft("convert", source, tmp_path / "result.onnx", status=1).stderr
    assert "openvino::GRN (2 nodes), such as openvino::GRN '" in message
    assert "openvino::SpaceToDepth (1 node)" in message
    assert "its mode is depth_first" in message
    regraft("optimize", source, tmp_path / "result.xml")
    assert layer_counts(tmp_path / "result.xml") == layer_counts(source)
