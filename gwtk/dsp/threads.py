"""Thread pools that divide the CPU cores among their workers, so that nested tasks do not oversubscribe them."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_thread_state = threading.local()


def get_core_count() -> int:
    """Return the number of cores that the calling thread may use."""
    return getattr(_thread_state, "core_count", os.process_cpu_count() or 1)


def is_pool_worker() -> bool:
    return hasattr(_thread_state, "core_count")


def limit_process_cores(core_count: int) -> None:
    """Limit the calling worker process to `core_count` cores, and its BLAS library to one thread."""
    _thread_state.core_count = core_count
    _get_blas_controller().limit(limits=1)


@contextmanager
def open_thread_pool(thread_count: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool whose workers divide the calling thread's cores. Pending tasks are cancelled on exit."""
    executor = _create_executor(thread_count, max(1, get_core_count() // thread_count))
    with limit_blas_threads():
        try:
            yield executor
        finally:
            executor.shutdown(cancel_futures=True)


def parallel_map[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Apply `function` to `items` on a shared pool for short tasks, preserving order. It is serial in a pool worker."""
    if len(items) < 2 or is_pool_worker():
        return list(map(function, items))
    with limit_blas_threads():
        return list(_get_shared_executor(os.getpid(), get_core_count()).map(function, items))


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Return a context that limits BLAS to one thread. For small matrices, more threads only compete for the cores."""
    return nullcontext() if is_pool_worker() else _get_blas_controller().limit(limits=1)


def _create_executor(thread_count: int, cores_per_thread: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count, initializer=lambda: setattr(_thread_state, "core_count", cores_per_thread))


@cache
def _get_shared_executor(_pid: int, thread_count: int) -> ThreadPoolExecutor:
    """Return this process's pool. `_pid` is a cache key, because a forked child inherits a pool but not its threads."""
    return _create_executor(thread_count, 1)


@cache
def _get_blas_controller() -> Any:
    return ThreadpoolController().select(user_api="blas")
