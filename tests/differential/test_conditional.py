"""Choices in each spelling: as Ifs, as Selects and lowered again, in ONNX Runtime and OpenVINO."""

import functools
import hashlib
import json

import numpy as np
import onnx
import pytest

from tests.benchmarks import branches
from tests.benchmarks.models import Network, count_nodes
from tests.builder import BOOL, I64
from tests.command import ROOT, regraft
from tests.differential.support import Failure, all_nodes, check_optimize, compare_runs, count_ops, run, save

WIDTH = 32
SHAPE = ("batch", WIDTH)
costly = functools.partial(branches.dense_layers, width=WIDTH)


def cheap(net, x):
    return net.op("Pow", net.op("Abs", x), np.array(1.5 + len(net.graph.node) / 8, np.float32))


def by_overwriting(net, selector, results):
    taken = np.array(0, np.float32)
    for number, result in enumerate(results):
        taken = net.op("Where", net.op("Equal", selector, number), result, taken)
    return taken


def by_thresholds(net, selector, results):
    low, high = (net.op("Where", net.op("Less", selector, k + 1), results[k], results[k + 1]) for k in (0, 2))
    return net.op("Where", net.op("Greater", selector, 1), high, low)


def by_remainder(net, selector, results):
    return branches.by_where(net, net.op("Mod", selector, len(results)), results)


def by_sequence(net, selector, results):
    return net.op("SequenceAt", net.op("SequenceConstruct", *results), selector)


def stacked(net, results, axis):
    return net.op("ConcatFromSequence", net.op("SequenceConstruct", *results), axis=axis, new_axis=1)


def by_last_axis(net, selector, results):
    return net.op("Gather", stacked(net, results, -1), selector, axis=-1)


def by_vector_index(net, selector, results):
    picked = net.op("Gather", stacked(net, results, 1), net.op("Reshape", selector, [1]), axis=1)
    return net.op("Squeeze", picked, [1])


def by_tuple(net, selector, results):
    first = net.op("Transpose", stacked(net, results, 1), perm=[1, 0, 2])
    return net.op("GatherND", first, net.op("Unsqueeze", selector, [0]))


def by_slice(net, selector, results):
    start, end = (net.op("Unsqueeze", bound, [0]) for bound in (selector, net.op("Add", selector, 1)))
    return net.op("Squeeze", net.op("Slice", stacked(net, results, 0), start, end, [0]), [0])


CHAINS = [branches.by_where, by_overwriting, by_thresholds, by_remainder]
STACKS = [branches.by_stack, by_sequence, by_last_axis, by_vector_index, by_tuple, by_slice]


def feeds_for(model, selectors=range(-5, 6), batches=(3, 0)):
    x, selector = (item.name for item in model.graph.input)
    random = np.random.default_rng(0)
    return [
        {x: random.standard_normal((batch, WIDTH), np.float32), selector: np.array(number, np.int64)}
        for batch in batches
        for number in selectors
        if batch > 0 or 0 <= number < 4
    ]


def products_outside(model):
    return sum(node.op_type in ("Gemm", "MatMul") for node in model.graph.node)


def depth_of(graph):
    inner = [1 + depth_of(item.g) for node in graph.node for item in node.attribute if item.HasField("g")]
    return max(inner, default=0)


@pytest.mark.parametrize("pick", CHAINS + STACKS, ids=lambda pick: pick.__name__)
def test_costly_branches_move_into_ifs(tmp_path, pick):
    model = branches.routed(costly, pick, SHAPE)
    source = save(model, tmp_path)
    result = check_optimize(source, feeds=feeds_for(model))
    assert count_ops(result, "If") >= 2
    assert products_outside(result) == 0


@pytest.mark.parametrize("pick", [by_overwriting, branches.by_stack], ids=lambda pick: pick.__name__)
def test_the_ifs_run_in_openvino(tmp_path, pick):
    model = branches.routed(costly, pick, SHAPE)
    source = save(model, tmp_path)
    regraft("optimize", source, tmp_path / "result.xml")
    assert 'type="If"' in (tmp_path / "result.xml").read_text()
    assert compare_runs(source, tmp_path / "result.xml", feeds_for(model, range(-2, 4), [3])) >= 4


@pytest.mark.parametrize("pick", CHAINS + STACKS, ids=lambda pick: pick.__name__)
def test_cheap_branches_stay_flat_and_come_back_from_select(tmp_path, pick):
    model = branches.routed(cheap, pick, SHAPE)
    source = save(model, tmp_path)
    flat, raised, lowered = (tmp_path / name for name in ("flat.onnx", "raised.rgt", "lowered.onnx"))
    regraft("optimize", source, flat)
    assert count_ops(onnx.load(flat), "If") == 0
    assert count_nodes(flat) <= count_nodes(source)
    regraft("optimize", source, raised)
    assert raised.read_text().count("Select(") == 1
    regraft("optimize", raised, tmp_path / "again.rgt")
    assert (tmp_path / "again.rgt").read_text() == raised.read_text()
    regraft("convert", raised, lowered)
    onnx.checker.check_model(lowered, full_check=True)
    assert count_nodes(lowered) <= count_nodes(source)
    assert compare_runs(source, lowered, feeds_for(model)) >= 8


@pytest.mark.parametrize("pick", [branches.by_stack, by_sequence], ids=lambda pick: pick.__name__)
def test_an_index_out_of_range_stays_an_error(tmp_path, pick):
    model = branches.routed(costly, pick, SHAPE)
    regraft("optimize", save(model, tmp_path), tmp_path / "result.onnx")
    for feed in feeds_for(model, [-5, 4], [3]):
        assert isinstance(run(tmp_path / "result.onnx", feed, as_deployed=True), Failure)


@pytest.mark.parametrize("element", ["i64", "i32", "u8", "u64"])
@pytest.mark.parametrize("last", ["Abs(x)", "Concat(x, x, axis=0)"])
def test_a_written_select_runs_and_checks_its_index(tmp_path, element, last):
    source = tmp_path / "model.rgt"
    source.write_text(f"graph(i: {element}, x: f32[N]) {{ return Select(i, x, Neg(x), {last}) as y: f32[M] }}")
    x = np.array([1, -2], np.float32)
    expected = [x, -x, np.abs(x) if last == "Abs(x)" else np.tile(x, 2)]
    dtype = {"i64": np.int64, "i32": np.int32, "u8": np.uint8, "u64": np.uint64}[element]
    for path in [tmp_path / "model.onnx"] + [tmp_path / "model.xml"] * (element == "i64"):
        regraft("convert", source, path)
        for number, wanted in enumerate(expected):
            np.testing.assert_array_equal(run(path, {"i": np.array(number, dtype), "x": x})[0], wanted)
    for number in (-1, 3):
        assert isinstance(run(tmp_path / "model.onnx", {"i": np.array(number).astype(dtype), "x": x}), Failure)


def test_a_long_chain_is_halved(tmp_path):
    model = branches.routed(costly, branches.by_where, SHAPE, 40)
    result = check_optimize(save(model, tmp_path), feeds=feeds_for(model, range(-1, 41), [2]))
    assert products_outside(result) == 0
    assert depth_of(result.graph) <= 6


def test_early_exits_skip_the_later_layers(tmp_path):
    net = Network()
    state, selector = net.input(SHAPE), net.input((), I64)
    exits = []
    for number in range(10):
        state = costly(net, state)
        level = net.op("Mul", net.op("ReduceMean", state, keepdims=0), np.array(1e-6, np.float32))
        exits.append((net.op("Less", net.op("Add", net.op("Cast", level, to=I64), selector), number), state))
    for is_sure, early in reversed(exits[:-1]):
        state = net.op("Where", is_sure, early, state)
    net.output(state, SHAPE)
    model = net.model()
    result = check_optimize(save(model, tmp_path), feeds=feeds_for(model, range(-1, 10), [2]))
    assert products_outside(result) == 3
    assert depth_of(result.graph) >= 7


@pytest.mark.parametrize("pick", [branches.by_where, branches.by_stack], ids=lambda pick: pick.__name__)
def test_two_heads_share_their_ifs_and_the_stem_stays_outside(tmp_path, pick):
    net = Network()
    x, selector = net.input(SHAPE), net.input((), I64)
    stem = net.op("Tanh", net.linear(x, WIDTH, WIDTH))
    trunks = [costly(net, costly(net, stem)) for _ in range(4)]
    for head in ("Sin", "Cos"):
        net.output(pick(net, selector, [net.op(head, trunk) for trunk in trunks]), SHAPE)
    model = net.model()
    result = check_optimize(save(model, tmp_path), feeds=feeds_for(model, range(4)))
    assert (count_ops(result, "If"), products_outside(result)) == (3, 1)


def test_a_choice_in_a_loop_body(tmp_path):
    net = Network()
    x, count = net.input(SHAPE), net.input((), I64)
    body = Network(net)
    trip, goes_on, state = body.input((), I64), body.input((), BOOL), body.input(SHAPE)
    body.output(body.op("Identity", goes_on), (), BOOL)
    body.output(by_remainder(body, trip, [costly(body, state) for _ in range(3)]), SHAPE)
    net.output(net.op("Loop", count, "", x, body=body.graph), SHAPE)
    model = net.model()
    source = save(model, tmp_path)
    result = check_optimize(source, feeds=feeds_for(model, range(5)))
    (loop,) = (node for node in all_nodes(result.graph) if node.op_type == "Loop")
    assert [node.op_type for node in loop.attribute[0].g.node if node.op_type in ("If", "Gemm")] == ["If"]
    regraft("optimize", source, tmp_path / "result.xml")
    assert compare_runs(source, tmp_path / "result.xml", feeds_for(model, range(1, 5), [3])) == 4


def test_forbidding_if_undoes_it(tmp_path):
    model = branches.routed(costly, branches.by_where, SHAPE)
    source, branched, flat = save(model, tmp_path), tmp_path / "branched.onnx", tmp_path / "flat.onnx"
    regraft("optimize", source, branched)
    for start in (source, branched):
        regraft("optimize", start, flat, "--forbid", "If")
        assert count_ops(onnx.load(flat), "If") == 0
        assert compare_runs(source, flat, feeds_for(model, range(4))) == 8


EXAMPLE = ROOT / "examples/hash_route.rgt"


def test_the_example_gives_one_result_at_different_cost(tmp_path):
    routes = set()
    for seed in range(6):
        x = np.random.default_rng(seed).random((4, 16), np.float32)
        np.save(tmp_path / "x.npy", x)
        route = int.from_bytes(hashlib.sha256(x.tobytes()).digest()[:8], "little") % 3
        routes.add(route)
        for order in ("--eager", "--lazy"):
            regraft("run", EXAMPLE, tmp_path / "x.npy", order, "-o", tmp_path / "y.npy")
            np.testing.assert_allclose(np.load(tmp_path / "y.npy"), [x, np.tanh(x), np.sqrt(x)][route], rtol=1e-6)
    assert routes == {0, 1, 2}
    eager, lazy = (
        json.loads(regraft("stats", EXAMPLE, tmp_path / "x.npy", order, "--json").stdout)
        for order in ("--eager", "--lazy")
    )
    assert (eager["total"]["runs"], lazy["total"]["runs"]) == (7, 5)


def test_the_hash_has_a_domain_in_onnx_and_no_layer_in_ir(tmp_path):
    written, copy = tmp_path / "model.onnx", tmp_path / "copy.onnx"
    regraft("optimize", EXAMPLE, written)
    onnx.checker.check_model(written, full_check=True)
    model = onnx.load(written)
    assert ("regraft", 1) in [(item.domain, item.version) for item in model.opset_import]
    assert [node.domain for node in model.graph.node if node.op_type == "CryptoHash"] == ["regraft"]
    regraft("optimize", written, copy)
    assert copy.read_bytes() == written.read_bytes()
    assert "u64[4] = CryptoHash(x)" in regraft("dump", written).stdout
    assert "CryptoHash" in regraft("convert", EXAMPLE, tmp_path / "model.xml", status=1).stderr


def test_dump_shows_tags_and_schedules(tmp_path):
    assert "Tanh(x)  # when route == 1\n" in regraft("dump", EXAMPLE).stdout
    assert "when route == 2\n  sqrt = Sqrt(x)\n" in regraft("dump", EXAMPLE, "--schedule", "lazy").stdout
    eager = regraft("dump", EXAMPLE, "--schedule", "eager").stdout
    assert eager.startswith("stage 1\n  hash = CryptoHash(x)\n  relu = Relu(x)\n")
    both = regraft("dump", "--schedule", EXAMPLE, "--no-types").stdout
    assert both.startswith(f"# eager\n{eager}\n# lazy\nalways\n")
    assert "unknown schedule 'late'" in regraft("dump", EXAMPLE, "--schedule", "late", status=2).stderr
    assert "as text" in regraft("dump", EXAMPLE, "--schedule", "--format", "dot", status=2).stderr
    source = save(branches.routed(cheap, branches.by_where, SHAPE), tmp_path)
    (tmp_path / "dumped.rgt").write_text(dumped := regraft("dump", source, "--constants").stdout)
    assert "# when not equal_" in dumped
    regraft("diff", source, tmp_path / "dumped.rgt")


def test_a_rule_matches_and_makes_selects_in_an_onnx_model(tmp_path):
    rules = tmp_path / "share.rules"
    rules.write_text("rule share-sine\n match y = Select(i, Sin(a), Sin(b))\n replace y = Sin(Select(i, a, b))\n")
    net = Network()
    condition, a, b = net.input((), BOOL), net.input(SHAPE), net.input(SHAPE)
    net.output(net.op("Where", condition, net.op("Sin", a), net.op("Sin", b)), SHAPE)
    result = check_optimize(save(net.model(), tmp_path), "--plugin", str(rules))
    assert [node.op_type for node in result.graph.node] == ["Where", "Sin"]


@pytest.mark.parametrize(
    ("dtype", "fmod"), [(np.int8, 0), (np.int64, 0), (np.int32, 1), (np.uint64, 0), (np.float32, 1), (np.float16, 1)]
)
def test_mod_is_onnx_runtimes(tmp_path, dtype, fmod):
    net = Network()
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    a, b = net.input(("N", 1), element), net.input(("M",), element)
    net.output(net.op("Mod", a, b, fmod=fmod), ("N", "M"), element)
    source = save(net.model(), tmp_path)
    extra = [0.5, np.inf, np.nan] if np.dtype(dtype).kind == "f" else []
    feed = {
        a: np.array([-7, -6, 0, 6, 7, *extra]).astype(dtype)[:, None],
        b: np.array([-3, 1, 3, *extra]).astype(dtype),
    }
    np.savez(tmp_path / "inputs.npz", **feed)
    regraft("run", source, tmp_path / "inputs.npz", "-o", tmp_path / "y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), run(source, feed)[0], strict=True)
