"""Builds ONNX models in code."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

type Shape = tuple[int | str | None, ...]
# A value's name, or a constant. Python's integers become i64.
type Operand = str | int | list[int] | NDArray[Any]

F32, I64, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL


class Builder:
    """One graph. A body shares its outer graph's supply of names, and may read its values."""

    def __init__(self, outer: "Builder | None" = None, first_number: int = 0) -> None:
        self._numbers: itertools.count[int] = outer._numbers if outer else itertools.count(first_number)
        self.graph = onnx.GraphProto(name=self.new_name("graph"))

    def new_name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"

    def input(self, shape: Shape | None, element: int = F32) -> str:
        name = self.new_name("input")
        self.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def output(self, name: str, shape: Shape | None, element: int = F32) -> None:
        self.graph.output.append(helper.make_tensor_value_info(name, element, shape))

    def value(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = operand if isinstance(operand, np.ndarray) else np.array(operand, np.int64)
        name = self.new_name("constant")
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def node(self, op: str, operands: Sequence[Operand], output_count: int, **attributes: Any) -> list[str]:
        outputs = [self.new_name(op.lower()) for _ in range(output_count)]
        self.graph.node.append(helper.make_node(op, [self.value(item) for item in operands], outputs, **attributes))
        return outputs

    def op(self, op: str, *operands: Operand, **attributes: Any) -> str:
        return self.node(op, operands, 1, **attributes)[0]

    def size(self, value: str, axis: int) -> str:
        """One dimension as a vector, the way exporters spell it."""
        return self.op("Unsqueeze", self.op("Gather", self.op("Shape", value), axis), [0])

    def model(self, opset: int = 18) -> onnx.ModelProto:
        return helper.make_model_gen_version(self.graph, opset_imports=[helper.make_opsetid("", opset)])
