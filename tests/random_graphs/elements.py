"""Seeded random models over all element types: arithmetic, comparisons, Casts, reductions and moves."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from tests.builder import BOOL, F32, I64, Operand, Shape
from tests.random_graphs.models import END, Generator

FLOAT_TYPES: list[int] = [F32, TensorProto.FLOAT16, TensorProto.DOUBLE]
NUMBER_TYPES: list[int] = [*FLOAT_TYPES, I64, TensorProto.INT32, TensorProto.INT16, TensorProto.INT8]
NUMBER_TYPES += [TensorProto.UINT64, TensorProto.UINT32, TensorProto.UINT16, TensorProto.UINT8]
# NumPy cannot feed these, so they only stand between two Casts.
INNER_TYPES: list[int] = [TensorProto.BFLOAT16, TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E5M2, TensorProto.STRING]
SPECIAL_FLOATS = [0.0, 0.0, -0.0, 1.0, 1.0, -1.0, 0.5, 2.0, 3.0, math.inf, -math.inf, math.nan]
# What ONNX Runtime has kernels for.
COMPUTED: list[int] = [*FLOAT_TYPES, I64, TensorProto.INT32]


def dtype_of(element: int) -> np.dtype[Any]:
    return onnx.helper.tensor_dtype_to_np_dtype(element)


class ElementGenerator(Generator):
    """All values broadcast against one shape, of rank 3."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.choose = self.random.choice
        self.shape: Shape = tuple(self.random.choices(["a", "b", 1, 2, 3, 3], k=3))
        self.typed: list[tuple[str, int]] = []

    def part_of_shape(self, *, fixed: bool) -> Shape:
        sizes = [1 if self.chance(0.3) or (fixed and isinstance(size, str)) else size for size in self.shape]
        return tuple(sizes[self.random.randint(0, 3) :])

    def constant(self, element: int, shape: Any = None) -> NDArray[Any]:
        dtype = dtype_of(element)
        if shape is None:
            shape = self.part_of_shape(fixed=True) if self.chance(0.4) else ()
        numbers: list[Any] = [False, True]
        if dtype.kind == "f":
            numbers = SPECIAL_FLOATS if self.chance(0.3) else [0.0, 1.0, -1.0, 0.5, 2.0, -1.5, 6.0]
        elif dtype.kind != "b":
            numbers = [0, 1, 1, 2, 3, 7] + [-1, -2] * (dtype.kind == "i")
            numbers += [np.iinfo(dtype).min, np.iinfo(dtype).max] * self.chance(0.15)
        count = math.prod(shape)
        picked = self.random.choices(numbers, k=count) if self.chance() else [self.choose(numbers)] * count
        return np.array(picked, dtype).reshape(shape)

    def other(self, element: int) -> Operand:
        alike = [name for name, kind in self.typed if kind == element]
        return self.choose(alike) if alike and self.chance(0.4) else self.constant(element)

    def either_way(self, op: str, x: str, element: int) -> str:
        operands: list[Operand] = [x, self.other(element)]
        return self.op(op, *(operands if self.chance(0.7) else operands[::-1]))

    def cast(self, x: str, element: int) -> tuple[str, int]:
        target = self.choose([*NUMBER_TYPES, *COMPUTED * 2, BOOL, BOOL])
        if element == F32 and self.chance(0.1):
            return self.op("Cast", self.op("Cast", x, to=self.choose(INNER_TYPES)), to=F32), F32
        return self.op("Cast", x, to=target), target

    def arithmetic(self, x: str, element: int) -> tuple[str, int]:
        if element == BOOL:
            op = self.choose(["And", "Or", "Xor", "Equal", "Not"])
            return self.op(op, x) if op == "Not" else self.either_way(op, x, BOOL), BOOL
        ops = ["Add", "Sub", "Mul", "Div"] * 2 + ["Min", "Max"] * (element in COMPUTED)
        ops += ["Pow", "Sum"] if element in FLOAT_TYPES else ["Mod"]
        return self.either_way(self.choose(ops), x, element), element

    def curve(self, x: str, element: int) -> tuple[str, int] | None:
        if element not in COMPUTED:
            return None
        if self.chance(0.25):
            return self.op("Clip", x, *(self.constant(element, ()) if self.chance(0.8) else "" for _ in "lh")), element
        ops = ["Neg", "Neg", "Abs", "Sign"]
        ops += ["Relu", "Relu", "Floor", "Ceil", "Round", "Reciprocal", "Sqrt", "Exp", "Tanh", "Sigmoid"] * (
            element in FLOAT_TYPES
        )
        return self.op(self.choose(ops), x), element

    def compare(self, x: str, element: int) -> tuple[str, int] | None:
        if element == F32 and self.chance(0.2):
            return self.op(self.choose(["IsNaN", "IsInf"]), x), BOOL
        op = self.choose(["Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"])
        return (self.either_way(op, x, element), BOOL) if element in COMPUTED else None

    def where(self, x: str, element: int) -> tuple[str, int] | None:
        if element == BOOL:
            element = self.choose(COMPUTED)
            return self.op("Where", x, self.other(element), self.other(element)), element
        condition = self.flag if self.chance(0.3) else self.other(BOOL)
        operands: list[Operand] = [x, self.other(element)]
        self.random.shuffle(operands)
        return (self.op("Where", condition, *operands), element) if element in COMPUTED else None

    def widened(self, x: str) -> str:
        return self.op("Expand", x, self.op("Shape", self.typed[0][0]))

    def reduce(self, x: str, element: int) -> tuple[str, int] | None:
        if element not in COMPUTED:
            return None
        axis = self.axis(3)[1]
        match op := self.choose(
            ["ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceProd", "ArgMax", "CumSum"]
        ):
            case "ArgMax":
                return self.op(op, self.widened(x), axis=axis, select_last_index=self.choose([0, 1])), I64
            case "CumSum":
                settings = {"exclusive": self.choose([0, 1]), "reverse": self.choose([0, 1])}
                return self.op(op, self.widened(x), axis, **settings), element
        return self.op(op, self.widened(x), [axis]) if self.chance(0.7) else self.op(op, x, keepdims=0), element

    def move(self, x: str, element: int) -> tuple[str, int]:
        x, axis = self.widened(x), self.axis(3)[1]
        if self.chance():
            return self.op("Gather", x, [self.choose([0, -1])], axis=axis), element
        return self.op("Slice", x, [-1], [-END], [axis], [-1]), element


def element_model(seed: int) -> onnx.ModelProto:
    top = ElementGenerator(seed)
    for shape in (top.shape, top.part_of_shape(fixed=False)):
        element = top.choose([*NUMBER_TYPES, *COMPUTED * 3, BOOL])
        top.typed.append((top.graph.input(shape, element), element))
    steps: list[Callable[[str, int], tuple[str, int] | None]] = [top.compare, top.where, top.reduce, top.move]
    steps += [top.arithmetic] * 5 + [top.cast, top.curve] * 2
    count = top.random.randint(5, 12)
    while len(top.typed) < count:
        if value := top.choose(steps)(*(top.typed[-1] if top.chance(0.8) else top.choose(top.typed))):
            top.typed.append(value)
    for name, element in dict.fromkeys([top.typed[-1], top.choose(top.typed[2:])]):
        top.graph.output(name, None, element)
    return top.graph.model(top.choose([18, 19, 21, 23]))
