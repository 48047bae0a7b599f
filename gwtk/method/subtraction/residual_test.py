"""Tests the residual of a subtraction for excess power, for over-subtraction, and for new artefacts.

Times are seconds from the trigger. A tile's power is half its SNR², and has a mean of 1 in Gaussian noise.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import special

from gwtk.config.tuning import DETECTION, LOCALIZATION, PSD, RESIDUAL
from gwtk.core import Segment
from gwtk.dsp.tiles import F_MIN_HZ, Q_VALUES, QTiles, Tile
from gwtk.method.localization.bounding_box import measure_interval
from gwtk.method.localization.excess_masks import compute_broadband_threshold

_TILE_HALF_SUPPORT_S = LOCALIZATION.support_sigmas * Tile(0, 0, F_MIN_HZ, max(Q_VALUES)).sigma_s
"""Distance in time up to which the longest tile responds to a glitch."""


@dataclass(frozen=True)
class ResidualTest:
    tiles: QTiles
    """Of the residual: the cleaned data minus any signals."""
    interval: tuple[float, float]
    """The times that were tested."""
    loudest_tile: Tile
    p_value: float
    """The probability that the surrounding noise has a tile as loud in an interval as long."""
    mean_power: float | None = None
    """Of the residual in the subtracted glitch's tiles."""
    has_deficit: bool = False
    """Whether `mean_power` is so low that noise must have been subtracted."""

    @property
    def has_excess(self) -> bool:
        return self.p_value < RESIDUAL.significance_probability

    @property
    def status(self) -> Literal["clean", "leftover", "hole"]:
        """The column ``verdict``."""
        return "leftover" if self.has_excess else "hole" if self.has_deficit else "clean"


def evaluate_residual(
    tiles: QTiles, valid_interval: tuple[float, float], glitch: Segment | None = None
) -> ResidualTest:
    """Test a residual's `tiles` around the trigger, and wherever the subtracted `glitch` has power."""
    start, end = measure_interval(glitch) if glitch else (0, 0)
    start = max(min(start, -RESIDUAL.half_window_s), valid_interval[0])
    end = min(max(end, RESIDUAL.half_window_s), valid_interval[1])
    loudest = tiles.find_loudest(start, end)
    p_value = _compute_gumbel_p_value(loudest.snr, tiles, (start, end), valid_interval)
    if glitch is None:
        return ResidualTest(tiles, (start, end), loudest, p_value)
    nearby_tiles, half_excerpt_s = tiles, RESIDUAL.half_excerpt_s
    if max(-start, end) + _TILE_HALF_SUPPORT_S <= half_excerpt_s:  # an excerpt suffices, and is faster
        glitch = glitch.part(-half_excerpt_s, half_excerpt_s)
        nearby_tiles = QTiles(
            tiles.segment.part(-half_excerpt_s, half_excerpt_s), band_limiting_waveform=glitch.samples
        )
    deficit = _measure_power_deficit(nearby_tiles, QTiles(glitch, band_limiting_waveform=glitch.samples))
    return ResidualTest(tiles, (start, end), loudest, p_value, *deficit)


def is_degraded(before: QTiles, after: QTiles, valid_interval: tuple[float, float]) -> bool:
    """Return whether a subtraction adds energy to the data, or creates a loud tile where there was none."""
    old_samples, new_samples = before.segment.samples, after.segment.samples
    if new_samples @ new_samples >= old_samples @ old_samples:
        return True
    bin_edges = np.arange(*valid_interval, RESIDUAL.association_s)
    # The artefacts around a very loud glitch are tolerated, because they are far weaker than the glitch.
    artefact_snr = RESIDUAL.max_artefact_snr_fraction * float(np.linalg.norm(old_samples - new_samples))
    threshold_snr = max(compute_broadband_threshold(after.segment, valid_interval[1] - valid_interval[0]), artefact_snr)
    max_snrs = np.maximum(before.compute_max_snrs(bin_edges) + RESIDUAL.max_snr_increase, threshold_snr)
    return bool((after.compute_max_snrs(bin_edges) > max_snrs).any())


def _compute_gumbel_p_value(
    snr: float, tiles: QTiles, interval: tuple[float, float], valid_interval: tuple[float, float]
) -> float:
    """Return the probability that noise like that outside `interval` exceeds `snr` within it.

    The maximum power in a time bin has a Gumbel distribution, which extrapolates to p-values that so few bins cannot
    measure. Its location is estimated from the median, which other glitches nearby hardly affect.
    """
    (start, end), bin_s, scale = interval, DETECTION.time_resolution_s, RESIDUAL.gumbel_scale_power
    bin_edges = np.arange(*valid_interval, bin_s)
    max_powers = tiles.compute_max_snrs(bin_edges) ** 2 / 2
    is_off_source = (bin_edges[1:] <= start) | (bin_edges[:-1] >= end)
    has_background = is_off_source.sum() * bin_s >= 2 * RESIDUAL.half_window_s
    location = np.median(max_powers[is_off_source] if has_background else max_powers) + scale * np.log(np.log(2))
    expected_count = (end - start) / bin_s * np.exp(min((location - snr**2 / 2) / scale, -np.log(1e-20)))
    return float(-np.expm1(-expected_count))


def _measure_power_deficit(residual: QTiles, glitch: QTiles) -> tuple[float | None, bool]:
    """Return the residual's mean power in the glitch's tiles, and whether that is significantly below the noise's."""
    energy = area = 0.0
    for key, glitch_plane in glitch.row_groups.items():
        q, plane, is_glitch = key[0], residual.row_groups[key], glitch_plane.values > RESIDUAL.glitch_pixel_power
        tile_areas = plane.frequencies / q * (plane.times[1] - plane.times[0])
        energy += tile_areas @ (plane.values * is_glitch).sum(axis=1)
        area += tile_areas @ is_glitch.sum(axis=1)
    if not area:
        return None, False
    # Each Q covers the plane once, and a unit of time-frequency area has one complex degree of freedom.
    degrees_of_freedom, mean_power = area / len(Q_VALUES), float(energy / area)
    is_significant = special.gammainc(degrees_of_freedom, degrees_of_freedom * mean_power) < PSD.false_alarm_probability
    return mean_power, bool(mean_power < RESIDUAL.deficit_power and is_significant)
