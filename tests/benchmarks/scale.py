"""Time and memory as a graph grows tenfold."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import onnx

from tests.benchmarks.forms import FORMS
from tests.benchmarks.mode import Mode, print_head, print_row
from tests.benchmarks.tools import Job, ToolError, installed_tools

FORMATS = {"ONNX": ".onnx", "IR": ".xml"}
USUAL_FORMS = ["chain", "users", "concat", "loops", "body", "constants", "blocks"]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=USUAL_FORMS)
    parser.add_argument("--all", dest="forms", action="store_const", const=list(FORMS), help="every form")
    parser.add_argument("--size", type=int, default=1_000_000, help="the larger size (default: 1000000)")


def growth(sources: list[Path], result: Path, arguments: Namespace) -> list[str]:
    jobs = [Job(installed_tools()["regraft"], source, result, arguments.timeout) for source in sources]
    try:
        small, large = (job.run(arguments.runs) for job in jobs)
    except ToolError as error:
        return [str(error), "", "", ""]
    seconds = [f"{small.seconds:.2f}", f"{large.seconds:.2f}", f"{large.seconds / small.seconds:.1f}x"]
    return [*seconds, f"{small.megabytes}, {large.megabytes}"]


def run(arguments: Namespace, folder: Path) -> None:
    sizes = [arguments.size // 10, arguments.size]
    figures = [f"{sizes[0]:,}, s", f"{sizes[1]:,}, s", "growth", "peak MB"]
    print_head(
        ["form"], [f"{name}: {figure}" if figure == figures[0] else figure for name in FORMATS for figure in figures]
    )
    sources = [folder / f"{size}.onnx" for size in sizes]
    for form in arguments.forms:
        for size, source in zip(sizes, sources, strict=True):
            onnx.save(FORMS[form](size), source)
        results = [folder / f"out/result{suffix}" for suffix in FORMATS.values()]
        print_row(form, *(cell for result in results for cell in growth(sources, result, arguments)))


MODE = Mode("time and memory as a graph grows tenfold", add_arguments, run)
