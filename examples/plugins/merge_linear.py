"""Rewrites weights with NumPy: regraft optimize in.onnx out.onnx --plugin merge_linear.py"""

import numpy as np
import regraft
from regraft import Value, op


def are_float_matrices(a: Value, b: Value) -> bool:
    return all(w.is_constant and w.rank == 2 and w.dtype == "f32" for w in (a, b))


@regraft.rule(lambda x, a, b: op.MatMul(op.MatMul(x, a), b), where=are_float_matrices)
def merge_linear(x: Value, a: Value, b: Value) -> regraft.Term:
    """Multiplies the weights of two linear layers that have nothing between them."""
    first, second = a.array, b.array
    if first.shape[0] * second.shape[1] > first.size + second.size:
        raise regraft.Decline("the two layers are a low-rank factoring, which is cheaper than their product")
    product = first.astype(np.float64) @ second
    return op.MatMul(x, product.astype(np.float32))
