"""The noise level as a function of time and frequency, and the time-varying gain that corrects its drift.

A level is a median power. A glitch hardly changes it, because a glitch is either short or narrow in frequency.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import ndimage

from gwtk.config.tuning import NONSTATIONARITY, PSD, RESIDUAL
from gwtk.core import Array
from gwtk.dsp import stft
from gwtk.dsp.tiles import F_MIN_HZ, MAX_FREQUENCY_FRACTION
from gwtk.dsp.whitening import HANN_MAIN_LOBE_BINS
from gwtk.io.strain.streams import SampleBlock, find_true_runs
from gwtk.method.conditioning.nonstationarity.disturbance import TIME_UNCERTAINTY_S
from gwtk.method.conditioning.nonstationarity.spectrogram import (
    SUBWINDOW_COUNT,
    Spectrogram,
    compute_running_median,
    compute_window_size,
    count_windows,
)


@dataclass(frozen=True)
class DriftCorrection:
    spectrogram: Spectrogram
    levels: Array
    """Shape (windows, bins): the noise power relative to the PSD. It is infinite where the data is to be zeroed."""

    def get_levels(self, sample_index: int) -> Array:
        """Return the level of each bin at a sample of the stream."""
        levels: Array = self.levels[np.abs(self.spectrogram.centre_indices - sample_index).argmin()]
        return np.where(np.isinf(levels), 1, levels)

    def normalize_at(self, sample_index: int) -> DriftCorrection:
        """Return the correction relative to the noise at a sample of the stream."""
        return replace(self, levels=self.levels / self.get_levels(sample_index))

    def remove_drift(self, whitened: SampleBlock) -> Array:
        return self._apply_gain(whitened, -0.5)

    def restore_drift(self, corrected: SampleBlock) -> Array:
        return self._apply_gain(corrected, 0.5)

    def _apply_gain(self, block: SampleBlock, exponent: float) -> Array:
        """Multiply the block's STFT by `levels` raised to `exponent`."""
        size = compute_window_size(self.spectrogram.sample_rate)
        hop = size // stft.OVERLAP_FACTOR
        spectra = stft.compute_stft(np.pad(block.values, (size, size + hop)), size, hop)
        centre_indices = block.offset - size // 2 + hop * np.arange(len(spectra))
        rows = np.rint(np.interp(centre_indices, self.spectrogram.centre_indices, np.arange(len(self.levels))))
        gains = np.where(np.isinf(self.levels), 0, self.levels**exponent)
        return stft.compute_inverse_stft(spectra * gains[rows.astype(int)])[size : size + len(block.values)]


def estimate_noise_levels(spectrogram: Spectrogram) -> Array:
    """Return the noise power relative to the PSD, broadcastable to (windows, bins). Insignificant changes are 1."""
    tuning, f_max_hz = NONSTATIONARITY, MAX_FREQUENCY_FRACTION * spectrogram.sample_rate
    scattering_hz, band_ratio = tuning.max_scattering_hz, tuning.band_frequency_ratio
    edges_hz = np.geomspace(scattering_hz, f_max_hz, round(np.log(f_max_hz / scattering_hz) / np.log(band_ratio)) + 1)
    bands, is_used = list(pairwise([F_MIN_HZ, *edges_hz])), spectrogram.is_glitch_free
    # All levels from here to the last line are logarithms.
    measured = np.log([_compute_median_power(spectrogram, band)[is_used] + 1e-6 for band in bands])
    upper_levels = np.array([compute_running_median(row, tuning.max_glitch_s) for row in measured[1:]])
    bandwidths_hz = np.diff(edges_hz)[:, None]
    # The median over bands detects a smaller change than any one band. Bands that a filter has emptied are excluded.
    has_noise = upper_levels.max(axis=1) > np.log(RESIDUAL.deficit_power)
    broadband_level = np.median(upper_levels[has_noise] if has_noise.any() else upper_levels, axis=0)
    broadband_level = _zero_insignificant(broadband_level, float(len(upper_levels) * bandwidths_hz.min()))
    upper_levels = np.where(upper_levels > 0, _zero_insignificant(upper_levels, bandwidths_hz), -np.inf)
    # The lowest band follows the others, unless its excess lasts longer than any scattering arch.
    low_level = compute_running_median(measured[0], tuning.max_glitch_s / 2)
    low_level = _zero_insignificant(low_level, scattering_hz - F_MIN_HZ)
    is_persistent = ndimage.grey_opening(low_level, count_windows(tuning.min_persistent_s), mode="constant") > 0
    is_persistent = ndimage.maximum_filter1d(is_persistent, count_windows(2 * tuning.max_glitch_s))
    band_levels = np.maximum([np.where(is_persistent, low_level, -np.inf), *upper_levels], broadband_level)
    centres = spectrogram.centre_indices
    band_levels = np.array([np.interp(centres, centres[is_used], row) for row in band_levels])
    band_levels = ndimage.maximum_filter1d(band_levels, count_windows(TIME_UNCERTAINTY_S), axis=1)
    if not band_levels.any():
        return np.ones((len(spectrogram.power), 1))
    bin_levels = np.full(spectrogram.power.shape, -np.inf)
    overlap_ratio = np.sqrt(band_ratio)  # a raised level extends to the centres of the adjacent bands
    for (low_hz, high_hz), row in zip(bands, band_levels, strict=True):
        is_in_band = (spectrogram.frequencies > low_hz / overlap_ratio) | (low_hz == F_MIN_HZ)
        is_in_band &= (spectrogram.frequencies < high_hz * overlap_ratio) | (high_hz == f_max_hz)
        bin_levels[:, is_in_band] = np.maximum(bin_levels[:, is_in_band], row[:, None])
    return np.asarray(np.exp(ndimage.uniform_filter1d(bin_levels, HANN_MAIN_LOBE_BINS, axis=1)))


def find_level_changes(levels: Array) -> Iterator[tuple[int, int, Array]]:
    """Yield the range of windows of each change of the noise level, and for each bin whether it is affected."""
    is_changed = np.abs(np.log(levels)) > np.log(NONSTATIONARITY.min_level_power_ratio)
    for start, end in find_true_runs(is_changed.any(axis=1)):
        yield start, end, is_changed[start:end].any(axis=0)


def find_filter_transients(spectrogram: Spectrogram, is_stop_band: Array) -> Iterator[tuple[int, int]]:
    """Yield the ranges of windows, at either end of the data, in which a user's filter rings in its stop band."""
    threshold = PSD.outlier_power + np.log(max(int(is_stop_band.sum()), 1))  # with the trials factor of the bins
    is_loud = (spectrogram.power[:, is_stop_band] > threshold).any(axis=1)
    for start, end in find_true_runs(ndimage.maximum_filter1d(is_loud, count_windows(TIME_UNCERTAINTY_S))):
        if start == 0 or end == len(spectrogram.power):
            yield start, end


def _zero_insignificant(log_levels: Array, bandwidth_hz: Array | float) -> Array:
    """Set to zero the logarithms of levels that are consistent with stationary noise in a band of `bandwidth_hz`."""
    # There is one independent value per second and hertz. For exponential values, the median's relative error is
    # 1 / ln 2 times the mean's.
    standard_error = 1 / np.log(2) / np.sqrt(bandwidth_hz * NONSTATIONARITY.max_glitch_s)
    threshold = np.maximum(
        NONSTATIONARITY.level_threshold_sigmas * standard_error, np.log(NONSTATIONARITY.min_level_power_ratio)
    )
    return np.where(np.abs(log_levels) > threshold, log_levels, 0)


def _compute_median_power(spectrogram: Spectrogram, band_hz: tuple[float, float]) -> Array:
    """Return each window's median power in a band, at the resolution at which that band's glitches are sparse.

    Scattering arches are sparse in long windows, and the whistles above them in short ones.
    """
    start, end = np.searchsorted(spectrogram.frequencies, band_hz)
    if band_hz[0] < NONSTATIONARITY.max_scattering_hz:
        sorted_power = np.sort(spectrogram.power[:, start:end])
    else:
        pixels = spectrogram.fine_power[:, :, start // SUBWINDOW_COUNT : end // SUBWINDOW_COUNT]
        sorted_power = np.sort(pixels.reshape(len(spectrogram.power), -1))
    middle = (sorted_power.shape[1] - 1) // 2
    medians: Array = (sorted_power[:, middle] + sorted_power[:, -middle - 1]) / 2
    return medians / float(np.log(2))  # the median of an exponential distribution with unit mean
