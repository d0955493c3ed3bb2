"""What tests of the whole product share."""

import contextlib
import io
import json
import os
import shutil
import socket
import time
from dataclasses import dataclass

import pytest

from monitord.cli import main


def program(name):
    """The path of a real part. Without it a test fails in CI, and skips elsewhere."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    def messages(self, *types):
        lines = map(json.loads, self.out.splitlines())
        return [line for line in lines if not types or line["type"] in types]


def monitord(*args):
    """Run a command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = main([str(arg) for arg in args])
        except SystemExit as stop:
            code = stop.code
    return Outcome(code, out.getvalue(), err.getvalue())
