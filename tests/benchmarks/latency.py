"""Times a tool's result against the original in ONNX Runtime, as deployed: optimized, on one thread."""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from tests.benchmarks.branches import each_selector
from tests.benchmarks.tools import Job, ToolError
from tests.differential.support import Feed, assert_same

STEPS = 100
INFERENCES_PER_RUN = 20


def make_feed(path: Path) -> Feed:
    """An open first dimension is a batch of 1, and any other has STEPS."""
    graph = onnx.load(path, load_external_data=False).graph
    defaults = {tensor.name for tensor in graph.initializer}
    random = np.random.default_rng(0)

    def value(declared: onnx.TypeProto.Tensor) -> Any:
        shape = [max(dim.dim_value, 0) or (STEPS if axis else 1) for axis, dim in enumerate(declared.shape.dim)]
        return np.asarray(random.random(shape), onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))

    return {item.name: value(item.type.tensor_type) for item in graph.input if item.name not in defaults}


def open_session(path: Path) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def measure_latency(job: Job, runs: int) -> list[str]:
    job.run()
    feeds = each_selector(make_feed(job.source))
    try:
        sessions = [open_session(path) for path in (job.source, job.result)]
        expected, actual = ([session.run(None, feed) for feed in feeds] for session in sessions)
        assert_same(actual, expected)
    except AssertionError:
        raise ToolError("wrong outputs") from None
    except Exception as error:
        raise ToolError("does not run") from error
    # The two take turns, so that a drifting machine slows them alike.
    times: list[list[float]] = [[], []]
    for turn in range(runs * INFERENCES_PER_RUN):
        feed = feeds[turn % len(feeds)]
        for session, seconds in zip(sessions, times, strict=True):
            start = time.perf_counter()
            session.run(None, feed)
            seconds.append(time.perf_counter() - start)
    before, after = (statistics.median(seconds) * 1e3 for seconds in times)
    return [f"{before:.3f}", f"{after:.3f}", f"{before / after:.2f}x"]
