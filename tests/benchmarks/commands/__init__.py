"""Every command, in both formats, through the command line, Python and C++."""

import itertools
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tests.benchmarks.mode import Mode, print_head, print_row
from tests.benchmarks.peers import GENERATED, known_model, model_file
from tests.benchmarks.tools import ToolError, typical
from tests.cli.native import BUILD, shell
from tests.command import BINARY, regraft

FOLDER = Path(__file__).parent
PATTERN = "Add(a, b)"
COMMANDS = [
    "start-up",
    "optimize",
    "convert",
    "text",
    "json",
    "dot",
    "mermaid",
    "stats",
    "match",
    "diff",
    "run",
    "verify",
]
DUMPS = COMMANDS[3:7]


def words_of(command: str, model: Path, other: Path) -> list[object]:
    if command in DUMPS:
        return ["dump", model, "--format", command]
    if command == "start-up":
        return ["--version"]
    return [command, model, *{"stats": [], "run": [], "match": [PATTERN]}.get(command, [other])]


def add_arguments(parser: ArgumentParser) -> None:
    known = f"{', '.join(GENERATED)}, or .onnx files"
    parser.add_argument("--models", nargs="+", type=known_model, default=["loop", "transformer", "deep"], help=known)
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=COMMANDS)


def run(arguments: Namespace, folder: Path) -> None:
    shell(f"cmake -S '{FOLDER}' -B '{folder}/cpp' -DCMAKE_BUILD_TYPE=Release && cmake --build '{folder}/cpp'")
    python = ["env", f"PYTHONPATH={BUILD / 'python'}", sys.executable, FOLDER / "through_python.py"]
    out = folder / "out"

    def cell(command: str, model: Path) -> str:
        other = out / f"result{model.suffix}" if command in ("optimize", "convert") else model
        given = [command, model, PATTERN if command == "match" else other]
        routes = [[BINARY, *words_of(command, model, other)], [*python, *given], [folder / "cpp/through_cpp", *given]]
        try:
            usages = [typical(route, out, arguments.runs, arguments.timeout) for route in routes]
        except ToolError as error:
            return str(error)
        return " / ".join(f"{usage.seconds * 1e3:.0f}" for usage in usages)

    sources = [model_file(name, folder) for name in arguments.models]
    pairs = [(source, folder / f"{source.stem}.xml") for source in sources]
    for source, ir in pairs:
        regraft("convert", source, ir)
    models = list(itertools.chain(*pairs))
    print_head(["ms: command line / Python / C++"], [model.name for model in models])
    for command in arguments.commands:
        print_row(f"dump {command}" if command in DUMPS else command, *(cell(command, model) for model in models))


MODE = Mode("every command, through the command line, Python and C++", add_arguments, run)
