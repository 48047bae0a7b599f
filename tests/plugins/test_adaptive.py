from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft, signal

from gwtk.core import Plane, Segment
from gwtk.evaluation.trial import compute_mismatch
from gwtk.plugins.reconstructors.adaptive import pursuit
from gwtk.plugins.reconstructors.adaptive.downsampling import downsample_segment
from gwtk.plugins.reconstructors.adaptive.pursuit import AdaptiveReconstructor
from gwtk.simulation import analytic

RATE = 4096
TIMES = np.arange(-6, 6, 1 / RATE)


def build_sine_gaussian(time_s, frequency_hz, sigma_s, snr):
    waveform = np.exp(-(((TIMES - time_s) / sigma_s) ** 2) / 2) * np.cos(2 * np.pi * frequency_hz * TIMES)
    return snr * waveform / np.linalg.norm(waveform)


def build_stacked_arches(rng, snr):
    """Return four close harmonics of a Hann-windowed parabola, which the arch model cannot represent exactly."""
    u = np.clip(TIMES / 1.6, -1, 1)
    cycles_per_hz = np.cumsum(1 - 0.5 * u**2) / RATE
    harmonics = [np.cos(2 * np.pi * (peak_hz * cycles_per_hz + rng.random())) for peak_hz in (24, 28, 32, 36)]
    waveform = np.cos(np.pi / 2 * u) ** 2 * sum(harmonics)
    return snr * waveform / np.linalg.norm(waveform)


def reconstruct_in_noise(glitch, mask, seed=0, rate=RATE, response=None):
    noise = np.random.default_rng(seed).standard_normal(len(glitch))
    return AdaptiveReconstructor().reconstruct(Segment(glitch + noise, rate, -6, response), mask).sum(axis=0)


@pytest.mark.parametrize("name", analytic.WAVEFORM_GENERATORS)
def test_reconstruct_recovers_analytic_shape_beyond_mask(box_mask, name):
    mismatches = []
    for seed in range(5):
        glitch = 50 * analytic.generate_waveform(name, np.random.default_rng(seed), RATE, len(TIMES))
        peak_s = TIMES[np.abs(glitch).argmax()]
        mismatches.append(
            compute_mismatch(glitch, reconstruct_in_noise(glitch, box_mask(peak_s - 0.05, peak_s + 0.05), seed))
        )
    assert np.median(mismatches) < 0.0045


@settings(max_examples=12)
@given(st.floats(30, 1500), st.floats(1, 30), st.floats(15, 2000))
def test_reconstruct_error_is_independent_of_snr(frequency_hz, cycle_count, snr):
    glitch = build_sine_gaussian(0, frequency_hz, min(cycle_count / frequency_hz, 0.4), snr)
    mask = Plane(np.ones((2, 2)), frequency_hz * np.array([0.9, 1.1]), np.array([-0.02, 0.02]))
    assert np.linalg.norm(reconstruct_in_noise(glitch, mask) - glitch) < 6.5


def test_reconstruct_returns_nothing_for_noise(box_mask):
    assert sum(reconstruct_in_noise(np.zeros(len(TIMES)), box_mask(-0.2, 0.2), seed).any() for seed in range(20)) <= 1


def test_reconstruct_returns_no_rows_for_empty_mask(box_mask):
    segment = Segment(build_sine_gaussian(0, 150, 0.01, 30), RATE, -6)
    assert AdaptiveReconstructor().reconstruct(segment, box_mask(5, 6)).shape == (0, len(TIMES))


@pytest.mark.parametrize(("options", "row_count"), [({}, 2), ({"parts": 1}, 1), ({"margin": 1000}, 1)])
def test_reconstruct_returns_one_row_per_component(box_mask, rng, options, row_count):
    glitches = [build_sine_gaussian(-0.2, 200, 0.02, 50), build_sine_gaussian(0.2, 600, 0.02, 20)]
    segment = Segment(sum(glitches) + rng.standard_normal(len(TIMES)), RATE, -6)
    rows = AdaptiveReconstructor(AdaptiveReconstructor.Options(**options)).reconstruct(segment, box_mask(-0.3, 0.3))
    assert len(rows) == row_count
    assert all(np.linalg.norm(row - glitch) < 5.5 for row, glitch in zip(rows, glitches, strict=False))


@pytest.mark.parametrize("neighbour", [build_sine_gaussian(0.6, 150, 0.01, 80), build_sine_gaussian(0, 900, 0.02, 80)])
def test_reconstruct_excludes_louder_separate_transient(box_mask, neighbour):
    glitch = build_sine_gaussian(0, 150, 0.01, 30)
    mask = box_mask(-0.05, 0.05, 80, 250)
    errors = np.array(
        [np.linalg.norm(reconstruct_in_noise(glitch + neighbour, mask, seed) - glitch) for seed in range(10)]
    )
    # A simultaneous transient perturbs the edge search, and a spurious component occasionally connects the two.
    assert np.count_nonzero(errors > 15) <= 1
    assert np.median(errors) < 6.5


def test_reconstruct_recovers_whistle_above_mask_band(box_mask):
    times = np.arange(-6, 6, 1 / 16384)
    glitch = np.exp(-((times / 0.2) ** 4)) * np.cos(2 * np.pi * 12_000 * times**2)
    glitch *= 80 / np.linalg.norm(glitch)
    assert compute_mismatch(glitch, reconstruct_in_noise(glitch, box_mask(-0.1, 0.1), rate=16384)) < 0.01


def test_reconstruct_includes_ringing_from_notch(box_mask):
    response = 1 - np.exp(-(((fft.rfftfreq(len(TIMES), 1 / RATE) - 60) / 0.6) ** 2))
    glitch = fft.irfft(fft.rfft(build_sine_gaussian(0, 70, 0.008, 500)) * response)
    assert np.linalg.norm(reconstruct_in_noise(glitch, box_mask(-0.05, 0.05), response=response) - glitch) < 7


def test_reconstruct_reduces_noise_burst_to_noise_level(box_mask, rng):
    bandpass = signal.butter(6, [200, 700], "bandpass", fs=RATE, output="sos")
    glitch = 8 * signal.sosfilt(bandpass, rng.standard_normal(len(TIMES))) * (np.abs(TIMES) < 0.3)
    noise = np.random.default_rng(3).standard_normal(len(TIMES))
    residual = glitch + noise - reconstruct_in_noise(glitch, box_mask(-0.3, 0.3, 180, 750), 3)
    residual_power, noise_power = (signal.sosfilt(bandpass, x)[np.abs(TIMES) < 0.3].var() for x in (residual, noise))
    assert 0.6 < residual_power / noise_power < 1.8


def test_reconstruct_recovers_long_track_from_single_tile_mask():
    chirp = signal.chirp(TIMES, 1000, 0.25, 1800) * np.exp(-((TIMES / 0.2) ** 4))
    chirp *= 40 / np.linalg.norm(chirp)
    tile = Plane(np.ones((9, 9), np.float32), np.geomspace(800, 1250, 9), np.linspace(-0.001, 0.001, 9))
    assert compute_mismatch(chirp, reconstruct_in_noise(chirp, tile)) < 0.05


def test_arch_model_outperforms_separate_tracks(box_mask, rng, monkeypatch):
    def compute_median_mismatch():
        glitches, mask = [build_stacked_arches(rng, 30) for _ in range(5)], box_mask(-1, 1, 20, 40)
        return np.median([compute_mismatch(x, reconstruct_in_noise(x, mask, seed)) for seed, x in enumerate(glitches)])

    assert compute_median_mismatch() < 0.02
    monkeypatch.setattr(pursuit, "_is_arch_candidate", lambda seed, track: False)
    assert compute_median_mismatch() > 0.04


@pytest.mark.parametrize(("frequency_hz", "expected_rate"), [(150, 4096), (3000, 16384)])
def test_reconstruct_downsamples_only_if_glitch_is_in_band(box_mask, rng, frequency_hz, expected_rate):
    times = np.arange(-6, 6, 1 / 16384)
    glitch = np.exp(-((times * frequency_hz / 4) ** 2)) * np.sin(2 * np.pi * frequency_hz * times)
    glitch *= 30 / np.linalg.norm(glitch)
    segment, mask = Segment(glitch + rng.standard_normal(len(times)), 16384, -6), box_mask(-0.1, 0.1)
    assert downsample_segment(segment, 4000).sample_rate == expected_rate
    estimate = AdaptiveReconstructor().reconstruct(segment, replace(mask, frequencies=4 * mask.frequencies)).sum(axis=0)
    assert np.linalg.norm(estimate - glitch) < 4.5


@pytest.mark.parametrize(("f_max_hz", "whistle_snr", "expected_rate"), [(60, 0, 512), (300, 0, 4096), (60, 12, 4096)])
def test_downsample_selects_low_rate_only_without_high_frequency_power(rng, f_max_hz, whistle_snr, expected_rate):
    glitch = build_sine_gaussian(0, 30, 0.14, 1000) + build_sine_gaussian(0, 700, 0.14, whistle_snr)
    segment = Segment(glitch + rng.standard_normal(len(TIMES)), RATE, -6)
    assert downsample_segment(segment, f_max_hz).sample_rate == expected_rate
