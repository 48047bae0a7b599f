"""Parametric detector noise ASDs, and the filters that colour white noise with them."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from gwtk.core import Array

_DEFAULT_LINES = (
    (16.3, 30),
    (35.9, 60),
    (60.0, 15),
    (120.0, 4),
    (180.0, 4),
    (331.9, 20),
    (505.0, 300),
    (1005.0, 100),
)
"""Calibration, mains and violin lines: frequency in Hz, and amplitude relative to the broadband ASD."""
_LINE_WIDTH_HZ = 0.25
"""Half-width of a line at 1/e of its amplitude: one bin of a 4 s periodogram."""


@dataclass(frozen=True)
class NoiseCurve:
    """A model of the Advanced LIGO amplitude spectral density (ASD). The defaults approximate O3."""

    asd_floor: float = 3.8e-24
    """ASD in the most sensitive band, in strain/sqrt(Hz)."""
    seismic_corner_hz: float = 35.0
    """Frequency below which seismic and control noise increase steeply."""
    seismic_exponent: float = 7.0
    thermal_corner_hz: float = 70.0
    """Frequency below which thermal noise dominates."""
    shot_noise_corner_hz: float = 450.0
    """Frequency above which shot noise increases."""
    lines: tuple[tuple[float, float], ...] = _DEFAULT_LINES

    @classmethod
    def from_rng(cls, rng: np.random.Generator) -> NoiseCurve:
        """Sample a noise curve within the range of both LIGO detectors from O1 to O3."""
        lines = tuple(
            (line_hz, relative_amplitude * rng.lognormal(0, 0.7))
            for line_hz, relative_amplitude in _DEFAULT_LINES
            if rng.random() < 0.6
        )
        return cls(
            seismic_corner_hz=rng.uniform(29, 42),
            seismic_exponent=rng.uniform(5.5, 8),
            thermal_corner_hz=rng.uniform(55, 105),
            shot_noise_corner_hz=rng.uniform(330, 600),
            lines=lines,
        )

    def compute_asd(self, frequencies: Array) -> Array:
        """Return the ASD in strain/sqrt(Hz). It is constant below 8 Hz, where public strain is high-pass filtered."""
        f = np.maximum(frequencies, 8.0)
        relative_psd = (
            1
            + (self.seismic_corner_hz / f) ** (2 * self.seismic_exponent)
            + (self.thermal_corner_hz / f) ** 4
            + (f / self.shot_noise_corner_hz) ** 2
        )
        asd: Array = self.asd_floor * np.sqrt(relative_psd)
        for line_hz, relative_amplitude in self.lines:
            line_bins = slice(*np.searchsorted(frequencies, [line_hz - 2, line_hz + 2]))
            asd[line_bins] *= 1 + relative_amplitude * np.exp(
                -(((frequencies[line_bins] - line_hz) / _LINE_WIDTH_HZ) ** 2)
            )
        return asd

    def compute_colouring_gain(self, sample_count: int, sample_rate: float) -> Array:
        """Return the gain, per rfft bin, that converts unit-variance white noise to noise with this ASD."""
        return np.asarray(self.compute_asd(fft.rfftfreq(sample_count, 1 / sample_rate)) * np.sqrt(sample_rate / 2))

    def colour_samples(self, whitened: Array, sample_rate: float) -> Array:
        return np.asarray(
            fft.irfft(fft.rfft(whitened) * self.compute_colouring_gain(len(whitened), sample_rate), len(whitened))
        )
