"""Time and memory with gigabytes of external weights."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np
import onnx

from tests.benchmarks.mode import Mode, print_head, print_row
from tests.benchmarks.models import Network
from tests.benchmarks.tools import copy_command, typical
from tests.builder import F32
from tests.command import BINARY, regraft

WIDTH = 4096


def write_weights(path: Path, layers: int, width: int) -> None:
    """Square matrices, one after another, no two of them equal."""
    numbers = np.random.default_rng(0).standard_normal(width * width + layers, np.float32) / np.float32(width**0.5)
    with path.open("wb") as file:
        for layer in range(layers):
            numbers[layer : layer + width * width].tofile(file)


def layered(location: str, layers: int, width: int, transposed: bool) -> onnx.ModelProto:
    net = Network()
    x = net.input(("batch", "tokens", width))
    size = 4 * width * width
    for layer in range(layers):
        weights = net.graph.initializer.add(name=net.new_name("weights"), data_type=F32, dims=[width, width])
        weights.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": location, "offset": layer * size, "length": size}.items():
            weights.external_data.add(key=key, value=str(value))
        factor = net.op("Transpose", weights.name, perm=[1, 0]) if transposed else weights.name
        x = net.op("Tanh", net.op("MatMul", x, factor))
    net.output(x, ("batch", "tokens", width))
    return net.model()


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--gigabytes", type=float, default=8, help="of weights; twice as much is on disk (default: 8)")


def run(arguments: Namespace, folder: Path) -> None:
    out = folder / "out"

    def print_rows(source: Path, cases: list[tuple[str, Path, list[str]]]) -> None:
        copy = typical(copy_command(source, out), out, arguments.runs, arguments.timeout)
        print_row("`cp`", source.suffix, "", f"{copy.seconds:.2f}", "", "")
        for work, model, flags in cases:
            for suffix in (".onnx", ".xml"):
                command = [BINARY, "optimize", model, out / f"result{suffix}", *flags]
                usage = typical(command, out, arguments.runs, arguments.timeout)
                ratio = f"{usage.seconds / copy.seconds:.2f}x"
                print_row(work, model.suffix, suffix, f"{usage.seconds:.2f}", ratio, usage.megabytes)

    layers = max(1, round(arguments.gigabytes * 2**30 / (4 * WIDTH * WIDTH)))
    plain, turned, data = folder / "plain.onnx", folder / "turned.onnx", folder / "plain.onnx.data"
    write_weights(data, layers, WIDTH)
    for path in (plain, turned):
        onnx.save(layered(data.name, layers, WIDTH, transposed=path == turned), path)
    print_head(["weights", "from", "to"], ["seconds", "of `cp`", "peak MB"])
    print_rows(plain, [("unchanged", plain, []), ("transposed", turned, []), ("`--fp16`", plain, ["--fp16"])])

    for leftover in out.iterdir():
        leftover.unlink()
    ir = folder / "plain.xml"
    regraft("convert", plain, ir)
    data.unlink()
    print_rows(ir, [("unchanged", ir, [])])


MODE = Mode("time and memory with gigabytes of external weights", add_arguments, run)
