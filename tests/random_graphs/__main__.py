"""Optimizes random graphs, and compares the results with the originals in ONNX Runtime and OpenVINO."""

import argparse
import functools
import multiprocessing
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.random_graphs.hunting import FORMATS, examine


def seeds_of(text: str) -> list[int]:
    bounds = [[int(bound) for bound in item.split(":")] for item in text.split(",")]
    return [seed for pair in bounds for seed in (range(*pair) if len(pair) > 1 else pair)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.random_graphs", description=__doc__)
    parser.add_argument("seeds", type=seeds_of, help="such as 0:20000 or 7,19")
    parser.add_argument("--format", choices=FORMATS, help="check only this one")
    parser.add_argument("--shrink", action="store_true", help="print each fault as a small golden test")
    parser.add_argument("--save", type=Path, metavar="FOLDER", help="write the model and feeds of each finding")
    parser.add_argument("--verbose", action="store_true", help="also print what is only counted")
    parser.add_argument("--jobs", type=int, default=1)
    flags = parser.parse_args()

    work = functools.partial(
        examine, formats=[flags.format] if flags.format else FORMATS, shrinks=flags.shrink, keep=flags.save
    )
    counts: Counter[tuple[bool, str]] = Counter()
    rewrites: set[str] = set()
    with ProcessPoolExecutor(flags.jobs, multiprocessing.get_context("spawn")) as pool:
        for outcome in (pool.map if flags.jobs > 1 else map)(work, flags.seeds):
            counts.update({(finding.is_fault, finding.title) for finding in outcome.findings})
            rewrites |= outcome.rewrites
            print(outcome.text(verbose=flags.verbose), end="", flush=True)
    print(f"{len(flags.seeds)} graphs, in which {len(rewrites)} rewrites fired")
    for (is_fault, title), count in sorted(counts.items()):
        print(f"{count:7}  {'FAULT  ' * is_fault}{title}")
    return any(is_fault for is_fault, _ in counts)


if __name__ == "__main__":
    sys.exit(main())
