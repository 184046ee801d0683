"""The paths that only large graphs and large weights take. `run-benchmarks scale` and `weights` time them."""

import resource
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.benchmarks import forms, weights
from tests.benchmarks.models import Network, count_nodes
from tests.benchmarks.tools import measure
from tests.command import BINARY, IS_SANITIZED, regraft
from tests.differential.support import assert_same, check_optimize, count_ops, make_feeds, run, save


def with_small_stack(*arguments):
    limit = 1 << 20
    command = [BINARY, *arguments]
    subprocess.run(
        command,
        check=True,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (limit, limit)),
    )


# Each has more parts than the rewrites take one by one.
@pytest.mark.parametrize(
    ("form", "size", "nodes_left"),
    [
        ("concats", 400, 201),
        ("sequence", 400, 201),
        ("pieces", 800, 399),
        ("split", 400, 52),
        ("near-constants", 400, 199),
        ("equal-users", 400, 200),
    ],
)
def test_long_lists_are_rewritten_whole(form, size, nodes_left, tmp_path):
    source = save(forms.FORMS[form](size), tmp_path)
    check_optimize(source)
    assert count_nodes(tmp_path / "result" / source.name) <= nodes_left


@pytest.mark.parametrize("form", ["ports", "scan", "invariant-body", "convolutions"])
def test_wide_forms_keep_their_results(form, tmp_path):
    check_optimize(save(forms.FORMS[form](400), tmp_path))


def test_sibling_loops_are_fused_into_a_few_of_bounded_size(tmp_path):
    assert 2 <= count_ops(check_optimize(save(forms.sibling_loops(2000), tmp_path)), "Loop") <= 20


def test_a_long_row_of_scatters_becomes_several_concats(tmp_path):
    count = 300
    net = Network()
    cache = net.input((count, forms.WIDTH))
    for k, row in enumerate(forms.slopes(net, net.input((1, forms.WIDTH)), count)):
        cache = net.op("ScatterND", cache, np.array([[k]]), row)
    result = check_optimize(save(forms.finished(net, cache, shape=(count, forms.WIDTH)), tmp_path))
    assert (count_ops(result, "ScatterND"), count_ops(result, "Concat")) == (0, 2)


def test_ir_that_is_written_in_parts_is_whole(tmp_path):
    net = Network()
    x, count = net.input(forms.ROWS), net.input((), onnx.TensorProto.INT64)
    [x] = forms.loop(net, count, [forms.curves(net, x, 300)], lambda body, states: [forms.curves(body, states[0], 600)])
    source = save(forms.finished(net, forms.curves(net, x, 300)), tmp_path)
    regraft("convert", source, tmp_path / "model.xml")
    assert "<!--" not in (tmp_path / "model.xml").read_text()
    regraft("convert", tmp_path / "model.xml", tmp_path / "back.onnx")
    feed = list(make_feeds(onnx.load(source)))[-1]
    assert_same(run(tmp_path / "back.onnx", feed), run(source, feed))


@pytest.mark.parametrize("form", ["chain", "body", "concats", "folds"])
def test_nothing_recurses_on_the_length_of_a_chain(form, tmp_path):
    source = save(forms.FORMS[form](20_000), tmp_path)
    for suffix in (".onnx", ".xml", ".rgt"):
        result = tmp_path / f"result{suffix}"
        with_small_stack("optimize", source, result)
        with_small_stack("diff", result, result)


def test_a_weight_may_be_joined_from_thousands_of_rows(tmp_path):
    net = Network()
    rows = net.weights(6000, 16)
    whole = net.value(rows[:1000])
    for row in rows[1000:]:
        whole = net.op("Concat", whole, row[None], axis=0)
    source = save(forms.finished(net, net.op("Add", net.input(rows.shape), whole), shape=rows.shape), tmp_path)
    with_small_stack("optimize", source, tmp_path / "result.onnx")
    [stored] = onnx.load(tmp_path / "result.onnx").graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(stored), rows)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
def test_threads_write_each_byte_in_its_place(dtype, tmp_path):
    """Copied, joined and transposed weights of odd sizes, at odd offsets."""
    random = np.random.default_rng(0)
    arrays = [random.integers(0, 100, (1027, 1031 + k)).astype(dtype) for k in range(4)]
    element = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    net = Network()
    made = [net.value(arrays[0]), net.op("Transpose", arrays[1]), net.op("Concat", *arrays[2:], axis=1)]
    expected = [arrays[0], arrays[1].T, np.concatenate(arrays[2:], axis=1)]
    for value, array in zip(made, expected, strict=True):
        net.output(net.op("Add", net.input(array.shape, element), value), array.shape, element)
    regraft("optimize", save(net.model(), tmp_path), tmp_path / "result.onnx")
    stored = onnx.load(tmp_path / "result.onnx").graph.initializer
    for tensor, array in zip(stored, expected, strict=True):
        np.testing.assert_array_equal(numpy_helper.to_array(tensor), array)


def test_a_large_matrix_is_transposed_in_bands(tmp_path):
    matrix = np.arange(1031 * 9001, dtype=np.int32).reshape(1031, 9001)
    net = Network()
    shape, element = matrix.T.shape, onnx.TensorProto.INT32
    net.output(net.op("Add", net.input(shape, element), net.op("Transpose", matrix)), shape, element)
    regraft("optimize", save(net.model(), tmp_path), tmp_path / "result.onnx")
    [stored] = onnx.load(tmp_path / "result.onnx").graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(stored), matrix.T)


@pytest.mark.parametrize(("transposed", "flags"), [(False, []), (True, []), (False, ["--fp16"])])
def test_memory_does_not_grow_with_the_weights(transposed, flags, tmp_path):
    width, peaks = 1024, []
    weights.write_weights(tmp_path / "data", 48, width)
    for layers in (16, 48):
        source = save(weights.layered("data", layers, width, transposed), tmp_path)
        peaks.append(measure([BINARY, "optimize", source, tmp_path / "result.onnx", *flags], 120).peak_bytes)
    for path in tmp_path.glob("*data"):
        path.unlink()
    if None in peaks:
        pytest.skip("GNU time is not installed")
    added_bytes = 32 * 4 * width * width
    # ASan holds on to freed memory.
    assert IS_SANITIZED or peaks[1] - peaks[0] < added_bytes / 4
