"""What a new user meets first: the help, a quick start and the demo."""

import subprocess
import sys
import urllib.request

import pytest

from monitord.cli import COMMANDS
from tests.support import monitord
from tests.watches import record, sea

EXTRAS = {
    "accelerate",
    "dascore",
    "dask",
    "distributed",
    "h5py",
    "onnx",
    "pyarrow",
    "sklearn",
    "torch",
    "transformers",
}


def imported_by(*commands):
    program = f"""
import contextlib, io, sys
from monitord.cli import main
for command in {[[str(word) for word in command] for command in commands]!r}:
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
        assert main(command) == 0
print(*sys.modules)
"""
    return set(
        subprocess.run(
            [sys.executable, "-c", program], capture_output=True, text=True, check=True
        ).stdout.split()
    )


def test_the_help_imports_no_library():
    assert not imported_by(["--help"]) & {"numba", "numpy", "pydantic", "rich"}


def test_no_command_needs_an_extra_to_start_and_a_scan_needs_none_at_all(tmp_path):
    scan = [
        "scan",
        record(tmp_path, sea(3, rate=48000), rate=48000),
        "--detector",
        "whistle",
        "--detector",
        "fin-20hz",
    ]
    assert not imported_by(*([name, "--help"] for name in COMMANDS), scan) & {*EXTRAS, "sounddevice"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_its_help(command):
    outcome = monitord(command, "--help")
    assert (outcome.code, outcome.out.startswith(f"usage: monitord {command}")) == (0, True)


def test_the_demo_serves_the_console_shows_alerts_and_ends_by_itself(tmp_path):
    command = [sys.executable, "-m", "monitord", "demo", "--speed", "4"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as demo:
        assert "SIMULATED" in demo.stdout.readline()
        url = next(line for line in demo.stdout if line.startswith("Console: ")).split()[1]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
            assert b"<html" in page.read()
        shown = demo.stdout.read()
    assert demo.returncode == 0
    for words in (
        "detection  dolphin, bearing",
        "detection  fin whale",
        "km along the cable",
        "Did it miss one? No.",
    ):
        assert words in shown
    assert list(tmp_path.iterdir()) == []
