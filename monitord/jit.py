"""Compiling with numba."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile on first call, without the GIL; cache beside the package or else in the user's cache folder."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # No folder is writable. A slow start is better than none.
            return njit(nogil=True, **options)(function)

    return decorate
