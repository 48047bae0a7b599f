"""Unit tests of the steps of the `adaptive` reconstructor."""

import ast
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import legendre
from scipy import fft, stats

from gwtk.core import Segment
from gwtk.evaluation.trial import compute_mismatch
from gwtk.plugins.reconstructors.adaptive import tuning
from gwtk.plugins.reconstructors.adaptive.arch import fit_arch
from gwtk.plugins.reconstructors.adaptive.components import Domain, GlitchComponent, Ridge, search_phase
from gwtk.plugins.reconstructors.adaptive.continuation import continue_track
from gwtk.plugins.reconstructors.adaptive.low_band import LowBand
from gwtk.plugins.reconstructors.adaptive.polynomial_waveform import (
    Axis,
    Waveform,
    find_edge,
    fit_waveform_with_restarts,
    select_order,
)
from gwtk.plugins.reconstructors.adaptive.pursuit import AdaptiveReconstructor
from gwtk.plugins.reconstructors.adaptive.region import Region
from gwtk.plugins.reconstructors.adaptive.scatterer_motion import find_scatterer_motion
from gwtk.plugins.reconstructors.adaptive.spectral_subtraction import estimate_excess
from gwtk.plugins.reconstructors.adaptive.tuning import TUNING

RATE = 4096
TIMES = np.arange(-6, 6, 1 / RATE)


def test_plugin_exposes_at_most_44_tuned_parameters():
    assert AdaptiveReconstructor.tuning is TUNING
    assert len(asdict(TUNING)) <= 44
    assert all(isinstance(value, int | float) for value in asdict(TUNING).values())


def test_modules_contain_no_tuned_literals():
    mathematical_constants = {0, 0.5, 1, 2, 3, 4, 6}
    option_defaults = {30}
    for path in set(Path(tuning.__file__).parent.glob("*.py")) - {Path(tuning.__file__)}:
        values = [node.value for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Constant)]
        numeric_literals = {value for value in values if isinstance(value, int | float) and value > 1e-6}
        assert numeric_literals <= mathematical_constants | option_defaults, path.name


def test_thresholds_match_chi_squared_quantiles():
    assert TUNING.parameter_penalty == pytest.approx(stats.chi2.isf(TUNING.false_alarm_probability, 1))
    assert TUNING.compute_threshold(200) == pytest.approx(stats.chi2.isf(TUNING.false_alarm_probability / 200, 2))


@given(st.integers(1, TUNING.max_term_count), st.floats(-1, 1), st.floats(0.5, 2))
def test_convert_interval_preserves_polynomials(term_count, start, width):
    axis, coefficients = Axis(np.linspace(-1, 1, 50)), np.random.default_rng(0).standard_normal(term_count)
    waveform = Waveform(coefficients, coefficients, (-1, 1), slice(0, 50)).convert_interval((start, start + width))
    for values in waveform.evaluate_exponent(axis, waveform.support):
        np.testing.assert_allclose(values, legendre.legval(axis.x, coefficients), atol=1e-2)


@pytest.mark.parametrize(
    ("coefficients", "min_term_count", "expected_count"),
    [([9, 9, 1, 1], 1, 2), ([9, 0, 4, 1], 1, 3), ([9, 0, 3, 1], 1, 1), ([9, 0, 0, 0], 3, 3)],
)
def test_select_order_keeps_terms_that_exceed_penalty(coefficients, min_term_count, expected_count):
    selected = select_order(np.eye(4), np.array(coefficients, float), min_term_count)
    np.testing.assert_allclose(selected, coefficients[:expected_count], atol=1e-6)


def test_select_order_refits_remaining_terms(rng):
    basis = np.vander(np.linspace(0, 1, 30), 3, increasing=True)
    coefficients = np.array([20, 20, 0.5])
    expected = np.linalg.lstsq(basis[:, :2], basis @ coefficients)[0]
    np.testing.assert_allclose(select_order(basis.T @ basis, coefficients, 1), expected)


def test_find_edge_distinguishes_sharp_edge_from_decaying_tail():
    assert find_edge(np.repeat([1.0, -1.0], 50), np.ones(100)) == (50, True)
    energy = np.exp(-np.arange(100) / 5)
    sample_count, is_sharp = find_edge(energy, energy)
    assert not is_sharp
    assert energy[sample_count:].sum() <= TUNING.negligible_tail_snr_squared < energy[sample_count - 1 :].sum()


def test_fit_waveform_with_restarts_finds_support_of_truncated_tone(rng):
    times = np.arange(4000) / RATE
    tone = 3 * np.cos(2 * np.pi * 300 * times) * (np.abs(np.arange(4000) - 2000) < 1000)
    initial = Waveform(np.array([1.0]), np.array([0, 2 * np.pi * 300]), (-1, 1), slice(1900, 2100))
    fit = fit_waveform_with_restarts(tone + rng.standard_normal(4000), Axis(times), initial)
    assert (fit.waveform.support.start, fit.waveform.support.stop) == pytest.approx((1000, 3000), abs=5)
    assert fit.waveform.sharp_edge_count == 2


@given(st.floats(-8, 8), st.floats(-8, 8), st.floats(-3, 3))
def test_search_phase_recovers_chirp(linear_rad, quadratic_rad, constant_rad):
    axis = Axis(np.linspace(-1, 1, 2000))
    data = 2 * np.cos(legendre.legval(axis.x, [constant_rad, 500 + linear_rad, quadratic_rad]))
    waveform, snr_squared = search_phase(data, axis, Waveform(np.zeros(1), np.array([0, 500]), (-1, 1), slice(0, 2000)))
    log_amplitude, phase = waveform.evaluate_exponent(axis, waveform.support)
    assert snr_squared > 0.8 * (data @ data)
    assert np.linalg.norm(np.exp(log_amplitude) * np.cos(phase) - data) < 0.45 * np.linalg.norm(data)


@settings(max_examples=10)
@given(st.floats(15, 60), st.floats(1.5, 6), st.floats(-0.5, 0.5))
def test_fit_arch_recovers_scatterer_motion(peak_frequency_hz, duration_s, peak_time_s):
    angles = np.clip(np.pi * (TIMES - peak_time_s) / duration_s, -np.pi / 2, np.pi / 2)
    glitch = np.cos(angles) ** 3 * np.cos(2 * peak_frequency_hz * duration_s * np.sin(angles))
    glitch *= 100 / np.linalg.norm(glitch)
    spectrum = fft.rfft(glitch.astype(np.float32))
    band = LowBand.from_spectrum(Segment(glitch, RATE, -6), spectrum, np.ones(len(spectrum), np.float32))
    assert band.energy == pytest.approx(glitch @ glitch, rel=1e-3)
    motion = find_scatterer_motion(band, 0, 0.9 * peak_frequency_hz)
    assert motion.peak_time_s == pytest.approx(peak_time_s, abs=0.08)
    assert motion.peak_frequency_hz == pytest.approx(peak_frequency_hz, rel=0.04)
    arch = fit_arch(band, motion)
    assert compute_mismatch(glitch, np.pad(arch.samples, (arch.span.start, len(glitch) - arch.span.stop))) < 0.01


@pytest.mark.parametrize(("junction_hz", "is_continuous"), [(300, True), (900, False)])
def test_continue_track_follows_cusp_only_if_frequency_is_continuous(rng, junction_hz, is_continuous):
    frequencies = np.where(TIMES < 0, 300, junction_hz) + 1000 * np.abs(TIMES)
    sweep = np.cos(2 * np.pi * np.cumsum(frequencies) / RATE)
    falling, rising = sweep * (abs(TIMES + 0.15) < 0.15), 0.7 * sweep * (abs(TIMES - 0.15) < 0.15)
    segment = Segment(falling + rng.standard_normal(len(TIMES)), RATE, TIMES[0])
    domain = Domain.from_time_span(segment, segment.span(-1, 1))
    support = slice(round(0.7 * RATE), RATE)
    phase = legendre.legfit(
        np.linspace(-1, 1, support.stop - support.start),
        (2 * np.pi * np.cumsum(frequencies) / RATE)[domain.span][support],
        2,
    )
    initial = Waveform(np.zeros(1), phase, domain.axis.get_interval(support), support)
    track = domain.build_component(
        fit_waveform_with_restarts(domain.transform_samples(segment.samples), domain.axis, initial)
    )

    continuation = continue_track(track, 1, segment.samples - falling + rising)

    assert (continuation is not None) == is_continuous
    if continuation:
        assert compute_mismatch(rising[continuation.span], continuation.samples) < 0.05
        assert continuation.samples @ continuation.samples > 0.8 * rising @ rising


def test_select_connected_follows_chain_of_components(box_mask):
    def build_tone(start_s):
        ridge = Ridge(np.linspace(start_s, start_s + 0.2, 50), np.full(50, 200.0), np.full(50, 10.0))
        return GlitchComponent(500, 0, slice(int(10 * start_s), None), np.zeros(1), ridge, ridge.compute_box())

    components = [build_tone(start_s) for start_s in (0.6, 1.5, 0.3, 0)]
    region = Region.from_mask(box_mask(-0.1, 0.1))
    assert [component.span.start for component in region.select_connected(components)] == [0, 3, 6]
    is_inside = region.expand_around(components).contains(np.array([200, 200, 900]), np.array([0.7, 1.6, 0.7]))
    assert is_inside.tolist() == [True, False, False]


def test_compute_area_counts_frequency_trials_of_long_waveform(box_mask):
    region = Region.from_mask(box_mask(-0.1, 0.1, 100, 600))
    assert region.compute_area(2048) == pytest.approx(0.2 * 500, rel=0.1)
    assert region.compute_area(2048, min_duration_s=2) == pytest.approx(2 * 500, rel=0.1)


def test_estimate_excess_subtracts_faint_cluster_only_on_model(box_mask):
    wavelet = np.exp(-((TIMES / 0.02) ** 2)) * np.cos(2 * np.pi * 200 * TIMES)
    wavelet /= np.linalg.norm(wavelet)
    residual, region = Segment(6 * wavelet, RATE, -6), Region.from_mask(box_mask(-0.3, 0.3))
    assert estimate_excess(residual, np.zeros(len(TIMES)), region) is None
    assert 2 < estimate_excess(residual, 50 * wavelet, region) @ wavelet < 6
    assert estimate_excess(residual, 50 * wavelet, Region.from_mask(box_mask(0.5, 1))) is None
