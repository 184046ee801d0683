"""What a check of two models found."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple


class OutputComparison(NamedTuple):
    # The worst over all probes, as it is and in the terms of `rtol`.
    absolute_error: float
    relative_error: float
    # Zero for integers and strings.
    rtol: float
    # Only its type, shape and distribution were compared.
    random: bool
    difference: str | None


class Culprit(NamedTuple):
    """The first bad patch. Where no patch is at fault, there is only the description."""

    patch: int | None
    rule: str | None
    node: str | None
    description: str


class Verification(NamedTuple):
    """True if the models agree. `print` gives the command line's table."""

    verdict: Literal["agree", "differ", "unchecked"]
    # The first difference, or what could not be run.
    reason: str | None
    runtime: str
    probes: int
    failed_probes: int
    outputs: dict[str, OutputComparison]
    # Branches and trip counts that no probe reached.
    unreached: list[str]
    unreached_in_result: list[str]
    notes: list[str]
    culprit: Culprit | None
    # Those of the first difference, as `regraft.run` takes them.
    inputs: dict[str, Any]
    table: str

    def __bool__(self) -> bool:
        return self.verdict == "agree"

    def __str__(self) -> str:
        return self.table


def from_parts(report: str, table: str, inputs: dict[str, Any]) -> Verification:
    """`report` is what --json prints."""
    import json

    fields = json.loads(report)
    names = [output.pop("name") for output in fields["outputs"]]
    fields["outputs"] = {name: OutputComparison(**one) for name, one in zip(names, fields["outputs"], strict=True)}
    fields["culprit"] = fields["culprit"] and Culprit(**fields["culprit"])
    return Verification(**fields, inputs=inputs, table=table)
