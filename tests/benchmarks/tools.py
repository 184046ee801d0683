"""The optimizers, each as a command that takes an input path and an output path."""

import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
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


@dataclass(frozen=True)
class Job:
    """One tool on one model."""

    tool: list[str]
    source: Path
    result: Path
    timeout: float

    def run(self) -> Usage:
        # A child's peak memory starts from its parent's, so a small program has to stand between.
        meter = [path, "--format=\n%M"] if (path := shutil.which("time")) else []
        self.result.unlink(missing_ok=True)
        command = [*meter, *self.tool, str(self.source), str(self.result)]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, process_group=0) as process:
            try:
                log = process.communicate(timeout=self.timeout)[1].decode(errors="replace")
            except subprocess.TimeoutExpired:
                raise ToolError(f"over {self.timeout:g} s") from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            print(log[-2000:], file=sys.stderr)
            raise ToolError("failed")
        return Usage(seconds, int(log.split()[-1]) * 1024 if meter else None)
