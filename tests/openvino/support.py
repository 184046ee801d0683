"""Builds IR with OpenVINO's own API, and checks what regraft makes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import onnx
import openvino as ov
import openvino.opset13 as ops

from tests.command import regraft
from tests.differential.support import Failure, Feed, assert_same, run

type Node = Any


@dataclass(frozen=True)
class Range:
    """The slicing of one entry of a port map."""

    axis: int = 0
    start: int = 0
    end: int = -1
    stride: int = 1
    part_size: int = 1

    def arguments(self) -> tuple[int, ...]:
        return self.start, self.stride, self.part_size, self.end, self.axis


def backward(axis: int = 0, width: int = 1) -> Range:
    return Range(axis, -1, 0, -width, width)


def parameter(name: str, shape: Sequence[Any], dtype: Any = np.float32) -> Node:
    return ops.parameter(ov.PartialShape(list(shape)), dtype, name=name)


def weights(*shape: int) -> Node:
    return ops.constant(np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32))


class Loop:
    """A Loop layer, or a TensorIterator if there is no count. Ask for parameters, then `finish` with the results."""

    def __init__(self, count: Node = None, condition: Node = None) -> None:
        self._is_iterator = count is None
        first = ops.constant(True) if condition is None else condition
        self._layer: Node = ov.op.tensor_iterator() if count is None else ov.op.loop(count.output(0), first.output(0))
        self._parameters: list[Node] = []
        self._results: list[Node] = []
        self._ties: list[Callable[[], object]] = []
        self._iteration = -1

    def _parameter(self, shape: Any, dtype: Any) -> Node:
        self._parameters.append(ops.parameter(shape, dtype))
        return self._parameters[-1]

    def _result(self, value: Node) -> Node:
        self._results.append(ops.result(value))
        return self._results[-1].output(0)

    def iteration(self, shape: Sequence[int] = (), dtype: Any = np.int64) -> Node:
        self._iteration = len(self._parameters)
        return self._parameter(list(shape), dtype)

    def slice(self, whole: Node, how: Range) -> Node:
        shape = ov.PartialShape(whole.get_output_partial_shape(0))
        shape[how.axis] = how.part_size
        step = self._parameter(shape, whole.get_element_type())
        self._ties.append(lambda: self._layer.set_sliced_input(step, whole.output(0), *how.arguments()))
        return step

    def invariant(self, value: Node) -> Node:
        inner = self._parameter(value.get_output_partial_shape(0), value.get_element_type())
        self._ties.append(lambda: self._layer.set_invariant_input(inner, value.output(0)))
        return inner

    def carry(self, initial: Node) -> tuple[Node, Callable[[Node], Node]]:
        """The parameter, and a function that takes its next value and gives that Result."""
        inner = self._parameter(initial.get_output_partial_shape(0), initial.get_element_type())
        fed_back: list[Node] = []
        self._ties.append(lambda: self._layer.set_merged_input(inner, initial.output(0), fed_back[0]))

        def feed_back(value: Node) -> Node:
            fed_back.append(self._result(value))
            return fed_back[0]

        return inner, feed_back

    def finish(self, last: Sequence[Node] = (), joined: Sequence[tuple[Node, Range]] = (), go: Node = None) -> Node:
        """Returns the last values and then the joined ones, each as a node of its own."""
        last = [value if value in [r.output(0) for r in self._results] else self._result(value) for value in last]
        joined = [(self._result(value), how) for value, how in joined]
        if not self._is_iterator:
            self._result(ops.constant(True) if go is None else go)
            self._layer.set_special_body_ports([self._iteration, len(self._results) - 1])
        self._layer.set_function(ov.Model(self._results, self._parameters))
        for tie in self._ties:
            tie()
        outputs = [self._layer.get_iter_value(result, -1) for result in last]
        outputs += [self._layer.get_concatenated_slices(result, *how.arguments()) for result, how in joined]
        self._layer.validate_and_infer_types()
        return outputs


def save(path: Path, outputs: Sequence[Node], inputs: Sequence[Node], sinks: Sequence[Node] = ()) -> Path:
    results = [ops.result(output, name=f"y{k}") for k, output in enumerate(outputs)]
    for result in results:
        result.output(0).set_names({result.friendly_name})
    ov.save_model(ov.Model(results, list(sinks), list(inputs), path.stem), path, compress_to_fp16=False)
    return path


def floats(*shape: int) -> Any:
    return np.random.default_rng([1, *shape]).standard_normal(shape).astype(np.float32)


def outputs_of(path: Path, feeds: Sequence[Feed]) -> list[Any]:
    outputs = [run(path, feed) for feed in feeds]
    assert not any(isinstance(item, Failure) for item in outputs), (path, outputs)
    return outputs


def check_ir(source: Path, feeds: Sequence[Feed], *, to_onnx: bool = True) -> ElementTree.Element:
    """Checks `convert` and `optimize`, to IR and to ONNX, against OpenVINO on the source. Returns the converted IR."""
    expected = outputs_of(source, feeds)
    for command in ("convert", "optimize"):
        for suffix in (".xml", ".onnx") if to_onnx else (".xml",):
            result = source.with_name(command + suffix)
            regraft(command, source, result)
            if suffix == ".onnx":
                onnx.checker.check_model(result, full_check=True)
            assert_same(outputs_of(result, feeds), expected, may_stack_nothing=True)
    regraft("diff", source, source.with_name("convert.xml"))
    net = ElementTree.parse(source.with_name("convert.xml")).getroot()
    assert_consecutive_ids(net)
    return net


def layers(graph: ElementTree.Element, *types: str) -> list[ElementTree.Element]:
    """Those of a <net> or a body itself, not of the bodies within."""
    return [layer for layer in graph.findall("layers/layer") if layer.get("type") in types]


def assert_consecutive_ids(net: ElementTree.Element) -> None:
    for group in net.iter("layers"):
        assert [int(layer.attrib["id"]) for layer in group] == list(range(len(group)))
    for layer in net.iter("layer"):
        ports = [int(port.attrib["id"]) for port in (*layer.findall("input/port"), *layer.findall("output/port"))]
        assert ports == list(range(len(ports)))
        if layer.get("type") in ("TensorIterator", "Loop"):
            mapped = [int(entry.attrib["external_port_id"]) for entry in layer.findall("port_map/*")]
            assert [port for port in mapped if port >= 0] == ports[2 if layer.get("type") == "Loop" else 0 :]
