"""Models that compute four equal three-layer branches, and then pick one."""

from collections.abc import Callable

import numpy as np
import onnx

from tests.benchmarks.models import Network
from tests.builder import I64, Shape

BRANCH_COUNT = 4
WIDTH = 512
CHANNELS = 16

type Branch = Callable[[Network, str], str]
# From the selector and the branches' results to the one that is taken.
type Picker = Callable[[Network, str, list[str]], str]


def dense_layers(net: Network, x: str, width: int = WIDTH) -> str:
    for _ in range(3):
        x = net.op("Relu", net.linear(x, width, width))
    return x


def convolutions(net: Network, x: str) -> str:
    for _ in range(3):
        x = net.op("Relu", net.convolution(x, CHANNELS, CHANNELS))
    return x


def by_where(net: Network, selector: str, results: list[str]) -> str:
    taken = results[-1]
    for number in reversed(range(len(results) - 1)):
        taken = net.op("Where", net.op("Equal", selector, number), results[number], taken)
    return taken


def by_stack(net: Network, selector: str, results: list[str]) -> str:
    stack = net.op("Concat", *(net.op("Unsqueeze", result, [0]) for result in results), axis=0)
    return net.op("Gather", stack, selector)


def by_data(net: Network, _selector: str, results: list[str]) -> str:
    """A gate on the first input decides."""
    scores = net.linear(net.op("ReduceMean", net.graph.input[0].name, [0], keepdims=0), WIDTH, len(results))
    return by_where(net, net.op("ArgMax", scores, keepdims=0), results)


def routed(branch: Branch, pick: Picker, shape: Shape, count: int = BRANCH_COUNT) -> onnx.ModelProto:
    net = Network()
    x, selector = net.input(shape), net.input((), I64)
    net.output(pick(net, selector, [branch(net, x) for _ in range(count)]), shape)
    return net.model()


BRANCHES: dict[str, Callable[[], onnx.ModelProto]] = {
    "where-mlp": lambda: routed(dense_layers, by_where, (32, WIDTH)),
    "where-mlp-one-row": lambda: routed(dense_layers, by_where, ("batch", WIDTH)),
    "where-conv": lambda: routed(convolutions, by_where, ("batch", CHANNELS, 32, 32)),
    "gated-mlp": lambda: routed(dense_layers, by_data, (32, WIDTH)),
    "stack-mlp": lambda: routed(dense_layers, by_stack, (32, WIDTH)),
}


def each_selector(feed: dict[str, object]) -> list[dict[str, object]]:
    """The feed once for each branch, if it has a selector."""
    name, value = list(feed.items())[-1]
    if not isinstance(value, np.ndarray) or value.shape or value.dtype != np.int64:
        return [feed]
    return [feed | {name: np.array(number, np.int64)} for number in range(BRANCH_COUNT)]
