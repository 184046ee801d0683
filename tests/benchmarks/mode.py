"""A mode of `run-benchmarks` prints one Markdown table, a row at a time."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Mode:
    summary: str
    add_arguments: Callable[[ArgumentParser], None]
    # With a scratch folder.
    run: Callable[[Namespace, Path], None]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(labels: Sequence[str], figures: Sequence[str]) -> None:
    print_row(*labels, *figures)
    print_row(*["---"] * len(labels), *["--:"] * len(figures))
