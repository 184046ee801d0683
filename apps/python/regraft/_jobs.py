"""Whole jobs. Options are spelt as flags and read by the command line's parser, so that each is defined once."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from regraft import _core
from regraft._core import Model
from regraft._errors import UsageError
from regraft._flags import Inputs, flags_for, split_inputs
from regraft._plugins import split_plugins

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack

    from regraft._options import ConvertOptions, OptimizeOptions, VerifyOptions
    from regraft._plugins import Plugins
    from regraft._verification import Verification

    Path = str | os.PathLike[str]

# What messages call a model that has no file.
_IN_MEMORY = "<memory>.onnx"


class Report(NamedTuple):
    """`print` gives the command line's table."""

    # Nodes by op, at every depth, without constants.
    before: dict[str, int]
    after: dict[str, int]
    # By rule.
    patches: dict[str, int]
    # Whether `stop_after` cut the run short.
    stopped: bool
    seconds: float
    # Seconds spent "reading", "optimizing" and "writing". "passes" is the part of "optimizing" before legalization.
    phases: dict[str, float]
    # Patches of plugins that were undone. Each is issued as a Python warning too.
    warnings: list[str]
    table: str
    # Set if the job was asked to verify.
    verification: Verification | None

    def __str__(self) -> str:
        return self.table


def _is_proto(model: object) -> bool:
    onnx = sys.modules.get("onnx")
    return onnx is not None and isinstance(model, onnx.ModelProto)


def _source_of(model: Any) -> tuple[str, Model | bytes | None]:
    """The model's path or name, and the model itself unless it is in a file."""
    if isinstance(model, (str, os.PathLike)):
        return os.fsdecode(model), None
    if isinstance(model, Model):
        return model._source, model
    if isinstance(model, (bytes, bytearray, memoryview)):
        return _IN_MEMORY, bytes(model)
    if _is_proto(model):
        return _IN_MEMORY, model.SerializeToString()
    raise TypeError(f"a model is a path, bytes, an onnx.ModelProto or a regraft.Model, not {type(model).__name__}")


def _proto_of(encoded: bytes) -> ModelProto:
    import onnx

    return onnx.load_model_from_string(encoded)


def _take_plugins(options: dict[str, Any]) -> list[_core.Plugin]:
    """Those that are in memory. Those in files are left as the flag's option."""
    if "plugin" in options:
        raise UsageError("unknown option 'plugin'; did you mean 'plugins'?")
    plugins, options["plugin"] = split_plugins(options.pop("plugins", None) or ())
    return plugins


def _run(command: str, model: Any, output: Path | None, options: Mapping[str, Any]) -> tuple[Any, Report]:
    name, source = _source_of(model)
    given = dict(options)
    plugins = _take_plugins(given)
    values, given["feed"] = split_inputs(given.get("feed"))
    if values and not given.get("verify"):
        raise UsageError("feed needs verify")
    if isinstance(given.get("verify"), str):
        given |= {"runtime": given["verify"], "verify": True}
    extension = given.pop("format", None)
    if extension and output is not None:
        raise UsageError("give an output or a format, not both: an output's extension names its format")
    if (passes := given.get("passes")) is not None and not isinstance(passes, str):
        given["passes"] = list(passes)
        if not given["passes"]:
            raise UsageError("passes is empty; regraft.convert runs no passes")
    target = os.fsdecode(output) if output is not None else f"<memory>.{extension}" if extension else name
    with ExitStack() as files:
        flags = [flag for option, value in given.items() for flag in flags_for(option, value, files)]
        result, fields = _core.run([command, *flags, "--", name, target], source, output is not None, plugins, values)
    report = Report(*fields)
    for warning in report.warnings:
        warnings.warn(warning, stacklevel=3)
    if not isinstance(source, bytes) or not target.lower().endswith(".onnx"):
        return result, report
    encoded = _core.encode(result, command == "convert")
    return _proto_of(encoded) if _is_proto(model) else encoded, report


@overload
def optimize(
    model: Path | Model, output: Path | None = None, **options: Unpack[OptimizeOptions]
) -> tuple[Model, Report]: ...
@overload
def optimize(model: bytes, output: Path | None = None, **options: Unpack[OptimizeOptions]) -> tuple[bytes, Report]: ...
@overload
def optimize(
    model: ModelProto, output: Path | None = None, **options: Unpack[OptimizeOptions]
) -> tuple[ModelProto, Report]: ...
def optimize(model: Any, output: Path | None = None, **options: Any) -> tuple[Any, Report]:
    """Optimizes a copy of the model, and writes it if there is an `output`. The options are the command line's flags.

    Bytes come back as bytes and a ModelProto as a ModelProto. Otherwise the result is a Model.
    """
    return _run("optimize", model, output, options)


@overload
def convert(
    model: Path | Model, output: Path | None = None, **options: Unpack[ConvertOptions]
) -> tuple[Model, Report]: ...
@overload
def convert(model: bytes, output: Path | None = None, **options: Unpack[ConvertOptions]) -> tuple[bytes, Report]: ...
@overload
def convert(
    model: ModelProto, output: Path | None = None, **options: Unpack[ConvertOptions]
) -> tuple[ModelProto, Report]: ...
def convert(model: Any, output: Path | None = None, **options: Any) -> tuple[Any, Report]:
    """The same as `optimize`, with no optimization."""
    return _run("convert", model, output, options)


def _file_of(model: Any, files: ExitStack) -> str:
    import pathlib
    import tempfile

    name, source = _source_of(model)
    if source is None:
        return name
    path = pathlib.Path(files.enter_context(tempfile.TemporaryDirectory(prefix="regraft-")), pathlib.Path(name).name)
    if isinstance(source, Model):
        save(source, path)
    else:
        path.write_bytes(source)
    return str(path)


def verify(
    original: Path | Model | bytes | ModelProto,
    result: Path | Model | bytes | ModelProto,
    inputs: Inputs = None,
    **options: Unpack[VerifyOptions],
) -> Verification:
    """Compares what two models compute. The answer is true if they agree. Inputs that are not given are made up."""
    given: dict[str, Any] = dict(options)
    plugins = _take_plugins(given)
    values, given["feed"] = split_inputs(inputs)
    with ExitStack() as files:
        flags = [flag for option, value in given.items() for flag in flags_for(option, value, files)]
        paths = [_file_of(model, files) for model in (original, result)]
        return _core.verify(["verify", *flags, "--", *paths], values, plugins)


def load(model: Path | bytes | ModelProto | Model, *, inline_functions: bool = False, plugins: Plugins = ()) -> Model:
    """Reads a model as it is. The plugins' ops give it facts."""
    name, source = _source_of(model)
    if isinstance(source, Model):
        return source
    return _core.load(name, source, bool(inline_functions), *split_plugins(plugins))


def parse(text: str) -> Model:
    """Reads the text form, which `Model.text` gives."""
    return _core.parse(text)


def save(model: Model, path: Path) -> None:
    convert(model, path)


def to_bytes(model: Model) -> bytes:
    return _core.encode(convert(model, format="onnx")[0], True)


def to_onnx(model: Model) -> ModelProto:
    return _proto_of(to_bytes(model))
