"""Runs that are killed, whose plugin or worker fails, or whose outputs cannot be written."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gwtk

FAULTY_PLUGIN_SOURCE = """
import os
from pathlib import Path
from gwtk.core import Descriptor, hookimpl

def __getattr__(name):
    if name != "FaultyReconstructor":
        raise AttributeError(name)
    from gwtk.plugins.reconstructors.adaptive.pursuit import AdaptiveReconstructor

    class FaultyReconstructor(AdaptiveReconstructor):
        def reconstruct(self, segment, mask):
            fault_path = Path(__file__).with_name("fault")
            if fault_path.exists():
                fault_kind = fault_path.read_text()
                fault_path.unlink()
                if fault_kind == "exit":
                    os._exit(1)
                raise RuntimeError("injected fault")
            return super().reconstruct(segment, mask)
    return FaultyReconstructor

@hookimpl
def gwtk_reconstructors():
    return [Descriptor("faulty", "faultyplugin:FaultyReconstructor")]
"""


@pytest.fixture
def fault_path(install, tmp_path, monkeypatch):
    """Install the reconstructor ``faulty``, which fails once after "raise" or "exit" is written to this path."""
    install("faultyplugin", FAULTY_PLUGIN_SOURCE)
    monkeypatch.delitem(sys.modules, "faultyplugin", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    return tmp_path / "site" / "fault"


def get_checkpoint_mtimes(output_directory):
    return {path.name: path.stat().st_mtime_ns for path in Path(output_directory).glob("triggers/[0-9]*.npz")}


def test_killed_run_resumes_without_reprocessing_finished_triggers(cli, strain_path, assert_matches_serial_run):
    command = ["run", str(strain_path), "--out", "out", "--no-plots", "--workers", "1"]
    with subprocess.Popen([sys.executable, "-m", "gwtk", *command]) as process:
        while not get_checkpoint_mtimes("out") and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    mtimes_before_resume = get_checkpoint_mtimes("out")
    assert 0 < len(mtimes_before_resume) < 3
    assert not Path("out/results.csv").exists()
    assert "Resuming" in cli(*command)[1]
    assert mtimes_before_resume.items() < get_checkpoint_mtimes("out").items()
    assert_matches_serial_run("out")


def test_trigger_whose_plugin_raises_is_gated_and_retried_on_resume(
    cli, strain_path, assert_matches_serial_run, fault_path
):
    command = ["run", strain_path, "--out", "out", "--no-plots", "--reconstructor", "faulty", "--workers", 1]
    fault_path.write_text("raise")
    status, _, stderr = cli(*command)
    table = pd.read_csv("out/results.csv")
    assert status == 1
    assert "RuntimeError: injected fault" in stderr
    assert list(table.status) == ["failed", "subtracted", "subtracted"]
    assert np.loadtxt("out/X1-Simulated.gating.txt") == pytest.approx([table.gps[0], 0.125, 0.25], abs=1e-3)
    assert cli(*command)[0] == 0
    assert_matches_serial_run("out")
    assert not np.loadtxt("out/X1-Simulated.gating.txt").any()


def test_task_is_retried_after_dask_worker_dies(cli, strain_path, assert_matches_serial_run, fault_path):
    fault_path.write_text("exit")
    assert cli("run", strain_path, "--out", "out", "--no-plots", "--reconstructor", "faulty", "--workers", 2)[0] == 0
    assert not fault_path.exists()
    assert_matches_serial_run("out")


def test_full_disk_preserves_finished_checkpoints(cli, cli_error, strain_path, assert_matches_serial_run, monkeypatch):
    original_save = np.save

    def save_first_checkpoint_only(file, *arguments, **keywords):
        if get_checkpoint_mtimes("out"):
            file.write(b"truncated")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        original_save(file, *arguments, **keywords)

    command = ["run", strain_path, "--out", "out", "--no-plots", "--workers", 1]
    with monkeypatch.context() as scoped_monkeypatch:
        scoped_monkeypatch.setattr(np, "save", save_first_checkpoint_only)
        assert "No space left on device: out/triggers/00001" in cli_error(*command)
    assert len(get_checkpoint_mtimes("out")) == 1
    assert not list(Path("out").rglob(".partial*"))
    assert cli(*command)[0] == 0
    assert_matches_serial_run("out")


@pytest.mark.parametrize("file_name", ["strain.clean.hdf5", "strain.clean.gwf"])
def test_file_size_limit_leaves_no_truncated_output(strain_path, tmp_path, file_name):
    gwtk.run(strain_path, span=(1_400_000_000, 1_400_000_005), out=tmp_path)
    (tmp_path / file_name).unlink()
    script = (
        "import resource, signal; from gwtk.cli.main import main; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)); main()"
    )
    arguments = ["run", "--config", tmp_path / "run.json", "--out", tmp_path]
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1), process.stderr
    assert file_name in process.stderr
    assert not list(tmp_path.glob(f"*{file_name}"))
