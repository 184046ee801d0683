"""Golden tests from pytest, or from any other runner."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from regraft import _core
from regraft._plugins import split_plugins

if TYPE_CHECKING:
    from regraft._plugins import Plugins

__all__ = ["check_golden", "golden_test"]


def _files(paths: tuple[str | os.PathLike[str], ...]) -> list[str]:
    if not paths:
        raise TypeError("name a .golden file or a folder")
    return _core.find_golden_files([os.fspath(path) for path in paths])


def check_golden(*paths: str | os.PathLike[str], plugins: Plugins = (), update: bool = False) -> None:
    """Runs the .golden files in and under the paths. Raises an AssertionError with each failed case's diff."""
    __tracebackhide__ = True
    given = split_plugins(plugins)
    results = [result for file in _files(paths) for result in _core.run_golden(file, *given, bool(update))]
    if failures := [f"{place}\n{fault}" for place, fault in results if fault is not None]:
        raise AssertionError(f"{len(failures)} of {len(results)} golden cases failed:\n\n" + "\n\n".join(failures))


def golden_test(*paths: str | os.PathLike[str], plugins: Plugins = (), update: bool = False) -> Callable[[str], None]:
    """A pytest test for each .golden file: `test_golden = golden_test("tests", plugins="my.py")`."""
    import pytest

    @pytest.mark.parametrize("file", _files(paths), ids=os.path.basename)
    def test(file: str) -> None:
        __tracebackhide__ = True
        check_golden(file, plugins=plugins, update=update)

    return test
