"""Synthetic machine audio for the tests."""

import numpy as np
import soundfile
from scipy import signal


def generate_hum(seed, duration_s=1.0, sample_rate=8000):
    """Return low-pass noise plus a sinusoid near 100 Hz, at a random level."""
    rng, times = np.random.default_rng(seed), np.arange(round(duration_s * sample_rate)) / sample_rate
    noise = signal.resample(signal.lfilter([1], [1, -0.9], rng.standard_normal(round(duration_s * 8000))), len(times))
    return 0.01 * rng.uniform(0.7, 1.4) * (noise + 3 * np.sin(2 * np.pi * rng.uniform(98, 102) * times))


def generate_fault_tone(samples, sample_rate=8000):
    """Return a 2 kHz sinusoid with the length of `samples`."""
    return 0.008 * np.sin(2 * np.pi * 2000 * np.arange(len(samples)) / sample_rate)


def write_clip(path, samples, sample_rate=8000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, sample_rate)
