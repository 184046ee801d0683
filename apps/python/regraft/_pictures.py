"""A model's graph as text, JSON, Graphviz or Mermaid."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from regraft import _core
from regraft._jobs import load

if TYPE_CHECKING:
    from onnx import ModelProto


def dump(
    model: str | os.PathLike[str] | bytes | ModelProto | _core.Model,
    output: str | os.PathLike[str] | None = None,
    *,
    format: Literal["text", "json", "dot", "mermaid"] | None = None,
    around: str | Iterable[str] = (),
    depth: int | None = None,
    breadth: int | None = None,
    types: bool = True,
    constants: bool = False,
    metadata: bool = False,
    schedule: Literal["eager", "lazy", "both"] | None = None,
) -> str:
    """Returns the dump, and writes it if there is an `output`, whose extension then names the format."""
    loaded = model if isinstance(model, _core.Model) else load(model)
    path = None if output is None else os.fsdecode(output)
    names = [around] if isinstance(around, str) else list(around)
    return _core.dump(
        loaded, path, format, names, depth, breadth, bool(types), bool(constants), bool(metadata), schedule
    )
