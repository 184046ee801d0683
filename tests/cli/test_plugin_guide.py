"""Follows docs/plugins.md. A block marked file=NAME is added to that file, and a console block is run."""

import re
from pathlib import Path

from tests.cli.native import shell
from tests.command import ROOT

BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def test_every_snippet_does_what_it_shows():
    Path("model.rgt").unlink()
    blocks = BLOCK.findall((ROOT / "docs/plugins.md").read_text())
    assert blocks
    for kind, text in blocks:
        if name := kind.partition(" file=")[2]:
            with Path(name).open("a") as file:
                file.write(text)
            continue
        assert (kind, text[:2]) == ("console", "$ "), f"this block would not be run:\n{text}"
        for command, shown in COMMAND.findall(text):
            printed = shell(command)
            pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(line) + "\n" for line in shown.splitlines())
            assert re.fullmatch(pattern, printed), f"{command} printed:\n{printed}"
