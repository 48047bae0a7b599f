"""Multi-resolution spectrograms, which locate excess power in a residual."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import fft

from gwtk.core import Array, Plane, Segment
from gwtk.dsp.stft import OVERLAP_FACTOR, compute_stft

_MIN_WINDOW_S, _MAX_WINDOW_S = 0.004, 2.0
HANN_SIGMA_FRACTION = 0.19
"""The standard deviation of the Gaussian that approximates a Hann window, as a fraction of the window's length."""


def compute_window_sizes(sample_rate: float) -> list[int]:
    """Return the window lengths in samples: the powers of two from about `_MIN_WINDOW_S` to `_MAX_WINDOW_S`."""
    min_exponent, max_exponent = (round(np.log2(window_s * sample_rate)) for window_s in (_MIN_WINDOW_S, _MAX_WINDOW_S))
    return [1 << exponent for exponent in range(max(min_exponent, 3), max_exponent + 1)]


@dataclass(frozen=True)
class StftGrid:
    """Hann windows of one size whose centres cover a span of a segment. Unit-variance white noise has unit power."""

    segment: Segment
    window_size: int
    start_index: int
    """The index in the segment of the first window's first sample."""
    window_count: int

    @classmethod
    def from_span(cls, segment: Segment, window_size: int, span: slice) -> StftGrid:
        hop = window_size // OVERLAP_FACTOR
        start_index = max(0, (span.start - window_size // 2) // hop * hop)
        max_start_index = min(len(segment.samples) - window_size, span.stop - window_size // 2 + hop)
        return cls(segment, window_size, start_index, max(0, (max_start_index - start_index) // hop + 1))

    def compute_stft(self, x: Array) -> Array:
        """Return the complex STFT, with shape (windows, bins), of samples `x` on the segment's time grid."""
        hop = self.window_size // OVERLAP_FACTOR
        samples = x[self.start_index : self.start_index + (self.window_count - 1) * hop + self.window_size].astype(
            np.float32
        )
        return compute_stft(samples, self.window_size, hop)

    def to_power_plane(self, spectra: Array) -> Plane:
        """Convert a result of `compute_stft` to a spectrogram, with the window centres as its times."""
        centre_indices = (
            self.start_index
            + self.window_size // 2
            + np.arange(self.window_count) * (self.window_size // OVERLAP_FACTOR)
        )
        sample_rate = self.segment.sample_rate
        return Plane(
            (np.abs(spectra) ** 2).T,
            fft.rfftfreq(self.window_size, 1 / sample_rate),
            self.segment.start + centre_indices / sample_rate,
        )


@dataclass(frozen=True)
class Pixel:
    snr_squared: float
    time_s: float
    frequency_hz: float
    window_s: float

    def overlaps(self, other: Pixel) -> bool:
        """Return whether the pixels are within half the longer window in time and two coarse bins in frequency."""
        shorter_s, longer_s = sorted([self.window_s, other.window_s])
        return (
            abs(self.time_s - other.time_s) < longer_s / 2
            and abs(self.frequency_hz - other.frequency_hz) < 2 / shorter_s
        )


def find_loud_pixels(
    segment: Segment,
    time_range: tuple[float, float],
    min_snr_squared: float,
    is_in_region: Callable[[Array, Array], Array] | None = None,
) -> list[Pixel]:
    """Return up to four of the loudest pixels above `min_snr_squared` per window size, in order of decreasing SNR.

    The search covers `time_range`, in seconds from the trigger. If it is given, ``is_in_region(frequencies, times)``
    returns which pixels are eligible.
    """
    pixels = []
    for window_size in compute_window_sizes(segment.sample_rate):
        grid = StftGrid.from_span(segment, window_size, segment.span(*time_range))
        plane = grid.to_power_plane(grid.compute_stft(segment.samples))
        columns, rows = np.nonzero(min_snr_squared / 2 < plane.values[1:-1].T)
        snr_squared, times, frequencies = (
            2 * plane.values[rows + 1, columns],
            plane.times[columns],
            plane.frequencies[rows + 1],
        )
        half_hop_s = window_size / OVERLAP_FACTOR / segment.sample_rate / 2
        is_in_range = (times >= time_range[0] - half_hop_s) & (times <= time_range[1] + half_hop_s)
        selected_indices = np.flatnonzero(
            is_in_range & is_in_region(frequencies, times) if is_in_region else is_in_range
        )
        pixels += [
            Pixel(float(snr_squared[i]), float(times[i]), float(frequencies[i]), window_size / segment.sample_rate)
            for i in selected_indices[np.argsort(snr_squared[selected_indices])[-4:]]
        ]
    return sorted(pixels, key=lambda pixel: -pixel.snr_squared)
