"""Masks that need no classifier: around significant excess power at a trigger, or in a subtraction's residual."""

import numpy as np

from gwtk.config.tuning import LOCALIZATION, PSD, RESIDUAL
from gwtk.core import Array, Box, Plane, Segment
from gwtk.dsp.spectrograms import HANN_SIGMA_FRACTION, find_loud_pixels
from gwtk.dsp.tiles import F_MIN_HZ, MAX_FREQUENCY_FRACTION, QTiles, Tile, compute_noise_snr_threshold
from gwtk.method.localization.bounding_box import measure_band, measure_interval


def compute_broadband_threshold(segment: Segment, duration_s: float) -> float:
    """Return the SNR that a tile of Gaussian noise exceeds in `duration_s` with `PSD.false_alarm_probability`."""
    bandwidth_hz = MAX_FREQUENCY_FRACTION * segment.sample_rate - F_MIN_HZ
    return float(compute_noise_snr_threshold(duration_s * bandwidth_hz, PSD.false_alarm_probability))


def find_trigger_masks(tiles: QTiles) -> list[Plane]:
    """Return a mask of the most significant excess power at the trigger, or an empty list if there is none.

    Spectrogram pixels are searched too, because they match long, narrow tones better than Q tiles do.
    """
    window = -RESIDUAL.association_s, RESIDUAL.association_s
    threshold_snr = compute_broadband_threshold(tiles.segment, 2 * RESIDUAL.association_s)
    tile = tiles.find_loudest(*window)
    if pixels := find_loud_pixels(tiles.segment, window, max(threshold_snr, tile.snr) ** 2):
        return [create_ellipse_mask(pixels[0].time_s, pixels[0].frequency_hz, HANN_SIGMA_FRACTION * pixels[0].window_s)]
    return [create_tile_mask(tile)] if tile.snr > threshold_snr else []


def find_residual_masks(tiles: QTiles, glitch: Segment, false_alarm_probability: float) -> list[Plane]:
    """Return masks of the residual's significant `tiles` that adjoin the subtracted `glitch` or lie at the trigger.

    Gaussian noise yields a mask with at most the `false_alarm_probability`.
    """
    (start, end), (low_hz, high_hz) = measure_interval(glitch), measure_band(glitch)
    margin_s, ratio = RESIDUAL.association_s, RESIDUAL.association_frequency_ratio
    start, end, low_hz, high_hz = start - margin_s, end + margin_s, low_hz / ratio, high_hz * ratio
    if high_hz > LOCALIZATION.min_whistle_hz and _is_track(glitch.samples):
        high_hz = np.inf  # a whistle's arms reappear far above its minimum frequency
    bandwidth_hz = min(high_hz, MAX_FREQUENCY_FRACTION * glitch.sample_rate) - max(low_hz, F_MIN_HZ)
    area = max(end - start, 2 * RESIDUAL.half_window_s) * bandwidth_hz
    threshold_snr, peaks = compute_noise_snr_threshold(area, false_alarm_probability), []
    if (tile := tiles.find_loudest(start, end, (low_hz, high_hz))).snr > threshold_snr:
        # If its reconstruction is empty, the loudest tiles before and after it are tried.
        earlier = tiles.find_loudest(start, tile.time_s - margin_s, (low_hz, high_hz))
        later = tiles.find_loudest(tile.time_s + margin_s, end, (low_hz, high_hz))
        peaks += [peak for peak in (tile, earlier, later) if peak.snr > threshold_snr]
    # A tile this close to the trigger is in its cluster, so it gets no separate trigger.
    if (tile := tiles.find_loudest(-RESIDUAL.half_window_s, RESIDUAL.half_window_s)).snr > RESIDUAL.confident_snr:
        peaks.append(tile)
    return [create_tile_mask(peak) for peak in dict.fromkeys(peaks)]


def create_box_mask(box: Box) -> Plane:
    size = LOCALIZATION.mask_grid_pixels
    frequencies, times = np.geomspace(box.f_low, box.f_high, size), np.linspace(box.t_start, box.t_end, size)
    return Plane(np.ones((size, size), np.float32), frequencies, times)


def create_tile_mask(tile: Tile) -> Plane:
    return create_ellipse_mask(tile.time_s, tile.frequency_hz, tile.sigma_s)


def create_ellipse_mask(time_s: float, frequency_hz: float, sigma_s: float) -> Plane:
    """Return the ellipse that contains a sine-Gaussian whose envelope has the standard deviation `sigma_s`."""
    axis, sigma_count = np.linspace(-1, 1, LOCALIZATION.mask_grid_pixels), LOCALIZATION.support_sigmas
    log_half_bandwidth = min(sigma_count / (2 * np.pi * sigma_s * frequency_hz), LOCALIZATION.max_log_half_bandwidth)
    values = (np.hypot(axis[:, None], axis) <= 1).astype(np.float32)
    return Plane(values, frequency_hz * np.exp(log_half_bandwidth * axis), time_s + sigma_count * sigma_s * axis)


def _is_track(waveform: Array) -> bool:
    """Return whether a waveform's energy is spread over many cycles."""
    energy = waveform.astype(float) ** 2
    cycles_per_sample = np.arcsin(min(np.linalg.norm(np.diff(waveform)) / (2 * np.sqrt(energy.sum())), 1)) / np.pi
    return bool(energy.sum() ** 2 * cycles_per_sample > LOCALIZATION.min_track_cycles * (energy @ energy))
