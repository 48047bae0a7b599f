"""Executes tasks on this machine's cores, or on Dask workers."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

from gwtk.core.errors import GwtkError, format_error
from gwtk.dsp.threads import get_core_count, open_thread_pool
from gwtk.pipeline.scheduling.processes import ProcessPool, can_fork, can_start_processes

MAX_WORKERS = 256
_DEFAULT_MAX_PROCESSES = 16
"""The parent saves every result, and would be the bottleneck with many more."""
_MAX_SPAWNED_PROCESSES = 4
"""Each process that is not forked loads its own libraries and model, on the GPU too."""
_MIN_TASKS_FOR_SPAWN = 48
"""This many tasks take a few times as long as it takes to spawn a process."""
_MAX_THREADS = 4
"""Further threads would mostly wait for the global interpreter lock."""
_CONNECT_TIMEOUT_S = 10

WORKER_LOST = object()
"""The result of a task on which every worker that tried it died."""
WORKER_LOST_REASON = "every worker that ran it terminated unexpectedly"

Task = tuple[Any, Callable[[], Any]]
"""A key that identifies the result, and the function to call."""
SubmitFunction = Callable[[Callable[[], Any]], Future[Any]]


class Executor(Protocol):
    is_remote: bool
    """Whether a task is serialized with all of its data."""

    def run_tasks(self, tasks: Iterable[Task], count: int, *, releases_gil: bool = False) -> Iterator[tuple[Any, Any]]:
        """Yield the key and the result of each of `count` tasks, in order of completion. `tasks` is consumed lazily.

        With `releases_gil`, the tasks spend their time in FFTs, so threads suffice.
        """

    def share_objects(self, objects: Iterable[object]) -> None:
        """Register objects that later tasks refer to, so that a local worker does not get a copy with each task."""


class LocalExecutor:
    """Uses processes if they are available and there are enough tasks, and otherwise threads."""

    is_remote = False

    def __init__(self, worker_count: int) -> None:
        self._worker_count, self._shared_objects, self._task_count = worker_count, list[object](), 0
        self._pool: ProcessPool | None = None

    def share_objects(self, objects: Iterable[object]) -> None:
        self._shared_objects += objects

    def run_tasks(self, tasks: Iterable[Task], count: int, *, releases_gil: bool = False) -> Iterator[tuple[Any, Any]]:
        tasks = iter(tasks)
        if self._pool is None and not releases_gil:
            yield from _run_inline(islice(tasks, 1))  # it loads the model and the libraries, which forks inherit
            self._task_count += count
            count -= 1
        if min(self._worker_count, count) < 2:
            yield from _run_inline(tasks)  # a single task uses every core
        elif releases_gil or not (pool := self._start_pool()):
            with open_thread_pool(thread_count := min(self._worker_count, count, _MAX_THREADS)) as threads:
                yield from _run_bounded(threads.submit, 2 * thread_count, tasks)
        else:
            try:
                yield from _run_bounded(pool.submit, 2 * self._worker_count, tasks)
            except BrokenProcessPool as error:
                raise GwtkError(
                    "A worker process died, perhaps for lack of memory. With an output directory, the same command "
                    "resumes; --workers 1 needs the least memory."
                ) from error

    def _start_pool(self) -> ProcessPool | None:
        if self._pool is None and can_start_processes():
            if can_fork():
                self._pool = ProcessPool.fork_workers(self._worker_count, self._shared_objects)
            elif self._task_count >= _MIN_TASKS_FOR_SPAWN:
                worker_count = min(self._worker_count, _MAX_SPAWNED_PROCESSES)
                self._pool = ProcessPool.spawn_workers(worker_count, self._shared_objects)
        return self._pool

    def close(self) -> None:
        if self._pool:
            self._pool.close()


@dataclass
class _DaskExecutor:
    max_pending_count: int
    submit: SubmitFunction
    worker_lost_error: type[Exception]
    is_remote: bool = True

    def share_objects(self, objects: Iterable[object]) -> None:
        """Do nothing, because Dask workers inherit no objects."""

    def run_tasks(self, tasks: Iterable[Task], count: int, *, releases_gil: bool = False) -> Iterator[tuple[Any, Any]]:
        return _run_bounded(self.submit, self.max_pending_count, iter(tasks), (self.worker_lost_error,))


def _run_inline(tasks: Iterable[Task]) -> Iterator[tuple[Any, Any]]:
    return ((key, function()) for key, function in tasks)


def _run_bounded(
    submit: SubmitFunction, max_pending_count: int, tasks: Iterator[Task], lost_errors: tuple[type[Exception], ...] = ()
) -> Iterator[tuple[Any, Any]]:
    """Keep up to `max_pending_count` tasks submitted. One that raises any of `lost_errors` yields `WORKER_LOST`."""
    pending: dict[Future[Any], Any] = {}
    while True:
        pending |= {submit(function): key for key, function in islice(tasks, max_pending_count - len(pending))}
        if not pending:
            return
        for future in wait(pending, return_when=FIRST_COMPLETED).done:
            yield pending.pop(future), WORKER_LOST if isinstance(future.exception(), lost_errors) else future.result()


def validate_executor_options(workers: int | None, scheduler: str | None) -> None:
    if workers is not None and scheduler is not None:
        raise GwtkError("Give --workers for this machine or --scheduler for a cluster, not both.")
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise GwtkError(f"--workers must be from 1 to {MAX_WORKERS}, not {workers}.")


@contextmanager
def open_executor(workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    """Yield a Dask executor for several `workers` or a `scheduler` address, and otherwise a local one."""
    if scheduler is None and (workers or 1) == 1:
        with closing(LocalExecutor(workers or min(get_core_count(), _DEFAULT_MAX_PROCESSES))) as executor:
            yield executor
        return
    try:
        from unittest.mock import patch

        import dask
        import distributed
    except ImportError as error:
        raise GwtkError("Workers need Dask. Install gwtk with its extra 'cluster'.") from error

    with ExitStack() as stack:
        if workers:
            # Dask's default returns freed memory to the system so often that the network runs a third slower.
            environment = {
                "MALLOC_TRIM_THRESHOLD_": str(1 << 28),
                "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
                "OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // workers)),
            }
            stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": environment}))
            stack.enter_context(patch.dict(os.environ))  # Dask sets its workers' variables in this process too
            cluster = distributed.LocalCluster(
                n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=0,
                silence_logs=logging.CRITICAL, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            )  # fmt: skip
            scheduler = stack.enter_context(cluster).scheduler_address
        try:
            client = stack.enter_context(
                distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise GwtkError(f"No Dask scheduler answers at {scheduler} ({format_error(error)}).") from error
        if not client.nthreads():
            logging.getLogger("gwtk").info("Waiting for workers to join %s.", scheduler)
        submit = client.get_executor(pure=False).submit
        yield _DaskExecutor(3 * (workers or MAX_WORKERS), submit, distributed.KilledWorker)
