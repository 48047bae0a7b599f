"""Decides which components of a reconstruction belong to the trigger's glitch, from their times and frequencies.

`components` is always an array of whitened waveforms with the shape (components, samples), the loudest first.
"""

from itertools import pairwise

import numpy as np
from scipy import fft, ndimage, signal, special

from gwtk.config.method_options import ScanOptions
from gwtk.config.tuning import LOCALIZATION, RESIDUAL
from gwtk.core import Array, Box, Plane, Segment
from gwtk.dsp.tiles import QTiles
from gwtk.method.localization.bounding_box import measure_interval

_GAUSSIAN_ENERGY_IQR = np.sqrt(2) * special.ndtri(3 / 4)
"""Interquartile range of the energy of a Gaussian envelope with unit sigma."""


def is_at_trigger(components: Array, segment: Segment, is_significant: bool) -> bool:
    """Return whether a reconstruction is of a transient at the trigger, and not of noise or of a neighbour.

    Real noise is non-stationary. So unless the trigger `is_significant` by another test, the loudest component must
    have a confident SNR and be centred on the trigger.
    """
    if not components.any():
        return False
    start, end = measure_interval(segment.with_samples(components.sum(axis=0)))
    if is_significant:
        return start < RESIDUAL.max_timing_error_s and end > -RESIDUAL.max_timing_error_s
    is_centred = abs(np.average(segment.times, weights=components[0] ** 2)) < RESIDUAL.max_timing_error_s
    is_confident = np.linalg.norm(components[0]) > RESIDUAL.confident_snr
    return bool(is_centred and start < RESIDUAL.association_s and end > -RESIDUAL.association_s and is_confident)


def drop_triggered_neighbours(components: Array, subtracted: Array, tiles: QTiles, options: ScanOptions) -> Array:
    """Drop the components of glitches that a minimum of the power separates from this one, and that have a trigger.

    `subtracted` is the estimate of the earlier passes, and `tiles` are of the data before its subtraction.
    """
    segment, waveform = tiles.segment, (subtracted + components.sum(axis=0)).astype(float)
    sigma_samples = LOCALIZATION.arch_timescale_s * segment.sample_rate
    power = fft.irfft(ndimage.fourier_gaussian(fft.rfft(waveform**2), sigma_samples, len(waveform)), len(waveform))
    minima = signal.find_peaks(-np.log(np.maximum(power, 1e-6)), prominence=np.log(LOCALIZATION.trough_power_ratio))[0]
    boundaries = [segment.start, *(segment.start + minima / segment.sample_rate), np.inf]
    has_other_trigger = []
    for start, end in pairwise(boundaries):
        tile = tiles.find_loudest(start, end)
        has_other_trigger.append(not start <= 0 < end and abs(tile.time_s) > options.window and tile.snr >= options.snr)
    times = [_measure_centroid(component, segment)[0] for component in components]
    return np.asarray(components[~np.array(has_other_trigger)[np.searchsorted(boundaries, times, "right") - 1]])


def drop_faint_pulses(
    components: Array, segment: Segment, glitch: Array, mask: Plane, min_snr: float, *, is_arch: bool
) -> Array:
    """Drop the short broadband components below `min_snr` beside a long `glitch`, because they could be mergers.

    The joint fit has already tested louder ones against the signal models.
    """
    if not is_arch and _measure_centroid(glitch, segment)[1] < LOCALIZATION.arch_timescale_s:
        return components
    is_dropped = []
    for component in components:
        time_s, sigma_s, frequency_hz = _measure_centroid(component, segment)
        is_in_merger_band = LOCALIZATION.min_merger_hz < frequency_hz < LOCALIZATION.min_whistle_hz
        is_pulse = is_in_merger_band and sigma_s < LOCALIZATION.max_broadband_sigma_s
        # The saliency mask of an arch often includes a sharper transient nearby, so it is no evidence.
        is_outside_mask = is_arch or mask.at(np.array(frequency_hz), np.array(time_s)) < 1 / 2
        is_dropped.append(
            is_pulse
            and is_outside_mask
            and QTiles(segment.with_samples(component), band_limiting_waveform=component).find_loudest().snr < min_snr
        )
    return np.asarray(components[~np.array(is_dropped, bool)])


def select_in_box(components: Array, segment: Segment, box: Box) -> Array:
    """Return the components that have enough of their energy in `box`. They are not cropped, as that would ring."""
    frequencies = fft.rfftfreq(len(segment.samples), 1 / segment.sample_rate)
    is_in_band = (frequencies >= box.f_low) & (frequencies <= box.f_high)
    cropped = fft.irfft(fft.rfft(components) * is_in_band, components.shape[1])[:, segment.span(box.t_start, box.t_end)]
    min_energies = LOCALIZATION.min_box_energy_fraction * np.vecdot(components, components)
    return np.asarray(components[np.vecdot(cropped, cropped) > min_energies])


def _measure_centroid(waveform: Array, segment: Segment) -> tuple[float, float, float]:
    """Return the median time, the sigma of a Gaussian envelope with the same quartiles, and the median frequency."""
    lower, median, upper = segment.start + _find_quantiles(waveform**2, [0.25, 0.5, 0.75]) / segment.sample_rate
    frequency_hz = _find_quantiles(np.abs(fft.rfft(waveform)) ** 2, [0.5])[0] * segment.sample_rate / len(waveform)
    return median, (upper - lower) / _GAUSSIAN_ENERGY_IQR, frequency_hz


def _find_quantiles(energies: Array, fractions: list[float]) -> Array:
    """Return the indices at which the cumulative energy reaches these fractions of the total."""
    cumulative = np.cumsum(energies, dtype=float)
    return np.asarray(np.searchsorted(cumulative, np.array(fractions) * cumulative[-1]))
