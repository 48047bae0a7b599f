"""A Gaussian model of a glitch estimate's error, diagonal in the constant-Q frame in which the glitch is sparsest.

Each uncertain coefficient, or atom, has two variances in units of the noise's. The prior variance is that of the glitch
before the data is seen. Where it is large, the fit has absorbed the data, so a likelihood must give that data little
weight. The posterior variance is the error that remains after the fit, and is what draws are made from.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import fft, ndimage

from gwtk.config.tuning import UNCERTAINTY
from gwtk.core import Array
from gwtk.dsp.constant_q_frame import ConstantQFrame, get_constant_q_frame
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.dsp.whitening import HIGHPASS_HZ
from gwtk.io.strain.streams import SampleBlock

_ARRAY_KEYS = {
    "log_frequency_step": "error_step",
    "sample_count": "error_size",
    "sample_rate": "error_sample_rate",
    "start_gps": "error_start",
    "offset": "error_offset",
    "atom_indices": "error_atoms",
    "prior_variance": "error_freedom",
    "posterior_variance": "error_variance",
    "signal_modes": "error_modes",
    "asd_table": "error_floor",
}
"""The key of each field in a trigger's ``.npz`` file."""


@dataclass(frozen=True)
class GlitchUncertainty:
    log_frequency_step: float
    """The frame's band spacing, in ln Hz."""
    sample_count: int
    sample_rate: float
    start_gps: float
    offset: int
    """These four describe the whitened segment that the frame spans. `offset` is its first index in the stream."""
    atom_indices: Array
    """Of the uncertain coefficients in the frame."""
    prior_variance: Array
    posterior_variance: Array
    signal_modes: Array
    """Shape (modes, atoms): correlated errors of one sigma, along which the glitch is degenerate with a signal."""
    asd_table: Array
    """A row of frequencies in Hz, and a row of the ASD without its lines. It converts whitened errors to strain."""

    def to_arrays(self) -> dict[str, Array]:
        return {key: np.asarray(getattr(self, name)) for name, key in _ARRAY_KEYS.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> GlitchUncertainty | None:
        """Return the uncertainty in a trigger's arrays, or None if they have none."""
        fields = {name: arrays[key] for name, key in _ARRAY_KEYS.items() if key in arrays}
        return (
            cls(**{name: array if array.ndim else array.item() for name, array in fields.items()}) if fields else None
        )

    @cached_property
    def frame(self) -> ConstantQFrame:
        return get_segment_frame(self.sample_count, self.sample_rate, self.log_frequency_step)

    def interpolate_asd(self, frequencies: Array) -> Array:
        log_asd = np.interp(np.log(np.maximum(frequencies, 1)), *np.log(self.asd_table))
        return np.exp(log_asd) * compute_cosine_ramp(frequencies, *HIGHPASS_HZ)

    def draw_error(self, rng: np.random.Generator) -> SampleBlock:
        """Return one realization of the error, in strain."""
        coefficients = np.zeros(len(self.frame.band_indices), complex)
        noise = rng.standard_normal((len(self.atom_indices), 2)) @ np.array([1, 1j]) / np.sqrt(2)
        correlated = rng.standard_normal(len(self.signal_modes)) @ self.signal_modes
        coefficients[self.atom_indices] = np.sqrt(self.posterior_variance) * noise + correlated
        spectrum = self.frame.synthesize_spectrum(coefficients) * self._unwhitening_gain
        return SampleBlock(self.offset, fft.irfft(spectrum, self.sample_count, norm="ortho"))

    def compute_whitened_sigma(self, gps_times: Array) -> Array:
        """Return the standard deviation of the whitened error at each time, averaged over the atoms' phase."""
        atom_variance = self.posterior_variance + np.sum(np.abs(self.signal_modes) ** 2, axis=0)
        variance, adjacent = np.zeros(len(gps_times)), UNCERTAINTY.adjacent_atom_fraction
        for _, band_slice, values in self.group_by_band(atom_variance):
            bandwidth_fraction = 2 * self.frame.noise_power[band_slice].sum() / self.sample_count
            smoothed = ndimage.convolve1d(values, [adjacent, 1 - 2 * adjacent, adjacent], mode="wrap")
            variance += bandwidth_fraction * np.interp(
                gps_times - self.start_gps, self.frame.times[band_slice], smoothed
            )
        return np.sqrt(variance)

    def group_by_band(self, atom_values: Array) -> list[tuple[int, slice, Array]]:
        """Return each uncertain band's index, its slice of the frame, and `atom_values` on that slice, zero-filled."""
        values, slices = np.zeros(len(self.frame.band_indices)), self.frame.band_slices
        values[self.atom_indices] = atom_values
        bands = np.unique(self.frame.band_indices[self.atom_indices]).tolist()
        return [(band, slices[band], values[slices[band]]) for band in bands]

    @cached_property
    def _unwhitening_gain(self) -> Array:
        frequencies = fft.rfftfreq(self.sample_count, 1 / self.sample_rate)
        return np.asarray(self.interpolate_asd(frequencies) * np.sqrt(self.sample_rate / 2))


def get_segment_frame(sample_count: int, sample_rate: float, log_frequency_step: float) -> ConstantQFrame:
    return get_constant_q_frame(sample_count // 2 + 1, sample_count / sample_rate, log_frequency_step)
