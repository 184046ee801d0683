"""The options of `optimize`, `convert` and `verify`, for type checkers. Each is the flag of that name."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from regraft._flags import Inputs
    from regraft._plugins import Plugins

Names = str | Iterable[str] | None
RuntimeName = Literal["onnxruntime", "openvino"]


class CheckOptions(TypedDict, total=False):
    seed: int | None
    rtol: float | None
    atol: float | None
    probes: int | None
    runtime: RuntimeName | None
    save_inputs: str | os.PathLike[str] | None


class VerifyOptions(CheckOptions, total=False):
    plugins: Plugins | None
    input_shape: Mapping[str, Iterable[int | str | None]] | Iterable[int | str | None] | None
    dim: Mapping[str, int | str] | None
    outputs: Names


class ConvertOptions(CheckOptions, total=False):
    # A runtime's name stands for True, and that `runtime`.
    verify: bool | RuntimeName | None
    feed: Inputs
    # The format to make the result for, where there is no output. By default it is the input's.
    format: Literal["onnx", "onnxtxt", "xml", "rgt"] | None
    plugins: Plugins | None
    pipeline: str | os.PathLike[str] | None
    input_shape: Mapping[str, Iterable[int | str | None]] | Iterable[int | str | None] | None
    dim: Mapping[str, int | str] | None
    input_value: Mapping[str, object] | None
    freeze_defaults: bool
    inputs: Names
    outputs: Names
    keep: Names
    rename: Mapping[str, str] | None
    fp16: bool
    strip_metadata: bool
    opset: int | None
    forbid: Names
    inline_functions: bool
    trace: bool
    quiet: bool


class OptimizeOptions(ConvertOptions, total=False):
    passes: Names
    skip: Names
    assume: Names
    fold_limit: int | str | None
    keep_functions: bool
    stop_after: int | None
    report: str | os.PathLike[str] | None
