"""The inputs of the golden cases. Between them they match every rewrite, and just miss each."""

import functools
import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from tests.command import ROOT

CASE = re.compile(r"^=== ([^\n]*)\n(.*?)^((?:opset |graph\().*?)(?=^---|^===|\Z)", re.MULTILINE | re.DOTALL)
SETTING = re.compile(r"^([a-z-]+):([^#\n]*)", re.MULTILINE)


@dataclass(frozen=True)
class Golden:
    path: Path
    name: str
    settings: dict[str, str]
    text: str

    @property
    def is_repeatable(self) -> bool:
        """Runs that are random or endless cannot be compared."""
        return not re.search("Random|Bernoulli|Multinomial|may train|never ends", self.name + self.text)


@functools.cache
def all_goldens() -> list[Golden]:
    goldens = []
    for path in sorted((ROOT / "tests/golden").rglob("*.golden")):
        text = path.read_text()
        shared = text.partition("===")[0]
        for title, own, graph in CASE.findall(text):
            settings = {key: value.strip() for key, value in SETTING.findall(shared + own)}
            goldens.append(Golden(path, f"{path.stem}: {title}", settings, graph))
    return goldens


def pick_golden(number: int) -> Golden:
    """By the least hash, so that a new golden case changes the pick for few numbers."""
    ranked = sorted(all_goldens(), key=lambda golden: hashlib.blake2s(f"{number} {golden.name}".encode()).digest())
    return next(golden for golden in ranked if golden.is_repeatable)
