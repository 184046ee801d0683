"""Measures regraft, and prints a Markdown table. With no mode, it is `speed`."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import commands, peers, scale, weights

MODES = peers.MODES | {"scale": scale.MODE, "weights": weights.MODE, "commands": commands.MODE}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def main(words: list[str]) -> None:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--runs", type=positive, default=3, help="timed runs of each case (default: 3)")
    shared.add_argument("--timeout", type=float, default=120, help="seconds allowed for one run (default: 120)")
    shared.add_argument("--scratch", type=Path, help="where models and results go (default: the temporary folder)")
    parser = argparse.ArgumentParser("run-benchmarks", description=__doc__)
    modes = parser.add_subparsers(required=True)
    for name, mode in MODES.items():
        own = modes.add_parser(name, parents=[shared], help=mode.summary)
        mode.add_arguments(own)
        own.set_defaults(run=mode.run)
    has_mode = bool(words) and (not words[0].startswith("-") or words[0] in ("-h", "--help"))
    arguments = parser.parse_args(words if has_mode else ["speed", *words])
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        arguments.run(arguments, Path(folder))


main(sys.argv[1:])
