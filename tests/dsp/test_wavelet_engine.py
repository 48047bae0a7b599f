from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import gwtk
from gwtk.dsp import wavelet_plan
from gwtk.dsp.wavelet_engine import compute_cwt, compute_pooled_power
from gwtk.dsp.wavelet_plan import MAX_PLAN_CACHE_BYTES
from gwtk.dsp.wavelets import Morlet


def compute_direct_cwt(x, sample_rate, frequencies, norm_exponent=0.5):
    """Return the Morlet CWT (B = 0.25, C = 8) by direct correlation in the time domain."""
    rows = []
    for scale in 8 * sample_rate / frequencies:
        t = np.arange(1 - len(x), len(x)) / scale
        psi = (np.pi * 0.25) ** -0.5 * np.exp(-(t**2) / 0.25 + 16j * np.pi * t)
        rows.append(np.correlate(psi, x, "valid").conj()[::-1] / scale**norm_exponent)
    return np.array(rows)


def compute_max_relative_error(actual, expected, full_rate_values):
    """Return the largest error in any row, relative to the RMS of that row in `full_rate_values`."""
    return (np.abs(actual - expected).max(axis=1) / np.sqrt(np.mean(np.abs(full_rate_values) ** 2, axis=1))).max()


def generate_noise(sample_count):
    return np.random.default_rng(sample_count).standard_normal(sample_count)


@given(
    st.integers(1, 1500) | st.integers(2048, 3000),
    st.floats(100, 48000),
    st.floats(0.004, 0.2),
    st.sampled_from(["l2", "l1"]),
)
def test_cwt_matches_direct_sum_including_edges_and_nyquist(sample_count, sample_rate, min_relative_frequency, norm):
    x = generate_noise(sample_count)
    plane = gwtk.transform(x, sample_rate, "cwt", fmin=min_relative_frequency * sample_rate, rows=9, norm=norm)
    expected = compute_direct_cwt(x, sample_rate, plane.frequencies, 0.5 if norm == "l2" else 1)
    assert compute_max_relative_error(plane.values, expected, expected) < 1e-4


@given(st.integers(200, 9000), st.integers(1, 700))
def test_cwth_matches_decimated_columns_of_cwt(sample_count, hop):
    full = gwtk.transform(generate_noise(sample_count), 4096, "cwt", rows=12)
    hopped = gwtk.transform(generate_noise(sample_count), 4096, "cwth", rows=12, hop=hop)
    assert compute_max_relative_error(hopped.values, full.values[:, ::hop], full.values) < 1e-5
    assert np.allclose(hopped.times, full.times[::hop])


def test_cwt_is_accurate_for_strain_with_high_dynamic_range():
    t = np.arange(4096) / 4096
    x = 1e-23 * (generate_noise(4096) + 1e4 * np.hanning(4096) * np.sin(2 * np.pi * 9 * t))
    plane = gwtk.transform(x, 4096, "cwt", fmin=50, rows=8)
    expected = compute_direct_cwt(x, 4096, plane.frequencies)
    assert compute_max_relative_error(plane.values, expected, expected) < 1e-4


@pytest.mark.parametrize(("sample_count", "hop"), [(300_007, 1), (400_000, 3), (262_145, 128)])
def test_cwt_matches_convolution_across_chunk_boundaries(sample_count, hop):
    x, frequencies = generate_noise(sample_count), np.array([0.002, 0.03, 0.45])
    time_grids = [np.arange(-int(24 / frequency), int(24 / frequency) + 1) * frequency / 8 for frequency in frequencies]
    wavelets = [
        (np.pi * 0.25) ** -0.5 * np.exp(-(u**2) / 0.25 + 16j * np.pi * u) * np.sqrt(u[1] - u[0]) for u in time_grids
    ]
    expected = np.array([signal.fftconvolve(x, wavelet, "same") for wavelet in wavelets])
    assert (
        compute_max_relative_error(compute_cwt(x, frequencies, Morlet(0.25, 8), hop=hop), expected[:, ::hop], expected)
        < 1e-5
    )
    pooled = compute_pooled_power(x, frequencies, Morlet(0.25, 8), hop=101)[:, 1:-1]
    expected_power = (np.abs(expected[:, 51 : 51 + 101 * pooled.shape[1]]) ** 2).reshape(3, -1, 101).mean(axis=2)
    assert np.abs(pooled[0] - expected_power[0]).max() < 0.05 * expected_power[0].mean()


def test_transform_reports_required_size_if_memory_is_insufficient():
    with pytest.raises(gwtk.GwtkError, match=r"16,384 by 20,000,000 needs 2,621.4 GB"):
        gwtk.transform(np.zeros(20_000_000, np.float32), 16000, "cwt", rows=16384)


def test_plan_cache_stays_within_size_limit():
    for sample_count in range(100_000, 100_030):
        gwtk.transform(generate_noise(sample_count), 16000, "cwth")
    assert MAX_PLAN_CACHE_BYTES / 2 < wavelet_plan._build_plan.cache.currsize <= MAX_PLAN_CACHE_BYTES


def test_parallel_cwt_matches_single_row_computation():
    x, frequencies = generate_noise(60_000), np.geomspace(0.01, 0.4, 24)
    parallel = compute_cwt(x, frequencies, Morlet(0.25, 8))
    serial = np.concatenate([compute_cwt(x, frequencies[row : row + 1], Morlet(0.25, 8)) for row in (0, 23)])
    assert compute_max_relative_error(parallel[[0, 23]], serial, serial) < 1e-5


@given(st.integers(1000, 1128))
def test_pooled_power_preserves_energy_of_impulse_between_columns(impulse_index):
    x, frequencies = np.eye(1, 2048, impulse_index)[0], np.array([0.05, 0.4])
    pooled = compute_pooled_power(x, frequencies, Morlet(0.25, 8), hop=128)
    expected = np.abs(compute_cwt(x, frequencies, Morlet(0.25, 8))) ** 2
    assert np.allclose(128 * pooled.sum(axis=1), expected.sum(axis=1), rtol=1e-3)
    assert abs(128 * pooled[1].argmax() - impulse_index) <= 65


def test_cwt_accepts_custom_wavelet():
    @dataclass(frozen=True)
    class Cauchy:
        centre = 1.0

        def response(self, frequency):
            f = np.maximum(frequency, 0)
            return (f * np.exp(1 - f)) ** 20

    frequencies = np.geomspace(0.01, 0.2, 21)
    values = compute_cwt(np.cos(2 * np.pi * frequencies[7] * np.arange(4000)), frequencies, Cauchy(), hop=50, norm="l1")
    assert np.allclose(np.abs(values[:, 40]), Cauchy().response(frequencies[7] / frequencies) / 2, atol=1e-5)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([], {}, "non-empty real array"),
        ([1j, 2], {}, "non-empty real array"),
        ([1, np.nan], {}, "Sample 1 is NaN"),
        ([1, 2], {"fmax": 600}, "Nyquist"),
        ([1, 2], {"hopp": 3}, "Unknown option"),
    ],
)
def test_transform_rejects_invalid_input(x, options, message):
    with pytest.raises(gwtk.GwtkError, match=message):
        gwtk.transform(x, 1000, **options)
