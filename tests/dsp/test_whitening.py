import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from gwtk.dsp.whitening import NoiseAsd
from gwtk.simulation.noise import NoiseCurve

SAMPLE_RATE = 2048


def generate_strain(duration_s=32):
    return NoiseCurve().colour_samples(np.random.default_rng(1).standard_normal(duration_s * SAMPLE_RATE), SAMPLE_RATE)


@pytest.mark.parametrize("duration_s", [8, 64])
def test_whiten_returns_flat_spectrum_with_unit_variance(duration_s):
    x = generate_strain(duration_s)
    frequencies, power = signal.welch(
        NoiseAsd.from_samples(x, SAMPLE_RATE).whiten(x, taper_s=1)[2 * SAMPLE_RATE : -2 * SAMPLE_RATE], SAMPLE_RATE
    )
    assert np.mean(power[frequencies > 20]) * SAMPLE_RATE / 2 == pytest.approx(1, abs=0.1)
    assert np.log(power[2:-1]).std() < 0.3


@settings(max_examples=10)
@given(st.integers(-150, 150))
def test_whiten_is_invariant_to_input_scale(exponent):
    x = generate_strain(8)
    scaled = x * 10.0**exponent
    assert np.allclose(
        NoiseAsd.from_samples(scaled, SAMPLE_RATE).whiten(scaled, taper_s=1),
        NoiseAsd.from_samples(x, SAMPLE_RATE).whiten(x, taper_s=1),
        atol=1e-6,
    )


@settings(max_examples=10)
@given(st.floats(200, 300))
def test_unwhiten_inverts_whiten(frequency):
    noise_asd = NoiseAsd.from_samples(generate_strain(), SAMPLE_RATE)
    # The series is 32 s long because the notches at the spectral lines have long impulse responses.
    burst = signal.gausspulse(np.arange(-16, 16, 1 / SAMPLE_RATE), frequency, 0.3)
    assert np.abs(noise_asd.unwhiten(noise_asd.whiten(burst, taper_s=1)) - burst).max() < 1e-4


def test_peak_to_median_ratio_distinguishes_coloured_from_white_noise(rng):
    white = rng.standard_normal(12 * SAMPLE_RATE) + 3 * np.sin(np.arange(12 * SAMPLE_RATE))
    assert NoiseAsd.from_samples(white, SAMPLE_RATE, is_white=True).compute_peak_to_median_ratio() < 1.5
    assert NoiseAsd.from_samples(generate_strain(), SAMPLE_RATE, is_white=True).compute_peak_to_median_ratio() > 20


def test_stop_band_does_not_bias_passband_power(rng):
    spectrum = np.fft.rfft(rng.standard_normal(64 * 1024))
    frequencies = np.fft.rfftfreq(64 * 1024, 1 / 1024)
    x = np.fft.irfft(spectrum * (frequencies < 330))
    whitened = np.fft.rfft(NoiseAsd.from_samples(x, 1024).whiten(x, taper_s=1), norm="ortho")
    assert np.mean(np.abs(whitened[(frequencies > 30) & (frequencies < 300)]) ** 2) == pytest.approx(1, abs=0.08)


def test_whiten_to_edges_matches_whitening_of_longer_data(rng):
    rate, times = 1024, np.arange(64 * 1024) / 1024
    samples = np.fft.irfft(
        np.fft.rfft(rng.standard_normal(len(times))) * NoiseCurve().compute_colouring_gain(len(times), rate)
    )
    noise_asd, excerpt = NoiseAsd.from_samples(samples, rate), slice(20 * rate, 32 * rate)
    expected = noise_asd.whiten(samples, taper_s=1)[excerpt]
    for edges in ((True, False), (False, True), (True, True)):
        errors = noise_asd.whiten_to_edges(samples[excerpt], edges) - expected
        for is_edge, edge_errors in zip(edges, (errors[: rate // 2], errors[-rate // 2 :]), strict=True):
            assert edge_errors.std() < 0.3 if is_edge else edge_errors.std() > 0.8
