"""Measures regraft beside the peers that are installed, and prints a Markdown table."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx

from tests.benchmarks.branches import BRANCHES
from tests.benchmarks.latency import measure_latency
from tests.benchmarks.loops import LOOPS
from tests.benchmarks.models import MODELS, count_nodes
from tests.benchmarks.rules import COLUMNS, compare_rules, norms
from tests.benchmarks.tools import Job, ToolError, installed_tools


@dataclass(frozen=True)
class Mode:
    columns: list[str]
    # From a model, a scratch folder and the arguments: for each tool, its name and one cell for each column.
    rows: Callable[[Path, Path, argparse.Namespace], Iterator[list[str]]]
    default_models: list[str]


def measure_speed(job: Job, runs: int) -> list[str]:
    job.run()  # Warms the file cache.
    usages = [job.run() for _ in range(runs)]
    seconds = statistics.median(usage.seconds for usage in usages)
    peak = max(usage.peak_bytes or 0 for usage in usages)
    return [f"{seconds:.3f}", f"{peak / 1e6:.0f}" if peak else "", str(count_nodes(job.result))]


def each_tool(columns: list[str], measure: Callable[[Job, int], list[str]], models: list[str]) -> Mode:
    def rows(source: Path, folder: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
        for tool in arguments.tools:
            job = Job(installed_tools()[tool], source, folder / "result.onnx", arguments.timeout)
            try:
                yield [tool, *measure(job, arguments.runs)]
            except ToolError as error:
                yield [tool, str(error), *[""] * (len(columns) - 1)]

    return Mode(columns, rows, models)


def rule_rows(source: Path, folder: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
    return compare_rules(source, folder, arguments.peer_python, arguments.runs, arguments.timeout)


GENERATED = MODELS | LOOPS | BRANCHES | {"norms": norms}
MODES = {
    "speed": each_tool(["seconds", "peak MB", "nodes left"], measure_speed, list(MODELS)),
    "latency": each_tool(["ms before", "ms after", "gain"], measure_latency, list(LOOPS)),
    "branches": each_tool(["ms before", "ms after", "gain"], measure_latency, list(BRANCHES)),
    "rules": Mode(COLUMNS, rule_rows, ["norms"]),
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run-benchmarks", description=__doc__)
    tools = list(installed_tools())
    parser.add_argument("mode", nargs="?", choices=MODES, default="speed")
    parser.add_argument("--models", nargs="+", help=f"{', '.join(GENERATED)}, or .onnx files")
    parser.add_argument("--tools", nargs="+", choices=tools, default=tools)
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each tool on each model (default: 3)")
    parser.add_argument("--timeout", type=float, default=120, help="seconds allowed for one run (default: 120)")
    parser.add_argument("--peer-python", default=sys.executable, help="for rules: an interpreter with onnxscript")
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
    mode = MODES[arguments.mode]
    print_row("model", "tool", *mode.columns)
    print_row("---", "---", *["--:"] * len(mode.columns))
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.models:
            source = model_file(name, Path(folder))
            title = f"{source.stem} ({source.stat().st_size / 1e6:.1f} MB, {count_nodes(source)} nodes)"
            for row in mode.rows(source, Path(folder), arguments):
                print_row(title, *row)
                title = ""


main()
