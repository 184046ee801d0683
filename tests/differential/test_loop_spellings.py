"""Ways to count, read and collect in a loop, crossed with each other, at lengths 0, 1 and many."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.command import regraft
from tests.differential.support import assert_same, check_optimize, compare_runs, count_ops, run

COUNTER = "c2 = Add(c, CastLike(i64{1}, c))  t = Cast(c, to=i64)"
# The count, the ports that count, and what the body hands back.
COUNTS = {
    "for": ("n", "iteration -> t", ""),
    "while": (
        "",
        "while Less(i64{0}, n) -> go  carry i64{0} -> c",
        "next go = Less(c2, n)  next c = c2 -> c_end",
    ),
    "floats": (
        "n",
        "while Less(f32{0}, Cast(n, to=f32)) -> go  carry i32{0} -> c",
        "next go = Less(Cast(c2, to=f32), Cast(n, to=f32))  next c = c2 -> c_end",
    ),
}
READS = {
    "forward": "Gather(xs, t)",
    "backward": "Gather(xs, Sub(Sub(n, i64{1}), t))",
    "wrapping": "Gather(xs, Sub(t, i64{1}))",
    "slice": "Squeeze(Slice(xs, Unsqueeze(t, [0]), Unsqueeze(Add(t, i64{1}), [0]), [0]), [0])",
}
# The initial value, its update, and the model's output.
COLLECTIONS = {
    "list": ("SequenceEmpty()", "SequenceInsert(a, h2)", "ConcatFromSequence(all, axis=0, new_axis=1)"),
    "concat": ("Unsqueeze(h0, [0])", "Concat(a, Unsqueeze(h2, [0]), axis=0)", "all"),
    "buffer": ("xs", "ScatterND(a, Reshape(t, [1, 1]), Unsqueeze(h2, [0]))", "all"),
}


def convert(text, folder):
    (folder / "model.rgt").write_text(f"opset 17\n{text}")
    regraft("convert", folder / "model.rgt", folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize(("count", "read", "collection"), list(itertools.product(COUNTS, READS, COLLECTIONS)))
def test_spelling(count, read, collection, tmp_path):
    trips, ports, results = COUNTS[count]
    initial, update, output = COLLECTIONS[collection]
    text = f"""graph(xs: f32[T,B,3], h0: f32[B,3]) {{
      n = Gather(Shape(xs), i64{{0}})
      {"c_end, " if results else ""}h_end, all = Loop({trips}) {{
        {ports}
        carry h0 -> h  carry {initial} -> a  invariant xs -> xs  invariant n -> n
        {COUNTER if results else ""}
        h2 = Tanh(Add(h, {READS[read]}))
        {results}
        next h = h2 -> h_end
        next a = {update} -> all
      }}
      return h_end: f32[B,3], {output} as y: f32[S,B,3]
    }}"""
    random = np.random.default_rng(0)
    feeds = [
        {"xs": random.random((length, batch, 3), np.float32), "h0": random.random((batch, 3), np.float32)}
        for length, batch in itertools.product([0, 1, 5], [0, 2])
    ]
    result = check_optimize(convert(text, tmp_path), feeds=feeds)
    assert not any(count_ops(result, op) for op in ("SequenceInsert", "ScatterND"))


def test_a_count_in_floats_rounds_as_the_loop_did(tmp_path):
    text = """graph(n: i32) {
      limit = Cast(n, to=f32)
      trips = Loop() {
        while Less(f32{0}, limit) -> go  carry i32{0} -> t  invariant limit -> limit
        t2 = Add(t, i32{1})
        next go = Less(Cast(t2, to=f32), limit)
        next t = t2 -> trips
      }
      return trips
    }"""
    regraft("optimize", convert(text, tmp_path), tmp_path / "result.onnx")
    for n in [-(2**30), -3, 0, 1, 7, *range(2**24 - 2, 2**24 + 9), *range(2**26 - 9, 2**26 + 20)]:
        expected = next(t for t in itertools.count(max(n - 64, 0)) if not np.float32(t) < np.float32(n))
        assert run(tmp_path / "result.onnx", {"n": np.array(n, np.int32)}) == [expected]


def test_steps_read_backward_survive_the_runtimes_own_optimizer(tmp_path):
    text = """graph(xs: f32[T,3], h0: f32[3], n: i64) {
      y = Loop(n) {
        iteration -> t  carry h0 -> h  invariant xs -> xs
        next h = Tanh(Add(h, Gather(xs, Sub(i64{3}, t)))) -> y
      }
      return y: f32[3]
    }"""
    source = convert(text, tmp_path)
    regraft("optimize", source, tmp_path / "result.onnx")
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(tmp_path / "result.onnx")
    for n in range(7):
        feed = {"xs": np.eye(4, 3, dtype=np.float32), "h0": np.ones(3, np.float32), "n": np.array(n)}
        assert_same(session.run(None, feed), run(source, feed))


def test_unbind_whose_output_declares_the_rank_that_the_spec_gives(tmp_path):
    text = """graph(xs: f32[T,B,3]) {
      items = SplitToSequence(xs, i64{1}, keepdims=0)
      all = Loop(SequenceLength(items)) {
        iteration -> t  carry SequenceEmpty() -> a  invariant items -> items
        next a = SequenceInsert(a, Tanh(SequenceAt(items, t))) -> all
      }
      return ConcatFromSequence(all, axis=0, new_axis=1) as y: f32[P,Q,R,S]
    }"""
    source, result = convert(text, tmp_path), tmp_path / "result.onnx"
    regraft("optimize", source, result)
    onnx.checker.check_model(result, full_check=True)
    assert compare_runs(source, result) > 0
    assert count_ops(onnx.load(result), "SplitToSequence") == 0


@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_a_layer_run_one_step_at_a_time_becomes_one_layer(op, gates, tmp_path):
    has_memory = op == "LSTM"
    text = f"""graph(xs: f32[5,2,3], h0: f32[2,4], w: f32[1,{4 * gates},3], r: f32[1,{4 * gates},4]) {{
      {"c_end, " * has_memory}h_end = Loop(i64{{5}}) {{
        iteration -> t  {"carry h0 -> c" * has_memory}  carry h0 -> h
        invariant xs -> xs  invariant w -> w  invariant r -> r
        x = Unsqueeze(Gather(xs, t), [0])
        steps, h2{", c2" * has_memory} = {op}(
          x, w, r, _, _, Unsqueeze(h, [0]){", Unsqueeze(c, [0])" * has_memory}, hidden_size=4)
        {"next c = Squeeze(c2, [0]) -> c_end" * has_memory}
        next h = Squeeze(h2, [0]) -> h_end
      }}
      return h_end: f32[2,4]
    }}"""
    result = check_optimize(convert(text, tmp_path))
    assert [count_ops(result, name) for name in (op, "Loop", "Scan")] == [1, 0, 0]


def test_a_loop_whose_list_is_joined_needs_no_guard(tmp_path):
    text = """graph(xs: f32[T,2,3], h0: f32[2,3]) {
      h_end, all = Loop(Gather(Shape(xs), i64{0})) {
        iteration -> t  carry h0 -> h  carry SequenceEmpty() -> a  invariant xs -> xs
        h2 = Tanh(Mul(h, Gather(xs, t)))
        next h = h2 -> h_end
        next a = SequenceInsert(a, h2) -> all
      }
      return ConcatFromSequence(all, axis=0, new_axis=1) as y: f32[T,2,3]
    }"""
    result = check_optimize(convert(text, tmp_path))
    assert [count_ops(result, name) for name in ("Scan", "If")] == [1, 0]
