"""Clusters a scan's peaks into triggers. A train is a series of glitches at one frequency, as scattering causes."""

from collections.abc import Iterable, Sequence

import numpy as np

from gwtk.config.method_options import ScanOptions
from gwtk.config.tuning import DETECTION, NONSTATIONARITY
from gwtk.dsp.tiles import Tile
from gwtk.io.tables.triggers import cluster_by_time


def select_triggers(peaks: Sequence[Tile], options: ScanOptions, earlier_triggers: Iterable[Tile] = ()) -> list[Tile]:
    """Return the loudest peak of each cluster, if it reaches the threshold or is part of a train.

    `earlier_triggers`, which have been subtracted since, count as members of trains.
    """
    clusters = _cluster_peaks(peaks, options.window)
    members = _cluster_peaks([*clusters, *earlier_triggers], options.window)
    times = np.array([tile.time_s for tile in members])
    log_frequencies = np.log([tile.frequency_hz for tile in members])

    def is_in_train(tile: Tile) -> bool:
        half_window_s = DETECTION.train_half_window_s
        nearby = slice(*np.searchsorted(times, [tile.time_s - half_window_s, tile.time_s + half_window_s]))
        offsets = np.abs(log_frequencies[nearby] - np.log(tile.frequency_hz))
        is_in_band = offsets < np.log(NONSTATIONARITY.band_frequency_ratio)
        neighbour_count = np.count_nonzero(is_in_band & (np.abs(times[nearby] - tile.time_s) > options.window))
        return bool(neighbour_count >= DETECTION.min_train_neighbour_count)

    return [tile for tile in clusters if tile.snr >= options.snr or is_in_train(tile)]


def _cluster_peaks(peaks: Sequence[Tile], window_s: float) -> list[Tile]:
    indices = cluster_by_time([peak.time_s for peak in peaks], [peak.snr for peak in peaks], window_s)
    return [peaks[index] for index in indices]
