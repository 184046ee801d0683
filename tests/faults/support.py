"""Runs regraft under caps, and makes the models that these tests spoil."""

import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx

from tests.builder import Builder
from tests.command import BINARY, IS_SANITIZED


def cap() -> None:
    """Far above what any of these tests needs. ASan reserves terabytes of addresses, and is ten times slower."""
    seconds = 200 if IS_SANITIZED else 20
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if not IS_SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


def capped(*arguments: object, status: int = 0) -> str:
    """Asserts the exit status, and that memory did not run out. Gives all that was printed."""
    command = [str(word) for word in (BINARY, *arguments)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", preexec_fn=cap, check=False)
    assert result.returncode == status, f"{arguments} gave {result.returncode}:\n{result.stderr[:2000]}"
    assert "internal error" not in result.stderr
    assert "out of memory" not in result.stderr
    return result.stdout + result.stderr


def refusal(*arguments: object, status: int = 1) -> str:
    """The message, which must leave the folder as it was."""
    before = sorted(Path().iterdir())
    message = capped(*arguments, status=status)
    assert sorted(Path().iterdir()) == before
    return message


def scaling(count: int = 1024, start: int = 0) -> onnx.ModelProto:
    graph = Builder()
    factors = np.arange(start, start + count, dtype=np.float32)
    graph.output(graph.op("Mul", graph.input((count,)), factors, name="scale"), (count,))
    return graph.model()


def save_with_data(model: onnx.ModelProto, path: str | Path) -> Path:
    """As ONNX or as IR, by the extension. Gives the path of the weights."""
    path = Path(path)
    if path.suffix == ".onnx":
        onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")
        return path.with_name(f"{path.name}.data")
    source = path.with_name("source.onnx")
    onnx.save(model, source)
    capped("convert", source, path)
    source.unlink()
    return path.with_suffix(".bin")
