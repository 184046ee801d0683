"""The same three rules in onnxscript's rewriter, in a rule file and in Python."""

import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

from tests.benchmarks.models import Network, count_nodes
from tests.command import BINARY

FOLDER = Path(__file__).parent
COLUMNS = ["rewriting, s", "faster by", "with reading and writing, s", "faster by", "nodes left"]


def norms(node_count: int = 100_000, width: int = 8) -> onnx.ModelProto:
    """Blocks of ten nodes, in each of which each rule fires once."""
    net = Network()
    x = net.input(("batch", width))
    two, last, small = (net.value(item) for item in (np.array(2, np.float32), [-1], np.array(1e-6, np.float32)))
    weights = net.value(net.weights(width, width))
    for _ in range(node_count // 10):
        cast = net.op("Cast", x, to=onnx.TensorProto.FLOAT)
        deviation = net.op("Sqrt", net.op("Add", net.op("ReduceMean", net.op("Pow", cast, two), last), small))
        normal = net.op("Mul", cast, net.op("Reciprocal", deviation))
        x = net.op("Add", x, net.op("Tanh", net.op("MatMul", normal, weights)))
    net.output(x, ("batch", width))
    # onnxscript's guards know only the types that the file states.
    return onnx.shape_inference.infer_shapes(net.model())


def _seconds(command: list[object], timeout: float) -> list[float]:
    environment = os.environ | {"PYTHONPATH": str(BINARY.parent.parent / "python")}
    words = [str(word) for word in command]
    done = subprocess.run(words, stdout=subprocess.PIPE, check=True, timeout=timeout, env=environment)
    return [float(word) for word in done.stdout.split()]


def compare_rules(source: Path, folder: Path, peer_python: str, runs: int, timeout: float) -> Iterator[list[str]]:
    """A row for each tool: its name, and COLUMNS."""
    ours = [sys.executable, FOLDER / "with_regraft.py"]
    tools = {"regraft, rule file": [*ours, FOLDER / "three.rules"], "regraft, Python": [*ours, FOLDER / "three.py"]}
    if subprocess.run([peer_python, "-c", "import onnxscript"], capture_output=True, check=False).returncode == 0:
        tools = {"onnxscript": [peer_python, FOLDER / "with_onnxscript.py"]} | tools
    else:
        print(f"{peer_python} has no onnxscript to compare with", file=sys.stderr)
    peer: list[float] = []
    for name, command in tools.items():
        result = folder / "result.onnx"
        samples = [_seconds([*command, source, result], timeout) for _ in range(runs)]
        medians = [statistics.median(column) for column in zip(*samples, strict=True)]
        row = [name]
        for column, seconds in enumerate(medians):
            row += [f"{seconds:.4f}", f"{peer[column] / seconds:.1f}x" if peer else ""]
        yield [*row, str(count_nodes(result))]
        peer = medians if name == "onnxscript" else peer
