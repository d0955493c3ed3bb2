"""Calls a function in another process, for a library that a damaged file can hang or crash."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from monitord.errors import InputError, MonitordError

CPU_LIMIT_S = 30.0

Result = TypeVar("Result")


def python_child(module: str, *arguments: str, **streams: Any) -> "subprocess.Popen[bytes]":
    """It finds this very package, and none from the working folder. It does no linear algebra."""
    environment = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYTHONSAFEPATH": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.Popen(command, env=os.environ | environment, start_new_session=True, **streams)


class Sandbox:
    """The process starts at the first call, is kept for the next, and leaves when its parent does."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        with self._turn:
            if self._child is None or self._child.poll() is not None:
                self._child = python_child(__name__, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            child = self._child
            assert child.stdin
            assert child.stdout
            try:
                child.stdin.write(pickle.dumps((CPU_LIMIT_S, function, arguments)))
                child.stdin.flush()
                answer = pickle.load(child.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                child.communicate()
                fate = "hangs" if child.returncode == -signal.SIGPROF else "crashes"
                raise InputError(f"so damaged that the library that reads it {fate}") from None
        if isinstance(answer, MonitordError):
            raise answer
        return answer


def _serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not get among the answers.
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        limit_s, function, arguments = pickle.load(sys.stdin.buffer)
        # The kernel ends the process, so it works inside C code, and a slow disk does not count.
        signal.setitimer(signal.ITIMER_PROF, limit_s)
        try:
            answer = function(*arguments)
        except MonitordError as error:
            answer = error
        signal.setitimer(signal.ITIMER_PROF, 0)
        answers.write(pickle.dumps(answer))
        answers.flush()


if __name__ == "__main__":
    _serve()
