"""What an installation gets."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from monitord.errors import MonitordError, require
from tests.deploy.stack import DEPLOY, ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_the_wheel_holds_every_module_model_and_page(tmp_path):
    expected = set()
    for folder, package in (("monitord", "monitord"), ("models", "monitord/models")):
        copy = shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
        expected |= {f"{package}/{path.relative_to(copy)}" for path in copy.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(*tmp_path.glob("dist/*.whl")) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    assert {"monitord/models/whistle.onnx", "monitord/console/static/index.html"} < expected


@pytest.mark.parametrize(("name", "extras"), [("requirements.txt", []), ("requirements-das.txt", ["das"])])
def test_the_pins_fit_the_project_and_have_hashes_but_no_address(name, extras):
    text = (DEPLOY / name).read_text()
    lines = text.replace("\\\n", "").splitlines()
    pins = [re.fullmatch(r"([\w-]+)==(\S+) .*--hash=sha256:\w{64}", line).groups() for line in lines]
    wanted = PROJECT["dependencies"] + [
        each for extra in extras for each in PROJECT["optional-dependencies"][extra]
    ]
    for requirement in map(Requirement, wanted):
        versions = [version for package, version in pins if package == canonicalize_name(requirement.name)]
        assert versions, f"{requirement} is not pinned; run: make pins"
        assert all(map(requirement.specifier.contains, versions)), "run: make pins"
    assert "://" not in text
    assert not {*dict(pins)} & {"torch", "dask", "distributed", *(() if extras else ("dascore", "h5py"))}


@pytest.mark.parametrize(
    ("extra", "needs"), [("das", {"dascore", "h5py"}), ("encoders", {"torch", "transformers"})]
)
def test_a_missing_extra_names_a_command_that_needs_no_source_folder(extra, needs):
    with pytest.raises(
        MonitordError, match=rf"no_such_module is not installed; add the \[{extra}\]"
    ) as error:
        require("no_such_module", extra)
    python, *words = shlex.split(str(error.value).partition("extra: ")[2])
    assert (python, words[:3]) == (sys.executable, ["-m", "pip", "install"])
    names = {Requirement(word).name for word in words[3:]}
    assert needs <= names
    assert "monitord" not in names


def test_telemetry_is_off_before_onnx_runtime_is_imported(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    code = (
        "import monitord, os, sys; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1 False\n"
