"""Grid search for the sinusoidal motion of the surface that causes scattered-light arches.

The phase of each harmonic is proportional to the scatterer's position, so resampling the data uniformly in position
turns every harmonic into a spectral line. The search maximizes the sum of the squared power in that spectrum.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import fft

from gwtk.core import Array
from gwtk.plugins.reconstructors.adaptive.low_band import LowBand
from gwtk.plugins.reconstructors.adaptive.tuning import TUNING


@dataclass(frozen=True)
class ScattererMotion:
    """Half a period of the motion, which produces one arch."""

    peak_time_s: float
    """The time at which the scatterer's speed, and therefore the arch's frequency, is highest."""
    duration_s: float
    peak_frequency_hz: float
    """The frequency of the loudest harmonic at `peak_time_s`."""


def find_scatterer_motion(data: LowBand, time_s: float, frequency_hz: float) -> ScattererMotion:
    """Return the motion that best explains an arch with power near `time_s` and `frequency_hz`."""
    f_min = frequency_hz / TUNING.max_gap_frequency_ratio
    f_max = min(frequency_hz * TUNING.max_gap_frequency_ratio, data.sample_rate)
    frequencies = np.linspace(0, data.sample_rate, len(data.spectrum), endpoint=False)
    in_band = replace(data, spectrum=data.spectrum * ((frequencies >= f_min) & (frequencies < f_max)))
    samples = in_band.apply_adjoint_response(TUNING.arch_oversampling_factor).astype(np.complex64)
    oversampled_rate, rate = TUNING.arch_oversampling_factor * data.sample_rate, int(np.ceil(f_max))
    peak_times_s = time_s + TUNING.min_arch_duration_s * np.linspace(-1, 1, TUNING.arch_grid_point_count)
    peak_indices = np.rint((peak_times_s - data.segment.start) * oversampled_rate).astype(int)
    durations_s = np.geomspace(TUNING.min_arch_duration_s, 2 * TUNING.half_window_s, TUNING.arch_grid_point_count)
    candidates = []
    for duration_s in durations_s.tolist():
        delays_s, window = _build_resampling_grid(duration_s, rate)
        indices = peak_indices[:, None] + np.rint(delays_s * oversampled_rate).astype(int)
        spectra = fft.fft(samples.take(indices, mode="clip") * window, size := fft.next_fast_len(len(window)))
        power = spectra.real**2 + spectra.imag**2
        concentration = np.einsum("ij,ij->i", power, power) * (len(window) / size)
        row = int(concentration.argmax())
        peak_frequency_hz = max(float(power[row].argmax()) * rate / size, f_min)
        candidates.append((concentration[row], ScattererMotion(peak_times_s[row], duration_s, peak_frequency_hz)))
    return max(candidates, key=lambda candidate: candidate[0])[1]


@cache
def _build_resampling_grid(duration_s: float, sample_rate: int) -> tuple[Array, Array]:
    """Return the times from the peak at which the position is uniformly spaced, and a unit-norm Hann window."""
    angular_frequency = np.pi / duration_s
    positions = np.arange(-1, 1, angular_frequency / sample_rate)
    window = np.cos(np.pi / 2 * positions) ** 2
    return np.arcsin(positions) / angular_frequency, (window / np.linalg.norm(window)).astype(np.float32)
