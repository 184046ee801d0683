"""`pytest tests/differential/test_cells.py --seeds 0:1000` makes a longer run."""

import random

import numpy as np
import onnx
import pytest

from tests.builder import Builder
from tests.command import regraft
from tests.differential.support import all_nodes, check_optimize, compare_runs, count_ops, save
from tests.random_graphs.cells import DEPTH, GATES, NEAR_MISSES, WIDTH, Spelling


def loops_of(model):
    return [node for node in all_nodes(model.graph) if node.op_type in ("Loop", "Scan")]


def count_products(model):
    return count_ops(model, "MatMul") + count_ops(model, "Gemm")


def test_any_spelling_is_raised(seed, tmp_path):
    spelling = Spelling(seed)
    result = check_optimize(save(spelling.model, tmp_path), feeds=spelling.feeds())
    assert count_ops(result, spelling.kind) == 1
    assert not loops_of(result)


def test_near_miss_keeps_its_loop_but_not_its_input_projection(seed, tmp_path):
    spelling = Spelling(seed, NEAR_MISSES[seed % len(NEAR_MISSES)])
    result = check_optimize(save(spelling.model, tmp_path), feeds=spelling.feeds())
    assert not any(count_ops(result, kind) for kind in GATES)
    (loop,) = loops_of(result)
    body = onnx.ModelProto(graph=onnx.helper.get_node_attr_value(loop, "body"))
    assert count_products(result) > count_products(body)


def test_work_that_needs_a_trip_leaves_a_guarded_scan_in_one_run(tmp_path):
    test_near_miss_keeps_its_loop_but_not_its_input_projection(52, tmp_path)


def random_layer(seed):
    """The op, and feeds that ONNX Runtime survives."""
    choose, numbers = random.Random(seed).choice, np.random.default_rng(seed)
    kind, direction = choose(list(GATES)), choose(["forward", "reverse", "bidirectional"])
    sides, rows = 1 + (direction == "bidirectional"), WIDTH * len(GATES[kind])
    graph = Builder()

    def weights(*shape):
        return numbers.standard_normal((sides, *shape), np.float32)

    x, lengths = graph.input(("seq", "batch", DEPTH)), choose([False, True])
    operands = [x, weights(rows, DEPTH), weights(rows, WIDTH), choose(["", weights(2 * rows)])]
    operands.append(graph.input(("batch",), onnx.TensorProto.INT32) if lengths else "")
    states = 2 if kind == "LSTM" else 1
    operands += [graph.input((sides, "batch", WIDTH)) if choose([False, True]) else "" for _ in range(states)]
    settings = {"direction": direction, "hidden_size": WIDTH} | choose([{}, {"clip": 0.75}])
    if kind == "LSTM":
        operands.append(choose(["", weights(3 * WIDTH)]))
        settings["input_forget"] = choose([0, 1])
    elif kind == "GRU":
        settings["linear_before_reset"] = choose([0, 1])
    y, *finals = graph.node(kind, operands, 1 + states, **settings)
    graph.output(y, ("seq", sides, "batch", WIDTH))
    for final in finals:
        graph.output(final, (sides, "batch", WIDTH))

    feeds = []
    for steps, batch in [(1, 1), (4, 3)]:
        feed = {item.name: numbers.standard_normal((sides, batch, WIDTH), np.float32) for item in graph.graph.input}
        feed[x] = numbers.standard_normal((steps, batch, DEPTH), np.float32)
        if lengths:
            feed[operands[4]] = np.array([steps, 2, kind == "RNN"][:batch], np.int32)
        feeds.append(feed)
    return kind, graph.model(), feeds


def test_lowering_and_raising_give_the_op_back(seed, tmp_path):
    kind, model, feeds = random_layer(seed)
    source, lowered, raised = save(model, tmp_path), tmp_path / "lowered.onnx", tmp_path / "raised.onnx"
    regraft("optimize", source, lowered, "--forbid", kind)
    assert count_ops(onnx.load(lowered), kind) == 0
    regraft("optimize", lowered, raised)
    assert count_ops(onnx.load(raised), kind) == 1
    assert not loops_of(onnx.load(raised))
    for path in (lowered, raised):
        assert compare_runs(source, path, feeds) == len(feeds)


@pytest.mark.parametrize(("flags", "guards"), [([], 1), (["--assume", "batch>=1,seq>=1"], 0)])
def test_stacked_layers_share_a_guard_unless_it_is_assumed_away(flags, guards, tmp_path):
    text, source, result = tmp_path / "model.rgt", tmp_path / "model.onnx", tmp_path / "result.onnx"
    text.write_text("""graph(xs: f32[seq,batch,2], h0: f32[batch,2], w: f32[2,2], r: f32[2,2]) {
      a_end, b_end = Loop(Gather(Shape(xs), i64{0})) {
        carry h0 -> a
        carry h0 -> b
        slice xs -> x
        invariant w -> w
        invariant r -> r
        a2 = Tanh(Add(MatMul(x, w), MatMul(a, r)))
        next a = a2 -> a_end
        next b = Tanh(Add(MatMul(a2, r), MatMul(b, w))) -> b_end
      }
      return a_end, b_end
    }""")
    regraft("convert", text, source)
    regraft("optimize", source, result, *flags)
    assert count_ops(onnx.load(result), "RNN") == 2
    assert count_ops(onnx.load(result), "Size") == guards
    if guards:
        check_optimize(source)


GUARDED = {
    "within a loop": """graph(xs: f32[T,N,2], hs: f32[3,N,2], w: f32[2,2], r: f32[2,2]) {
      ys = Loop() {
        slice hs -> h0
        invariant xs -> xs
        invariant w -> w
        invariant r -> r
        end = Loop(Gather(Shape(xs), i64{0})) {
          carry h0 -> h
          slice xs -> x
          invariant w -> w
          invariant r -> r
          next h = Tanh(Add(MatMul(x, w), MatMul(h, r))) -> end
        }
        stack end -> ys
      }
      return ys
    }""",
    "of rows that end early": """graph(xs: f32[5,1,3], h0: f32[1,1], w: f32[3,1], r: f32[1,1], lengths: i64[1,1]) {
      end, ys = Loop(i64{5}) {
        iteration -> i
        carry h0 -> h
        slice xs -> x
        invariant w -> w
        invariant r -> r
        invariant lengths -> lengths
        held = Where(Less(i, lengths), Tanh(Add(MatMul(x, w), MatMul(h, r))), h)
        next h = held -> end
        stack held -> ys
      }
      return ys
    }""",
}


@pytest.mark.parametrize("graph", GUARDED.values(), ids=GUARDED)
def test_a_guard_leaves_nothing_for_a_second_run(graph, tmp_path):
    (tmp_path / "model.rgt").write_text(graph)
    regraft("convert", tmp_path / "model.rgt", tmp_path / "model.onnx")
    assert count_ops(check_optimize(tmp_path / "model.onnx"), "RNN") == 1
