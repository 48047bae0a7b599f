"""Compares the simulator's classes with Gravity Spy's tables, by the 10th, 50th and 90th percentiles of each column."""

import numpy as np
import pandas as pd
from common import DATA_DIRECTORY

from gwtk.core import Segment
from gwtk.dsp.tiles import QTiles
from gwtk.simulation import glitches
from gwtk.simulation.noise import NoiseCurve
from gwtk.simulation.waveform_grid import WaveformGrid

RATE, GLITCH_COUNT = 4096, 50
MIN_CLUSTER_SNR = 4.0
"""Noise-free SNR from which noise typically raises a tile above the threshold of an Omicron cluster."""
COLUMNS = ["peak_frequency", "duration", "snr"]


def measure_simulated_glitch(label, index):
    """Return the values of `COLUMNS` as Omicron would report them."""
    rng = np.random.default_rng([3, index])
    waveform = glitches.generate_waveform(label, rng, WaveformGrid.from_noise_curve(RATE, NoiseCurve.from_rng(rng)))
    tiles = QTiles(Segment(waveform, RATE, -4), f_min_hz=10, max_frequency_fraction=0.47)
    loudest, times = tiles.find_loudest(), []
    for q, plane in tiles.planes:
        rows, columns = np.nonzero(plane.values > MIN_CLUSTER_SNR**2 / 2)
        half_durations_s = q / plane.frequencies[rows] / (2 * np.pi)
        times += [*(plane.times[columns] - half_durations_s), *(plane.times[columns] + half_durations_s)]
    return loudest.frequency_hz, np.ptp(times), loudest.snr


def format_percentiles(table):
    return " | ".join(", ".join(f"{value:.3g}" for value in table[name].quantile([0.1, 0.5, 0.9])) for name in COLUMNS)


if __name__ == "__main__":
    training_set = pd.read_csv(DATA_DIRECTORY / "tables" / "trainingset_v1d1_metadata.csv.gz")
    o3a_sample = pd.read_csv(DATA_DIRECTORY / "tables" / "data_o3a_sample.csv").rename(
        columns={"peakFreq": "peak_frequency"}
    )
    print("| Class | Source | Peak frequency (Hz) | Duration (s) | SNR |")
    for label in sorted(set(glitches.CLASS_MODELS) - {"No_Glitch", "Unknown"}):
        tables = {
            "simulated": pd.DataFrame(
                [measure_simulated_glitch(label, index) for index in range(GLITCH_COUNT)], columns=COLUMNS
            )
        }
        tables |= {
            "O1 and O2": training_set[training_set.label == label],
            "O3a, above SNR 15": o3a_sample[o3a_sample.label == label],
        }
        for source, table in tables.items():
            if len(table):
                print(f"| {label} | {source} | {format_percentiles(table)} |")
