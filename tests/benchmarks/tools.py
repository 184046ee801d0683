"""The optimizers, each as a command that takes an input path and an output path."""

import importlib.util
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.command import BINARY

# What each peer's documentation gives as its plain use.
_PEERS = {
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(source)[0], result)",
    "onnxslim": "import onnxslim; onnxslim.slim(source, result)",
    "onnxscript": "import onnx_ir as ir, onnxscript.optimizer as o; ir.save(o.optimize(ir.load(source)), result)",
    "onnxruntime": """
import onnxruntime as ort
ort.disable_telemetry_events()
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
options.optimized_model_filepath = result
ort.InferenceSession(source, options, ["CPUExecutionProvider"])
""",
}


def installed_tools() -> dict[str, list[str]]:
    return {"regraft": [str(BINARY), "optimize", "--quiet"]} | {
        name: [sys.executable, "-c", f"import sys; source, result = sys.argv[1:]\n{script}"]
        for name, script in _PEERS.items()
        if importlib.util.find_spec(name)
    }


class ToolError(Exception):
    pass


@dataclass(frozen=True)
class Usage:
    seconds: float
    # None without GNU time.
    peak_bytes: int | None

    @property
    def megabytes(self) -> str:
        return f"{self.peak_bytes / 1e6:.0f}" if self.peak_bytes else ""


def measure(command: Sequence[object], timeout: float) -> Usage:
    """Runs it as a whole process."""
    # A child's peak memory starts from its parent's, so a small program has to stand between.
    meter = [path, "--format=\n%M"] if (path := shutil.which("time")) else []
    words = [*meter, *map(str, command)]
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, process_group=0) as process:
        try:
            log = process.communicate(timeout=timeout)[1].decode(errors="replace")
        except subprocess.TimeoutExpired:
            raise ToolError(f"over {timeout:g} s") from None
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
    seconds = time.perf_counter() - start
    if process.returncode != 0:
        print(log[-2000:], file=sys.stderr)
        raise ToolError("failed")
    return Usage(seconds, int(log.split()[-1]) * 1024 if meter else None)


def typical(command: Sequence[object], outputs: Path, runs: int, timeout: float) -> Usage:
    """The median time and the largest memory. Each run starts with an empty folder of `outputs`."""
    usages = []
    for _ in range(runs):
        shutil.rmtree(outputs, ignore_errors=True)
        outputs.mkdir()
        usages.append(measure(command, timeout))
    peak = max(usage.peak_bytes or 0 for usage in usages)
    return Usage(statistics.median(usage.seconds for usage in usages), peak or None)


def copy_command(model: Path, folder: Path) -> list[object]:
    """Copies the model with its weights."""
    weights = [model.with_suffix(".bin") if model.suffix == ".xml" else model.with_name(f"{model.name}.data")]
    return ["cp", model, *filter(Path.exists, weights), folder]


@dataclass(frozen=True)
class Job:
    """One tool on one model. The result has a folder to itself."""

    tool: list[str]
    source: Path
    result: Path
    timeout: float

    def run(self, runs: int = 1) -> Usage:
        return typical([*self.tool, self.source, self.result], self.result.parent, runs, self.timeout)
