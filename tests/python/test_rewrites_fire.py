"""A rewrite that no test reaches may be dead, or wrong."""

import re

import regraft

from tests import command
from tests.goldens import all_goldens


def applied_by(golden):
    settings = {key.replace("-", "_"): value.replace(" ", "") for key, value in golden.settings.items()}
    options = {key: settings[key] for key in settings.keys() & {"passes", "skip", "forbid", "assume", "fold_limit"}}
    options = {key: value for key, value in options.items() if value} | {"format": settings.get("target", "rgt")}
    if settings.get("passes") == "":
        options |= {"passes": "lower-identity"}
    try:
        return regraft.optimize(regraft.parse(golden.text), **options)[1].patches
    except regraft.Error:
        # The case shows what cannot be lowered.
        return {}


def test_every_rewrite_fires_in_a_golden_case():
    rewrites = set(re.findall(r"^    (\S+)$", command.regraft("passes").stdout, re.MULTILINE))
    assert len(rewrites) > 300
    assert sorted(rewrites - {name for golden in all_goldens() for name in applied_by(golden)}) == []
