"""Loops over a batch-major sequence, spelt the way PyTorch exports a scripted `for`."""

from collections.abc import Callable

import numpy as np
import onnx

from tests.benchmarks.models import Network
from tests.builder import BOOL, I64

WIDTH = 128
STATE = ("batch", WIDTH)

# From the body, the whole input, one step of it and the states, to the next states and the step's output.
type Step = Callable[[Network, str, str, list[str]], tuple[list[str], str]]


def scripted_loop(step: Step, state_count: int) -> onnx.ModelProto:
    net = Network()
    whole = net.input(("batch", "steps", WIDTH))
    body = Network(net)
    trip, goes_on = body.input((), I64), body.input((), BOOL)
    states = [body.input(STATE) for _ in range(state_count)]
    states, output = step(body, whole, body.op("Gather", whole, trip, axis=1), states)
    body.output(body.op("Identity", goes_on), (), BOOL)
    for state in [*states, body.op("Identity", output)]:
        body.output(state, STATE)
    zeros = net.op("ConstantOfShape", net.op("Concat", net.size(whole, 0), [WIDTH], axis=0))
    count = net.op("Gather", net.op("Shape", whole), 1)
    *_, stack = net.node("Loop", [count, "", *[zeros] * state_count], state_count + 1, body=body.graph)
    net.output(net.op("Transpose", stack, perm=[1, 0, 2]), ("batch", "steps", WIDTH))
    return net.model()


def dense(net: Network, x: str, width: int = WIDTH, out_width: int = WIDTH) -> str:
    return net.op("Gemm", x, net.weights(out_width, width), net.weights(out_width), transB=1)


def mix(net: Network, gate: str, kept: str, new: str) -> str:
    rest = net.op("Sub", np.array(1, np.float32), gate)
    return net.op("Add", net.op("Mul", gate, kept), net.op("Mul", rest, new))


def mlp(net: Network, _whole: str, x: str, _states: list[str]) -> tuple[list[str], str]:
    return [], dense(net, net.op("Relu", dense(net, x, WIDTH, 2 * WIDTH)), 2 * WIDTH)


def state_space(net: Network, _whole: str, x: str, states: list[str]) -> tuple[list[str], str]:
    state = mix(net, net.op("Sigmoid", dense(net, x)), states[0], dense(net, x))
    return [state], dense(net, state)


def attention(net: Network, whole: str, _x: str, states: list[str]) -> tuple[list[str], str]:
    query = net.op("Unsqueeze", dense(net, states[0]), [1])
    scores = net.linear(net.op("Tanh", net.op("Add", net.linear(whole, WIDTH, WIDTH), query)), WIDTH, 1)
    context = net.op("ReduceSum", net.op("Mul", net.op("Softmax", scores, axis=1), whole), [1], keepdims=0)
    state = net.op("Tanh", dense(net, net.op("Concat", states[0], context, axis=1), 2 * WIDTH))
    return [state], state


def lstm(net: Network, _whole: str, x: str, states: list[str]) -> tuple[list[str], str]:
    gates = net.op("Add", dense(net, x, WIDTH, 4 * WIDTH), dense(net, states[0], WIDTH, 4 * WIDTH))
    enter, keep, new, leave = net.node("Split", [gates], 4, axis=1, num_outputs=4)
    kept = net.op("Mul", net.op("Sigmoid", keep), states[1])
    cell = net.op("Add", kept, net.op("Mul", net.op("Sigmoid", enter), net.op("Tanh", new)))
    state = net.op("Mul", net.op("Sigmoid", leave), net.op("Tanh", cell))
    return [state, cell], state


def gru(net: Network, _whole: str, x: str, states: list[str]) -> tuple[list[str], str]:
    ours, theirs = (
        net.node("Split", [dense(net, item, WIDTH, 3 * WIDTH)], 3, axis=1, num_outputs=3) for item in (x, states[0])
    )
    reset, update = (net.op("Sigmoid", net.op("Add", ours[k], theirs[k])) for k in range(2))
    state = mix(net, update, states[0], net.op("Tanh", net.op("Add", ours[2], net.op("Mul", reset, theirs[2]))))
    return [state], state


LOOPS: dict[str, Callable[[], onnx.ModelProto]] = {
    "lstm": lambda: scripted_loop(lstm, 2),
    "gru": lambda: scripted_loop(gru, 1),
    "map": lambda: scripted_loop(mlp, 0),
    "state-space": lambda: scripted_loop(state_space, 1),
    "attention": lambda: scripted_loop(attention, 1),
}
