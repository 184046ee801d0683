"""What it takes to build against the regraft under test."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.command import BINARY

BUILD = BINARY.parent.parent


def cached(name: str) -> str:
    """A variable of the build's CMake cache."""
    found = re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)
    assert found, name
    return found[1]


def shell(command: str, prefix: Path = BUILD) -> str:
    """Runs it as a user of the regraft in `prefix` who has its compiler, and gives all that it printed."""
    tools = Path(cached("CMAKE_COMMAND")).parent
    environment = os.environ | {
        "PATH": f"{prefix / 'bin'}:{Path(sys.executable).parent}:{tools}:{os.environ['PATH']}",
        "PYTHONPATH": str(prefix / "python"),
        "CXX": cached("CMAKE_CXX_COMPILER"),
        "CXXFLAGS": cached("CMAKE_CXX_FLAGS"),
        "LDFLAGS": cached("CMAKE_MODULE_LINKER_FLAGS"),
        "CMAKE_GENERATOR": cached("CMAKE_GENERATOR"),
        "CMAKE_PREFIX_PATH": str(tools.parent),
        "regraft_ROOT": str(prefix),
    }
    result = subprocess.run(
        ["bash", "-c", command],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert result.returncode == 0, f"{command} gave {result.returncode}:\n{result.stdout}"
    return result.stdout
