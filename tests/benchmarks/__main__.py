"""Measures regraft beside the peers that are installed, and prints a Markdown table."""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx

from tests.benchmarks.latency import measure_latency
from tests.benchmarks.loops import LOOPS
from tests.benchmarks.models import MODELS
from tests.benchmarks.tools import Job, ToolError, installed_tools
from tests.differential.support import all_nodes


@dataclass(frozen=True)
class Mode:
    columns: list[str]
    # One cell for each column, from a job and the number of runs.
    measure: Callable[[Job, int], list[str]]
    default_models: list[str]


def count_nodes(path: Path) -> int:
    return sum(node.op_type != "Constant" for node in all_nodes(onnx.load(path, load_external_data=False).graph))


def measure_speed(job: Job, runs: int) -> list[str]:
    job.run()  # Warms the file cache.
    usages = [job.run() for _ in range(runs)]
    seconds = statistics.median(usage.seconds for usage in usages)
    peak = max(usage.peak_bytes or 0 for usage in usages)
    return [f"{seconds:.3f}", f"{peak / 1e6:.0f}" if peak else "", str(count_nodes(job.result))]


GENERATED = MODELS | LOOPS
MODES = {
    "speed": Mode(["seconds", "peak MB", "nodes left"], measure_speed, list(MODELS)),
    "latency": Mode(["ms before", "ms after", "gain"], measure_latency, list(LOOPS)),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run-benchmarks", description=__doc__)
    tools = list(installed_tools())
    parser.add_argument("mode", nargs="?", choices=MODES, default="speed")
    parser.add_argument("--models", nargs="+", help=f"{', '.join(GENERATED)}, or .onnx files")
    parser.add_argument("--tools", nargs="+", choices=tools, default=tools)
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each tool on each model (default: 3)")
    parser.add_argument("--timeout", type=float, default=120, help="seconds allowed for one run (default: 120)")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    arguments.models = arguments.models or MODES[arguments.mode].default_models
    for name in arguments.models:
        if name not in GENERATED and not Path(name).is_file():
            parser.error(f"'{name}' is neither a file nor one of {', '.join(GENERATED)}")
    return arguments


def model_file(name: str, folder: Path) -> Path:
    if name not in GENERATED:
        return Path(name)
    onnx.save(GENERATED[name](), folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    arguments = parse_arguments()
    mode, tools = MODES[arguments.mode], installed_tools()
    print_row("model", "tool", *mode.columns)
    print_row("---", "---", *["--:"] * len(mode.columns))
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            source = model_file(name, Path(folder))
            title = f"{source.stem} ({source.stat().st_size / 1e6:.1f} MB, {count_nodes(source)} nodes)"
            for tool in arguments.tools:
                job = Job(tools[tool], source, Path(folder, "result.onnx"), arguments.timeout)
                try:
                    cells = mode.measure(job, arguments.runs)
                except ToolError as error:
                    cells = [str(error), *[""] * (len(mode.columns) - 1)]
                print_row(title, tool, *cells)
                title = ""


main()
