"""Polars and NumPy release the GIL, so work on whole columns can run side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Input = TypeVar("Input")
Output = TypeVar("Output")


def in_parallel(work: Callable[[Input], Output], inputs: Iterable[Input]) -> list[Output]:
    """As `map`, with the results and any error in the order of the inputs."""
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(work, inputs))
