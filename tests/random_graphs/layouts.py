"""Seeded random models that are thick with Transposes and reshapes, many of which could cancel."""

import math
from collections.abc import Callable

import numpy as np
import onnx

from tests.builder import BOOL, F32, I64, Builder, Operand, Shape
from tests.random_graphs.models import MAX_RANK, Generator, Value

type Step = Callable[[Value], Value | None]


class LayoutGenerator(Generator):
    """At most one axis of a value has an open size, which is called n."""

    def permuted(self, x: Value, perm: list[int]) -> Value:
        return Value(self.op("Transpose", x.name, perm=perm), tuple(x.shape[axis] for axis in perm))

    def reshaped(self, x: Value, shape: Shape) -> Value:
        return Value(self.op("Reshape", x.name, [size if isinstance(size, int) else -1 for size in shape]), shape)

    def shaped_like(self, x: Value) -> str:
        """Another value with this shape, by way of a Transpose if need be."""
        other = self.random.choice(
            [y for y in self.values if sorted(y.shape, key=str) == sorted(x.shape, key=str)] or [x]
        )
        if other.shape == x.shape and self.chance(0.8):
            return other.name
        axes = self.random.sample(range(x.rank), x.rank)
        return self.permuted(other, [axes.pop([other.shape[k] for k in axes].index(size)) for size in x.shape]).name

    def fixed_axis(self, x: Value) -> tuple[int, int, int] | None:
        axis, spelling = self.axis(x.rank)
        size = x.shape[axis]
        return (axis, spelling, size) if isinstance(size, int) else None

    def listed(self, entries: list[int]) -> Operand:
        """A constant, or the same numbers computed at run time."""
        return entries if self.chance(0.8) else self.op("Add", entries, self.op("Mul", self.integers[0], [0]))

    def turn(self, x: Value) -> Value:
        return self.permuted(x, self.random.sample(range(x.rank), x.rank))

    def regroup(self, x: Value) -> Value | None:
        axis = self.random.randrange(x.rank)
        sizes = [size for size in x.shape[axis : axis + 2] if isinstance(size, int)]
        if x.shape[axis] == 1 and x.rank > 1:
            return Value(self.op("Squeeze", x.name, [axis]), x.spliced(axis, axis + 1))
        if len(sizes) == 2 and self.chance():
            return self.reshaped(x, x.spliced(axis, axis + 2, math.prod(sizes)))
        if x.rank == MAX_RANK:
            return None
        if x.shape[axis] in (4, 6, 8, 12):
            return self.reshaped(x, x.spliced(axis, axis + 1, *self.random.sample([2, sizes[0] // 2], 2)))
        return Value(self.op("Unsqueeze", x.name, [axis]), x.spliced(axis, axis, 1))

    def wrapped(self, x: Value) -> Value | None:
        """Some ops in another layout, and the way back if they keep the rank."""
        perm = self.random.sample(range(x.rank), x.rank)
        start = self.permuted(x, perm) if self.chance(0.7) else self.regroup(x)
        if not start:
            return None
        self.values.append(start)
        y = self.walk(start, self.random.randint(1, 3), self.computing_steps())
        if start.rank != x.rank:
            return self.reshaped(y, x.shape) if y.shape == start.shape else y
        return self.permuted(y, [perm.index(axis) for axis in range(x.rank)]) if y.rank == x.rank else y

    def curve(self, x: Value) -> Value:
        if self.chance(0.2):
            return Value(self.op("Clip", x.name, np.array(-1, np.float32), np.array(1, np.float32)), x.shape)
        return Value(self.op(self.random.choice(["Tanh", "Relu", "Sigmoid", "Neg"]), x.name), x.shape)

    def with_weights(self, x: Value) -> Value:
        sizes = [size if isinstance(size, int) and self.chance() else 1 for size in x.shape]
        weights = self.weights(*sizes[self.random.randint(0, x.rank) :])
        return Value(self.op(self.random.choice(["Add", "Mul", "Sub", "PRelu"]), x.name, weights), x.shape)

    def with_other(self, x: Value) -> Value:
        other = self.shaped_like(x)
        if self.chance(0.3):
            keeps = self.chance(0.7)
            other = self.op("ReduceSum", other, [self.axis(x.rank)[1] if keeps else 0], keepdims=int(keeps))
        if self.chance(0.2):
            return Value(self.op("Where", self.op("Less", x.name, np.array(-9, np.float32)), x.name, other), x.shape)
        return Value(
            self.op(self.random.choice(["Add", "Sub", "Max"]), *self.random.sample([x.name, other], 2)), x.shape
        )

    def along_an_axis(self, x: Value) -> Value:
        spelling = self.axis(x.rank)[1]
        op = self.random.choice(["Softmax", "LogSoftmax", "CumSum"])
        return Value(self.op(op, x.name, spelling) if op == "CumSum" else self.op(op, x.name, axis=spelling), x.shape)

    def reduced(self, x: Value) -> Value:
        axes = self.random.sample(range(x.rank), self.random.randint(1, min(x.rank, 2)))
        keeps = len(axes) == x.rank or self.chance()
        shape = tuple(1 if k in axes else size for k, size in enumerate(x.shape) if keeps or k not in axes)
        return Value(self.op(self.random.choice(["ReduceSum", "ReduceL1"]), x.name, axes, keepdims=int(keeps)), shape)

    def resized(self, x: Value) -> Value | None:
        """Any op that changes the size of one axis."""
        if not (found := self.fixed_axis(x)) or found[2] > 12:
            return None
        axis, spelling, size = found

        def at_axis(entry: int, neutral: int) -> list[int]:
            return [entry if k == axis else neutral for k in range(x.rank)]

        def top() -> str:
            return self.graph.node("TopK", [x.name, [1]], 2, axis=spelling)[0]

        def pad() -> str:
            return self.op("Pad", x.name, self.listed(at_axis(1, 0) + at_axis(2, 0)))

        choices: list[tuple[int, Callable[[], str]]] = [
            (2 * size, lambda: self.op("Concat", x.name, self.shaped_like(x), axis=spelling)),
            (2 * size, lambda: self.op("Tile", x.name, self.listed(at_axis(2, 1)))),
            (2 * size, lambda: self.op("Resize", x.name, "", np.array(at_axis(2, 1), np.float32))),
            (size + 3, pad),
            ((size + 1) // 2, lambda: self.op("Slice", x.name, [0], [size], [spelling], [2])),
            (3, lambda: self.op("Gather", x.name, [0, -1, 0], axis=spelling)),
            (1, top),
        ]
        if size == 1:
            choices.append((3, lambda: self.op("Expand", x.name, at_axis(3, 1)[self.random.randint(0, axis) :])))
        else:
            choices.append((1, lambda: self.graph.node("Split", [x.name, [1, size - 1]], 2, axis=spelling)[0]))
        new_size, make = self.random.choice(choices)
        return Value(make(), x.spliced(axis, axis + 1, new_size))

    def picked(self, x: Value) -> Value | None:
        found = self.fixed_axis(x) if x.rank > 1 else None
        return found and Value(self.op("Gather", x.name, -1, axis=found[1]), x.spliced(found[0], found[0] + 1))

    def layer(self, x: Value) -> Value | None:
        width = x.shape[-1]
        if not isinstance(width, int):
            return None
        if x.rank > 2 and isinstance(x.shape[1], int) and "n" not in x.shape[2:] and self.chance():
            return Value(self.op("Conv", x.name, self.weights(x.shape[1], x.shape[1], *[1] * (x.rank - 2))), x.shape)
        if x.rank > 2 and self.chance(0.3):
            other = self.op("Transpose", self.shaped_like(x), perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
            return Value(self.op("MatMul", self.op("MatMul", x.name, other), self.op("Tanh", x.name)), x.shape)
        return Value(self.op("MatMul", x.name, self.weights(width, width)), x.shape)

    def with_its_sizes(self, x: Value) -> Value:
        ones = self.op("ConstantOfShape", self.op("Shape", x.name), value=onnx.helper.make_tensor("", F32, [1], [1]))
        return Value(self.op("Add", x.name, ones), x.shape)

    def inner(self) -> "LayoutGenerator":
        return LayoutGenerator(self.random.getrandbits(32), self)

    def same_shape(self, x: Value) -> str:
        """Ops between two Transposes, to end a body with."""
        self.values.append(x)
        perm = self.random.sample(range(x.rank), x.rank)
        y = self.walk(self.permuted(x, perm), 2, [self.curve, self.with_weights, self.with_other, self.layer])
        y = self.permuted(y, [perm.index(axis) for axis in range(x.rank)])
        return self.op("Tanh", self.with_other(y).name) if self.chance() else y.name

    def branched(self, x: Value) -> Value | None:
        if self.depth:
            return None
        branches = [self.inner(), self.inner()]
        for branch in branches:
            branch.graph.output(branch.same_shape(x), x.shape)
        return Value(
            self.op("If", self.flag, then_branch=branches[0].graph.graph, else_branch=branches[1].graph.graph), x.shape
        )

    def looped(self, x: Value) -> Value | None:
        if self.depth or x.rank == MAX_RANK:
            return None
        body = self.inner()
        body.graph.input((), I64)
        body.graph.output(body.op("Identity", body.graph.input((), BOOL)), (), BOOL)
        result = body.same_shape(Value(body.graph.input(x.shape), x.shape))
        body.graph.output(result, x.shape)
        body.graph.output(body.op("Neg", result), x.shape)
        stacks = "n" not in x.shape and self.chance(0.3)
        count = 3 if stacks else self.op("Squeeze", self.integers[0])
        last, stack = self.graph.node("Loop", [count, np.array(True), x.name], 2, body=body.graph.graph)
        return Value(stack, (3, *x.shape)) if stacks else Value(last, x.shape)

    def computing_steps(self) -> list[Step]:
        often: list[Step] = [self.curve, self.with_weights, self.with_other, self.resized, self.layer]
        rarely: list[Step] = [
            self.along_an_axis,
            self.reduced,
            self.picked,
            self.with_its_sizes,
            self.branched,
            self.looped,
        ]
        return often * 2 + rarely

    def walk(self, x: Value, length: int, steps: list[Step]) -> Value:
        for _ in range(length):
            x = self.random.choice(steps)(x) or x
            self.values.append(x)
        return x


def transposed_model(seed: int) -> onnx.ModelProto:
    generator = LayoutGenerator(seed)
    graph: Builder = generator.graph
    choose = generator.random.choice
    batches: Shape = ("n", 1, 2)
    shape: Shape = (choose(batches), *(choose([1, 2, 3, 4, 6]) for _ in range(generator.random.randint(1, 3))))
    generator.values += [Value(graph.input(shape), shape) for _ in range(2)]
    steps: list[Step] = [*[generator.wrapped] * 14, *[generator.turn, generator.regroup] * 5]
    last = generator.walk(generator.values[0], 8, steps + generator.computing_steps())
    for value in dict.fromkeys([last, *generator.random.sample(generator.values[2:], seed % 3)]):
        graph.output(graph.op("Identity", value.name), value.shape)
    return graph.model()
