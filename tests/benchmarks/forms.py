"""Graphs of about `size` nodes, operands or ports, each in a form that tempts an optimizer into quadratic work."""

import functools
import itertools
from collections.abc import Callable

import numpy as np
import onnx
from numpy.typing import NDArray

from tests.benchmarks.models import Network, transformer
from tests.builder import BOOL, I64, Shape

WIDTH = 4
ROWS: Shape = ("batch", WIDTH)
CURVES = ["Tanh", "Sin", "Cos", "Sigmoid"]


def number(value: float) -> NDArray[np.float32]:
    return np.array(value, np.float32)


def finished(net: Network, *results: str, shape: Shape = ROWS) -> onnx.ModelProto:
    for result in results:
        net.output(result, shape)
    return net.model()


def curves(net: Network, x: str, count: int) -> str:
    for op in itertools.islice(itertools.cycle(CURVES), count):
        x = net.op(op, x)
    return x


def slopes(net: Network, x: str, count: int) -> list[str]:
    """Readers of one value, no two of them equal."""
    return [net.op("LeakyRelu", x, alpha=(k + 1) / (count + 1)) for k in range(count)]


def total(net: Network, terms: list[str]) -> str:
    return functools.reduce(lambda a, b: net.op("Add", a, b), terms)


def loop(net: Network, count: str, states: list[str], step: Callable[[Network, list[str]], list[str]]) -> list[str]:
    body = Network(net)
    _, goes_on = body.input((), I64), body.input((), BOOL)
    results = step(body, [body.input(ROWS) for _ in states])
    body.output(body.op("Identity", goes_on), (), BOOL)
    for result in results:
        body.output(result, ROWS)
    return net.node("Loop", [count, "", *states], len(states), body=body.graph)


def chain(size: int) -> onnx.ModelProto:
    net = Network()
    return finished(net, curves(net, net.input(ROWS), size))


def users(size: int) -> onnx.ModelProto:
    net = Network()
    return finished(net, total(net, slopes(net, net.input(ROWS), size // 2)))


def equal_users(size: int) -> onnx.ModelProto:
    net = Network()
    x = net.input(ROWS)
    return finished(net, total(net, [net.op("Tanh", x) for _ in range(size // 2)]))


def concat(size: int) -> onnx.ModelProto:
    net = Network()
    return finished(net, net.op("Concat", *slopes(net, net.input(ROWS), size), axis=1), shape=("batch", WIDTH * size))


def concat_of_no_ops(size: int) -> onnx.ModelProto:
    """Each operand is rewritten in turn."""
    net = Network()
    parts = [net.op("Identity", part) for part in slopes(net, net.input(ROWS), size // 2)]
    return finished(net, net.op("Concat", *parts, axis=1), shape=("batch", WIDTH * len(parts)))


def concats(size: int) -> onnx.ModelProto:
    net = Network()
    whole = functools.reduce(lambda a, b: net.op("Concat", a, b, axis=1), slopes(net, net.input(ROWS), size // 2))
    return finished(net, whole, shape=("batch", WIDTH * (size // 2)))


def loops(size: int) -> onnx.ModelProto:
    """Ten nodes to a loop."""
    net = Network()
    x, count = net.input(ROWS), net.input((), I64)
    for _ in range(size // 10):
        [x] = loop(net, count, [x], lambda body, states: [curves(body, states[0], 8)])
    return finished(net, x)


def sibling_loops(size: int) -> onnx.ModelProto:
    net = Network()
    x, count = net.input(ROWS), net.input((), I64)
    finals = [
        loop(net, count, [start], lambda body, states: [curves(body, states[0], 6)])[0]
        for start in slopes(net, x, size // 10)
    ]
    return finished(net, total(net, finals))


def body(size: int) -> onnx.ModelProto:
    net = Network()
    x, count = net.input(ROWS), net.input((), I64)
    return finished(net, *loop(net, count, [x], lambda inner, states: [curves(inner, states[0], size)]))


def invariant_body(size: int) -> onnx.ModelProto:
    """Half of the body can leave it."""
    net = Network()
    x, count = net.input(ROWS), net.input((), I64)

    def step(inner: Network, states: list[str]) -> list[str]:
        state, fixed = states[0], x
        for _ in range(size // 4):
            fixed = curves(inner, fixed, 2)
            state = inner.op("Tanh", inner.op("Add", state, fixed))
        return [state]

    return finished(net, *loop(net, count, [x], step))


def ports(size: int) -> onnx.ModelProto:
    """One loop, with a carry for each ten nodes. A third of them never change, and a third are never read."""
    net = Network()
    x, count = net.input(ROWS), net.input((), I64)

    def step(inner: Network, states: list[str]) -> list[str]:
        return [
            inner.op("Identity", state) if k % 3 == 0 else curves(inner, state, 12) for k, state in enumerate(states)
        ]

    finals = loop(net, count, slopes(net, x, size // 10), step)
    return finished(net, total(net, [final for k, final in enumerate(finals) if k % 3 != 1]))


def branches(size: int) -> onnx.ModelProto:
    """Ten nodes to an If. Every other one has a constant condition."""
    net = Network()
    x, condition = net.input(ROWS), net.input((), BOOL)
    for k in range(size // 10):
        then, otherwise = Network(net), Network(net)
        then.output(curves(then, x, 5), ROWS)
        otherwise.output(curves(otherwise, otherwise.op("Neg", x), 3), ROWS)
        x = net.op("If", condition if k % 2 else np.array(True), then_branch=then.graph, else_branch=otherwise.graph)
    return finished(net, x)


def constants(size: int, tail_only: bool = False) -> onnx.ModelProto:
    """Of one shape, and all different: at every element, or only at one near the end."""
    length = 72
    net = Network()
    x = net.input(("batch", length))
    for k in range(size // 2):
        values = np.ones(length, np.float32) if tail_only else net.weights(length)
        values[-3] = k
        x = net.op("PRelu", x, values)
    return finished(net, x, shape=("batch", length))


def shared_constant(size: int) -> onnx.ModelProto:
    """Equal constants become one, which every node then reads."""
    net = Network()
    x = net.input(ROWS)
    for _ in range(size // 3):
        x = net.op("Tanh", net.op("Mul", x, number(3)))
    return finished(net, x)


def transposes(size: int) -> onnx.ModelProto:
    net = Network()
    x = net.input(ROWS)
    for _ in range(size // 4):
        x = net.op("Tanh", net.op("Transpose", net.op("Sin", net.op("Transpose", x, perm=[1, 0])), perm=[1, 0]))
    return finished(net, x)


def reshapes(size: int) -> onnx.ModelProto:
    net = Network()
    x, halves, rows = net.input(ROWS), net.value([-1, 2, WIDTH // 2]), net.value([-1, WIDTH])
    for _ in range(size // 3):
        x = net.op("Reshape", net.op("Tanh", net.op("Reshape", x, halves)), rows)
    return finished(net, x)


def sums(size: int) -> onnx.ModelProto:
    net = Network()
    x = net.input(ROWS)
    for k in range(size // 2):
        x = net.op("Add", x, number(k + 1))
    return finished(net, x)


def folds(size: int) -> onnx.ModelProto:
    net = Network()
    return finished(net, net.op("Add", net.input(ROWS), curves(net, net.value(net.weights(WIDTH)), size)))


def products(size: int) -> onnx.ModelProto:
    """Sibling layers, which are joined."""
    net = Network()
    x = net.input(ROWS)
    return finished(
        net, total(net, [net.op("Tanh", net.op("MatMul", x, net.weights(WIDTH, WIDTH))) for _ in range(size // 4)])
    )


def slices(size: int) -> onnx.ModelProto:
    """Sibling Slices, which become a Split."""
    count = size // 4
    net = Network()
    x, axis = net.input(("batch", WIDTH * count)), net.value([1])
    bounds = [net.value([WIDTH * k]) for k in range(count + 1)]
    return finished(
        net, total(net, [net.op("Tanh", net.op("Slice", x, *ends, axis)) for ends in itertools.pairwise(bounds)])
    )


def gathers(size: int) -> onnx.ModelProto:
    """An unrolled loop: each step is gathered, and the results are stacked."""
    count = size // 5
    net = Network()
    x, state, axis = net.input(("batch", count, WIDTH)), net.input(ROWS), net.value([1])
    steps = []
    for k in range(count):
        state = net.op("Tanh", net.op("Add", state, net.op("Gather", x, k, axis=1)))
        steps.append(net.op("Unsqueeze", state, axis))
    return finished(net, net.op("Concat", *steps, axis=1), shape=("batch", count, WIDTH))


def pieces(size: int) -> onnx.ModelProto:
    """A Concat is cut apart again, by a Split and by Slices."""
    count = size // 8
    net = Network()
    whole, axis = net.op("Concat", *slopes(net, net.input(ROWS), count), axis=1), net.value([1])
    bounds = [net.value([WIDTH * k]) for k in range(count + 1)]
    parts = [net.op("Sin", net.op("Slice", whole, *ends, axis)) for ends in itertools.pairwise(bounds)]
    return finished(net, total(net, parts + net.node("Split", [whole], count, axis=1, num_outputs=count)))


def split(size: int) -> onnx.ModelProto:
    """Most parts are joined again as they were."""
    net = Network()
    parts = net.node("Split", [net.input(("batch", size))], size, axis=1, num_outputs=size)
    parts = [net.op("Identity" if k % 8 else "Tanh", part) for k, part in enumerate(parts)]
    return finished(net, net.op("Concat", *parts, axis=1), shape=("batch", size))


def sequence(size: int) -> onnx.ModelProto:
    net = Network()
    items = net.op("SequenceEmpty")
    for item in slopes(net, net.input(ROWS), size // 2):
        items = net.op("SequenceInsert", items, item)
    return finished(net, net.op("ConcatFromSequence", items, axis=1), shape=("batch", WIDTH * (size // 2)))


def scan(size: int) -> onnx.ModelProto:
    """One Scan, with a slice and a stack for every five nodes."""
    count, steps = size // 5, ("steps", *ROWS)
    net = Network()
    inner = Network(net)
    state = inner.input(ROWS)
    inner.output(inner.op("Tanh", state), ROWS)
    for _ in range(count):
        inner.output(inner.op("Cos", inner.op("Add", inner.op("Sin", inner.input(ROWS)), state)), ROWS)
    operands = [net.input(ROWS), *slopes(net, net.input(steps), count)]
    _, *stacks = net.node("Scan", operands, count + 1, body=inner.graph, num_scan_inputs=count)
    return finished(net, total(net, stacks), shape=steps)


def convolutions(size: int) -> onnx.ModelProto:
    """Sibling layers that are better left apart."""
    image: Shape = ("batch", 2, "height", "width")
    net = Network()
    x = net.input(image)
    results = [net.op("Relu", net.op("Conv", x, net.weights(2, 2, 1, 1))) for _ in range(size // 4)]
    return finished(net, total(net, results), shape=image)


def interface(size: int) -> onnx.ModelProto:
    """An input and an output for every two nodes."""
    net = Network()
    return finished(net, *(net.op("Identity", net.op("Tanh", net.input(ROWS))) for _ in range(size // 2)))


def blocks(size: int) -> onnx.ModelProto:
    return transformer(layers=max(1, size // 69), width=WIDTH, heads=2)


FORMS: dict[str, Callable[[int], onnx.ModelProto]] = {
    "chain": chain,
    "users": users,
    "equal-users": equal_users,
    "concat": concat,
    "concat-of-no-ops": concat_of_no_ops,
    "concats": concats,
    "loops": loops,
    "sibling-loops": sibling_loops,
    "body": body,
    "invariant-body": invariant_body,
    "ports": ports,
    "branches": branches,
    "constants": constants,
    "near-constants": functools.partial(constants, tail_only=True),
    "shared-constant": shared_constant,
    "transposes": transposes,
    "reshapes": reshapes,
    "sums": sums,
    "folds": folds,
    "products": products,
    "slices": slices,
    "gathers": gathers,
    "pieces": pieces,
    "split": split,
    "sequence": sequence,
    "scan": scan,
    "convolutions": convolutions,
    "interface": interface,
    "blocks": blocks,
}
