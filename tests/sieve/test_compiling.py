import os
import shutil
import subprocess
import sys
from pathlib import Path

import monitord

DEAL = """
import numpy as np
from monitord.sieve import Sieve, backlog
Sieve([0, 1, 0]).push(np.ones((2, 40), "f4"))
print(len(backlog._deal.stats.cache_hits))
"""


def test_code_is_cached_for_the_user_where_the_package_cannot_be_written(tmp_path):
    package = tmp_path / "monitord"
    shutil.copytree(
        Path(monitord.__file__).parent / "sieve",
        package / "sieve",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    shutil.copy(Path(monitord.__file__).with_name("jit.py"), package)
    (package / "__init__.py").touch()
    # A file in its place stops even root from making the folder.
    (package / "sieve" / "__pycache__").touch()
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}

    def cache_hits(home):
        homes = {"HOME": str(home), "XDG_CACHE_HOME": str(home)}
        return int(
            subprocess.check_output([sys.executable, "-c", DEAL], cwd=tmp_path, env=environment | homes)
        )

    assert [cache_hits(tmp_path / "home"), cache_hits(tmp_path / "home")] == [0, 1]
    assert cache_hits(package / "__init__.py") == 0
