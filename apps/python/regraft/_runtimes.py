"""Real runtimes. Each model gets a process of its own, so that a crash or a hang is an answer like any other."""

from __future__ import annotations

import importlib.util
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from regraft._errors import Error

_LONGEST_WAIT = 600.0


class Failure(NamedTuple):
    reason: str
    died: bool = False


def _end(process: subprocess.Popen[bytes], *files: Any) -> None:
    process.kill()
    process.wait()
    for file in files:
        file.close()


class _Worker:
    def __init__(self, runtime: str) -> None:
        self._runtime = runtime
        self._socket, theirs = socket.socketpair()
        self._answers = self._socket.makefile("rb")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("_worker.py")],
                stdin=theirs.fileno(),
                stdout=self._log,
                stderr=self._log,
                # OpenVINO would otherwise send telemetry.
                env={**os.environ, "CI": "true"},
            )
        weakref.finalize(self, _end, self._process, self._answers, self._socket, self._log)

    def ask(self, request: object, seconds: float) -> Any:
        self._socket.settimeout(seconds)
        try:
            self._socket.sendall(pickle.dumps(request), socket.MSG_NOSIGNAL)
            answer = pickle.load(self._answers)
        except TimeoutError:
            return Failure(f"{self._runtime} gave no answer in {seconds:.0f} s", died=True)
        except (EOFError, OSError, pickle.UnpicklingError):
            return Failure(self._cause_of_death(), died=True)
        return Failure(f"{self._runtime}: {answer}") if isinstance(answer, str) else answer

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([f"{self._runtime} died ({cause})", *(line.strip()[:200] for line in last_words)])


class Runtime:
    def __init__(self, name: str) -> None:
        if importlib.util.find_spec(name) is None:
            raise Error(
                f"{name} is not installed for {sys.executable}; "
                f"`pip install {name}`, or set REGRAFT_PYTHON to an interpreter that has it"
            )
        self.name = name
        self.slowest_run: float | None = None

    def open(self, path: str) -> Session:
        return Session(self, path)


class Session:
    """A worker that dies is started again for the next inputs."""

    def __init__(self, runtime: Runtime, path: str) -> None:
        self._runtime = runtime
        self._path = path
        self._worker: _Worker | None = None
        self._refusal: Failure | None = None

    def run(self, inputs: dict[str, Any], outputs: list[str]) -> list[Any] | Failure:
        if self._worker is None and self._refusal is None:
            self._worker = _Worker(self._runtime.name)
            failure = self._worker.ask((sys.path, self._runtime.name, self._path), _LONGEST_WAIT)
            self._refusal = failure and Failure(f"it does not load: {failure.reason}")
        if self._refusal or self._worker is None:
            return self._refusal or Failure("it does not load")

        slowest, start = self._runtime.slowest_run, time.monotonic()
        answer: list[Any] | Failure = self._worker.ask(
            (inputs, outputs), _LONGEST_WAIT if slowest is None else 20 + 100 * slowest
        )
        if not isinstance(answer, Failure):
            self._runtime.slowest_run = max(slowest or 0, time.monotonic() - start)
        elif answer.died:
            self._worker = None
        return answer
