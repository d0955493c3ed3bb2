"""Passive acoustic monitoring that can answer "did you miss one?"."""

import os
from importlib import import_module
from typing import Any

# Unless it finds this when it is imported, ONNX Runtime reports its use to its makers over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Loaded on first use: numba alone takes 0.3 s to import.
_EXPORTS = {
    "Sieve": "monitord.sieve",
    "SieveIndex": "monitord.sieve",
    "Subscriber": "monitord.publish.client",
}

__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'monitord' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)
