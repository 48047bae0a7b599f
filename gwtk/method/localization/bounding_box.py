"""The bounding box of a transient: on a saliency map, in excess power, or of a whitened waveform.

Times are seconds from the trigger.
"""

import numpy as np
from scipy import fft, ndimage

from gwtk.config.method_options import BoxOptions
from gwtk.config.tuning import LOCALIZATION, RESIDUAL
from gwtk.core import Array, Box, Plane, Segment


def find_salient_box(saliency: Plane, options: BoxOptions, interval: tuple[float, float] | None = None) -> Box:
    """Return the box of the dominant region of a saliency map. `interval` fixes its times."""
    start, end = interval or find_salient_interval(saliency, options)
    is_inside = (saliency.times >= start) & (saliency.times <= end)
    profile = (saliency.values[:, is_inside] if is_inside.any() else saliency.values).max(axis=1)
    first, last = find_dominant_run(profile, options.floor)
    frequencies, half_row = saliency.frequencies, np.sqrt(saliency.frequencies[1] / saliency.frequencies[0])
    return Box(start, end, float(frequencies[first] / half_row), float(frequencies[last] * half_row))


def find_salient_interval(saliency: Plane, options: BoxOptions) -> tuple[float, float]:
    """Return the times of the dominant region of a saliency map, to the outer edges of its pixels."""
    times = saliency.times
    first, last = find_dominant_run(saliency.values.max(axis=0), options.floor, np.abs(times) < options.anchor)
    half_column_s = (times[1] - times[0]) / 2
    return float(times[first] - half_column_s), float(times[last] + half_column_s)


def find_excess_interval(scalogram: Plane, options: BoxOptions) -> tuple[float, float]:
    """Return the times of the excess power at the trigger or, if there is none, of the strongest excess."""
    smoothed = ndimage.gaussian_filter(scalogram.values, LOCALIZATION.excess_blur_pixels)
    excess = np.maximum(smoothed - LOCALIZATION.excess_power, 0)
    if not excess.any():
        return -options.anchor, options.anchor
    profile = excess.max(axis=0)
    labels, _ = ndimage.label(profile)
    is_at_trigger = (np.abs(scalogram.times) < options.anchor) & (labels > 0)
    selected = labels[is_at_trigger] if is_at_trigger.any() else labels[excess.sum(axis=0).argmax()]
    times = scalogram.times[np.isin(labels, selected)]
    return float(times[0]), float(times[-1])


def find_dominant_run(profile: Array, floor: float, is_preferred: Array | None = None) -> tuple[int, int]:
    """Return the first and the last index of the run above the profile's mean that has the highest peak.

    Runs that overlap `is_preferred` take precedence. A broad glitch has a mean below the median, and then the result
    spans all values above `floor` times the maximum.
    """
    is_above_mean = profile > profile.mean()
    if profile.mean() < np.median(profile) or not is_above_mean.any():
        indices = np.flatnonzero(profile >= floor * profile.max())
    else:
        labels, _ = ndimage.label(is_above_mean)
        if is_preferred is not None and (is_above_mean & is_preferred).any():
            is_above_mean &= np.isin(labels, labels[is_preferred])
        indices = np.flatnonzero(labels == labels[np.argmax(profile * is_above_mean)])
    return int(indices[0]), int(indices[-1])


def measure_interval(waveform: Segment) -> tuple[float, float]:
    """Return the times outside which a whitened waveform has negligible energy."""
    first, last = _trim_tails(waveform.samples**2)
    return waveform.start + first / waveform.sample_rate, waveform.start + last / waveform.sample_rate


def measure_band(waveform: Segment) -> tuple[float, float]:
    """Return the frequencies in Hz outside which a whitened waveform has negligible energy."""
    sample_count = len(waveform.samples)
    first, last = _trim_tails(np.abs(fft.rfft(waveform.samples)) ** 2 * 2 / sample_count)
    bin_hz = waveform.sample_rate / sample_count
    return max(first - 0.5, 0.5) * bin_hz, (last + 0.5) * bin_hz


def measure_box(waveform: Segment) -> Box:
    return Box(*measure_interval(waveform), *measure_band(waveform))


def _trim_tails(energies: Array) -> tuple[int, int]:
    """Return the indices beyond each of which the energy is negligible, both in absolute terms and as a fraction."""
    cumulative = np.cumsum(energies, dtype=float)
    tail = min(RESIDUAL.tail_energy_fraction * cumulative[-1], RESIDUAL.min_visible_energy)
    return int(np.searchsorted(cumulative, tail)), int(np.searchsorted(cumulative, cumulative[-1] - tail))
