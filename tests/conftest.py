import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import gwtk
from gwtk.cli.main import run_command_line
from gwtk.core import Plane
from gwtk.dsp.memory import raise_malloc_thresholds
from gwtk.simulation.noise import NoiseCurve

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
raise_malloc_thresholds()  # as the command line does; it avoids page faults


CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
if CORES and (worker := os.environ.get("PYTEST_XDIST_WORKER")):
    # Two test workers that each forked their own worker processes would compete for the cores.
    os.sched_setaffinity(0, [sorted(CORES)[int(worker.removeprefix("gw")) % len(CORES)]])


@pytest.fixture
def all_cores():
    """Lift the worker's CPU affinity, for a test of parallel execution."""
    affinity = CORES and os.sched_getaffinity(0)
    if affinity:
        os.sched_setaffinity(0, CORES)
    yield
    if affinity:
        os.sched_setaffinity(0, affinity)


def skip_or_fail(reason):
    (pytest.fail if os.environ.get("GWTK_NO_SKIPS") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data_directory():
    """The directory of real data, which CI requires."""
    directory = Path(os.environ.get("GWTK_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        skip_or_fail(f"no real data in {directory}")
    return directory


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or skip_or_fail("no chromium on the PATH")


@pytest.fixture(scope="session")
def blips():
    """48 s of strain at 1024 Hz with blips of SNR 30 at 12, 24 and 36 s."""
    return gwtk.simulate(classes=["Blip"], count=3, snr=(30, 30), sample_rate=1024, start=1126259628.413)


@pytest.fixture(scope="session")
def measure_difference_snr():
    """Return a function that computes the SNR of the difference of two strains, in the simulator's noise."""

    def measure_snr(first, second, rate):
        spectrum = np.fft.rfft(np.asarray(first) - second) / NoiseCurve().compute_colouring_gain(len(second), rate)
        return np.linalg.norm(np.fft.irfft(spectrum * (np.fft.rfftfreq(len(second), 1 / rate) > 10)))

    return measure_snr


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Return a function that runs a command in an empty directory, and returns its status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        status = run_command_line([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return run_command


@pytest.fixture
def cli_error(cli):
    """Return a function that runs a command line, asserts exit status 2 and one error line, and returns that line."""

    def run_command(*arguments):
        status, _, error = cli(*arguments)
        assert status == 2
        assert error.startswith("error: ")
        assert error.count("\n") == 1
        return error

    return run_command


@pytest.fixture
def box_mask():
    """Return a function that creates a mask of 4 s, which is 1 inside a box."""

    def create_mask(start, end, low=0, high=np.inf):
        frequencies, times = np.geomspace(10, 2000, 192), np.linspace(-2, 2, 192)
        inside = np.outer((frequencies >= low) & (frequencies <= high), (times >= start) & (times <= end))
        return Plane(inside.astype(np.float32), frequencies, times)

    return create_mask


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that installs a one-module plugin package with its entry point."""

    def install_package(name, source):
        site = tmp_path / "site"
        info = site / f"{name}-1.2.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[gwtk]\n{name} = {name}\n")
        (site / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(site)

    return install_package
