"""Evaluating a model, and counting what it costs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from regraft import _core
from regraft._errors import UsageError
from regraft._flags import Inputs, flags_for, split_inputs
from regraft._jobs import load
from regraft._plugins import split_plugins

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack

    from regraft._jobs import Path
    from regraft._plugins import Plugins

    Source = Path | bytes | ModelProto | _core.Model


class RunOptions(TypedDict, total=False):
    lazy: bool
    threads: int
    seed: int
    dim: Mapping[str, int] | None
    input_shape: Mapping[str, Iterable[int]] | Iterable[int] | None
    plugins: Plugins


class Request(NamedTuple):
    values: dict[str, object]
    sources: list[str]
    input_shapes: list[str]
    dims: list[str]
    seed: int
    lazy: bool
    threads: int
    plugins: list[_core.Plugin]
    plugin_files: list[str]


def _settings(option: str, value: object) -> list[str]:
    return [flag.partition("=")[2] for flag in flags_for(option, value, ExitStack())]


def _request(inputs: Inputs, options: RunOptions) -> Request:
    if unknown := sorted(options.keys() - RunOptions.__annotations__.keys()):
        raise UsageError(f"unknown option '{unknown[0]}'; the options are {', '.join(RunOptions.__annotations__)}")
    seed, threads = int(options.get("seed", 0)), int(options.get("threads", 0))
    if min(seed, threads) < 0:
        raise UsageError("seed and threads take a whole number, 0 or more")
    return Request(
        *split_inputs(inputs),
        _settings("input_shape", options.get("input_shape")),
        _settings("dim", options.get("dim")),
        seed,
        bool(options.get("lazy")),
        threads,
        *split_plugins(options.get("plugins", ())),
    )


def run(model: Source, inputs: Inputs = None, **options: Unpack[RunOptions]) -> dict[str, Any]:
    """The outputs by name: read-only arrays, or lists of them. Inputs that are not given are made up from the seed."""
    request = _request(inputs, options)
    return _core.evaluate(load(model, plugins=options.get("plugins", ())), request)


class Figures(TypedDict):
    """A figure that depends on open sizes is an expression, as text."""

    nodes: int
    runs: int | str
    parameters: int
    parameter_bytes: int
    multiply_adds: int | str
    peak_bytes: int | str


def _parsed(text: str) -> Any:
    import json

    return json.loads(text)


class Stats:
    """`print` gives the command line's table."""

    def __init__(self, counts: _core.Counts) -> None:
        self._counts = counts
        figures = _parsed(counts.json(False))
        self.measured: bool = figures["measured"]
        self.total: Figures = figures["total"]
        self.by_op: dict[str, Figures] = figures["by_op"]

    @cached_property
    def by_node(self) -> list[dict[str, int | str]]:
        """The figures of each node, with its name, op and scope."""
        return list(_parsed(self._counts.json(True))["by_node"])

    def table(self, beside: Stats | None = None, *, by_node: bool = False) -> str:
        return self._counts.table(beside._counts if beside else None, by_node)

    def __str__(self) -> str:
        return self.table()


def stats(model: Source, inputs: Inputs = None, *, run: bool = False, **options: Unpack[RunOptions]) -> Stats:
    """Counts from the types; or, with inputs, `run` or `lazy`, what really runs."""
    request = _request(inputs, options)
    return Stats(_core.stats(load(model, plugins=options.get("plugins", ())), request, bool(run) or request.lazy))
