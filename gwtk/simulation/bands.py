"""Band-limited glitches: tones and noise bursts. Each generator returns a strain spectrum of arbitrary scale."""

import numpy as np
from scipy import fft

from gwtk.core import Array
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.simulation.waveform_grid import WaveformGrid, sample_log_uniform, sample_phase, sample_smooth_curve

_MIN_WHITENING_GAIN = 1e-7
"""Below the gain of the whitening filter at 9 Hz, where the noise ASD is highest."""


def _generate_wave_packet(
    rng: np.random.Generator, grid: WaveformGrid, frequency_hz: float, sigma_s: float, phase_noise_rad: float = 0
) -> Array:
    """Generate a sinusoid with an asymmetric Gaussian envelope of width `sigma_s`.

    The phase drifts by about `phase_noise_rad` on that time scale.
    """
    t = grid.times
    asymmetric_sigma_s = sigma_s * np.exp(np.sign(t) * rng.normal(0, 0.25))
    phase = (
        2 * np.pi * frequency_hz * t + sample_phase(rng) + phase_noise_rad * sample_smooth_curve(rng, t, 6 * sigma_s)
    )
    return grid.normalize_snr(fft.rfft(np.exp(-((t / asymmetric_sigma_s) ** 2) / 2) * np.cos(phase)))


def generate_low_frequency_burst(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate a wave packet of a few cycles at 10.5 to 21 Hz, the lower edge of the sensitive band."""
    frequency_hz = 10.5 * 2 ** rng.random() ** 1.7
    spectrum = _generate_wave_packet(rng, grid, frequency_hz, rng.uniform(0.8, 3.5) / frequency_hz, rng.uniform(0, 0.6))
    return grid.unwhiten_spectrum(spectrum, _MIN_WHITENING_GAIN)


def generate_low_frequency_lines(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate a suspension resonance that lasts for seconds, at 10.2 to 12.5 Hz or less often up to 19 Hz."""
    frequency_hz = rng.uniform(10.2, 12.5) if rng.random() < 0.75 else rng.uniform(12.5, 19)
    spectrum = _generate_wave_packet(rng, grid, frequency_hz, sample_log_uniform(rng, 0.4, 1.1), rng.uniform(0, 1))
    return grid.unwhiten_spectrum(spectrum, _MIN_WHITENING_GAIN)


def generate_power_line(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    return _generate_wave_packet(
        rng, grid, rng.normal(60.5, 1.3), sample_log_uniform(rng, 0.05, 0.22), rng.uniform(0, 0.5)
    )


def generate_ripples(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    return _generate_wave_packet(
        rng, grid, rng.uniform(1400, 1540), sample_log_uniform(rng, 0.008, 0.04), rng.uniform(0, 1)
    )


def generate_violin_mode(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate suspension fibre resonances: up to three closely spaced tones at a harmonic of about 510 Hz."""
    frequency_hz = rng.choice([1, 2, 3], p=[0.1, 0.2, 0.7]) * rng.uniform(497, 517)
    sigma_s = sample_log_uniform(rng, 0.008, 0.15)
    tones = [
        _generate_wave_packet(rng, grid, frequency_hz * rng.normal(1, 0.008), sigma_s)
        for _ in range(rng.integers(1, 4))
    ]
    return np.sum(tones, axis=0)


def generate_scratchy(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate noise at 60 to 250 Hz that lasts for seconds and is modulated into 10 to 30 bursts per second."""
    t, f = grid.times, np.maximum(grid.frequencies, 1)
    burst_train = np.cos(np.pi * rng.uniform(10, 30) * (t + 0.03 * sample_smooth_curve(rng, t, 0.7))) ** (
        2 * rng.integers(1, 5)
    )
    envelope = np.exp(
        rng.uniform(0.2, 0.6) * sample_smooth_curve(rng, t, 0.8) - (t / sample_log_uniform(rng, 0.4, 1.8)) ** 2
    )
    bandpass_gain = np.exp(-((np.log(f / sample_log_uniform(rng, 85, 220)) / rng.uniform(0.3, 0.7)) ** 2))
    return np.asarray(fft.rfft(rng.standard_normal(len(t)) * burst_train * envelope) * bandpass_gain)


def generate_unclassified_transient(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate a transient of no other class: a tone, a slow or descending track, or a noise burst, or a series."""
    t, f, nyquist_hz = grid.times, grid.frequencies, grid.frequencies[-1]
    morphology = rng.choice(["tone", "track", "noise"])
    frequency_hz = sample_log_uniform(rng, 25 if morphology == "noise" else 70, min(1800, 0.85 * nyquist_hz))
    duration_s = sample_log_uniform(rng, max(0.02, 9 / frequency_hz) if morphology == "tone" else 0.25, 3)
    scaled_time = t / duration_s
    envelope = [
        np.exp(-8 * scaled_time**2),
        compute_cosine_ramp(np.abs(scaled_time), 0.5, 0.49),
        np.exp(-5 * np.abs(scaled_time)) * (rng.choice([-1, 1]) * scaled_time > 0),
    ][rng.integers(3)]
    if morphology == "noise":
        bandpass_gain = np.exp(-((np.log(np.maximum(f, 1) / frequency_hz) / sample_log_uniform(rng, 0.15, 1.5)) ** 2))
        waveform = fft.irfft(fft.rfft(rng.standard_normal(len(t))) * bandpass_gain)
    else:
        relative_drift = rng.uniform(-1.5, 1.5) * np.clip(scaled_time, -0.6, 0.6) + rng.uniform(
            0, 0.2
        ) * sample_smooth_curve(rng, t, duration_s)
        track_hz = np.clip(frequency_hz * (1 + relative_drift * (morphology == "track")), 45, 0.95 * nyquist_hz)
        phase = fft.ifftshift(np.cumsum(fft.fftshift(track_hz))) * np.pi / nyquist_hz
        harmonics = [n for n in range(1, rng.choice([2, 2, 2, 3, 6])) if n * track_hz.max() < nyquist_hz]
        waveform = sum(sample_log_uniform(rng, 0.4, 1) * np.cos(n * phase + sample_phase(rng)) for n in harmonics)
    spectrum: Array = fft.rfft(envelope * waveform)
    if duration_s < 0.4 and rng.random() < 0.25:
        interval_s = duration_s * rng.uniform(1.5, 3)
        spectrum = spectrum * sum(np.exp(-2j * np.pi * f * n * interval_s) for n in range(rng.integers(2, 5)))
    return grid.unwhiten_spectrum(spectrum * compute_cosine_ramp(f, 15, 20))
