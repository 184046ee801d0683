"""All that is done for one seed."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from tests.differential.support import ONNX_RUNTIME, OPENVINO, Feed
from tests.random_graphs.cases import Case, make_case
from tests.random_graphs.checks import Checks, Finding
from tests.random_graphs.shrinking import as_golden, shrink

FORMATS = ["ONNX", "IR"]
# Some mutants loop for ever.
CPU_SECONDS = {ONNX_RUNTIME: 1.0, OPENVINO: 3.0}


def _one_line(message: str) -> str:
    return " ".join(
        re.sub(r"Exception from \S+|\S*/\d+\.(onnx|xml):|\[ONNXRuntimeError\] : \d+ :", "", message).split()
    )


@dataclass
class Outcome:
    seed: int
    origin: str
    findings: list[Finding] = field(default_factory=list)
    rewrites: set[str] = field(default_factory=set)
    goldens: list[str] = field(default_factory=list)

    def text(self, *, verbose: bool = False) -> str:
        shown = {item.title: item for item in self.findings if item.is_fault or verbose}.values()
        lines = [
            f"{self.seed} {'FAULT ' * item.is_fault}{item.title} ({self.origin}): {_one_line(item.detail)}\n"
            for item in shown
        ]
        return "".join(lines + self.goldens)


def _shrunk(case: Case, format: str, fault: Finding, seed: int, folder: Path) -> str:
    def same_fault(smaller: Case) -> Finding | None:
        return next((item for item in Checks(smaller, folder).findings(format) if item.title == fault.title), None)

    small = shrink(case, lambda smaller: same_fault(smaller) is not None, folder)
    detail = _one_line((same_fault(small) or fault).detail)
    return as_golden(small, f"seed {seed}: {fault.title}\n# {detail}", "xml" if format == "IR" else "onnx") + "\n"


def _save(case: Case, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(case.model, folder / "model.onnx")
    (folder / "case.golden").write_text(as_golden(case, case.origin, "xml"))
    for number, feed in enumerate(case.feeds):
        arrays: Feed = {name: value for name, value in feed.items() if isinstance(value, np.ndarray)}
        np.savez(folder / f"feed_{number}.npz", **arrays)


def examine(seed: int, formats: Sequence[str] = FORMATS, *, shrinks: bool = False, keep: Path | None = None) -> Outcome:
    children = {child: child.cpu_seconds for child in CPU_SECONDS}
    try:
        for child in children:
            child.cpu_seconds = CPU_SECONDS[child]
        with tempfile.TemporaryDirectory() as name:
            case = make_case(seed, folder := Path(name))
            checks, outcome = Checks(case, folder), Outcome(seed, case.origin)
            for format in formats:
                outcome.findings += (found := checks.findings(format))
                faults = [item for item in found if item.is_fault and shrinks]
                outcome.goldens += [_shrunk(case, format, fault, seed, folder) for fault in faults]
            outcome.rewrites = set(checks.patches)
            if keep and outcome.findings:
                _save(case, keep / str(seed))
            return outcome
    finally:
        for child, seconds in children.items():
            child.cpu_seconds = seconds
