"""Where jobs run: on this machine's cores, or on a Ray cluster."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from types import ModuleType
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from kion_kit.errors import KionError, first_line, import_extra

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Result = TypeVar("Result")

FILE_MODULES = "model_file_"
"""How the names of modules loaded from users' files begin. Workers get those by value."""

_ray: ContextVar[ModuleType | None] = ContextVar("ray", default=None)


def cores() -> int:
    """The threads to use: `OMP_NUM_THREADS`, which Ray sets too, or every available core."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit():
        return max(int(asked), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    return _thread_pools().limit(limits=1, user_api="blas")


def in_threads(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """Results in order, for work that releases the GIL. BLAS is held to one thread meanwhile."""
    with one_blas_thread():
        pool = ThreadPoolExecutor(cores())
        try:
            yield from pool.map(work, jobs)
        finally:
            pool.shutdown(cancel_futures=True)


def spread(
    work: Callable[[Shared, Job], Result], shared: Shared, jobs: Sequence[Job], *, threads: bool
) -> Iterator[Result]:
    """`work(shared, job)` for each job, in order.

    On a cluster `shared` travels once, and Ray reruns a lost worker's jobs. Here the jobs run side
    by side if `threads`, and otherwise in turn, for work that has threads of its own.
    """
    if (ray := _ray.get()) is not None:
        # The jobs that run in turn are the ones that fit models. Scoring never uses a GPU.
        yield from _on_cluster(ray, work, shared, jobs, gpus=0 if threads else _gpu_share(ray))
    elif threads:
        yield from in_threads(partial(work, shared), jobs)
    else:
        yield from map(partial(work, shared), jobs)


def _gpu_share(ray: ModuleType) -> float:
    """The part of a GPU that a fit asks for, so that Ray places it on a node that has one.

    It is the cluster's GPUs per core, so as many fits run side by side as would without GPUs.
    """
    if "torch" not in sys.modules:  # No model of this run is neural.
        return 0
    resources = ray.cluster_resources()
    return min(resources.get("GPU", 0) / resources.get("CPU", 1), 1)


def _on_cluster(
    ray: ModuleType,
    work: Callable[[Shared, Job], Result],
    shared: Shared,
    jobs: Sequence[Job],
    gpus: float,
) -> Iterator[Result]:
    for name in [name for name in sys.modules if name.startswith(FILE_MODULES)]:
        ray.cloudpickle.register_pickle_by_value(sys.modules[name])
    try:
        remote, stored = ray.remote(work).options(num_gpus=gpus), ray.put(shared)
        for pending in [remote.remote(stored, job) for job in jobs]:
            yield ray.get(pending)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise KionError(
            f"The Ray cluster could not finish a job ({type(error).__name__}). Check that its "
            f"nodes are running and have enough memory. Ray said: {first_line(error)}"
        ) from error


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send the block's jobs to the Ray cluster at `address`, or to a new one if it is `local`."""
    if address is None:
        yield
        return
    ray = import_extra("ray", "ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise KionError(f"No Ray cluster answers at {address}: {error}") from error
    token = _ray.set(ray)
    try:
        yield
    finally:
        _ray.reset(token)
        ray.shutdown()
