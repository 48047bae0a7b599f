import numpy as np
import pandas as pd
import pytest

from gwtk.core import Segment
from gwtk.dsp.tiles import QTiles
from gwtk.simulation import glitches
from gwtk.simulation.noise import NoiseCurve
from gwtk.simulation.waveform_grid import WaveformGrid

CLASSES = ["Blip", "Tomte", "Koi_Fish", "Extremely_Loud", "Low_Frequency_Burst", "Low_Frequency_Lines"]
CLASSES += ["Repeating_Blips", "Power_Line", "1400Ripples", "Violin_Mode", "Scratchy"]


@pytest.fixture(scope="module")
def gravity_spy_table(data_directory):
    return pd.read_csv(data_directory / "tables" / "trainingset_v1d1_metadata.csv.gz")


@pytest.mark.parametrize("label", CLASSES)
def test_generate_waveform_matches_gravity_spy_peak_frequency_and_snr(gravity_spy_table, label, rng):
    grid, real_glitches = (
        WaveformGrid.from_noise_curve(4096, NoiseCurve()),
        gravity_spy_table[gravity_spy_table.label == label],
    )
    waveforms = [Segment(glitches.generate_waveform(label, rng, grid), 4096, -4) for _ in range(11)]
    tiles = [QTiles(waveform, f_min_hz=10, max_frequency_fraction=0.47).find_loudest() for waveform in waveforms]
    f_low_hz, f_high_hz = real_glitches.peak_frequency.quantile([0.1, 0.9])
    assert f_low_hz / 1.08 < np.median([tile.frequency_hz for tile in tiles]) < f_high_hz * 1.08
    assert real_glitches.snr.quantile(0.1) < np.median([tile.snr for tile in tiles]) < real_glitches.snr.quantile(0.9)


def test_class_models_cover_99_percent_of_o3a_l1_glitches(data_directory):
    labels = pd.read_csv(data_directory / "tables" / "unique_DQ_glitches_O3a_L1_old.csv.gz").label
    assert labels.isin(glitches.CLASS_MODELS).mean() > 0.99
