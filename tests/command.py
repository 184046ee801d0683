"""Runs the regraft binary that $REGRAFT names."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("REGRAFT", ROOT / "build/bin/regraft")).resolve()
IS_SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")


def regraft(*arguments: object, status: int | None = 0) -> subprocess.CompletedProcess[str]:
    """Asserts the exit status, unless `status` is None."""
    command = [str(word) for word in (BINARY, *arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert status in (None, result.returncode), f"{command} gave {result.returncode}:\n{result.stdout}{result.stderr}"
    return result
