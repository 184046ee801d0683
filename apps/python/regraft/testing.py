"""Golden tests from pytest, or from any other runner."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from regraft import _core
from regraft._plugins import listed, split_plugins

if TYPE_CHECKING:
    from regraft._plugins import Plugins

__all__ = ["check_golden", "golden_test"]


def _files(paths: tuple[str | os.PathLike[str], ...]) -> list[str]:
    if not paths:
        raise TypeError("name a .golden file or a folder")
    return _core.find_golden_files([os.fspath(path) for path in paths])


def _located(item: Any, folder: Path) -> Any:
    """pytest may be started anywhere, so a path that the current folder lacks is looked for in the test's own."""
    if not isinstance(item, (str, os.PathLike)):
        return item
    here, beside = Path(item).absolute(), folder / item
    return beside if beside.exists() and not here.exists() else here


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

    folder = Path(sys._getframe(1).f_globals.get("__file__", "")).parent.absolute()
    files = _files(tuple(_located(path, folder) for path in paths))
    located = [_located(plugin, folder) for plugin in listed(plugins)]

    @pytest.mark.parametrize("file", files, ids=os.path.basename)
    def test(file: str) -> None:
        __tracebackhide__ = True
        check_golden(file, plugins=located, update=update)

    return test
