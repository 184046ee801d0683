"""Reads and edits ONNX graphs, at every depth."""

from collections.abc import Iterator

import onnx
from onnx import GraphProto, ModelProto, TensorProto

from tests.builder import Builder, Shape
from tests.differential.support import all_nodes


def copy_of(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def bodies_of(node: onnx.NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_graphs(graph: GraphProto) -> list[GraphProto]:
    return [graph, *(body for node in all_nodes(graph) for body in bodies_of(node))]


def all_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    for inner in all_graphs(graph):
        yield from inner.initializer
        yield from (attribute.t for node in inner.node for attribute in node.attribute if attribute.HasField("t"))


def names_read(graph: GraphProto) -> set[str]:
    return {name for node in all_nodes(graph) for name in node.input} | {
        item.name for inner in all_graphs(graph) for item in inner.output
    }


def redirect(graph: GraphProto, old: str, new: str) -> None:
    """Makes every node that reads `old` read `new`."""
    for node in all_nodes(graph):
        node.input[:] = [new if name == old else name for name in node.input]


def builder_beside(model: ModelProto) -> Builder:
    """Its names are new to the model."""
    names = [name for node in all_nodes(model.graph) for name in node.output]
    names += [item.name for graph in all_graphs(model.graph) for item in [*graph.input, *graph.initializer]]
    suffixes = [name.rpartition("_")[2] for name in names]
    return Builder(first_number=1 + max((int(suffix) for suffix in suffixes if suffix.isdigit()), default=0))


def splice(graph: GraphProto, position: int, builder: Builder) -> None:
    """Moves what was built into the graph, with the nodes before the one at `position`."""
    for node in reversed(builder.graph.node):
        graph.node.insert(position, node)
    graph.initializer.extend(builder.graph.initializer)
    graph.input.extend(builder.graph.input)
    graph.output.extend(builder.graph.output)


def drop_unused(graph: GraphProto) -> None:
    """The inputs stay."""
    needed = {item.name for item in graph.output}
    for position, node in reversed(list(enumerate(graph.node))):
        if needed.isdisjoint(node.output):
            del graph.node[position]
            continue
        needed.update(filter(None, node.input))
        for body in bodies_of(node):
            drop_unused(body)
            needed |= names_read(body)
    for position, tensor in reversed(list(enumerate(graph.initializer))):
        if tensor.name not in needed:
            del graph.initializer[position]


def shape_of(declared: onnx.TypeProto) -> Shape | None:
    if not declared.tensor_type.HasField("shape"):
        return None
    dims = declared.tensor_type.shape.dim
    return tuple(dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in dims)


def forget_types(model: ModelProto) -> None:
    """Leaves only what inference cannot work out, so that no edit makes a declaration stale."""
    for graph in all_graphs(model.graph):
        del graph.value_info[:]
        for item in graph.output:
            item.ClearField("type")
    for node in all_nodes(model.graph):
        for body in bodies_of(node):
            for item in body.input[2 * (node.op_type == "Loop") :]:
                item.ClearField("type")


def inferred_types(model: ModelProto) -> dict[str, onnx.TypeProto]:
    """Raises an error if the model is not valid."""
    inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    types: dict[str, onnx.TypeProto] = {}
    for graph in all_graphs(inferred.graph):
        types |= {
            item.name: onnx.helper.make_tensor_type_proto(item.data_type, item.dims) for item in graph.initializer
        }
        types |= {
            item.name: item.type for item in [*graph.input, *graph.output, *graph.value_info] if item.type.ByteSize()
        }
    return types
