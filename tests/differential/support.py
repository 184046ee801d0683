"""Compares models by running them: ONNX in ONNX Runtime, and IR in OpenVINO."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tests.command import regraft
from tests.isolated import Failure as Failure
from tests.isolated import Isolated

type Feed = dict[str, Any]

# Each feed's dimensions and integer scalars take these in turn, so all are 0, 1 and many, alone and together.
SIZES = [(3, 2, 4), (1,), (0,), (2, 0, 1), (0, 3, 2), (1, 5, 0), (4,), (2, 1)]
ONNX_RUNTIME, OPENVINO = Isolated(), Isolated()
OPENVINO_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}

type Outputs = list[Any] | Failure


@functools.lru_cache(4)
def _load_in_onnx_runtime(path: Path, as_deployed: bool, _version: int) -> Callable[[Feed], list[Any]]:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    if not as_deployed:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return functools.partial(onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run, None)


@functools.cache
def openvino_core() -> Any:
    import openvino

    return openvino.Core()


@functools.lru_cache(1)
def _load_in_openvino(path: Path, _version: int) -> Callable[[Feed], list[Any]]:
    """State lasts from one call to the next, until another model has run."""
    model = openvino_core().compile_model(path, "CPU", OPENVINO_SETTINGS)
    # OpenVINO's reader of ONNX drops the inputs that nothing reads.
    names = {name for item in model.inputs for name in item.names} if path.suffix == ".onnx" else None

    def infer(feed: Feed) -> list[Any]:
        taken = {name: value for name, value in feed.items() if names is None or name in names}
        return [np.array(output) for output in model(taken).to_tuple()]

    return infer


def _run_in_onnx_runtime(path: Path, feed: Feed, as_deployed: bool) -> list[Any]:
    return _load_in_onnx_runtime(path, as_deployed, path.stat().st_mtime_ns)(feed)


def _run_in_openvino(path: Path, feed: Feed) -> list[Any]:
    return _load_in_openvino(path, path.stat().st_mtime_ns)(feed)


def run(path: Path, feed: Feed, *, as_deployed: bool = False, in_openvino: bool = False) -> Outputs:
    """In a child process, because the runtimes abort on some valid models. ONNX Runtime's own optimizations have faults
    too, so they are off unless `as_deployed`. IR always runs in OpenVINO."""
    # The child stays in the folder that it started in.
    path = path.absolute()
    if in_openvino or path.suffix == ".xml":
        return OPENVINO.call(_run_in_openvino, path, feed)
    return ONNX_RUNTIME.call(_run_in_onnx_runtime, path, feed, as_deployed)


class _Filler:
    def __init__(self, number: int) -> None:
        self._number = number
        self._random = np.random.default_rng(number)
        self._sizes: dict[object, int] = {}
        self._flags = 0

    def _size(self, name: str = "") -> int:
        sizes = SIZES[self._number]
        return self._sizes.setdefault(name or object(), sizes[len(self._sizes) % len(sizes)])

    def _tensor(self, declared: onnx.TypeProto.Tensor) -> Any:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        shape = [
            dim.dim_value if dim.HasField("dim_value") else self._size(dim.dim_param) for dim in declared.shape.dim
        ]
        is_single = all(dim.dim_value == 1 for dim in declared.shape.dim)
        if dtype.kind == "b":
            self._flags += 1
            flag = self._number >> (self._flags - 1) % 3 & 1 == 0
            return np.full(shape, flag) if is_single else self._random.random(shape) < 0.5
        if dtype.kind in "iu":
            return np.full(shape, self._size(), dtype) if is_single else self._random.integers(0, 4, shape, dtype)
        if dtype.kind == "O":
            return self._random.choice(["", "a", "é b"], shape).astype(object)
        return np.asarray(self._random.standard_normal(shape), dtype)

    def value(self, declared: onnx.TypeProto) -> Any:
        match declared.WhichOneof("value"):
            case "sequence_type":
                return [self.value(declared.sequence_type.elem_type) for _ in range(self._size())]
            case "optional_type":
                return None if self._number % 2 else self.value(declared.optional_type.elem_type)
            case _:
                return self._tensor(declared.tensor_type)


def make_feeds(model: onnx.ModelProto) -> Iterator[Feed]:
    """They vary sizes, trip counts and branches, and every other one overrides the defaults."""
    defaults = {tensor.name for tensor in model.graph.initializer}
    for number in range(len(SIZES)):
        filler = _Filler(number)
        overrides = number % 2 == 1 and model.ir_version >= 4
        yield {
            item.name: filler.value(item.type) for item in model.graph.input if overrides or item.name not in defaults
        }


def assert_same(actual: Any, expected: Any, *, exact: bool = False, may_stack_nothing: bool = False) -> None:
    """Floats may differ by rounding, unless `exact`. A stack of zero trips has no specified shape."""
    assert type(actual) is type(expected)
    if isinstance(expected, list):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs, exact=exact, may_stack_nothing=may_stack_nothing)
    elif not isinstance(expected, np.ndarray):
        assert actual == expected
    elif may_stack_nothing and actual.size == expected.size == 0:
        assert actual.dtype == expected.dtype
    elif exact or expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        tolerance = max(1e-4, 4 * float(np.finfo(expected.dtype).eps))
        scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=1))
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale, strict=True)


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def count_ops(model: onnx.ModelProto, op: str) -> int:
    return sum(node.op_type == op for node in all_nodes(model.graph))


def compare_runs(before: Path, after: Path, feeds: Sequence[Feed] = (), *, exact: bool = False) -> int:
    """Returns the number of feeds that `before` accepts. On each, `after` must give the same outputs, and also with
    the runtime's optimizations on, unless those break `before` too."""
    model = onnx.load(before, load_external_data=False)

    def fault(path: Path, feed: Feed, expected: list[Any], *, as_deployed: bool) -> str | None:
        actual = run(path, feed, as_deployed=as_deployed)
        if isinstance(actual, Failure):
            return actual.message
        try:
            assert_same(actual, expected, exact=exact, may_stack_nothing=count_ops(model, "Loop") > 0)
        except AssertionError as error:
            return str(error) or "another type or value"
        return None

    accepted = 0
    for feed in feeds or make_feeds(model):
        expected = run(before, feed)
        if isinstance(expected, Failure):
            continue
        accepted += 1
        place = f"{after} on shapes { ({name: np.shape(value) for name, value in feed.items()}) }"
        found = fault(after, feed, expected, as_deployed=False)
        assert not found, f"{place}: {found}"
        found = fault(after, feed, expected, as_deployed=True) if after.suffix == ".onnx" else None
        assert not found or fault(before, feed, expected, as_deployed=True), f"{place}, as deployed: {found}"
    return accepted


def interface(model: onnx.ModelProto) -> dict[str, object]:
    constants = {tensor.name for tensor in model.graph.initializer} if model.ir_version < 4 else set()
    fields = ["producer_name", "producer_version", "domain", "model_version", "doc_string", "metadata_props"]
    return {field: getattr(model, field) for field in fields} | {
        "inputs": [item for item in model.graph.input if item.name not in constants],
        "outputs": list(model.graph.output),
        "graph": (model.graph.name, model.graph.doc_string),
        "opset": [item.version for item in model.opset_import if not item.domain],
    }


def check_optimize(source: Path, *flags: str, feeds: Sequence[Feed] = (), exact: bool = False) -> onnx.ModelProto:
    """Checks all that `optimize` and `convert` promise of a valid model, and returns the optimized one."""
    result, twin, again, copy = (source.parent / step / source.name for step in ("result", "twin", "again", "copy"))
    for path in (result, twin, again, copy):
        path.parent.mkdir(exist_ok=True)
    onnx.checker.check_model(source, full_check=True)

    regraft("convert", source, copy)
    regraft("diff", source, copy)
    regraft("optimize", source, result, *flags)
    for path in (copy, result):
        onnx.checker.check_model(path, full_check=True)
        assert interface(onnx.load(path)) == interface(onnx.load(source))
        assert compare_runs(source, path, feeds, exact=exact) > 0, run(source, next(make_feeds(onnx.load(source))))

    regraft("optimize", source, twin, *flags)
    assert twin.read_bytes() == result.read_bytes()
    regraft("optimize", result, again, *flags)
    regraft("diff", result, again)
    assert again.read_bytes() == result.read_bytes()
    return onnx.load(result)


def save(model: onnx.ModelProto, folder: Path) -> Path:
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"
