"""What the tests of the edits share."""

from pathlib import Path
from typing import Any

import onnx

from tests.command import regraft
from tests.differential.support import Failure, Feed, run


def model(text: str, path: str = "in.onnx") -> Path:
    """From the text form."""
    Path("source.rgt").write_text(text)
    regraft("convert", "source.rgt", path)
    return Path(path).resolve()


def edit(source: Path, *flags: str, command: str = "optimize", to: str = "out.onnx") -> Path:
    regraft(command, source, to, *flags)
    if to.endswith(".onnx"):
        onnx.checker.check_model(to, full_check=True)
    return Path(to).resolve()


def refusal(source: Path, *flags: str, status: int = 2) -> str:
    message = regraft("optimize", source, "refused.onnx", *flags, status=status).stderr
    assert not Path("refused.onnx").exists()
    assert "internal error" not in message
    return message


def results(path: Path, feed: Feed, *, as_deployed: bool = False) -> list[Any]:
    outputs = run(path, feed, as_deployed=as_deployed)
    assert not isinstance(outputs, Failure), outputs
    return outputs


def interface(path: Path) -> tuple[dict[str, list[Any]], dict[str, list[Any]]]:
    """The shapes of the inputs and of the outputs, in order. An open size with no name is None."""
    if path.suffix == ".xml":
        import openvino

        net = openvino.Core().read_model(path)
        inputs, outputs = (
            {
                port.any_name: [size.get_length() if size.is_static else None for size in port.partial_shape]
                for port in ports
            }
            for ports in (net.inputs, net.outputs)
        )
        return inputs, outputs
    graph = onnx.load(path).graph
    inputs, outputs = (
        {
            item.name: [size.dim_param or size.dim_value or None for size in item.type.tensor_type.shape.dim]
            for item in items
        }
        for items in (graph.input, graph.output)
    )
    return inputs, outputs
