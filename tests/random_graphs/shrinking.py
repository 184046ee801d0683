"""Cuts a case down while it keeps its fault, and prints it as a golden test."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import regraft
from onnx import ModelProto

from tests.differential.support import Failure, all_nodes, run
from tests.random_graphs import graphs
from tests.random_graphs.cases import Case, completed, saved


def _edited(case: Case) -> tuple[Case, onnx.GraphProto]:
    copy = dataclasses.replace(case, model=graphs.copy_of(case.model))
    graphs.forget_types(copy.model)
    return copy, copy.model.graph


def _tidied(case: Case) -> Case:
    graph = case.model.graph
    graphs.drop_unused(graph)
    read = graphs.names_read(graph)
    for item in [item for item in graph.input if item.name not in read]:
        graph.input.remove(item)
    names = {item.name for item in graph.input}
    return dataclasses.replace(case, feeds=[{k: v for k, v in feed.items() if k in names} for feed in case.feeds])


def _size(case: Case) -> tuple[int, ...]:
    inner = graphs.all_graphs(case.model.graph)
    nodes = sum(1 + (node.op_type != "Identity") for node in all_nodes(case.model.graph))
    return nodes, sum(len(graph.output) for graph in inner), len(case.feeds), len(case.options)


def _inner_values(model: ModelProto) -> list[str]:
    return [name for node in model.graph.node for name in node.output if name and node.op_type != "Constant"]


def _fewer_feeds(case: Case) -> Iterator[Case]:
    """OpenVINO keeps state, so it may take several to show a fault."""
    yield dataclasses.replace(case, options={})
    for feed in case.feeds:
        yield dataclasses.replace(case, feeds=[feed])
    for k in range(len(case.feeds)):
        yield dataclasses.replace(case, feeds=case.feeds[:k] + case.feeds[k + 1 :])


def _earlier_outputs(case: Case) -> Iterator[Case]:
    for name in _inner_values(case.model):
        copy, graph = _edited(case)
        del graph.output[:]
        graph.output.add(name=name)
        yield copy
    for k in range(len(case.model.graph.output)):
        copy, graph = _edited(case)
        del graph.output[k]
        yield copy


def _later_inputs(case: Case, folder: Path) -> Iterator[Case]:
    """An inner value becomes an input, and is fed what it held."""
    probe, graph = _edited(case)
    names = _inner_values(case.model)
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    path = saved(probe.model, folder)
    runs = [outputs for feed in case.feeds if not isinstance(outputs := run(path, feed), Failure)]
    for k, name in reversed(list(enumerate(names))):
        values = [outputs[k] for outputs in runs]
        if len(runs) < len(case.feeds) or not isinstance(values[0], np.ndarray):
            continue
        for shape in (values[0].shape, (None,) * values[0].ndim):
            copy, graph = _edited(case)
            builder = graphs.builder_beside(copy.model)
            fed = builder.input(shape, onnx.helper.np_dtype_to_tensor_dtype(values[0].dtype))
            graphs.splice(graph, 0, builder)
            graphs.redirect(graph, name, fed)
            copy.feeds = [feed | {fed: value} for feed, value in zip(case.feeds, values, strict=True)]
            yield copy


def _bypassed_nodes(case: Case) -> Iterator[Case]:
    for position, node in reversed(list(enumerate(all_nodes(case.model.graph)))):
        for operand in filter(None, node.input[:3]):
            copy, graph = _edited(case)
            if node.op_type == "Identity" or len(node.output) > 1:
                graphs.redirect(graph, node.output[0], operand)
            else:
                list(all_nodes(graph))[position].CopyFrom(onnx.helper.make_node("Identity", [operand], node.output))
            yield copy


def _drop_result(node: onnx.NodeProto, k: int) -> None:
    """With its carry, if it has one."""
    skipped = node.op_type == "Loop"
    attributes = {attribute.name: attribute for attribute in node.attribute}
    slices = attributes["num_scan_inputs"].i if node.op_type == "Scan" else 0
    carries = 0 if node.op_type == "If" else len(node.input) - 2 * skipped - slices
    for body in graphs.bodies_of(node):
        del body.output[k + skipped]
        if k < carries:
            graphs.redirect(body, body.input[k + 2 * skipped].name, node.input[k + 2 * skipped])
            del body.input[k + 2 * skipped], node.input[k + 2 * skipped]
    for name in attributes.keys() & {"scan_output_axes", "scan_output_directions"} if k >= carries else ():
        del attributes[name].ints[k - carries]
    del node.output[k]


def _simpler_bodies(case: Case) -> Iterator[Case]:
    for index, inner in enumerate(graphs.all_graphs(case.model.graph)):
        for position, node in enumerate(inner.node):
            if node.op_type not in ("If", "Loop", "Scan"):
                continue
            for k in range(len(node.output)):
                copy, graph = _edited(case)
                _drop_result(graphs.all_graphs(graph)[index].node[position], k)
                yield copy
            for body in graphs.bodies_of(node) if node.op_type == "If" else ():
                copy, graph = _edited(case)
                owner, builder = graphs.all_graphs(graph)[index], graphs.builder_beside(copy.model)
                builder.graph.node.extend(body.node)
                builder.graph.initializer.extend(body.initializer)
                for result, name in zip(body.output, node.output, strict=True):
                    builder.graph.node.append(onnx.helper.make_node("Identity", [result.name], [name]))
                del owner.node[position]
                graphs.splice(owner, position, builder)
                yield copy


def shrink(case: Case, has_fault: Callable[[Case], bool], folder: Path) -> Case:
    def first_smaller(drafts: Iterator[Case]) -> Case | None:
        smaller = (draft for draft in map(_tidied, drafts) if draft.model.graph.output and _size(draft) < _size(case))
        return next((valid for draft in smaller if (valid := completed(draft, folder)) and has_fault(valid)), None)

    cuts: list[Callable[[Case], Iterator[Case]]] = [_fewer_feeds, _earlier_outputs]
    cuts += [lambda case: _later_inputs(case, folder), _simpler_bodies, _bypassed_nodes]
    size = None
    while size != _size(case):
        size = _size(case)
        for cut in cuts:
            while found := first_smaller(cut(dataclasses.replace(case, model=graphs.copy_of(case.model)))):
                case = found
    return case


def as_golden(case: Case, title: str, target: str) -> str:
    """`regraft test --update` adds the expectation, once the fault is mended."""
    lines = [f"=== {title}", f"target: {target}"]
    if target == "xml" and case.route != ("optimize",):
        lines.append("passes:" if case.route == ("convert",) else "# It is converted to IR first.")
    for key, value in case.options.items():
        setting = f"{key}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
        lines.append(f"# {setting}" if key == "opset" else setting)
    for feed in case.feeds[:2]:
        for name, value in feed.items():
            spelt = (
                f"{list(value.shape)} {' '.join(map(str, value.flat[:12]))}" if isinstance(value, np.ndarray) else value
            )
            lines.append(f"# {name} = {spelt}")
    model = regraft.load(case.model)
    for node in model.graph.walk():
        for value in node.outputs:
            value.name = ""
    return "\n".join([*lines, model.text(metadata=False)])
