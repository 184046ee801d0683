"""Each op that can take a time axis, moved before and after a loop, with ONNX Runtime as the judge."""

import itertools

import numpy as np
import onnx
import pytest

from tests.command import regraft
from tests.differential.support import all_nodes, check_optimize

# The op that must leave the loop, the shape of one step x, a result computed from it, and the first opset that has it.
# Each w_A_B is an invariant of shape [A,B].
ROWS = [
    ("Mul", "B,4", "Mul(x, w_4)", 11),
    ("Mul", "B,4", "Mul(x, w_2_1_4)", 11),
    ("Mul", "B,3,4", "Mul(x, w_3_1)", 11),
    ("Mul", "B,4", "Mul(x, ReduceSum(x, keepdims=0))", 11),
    ("Where", "B,4", "Where(Less(x, w_4), x, w_1_4)", 11),
    ("Clip", "B,4", "Clip(x, f32{-0.5}, f32{0.25})", 11),
    ("PRelu", "B,3,4", "PRelu(x, w_3_1)", 11),
    ("QuantizeLinear", "B,2", "Exp(DequantizeLinear(QuantizeLinear(x, f32[2]{0.5, 0.25}), f32{0.5}))", 13),
    ("MatMul", "B,4", "MatMul(x, w_4_3)", 11),
    ("MatMul", "B,4", "MatMul(x, w_4)", 11),
    ("MatMul", "4", "MatMul(w_3_4, x)", 11),
    ("MatMul", "4,1", "MatMul(w_3_4, x)", 11),
    ("MatMul", "4,B", "MatMul(w_3_4, x)", 11),
    ("MatMul", "4,B", "MatMul(w_4, x)", 11),
    ("MatMul", "4", "MatMul(x, x)", 11),
    ("MatMul", "B,3,3", "MatMul(x, x)", 11),
    ("MatMul", "2,1,4", "MatMul(x, w_2_4_3)", 11),
    ("MatMul", "3,4", "MatMul(x, w_2_4_3)", 11),
    ("Gemm", "B,4", "Gemm(x, w_3_4, w_3, transB=1, alpha=0.5, beta=2.0)", 11),
    ("Gemm", "4,B", "Gemm(x, w_4_3, w_1_3, transA=1)", 11),
    ("Gemm", "2,3", "Gemm(w_2_4, w_4_3, x)", 11),
    ("Einsum", "B,4", 'Einsum(x, w_3_4, equation="bi,oi->bo")', 13),
    ("Einsum", "B,4", 'Einsum(x, w_4_3, equation="...i,io")', 13),
    ("Einsum", "2,3,4", 'Einsum(x, x, equation="bik,bjk->bij")', 13),
    ("Conv", "B,2,5", "Conv(x, w_3_2_3, w_3)", 11),
    ("ConvTranspose", "B,2,3", "ConvTranspose(x, w_2_3_2)", 11),
    ("MaxPool", "B,2,4", "MaxPool(x, kernel_shape=[2])", 11),
    ("AveragePool", "1,2,4", "AveragePool(x, kernel_shape=[2])", 11),
    ("GlobalAveragePool", "B,2,3,3", "GlobalAveragePool(x)", 11),
    ("BatchNormalization", "B,2,3", "BatchNormalization(x, w_2, w_2, w_2, f32[2]{1, 2})", 11),
    ("InstanceNormalization", "B,2,5", "InstanceNormalization(x, w_2, w_2)", 11),
    ("LayerNormalization", "B,4", "LayerNormalization(x, w_4, w_4)", 17),
    ("LayerNormalization", "B,2,3", "LayerNormalization(x, w_2_3, axis=1)", 17),
    ("LpNormalization", "B,4", "LpNormalization(x, axis=1)", 11),
    ("Softmax", "B,4", "Softmax(x)", 11),
    ("LogSoftmax", "3,B", "LogSoftmax(x, axis=0)", 13),
    ("ArgMax", "3,B", "Cast(ArgMax(x, keepdims=0), to=f32)", 11),
    ("CumSum", "B,4", "CumSum(x, i64{-1}, reverse=1)", 11),
    ("ReduceMean", "B,4", "Sub(x, ReduceMean(x, [-1]))", 11),
    ("ReduceMax", "2,B,3", "Add(x, ReduceMax(ReduceL2(x, [0], keepdims=0), [1]))", 11),
    ("Trilu", "B,3,3", "Trilu(x, i64{1})", 14),
    ("Gather", "B,4", "Exp(Gather(x, i64[2,2]{3, 0, 1, 1}, axis=1))", 11),
    ("Gather", "2,B", "Exp(Gather(x, i64{1}))", 11),
    ("Gather", "B,4", "Exp(Gather(w_4_3, ArgMax(x, axis=1, keepdims=0)))", 11),
    ("Concat", "2,B", "Concat(x, Exp(x), axis=0)", 11),
    ("Concat", "2,3", "Concat(w_2_1, x, axis=1)", 11),
    ("Slice", "B,4", "Exp(Slice(x, [3], [0], [-1], [-2]))", 11),
    ("Pad", "B,4", 'Exp(Pad(x, [0, 1, 0, 2], mode="reflect"))', 11),
    ("Tile", "B,2", "Exp(Tile(x, [1, 2]))", 11),
    ("Expand", "B,1", "Softmax(Expand(x, [2, 1, 1]))", 11),
    ("Transpose", "B,2,3", "MatMul(Transpose(x, perm=[0, 2, 1]), w_2_4)", 11),
    ("Reshape", "B,6", "Softmax(Reshape(x, [0, 2, 3]))", 11),
    ("Reshape", "B,6", "Softmax(Reshape(x, [-1, 3]))", 11),
    ("Flatten", "B,2,3", "Softmax(Flatten(x))", 11),
]
SIZES = [(3, 2, 3), (1, 1, 1), (0, 2, 0), (3, 0, 3), (0, 0, 0), (4, 3, 2), (2, 2, 5), (2, 2, 0), (2, 2, -1)]


def optimize(graph, opset, tmp_path):
    """Returns the ops that are left in a loop. The sizes T, B and n are 0, 1 and many."""
    text, path = tmp_path / "model.rgt", tmp_path / "model.onnx"
    text.write_text(f"opset {opset}\n{graph}")
    regraft("convert", text, path)
    random = np.random.default_rng(0)
    inputs = onnx.load(path).graph.input

    def value(item, sizes):
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in item.type.tensor_type.shape.dim]
        return np.array(sizes["n"]) if item.name == "n" else random.standard_normal(shape).astype(np.float32)

    feeds = [{item.name: value(item, dict(zip("TBn", sizes, strict=True))) for item in inputs} for sizes in SIZES]
    loops = [node for node in all_nodes(check_optimize(path, feeds=feeds).graph) if node.op_type in ("Loop", "Scan")]
    return {node.op_type for loop in loops for item in loop.attribute for node in all_nodes(item.g)}


def invariants(expression):
    names = sorted({word.strip(",)") for word in expression.replace("(", " ").split() if word.startswith("w_")})
    inputs = "".join(f", {name}: f32[{name[2:].replace('_', ',')}]" for name in names)
    return inputs, "".join(f"invariant {name} -> {name}\n" for name in names)


def with_time(step, axis):
    sizes = step.split(",")
    sizes.insert(axis % (len(sizes) + 1), "T")
    return ",".join(sizes)


def cases(*variants):
    """Old opsets and new take turns."""
    for number, ((op, step, expression, since), variant) in enumerate(itertools.product(ROWS, variants)):
        yield pytest.param(op, step, expression, variant, 21 if number % 4 < 2 else since, id=f"{expression} {variant}")


@pytest.mark.parametrize(("op", "step", "expression", "axis", "opset"), list(cases(0, 1, -1)))
def test_work_on_slices_leaves(op, step, expression, axis, opset, tmp_path):
    inputs, ports = invariants(expression)
    graph = f"""graph(n: i64, xs: f32[{with_time(step, axis)}]{inputs}) {{
      ys = Loop(n) {{
        slice xs -> x, axis={axis}{", reverse" if axis == 1 else ""}
        {ports}
        stack {expression} -> ys
      }}
      return ys
    }}"""
    assert op not in optimize(graph, opset, tmp_path)


@pytest.mark.parametrize(("op", "step", "expression", "count", "opset"), list(cases("n", "i64{40}")))
def test_work_for_stacks_leaves(op, step, expression, count, opset, tmp_path):
    inputs, ports = invariants(expression)
    graph = f"""graph(n: i64, x0: f32[{step}]{inputs}) {{
      _, xs, ys = Loop({count}) {{
        carry x0 -> x
        {ports}
        next x = Cos(x) -> _
        stack x -> xs
        stack Sin({expression}) -> ys
      }}
      return xs, ys
    }}"""
    left = optimize(graph, opset, tmp_path)
    # One small op that may fail is not worth a guard against zero trips.
    assert op not in left or count == "n"
