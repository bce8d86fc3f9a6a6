"""Named stages of a run: shown as progress, and timed for the run's record."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import psutil

from kion_kit.support.progress import progress


@dataclass
class Cost:
    seconds: float = 0
    peak_gb: float = 0
    """The most memory that the process had held by the stage's end."""


_costs: ContextVar[dict[str, Cost] | None] = ContextVar("costs", default=None)


@contextmanager
def recording() -> Iterator[dict[str, Cost]]:
    """Collect the cost of the stages inside the block, summed by name."""
    costs: dict[str, Cost] = {}
    token = _costs.set(costs)
    try:
        yield costs
    finally:
        _costs.reset(token)


@contextmanager
def stage(name: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    started = time.perf_counter()
    with progress(name, total) as advance:
        yield advance
    if (costs := _costs.get()) is not None:
        cost = costs.setdefault(name, Cost())
        cost.seconds += time.perf_counter() - started
        cost.peak_gb = _peak_bytes() / 1e9


def _peak_bytes() -> int:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
