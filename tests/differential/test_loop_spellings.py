"""Ways to count, read and collect in a loop, crossed with each other, at lengths 0, 1 and many."""

import itertools

import numpy as np
import pytest

from tests.command import regraft
from tests.differential.support import check_optimize, count_ops, run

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
