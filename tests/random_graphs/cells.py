"""Seeded loops over an RNN, GRU or LSTM cell, each in a spelling of its own."""

import functools
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from tests.builder import BOOL, I64, Builder, Operand, Shape
from tests.differential.support import Feed

GATES = {"RNN": "g", "GRU": "zrg", "LSTM": "ifog"}
DEPTH, WIDTH = 5, 3
# Steps and rows.
SIZES = [(4, 2), (1, 1), (0, 2), (3, 0), (0, 0), (2, 5)]
NEAR_MISSES = ["norm", "square"]


def number(value: float) -> NDArray[np.float32]:
    return np.array(value, np.float32)


class Spelling:
    """A near miss has a norm, or a square, in one gate."""

    def __init__(self, seed: int, near_miss: str = "") -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.near_miss = near_miss
        self.kind = self.random.choice(["RNN", "GRU", "GRU", "LSTM", "LSTM"])
        self.outer = self.body = Builder()
        self.batch: int | str | None = self.random.choice(["batch", "batch", "batch", 1, WIDTH, None])
        self.time_axis = int(self.batch is not None and self.chance())
        self.is_scan, self.reverse, self.has_free_weights = self.chance(0.3), self.chance(0.3), self.chance(0.3)
        self.is_masked = self.batch is not None and not self.is_scan and self.chance(0.3)
        self.clip = self.chance(0.15)
        self.squash = self.random.choice(["Sigmoid"] * 4 + ["HardSigmoid", "Clip"])
        self.curve = self.random.choice(
            ["Tanh"] * 4 + ["Softsign", "LeakyRelu", "Elu"] + ["Relu"] * (self.kind != "RNN")
        )
        self.rows: Shape = () if self.batch is None else (self.batch,)
        self.xs = self.outer.input(self.sequence(DEPTH))
        self.lengths = self.outer.input(self.rows, I64) if self.is_masked else ""
        self.model = self._loop()

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def sequence(self, width: int) -> Shape:
        return (*self.rows, "seq", width) if self.time_axis else ("seq", *self.rows, width)

    def feeds(self) -> list[Feed]:
        """A masked row may have no steps, or claim more than there are."""
        defaults = {tensor.name for tensor in self.model.graph.initializer}
        feeds: list[Feed] = [{} for _ in SIZES]
        for feed, (steps, rows) in zip(feeds, SIZES, strict=True):
            for item in self.model.graph.input:
                sizes = {"seq": steps, "batch": rows}
                shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in item.type.tensor_type.shape.dim]
                if item.name == self.lengths:
                    feed[item.name] = self.numbers.integers(-1, steps + 2, shape)
                elif item.name not in defaults or steps == 2:
                    feed[item.name] = self.numbers.standard_normal(shape, np.float32)
        return feeds

    def _weights(self, *shape: int) -> str:
        name = self.outer.value(self.numbers.standard_normal(shape, np.float32) / 2)
        if self.has_free_weights:
            self.outer.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def _either_way(self, op: str, a: Operand, b: Operand) -> str:
        return self.body.op(op, a, b) if self.chance() else self.body.op(op, b, a)

    def _mul(self, a: Operand, b: Operand) -> str:
        return self._either_way("Mul", a, b)

    def _sum(self, *terms: Operand) -> str:
        shuffled = self.random.sample(terms, len(terms))
        if self.chance(0.2):
            return self.body.op("Sum", *shuffled)
        return self.body.value(functools.reduce(lambda a, b: self.body.op("Add", a, b), shuffled))

    def _one_less(self, value: str) -> str:
        if self.chance():
            return self.body.op("Sub", number(1), value)
        return self._sum(self.body.op("Neg", value), number(1))

    def _affine(self, data: str, depth: int, width: int) -> str:
        op = self.body.op
        bias = [self._weights(width)] if self.chance() else []
        forms = ["plain", "transposed"] + (["gemm"] if self.rows else [])
        # Batching does not split a product whose weights are on the left.
        form = self.random.choice(forms if self.near_miss else [*forms, "columns" if self.rows else "left"])
        if form == "gemm":
            flip = self.chance()
            weights = self._weights(width, depth) if flip else self._weights(depth, width)
            return op("Gemm", data, weights, *bias, transB=int(flip), alpha=self.random.choice([1.0, 0.5]))
        if form == "plain":
            product = op("MatMul", data, self._weights(depth, width))
        elif form == "transposed":
            product = op("MatMul", data, op("Transpose", self._weights(width, depth)))
        elif form == "left":
            product = op("MatMul", self._weights(width, depth), data)
        else:
            product = op("Transpose", op("MatMul", self._weights(width, depth), op("Transpose", data)))
        return self._sum(product, *bias) if bias else product

    def _cut(self, fused: str, gates: str) -> dict[str, str]:
        op, count = self.body.op, len(gates)
        form = self.random.choice(["split", "slice", "blocks", "interleaved"])
        if form == "split":
            parts = self.body.node("Split", [fused, [WIDTH] * count], count, axis=-1)
        elif form == "slice":
            parts = [op("Slice", fused, [k * WIDTH], [(k + 1) * WIDTH], [-1]) for k in range(count)]
        else:
            shape, axis = ([count, WIDTH], -2) if form == "blocks" else ([WIDTH, count], -1)
            folded = op("Reshape", fused, [0] * len(self.rows) + shape)
            parts = [op("Gather", folded, k, axis=axis) for k in range(count)]
        return dict(zip(self.random.sample(gates, count), parts, strict=True))

    def _project(self, data: str, depth: int, gates: str) -> dict[str, str]:
        if self.chance(0.3):
            return {gate: self._affine(data, depth, WIDTH) for gate in gates}
        return self._cut(self._affine(data, depth, WIDTH * len(gates)), gates)

    def _linear(self, x: str, h: str, gates: str) -> dict[str, str]:
        form = self.random.choice(["concat", "fused", "apart"])
        if form == "concat":
            return self._project(self.body.op("Concat", *self.random.sample([x, h], 2), axis=-1), DEPTH + WIDTH, gates)
        if form == "fused":
            width = WIDTH * len(gates)
            return self._cut(self._sum(self._affine(x, DEPTH, width), self._affine(h, WIDTH, width)), gates)
        inputs, states = self._project(x, DEPTH, gates), self._project(h, WIDTH, gates)
        return {gate: self._sum(inputs[gate], states[gate]) for gate in gates}

    def _activate(self, name: str, value: str) -> str:
        op = self.body.op
        if name == "Clip":
            return op("Clip", self._sum(self._mul(value, number(0.2)), number(0.5)), number(0), number(1))
        return op(name, value, alpha=0.25) if name in ("HardSigmoid", "LeakyRelu", "Elu") else op(name, value)

    def _clipped(self, value: str) -> str:
        return self.body.op("Clip", value, number(-0.75), number(0.75)) if self.clip else value

    def _gate(self, value: str) -> str:
        if self.clip and self.squash == "Clip":
            self.squash = "HardSigmoid"
        return self._activate(self.squash, self._clipped(value))

    def _candidate(self, value: str) -> str:
        if self.near_miss == "norm":
            value = self.body.op("LayerNormalization", value, self._weights(WIDTH))
        elif self.near_miss == "square":
            value = self._mul(value, value)
        return self._activate(self.curve, self._clipped(value))

    def _lstm(self, x: str, h: str, c: str) -> list[str]:
        coupling = self.random.choice(["", "", "", "i", "f"])
        sums = self._linear(x, h, GATES["LSTM"].replace(coupling, ""))
        has_peepholes = self.chance(0.3)

        def gate(name: str, memory: str) -> str:
            peephole = [self._mul(memory, self._weights(WIDTH))] if has_peepholes else []
            forget_bias = [number(1)] if name == "f" and self.chance(0.3) else []
            return self._gate(self._sum(sums[name], *peephole, *forget_bias))

        gates = {name: gate(name, c) for name in "if" if name in sums}
        if coupling:
            gates[coupling] = self._one_less(*gates.values())
        c = self._sum(self._mul(gates["f"], c), self._mul(gates["i"], self._candidate(sums["g"])))
        return [self._mul(gate("o", c), self._activate(self.curve, c)), c]

    def _gru(self, x: str, h: str) -> list[str]:
        if self.chance():
            inputs, states = self._project(x, DEPTH, "zrg"), self._project(h, WIDTH, "zrg")
            z, r = (self._gate(self._sum(inputs[gate], states[gate])) for gate in "zr")
            g = self._candidate(self._sum(inputs["g"], self._mul(r, states["g"])))
        else:
            z, r = map(self._gate, self._linear(x, h, "zr").values())
            g = self._candidate(self._linear(x, self._mul(r, h), "g")["g"])
        a, b = self.random.sample([h, g], 2)
        if self.chance():
            return [self._sum(a, self._mul(z, self.body.op("Sub", b, a)))]
        return [self._sum(self._mul(self._one_less(z), a), self._mul(z, b))]

    def _step(self, x: str, states: Sequence[str]) -> list[str]:
        if self.kind == "RNN":
            return [self._candidate(self._linear(x, states[0], "g")["g"])]
        return self._lstm(x, *states) if self.kind == "LSTM" else self._gru(x, *states)

    def _initial_state(self) -> str:
        if self.chance():
            return self.outer.input((*self.rows, WIDTH))
        rows = [self.outer.size(self.xs, 1 - self.time_axis)] if self.rows else []
        shape = self.outer.op("Concat", *rows, [WIDTH], axis=0)
        return self.outer.op("ConstantOfShape", shape) if self.chance() else self.outer.op("Expand", number(0.5), shape)

    def _mask(self, time: str, fresh: list[str], states: list[str]) -> tuple[list[str], str]:
        op = self.body.op
        lengths = op("Unsqueeze", self.lengths, [1])
        if self.chance():
            active = op("Less", time, lengths) if self.chance() else op("Greater", lengths, time)
            held = [op("Where", active, new, old) for new, old in zip(fresh, states, strict=True)]
            return held, op("Where", active, fresh[0], number(0)) if self.chance() else held[0]
        idle = op("GreaterOrEqual", time, lengths)
        held = [op("Where", idle, old, new) for new, old in zip(fresh, states, strict=True)]
        return held, op("Where", idle, number(0), fresh[0]) if self.chance() else held[0]

    def _loop(self) -> onnx.ModelProto:
        outer, state_shape = self.outer, (*self.rows, WIDTH)
        initial = [self._initial_state() for _ in range(2 if self.kind == "LSTM" else 1)]
        steps = outer.op("Gather", outer.op("Shape", self.xs), self.time_axis)
        body = self.body = Builder(outer)
        time = ""
        if not self.is_scan:
            time = body.input((), I64)
            body.output(body.op("Identity", body.input((), BOOL)), (), BOOL)
            if self.reverse:
                time = body.op("Sub", body.op("Sub", steps, 1), time)
        states = [body.input(state_shape) for _ in initial]
        x = body.input((*self.rows, DEPTH)) if self.is_scan else body.op("Gather", self.xs, time, axis=self.time_axis)
        fresh = self._step(x, states)
        held, shown = self._mask(time, fresh, states) if self.is_masked else (fresh, fresh[0])
        if self.chance(0.2):
            shown = body.op("Abs", shown)
        for value in [*held, shown]:
            body.output(body.op("Identity", value), state_shape)

        settings: dict[str, Any] = {"body": body.graph}
        if self.is_scan:
            settings |= {"num_scan_inputs": 1, "scan_input_axes": [self.time_axis]}
            settings |= {"scan_input_directions": [self.reverse], "scan_output_directions": [self.chance()]}
            outputs = outer.node("Scan", [*initial, self.xs], len(initial) + 1, **settings)
        else:
            outputs = outer.node("Loop", [steps, np.array(True), *initial], len(initial) + 1, **settings)
        if self.time_axis:
            outputs[-1] = outer.op("Transpose", outputs[-1], perm=[1, 0, 2])
        for output in self.random.sample(outputs, self.random.randint(1, len(outputs))):
            outer.output(output, self.sequence(WIDTH) if output == outputs[-1] else state_shape)
        return outer.model()
