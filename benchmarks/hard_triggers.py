"""The rows of ``speed.py`` for triggers on real signals, and for worst-case triggers."""

import time
from functools import partial

import numpy as np
import pandas as pd
from common import DATA_DIRECTORY, print_timing_row, time_calls
from gwpy.timeseries import TimeSeries

import gwtk
from gwtk.simulation import glitches
from gwtk.simulation.noise import NoiseCurve
from gwtk.simulation.waveform_grid import WaveformGrid

START_GPS, TRIGGER_TIME_S = 1_400_000_000, 24
MERGER_GPS_BY_FILE_PATTERN = {
    "?-?1_GWOSC_4KHZ_R1-1126259447-32.hdf5": 1126259462.42,
    "?-?1_LOSC_4_V2-1128678884-32.hdf5": 1128678900.44,
    "GW190521_[HL]1.hdf5": 1242442967.45,
}


def time_signal_triggers():
    """Print the mean time per trigger for three real mergers, with one worker and a trigger in each LIGO detector."""
    runs = [
        partial(gwtk.run, sorted((DATA_DIRECTORY / "strain").glob(pattern)), gps, workers=1)
        for pattern, gps in MERGER_GPS_BY_FILE_PATTERN.items()
    ]
    print_timing_row(
        "A trigger on a real merger in two detectors", np.mean([time_calls(run, 1)[1] / 2 for run in runs])
    )


def superpose_transients(label, count, snr, rng, sample_rate):
    """Return the whitened sum of `count` transients: one at the trigger, and the others within 2 s of it."""
    grid = WaveformGrid.from_noise_curve(sample_rate, NoiseCurve(lines=()))
    shifts = np.rint(rng.uniform(-2, 2, count) * sample_rate).astype(int)
    return sum(np.roll(glitches.generate_waveform(label, rng, grid, snr), shift) for shift in [0, *shifts[1:]])


def generate_noise_burst(rng, sample_rate):
    times = np.arange(-4 * sample_rate, 4 * sample_rate) / sample_rate
    return 20 * rng.standard_normal(len(times)) * np.exp(-((times / 0.3) ** 2))


CASES = {
    "30 blips": partial(superpose_transients, "Blip", 30, 60),
    "8 loud whistles": partial(superpose_transients, "Whistle", 8, 100),
    "8 loud arches": partial(superpose_transients, "Scattered_Light", 8, 300),
    "8 mergers": partial(superpose_transients, "Chirp", 8, 40),
    "a noise burst": generate_noise_burst,
}


def simulate_strain(detector, waveform, sample_rate):
    whitened = np.random.default_rng(ord(detector[0])).standard_normal(2 * TRIGGER_TIME_S * sample_rate)
    whitened[(TRIGGER_TIME_S - 4) * sample_rate : (TRIGGER_TIME_S + 4) * sample_rate] += waveform
    return TimeSeries(
        NoiseCurve().colour_samples(whitened, sample_rate),
        t0=START_GPS,
        sample_rate=sample_rate,
        name=f"{detector}:Strain",
    )


def time_cases(sample_rate, is_coincident):
    """Return each case's time in seconds, which includes the triggers of any deblended neighbours.

    If `is_coincident`, the second detector has the same waveform with the opposite sign.
    """
    durations_s = {}
    for name, generate_waveform in CASES.items():
        waveform = generate_waveform(np.random.default_rng(5), sample_rate)
        strains = [
            simulate_strain("H1", waveform, sample_rate),
            simulate_strain("L1", -waveform * is_coincident, sample_rate),
        ]
        start = time.perf_counter()
        result = gwtk.run(
            strains, triggers=pd.DataFrame({"gps": [START_GPS + TRIGGER_TIME_S], "ifo": ["H1"]}), preset="fast"
        )
        durations_s[name] = time.perf_counter() - start
        assert result.rows[0]["status"] in ("subtracted", "kept"), result.rows[0]["reason"]
    return durations_s


def time_worst_case_triggers():
    gwtk.run(preset="fast")  # loads the model before the first timing
    for sample_rate, is_coincident in ((4096, False), (4096, True), (16384, False)):
        name, duration_s = max(time_cases(sample_rate, is_coincident).items(), key=lambda item: item[1])
        detectors = "both detectors" if is_coincident else "one of two detectors"
        print_timing_row(
            f"The slowest of five worst-case triggers, in {detectors} at {sample_rate} Hz", duration_s, note=name
        )
