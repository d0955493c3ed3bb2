"""Passive acoustic monitoring that can answer "did you miss one?"."""

from importlib import import_module
from typing import Any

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
