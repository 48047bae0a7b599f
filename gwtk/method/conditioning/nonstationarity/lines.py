"""Finds spectral lines that wander out of the notches of the median PSD.

A line is a ridge of constant power that lasts longer than any glitch. A scattering arch decays within seconds.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from gwtk.config.tuning import NONSTATIONARITY, PSD
from gwtk.core import Array
from gwtk.dsp import stft
from gwtk.dsp.tiles import F_MIN_HZ
from gwtk.dsp.whitening import HANN_MAIN_LOBE_BINS
from gwtk.method.conditioning.nonstationarity.spectrogram import HOP_S, Spectrogram, count_windows

_LINE_BINS = HANN_MAIN_LOBE_BINS - 2
"""Bins between the nulls of the window's main lobe, which contain a line's power."""


def has_line_candidates(power: Array) -> bool:
    """Return whether some frequency of a whitened spectrogram is often loud. It is a fast necessary condition."""
    is_loud = power > PSD.outlier_power
    is_near_loud = is_loud[:, :-2] | is_loud[:, 1:-1] | is_loud[:, 2:]
    return bool(is_near_loud.mean(axis=0).max() > NONSTATIONARITY.min_line_time_fraction)


def find_wandering_lines(
    notched: Spectrogram, levels: Array, unnotched: Spectrogram
) -> Iterator[tuple[int, int, float, float]]:
    """Yield each line's range of windows, and its minimum and maximum frequency in Hz.

    `notched` is the whitened data, with the noise `levels`. `unnotched` is whitened by a PSD without lines.
    """
    power, min_fraction = (
        notched.power / levels * notched.is_glitch_free[:, None],
        NONSTATIONARITY.min_line_time_fraction,
    )
    line_power, leaked_power = (
        _LINE_BINS * ndimage.uniform_filter1d(values, _LINE_BINS, axis=1) for values in (unnotched.power, power)
    )
    peak_power = ndimage.maximum_filter1d(line_power, 2 * _LINE_BINS + 1, axis=1)
    threshold = _LINE_BINS + PSD.outlier_power  # each bin adds unit noise power
    is_ridge = (line_power == peak_power) & (line_power > threshold) & (unnotched.frequencies > F_MIN_HZ - _LINE_BINS)
    rows, bins = np.nonzero(is_ridge)
    window_count = count_windows(PSD.periodogram_s)
    nearby_rows = np.clip(rows[:, None] + np.arange(window_count) - window_count // 2, 0, len(power) - 1)
    is_ridge[rows, bins] = _is_comparable(line_power[rows, bins], np.median(peak_power[nearby_rows, bins[:, None]], 1))

    labels, _ = ndimage.label(ndimage.maximum_filter(is_ridge, _LINE_BINS), np.ones((3, 3)))
    for label, region in enumerate(ndimage.find_objects(labels), 1):
        if (region[0].stop - region[0].start) * HOP_S < NONSTATIONARITY.min_persistent_s:
            continue
        is_line = is_ridge[region] & (labels[region] == label)
        median_power = np.median(line_power[region][is_line])
        is_line &= _is_comparable(line_power[region], median_power)
        # The number of lines is constant, whereas the number of peaks of scattered light varies between windows.
        constant_duration_s = np.bincount(is_line.sum(axis=1))[1:].max(initial=0) * HOP_S
        leaked = leaked_power[region][is_line]
        if constant_duration_s < NONSTATIONARITY.min_persistent_s or (leaked > threshold).mean() < min_fraction:
            continue
        low_hz, high_hz = unnotched.frequencies[region[1]][is_line.any(axis=0)][[0, -1]].tolist()
        # The leaked power must be the line's, and not that of an adjacent glitch.
        is_outside_notch = (leaked > median_power / PSD.line_power_ratio).mean() > min_fraction
        if is_outside_notch or _exceeds_notch(notched, unnotched, low_hz, high_hz):
            yield region[0].start, region[0].stop, low_hz, high_hz


def _is_comparable(power: Array, reference: Array | float) -> Array:
    return np.asarray(np.abs(np.log(power / reference)) < np.log(PSD.line_power_ratio))


def _exceeds_notch(notched: Spectrogram, unnotched: Spectrogram, low_hz: float, high_hz: float) -> bool:
    """Return whether the line's peak, at the PSD's resolution, is often loud in the whitened data."""
    size, margin_hz = 2 * round(PSD.periodogram_s * notched.sample_rate / 2), 1 / PSD.spectrogram_window_s
    hop = size // stft.OVERLAP_FACTOR
    band = slice(round((low_hz - margin_hz) * PSD.periodogram_s), round((high_hz + margin_hz) * PSD.periodogram_s))
    leaked_power, line_power = (
        np.abs(stft.compute_stft(item.whitened.values, size, hop)[:, band]) ** 2 for item in (notched, unnotched)
    )
    peak_power = line_power.max(axis=1)
    is_line = _is_comparable(peak_power, np.median(peak_power))
    centre_indices = notched.whitened.offset + size // 2 + hop * np.arange(len(line_power))
    is_line &= np.interp(centre_indices, notched.centre_indices, notched.is_glitch_free) > 0.5
    is_peak = line_power > peak_power[:, None] / PSD.line_power_ratio**2
    is_loud = (leaked_power * is_peak).max(axis=1) > PSD.line_power_ratio * PSD.outlier_power
    return bool((is_line & is_loud).mean() > NONSTATIONARITY.min_line_time_fraction)
