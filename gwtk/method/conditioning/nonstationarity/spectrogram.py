"""The spectrogram of whitened data in which non-stationarity is measured."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from gwtk.config.tuning import DETECTION, NONSTATIONARITY, PSD
from gwtk.core import Array
from gwtk.dsp import stft
from gwtk.io.strain.streams import SampleBlock
from gwtk.method.conditioning.nonstationarity.disturbance import TIME_UNCERTAINTY_S

HOP_S = PSD.spectrogram_window_s / 2
SUBWINDOW_COUNT = round(PSD.spectrogram_window_s / DETECTION.time_resolution_s)
"""Ratio of the window's length to that of the windows of `Spectrogram.fine_power`."""


def compute_window_size(sample_rate: float) -> int:
    """Return the window's length in samples. It is a multiple of twice `SUBWINDOW_COUNT`."""
    multiple = 2 * SUBWINDOW_COUNT
    return multiple * int(fft.next_fast_len(round(PSD.spectrogram_window_s * sample_rate / multiple), real=True))


def count_windows(duration_s: float) -> int:
    """Return the odd number of hops that is closest to `duration_s`."""
    return round(duration_s / HOP_S) | 1


def compute_running_median(values: Array, duration_s: float) -> Array:
    """Apply a median filter of `duration_s` to a series with one value per window."""
    return np.asarray(ndimage.median_filter(values, count_windows(duration_s), mode="mirror"))


@dataclass(frozen=True)
class Spectrogram:
    whitened: SampleBlock
    sample_rate: float
    margin_s: float
    """Duration at each end that the whitening filter corrupts, and that is omitted."""

    @cached_property
    def power(self) -> Array:
        """Shape (windows, bins), in units of the noise's mean."""
        return self._compute_power(compute_window_size(self.sample_rate))

    @cached_property
    def fine_power(self) -> Array:
        """Shape (windows, `SUBWINDOW_COUNT`, bins): the middle of each window at a finer time resolution."""
        power = self._compute_power(compute_window_size(self.sample_rate) // SUBWINDOW_COUNT)[SUBWINDOW_COUNT // 2 :]
        return power[: SUBWINDOW_COUNT * len(self.power)].reshape(len(self.power), SUBWINDOW_COUNT, -1)

    @cached_property
    def is_glitch_free(self) -> Array:
        """For each window, whether it has no short, loud glitch and no ringing of one. At least one is true."""
        log_power = np.log(self.power[:, self.frequencies > NONSTATIONARITY.max_scattering_hz].mean(axis=1) + 1e-6)
        excess = log_power - compute_running_median(log_power, NONSTATIONARITY.min_persistent_s)
        ringing_excess = np.log(NONSTATIONARITY.ringing_power_ratio)
        # A drift of the noise level exceeds the longer median too, but hardly the shorter one.
        short_excess = log_power - compute_running_median(log_power, NONSTATIONARITY.max_glitch_s)
        is_transient = short_excess > np.minimum(excess, ringing_excess) / 2
        ringing_window_count = count_windows(PSD.periodogram_s + TIME_UNCERTAINTY_S)
        has_glitch = ndimage.maximum_filter1d(is_transient & (excess > ringing_excess), ringing_window_count)
        has_glitch |= is_transient & (excess > np.log(NONSTATIONARITY.min_level_power_ratio))
        return np.asarray(~has_glitch | has_glitch.all())

    @cached_property
    def centre_indices(self) -> Array:
        """The index in the stream of each window's centre."""
        start = self.whitened.offset + round(self.margin_s * self.sample_rate)
        return start + compute_window_size(self.sample_rate) // 2 * np.arange(1, len(self.power) + 1)

    @cached_property
    def frequencies(self) -> Array:
        return np.asarray(fft.rfftfreq(compute_window_size(self.sample_rate), 1 / self.sample_rate))

    def to_sample_range(self, start: int, end: int) -> tuple[int, int]:
        """Convert a range of windows to indices in the stream. The first and the last window include the margins."""
        start_index = self.whitened.offset if start == 0 else int(self.centre_indices[start])
        return start_index, self.whitened.end if end == len(self.centre_indices) else int(self.centre_indices[end])

    def _compute_power(self, window_size: int) -> Array:
        margin = round(self.margin_s * self.sample_rate)
        samples = self.whitened.values[margin:-margin].astype(np.float32)
        spectra = stft.compute_stft(samples, window_size, window_size // 2)
        return np.asarray(spectra.real**2 + spectra.imag**2)
