"""regraft beside the peers that are installed."""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import onnx

from tests.benchmarks.branches import BRANCHES
from tests.benchmarks.latency import measure_latency
from tests.benchmarks.loops import LOOPS
from tests.benchmarks.mode import Mode, print_head, print_row
from tests.benchmarks.models import MODELS, count_nodes
from tests.benchmarks.rules import COLUMNS, compare_rules, norms
from tests.benchmarks.tools import Job, ToolError, copy_command, installed_tools, typical

GENERATED = MODELS | LOOPS | BRANCHES | {"norms": norms}
START_UP_SECONDS = 0.02
LATENCIES = ["ms before", "ms after", "gain"]

# From a model, a scratch folder and the arguments: for each tool, its name and its figures.
type Rows = Callable[[Path, Path, argparse.Namespace], Iterator[list[str]]]


def measure_speed(job: Job, runs: int) -> list[str]:
    job.run()  # Warms the file cache.
    folder = job.result.parent
    floor = typical(copy_command(job.source, folder), folder, runs, job.timeout).seconds + START_UP_SECONDS
    usage = job.run(runs)
    return [f"{usage.seconds:.3f}", f"{usage.seconds / floor:.1f}x", usage.megabytes, str(count_nodes(job.result))]


def each_tool(measure: Callable[[Job, int], list[str]]) -> Rows:
    def rows(source: Path, folder: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
        for tool in arguments.tools:
            job = Job(installed_tools()[tool], source, folder / "out/result.onnx", arguments.timeout)
            try:
                yield [tool, *measure(job, arguments.runs)]
            except ToolError as error:
                yield [tool, str(error)]

    return rows


def rule_rows(source: Path, folder: Path, arguments: argparse.Namespace) -> Iterator[list[str]]:
    return compare_rules(source, folder, arguments.peer_python, arguments.runs, arguments.timeout)


def known_model(name: str) -> str:
    if name not in GENERATED and not Path(name).is_file():
        raise argparse.ArgumentTypeError(f"'{name}' is neither a file nor one of {', '.join(GENERATED)}")
    return name


def model_file(name: str, folder: Path) -> Path:
    if name not in GENERATED:
        return Path(name)
    onnx.save(GENERATED[name](), folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


def comparison(summary: str, columns: list[str], rows: Rows, models: list[str]) -> Mode:
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        tools, known = list(installed_tools()), f"{', '.join(GENERATED)}, or .onnx files"
        parser.add_argument("--models", nargs="+", type=known_model, default=models, help=known)
        parser.add_argument("--tools", nargs="+", choices=tools, default=tools)
        parser.add_argument("--peer-python", default=sys.executable, help="for rules: an interpreter with onnxscript")

    def run(arguments: argparse.Namespace, folder: Path) -> None:
        print_head(["model", "tool"], columns)
        for name in arguments.models:
            source = model_file(name, folder)
            title = f"{source.stem} ({source.stat().st_size / 1e6:.1f} MB, {count_nodes(source)} nodes)"
            for row in rows(source, folder, arguments):
                print_row(title, *row)
                title = ""

    return Mode(summary, add_arguments, run)


MODES = {
    "speed": comparison(
        "the whole job, beside the peers",
        ["seconds", "of the floor", "peak MB", "nodes left"],
        each_tool(measure_speed),
        list(MODELS),
    ),
    "latency": comparison("how fast the optimized loops run", LATENCIES, each_tool(measure_latency), list(LOOPS)),
    "branches": comparison(
        "the same for models that pick a branch", LATENCIES, each_tool(measure_latency), list(BRANCHES)
    ),
    "rules": comparison("three rules, here and in onnxscript", COLUMNS, rule_rows, ["norms"]),
}
