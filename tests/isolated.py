"""Calls that may crash or hang, made in a child process."""

import multiprocessing
import signal
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

# A busy machine does not use up CPU time. The clock only catches a deadlock.
CPU_SECONDS = 20
CLOCK_SECONDS = 900


@dataclass
class Failure:
    message: str


DIED = Failure("the process died or hung")


def _serve(connection: Connection) -> None:
    while True:
        try:
            function, arguments, cpu_seconds = connection.recv()
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        try:
            connection.send(function(*arguments))
        except Exception as error:
            connection.send(Failure(str(error) or repr(error)))


class Isolated:
    """One child, which lives from call to call, and is replaced when it dies."""

    def __init__(self) -> None:
        self.cpu_seconds: float = CPU_SECONDS
        self._child: tuple[BaseProcess, Connection] | None = None

    def _connection(self) -> Connection:
        if not self._child:
            ours, theirs = multiprocessing.Pipe()
            # The imports are done once, so a crash costs only a fork.
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload(["tests", "numpy", "onnx.reference.ops", "onnxruntime", "openvino"])
            process = context.Process(target=_serve, args=(theirs,), daemon=True)
            process.start()
            self._child = process, ours
        return self._child[1]

    def stop(self) -> None:
        if self._child:
            self._child[0].kill()
            self._child[0].join()
            self._child = None

    def call[Result](self, function: Callable[..., Result], *arguments: Any) -> Result | Failure:
        connection = self._connection()
        try:
            connection.send((function, arguments, self.cpu_seconds))
            if connection.poll(CLOCK_SECONDS):
                result: Result | Failure = connection.recv()
                return result
        except (EOFError, ConnectionError):
            pass
        self.stop()
        return DIED
