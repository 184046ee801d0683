"""Spells options as flags, for the command line's parser to read."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from regraft._errors import UsageError

# Values by name, or what the command line takes: files, folders and NAME=VALUE.
Inputs = Mapping[str, Any] | str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


def _word(value: Any) -> str:
    if isinstance(value, (str, bytes, os.PathLike)):
        return os.fsdecode(value)
    if hasattr(value, "tolist"):
        return _word(value.tolist())
    if isinstance(value, (list, tuple)):
        return f"[{','.join(map(_list_item, value))}]"
    if value is None:
        return "?"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _list_item(value: Any) -> str:
    word = _word(value)
    if not isinstance(value, (str, bytes)):
        return word
    if '"' in word:
        raise UsageError(f"a list cannot hold {word!r}, which has a double quote; give a NumPy array")
    return f'"{word}"'


def _sizes(shape: Any) -> str:
    return _word(shape) if isinstance(shape, (str, int)) else ",".join(map(_word, shape))


def _input_value(value: Any, files: ExitStack) -> str:
    """An array goes through a file, which keeps its shape and its bits, and is fast."""
    if not getattr(value, "ndim", 0):
        return _word(value)
    import tempfile

    import numpy as np

    array = np.asarray(value)
    # NumPy's files hold neither Python's strings nor the types of ml_dtypes.
    if array.dtype.kind in "OT" or array.dtype.isbuiltin == 2:
        array = np.array(array.tolist()).reshape(array.shape)
    path = files.enter_context(tempfile.TemporaryDirectory(prefix="regraft-")) + "/value.npy"
    np.save(path, array)
    return path


def _as_data(value: object) -> object:
    """A list of arrays is a sequence, and any other list is a tensor."""
    import numpy as np

    is_sequence = isinstance(value, list) and value and all(isinstance(item, np.ndarray) for item in value)
    return value if value is None or is_sequence else np.asarray(value)


def split_inputs(inputs: Inputs) -> tuple[dict[str, object], list[str]]:
    """The values that are in memory, and the words for the others."""
    if isinstance(inputs, Mapping):
        return {name: _as_data(value) for name, value in inputs.items()}, []
    return {}, [os.fspath(one) for one in ([inputs] if isinstance(inputs, (str, os.PathLike)) else inputs or [])]


def flags_for(option: str, value: Any, files: ExitStack) -> Iterator[str]:
    """`files` keeps those that the flags name."""
    flag = "--" + option.replace("_", "-")
    if value is None or value is False:
        return
    if value is True:
        yield flag
    elif isinstance(value, Mapping):
        for name, setting in value.items():
            if option == "input_shape":
                yield f"{flag}={name}:{_sizes(setting)}"
            else:
                yield f"{flag}={name}={_input_value(setting, files) if option == 'input_value' else _word(setting)}"
    elif isinstance(value, Iterable) and not isinstance(value, str):
        items = list(value)
        if option == "input_shape" and not all(isinstance(item, str) for item in items):
            items = [_sizes(items)]
        yield from (f"{flag}={_word(item)}" for item in items)
    else:
        yield f"{flag}={_word(value)}"
