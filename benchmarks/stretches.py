"""Residual excess power after scans of real strain: ``stretches.py [left] [again]``.

``left`` counts the loud seconds before and after cleaning. ``again`` repeats the run on its output.
"""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, generate_tile_rows, parse_run_flags, run_benchmarks
from gwpy.timeseries import TimeSeries
from scipy import fft, ndimage, signal

import gwtk

THRESHOLD_SNR = 6.5
EDGE_MARGIN_S, MERGER_WINDOW_S = 2, (-1.0, 0.5)
"""The times that are excluded: at each end of a file, and relative to its merger."""
_temporary_directory = tempfile.TemporaryDirectory()


def estimate_quiet_psd(samples, sample_rate):
    """Return frequencies, and the mean of the quietest third of the periodograms, smoothed by 4 Hz except at lines."""
    frequencies, _, power = signal.spectrogram(samples, sample_rate, "hann", 2 * sample_rate, sample_rate)
    relative_power = (power / np.median(power, axis=1, keepdims=True))[
        (frequencies > 12) & (frequencies < 0.37 * sample_rate)
    ]
    quiet_indices = np.argsort(relative_power.mean(axis=0))[: power.shape[1] // 3]
    psd = power[:, quiet_indices].mean(axis=1)
    floor = np.exp(ndimage.uniform_filter1d(np.log(ndimage.median_filter(psd, 9, mode="mirror")), 3))
    return frequencies, np.where(psd > 2.5 * floor, psd, floor)


def measure_max_snr_per_second(samples, sample_rate, psd):
    """Return the maximum tile SNR in each second. `psd` is a pair of frequencies and values."""
    frequencies = fft.rfftfreq(len(samples), 1 / sample_rate)
    gain = np.sin(np.pi / 2 * np.clip((frequencies - 8) / 4, 0, 1)) ** 2 / np.sqrt(np.interp(frequencies, *psd))
    whitened = fft.irfft(
        fft.rfft(samples * signal.windows.tukey(len(samples), 2 * sample_rate / len(samples))) * gain, len(samples)
    )
    max_powers = np.zeros(round(len(samples) / sample_rate))
    for times, row, noise_power in generate_tile_rows(whitened / np.sqrt(sample_rate / 2), sample_rate):
        np.maximum.at(max_powers, times.astype(int), np.abs(row) ** 2 / noise_power)
    return np.sqrt(2 * max_powers)


@cache
def clean_event_files():
    output_directory = Path(_temporary_directory.name, "first")
    return gwtk.run(DATA_DIRECTORY / "events", out=output_directory, plots=False, **parse_run_flags())


def tabulate_max_snrs(output_directory):
    """Return a row for each second of each file, with its maximum tile SNR before and after cleaning."""
    rows = []
    for event in pd.read_csv(DATA_DIRECTORY / "events" / "events.csv").itertuples():
        raw = TimeSeries.read(DATA_DIRECTORY / "events" / event.file)
        clean = TimeSeries.read(
            Path(output_directory, event.file.replace(".hdf5", ".clean.hdf5")), path=f"{raw.name}_clean"
        )
        psd, merger_s = estimate_quiet_psd(clean.value, event.sample_rate), event.event_gps - event.gps_start
        before, after = (measure_max_snr_per_second(strain.value, event.sample_rate, psd) for strain in (raw, clean))
        for second in range(EDGE_MARGIN_S, event.duration - EDGE_MARGIN_S):
            if not merger_s + MERGER_WINDOW_S[0] - 1 < second < merger_s + MERGER_WINDOW_S[1]:
                rows.append((event.file, second, before[second], after[second]))
    return pd.DataFrame(rows, columns=["file", "second", "before", "after"])


def count_loud_seconds():
    table = tabulate_max_snrs(clean_event_files().out)
    print(table[table.after > THRESHOLD_SNR].round(1).to_string())
    for name in ("before", "after"):
        print(
            f"Seconds above tile SNR {THRESHOLD_SNR}, {name}: {(table[name] > THRESHOLD_SNR).sum()} of {len(table)}",
            end="; ",
        )
        print(f"maximum SNR {table[name].max():.1f}")


def measure_idempotence():
    first = clean_event_files()
    second = gwtk.run(sorted(first.out.glob("*.clean.hdf5")), **parse_run_flags())
    for name, result in (("first", first), ("second", second)):
        snrs = result.table.query("status == 'subtracted'").snr
        print(f"The {name} run: {len(snrs)} subtractions, with a total SNR of {np.linalg.norm(snrs):.0f}")


if __name__ == "__main__":
    run_benchmarks(left=count_loud_seconds, again=measure_idempotence)
