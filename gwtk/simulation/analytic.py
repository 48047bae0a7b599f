"""Analytic waveforms outside the classifier's classes, with the parameter ranges of DeepExtractor's benchmark."""

from collections.abc import Callable

import numpy as np
from scipy import signal

from gwtk.core import Array

DURATION_RANGE_S = (0.125, 2.0)
FREQUENCY_RANGE_HZ = (20.0, 1700.0)
"""The upper limit is reduced at low sample rates."""

WaveformGenerator = Callable[[np.random.Generator, Array, Callable[[], float]], Array]
"""Takes a random number generator, the sample times in seconds from zero, and a function that samples a frequency."""


def _generate_sweep(rng: np.random.Generator, t: Array, sample_frequency: Callable[[], float]) -> Array:
    return np.asarray(signal.chirp(t, sample_frequency(), t[-1], sample_frequency(), phi=rng.uniform(0, 360)))


def _generate_sine(rng: np.random.Generator, t: Array, sample_frequency: Callable[[], float]) -> Array:
    return np.sin(2 * np.pi * (sample_frequency() * t + rng.random()))


def _generate_sine_gaussian(rng: np.random.Generator, t: Array, sample_frequency: Callable[[], float]) -> Array:
    sigma_s = t[-1] * rng.uniform(1 / 200, 1 / 4)
    return np.asarray(_generate_sine(rng, t, sample_frequency) * np.exp(-(((t - t[-1] / 2) / sigma_s) ** 2) / 2))


def _generate_gaussian_pulse(rng: np.random.Generator, t: Array, sample_frequency: Callable[[], float]) -> Array:
    return np.asarray(signal.gausspulse(t - t[-1] / 2, sample_frequency(), rng.uniform(0.1, 1), rng.uniform(-10, -1)))


def _generate_ringdown(rng: np.random.Generator, t: Array, sample_frequency: Callable[[], float]) -> Array:
    frequency_hz, elapsed_s = sample_frequency(), t - t[-1] * rng.uniform(0.25, 0.75)
    decay_time_s = max(rng.uniform(5, 150) / (np.sqrt(2) * np.pi * frequency_hz), 0.01)
    waveform: Array = (
        _generate_sine(rng, elapsed_s, lambda: frequency_hz)
        * np.exp(-np.abs(elapsed_s) / decay_time_s)
        * (elapsed_s >= 0)
    )
    return waveform[:: rng.choice([1, -1])]


WAVEFORM_GENERATORS: dict[str, WaveformGenerator] = {
    "Sweep": _generate_sweep,
    "Sine": _generate_sine,
    "Sine_Gaussian": _generate_sine_gaussian,
    "Gaussian_Pulse": _generate_gaussian_pulse,
    "Ringdown": _generate_ringdown,
}


def generate_waveform(name: str, rng: np.random.Generator, sample_rate: float, sample_count: int) -> Array:
    """Generate a whitened waveform of unit norm, centred in `sample_count` samples."""
    t = np.arange(round(rng.uniform(*DURATION_RANGE_S) * sample_rate)) / sample_rate
    waveform = WAVEFORM_GENERATORS[name](
        rng, t, lambda: rng.uniform(FREQUENCY_RANGE_HZ[0], min(FREQUENCY_RANGE_HZ[1], 0.42 * sample_rate))
    )
    left_padding = (sample_count - len(t)) // 2
    return np.pad(waveform / np.linalg.norm(waveform), (left_padding, sample_count - len(t) - left_padding))
