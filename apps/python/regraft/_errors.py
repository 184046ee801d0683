from __future__ import annotations

import sys
from types import TracebackType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regraft._verification import Verification


class Error(Exception):
    """Bad input, in the command line's words."""


class UsageError(Error, ValueError):
    """A request that is wrong whatever the model, such as an unknown pass or option."""


class StaleError(Error):
    """A handle that has outlived what it stood for, or that belongs to another model."""


class VerificationError(Error):
    """The result of a job did not pass its check, and so was not written."""

    def __init__(self, message: str, verification: Verification) -> None:
        super().__init__(message, verification)
        self.verification = verification

    def __str__(self) -> str:
        return str(self.args[0])


class Decline(Exception):  # noqa: N818
    """Raised in a rule or a pass to leave the graph as it was. A trace shows the reason."""


def format_failure(error: BaseException, frames: TracebackType | None) -> str:
    """The traceback without regraft's own frames."""
    import traceback

    report = traceback.TracebackException(type(error), error, frames)
    own = (__file__.removesuffix("_errors.py"), "<frozen ")
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(own)]
    return ("\n" if report.stack else "") + "".join(report.format()).rstrip()


def add_note(error: BaseException, note: str) -> None:
    if sys.version_info >= (3, 11) and isinstance(error, Exception):
        error.add_note(note)
