"""How the kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba.extending import register_jitable

from monitord.jit import compiled

# Kernels allocate nothing, so they need no reference counts. No fastmath: the proof assumes IEEE arithmetic.
_OPTIONS = {"error_model": "numpy", "_nrt": False}

_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))

routine = register_jitable(no_cfunc_wrapper=True, **_OPTIONS)
"""For a function that only kernels call."""

inlined = register_jitable(no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)
"""For a routine whose vectors must stay in registers."""


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that Python calls."""
    # numba watches only the kernel's own file, and would keep stale code when a routine elsewhere changes.
    function.__qualname__ += f"_{_SOURCES:08x}"
    return compiled(**_OPTIONS)(function)
