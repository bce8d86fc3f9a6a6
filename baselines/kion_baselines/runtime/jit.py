"""Compiling a function with Numba."""

from collections.abc import Callable
from typing import Any

import numba


def njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` for a function that releases the GIL, and whose machine code is kept on disk.

    With a read-only installation and a read-only home folder there is nowhere to keep the code.
    Each run then compiles it again.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            return numba.njit(nogil=True, **options)(function)

    return decorate
