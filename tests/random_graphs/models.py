"""Seeded random models, rich in what the passes look for and in near misses of it."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from tests.builder import BOOL, F32, I64, Builder, Operand, Shape

MAX_RANK = 5
MAX_DEPTH = 2
SIZES: Shape = ("a", "b", 1, 2, 3, 4)
END = 2**63 - 1
# The width of a layer that is worth skipping.
WIDE = 1024


@dataclass(frozen=True)
class Value:
    """An f32 tensor. Equal names of dimensions mean equal sizes."""

    name: str
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def spliced(self, start: int, stop: int, *sizes: int | str | None) -> Shape:
        return (*self.shape[:start], *sizes, *self.shape[stop:])


class Generator:
    """Grows one graph. Each step derives a value from `x`, or returns None if `x` does not suit it."""

    def __init__(self, seed: int, outer: "Generator | None" = None, graph: Builder | None = None) -> None:
        self.random = random.Random(seed)
        self.graph: Builder = graph or Builder(outer.graph if outer else None)
        self.op = self.graph.op
        self.depth: int = outer.depth + 1 if outer else 0
        self.values: list[Value] = list(outer.values) if outer else []
        # Each is an i64[1].
        self.integers: list[str] = list(outer.integers) if outer else [self.graph.input((1,), I64)]
        self.flag: str = outer.flag if outer else self.graph.input((), BOOL)

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def weights(self, *shape: int, low: float = -1) -> NDArray[np.float32]:
        numbers = [self.random.uniform(low, 1) for _ in range(math.prod(shape))]
        return np.array(numbers, np.float32).reshape(shape)

    def axis(self, rank: int) -> tuple[int, int]:
        """An axis, and a spelling of it that may count from the end."""
        axis = self.random.randrange(rank)
        return axis, axis - rank * self.chance(0.3)

    def new_size(self) -> str:
        return self.graph.new_name("size")

    def pick(self) -> Value:
        return self.values[-1] if self.chance(0.7) else self.random.choice(self.values)

    def add_input(self, shape: Shape, *, declared: bool = True) -> Value:
        self.values.append(Value(self.graph.input(shape if declared else None), shape))
        return self.values[-1]

    def integer(self, depth: int = 2) -> Operand:
        if depth == 0 or self.chance(0.3):
            x = self.random.choice(self.values)
            if x.rank and self.chance(0.6):
                return self.graph.size(x.name, self.axis(x.rank)[1])
            return self.random.choice(self.integers) if self.chance(0.4) else [self.random.randint(-2, 3)]
        a, b = self.integer(depth - 1), self.integer(depth - 1)
        match op := self.random.choice(
            ["Add", "Sub", "Mul", "Min", "Max", "Div", "Mod", "Neg", "Abs", "Where", "Cast"]
        ):
            case "Div" | "Mod":
                return self.op(op, a, [self.random.choice([-2, 1, 2, 3])])
            case "Neg" | "Abs":
                return self.op(op, a)
            case "Where":
                return self.op(op, self.comparison(), a, b)
            case "Cast":
                narrow = self.random.choice([onnx.TensorProto.INT32, onnx.TensorProto.UINT8, BOOL, F32])
                return self.op(op, self.op(op, a, to=narrow), to=I64)
        return self.op(op, a, b)

    def comparison(self) -> str:
        op = self.random.choice(["Equal", "Less", "Greater", "LessOrEqual"])
        return self.op(op, self.integer(1), self.integer(0))

    def unary(self, x: Value) -> Value:
        op = self.random.choice(["Neg", "Tanh", "Relu", "Abs", "Identity", "Dropout", "Cast"])
        if op == "Cast":
            return Value(self.op(op, self.op(op, x.name, to=onnx.TensorProto.DOUBLE), to=F32), x.shape)
        return Value(self.op(op, x.name), x.shape)

    def with_constant(self, x: Value) -> Value:
        sizes = [size if isinstance(size, int) and self.chance() else 1 for size in (1, *x.shape)]
        sizes = sizes[self.random.randint(x.rank == MAX_RANK or self.chance(0.8), len(sizes)) :]
        op = self.random.choice(["Add", "Sub", "Mul", "Div"])
        constant = (
            np.full(sizes, op in ("Mul", "Div"), np.float32) if self.chance(0.3) else self.weights(*sizes, low=0.5)
        )
        operands: list[Operand] = [constant, x.name] if op != "Div" and self.chance(0.3) else [x.name, constant]
        return Value(self.op(op, *operands), (1,) * (len(sizes) - x.rank) + x.shape)

    def binary(self, x: Value) -> Value:
        def fits(y: Value) -> bool:
            return y.rank <= x.rank and all(b in (1, a) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))

        other = self.random.choice([y for y in self.values if fits(y)])
        return Value(self.op(self.random.choice(["Add", "Sub", "Max"]), x.name, other.name), x.shape)

    def transpose(self, x: Value) -> Value | None:
        perm = self.random.sample(range(x.rank), x.rank)
        return Value(self.op("Transpose", x.name, perm=perm), tuple(x.shape[k] for k in perm)) if perm else None

    def unsqueeze(self, x: Value) -> Value | None:
        axis, spelt = self.axis(x.rank + 1)
        return Value(self.op("Unsqueeze", x.name, [spelt]), x.spliced(axis, axis, 1)) if x.rank < MAX_RANK else None

    def along_axis(self, x: Value) -> Value | None:
        if x.rank == 0:
            return None
        axis, spelt = self.axis(x.rank)
        resized, dropped = x.spliced(axis, axis + 1, self.new_size()), x.spliced(axis, axis + 1)
        match self.random.choice(["Slice", "Slice", "Concat", "Pad", "ReduceSum", "Softmax"]):
            case "Slice":
                start = self.integer(1) if self.chance(0.4) else [self.random.choice([0, 0, 1, -1])]
                end = self.integer(1) if self.chance() else [self.random.choice([END, -END, 2])]
                step = self.random.choice([1, 1, 1, 2, -1])
                return Value(self.op("Slice", x.name, start, end, [spelt], [step]), resized)
            case "Concat":
                return Value(self.op("Concat", *[x.name] * self.random.randint(1, 2), axis=spelt), resized)
            case "Pad":
                pads = [self.random.randint(0, 1) * (k % x.rank == axis) for k in range(2 * x.rank)]
                return Value(self.op("Pad", x.name, pads), resized)
            case "Softmax":
                return Value(self.op("Softmax", x.name, axis=spelt), x.shape)
        if x.shape[axis] == 1:
            return Value(self.op("Squeeze", x.name, [spelt]), dropped)
        return Value(self.op("ReduceSum", x.name, [axis]), x.spliced(axis, axis + 1, 1))

    def reshape(self, x: Value) -> Value | None:
        """Merges up to two neighbouring axes, with the target spelt in any of the usual ways."""
        if x.rank == 0:
            return None
        start = self.random.randrange(x.rank)
        stop = min(x.rank, start + self.random.randint(1, 2))
        sizes = [self.graph.size(x.name, k) for k in range(x.rank)]
        merged = self.op("Mul", *sizes[start:stop]) if stop - start == 2 else sizes[start]
        leading: list[Operand] = [[0] if self.chance(0.3) else size for size in sizes[:start]]
        target = self.op("Concat", *leading, [-1] if self.chance(0.3) else merged, *sizes[stop:], axis=0)
        group = x.shape[start:stop]
        fixed = [size for size in group if isinstance(size, int)]
        size = math.prod(fixed) if len(fixed) == len(group) else self.new_size()
        return Value(self.op("Reshape", x.name, target), x.spliced(start, stop, size))

    def expand(self, x: Value) -> Value | None:
        if x.rank == MAX_RANK or self.chance():
            ones = self.op(
                "ConstantOfShape", self.op("Shape", x.name), value=onnx.helper.make_tensor("", F32, [1], [1])
            )
            return Value(self.op("Mul", x.name, ones), x.shape)
        length = self.op("Min", self.op("Abs", self.integer(1)), [3])
        target = self.op("Concat", length, [1] * x.rank if self.chance() else self.op("Shape", x.name), axis=0)
        return Value(self.op("Expand", x.name, target), (self.new_size(), *x.shape))

    def linear(self, x: Value) -> Value | None:
        if x.rank == 0 or not isinstance(width := x.shape[-1], int):
            return None
        if x.rank == 2 and self.chance():
            name = self.op("Gemm", x.name, self.weights(3, width), self.weights(3), transB=1, alpha=0.5, beta=2.0)
        else:
            product = self.op("MatMul", x.name, self.op("Transpose", self.weights(3, width)))
            name = self.op("Add", product, self.weights(self.random.choice([1, 3])))
        return self.normalize(Value(name, (*x.shape[:-1], 3)))

    def convolve(self, x: Value) -> Value | None:
        if x.rank not in (3, 4) or not isinstance(channels := x.shape[1], int):
            return None
        op, spatial, group = (
            self.random.choice(["Conv", "ConvTranspose"]),
            x.rank - 2,
            self.random.choice([1, channels]),
        )
        sizes = (2 * group, channels // group) if op == "Conv" else (channels, 2)
        bias = [self.weights(2 * group)] * self.chance()
        name = self.op(op, x.name, self.weights(*sizes, *[3] * spatial), *bias, group=group, pads=[1] * 2 * spatial)
        return self.normalize(Value(name, x.spliced(1, 2, 2 * group)))

    def normalize(self, x: Value) -> Value:
        if x.rank < 2 or not isinstance(channels := x.shape[1], int) or self.chance(0.4):
            return self.with_constant(x)
        statistics = [self.weights(channels, low=low) for low in (-1, -1, -1, 0.5)]
        return Value(self.op("BatchNormalization", x.name, *statistics, epsilon=0.01), x.shape)

    def body(self) -> "Generator":
        return Generator(self.random.getrandbits(32), self)

    def shaped_like(self, x: Value) -> str:
        """A new value of the shape of `x`, which may depend on all that came before."""
        if self.chance(0.3):
            return self.op("Identity", x.name)
        return self.op("Add", x.name, self.op("Tanh", self.op("ReduceSum", self.pick().name, keepdims=0)))

    def branch(self, x: Value) -> Value | None:
        branches = {"then_branch": self.body(), "else_branch": self.body()}
        for body in branches.values():
            body.grow(2)
            body.graph.output(body.shaped_like(x), None)
        condition = self.flag if self.chance(0.4) else self.comparison()
        return Value(self.op("If", condition, **{key: body.graph.graph for key, body in branches.items()}), x.shape)

    def loop(self, x: Value) -> Value | None:
        body = self.body()
        body.integers.append(body.op("Reshape", body.graph.input((), I64), [1]))
        going = body.graph.input((), BOOL)
        initial = [x, self.random.choice([x, self.pick()])]
        first, second = (body.add_input(value.shape, declared=False) for value in initial)
        body.grow(3)
        stops = self.chance(0.3)
        body.graph.output(body.op("Squeeze", body.comparison()) if stops else body.op("Identity", going), (), BOOL)
        for carry in (second, first) if first.shape == second.shape and self.chance() else (first, second):
            body.graph.output(body.shaped_like(carry), None)
        # A stack of zero trips has no specified shape, so only a loop that is sure to run has one.
        stacks = x.rank < MAX_RANK and self.chance()
        if stacks:
            body.graph.output(body.shaped_like(first), None)
        count = self.op("Squeeze", self.op("Max", self.op("Min", self.integer(1), [3]), [1 if stacks else -1]))
        start = self.flag if not stacks and self.chance(0.3) else np.array(True)
        operands = [count, start, *(value.name for value in initial)]
        outputs = self.graph.node("Loop", operands, 2 + stacks, body=body.graph.graph)
        self.values += [Value(name, value.shape) for name, value in zip(outputs, initial, strict=False)]
        return Value(outputs[2], (self.new_size(), *x.shape)) if stacks else self.values[-2]

    def scan(self, x: Value) -> Value | None:
        if x.rank == 0:
            return None
        body, initial = self.body(), self.pick()
        axis, spelt = self.axis(x.rank)
        state = body.add_input(initial.shape, declared=False)
        step = body.add_input(x.spliced(axis, axis + 1), declared=False)
        body.grow(2)
        body.graph.output(body.shaped_like(state), None)
        body.graph.output(body.shaped_like(step), None)
        out_axis, out_spelt = self.axis(x.rank)
        attributes: dict[str, Any] = {
            "scan_input_axes": [spelt],
            "scan_output_axes": [out_spelt],
            "scan_input_directions": [self.random.randint(0, 1)],
            "scan_output_directions": [self.random.randint(0, 1)],
        }
        operands = [initial.name, x.name]
        final, stack = self.graph.node("Scan", operands, 2, body=body.graph.graph, num_scan_inputs=1, **attributes)
        self.values.append(Value(final, initial.shape))
        return Value(stack, step.spliced(out_axis, out_axis, x.shape[axis]))

    def costly(self, x: Value) -> str:
        """A value of the shape of `x`, by way of wide layers. They may be shared with what is computed later."""
        if x.rank == 0 or not isinstance(width := x.shape[-1], int) or self.chance(0.2):
            return self.shaped_like(x)
        numbers = np.random.default_rng(self.random.getrandbits(32))
        up, down = (numbers.standard_normal(shape, np.float32) / 8 for shape in [(width, WIDE), (WIDE, width)])
        y = Value(self.op("MatMul", self.op("Tanh", self.op("MatMul", x.name, up)), down), x.shape)
        self.values.append(y)
        return self.costly(y) if self.chance(0.4) else self.binary(y).name

    def choice(self, x: Value) -> Value:
        """One of several alternatives, picked by conditions of one element or by an index."""
        alternatives = [self.costly(x) for _ in range(self.random.randint(2, 4))]
        index = self.integer(1) if self.chance(0.3) else self.random.choice(self.integers)
        if self.chance(0.25):
            stack = self.op("Concat", *(self.op("Unsqueeze", name, [0]) for name in alternatives), axis=0)
            return Value(self.op("Gather", stack, self.op("Squeeze", index)), x.shape)
        chosen, shape = alternatives.pop(), x.shape or (1,)
        for number, name in enumerate(alternatives):
            match self.random.choice(["index", "index", "flag", "sizes", "data"]):
                case "index":
                    condition = self.op("Equal", index, [number])
                case "flag":
                    condition = self.op("Reshape", self.op("Not", self.flag) if self.chance() else self.flag, [1])
                case "sizes":
                    condition = self.comparison()
                case _:
                    total = self.op("ReduceSum", self.random.choice(self.values).name, keepdims=0)
                    condition = self.op("Greater", total, np.array([0.37], np.float32))
            chosen = self.op("Where", condition, *self.random.sample([name, chosen], 2))
        return Value(chosen, shape)

    def grow(self, count: int) -> None:
        steps: list[Callable[[Value], Value | None]] = [self.unary, self.binary, self.unsqueeze, self.expand]
        steps += [self.with_constant, self.transpose, self.along_axis, self.reshape, self.linear, self.convolve] * 2
        steps += [self.branch, self.loop, self.scan] * (self.depth < MAX_DEPTH)
        while count > 0:
            if value := self.random.choice(steps)(self.pick()):
                self.values.append(value)
                count -= 1


def random_model(seed: int) -> onnx.ModelProto:
    top = Generator(seed)
    for _ in range(2):
        top.add_input(tuple(top.random.choices(SIZES, k=top.random.randint(1, 4))))
    top.grow(top.random.randint(3, 12))
    for value in dict.fromkeys([top.values[-1], *top.random.sample(top.values[2:], 2)]):
        top.graph.output(value.name, (None,) * value.rank)
    top.graph.output(top.op("Concat", top.integer(3), top.integer(3), axis=0), (2,), I64)
    return top.graph.model(top.random.choice([13, 15, 18, 21]))


def choosing_model(seed: int) -> onnx.ModelProto:
    """Choices between costly alternatives: nested, interleaved, and on shared conditions."""
    top = Generator(seed)
    sizes: Shape = ("a", "b", 1, 16)
    x = top.add_input((*top.random.choices(sizes, k=top.random.randint(1, 2)), 16))
    for _ in range(top.random.randint(1, 3)):
        top.values.append(top.choice(top.pick() if top.chance(0.7) else x))
        top.grow(top.random.randint(0, 1))
    for value in dict.fromkeys([top.values[-1], *top.random.sample(top.values[1:], top.random.randint(0, 1))]):
        top.graph.output(value.name, (None,) * value.rank)
    return top.graph.model(top.random.choice([13, 18, 21]))


def transposed_scan(seed: int) -> onnx.ModelProto:
    """Transposes around a Scan, over ranks, permutations, axes, directions and numbers of ports."""
    top = Generator(seed)
    body = top.body()
    count = top.random.randint(1, 3)
    sliced, stacked, in_axes, out_axes = [], [], [], []
    for _ in range(count):
        shape = ["steps", *top.random.choices(SIZES, k=top.random.randint(0, 3))]
        top.random.shuffle(shape)
        x = top.add_input(tuple(shape))
        x = top.transpose(x) or x
        if top.chance(0.2):
            top.graph.output(x.name, x.shape)
        axis = x.shape.index("steps")
        step = body.add_input(x.spliced(axis, axis + 1), declared=top.chance())
        step = (top.chance(0.3) and body.transpose(step)) or step
        body.graph.output(body.op("Tanh", body.shaped_like(step)), None)
        out_axis, spelt = top.axis(x.rank)
        sliced.append(x.name)
        stacked.append(step.spliced(out_axis, out_axis, "steps"))
        in_axes.append(axis - x.rank * top.chance(0.3))
        out_axes.append(spelt)
    attributes: dict[str, Any] = {
        f"scan_{side}put_directions": top.random.choices([0, 1], k=count) for side in ("in", "out")
    }
    attributes |= {"scan_input_axes": in_axes, "scan_output_axes": out_axes, "num_scan_inputs": count}
    for name, stack_shape in zip(
        top.graph.node("Scan", sliced, count, body=body.graph.graph, **attributes), stacked, strict=True
    ):
        stack = Value(name, stack_shape)
        for value in [top.transpose(stack) or stack] + [stack] * top.chance(0.2):
            top.graph.output(value.name, value.shape)
    return top.graph.model(top.random.choice([13, 18, 21]))
