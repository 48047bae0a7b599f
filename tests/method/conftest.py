from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import fft

from gwtk.core import Segment
from gwtk.dsp.whitening import NoiseAsd
from gwtk.method.conditioning.nonstationarity.psd_drift import Whitener
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.simulation.noise import NoiseCurve

RATE = 1024


@pytest.fixture(scope="session")
def make_detector():
    """Return a factory of detector data with a known PSD, scaled by `response`. Without a seed, there is no noise."""

    def create_detector(name="H1", seed=None, injection=0, response=lambda frequencies: 1):
        frequencies = fft.rfftfreq(4 * RATE, 1 / RATE)
        amplitude = NoiseCurve(lines=()).compute_colouring_gain(4 * RATE, RATE) * response(frequencies)
        samples = np.zeros(16 * RATE) if seed is None else np.random.default_rng(seed).standard_normal(16 * RATE)
        noise_asd = NoiseAsd(frequencies, amplitude, amplitude, RATE)
        whitened = SimpleNamespace(
            whitener=Whitener(noise_asd),
            tapers_s=(1, 1),
            detector=name,
            segment=Segment(samples, RATE, -8),
            noise_asd=noise_asd,
            valid_interval=(-7, 7),
        )
        detector = DetectorData.from_whitened(whitened, 512)
        return replace(detector, spectrum=(detector.spectrum + injection).astype(np.complex64))

    return create_detector
