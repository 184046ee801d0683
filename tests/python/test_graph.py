import contextlib
import gc
import random
from pathlib import Path

import numpy as np
import onnx
import pytest
import regraft
from regraft import _core, op

from tests.builder import Builder
from tests.python.support import assert_is

LOOP = """graph(xs: f32[T,4], h0: f32[4], w: f32[4], p: bool) {
  h_end, ys = Loop() {
    carry h0 -> h
    slice xs -> x, reverse
    invariant w -> w
    h2 = Add(Mul(x, w), h)
    next h = h2 -> h_end
    stack h2 -> ys, axis=1
  }
  z = If(p) { invariant h_end -> a then { return Neg(a) } else { return a } }
  return z, ys, Shape(xs) as s
}"""
CHAIN = "graph(x: f32[N,4]) { a = Relu(x) return Softmax(a) as y }"


def test_walking():
    graph = regraft.parse(LOOP).graph
    assert [node.op for node in graph.walk()] == ["Loop", "Mul", "Add", "If", "Neg", "Shape"]
    loop, branch, shape = graph.nodes
    carry, piece, invariant, stack = loop.ports
    assert [(port.role, port.axis, port.reverse) for port in (piece, stack)] == [
        ("slice", 0, True),
        ("stack", 1, False),
    ]
    assert (carry.input.name, carry.parameter.name, carry.result.name, carry.output.name) == ("h0", "h", "h2", "h_end")
    assert loop.body.owner == loop
    assert loop.body.inputs == [carry.parameter, piece.parameter, invariant.parameter]
    assert invariant.parameter.is_invariant
    assert carry.output.users == [branch]
    assert carry.result.use_count == 2
    assert len(branch.ports[1].results) == 2
    assert graph.output_names == ["z", "ys", "s"]

    steps, width = piece.input.shape
    assert stack.output.shape == (4, steps) == (width, loop.trip_count)
    assert shape.output.contents == (steps, 4)
    assert str(stack.output.type) == "f32[4,T]"
    assert (steps + 1) * 2 - 2 * steps == 2
    # Neither can be proved.
    assert (steps == 1, steps != 1, steps >= 0) == (False, False, True)


def test_a_constant_is_a_view_of_its_file_that_outlives_the_model(tmp_path):
    weights = np.arange(4096, dtype=np.float32).reshape(64, 64)
    net = Builder()
    net.output(net.op("MatMul", net.input((1, 64)), weights), (1, 64))
    path = tmp_path / "m.onnx"
    onnx.save(net.model(), path)
    array = regraft.load(path).graph.walk("MatMul")[0].operands[1].array
    gc.collect()
    mappings = [
        line.split()[0].split("-") for line in Path("/proc/self/maps").read_text().splitlines() if str(path) in line
    ]
    assert any(int(start, 16) <= array.ctypes.data < int(end, 16) for start, end in mappings)
    path.unlink()
    np.testing.assert_array_equal(array, weights)
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.flags.writeable = True


@pytest.mark.parametrize("name", [name for _, name, *_ in _core.element_types()])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 3)])
def test_arrays_of_every_type_come_back(name, shape):
    dtype = regraft.ElementType(name)
    counted = (np.arange(np.prod(shape, dtype=int)) % 3 > 0).astype(np.float32).reshape(shape)
    array = counted.astype(str).astype(object) if name == "string" else counted.astype(dtype).T
    model = regraft.parse("graph() { return f32{0} as y }")
    with model.edit() as patch:
        value = patch.add(array)
        assert (value.dtype, value.shape) == (name, array.shape)
        assert value.array.dtype == array.dtype
        assert repr(value.array.tolist()) == repr(array.tolist())


def test_a_reshaped_view_is_shared_and_any_other_array_is_copied():
    model = regraft.parse("graph() { return f32[2,2]{1, 2, 3, 4} as y }")
    view = model.graph.outputs[0].array
    own = np.ones(2, ">i4")
    with model.edit() as patch:
        assert np.shares_memory(patch.add(view.reshape(4)).array, view)
        assert patch.add(view.T).array.tolist() == [[1, 3], [2, 4]]
        copied = patch.add(own)
        own[:] = 0
        assert copied.array.tolist() == [1, 1]


def test_an_edit_is_saved(tmp_path):
    model = regraft.parse(CHAIN)
    softmax = model.graph.nodes[1]
    assert softmax.attributes == {"axis": -1}
    with model.edit() as patch:
        left, right = op.Split(op.Mul(softmax.operands[0], 0.5), [1, 3], axis=1, outputs=2)
        patch.replace(softmax.output, op.Cast(op.Concat(right, left, axis=1), to="f32"))
    model.save(tmp_path / "m.onnx")
    assert_is(
        regraft.load(tmp_path / "m.onnx"),
        """graph(x: f32[N,4]) {
          l, r = Split(Mul(Relu(x), f32{0.5}), [1, 3], axis=1)
          return Cast(Concat(r, l, axis=1), to=f32) as y
        }""",
    )


def test_facts_follow_an_edit():
    model = regraft.parse("graph(x: f32[*], z: f32[3]) { return Neg(Relu(x)) as y }")
    with model.edit() as patch:
        patch.set_operand(model.graph.nodes[0], 0, model.graph.inputs[1])
    assert model.graph.outputs[0].shape == (3,)


def test_a_loop_is_built_and_its_ports_edited():
    model = regraft.parse("graph(xs: f32[T,4], w: f32[4]) { return Mul(xs, w) as y }")
    (product,), (xs, w) = model.graph.nodes, model.graph.inputs
    with model.edit() as patch:
        loop = patch.add_loop(model.graph)
        step = patch.add_port(loop, "slice", xs).parameter
        spare = patch.add_port(loop, "iteration")
        inner = patch.copy(product, {xs: step}, loop.body)
        patch.replace(product.output, patch.add_port(loop, "stack", results=[inner.output]).output)
    with model.edit() as patch:
        patch.remove_port(spare)
    assert_is(
        model,
        """graph(xs: f32[T,4], w: f32[4]) {
          y = Loop() { slice xs -> x invariant w -> w stack Mul(x, w) -> y }
          return y
        }""",
    )
    assert w.is_valid
    assert not spare.is_valid


def test_a_failed_edit_is_undone():
    model = regraft.parse(CHAIN)
    x, relu, y = model.graph.inputs[0], model.graph.nodes[0], model.graph.outputs[0]
    with pytest.raises(regraft.Error, match=r"undone: i64\[2\] cannot stand for f32"), model.edit() as patch:
        patch.replace(y, op.Shape(x))
    with pytest.raises(regraft.Error, match="would depend on itself"), model.edit() as patch:
        patch.set_operand(relu, 0, y)
    with contextlib.suppress(ZeroDivisionError), model.edit() as patch:
        patch.replace(y, x)
        raise ZeroDivisionError
    model.edit().replace(y, x)
    assert_is(model, CHAIN)


def test_stale_handles_raise():
    model, other = regraft.parse(CHAIN), regraft.parse(CHAIN)
    relu = model.graph.nodes[0]
    patch = model.edit()
    undone = patch.add(op.Neg(relu.output))
    for action in (model.edit, model.text, lambda: regraft.optimize(model)):
        with pytest.raises(regraft.Error, match="patch that is not finished"):
            action()
    with pytest.raises(regraft.StaleError, match="another model"):
        patch.replace(relu.output, other.graph.inputs[0])
    patch.roll_back()
    with pytest.raises(regraft.StaleError, match="finished"):
        patch.erase(relu)
    with model.edit() as patch:
        patch.replace(relu.output, relu.operands[0])
    for action in (lambda: relu.op, lambda: undone.shape):
        with pytest.raises(regraft.StaleError, match="erased or rolled back"):
            action()
    assert repr(relu) == "<Node (stale)>"


def test_handles_do_not_outlive_a_callback():
    kept = []
    keep = regraft.graph_pass(name="keep")(lambda graph, patch: kept.extend([graph, graph.nodes[0], patch]))
    regraft.optimize(regraft.parse(CHAIN), plugins=keep)
    graph, node, patch = kept
    for action in (lambda: graph.nodes, lambda: node.outputs, lambda: patch.add([1])):
        with pytest.raises(regraft.StaleError):
            action()


def test_find():
    model = regraft.parse(LOOP)
    (found,) = model.find(lambda a, b, c: op.Add(op.Mul(a, b), c))
    assert (found["root"].op, found["c"].name) == ("Add", "h")
    assert model.find("Neg(a) where rank(a) == 2") == []


def test_random_edits_raise_or_leave_a_sound_graph(seed):
    generator = random.Random(seed)

    def choice(items):
        if not items:
            raise regraft.Error("nothing to choose from")
        return generator.choice(items)

    model = regraft.parse(LOOP)
    nodes, values, ports, graphs = [], [], [], [model.graph]
    roles = ["iteration", "while", "carry", "slice", "invariant", "stack", "concat", "last", "branch"]
    ops = ["Add", "Relu", "Concat", "Constant", "Select", "LSTMCell", "Shape", "my::Op"]

    def some():
        return [choice(values) for _ in range(choice([0, 1, 1, 2]))]

    steps = [
        lambda: patch.add(op[choice(ops)](*some()), choice([None, *graphs])),
        lambda: patch.replace(choice(values), choice(values)),
        lambda: patch.set_operand(choice(nodes), 0, choice(values)),
        lambda: patch.set_input(choice(ports), choice(values)),
        lambda: patch.set_result(choice(ports), choice(values), choice([0, 0, 1])),
        lambda: patch.add_port(choice(ports).node, choice(roles), choice([None, choice(values)]), results=some()),
        lambda: patch.add_port(choice(nodes), choice(roles), *some()[:1], axis=choice([0, 0, 7])),
        lambda: patch.remove_port(choice(ports)),
        lambda: patch.add_loop(choice(graphs), *some()[:1]),
        lambda: patch.add_if(choice(graphs), choice(values)),
        lambda: patch.copy(choice(nodes), graph=choice(graphs)),
        lambda: patch.erase(choice(nodes)),
        lambda: [(node.can_fail, node.cost, node.trip_count) for node in [choice(nodes)]],
    ]
    for _ in range(60):
        with contextlib.suppress(regraft.Error), model.edit() as patch:
            for _ in range(choice([1, 3, 12])):
                nodes = model.graph.walk() + nodes[:2]
                live = [node for node in nodes if node.is_valid]
                graphs = [model.graph, *(body for node in live for body in node.bodies)]
                ports = [port for node in live for port in node.ports] + ports[:1]
                values = [value for part in graphs for value in part.inputs] + values[-2:]
                values += [value for node in live for value in node.outputs]
                with contextlib.suppress(regraft.Error):
                    choice(steps)()
        assert not regraft.parse(model.text()).diff(model)
