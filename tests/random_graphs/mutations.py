"""Small random edits, which turn a match of a rewrite into another match or a near miss."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, helper, numpy_helper

from tests.builder import BOOL, F32, I64, Builder, Operand, Shape
from tests.differential.support import all_nodes
from tests.random_graphs import graphs
from tests.random_graphs.elements import NUMBER_TYPES, SPECIAL_FLOATS, dtype_of
from tests.random_graphs.models import END, Generator, Value

OP_FAMILIES = [
    family.split()
    for family in [
        "Add Sub Mul Div Min Max Pow Sum Mean PRelu Mod",
        "Less Greater LessOrEqual GreaterOrEqual Equal",
        "And Or Xor",
        "Relu Tanh Sigmoid Neg Abs Exp Sqrt Erf Reciprocal Floor Ceil Round Sign Softplus Softsign Identity Log Elu "
        "LeakyRelu HardSigmoid HardSwish Selu Sin",
        "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSumExp",
        "Softmax LogSoftmax Hardmax",
        "ArgMax ArgMin",
        "MaxPool AveragePool LpPool",
        "GlobalMaxPool GlobalAveragePool",
        "Conv ConvTranspose",
        "MatMul Gemm",
        "Squeeze Unsqueeze",
        "Reshape Expand Tile",
        "Gather GatherElements",
        "LayerNormalization RMSNormalization",
        "IsNaN IsInf",
    ]
]
WORDS = {
    ("Pad", "mode"): "constant reflect edge wrap",
    ("Resize", "mode"): "nearest linear cubic",
    ("DepthToSpace", "mode"): "DCR CRD",
    "auto_pad": "NOTSET VALID SAME_UPPER SAME_LOWER",
    "approximate": "none tanh",
    "coordinate_transformation_mode": "half_pixel asymmetric align_corners pytorch_half_pixel",
    "direction": "forward reverse",
    "nearest_mode": "floor ceil round_prefer_floor round_prefer_ceil",
    "reduction": "none add mul max min",
}
# Changing these makes a model random, or changes nothing that a runtime must obey.
FIXED_ATTRIBUTES = {"training_mode", "seed", "stash_type", "num_scan_inputs", "softmax_precision"}


class Mutator:
    """Each edit changes the model in place. It may raise IndexError if it finds nothing to change, and may leave the
    model invalid."""

    def __init__(self, model: onnx.ModelProto, types: dict[str, onnx.TypeProto], source: random.Random) -> None:
        self.model, self.graph, self.types = model, model.graph, types
        self.random, self.choose = source, source.choice
        self.builder = graphs.builder_beside(model)

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def element(self, name: str) -> int:
        return self.types[name].tensor_type.elem_type if name in self.types else 0

    def shape(self, name: str) -> Shape | None:
        return graphs.shape_of(self.types[name]) if name in self.types else None

    def place(self) -> tuple[GraphProto, int, NodeProto]:
        return self.choose([(g, k, node) for g in graphs.all_graphs(self.graph) for k, node in enumerate(g.node)])

    def free_inputs(self) -> list[onnx.ValueInfoProto]:
        defaults = {tensor.name for tensor in self.graph.initializer}
        return [item for item in self.graph.input if item.name not in defaults and item.type.HasField("tensor_type")]

    def near(self, number: int, rank: int) -> int:
        other_end = number - rank if number >= 0 else number + rank
        return self.choose([number + 1, number - 1, -number, other_end, other_end, 0, 1, -1, 2])

    def change_list(self, numbers: list[int], rank: int) -> list[int]:
        if len(numbers) > 1 and self.chance(0.3):
            return self.random.sample(numbers, len(numbers))
        position = self.choose(range(len(numbers)))
        return [self.near(number, rank) if k == position else number for k, number in enumerate(numbers)]

    def change_attribute(self, node: NodeProto | None = None) -> None:
        node = node or self.place()[2]
        known = onnx.defs.get_schema(node.op_type, self.model.opset_import[0].version).attributes
        name = self.choose(sorted(known.keys() - FIXED_ATTRIBUTES))
        given = [attribute for attribute in node.attribute if attribute.name == name]
        old = given[0] if given else known[name].default_value
        rank = len(self.shape(node.input[0]) or ()) if node.input else 0
        new: Any
        kind: Any = known[name].type
        match int(kind):
            case AttributeProto.INT if name == "to":
                new = self.choose([*NUMBER_TYPES, BOOL])
            case AttributeProto.INT if name in ("axis", "start", "end") or old.i > 1:
                new = self.near(old.i, rank)
            case AttributeProto.INT:
                new = 1 - old.i
            case AttributeProto.INTS if name.endswith("directions"):
                new = [self.choose([0, 1]) for _ in old.ints]
            case AttributeProto.INTS:
                new = self.change_list(list(old.ints) or [1] * (rank - 2) * (2 if name == "pads" else 1), rank)
            case AttributeProto.FLOAT:
                new = self.choose([0.25, 0.5, 1.0, 2.0] + [0.0, -0.5] * (name != "epsilon"))
            case _:
                new = self.choose(WORDS.get((node.op_type, name), WORDS.get(name, "")).split())
        if given:
            node.attribute.remove(given[0])
        node.attribute.append(helper.make_attribute(name, new, attr_type=AttributeProto.INTS if new == [] else None))

    def change_constant(self) -> None:
        tensor = self.choose(list(graphs.all_tensors(self.graph)))
        array = numpy_helper.to_array(tensor).copy()
        where: Any = self.choose(range(array.size)) if self.chance() else slice(None)
        if self.chance(0.25):
            shapes = [(1, *array.shape), (1, 1, *array.shape), (*array.shape, 1), array.squeeze().shape]
            array = array.reshape(self.choose(shapes)) if self.chance(0.8) else np.array(array.flat[0])
        elif array.dtype.kind == "f" and self.chance(0.3):
            array.flat[:] = [self.random.uniform(-2, 2) for _ in range(array.size)]
        elif array.dtype.kind == "f":
            array.flat[where] = self.choose([*SPECIAL_FLOATS, -array.flat[0], array.flat[0] * 1.05])
        elif array.dtype.kind == "b":
            array.flat[where] = ~array.flat[where]
        elif array.dtype.kind in "iu":
            numbers = self.change_list(array.ravel().tolist(), self.choose([2, 3, 4]))
            array.flat[:] = np.array([number % 2**64 for number in numbers], np.uint64).astype(array.dtype)
            if array.dtype == np.int64 and array.shape == (1,) and self.chance(0.1):
                array[0] = self.choose([END, -END])
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))

    def change_size(self) -> None:
        """Of one axis of an input, or of all that have its size."""
        dims = [dim for item in self.free_inputs() for dim in item.type.tensor_type.shape.dim]
        old = self.choose(dims)
        names = [dim.dim_param for dim in dims if dim.dim_param]
        new = self.choose([0, 1, 1, 2, 3, 4, None, "p", "p", "q", "q", *names[:1]])
        for dim in [dim for dim in dims if dim == old] if self.chance(0.7) else [old]:
            dim.CopyFrom(helper.make_tensor_type_proto(F32, [new]).tensor_type.shape.dim[0])

    def change_rank(self) -> None:
        dims = self.choose(self.free_inputs()).type.tensor_type.shape.dim
        if self.chance():
            del dims[0]
        else:
            dims.insert(0, onnx.TensorShapeProto.Dimension(dim_value=self.choose([1, 2])))

    def change_type(self) -> None:
        old = self.element(self.choose(self.free_inputs()).name)
        new = self.choose([TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.INT32, I64] * 2 + NUMBER_TYPES)
        for tensor in graphs.all_tensors(self.graph):
            if tensor.data_type == old:
                tensor.CopyFrom(
                    numpy_helper.from_array(numpy_helper.to_array(tensor).astype(dtype_of(new)), tensor.name)
                )
        for item in self.graph.input:
            if item.type.tensor_type.elem_type == old:
                item.type.tensor_type.elem_type = new
        for node in all_nodes(self.graph):
            for attribute in node.attribute:
                if attribute.name == "to" and attribute.i == old:
                    attribute.i = new

    def change_op(self) -> None:
        node = self.place()[2]
        node.op_type = self.choose([op for family in OP_FAMILIES if node.op_type in family for op in family])

    def swap_operands(self) -> None:
        operands = self.place()[2].input
        k = self.choose(range(len(operands) - 1))
        operands[k], operands[k + 1] = operands[k + 1], operands[k]

    def read_another_value(self) -> None:
        graph, position, node = self.place()
        k = self.choose(range(len(node.input)))
        earlier = [item.name for item in [*graph.input, *graph.initializer]]
        earlier += [name for other in graph.node[:position] for name in other.output if name]
        alike = [name for name in earlier if self.element(name) == self.element(node.input[k])]
        node.input[k] = self.choose([name for name in alike if self.shape(name) == self.shape(node.input[k])] or alike)

    def expose(self, graph: GraphProto, name: str) -> None:
        """Makes a value of the main graph, or of a loop in it, an output too."""
        if graph is not self.graph:
            owners = [node for node in self.graph.node if any(body is graph for body in graphs.bodies_of(node))]
            loop = self.choose([node for node in owners if node.op_type != "If"])
            graph.output.add(name=name)
            loop.output.append(name := self.builder.new_name("stack"))
            for attribute in loop.attribute:
                if attribute.name.startswith("scan_output"):
                    attribute.ints.append(0)
        if all(item.name != name for item in self.graph.output):
            self.graph.output.add(name=name)

    def share_value(self) -> None:
        graph, _, node = self.place()
        self.expose(graph, self.choose([name for name in node.output if name]))

    def add_twin(self) -> None:
        graph, position, node = self.place()
        twin = NodeProto(op_type=node.op_type, input=node.input, attribute=node.attribute)
        twin.output.extend(self.builder.new_name("twin") for _ in node.output)
        if self.chance():
            self.change_attribute(twin)
        graph.node.insert(position, twin)
        self.expose(graph, twin.output[0])

    def fix_input(self) -> None:
        item = self.choose(self.free_inputs())
        shape = self.choose([shape for shape in [self.shape(item.name)] if shape is not None])
        sizes = self.choose([sizes for sizes in [[s for s in shape if isinstance(s, int)]] if len(sizes) == len(shape)])
        numbers = np.random.default_rng(self.random.getrandbits(32)).uniform(-1, 3, sizes)
        dtype = dtype_of(self.element(item.name))
        array = np.asarray(numbers > 1 if dtype.kind == "b" else numbers).astype(dtype)
        self.graph.initializer.append(numpy_helper.from_array(array, item.name))
        if self.chance(0.8):
            self.graph.input.remove(item)

    def detour(self, x: str, element: int, rank: int) -> str:
        """A value of the type and shape of `x`."""
        op = self.builder.op
        perm, axis = self.random.sample(range(rank), rank), self.random.randint(-rank, max(rank - 1, 0))

        def scaled(y: str) -> str:
            number = np.array(self.choose([0, 1, 1, 2, -1, 0.5])).astype(dtype_of(element))
            operands: list[Operand] = [y, number]
            return op(self.choose(["Add", "Mul", "Sub", "Max", "Min"]), *self.random.sample(operands, 2))

        def turned() -> str:
            y = op("Transpose", x, perm=self.choose([perm] * bool(perm)))
            return op("Transpose", scaled(y) if self.chance() else y, perm=[perm.index(k) for k in range(rank)])

        def rejoined() -> str:
            cut = [self.choose([0, 1, 2, -1])]
            parts = [op("Slice", x, [0], cut, [axis]), op("Slice", x, cut, [END], [axis])]
            return op("Concat", *self.random.sample(parts, 2), axis=axis)

        detours: list[Callable[[], str]] = [
            lambda: scaled(x),
            lambda: op(self.choose(["Neg", "Relu", "Abs", "Tanh", "Not", "Identity"]), x),
            lambda: op("Cast", op("Cast", x, to=self.choose([F32, TensorProto.DOUBLE, I64, BOOL])), to=element),
            lambda: op("Squeeze", op("Unsqueeze", x, [axis]), [axis]),
            lambda: op("Reshape", scaled(op("Reshape", x, [-1])), op("Shape", x)),
            lambda: op("Expand", op("Slice", x, [0], [1], [axis]), op("Shape", x)),
            lambda: op("Slice", x, [-1], [-END], [axis], [-1]),
            turned,
            rejoined,
        ]
        return self.choose(detours)()

    def interpose(self) -> None:
        graph, position, node = self.place()
        k = self.choose([k for k, name in enumerate(node.input) if self.element(name)])
        node.input[k] = self.detour(node.input[k], self.element(node.input[k]), len(self.shape(node.input[k]) or ()))
        graphs.splice(graph, position, self.builder)

    def bypass(self) -> None:
        node = self.place()[2]
        graphs.redirect(self.graph, node.output[0], self.choose([name for name in node.input if name]))

    def extend(self) -> None:
        """Random steps after an output."""
        generator = Generator(self.random.getrandbits(32), graph=self.builder)
        names = [item.name for item in self.graph.output if self.element(item.name) == F32]
        name, shape = self.choose([(name, shape) for name in names if (shape := self.shape(name)) is not None])
        generator.values.append(Value(name, tuple(generator.new_size() if size is None else size for size in shape)))
        generator.grow(self.random.randint(1, 3))
        graphs.splice(self.graph, len(self.graph.node), self.builder)
        next(item for item in self.graph.output if item.name == name).name = generator.values[-1].name

    def enclose(self, body: Builder) -> list[str]:
        """Moves the nodes into the body, and returns the results."""
        body.graph.node.extend(self.graph.node)
        results = [body.op("Identity", item.name) for item in self.graph.output]
        del self.graph.node[:], self.graph.output[:]
        return results

    def finish(self, op: str, operands: list[Any], count: int, **attributes: Any) -> None:
        self.builder.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in self.builder.node(op, operands, count, **attributes)
        )
        graphs.splice(self.graph, 0, self.builder)

    def put_in_branch(self) -> None:
        """The other branch does the same work, but for one edit."""
        other = Mutator(graphs.copy_of(self.model), self.types, self.random)
        self.choose([other.change_op, other.swap_operands, other.change_attribute, other.read_another_value])()
        branches = [Builder(self.builder), Builder(self.builder)]
        for mutator, branch in zip([self, other], branches, strict=True):
            branch.graph.output.extend(onnx.ValueInfoProto(name=name) for name in mutator.enclose(branch))
        flag, count = self.builder.input((), BOOL), len(branches[0].graph.output)
        self.finish("If", [flag], count, then_branch=branches[0].graph, else_branch=branches[1].graph)

    def put_in_loop(self) -> None:
        """Each input becomes a slice or a carry, or stays the same on every trip."""
        lengths: Shape = ("steps", "steps", 1, 3)
        body, is_scan, steps = Builder(self.builder), self.chance(), self.choose(lengths)
        inputs = self.free_inputs()
        trip = "" if is_scan else body.input((), I64)
        if not is_scan:
            body.output(body.op("Identity", body.input((), BOOL)), (), BOOL)
        first = self.choose(inputs)
        carried: dict[str, int] = {}
        for item in inputs:
            alike = [k for k, output in enumerate(self.graph.output) if self.types.get(output.name) == item.type]
            if item is not first and alike and self.chance():
                carried[item.name] = self.choose(alike)
                graphs.redirect(self.graph, item.name, body.input(None, self.element(item.name)))
        sliced = [item for item in inputs if item is first or (item.name not in carried and self.chance(0.4))]
        axes = [self.random.randint(0, len(self.shape(item.name) or ())) * self.chance(0.4) for item in sliced]
        for item, axis in zip(sliced, axes, strict=True):
            size = helper.make_tensor_type_proto(F32, [steps]).tensor_type.shape.dim[0]
            item.type.tensor_type.shape.dim.insert(axis, size)
            step = (
                body.input(None, self.element(item.name)) if is_scan else body.op("Gather", item.name, trip, axis=axis)
            )
            graphs.redirect(self.graph, item.name, step)
        results = self.enclose(body)
        results = [body.op("Identity", results[k]) for k in carried.values()] + results
        body.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
        if is_scan:
            settings = {"scan_input_axes": axes, "scan_input_directions": [self.choose([0, 0, 1]) for _ in axes]}
            operands = [*carried, *(item.name for item in sliced)]
            self.finish("Scan", operands, len(results), body=body.graph, num_scan_inputs=len(axes), **settings)
        else:
            count = self.builder.op("Gather", self.builder.op("Shape", first.name), axes[sliced.index(first)])
            self.finish("Loop", [count, np.array(True), *carried], len(results), body=body.graph)

    def mutate(self) -> None:
        often = [self.change_attribute, self.change_constant, self.change_size]
        sometimes = [self.change_op, self.change_type, self.interpose, self.share_value, self.put_in_loop]
        rarely = [self.change_rank, self.swap_operands, self.read_another_value, self.add_twin, self.fix_input]
        rarely += [self.bypass, self.extend, self.put_in_branch]
        self.choose([*often * 5, *sometimes * 2, *rarely])()
