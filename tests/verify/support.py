"""Models in the text form, written to the working folder."""

import json
from pathlib import Path
from typing import Any

from tests.command import regraft


def model(name: str, text: str) -> str:
    """Writes it in the format that the name asks for."""
    source = Path(name).with_suffix(".rgt")
    source.write_text(f"opset 20\n{text}\n")
    if source.name != name:
        regraft("convert", source, name)
    return name


def verified(first: str, second: str, *flags: object, status: int = 0) -> dict[str, Any]:
    """The report on two files, or on two graphs as text."""
    names = [model(name, one) if "{" in one else one for name, one in (("a.rgt", first), ("b.rgt", second))]
    return dict(json.loads(regraft("verify", *names, "--json", *flags, status=status).stdout))
