"""A pool of worker processes on this machine.

Forked workers start immediately, and share the parent's libraries, model and strain. Where forking is unsafe, workers
are spawned.
"""

import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from functools import partial
from typing import Any

import cloudpickle

from gwtk.dsp.memory import raise_malloc_thresholds
from gwtk.dsp.threads import limit_process_cores

_PARENT_POLL_INTERVAL_S = 0.2
_shared_objects: dict[int, object] = {}
"""In a worker: the objects that the parent has shared, by their `id` in the parent."""


def can_start_processes() -> bool:
    return not multiprocessing.current_process().daemon


def can_fork() -> bool:
    """Return whether forking is safe. It is not with a GPU's driver, or with the system libraries of macOS."""
    torch = sys.modules.get("torch")
    return sys.platform == "linux" and not (torch is not None and torch.cuda.is_available())


class ProcessPool:
    def __init__(self, executor: Any, kill_workers: Callable[[], None], shared_by_id: dict[int, object]) -> None:
        self._executor, self._shared_by_id = executor, shared_by_id
        self.close = kill_workers
        """Workers write no files, so a busy one can be killed."""

    @classmethod
    def fork_workers(cls, count: int, shared: Iterable[object]) -> ProcessPool:
        """Fork `count` workers. The `shared` objects are never pickled, so they may be large or unpicklable."""
        shared_by_id, context = {id(item): item for item in shared}, multiprocessing.get_context("fork")
        executor = ProcessPoolExecutor(count, context, _initialize_worker, (shared_by_id, os.getpid()))
        # Python warns about forking while threads exist. Ours are idle between tasks, and hold no lock.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            executor.submit(int)
        return cls(executor, executor.kill_workers, shared_by_id)

    @classmethod
    def spawn_workers(cls, count: int, shared: Iterable[object]) -> ProcessPool | None:
        """Spawn `count` workers, and send `shared` to each once. Returns None if those objects cannot be pickled."""
        import loky  # the standard library's spawned workers would run the user's script again

        shared_by_id = {id(item): item for item in shared}
        try:
            payload = cloudpickle.dumps(shared_by_id)
        except pickle.PicklingError, TypeError:
            return None
        executor = loky.ProcessPoolExecutor(
            count, initializer=_initialize_spawned_worker, initargs=(payload, os.getpid()), env={"OMP_NUM_THREADS": "1"}
        )
        return cls(executor, partial(executor.shutdown, kill_workers=True), shared_by_id)

    def submit(self, function: Callable[[], Any]) -> Future[Any]:
        _TaskPickler(buffer := io.BytesIO(), self._shared_by_id).dump(function)
        future: Future[Any] = self._executor.submit(_run_pickled_task, buffer.getvalue())
        return future


class _TaskPickler(pickle.Pickler):
    """Replaces each shared object by its `id`."""

    def __init__(self, file: io.BytesIO, shared_by_id: dict[int, object]) -> None:
        super().__init__(file)
        self._shared_by_id = shared_by_id

    def persistent_id(self, obj: object) -> int | None:
        return id(obj) if id(obj) in self._shared_by_id else None


class _TaskUnpickler(pickle.Unpickler):
    def persistent_load(self, pid: int) -> object:
        return _shared_objects[pid]


def _run_pickled_task(payload: bytes) -> Any:
    return _TaskUnpickler(io.BytesIO(payload)).load()()


def _initialize_spawned_worker(payload: bytes, parent_pid: int) -> None:
    _initialize_worker(pickle.loads(payload), parent_pid)


def _initialize_worker(shared_by_id: dict[int, object], parent_pid: int) -> None:
    _shared_objects.update(shared_by_id)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    limit_process_cores(1)
    raise_malloc_thresholds()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # a fork does not inherit the parent's threads


def _exit_with_parent(parent_pid: int) -> None:
    """Exit when the parent dies. An orphaned worker would otherwise keep the output directory locked."""
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_INTERVAL_S)
    os._exit(1)
