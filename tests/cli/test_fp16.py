from pathlib import Path

import numpy as np
import onnx
import openvino.opset13 as ops
import pytest
from onnx import numpy_helper

from tests.builder import Builder
from tests.cli.editing import edit, model, results
from tests.command import regraft
from tests.differential.support import all_nodes, count_ops
from tests.openvino.support import floats, parameter, save, weights

W = "f32[2,2]{0.5, -0.25, 0.75, 1.1}"
X = {"x": floats(3, 2)}


def assert_close(path, feed, expected):
    for as_deployed in (False, True):
        for ours, theirs in zip(results(path, feed, as_deployed=as_deployed), expected, strict=True):
            scale = np.abs(theirs).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=5e-3, atol=5e-3 * scale, strict=True)


def halved(text, *feeds, flags=()):
    """Checks both formats against the f32 model. Returns the ops that give f16 in ONNX, and the number of Casts."""
    source = model(text)
    paths = [edit(source, "--fp16", *flags, command="convert", to=name) for name in ("out.onnx", "out.xml")]
    for feed in feeds:
        for path in paths:
            assert_close(path, feed, results(source, feed))
    regraft("diff", paths[0], edit(paths[0], "--fp16", *flags, command="convert", to="again.onnx"))
    lines = regraft("dump", paths[0]).stdout.splitlines()
    ops = [line.split(" = ")[1].split("(")[0] for line in lines if ": f16" in line.split(" = ")[0] and "(" in line]
    return {op for op in ops if op != "Cast"}, count_ops(onnx.load(paths[0]), "Cast")


def test_casts_stand_only_at_the_interface():
    text = f"""graph(x: f32[n,2]) {{
      h = Relu(Add(MatMul(x, {W}), f32[2]{{1, 2}}))
      y = Mul(MatMul(h, {W}), Sigmoid(MatMul(x, {W})))
      return y: f32[n,2] }}"""
    assert halved(text, X) == ({"MatMul", "Add", "Relu", "Mul", "Sigmoid"}, 2)
    assert {tensor.data_type for tensor in onnx.load("out.onnx").graph.initializer} == {onnx.TensorProto.FLOAT16}


def test_ops_between_float_ones_stay_float():
    text = f"graph(x: f32[n,2]) {{ y = Softmax(Neg(Softmax(MatMul(x, {W})))) return y: f32[n,2] }}"
    assert halved(text, X) == ({"MatMul"}, 2)


def test_one_cast_serves_several_results():
    text = f"graph(x: f32[n,2]) {{ h = MatMul(x, {W}) a = Neg(h) b = Abs(h) return a: f32[n,2], b: f32[n,2] }}"
    assert halved(text, X) == ({"MatMul"}, 2)


def test_a_model_without_weights():
    assert halved("graph(x: f32[n,2]) { y = Tanh(x) return y: f32[n,2] }", X) == ({"Tanh"}, 2)


@pytest.mark.parametrize(
    "masked",
    [
        "Add(scores, Mul(Sub(f32{1}, Cast(mask, to=f32)), f32{-3.4e38}))",
        "Where(Cast(mask, to=bool), scores, f32{-3.4e38})",
        "Where(Cast(mask, to=bool), scores, ConstantOfShape(Shape(scores), value=f32[1]{-1e9}))",
    ],
)
def test_masks_keep_their_range(masked):
    text = f"""graph(x: f32[n,2], mask: i64[n,2]) {{
      scores = MatMul(x, {W})
      y = MatMul(Softmax({masked}), {W})
      return y: f32[n,2] }}"""
    assert halved(text, X | {"mask": np.array([[1, 1], [1, 0], [0, 0]])}) == ({"MatMul"}, 5)


@pytest.mark.parametrize(
    "normalized",
    [
        "Div(h, Sqrt(Add(ReduceMean(Pow(h, f32{2}), [1]), f32{1e-12})))",
        "Mul(h, Reciprocal(Sqrt(Add(ReduceMean(Mul(h, h), [1]), f32{1e-12}))))",
        "Div(h, Max(ReduceL2(h, [1]), f32{1e-12}))",
    ],
)
def test_norms_neither_overflow_nor_lose_their_epsilon(normalized):
    text = f"graph(x: f32[n,2]) {{ h = MatMul(x, {W}) y = MatMul({normalized}, {W}) return y: f32[n,2] }}"
    assert halved(text, {"x": np.array([[0, 0], [900, -700]], np.float32)}) == ({"MatMul"}, 4)


def test_a_product_of_wide_values_stays_float_and_its_weights_shrink():
    graph = Builder()
    array = floats(64, 64)
    graph.output(graph.op("MatMul", graph.op("Exp", x := graph.input((1, 64))), array), (1, 64))
    onnx.save(graph.model(), "in.onnx")
    path = edit(Path("in.onnx"), "--fp16")
    assert path.stat().st_size < array.nbytes * 0.6
    assert_close(path, {x: floats(1, 64) + 15}, [np.exp(floats(1, 64) + 15) @ array])


def test_sizes_and_scales_stay_exact():
    text = """graph(x: f32[1,1,n], factor: f32[1]) {
      h = Conv(x, f32[1,1,1]{0.5})
      wide = Resize(h, _, Concat(f32[2]{1, 1}, factor, axis=0))
      length = Cast(Floor(Mul(Cast(Shape(h), to=f32), f32[3]{1, 1, 0.75})), to=i64)
      y = Conv(Slice(wide, [0, 0, 0], length, [0, 1, 2]), f32[1,1,1]{2})
      return y: f32[1,1,m] }"""
    feed = {"x": floats(1, 1, 4099), "factor": np.array([2], np.float32)}
    assert halved(text, feed)[0] == {"Conv", "Resize", "Slice"}


def test_angles_stay_exact():
    text = f"""graph(x: f32[n,2], positions: i64[n,1]) {{
      angles = MatMul(Cast(positions, to=f32), f32[1,2]{{1, 0.1}})
      y = MatMul(Mul(MatMul(x, {W}), Cos(angles)), {W})
      return y: f32[n,2] }}"""
    assert halved(text, X | {"positions": np.array([[1], [4097], [70001]])})[0] == {"MatMul", "Mul"}


def test_quantized_ops_keep_their_form():
    text = f"""graph(x: f32[n,2]) {{
      scale = f32{{0.02}}
      q = DequantizeLinear(QuantizeLinear(x, scale, i8{{0}}), scale, i8{{0}})
      h = MatMul(q, DequantizeLinear(i8[2,2]{{1, 20, -3, 40}}, f32{{0.01}}))
      y = MatMul(Tanh(h), {W})
      return y: f32[n,2] }}"""
    source = model(text)
    path = edit(source, "--fp16")
    assert_close(path, X, results(source, X))
    nodes = onnx.load(path).graph.node
    dequantized = {node.output[0] for node in nodes if node.op_type == "DequantizeLinear"}
    assert any(node.op_type == "MatMul" and set(node.input) == dequantized for node in nodes)
    assert count_ops(onnx.load(path), "Cast") == 2


def test_loops_and_branches_have_no_casts_inside():
    text = f"""graph(x: f32[n,2], h0: f32[2], gain: f32[2], flip: bool) {{
      w = {W}
      h, ys = Loop() {{
        carry h0 -> state
        slice x -> step
        invariant w -> w
        invariant gain -> gain
        invariant flip -> flip
        mixed = If(flip) {{
          invariant w -> w
          invariant state -> state
          invariant gain -> gain
          then {{ return MatMul(state, w) }}
          else {{ return Mul(state, gain) }}
        }}
        new = Tanh(Add(mixed, step))
        next state = new -> h
        stack new -> ys
      }}
      return h: f32[2], ys: f32[n,2] }}"""
    feeds = [X | {"h0": floats(2), "gain": floats(2), "flip": np.array(flip)} for flip in (True, False)]
    assert halved(text, *feeds)[0] >= {"MatMul", "Mul", "Add", "Tanh"}
    graph = onnx.load("out.onnx").graph
    assert [node for node in all_nodes(graph) if node.op_type == "Cast"] == [
        n for n in graph.node if n.op_type == "Cast"
    ]


def test_a_running_sum_stays_float():
    text = f"""graph(x: f32[n,2]) {{
      total = Loop() {{
        carry f32[2]{{0}} -> sum
        slice x -> step
        next sum = Add(sum, MatMul(step, {W})) -> total
      }}
      return total: f32[2] }}"""
    assert halved(text, {"x": np.ones((6000, 2), np.float32)})[0] == {"MatMul"}


def test_onnx_runtime_survives_a_transposed_batch():
    text = f"""graph(x: f32[n,3,2]) {{
      h = MatMul(x, {W})
      y = MatMul(Transpose(Concat(h, h, axis=0), perm=[1, 0, 2]), {W})
      return y: f32[3,m,2] }}"""
    assert "Transpose" not in halved(text, {"x": floats(2, 3, 2)})[0]


def test_weights_that_are_stored_in_f16_lose_their_casts():
    text = "graph(x: f32[n,2]) { y = MatMul(x, Cast(f16[2,2]{1, 2, 3, 4}, to=f32)) return y: f32[n,2] }"
    assert halved(text, X) == ({"MatMul"}, 2)


def test_a_layer_with_no_twin_changes_its_type(folder):
    x = parameter("x", [1, 4, 2])
    lists = [ops.constant(np.array(sizes)) for sizes in ([1, 2, 1], [0, 0, 0], [0, 0, 0])]
    moved = ops.space_to_batch(ops.matmul(x, weights(2, 2), False, False), *lists)
    source = save(folder / "in.xml", [ops.matmul(moved, weights(2, 3), False, False)], [x])
    path = edit(source, "--fp16", to="out.xml")
    assert path.read_text().count('type="Convert"') == 2
    assert_close(path, {"x": floats(1, 4, 2)}, results(source, {"x": floats(1, 4, 2)}))


def test_a_kept_value_stays_float():
    text = f"""graph(x: f32[n,2]) {{
      large = MatMul(x, f32[2,2]{{900, 800, 700, 600}})
      y = MatMul(LayerNormalization(large, f32[2]{{1, 2}}), {W})
      return y: f32[n,2] }}"""
    assert halved(text, {"x": floats(3, 2) * 900}, flags=("--keep", "large")) == ({"MatMul"}, 2)


def test_weights_are_rounded_as_numpy_rounds_them():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[:-1] + halves[1:]) / 2
    values = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [np.inf, np.nan, 1e-40]])
    array = np.concatenate([values, -values]).astype(np.float32)
    graph = Builder()
    graph.output(graph.op("Mul", graph.input(array.shape), array), array.shape)
    onnx.save(graph.model(), "in.onnx")
    (stored,) = onnx.load(edit(Path("in.onnx"), "--fp16")).graph.initializer
    assert numpy_helper.to_array(stored).tobytes() == array.astype(np.float16).tobytes()
