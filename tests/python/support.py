import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import regraft

PACKAGE_FOLDER = Path(regraft.__file__).parent.parent


def python(*arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    """Runs a new interpreter that can import the package."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(PACKAGE_FOLDER)}
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, env=environment)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def rewritten(text: str, *plugins: Any, **options: Any) -> regraft.Model:
    """The graph after the plugins' passes alone."""
    names = [plugin.name for plugin in plugins if hasattr(plugin, "name")]
    return regraft.optimize(regraft.parse(text), plugins=plugins, passes=names, **options)[0]


def assert_is(model: regraft.Model, text: str) -> None:
    assert not model.diff(regraft.parse(text)), model
