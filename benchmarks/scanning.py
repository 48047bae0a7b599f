"""The scan's detection efficiency and false triggers, and the rows of ``speed.py`` for scans and long files."""

import tempfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, print_timing_row, time_calls, time_command
from gwpy.timeseries import TimeSeries

import gwtk
from gwtk.io.strain.series import from_memory
from gwtk.method.detection.scan import find_triggers
from gwtk.pipeline.inputs.run_data import open_streams
from gwtk.pipeline.options import RunOptions


def find_trigger_times(paths=(), series=()):
    options = RunOptions()
    (stream,) = open_streams(options, paths, [from_memory(strain, "series") for strain in series])
    return np.array([tile.time_s for tile in find_triggers(stream, options)])


def simulate_noise(duration_s, sample_rate=4096):
    return gwtk.simulate(classes=["No_Glitch"], count=2, spacing=duration_s - 24, sample_rate=sample_rate).strain


def count_detections():
    is_detected = []
    for filename, rows in pd.read_csv(DATA_DIRECTORY / "transients.csv").query("snr >= 10").groupby("file"):
        times = find_trigger_times([str(DATA_DIRECTORY / filename)])
        is_detected += [(np.abs(times - gps) < 0.5).any() for gps in rows.gps]
    print(f"Real transients of SNR 10 or more with a trigger within 0.5 s: {sum(is_detected)} of {len(is_detected)}")
    print(f"Triggers in 3,000 s of Gaussian noise: {len(find_trigger_times(series=[simulate_noise(3000)]))}")


def time_scan():
    def scan_with_gwpy(strain):
        """Compute every Q plane of the same band and Q range. `q_gram` returns only the loudest one."""
        return strain.whiten(4, 2).q_gram(qrange=(4, 64), frange=(14, 0.37 * 4096), snrthresh=7.5)

    strain = simulate_noise(600)
    gwtk_s, gwpy_s = (
        time_calls(function, 2)[1]
        for function in (lambda: find_trigger_times(series=[strain]), lambda: scan_with_gwpy(strain))
    )
    print_timing_row("Finding triggers in 600 s", gwtk_s, "gwpy", gwpy_s)


def write_long_file(path, duration_s, sample_rate):
    """Write white noise with a blip every 400 s."""
    rng = np.random.default_rng(0)
    glitch = gwtk.simulate(classes=["Blip"], count=1, snr=(30, 30), sample_rate=sample_rate, whitened=True).injected
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("H1:Strain", (duration_s * sample_rate,), float)
        dataset.attrs.update(x0=1_400_000_000, dx=1 / sample_rate, xunit="s", name="H1:Strain")
        for start_s in range(0, duration_s, 400):
            samples = rng.standard_normal(min(400, duration_s - start_s) * sample_rate)
            samples[: len(glitch)] += glitch
            dataset[start_s * sample_rate : start_s * sample_rate + len(samples)] = 1e-22 * samples


def time_long_files():
    for duration_s, sample_rate, suffix in ((4096, 4096, "hdf5"), (4096, 16384, "gwf")):
        with tempfile.TemporaryDirectory() as directory:
            write_long_file(path := Path(directory, "long.hdf5"), duration_s, sample_rate)
            if suffix == "gwf":
                TimeSeries.read(path).write(path := path.with_suffix(".gwf"))
            elapsed_s, peak_gb = time_command("run", path, "--out", Path(directory, "out"), measure_memory=True)
            print_timing_row(
                f"`gwtk run`, {duration_s:,} s at {sample_rate} Hz from {suffix.upper()}",
                elapsed_s,
                note=f"{peak_gb:.2f} GB",
            )


if __name__ == "__main__":
    count_detections()
