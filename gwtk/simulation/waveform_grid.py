"""The time and frequency grid of simulated waveforms, and random sampling functions for their generators."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from gwtk.core import Array
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.simulation.noise import NoiseCurve

WAVEFORM_DURATION_S = 8.0
"""Duration of a simulated waveform. Its peak is at the centre."""


@dataclass(frozen=True)
class WaveformGrid:
    times: Array
    """In seconds, in FFT order: zero first, and the negative times in the second half."""
    frequencies: Array
    whitening_gain: Array
    """Gain of the whitening filter at `frequencies`, with arbitrary normalization."""

    @classmethod
    def from_noise_curve(cls, sample_rate: float, noise_curve: NoiseCurve) -> WaveformGrid:
        sample_count = 2 * round(WAVEFORM_DURATION_S * sample_rate / 2)
        frequencies = fft.rfftfreq(sample_count, 1 / sample_rate)
        whitening_gain = (
            compute_cosine_ramp(frequencies, 8, 12) * noise_curve.asd_floor / noise_curve.compute_asd(frequencies)
        )
        return cls(fft.fftfreq(sample_count, sample_rate / sample_count), frequencies, whitening_gain)

    @property
    def sample_rate(self) -> float:
        return float(2 * self.frequencies[-1])

    def to_whitened_waveform(self, spectrum: Array) -> Array:
        """Convert a strain spectrum to a whitened time series of unit norm, with time zero at the centre."""
        return _normalize_vector(fft.fftshift(fft.irfft(_normalize_vector(spectrum * self.whitening_gain))))

    def normalize_snr(self, spectrum: Array) -> Array:
        """Scale a strain spectrum to unit norm after whitening, so that all results have the same SNR."""
        return np.asarray(spectrum / np.linalg.norm(spectrum * self.whitening_gain))

    def apply_delay(self, spectrum: Array, delay_s: float) -> Array:
        return spectrum * np.exp(-2j * np.pi * self.frequencies * delay_s)

    def unwhiten_spectrum(self, spectrum: Array, min_gain: float = 1e-4) -> Array:
        """Convert a whitened spectrum to strain, with the whitening gain clipped below at `min_gain`."""
        return spectrum / np.maximum(self.whitening_gain, min_gain)


def _normalize_vector(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_phase(rng: np.random.Generator) -> float:
    return rng.uniform(0, 2 * np.pi)


def sample_smooth_curve(rng: np.random.Generator, times: Array, period_s: float) -> Array:
    """Sample a smooth random function of `times` with unit variance and a time scale of about `period_s`."""
    sinusoids = [np.cos(2 * np.pi * rng.uniform(0.3, 1.2) * times / period_s + sample_phase(rng)) for _ in range(3)]
    return np.asarray(np.sum(sinusoids, axis=0) / np.sqrt(1.5))
