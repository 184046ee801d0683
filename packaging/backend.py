"""The build backend: scikit-build-core, run in the environment that `./run` makes."""

import os
import subprocess
from typing import Any

from scikit_build_core import build
from scikit_build_core.build import build_sdist

__all__ = ["build_sdist", "build_wheel", "prepare_metadata_for_build_wheel"]


def _enter_environment() -> None:
    script = "set -euo pipefail; source scripts/environment.sh; env -0"
    made = subprocess.run(["bash", "-c", script], stdout=subprocess.PIPE, check=False)
    if made.returncode != 0:
        raise SystemExit("regraft could not make its build environment.")
    for entry in os.fsdecode(made.stdout).split("\0")[:-1]:
        name, _, value = entry.partition("=")
        os.environ[name] = value


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    _enter_environment()
    name: str = build.build_wheel(wheel_directory, config_settings, metadata_directory)
    return name


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: dict[str, Any] | None = None) -> str:
    _enter_environment()
    name: str = build.prepare_metadata_for_build_wheel(metadata_directory, config_settings)
    return name
