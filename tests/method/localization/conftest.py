import numpy as np
import pytest

from gwtk.core import Segment

RATE = 1024
TIMES = np.arange(-4, 4, 1 / RATE)


@pytest.fixture(scope="session")
def zero_segment():
    """Return 8 s of zeros, centred on the trigger."""
    return Segment(np.zeros(len(TIMES)), RATE, TIMES[0])


@pytest.fixture(scope="session")
def make_sine_gaussian():
    """Return a function that generates a whitened sine-Gaussian at the times of `zero_segment`."""

    def generate_samples(time_s, frequency_hz, sigma_s, snr):
        envelope = np.exp(-(((TIMES - time_s) / sigma_s) ** 2) / 2)
        samples = envelope * np.cos(2 * np.pi * frequency_hz * (TIMES - time_s))
        return snr * samples / np.linalg.norm(samples)

    return generate_samples
