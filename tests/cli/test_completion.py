import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.command import regraft


def bash_offers(*words):
    script = regraft("completion", "bash").stdout
    driver = 'COMP_WORDS=(regraft "$@"); COMP_CWORD=$#; _regraft; printf "%s\\n" "${COMPREPLY[@]}"'
    printed = subprocess.run(
        ["bash", "-c", script + driver, "bash", *words], capture_output=True, text=True, check=True
    )
    return printed.stdout.strip().splitlines()


@pytest.mark.parametrize(
    ("words", "offers"),
    [
        (["opt"], ["optimize"]),
        (["--v"], ["--version"]),
        (["test", "--u"], ["--update"]),
        (["dump", "--u"], []),
        (["optimize", ""], ["model.rgt", "two words.rules"]),
        (["passes", "--plugin", "t"], ["two words.rules"]),
        (["passes", "--plugin", "=", "t"], ["two words.rules"]),
        (["optimize", "--trace", "m"], ["model.rgt"]),
        (["optimize", "--opset", ""], []),
        (["optimize", "--skip", "ports,dead-"], ["ports,dead-code"]),
        (["completion", ""], ["bash", "fish", "zsh"]),
    ],
)
def test_bash_completes(words, offers):
    Path("two words.rules").touch()
    assert sorted(bash_offers(*words)) == offers


@pytest.mark.parametrize("shell", ["bash", "fish", "zsh"])
def test_a_script_has_every_flag_of_the_help(shell):
    script = regraft("completion", shell).stdout
    for flag in re.findall(r"^ +(?:-\w, +)?--([\w-]+)", regraft("optimize", "--help").stdout, re.MULTILINE):
        assert (f"-l {flag} " if shell == "fish" else f"--{flag}") in script
    if shutil.which(shell):
        subprocess.run([shell, "-n"], input=script, text=True, check=True)


def test_the_version_is_printed():
    assert re.fullmatch(r"regraft \d+\.\d+\.\d+\n", regraft("--version").stdout)
