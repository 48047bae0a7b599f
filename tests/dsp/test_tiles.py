import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gwtk.core import Segment
from gwtk.dsp.tiles import Q_VALUES, QTiles

TIMES = np.arange(-4, 4, 1 / 2048)


@given(st.floats(20, 700), st.sampled_from(Q_VALUES), st.floats(-1, 1))
def test_find_loudest_recovers_sine_gaussian_parameters(frequency, q, time):
    burst = np.exp(-((2 * np.pi * frequency * (TIMES - time) / q) ** 2)) * np.cos(2 * np.pi * frequency * TIMES)
    tile = QTiles(Segment(20 * burst / np.linalg.norm(burst), 2048, -4)).find_loudest()
    assert 0.93 * 20 < tile.snr < 20.1
    assert tile.frequency_hz == pytest.approx(frequency, rel=1 / q)
    assert tile.time_s == pytest.approx(time, abs=0.06 * q / frequency)


def test_tiles_have_unit_mean_energy_in_white_noise(rng):
    tiles = QTiles(Segment(rng.standard_normal(len(TIMES)), 2048, -4))
    assert np.concatenate([plane.values.ravel() for _, plane in tiles.planes]).mean() == pytest.approx(1, abs=0.05)


def test_compute_max_snrs_matches_find_loudest(rng):
    tiles = QTiles(Segment(rng.standard_normal(len(TIMES)), 2048, -4))
    assert tiles.compute_max_snrs(np.array([-1, 0, 2])) == pytest.approx(
        [tiles.find_loudest(-1, 0).snr, tiles.find_loudest(0, 2).snr]
    )


@given(st.floats(15, 700), st.floats(1, 60), st.floats(0.1, 3000))
def test_recompute_changed_rows_matches_full_computation(frequency, q, snr):
    noise = np.random.default_rng(0).standard_normal(len(TIMES))
    burst = np.exp(-((2 * np.pi * frequency * TIMES / q) ** 2)) * np.sin(2 * np.pi * frequency * TIMES)
    residual = Segment(noise, 2048, -4)
    updated_tiles = QTiles(residual.with_samples(noise + snr * burst / np.linalg.norm(burst))).recompute_changed_rows(
        residual
    )
    for (_, actual), (_, expected) in zip(updated_tiles.planes, QTiles(residual).planes, strict=True):
        assert np.abs(np.sqrt(2 * actual.values) - np.sqrt(2 * expected.values)).max() < 0.35


def test_band_limiting_waveform_omits_rows_above_its_band():
    arch = Segment(np.exp(-(TIMES**2)) * np.sin(2 * np.pi * 25 * TIMES), 2048, -4)
    band_limited, full_band = QTiles(arch, band_limiting_waveform=arch.samples), QTiles(arch)
    assert band_limited.find_loudest() == full_band.find_loudest()
    assert (
        sum(plane.values.size for _, plane in band_limited.planes)
        < sum(plane.values.size for _, plane in full_band.planes) / 4
    )
