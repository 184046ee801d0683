"""TensorIterator, Loop and If, as OpenVINO writes them and as it runs ours."""

from xml.etree import ElementTree

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest

from tests.command import regraft
from tests.differential.support import assert_same
from tests.openvino.support import Loop, Range, backward, check_ir, floats, layers, outputs_of, parameter, save, weights


def number(value, dtype=np.int64):
    return ops.constant(np.array(value, dtype))


def running_sum(loop, xs, h0, inward, outward):
    x = loop.slice(xs, inward)
    h, feed_back = loop.carry(h0)
    total = ops.tanh(ops.add(x, h))
    return loop.finish([feed_back(total)], [(ops.multiply(total, x), outward)])


RANGES = {
    "forward": (Range(1), Range(1)),
    "reversed": (backward(1), backward(1)),
    "reversed in": (backward(1), Range(1)),
    "reversed out": (Range(1), backward(1)),
    "late start": (Range(1, start=2), Range(1)),
    "early end": (Range(1, end=-3), Range(1)),
    "reversed, late start": (Range(1, -2, 0, -1), backward(1)),
    "reversed, early end": (Range(1, -1, 2, -1), Range(1)),
    "pairs": (Range(1, stride=2, part_size=2), Range(1, stride=2, part_size=2)),
    "reversed triples": (backward(1, 3), backward(1, 3)),
    "some pairs": (Range(1, 2, -1, 2, 2), backward(1, 2)),
}


@pytest.mark.parametrize("length", [6, -1])
@pytest.mark.parametrize(("inward", "outward"), RANGES.values(), ids=RANGES)
def test_tensor_iterator_ranges(inward, outward, length, tmp_path):
    xs, h0 = parameter("xs", [2, length, 3]), parameter("h0", [2, inward.part_size, 3])
    source = save(tmp_path / "m.xml", running_sum(Loop(), xs, h0, inward, outward), [xs, h0])
    feeds = [
        {"xs": floats(2, size, 3), "h0": floats(2, inward.part_size, 3)} for size in {6, max(length, 12 * -length)}
    ]
    (layer,) = layers(check_ir(source, feeds), "TensorIterator")
    for entry in layer.findall("port_map/*[@axis]"):
        assert {entry.get("start"), entry.get("end")} == {"0", "-1"}


def test_tensor_iterator_with_fixed_bounds_and_a_stride(tmp_path):
    xs, ys, h0 = parameter("xs", [-1, 3]), parameter("ys", [-1, 3]), parameter("h0", [1, 3])
    outputs = running_sum(Loop(), xs, h0, Range(start=1, end=4), Range())
    outputs += running_sum(Loop(), ys, h0, Range(stride=2), Range())
    check_ir(
        save(tmp_path / "m.xml", outputs, [xs, ys, h0]), [{"xs": floats(5, 3), "ys": floats(6, 3), "h0": floats(1, 3)}]
    )


def test_tensor_iterator_counted_by_its_output(tmp_path):
    h0, loop = parameter("h0", [1, 3]), Loop()
    h, feed_back = loop.carry(h0)
    outputs = loop.finish([feed_back(ops.sin(h))], [(ops.cos(h), Range(end=4))])
    check_ir(save(tmp_path / "m.xml", outputs, [h0]), [{"h0": floats(1, 3)}])


@pytest.mark.parametrize("drop", ["Reshape", "Squeeze"])
def test_reshapes_of_the_sliced_axis_belong_to_the_ports(drop, tmp_path):
    xs, h0, loop = parameter("xs", [2, 5, 3]), parameter("h0", [2, 3]), Loop()
    x = loop.slice(xs, Range(1))
    h, feed_back = loop.carry(h0)
    total = ops.add(h, ops.squeeze(x, [1]) if drop == "Squeeze" else ops.reshape(x, [2, -1], False))
    step = ops.unsqueeze(total, [1]) if drop == "Squeeze" else ops.reshape(total, [2, 1, 3], False)
    source = save(tmp_path / "m.xml", loop.finish([feed_back(total)], [(step, Range(1))]), [xs, h0])
    check_ir(source, [{"xs": floats(2, 5, 3), "h0": floats(2, 3)}])
    text = regraft("dump", source).stdout
    assert "Add(" in text
    assert not any(word in text for word in ("Reshape", "queeze", "concat", "i64["))


@pytest.mark.parametrize("shape", [(), (1,)])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_count_iteration_and_condition(dtype, shape, tmp_path):
    n, go, h0 = parameter("n", shape, dtype), parameter("go", shape, bool), parameter("h0", [1, 2])
    loop = Loop(n, go)
    i = loop.iteration(shape, dtype)
    h, feed_back = loop.carry(h0)
    total = ops.add(h, ops.convert(i, np.float32))
    outputs = loop.finish([feed_back(total)], [(ops.negative(total), Range())], go=ops.less(i, number(4, dtype)))
    # Zero trips come first: OpenVINO would repeat an earlier inference's joined output.
    feeds = [
        {"n": np.full(shape, count, dtype), "go": np.full(shape, starts), "h0": floats(1, 2)}
        for count, starts in [(0, True), (3, False), (3, True), (9, True), (-1, True), (-7, True)]
    ]
    check_ir(save(tmp_path / "m.xml", outputs, [n, go, h0]), feeds)


def test_unlimited_count_with_a_growing_carry(tmp_path):
    h0, loop = parameter("h0", [1, 2]), Loop(number(-1))
    h, feed_back = loop.carry(h0)
    longer = ops.concat([h, ops.sin(h)], 0)
    go = ops.less(ops.gather(ops.shape_of(longer), 0, 0), number(7))
    source = save(tmp_path / "m.xml", loop.finish([feed_back(longer)], go=go), [h0])
    check_ir(source, [{"h0": floats(1, 2)}])
    assert "Loop()" in regraft("dump", source).stdout


@pytest.mark.parametrize(
    "how", [Range(), backward(), Range(stride=2, part_size=2)], ids=["forward", "reversed", "pairs"]
)
@pytest.mark.parametrize("count", [2, None])
def test_loop_with_slices_of_different_lengths(count, how, tmp_path):
    n, xs, ys = parameter("n", [], np.int64), parameter("xs", [-1, 2]), parameter("ys", [8, 2])
    loop = Loop(n if count is None else number(count))
    step = ops.reduce_sum(ops.multiply(loop.slice(xs, how), loop.slice(ys, how)), [0], True)
    source = save(tmp_path / "m.xml", loop.finish([ops.exp(step)], [(step, Range())]), [n, xs, ys])
    check_ir(source, [{"n": np.array(3), "xs": floats(length, 2), "ys": floats(8, 2)} for length in (6, 10)])


def test_carries_that_swap_and_one_that_is_not_an_output(tmp_path):
    n, a0, b0 = parameter("n", [], np.int64), parameter("a0", [2]), parameter("b0", [2])
    loop = Loop(n)
    (a, next_a), (b, next_b) = loop.carry(a0), loop.carry(b0)
    next_b(ops.add(a, loop.invariant(weights(2))))
    source = save(tmp_path / "m.xml", loop.finish([next_a(ops.negative(b))]), [n, a0, b0])
    check_ir(source, [{"n": np.array(count), "a0": floats(2), "b0": 3 * floats(2)} for count in (0, 1, 2, 5)])


@pytest.mark.parametrize(("outer", "inner"), [(None, 3), (2, None), (2, 3)])
def test_nested_loops(outer, inner, tmp_path):
    xs, h0 = parameter("xs", [2, 3, 4]), parameter("h0", [1, 1, 4])
    rows = Loop(outer and number(outer))
    row = rows.slice(xs, backward())
    h, feed_back = rows.carry(h0)
    last, steps = running_sum(Loop(inner and number(inner)), row, h, backward(1), Range(1))
    source = save(tmp_path / "m.xml", rows.finish([feed_back(last)], [(steps, Range())]), [xs, h0])
    check_ir(source, [{"xs": floats(2, 3, 4), "h0": floats(1, 1, 4)}])


def branch(condition, x, y):
    """Each branch takes only some of the inputs."""
    layer = ov.op.if_op(condition.output(0))
    a, b, c = (ops.parameter(value.get_output_partial_shape(0), np.float32) for value in (x, y, y))
    first = [ops.result(ops.add(a, b)), ops.result(a)]
    second = [ops.result(ops.exp(c)), ops.result(ops.multiply(c, weights(1, 3)))]
    layer.set_then_body(ov.Model(first, [a, b]))
    layer.set_else_body(ov.Model(second, [c]))
    layer.set_input(x.output(0), a, None)
    layer.set_input(y.output(0), b, c)
    return [layer.set_output(*results) for results in zip(first, second, strict=True)]


@pytest.mark.parametrize("shape", [(), (1,)])
def test_if(shape, tmp_path):
    p, x, y = parameter("p", shape, bool), parameter("x", [1, 3]), parameter("y", [1, 3])
    source = save(tmp_path / "m.xml", branch(p, x, y), [p, x, y])
    net = check_ir(source, [{"p": np.full(shape, p), "x": floats(1, 3), "y": -2 * floats(1, 3)} for p in (True, False)])
    (layer,) = layers(net, "If")
    assert [len(layer.findall(f"{side}_port_map/input")) for side in ("then", "else")] == [2, 1]


def test_a_scalar_branch_beside_a_vector_gives_a_vector(tmp_path):
    p, x = parameter("p", [], bool), parameter("x", [3])
    layer = ov.op.if_op(p.output(0))
    a, b = (ops.parameter([3], np.float32) for _ in range(2))
    vector, scalar = ops.result(ops.exp(a)), ops.result(ops.reduce_sum(b, [0]))
    layer.set_then_body(ov.Model([vector], [a]))
    layer.set_else_body(ov.Model([scalar], [b]))
    layer.set_input(x.output(0), a, b)
    source = save(tmp_path / "m.xml", [layer.set_output(vector, scalar)], [p, x])
    feeds = [{"p": np.array(p), "x": floats(3)} for p in (True, False)]
    check_ir(source, feeds)
    assert outputs_of(tmp_path / "optimize.onnx", feeds)[1][0].shape == (1,)


@pytest.mark.parametrize("shape", ["3", "2,3"])
def test_branches_of_different_ranks_are_refused(shape, tmp_path):
    (tmp_path / "m.rgt").write_text(f"""graph(p: bool, x: f32[{shape}]) {{
      y = If(p) {{ invariant x -> x  then {{ return Neg(x) }}  else {{ return ReduceSum(x, keepdims=0) }} }}
      return y
    }}""")
    assert "its branches give ranks" in regraft("optimize", tmp_path / "m.rgt", tmp_path / "m.xml", status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["m.rgt"]


def test_if_in_a_tensor_iterator(tmp_path):
    xs, h0, loop = parameter("xs", [6, 3]), parameter("h0", [1, 3]), Loop()
    x = loop.slice(xs, Range())
    h, feed_back = loop.carry(h0)
    first, second = branch(ops.greater(ops.reduce_sum(x, [0, 1]), number(0, np.float32)), h, x)
    source = save(tmp_path / "m.xml", loop.finish([feed_back(first)], [(second, backward())]), [xs, h0])
    check_ir(source, [{"xs": floats(6, 3), "h0": floats(1, 3)}])


# Loops that IR cannot hold as they stand, and the layers that they must become.
OUR_LOOPS = {
    "a count below zero or beyond the slices": (
        ["Loop"],
        """h, ys = Loop(n) { carry h0 -> h  slice xs -> x, axis=0, reverse
             y = Add(h, x)  next h = y -> h  stack y -> ys, axis=-1 }""",
    ),
    "slices and a condition": (
        ["Loop"],
        """h, ys = Loop() { iteration -> i  while bool{true} -> go  carry h0 -> h  slice xs -> x, axis=0
             y = Add(h, x)  next go = And(go, Less(i, i64{1}))  next h = y -> h  stack y -> ys, axis=0, reverse }""",
    ),
    "a sum that would be made in the slice's memory": (
        ["TensorIterator"],
        "h, ys = Loop() { carry h0 -> h  slice xs -> x  next h = Tanh(Add(x, h)) -> h  stack Neg(h) -> ys }",
    ),
    "ops that would write over invariants": (
        ["Loop"],
        """h, ys = Loop(n) { carry h0 -> a  carry h0 -> b  invariant Exp(xs) -> w  invariant Unsqueeze(h0, [0]) -> v
             next a = ReduceMean(ScatterND(w, i64[1,1]{2}, Unsqueeze(a, [0]), reduction="add"), [0], keepdims=0) -> h
             next b = MatMul(Add(Squeeze(v, [0]), b), f32[3,3]{0.25}) -> ys }""",
    ),
    "carries that are handed back, or reset": (
        ["Loop"],
        """h, _, ys = Loop(n) { carry h0 -> s  carry Exp(h0) -> w  carry h0 -> v  invariant Neg(h0) -> again
             next s = Add(Mul(s, w), v) -> h  next w = w -> _  next v = again -> ys }""",
    ),
    "a carry that grows, or never does": (
        ["Loop"],
        "h, ys = Loop(n) { carry h0 -> h  slice xs -> x  next h = Concat(h, x, x, axis=0) -> h  stack x -> ys }",
    ),
    "a slice that only counts": (
        ["Loop"],
        "h, ys = Loop() { carry h0 -> h  slice xs -> x, axis=-1  next h = Sin(h) -> h  stack h -> ys, axis=0 }",
    ),
    "wide steps": (
        ["TensorIterator"],
        "h, ys = Loop() { slice xs -> x, axis=0  last Neg(x) -> h  concat x -> ys, axis=0, reverse }",
    ),
    "a carry that is not read, and a first condition": (
        ["Loop"],
        """h, ys = Loop(n) { while Less(n, i64{9}) -> go  carry h0 -> h  invariant xs -> xs
             next go = go  next h = Reshape(xs, [-1]) -> h  stack Exp(xs) -> ys, axis=0 }""",
    ),
    "carries that swap": (
        ["Loop"],
        "h, ys = Loop(n) { carry h0 -> a  carry Neg(h0) -> b  next a = b -> h  next b = a -> ys }",
    ),
    "a delay line": (
        ["TensorIterator"],
        """_, h, ys = Loop() { carry h0 -> a  carry Neg(h0) -> b  slice xs -> x, axis=0
             next a = x -> _  next b = a -> h  stack b -> ys, axis=0 }""",
    ),
    "a flag and a number that lag": (
        ["Loop"],
        """_, h, _, ys = Loop(n) { iteration -> i  carry bool{false} -> p  carry bool{true} -> q
             carry i64{16777217} -> j  carry i64{7} -> k
             next p = Not(p) -> _  next q = p -> h  next j = i -> _  next k = Mul(j, i64{1}) -> ys }""",
    ),
    "one value for two carries": (
        ["Loop"],
        "h, ys = Loop(n) { carry h0 -> a  carry Neg(h0) -> b  y = Sub(a, Sin(b))  next a = y -> h  next b = y -> ys }",
    ),
    "slices in slices": (
        ["TensorIterator", "Loop"],
        """h, ys = Loop() { carry h0 -> h  slice xs -> x, axis=0
             y = Loop() { slice x -> e, axis=0  stack Exp(e) -> y, axis=0, reverse }
             next h = Add(h, y) -> h  stack y -> ys, axis=1 }""",
    ),
}


@pytest.mark.parametrize("length", ["4", "T"])
@pytest.mark.parametrize(("types", "text"), OUR_LOOPS.values(), ids=OUR_LOOPS)
def test_our_loops_run_in_openvino(types, text, length, tmp_path):
    source, ir, reference = (tmp_path / f"m.{suffix}" for suffix in ("rgt", "xml", "onnx"))
    source.write_text(f"graph(n: i64, xs: f32[{length},3], h0: f32[3]) {{\n{text}\nreturn h, ys\n}}")
    regraft("convert", source, ir)
    regraft("convert", source, reference)
    feeds = [{"n": np.array(n), "xs": floats(4, 3), "h0": floats(3)} for n in (2, 3, 9, 0, -2, 1)]
    assert_same(outputs_of(ir, feeds), outputs_of(reference, feeds), may_stack_nothing=True)
    net = check_ir(ir, feeds)
    assert [layer.get("type") for layer in net.iter("layer") if layer.find("body") is not None] == types


def test_a_carry_that_grows_over_slices_takes_a_loop_layer(tmp_path):
    (tmp_path / "m.rgt").write_text("""graph(xs: f32[4,3], h0: f32[3]) {
      h = Loop() { carry h0 -> h  slice xs -> x, axis=0  next h = Concat(h, x, axis=0) -> h }
      return h
    }""")
    regraft("convert", tmp_path / "m.rgt", tmp_path / "m.xml")
    feed = {"xs": floats(4, 3), "h0": floats(3)}
    assert_same(outputs_of(tmp_path / "m.xml", [feed]), [[np.append(feed["h0"], feed["xs"])]])
    assert layers(check_ir(tmp_path / "m.xml", [feed]), "Loop")


@pytest.mark.parametrize(("count", "flag", "message"), [("x", "p", "one integer"), ("n", "n", "one boolean")])
def test_a_count_or_condition_of_the_wrong_type_is_named(count, flag, message, tmp_path):
    n, p, x = parameter("n", [], np.int64), parameter("p", [], bool), parameter("x", [3])
    loop = Loop(n, p)
    h, feed_back = loop.carry(x)
    tree = ElementTree.parse(save(tmp_path / "m.xml", loop.finish([feed_back(ops.sin(h))]), [n, p, x]))
    ids = {layer.get("name"): layer.get("id") for layer in layers(tree.getroot(), "Parameter")}
    (layer,) = layers(tree.getroot(), "Loop")
    for port, name in enumerate((count, flag)):
        tree.find(f"edges/edge[@to-layer='{layer.get('id')}'][@to-port='{port}']").set("from-layer", ids[name])
    tree.write(tmp_path / "m.xml")
    error = regraft("convert", tmp_path / "m.xml", tmp_path / "out.xml", status=1).stderr
    assert message in error
    assert layer.get("name") in error


def test_steps_of_varying_width_are_refused(tmp_path):
    (tmp_path / "m.rgt").write_text("""graph(n: i64) {
      ys = Loop(n) { iteration -> i  concat Range(i64{0}, i, i64{1}) -> ys, axis=0 }
      return ys
    }""")
    assert "one fixed width" in regraft("convert", tmp_path / "m.rgt", tmp_path / "m.xml", status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["m.rgt"]


def check_against_onnx(text, feeds, folder):
    """The feeds run in turn, on one compiled model."""
    (folder / "m.rgt").write_text(text)
    regraft("convert", folder / "m.rgt", folder / "m.onnx")
    for command in ("convert", "optimize"):
        regraft(command, folder / "m.onnx", result := folder / f"{command}.xml")
        assert_same(outputs_of(result, feeds), outputs_of(folder / "m.onnx", feeds), may_stack_nothing=True)
    return result


def test_the_result_of_an_if_survives_growing_sizes(tmp_path):
    text = """graph(p: bool, x: f32[N,1,1,4]) {
      chosen = If(p) { invariant x -> x  then { return Neg(x) }  else { return Add(x, x) } }
      rows = MatMul(ReduceSum(chosen, [3]), f32[1,3]{1, 2, 3})
      return Conv(rows, f32[2,1,3,3]{0.25}, pads=[1, 1, 1, 1]) as y
    }"""
    feeds = [{"p": np.array(size % 2 == 0), "x": floats(size, 1, 1, 4)} for size in (2, 1, 3, 0, 9)]
    result = check_against_onnx(text, feeds, tmp_path)
    assert "Slice" not in regraft("dump", result).stdout


def test_a_raised_layer_survives_no_steps_and_no_rows(tmp_path):
    text = """graph(xs: f32[T,N,2], h0: f32[N,2]) {
      h_end, hs = Loop(Gather(Shape(xs), i64{0})) {
        carry h0 -> h
        slice xs -> x
        h2 = Tanh(Add(MatMul(x, f32[2,2]{1, -1, 0.5, 0}), MatMul(h, f32[2,2]{0.5, 1, -1, 0.25})))
        next h = h2 -> h_end
        stack h2 -> hs
      }
      return h_end, hs
    }"""
    feeds = [{"xs": floats(steps, rows, 2), "h0": floats(rows, 2)} for steps, rows in [(3, 2), (0, 2), (2, 0)]]
    assert "RNNSequence" in check_against_onnx(text, feeds, tmp_path).read_text()


def test_a_stack_that_is_transposed_survives_no_rows(tmp_path):
    text = """graph(xs: f32[4,N,2], h0: f32[N,2]) {
      h_end, hs = Loop() {
        carry h0 -> h
        slice xs -> x
        h2 = Tanh(Mul(h, x))
        next h = h2 -> h_end
        stack h2 -> hs
      }
      return Transpose(hs, perm=[1, 0, 2]) as y
    }"""
    check_against_onnx(text, [{"xs": floats(4, rows, 2), "h0": floats(rows, 2)} for rows in (2, 0)], tmp_path)


def test_a_scan_may_hold_a_layer_whose_weights_are_inputs(tmp_path):
    text = """graph(xs: f32[3,4,1,2], w: f32[1,2,2], r: f32[1,2,2]) {
      hs = Loop() {
        slice xs -> x
        invariant w -> w
        invariant r -> r
        _, h = RNN(x, w, r, hidden_size=2)
        stack h -> hs
      }
      return hs
    }"""
    check_against_onnx(text, [{"xs": floats(3, 4, 1, 2), "w": floats(1, 2, 2), "r": floats(1, 2, 2)}], tmp_path)


def test_a_count_that_tests_a_size_for_zero(tmp_path):
    text = """graph(xs: f32[T,3]) {
      size = Gather(Shape(xs), i64{0})
      count = Mul(Add(size, i64{1}), Cast(Cast(size, to=bool), to=i64))
      return Range(i64{0}, count, i64{1}) as y
    }"""
    check_against_onnx(text, [{"xs": floats(size, 3)} for size in (3, 0, 1)], tmp_path)


def test_a_counted_loop_stacks_in_reverse(tmp_path):
    text = """graph(xs: f32[3,2]) {
      end, ys = Loop() {
        carry xs -> h
        slice xs -> x
        next h = Sub(h, f32[2]{1, 2}) -> end
        stack Add(x, h) -> ys, axis=1, reverse
      }
      return ys
    }"""
    check_against_onnx(text, [{"xs": floats(3, 2)}], tmp_path)
