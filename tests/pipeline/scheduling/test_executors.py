"""Threads return the same results as worker processes, so each test of processes also asserts on process IDs."""

import os
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import closing
from functools import partial

import distributed
import numpy as np
import psutil
import pytest
import torch

import gwtk
from gwtk.core import GwtkError
from gwtk.pipeline.scheduling import executors
from gwtk.pipeline.scheduling.executors import LocalExecutor

# This does not call `can_fork`, because a bug in that function would then skip the tests instead of failing them.
requires_fork = pytest.mark.skipif(
    sys.platform != "linux" or torch.cuda.is_available(), reason="workers are forked only on Linux without a GPU"
)
BLOCKING_SCRIPT = """
import os
import time
from gwtk.pipeline.scheduling.executors import LocalExecutor

def print_pid_and_sleep():
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(60)

list(LocalExecutor(2).run_tasks(enumerate([int, print_pid_and_sleep, print_pid_and_sleep]), 3))
"""


@pytest.fixture
def executor():
    with closing(LocalExecutor(2)) as local_executor:
        yield local_executor


@pytest.fixture
def fork_disabled(monkeypatch):
    """Disable forking, as on macOS or with a GPU."""
    monkeypatch.setattr(executors, "can_fork", lambda: False)


@pytest.fixture
def two_workers(all_cores, monkeypatch):
    """Make `gwtk.run` use two local workers by default, even if only one core is available."""
    monkeypatch.setattr(executors, "get_core_count", lambda: 2)


@pytest.fixture
def task_pids(monkeypatch):
    """The IDs of the processes in which any `LocalExecutor` has run tasks, by the name of the task's function."""
    pids_by_function, run_tasks = defaultdict(set), LocalExecutor.run_tasks

    def call_with_pid(task):
        return task.func.__name__, os.getpid(), task()

    def run_and_record_tasks(executor, tasks, count, **keywords):
        executor.share_objects([call_with_pid])  # a spawned worker cannot import it from this module
        wrapped_tasks = ((key, partial(call_with_pid, task)) for key, task in tasks)
        for key, (function_name, pid, result) in run_tasks(executor, wrapped_tasks, count, **keywords):
            pids_by_function[function_name].add(pid)
            yield key, result

    monkeypatch.setattr(LocalExecutor, "run_tasks", run_and_record_tasks)
    return pids_by_function


def count_tasks_in_child_processes(executor, task_count, shared_object):
    """Run tasks that refer to `shared_object`, verify their results, and return how many ran in a child process."""

    def compute_square(index, _shared_object=shared_object):
        return index**2, os.getpid(), os.getppid()

    executor.share_objects([compute_square])
    tasks = ((index, partial(compute_square, index)) for index in range(task_count))
    results = dict(executor.run_tasks(tasks, task_count))
    squares, pids, parent_pids = zip(*(results[index] for index in range(task_count)), strict=True)
    assert list(squares) == [index**2 for index in range(task_count)]
    assert pids[0] == os.getpid()  # the first task runs inline
    assert pids.count(os.getpid()) + parent_pids.count(os.getpid()) == task_count
    return parent_pids.count(os.getpid())


@requires_fork
def test_forked_workers_inherit_unpicklable_shared_objects(executor):
    assert count_tasks_in_child_processes(executor, 9, threading.Lock()) == 8


@requires_fork
def test_run_tasks_raises_if_forked_worker_dies(executor):
    def exit_worker(test_pid=os.getpid()):  # noqa: B008
        assert os.getpid() != test_pid, "the task ran in the test's process, and not in a worker process"
        os._exit(1)

    executor.share_objects([exit_worker])
    with pytest.raises(GwtkError, match="worker process died"):
        list(executor.run_tasks(enumerate([int, exit_worker, int]), 3))


@requires_fork
def test_forked_workers_exit_when_parent_is_killed():
    with psutil.Popen([sys.executable, "-c", BLOCKING_SCRIPT], stdout=subprocess.PIPE) as parent:
        try:
            pids = {int(parent.stdout.readline()) for _ in range(2)}
            workers = parent.children()
        finally:
            parent.kill()
        assert len(workers) == 2
        assert pids == {worker.pid for worker in workers}
        _, remaining_workers = psutil.wait_procs(workers, timeout=3)  # the parent has not been reaped yet
        assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in remaining_workers)


@pytest.mark.parametrize(
    ("task_count", "shared_object", "expected_count"),
    [(60, None, 59), (9, None, 0), (60, threading.Lock(), 0)],
    ids=["many tasks", "few tasks", "unpicklable"],
)
def test_workers_are_spawned_only_for_many_picklable_tasks(
    executor, fork_disabled, task_count, shared_object, expected_count
):
    assert count_tasks_in_child_processes(executor, task_count, shared_object) == expected_count


def test_spawned_workers_match_serial_run(fork_disabled, two_workers, task_pids, monkeypatch, tmp_path):
    simulation = gwtk.simulate(classes=["Blip"], count=4, snr=(30, 30), spacing=24, sample_rate=1024)
    times = [injection.gps for injection in simulation.injections]
    monkeypatch.setattr(executors, "_MIN_TASKS_FOR_SPAWN", 2)
    result = gwtk.run(simulation.strain, times, preset="fast", out=tmp_path)
    assert task_pids["process_job"] - {os.getpid()}
    assert task_pids["render_png"] - {os.getpid()}
    assert len(list(tmp_path.glob("triggers/*.png"))) == 4
    expected = gwtk.run(simulation.strain, times, preset="fast", workers=1)
    assert list(result.table.snr) == pytest.approx(list(expected.table.snr), abs=0.05)


@requires_fork
def test_forked_workers_match_serial_run(strain_path, assert_matches_serial_run, two_workers, task_pids, tmp_path):
    gwtk.run(strain_path, out=tmp_path)
    assert task_pids["process_job"] - {os.getpid()}
    assert task_pids["render_png"] - {os.getpid()}
    assert len(list(tmp_path.glob("triggers/*.png"))) == 3
    assert_matches_serial_run(tmp_path)


def test_threads_match_serial_run(
    strain_path, assert_matches_serial_run, fork_disabled, two_workers, task_pids, tmp_path
):
    gwtk.run(strain_path, out=tmp_path)
    assert task_pids["process_job"] == task_pids["render_png"] == {os.getpid()}
    assert len(list(tmp_path.glob("triggers/*.png"))) == 3
    assert_matches_serial_run(tmp_path)


def test_dask_cluster_matches_local_run_for_file_and_series(strain_path, assert_matches_serial_run, blips, tmp_path):
    network_options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    original_environment = dict(os.environ)  # Dask sets its workers' variables in this process
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **network_options) as cluster:
        gwtk.run(strain_path, out=tmp_path, plots=False, scheduler=cluster.scheduler_address)
        remote_result = gwtk.run(blips.strain, scheduler=cluster.scheduler_address)
    os.environ.clear()
    os.environ.update(original_environment)
    assert_matches_serial_run(tmp_path)
    assert np.array_equal(remote_result.clean.value, gwtk.run(blips.strain).clean.value)
