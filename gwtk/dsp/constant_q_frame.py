"""A constant-Q tight frame: cosine windows in log frequency, each sampled in time at the rate that its band requires.

The band centres are fixed in Hz, so frames with the same `log_frequency_step` have the same bands for data of any
duration and sample rate.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from gwtk.core import Array

FIRST_BAND_CENTRE_HZ = 8.0
"""The frame is tight at and above this frequency."""


@dataclass(frozen=True)
class BandGroup:
    """Bands with the same number of coefficients, which are transformed in one batched FFT."""

    bin_indices: Array
    """Indices into the spectrum, with shape (bands, coefficients)."""
    windows: Array
    coefficient_slice: slice


class ConstantQFrame:
    def __init__(self, bin_count: int, duration_s: float, log_frequency_step: float) -> None:
        """Build the frame for spectra of `bin_count` bins from 0 Hz, with a bin spacing of 1 / `duration_s`.

        Adjacent band centres are `log_frequency_step` apart in ln Hz.
        """
        self.bin_count, self.duration_s = bin_count, duration_s
        band_positions = (
            np.log(np.maximum(np.arange(bin_count) / duration_s, 1e-9) / FIRST_BAND_CENTRE_HZ) / log_frequency_step
        )
        bands_by_size = defaultdict(list)
        for band in range(int(band_positions[-1]) + 2):
            start_bin, stop_bin = np.searchsorted(band_positions, [band - 1, band + 1], "right").tolist()
            if start_bin < stop_bin:
                bands_by_size[_round_up_fft_size(stop_bin - start_bin)].append((band, start_bin, stop_bin))
        self.groups: list[BandGroup] = []
        self.band_slices: dict[int, slice] = {}
        """The position of each band in the coefficient vector, by band index."""
        band_indices, times, noise_powers = [], [], []
        for fft_size, group_bands in bands_by_size.items():
            group_band_indices, start_bins, stop_bins = np.array(group_bands).T[:, :, None]
            bin_indices = np.minimum(start_bins + np.arange(fft_size), bin_count - 1)
            windows = np.cos(np.pi / 2 * (band_positions[bin_indices] - group_band_indices)) * (
                np.arange(fft_size) < stop_bins - start_bins
            )
            offset = self.groups[-1].coefficient_slice.stop if self.groups else 0
            self.groups.append(
                BandGroup(bin_indices, windows.astype(np.float32), slice(offset, offset + bin_indices.size))
            )
            self.band_slices |= {
                band_range[0]: slice(offset + index * fft_size, offset + (index + 1) * fft_size)
                for index, band_range in enumerate(group_bands)
            }
            band_indices.append(np.repeat(group_band_indices, fft_size))
            times.append(np.tile(np.arange(fft_size) * duration_s / fft_size, len(group_bands)))
            noise_powers.append(np.repeat(np.mean(windows**2, axis=1), fft_size))
        self.band_indices: Array = np.concatenate(band_indices)
        self.times: Array = np.concatenate(times)
        """The time of each coefficient, in seconds from the first sample."""
        self.noise_power: Array = np.concatenate(noise_powers) + 1e-12
        """The expected power of each coefficient if every bin has unit power. The sum is `bin_count`."""

    def compute_coefficients(self, spectrum: Array) -> Array:
        """Apply the analysis operator to `spectrum`, and return the complex coefficient vector."""
        group_coefficients = [
            fft.ifft(spectrum[group.bin_indices] * group.windows, norm="ortho").ravel() for group in self.groups
        ]
        return np.concatenate(group_coefficients)

    def synthesize_spectrum(self, coefficients: Array) -> Array:
        """Apply the adjoint of `compute_coefficients`, which is also its inverse from `FIRST_BAND_CENTRE_HZ` up."""
        spectrum = np.zeros(self.bin_count + max(group.bin_indices.shape[1] for group in self.groups), complex)
        for group in self.groups:
            band_coefficients = coefficients[group.coefficient_slice].reshape(group.bin_indices.shape)
            for band in np.flatnonzero(band_coefficients.any(axis=1)):
                start_bin, window = group.bin_indices[band, 0], group.windows[band]
                spectrum[start_bin : start_bin + len(window)] += fft.fft(band_coefficients[band], norm="ortho") * window
        return spectrum[: self.bin_count]


get_constant_q_frame = lru_cache(maxsize=24)(ConstantQFrame)


def _round_up_fft_size(count: int) -> int:
    """Round `count` up to 2^k or 3 * 2^k. Few distinct FFT sizes result in few band groups."""
    power_of_two = 1 << (count - 1).bit_length()
    return 3 * power_of_two // 4 if 4 * count <= 3 * power_of_two and power_of_two >= 4 else power_of_two
