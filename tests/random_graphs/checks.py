"""Checks what `optimize` promises of one case, as ONNX and as IR."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import regraft

from tests.differential.support import ONNX_RUNTIME, OPENVINO, Failure, Feed, interface
from tests.random_graphs import excuses
from tests.random_graphs.cases import REGRAFT, Case, checker_fault, new_path, saved
from tests.random_graphs.comparing import Comparison, is_finite

LOWERING_OPTIONS = {"forbid", "opset"}
REFUSALS = ("cannot express these ops", "cannot hold these nodes", "cannot be lowered", "needs one rank")


@dataclass(frozen=True)
class Finding:
    """A fault of regraft's, or something that is only counted."""

    format: str
    kind: str
    detail: str
    is_fault: bool = True

    @property
    def title(self) -> str:
        return f"{self.format}: {self.kind}"


def _job(command: str, source: Path, result: Path, options: dict[str, Any]) -> dict[str, int]:
    patches: dict[str, int] = getattr(regraft, command)(source, result, **options)[1].patches
    return patches


def _changes(before: Path, after: Path) -> list[str]:
    """IR's layers are numbered and named afresh, so only its graph must stay the same."""
    if before.suffix == ".onnx" and before.read_bytes() == after.read_bytes():
        return []
    return regraft.load(before).diff(regraft.load(after)) or ["only names or order"] * (before.suffix == ".onnx")


def _described(feed: Feed, number: int) -> str:
    return f"feed {number}, of shapes {[np.shape(v) if isinstance(v, np.ndarray) else '?' for v in feed.values()]}"


class Checks:
    def __init__(self, case: Case, folder: Path) -> None:
        self.case, self.folder = case, folder
        self.source = saved(case.model, folder)
        self.comparison = Comparison(case.model)
        self.patches: Counter[str] = Counter()

    def _make(self, format: str, command: str, source: Path, options: dict[str, Any]) -> Path | Finding:
        result = new_path(self.folder, ".xml" if format == "IR" else ".onnx")
        patches = REGRAFT.call(_job, command, source, result, options)
        if not isinstance(patches, Failure):
            self.patches.update(patches)
            return result
        may_refuse = source is self.source and (format == "IR" or options.keys() & LOWERING_OPTIONS)
        if may_refuse and any(words in patches.message for words in REFUSALS):
            return Finding(format, "refused", patches.message, is_fault=False)
        return Finding(format, "regraft errs", patches.message)

    def _later_runs(self, format: str, result: Path, options: dict[str, Any]) -> Iterator[Finding]:
        """What is lowered last, for IR or on request, may be simplified by the next run. That must come to an end."""
        is_lowered = format == "IR" or bool(options.keys() & LOWERING_OPTIONS)
        for runs_left in reversed(range(4 if is_lowered else 1)):
            before = self.patches.copy()
            again = self._make(format, "optimize", result, options)
            if isinstance(again, Finding):
                yield again
            if isinstance(again, Finding) or not (changes := _changes(result, again)):
                return
            kind = "a second run changes the result" if runs_left or not is_lowered else "the runs never settle"
            yield Finding(format, kind, f"{changes[0]}, by {list(self.patches - before)}", is_fault=not runs_left)
            result = again

    def _run(self, result: Path, numbers: Iterable[int], *, as_deployed: bool = False) -> excuses.Runs:
        outputs = excuses.run_in_turn(result, self.case, numbers, as_deployed=as_deployed)
        return excuses.Runs(self.case, self.comparison, self.source, result, outputs)

    def _judge(
        self, format: str, runs: excuses.Runs, tests: list[excuses.Excuse]
    ) -> Generator[Finding, None, list[int]]:
        """Returns the feeds on which the result is right."""
        right = []
        for number, actual in runs.outputs.items():
            if not (text := self.comparison.difference(actual, self.case.expected[number])):
                right.append(number)
                continue
            detail = f"{_described(self.case.feeds[number], number)}: {text}"
            if excuse := next(filter(None, (test(runs, number) for test in tests)), None):
                yield Finding(format, excuse, detail, is_fault=False)
            else:
                yield Finding(format, "the result fails" if isinstance(actual, Failure) else "differs", detail)
                break
        return right

    def as_onnx(self) -> Iterator[Finding]:
        case = self.case
        result = self._make("ONNX", "optimize", self.source, case.options)
        if isinstance(result, Finding):
            yield result
            return
        model = onnx.load(result)
        if fault := checker_fault(model):
            yield Finding("ONNX", "the checker refuses the result", fault.message)
        if "opset" not in case.options and interface(model) != interface(case.model):
            yield Finding("ONNX", "the interface changes", "")
        right = yield from self._judge("ONNX", self._run(result, range(len(case.feeds))), excuses.IN_ONNX_RUNTIME)
        yield from self._judge("ONNX as deployed", self._run(result, right, as_deployed=True), excuses.AS_DEPLOYED)
        yield from self._later_runs("ONNX", result, case.options)

    def _suits_openvino(self, feed: Feed) -> bool:
        """IR has no defaults to override, and OpenVINO does not keep NaN and infinity."""
        overrides = any(tensor.name in feed for tensor in self.case.model.graph.initializer)
        return not overrides and is_finite(feed.values())

    def as_ir(self) -> Iterator[Finding]:
        case = self.case
        result, options = self.source, {key: case.options[key] for key in case.options.keys() - LOWERING_OPTIONS}
        for command in case.route:
            made = self._make("IR", command, result, options if command == "optimize" else {})
            if isinstance(made, Finding):
                yield made
                return
            result = made
        numbers = [number for number, feed in enumerate(case.feeds) if self._suits_openvino(feed)]
        yield from self._judge("IR", self._run(result, numbers), excuses.IN_OPENVINO)
        if case.route[-1] == "optimize":
            yield from self._later_runs("IR", result, options)

    def findings(self, format: str) -> list[Finding]:
        """A runtime may have been left corrupt by an earlier model, so a failure must recur in a new process."""
        check, runtime = (self.as_ir, OPENVINO) if format == "IR" else (self.as_onnx, ONNX_RUNTIME)
        found = list(check())
        if any(item.is_fault and "died" in item.detail for item in found):
            runtime.stop()
            found = list(check())
        return found
