"""Whether two runs agree."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from tests.differential.support import Failure, Outputs, all_nodes
from tests.random_graphs import graphs

# Relative to the largest element, by the narrowest type that a model has.
TOLERANCES: dict[int, float] = {TensorProto.FLOAT: 1e-4, TensorProto.FLOAT16: 1e-2, TensorProto.BFLOAT16: 5e-2}


def is_finite(values: Iterable[Any]) -> bool:
    return all(np.isfinite(item).all() for item in values if isinstance(item, np.ndarray) and item.dtype.kind == "f")


class Comparison:
    def __init__(self, model: onnx.ModelProto) -> None:
        nodes = list(all_nodes(model.graph))
        elements = {item.type.tensor_type.elem_type for item in model.graph.input}
        elements |= {tensor.data_type for tensor in graphs.all_tensors(model.graph)}
        elements |= {attribute.i for node in nodes for attribute in node.attribute if attribute.name == "to"}
        self.tolerance = max(TOLERANCES[element] for element in TOLERANCES.keys() & {*elements, TensorProto.FLOAT})
        # A stack of zero trips has no specified shape.
        self._may_stack_nothing = any(node.op_type in ("Loop", "Scan") for node in nodes)

    def difference(self, actual: Outputs | Any, expected: Outputs | Any) -> str | None:
        if isinstance(actual, Failure) or isinstance(expected, Failure):
            return actual.message if isinstance(actual, Failure) else "it does not fail"
        if isinstance(expected, list) and isinstance(actual, list) and len(actual) == len(expected):
            found = ((k, self.difference(*pair)) for k, pair in enumerate(zip(actual, expected, strict=True)))
            return next((f"output {k}: {text}" for k, text in found if text), None)
        if not isinstance(expected, np.ndarray) or not isinstance(actual, np.ndarray):
            return None if actual is expected else f"{actual!r} for {expected!r}"
        if self._may_stack_nothing and actual.size == expected.size == 0:
            return None
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return f"{actual.dtype}{list(actual.shape)} for {expected.dtype}{list(expected.shape)}"
        wrong = self.wrong_elements(actual, expected)
        if not wrong.any():
            return None
        return f"{actual[wrong][:4]} for {expected[wrong][:4]}, in {wrong.sum()} of {wrong.size} elements"

    def wrong_elements(self, actual: Any, expected: Any) -> Any:
        wrong = np.asarray(actual != expected)
        if expected.dtype.kind != "f" or not wrong.any():
            return wrong
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        with np.errstate(all="ignore"):
            is_close = np.abs(actual - expected) <= self.tolerance * scale
        return np.asarray(wrong & ~is_close & ~(np.isnan(actual) & np.isnan(expected)))
