"""Finds the peaks of the Q-transform of whitened strain, block by block."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gwtk.config.method_options import MethodOptions, ScanOptions
from gwtk.config.tuning import DETECTION, NONSTATIONARITY, PSD, RESIDUAL
from gwtk.core import Array, Segment
from gwtk.dsp.threads import limit_blas_threads, parallel_map
from gwtk.dsp.tiles import Q_VALUES, QTiles, Tile, compute_noise_snr_threshold
from gwtk.io.strain.streams import SampleBlock, StrainStream, find_true_runs
from gwtk.method.conditioning.nonstationarity.disturbance import Disturbance, DisturbanceKind, crop_disturbances
from gwtk.method.conditioning.nonstationarity.psd_drift import Whitener, fit_whitener
from gwtk.method.conditioning.segments import ContiguousStrain, find_contiguous_strain
from gwtk.method.conditioning.whitening import MIN_EDGE_DISTANCE_S
from gwtk.method.detection.clustering import select_triggers


@dataclass(frozen=True)
class ScanResult:
    peaks: list[Tile]
    """At GPS times: the loudest tile of each time bin, if it is above the threshold or could be part of a train."""
    disturbances: list[Disturbance]


def list_blocks(stream: StrainStream, gps_interval: tuple[float, float] | None = None) -> range:
    """Return the GPS start of each block that contains data of the stream, within `gps_interval` if given."""
    start, end = gps_interval or (-math.inf, math.inf)
    start, end, block_s = max(stream.start_gps, start), min(stream.end_gps, end), DETECTION.block_s
    return range(math.floor(start / block_s) * block_s, math.ceil(end), block_s) if start < end else range(0)


def scan_blocks(
    stream: StrainStream, block_starts: Sequence[int], options: MethodOptions, subtracted: Sequence[SampleBlock] = ()
) -> ScanResult:
    """Scan the blocks that start at these GPS times, minus the glitches that have been `subtracted`."""
    with limit_blas_threads():
        results = parallel_map(lambda start: _scan_block(stream, start, options, subtracted), block_starts)
    return ScanResult(
        [peak for result in results for peak in result.peaks],
        [disturbance for result in results for disturbance in result.disturbances],
    )


def find_triggers(stream: StrainStream, options: MethodOptions) -> list[Tile]:
    """Scan a whole stream once, and return its triggers."""
    return select_triggers(scan_blocks(stream, list_blocks(stream), options).peaks, options.scan)


def _scan_block(
    stream: StrainStream, block_gps: int, options: MethodOptions, subtracted: Sequence[SampleBlock]
) -> ScanResult:
    """Return the block's peaks, including loud ones that are too close to a gap or an end to be subtracted."""
    end_gps, margin_s = block_gps + DETECTION.block_s, RESIDUAL.half_excerpt_s
    start, end = stream.to_index(block_gps - margin_s), stream.to_index(end_gps + margin_s)
    block_range = stream.to_index(block_gps), stream.to_index(end_gps)
    segments, disturbances = find_contiguous_strain(stream, *block_range, options, subtracted)
    disturbances += _find_gaps(stream, *block_range, segments, disturbances)
    peaks = []
    for segment in segments:
        segment_start, segment_end = stream.to_gps(segment.raw.offset), stream.to_gps(segment.raw.end)
        if segment.is_long_enough:
            fit = fit_whitener(stream, segment.raw, segment.estimate_asd(stream, options))
            whitener, whitened = fit.whiten_to_edges(segment.raw, segment.strain, segment.find_edges(start, end))
            taper_s = DETECTION.edge_margin_ratio * whitener.noise_asd.edge_s
            margins_s = [MIN_EDGE_DISTANCE_S if is_untapered else taper_s for is_untapered in whitener.untapered_edges]
            usable_start, usable_end = segment_start + margins_s[0], segment_end - margins_s[1]
            unusable_intervals = [(segment_start, usable_start), (usable_end, segment_end)]
            disturbances += fit.disturbances
            disturbances += [_create_disturbance("edge", stream, *interval) for interval in unusable_intervals]
            samples = whitened.to_padded_array(start, end - start)
            tiles = QTiles(Segment(samples, stream.sample_rate, stream.to_gps(start) - block_gps))
            for tile in tiles.find_peaks(
                lambda q, frequencies: _compute_thresholds(q, frequencies, options.scan), DETECTION.time_resolution_s
            ):
                if usable_start <= block_gps + tile.time_s <= usable_end:
                    peaks.append(replace(tile, time_s=block_gps + tile.time_s))
        else:
            disturbances.append(_create_disturbance("short segment", stream, segment_start, segment_end))
            if segment_end - segment_start < 2 * (PSD.white_edge_s if options.whitened else PSD.edge_s):
                continue  # the tapers of the two whitening filters would leave nothing
            whitener = Whitener(segment.estimate_asd(stream, options), untapered_edges=segment.are_edges_abrupt)
            unusable_intervals = [(segment_start, segment_end)]
        for interval in unusable_intervals:
            if interval[0] < end_gps and interval[1] > block_gps:
                peaks += _find_unusable_peak(stream, segment, whitener, interval, options.scan.snr)
    peaks = [Tile(round(tile.snr, 2), round(tile.time_s, 4), round(tile.frequency_hz, 2), tile.q) for tile in peaks]
    return crop_scan_result(ScanResult(peaks, disturbances), block_gps)


def crop_scan_result(result: ScanResult, block_gps: int) -> ScanResult:
    """Return the part of a result that lies in the block that starts at `block_gps`."""
    peaks = [peak for peak in result.peaks if 0 <= peak.time_s - block_gps < DETECTION.block_s]
    return ScanResult(peaks, crop_disturbances(result.disturbances, block_gps, block_gps + DETECTION.block_s))


def _find_unusable_peak(
    stream: StrainStream, segment: ContiguousStrain, whitener: Whitener, interval: tuple[float, float], min_snr: float
) -> list[Tile]:
    """Return the loudest tile in a GPS `interval` at an edge of `segment`, unless it is an artefact of that edge."""
    sample_rate, (start, end) = stream.sample_rate, map(stream.to_index, interval)
    margin, padding = round(2 * PSD.periodogram_s * sample_rate), round(RESIDUAL.half_excerpt_s * sample_rate)
    edges = start <= segment.raw.offset, end >= segment.raw.end
    whitened = replace(whitener, untapered_edges=edges).whiten(segment.strain.get_slice(start - margin, end + margin))
    samples = whitened.to_padded_array(start - padding, end - start + 2 * padding)
    tiles = QTiles(Segment(samples, sample_rate, -padding / sample_rate))
    # Where the noise is not stationary, a taper or a lock loss leaks into the lowest band and beyond the edge.
    is_stationary = all(is_valid for is_edge, is_valid in zip(edges, whitener.untapered_edges, strict=True) if is_edge)
    f_min_hz, min_distance_s = (0, 0) if is_stationary else (NONSTATIONARITY.max_scattering_hz, MIN_EDGE_DISTANCE_S)
    tile = tiles.find_loudest(0, interval[1] - interval[0], (f_min_hz, np.inf))
    distance_s = min(
        abs(stream.to_gps(index) - interval[0] - tile.time_s) for index in (segment.raw.offset, segment.raw.end)
    )
    if tile.snr < min_snr or distance_s < min_distance_s:
        return []
    return [replace(tile, time_s=float(np.clip(interval[0] + tile.time_s, interval[0] + 1e-3, interval[1] - 1e-3)))]


def _find_gaps(
    stream: StrainStream, start: int, end: int, segments: list[ContiguousStrain], dropouts: list[Disturbance]
) -> list[Disturbance]:
    """Return the parts of a range of samples that neither `segments` nor `dropouts` cover."""
    start, end = max(start, 0), min(end, stream.sample_count)
    is_gap = np.ones(max(end - start, 0), bool)
    covered = [(segment.raw.offset, segment.raw.end) for segment in segments]
    covered += [(stream.to_index(dropout.start_gps), stream.to_index(dropout.end_gps)) for dropout in dropouts]
    for first, last in covered:
        is_gap[max(first - start, 0) : max(last - start, 0)] = False
    return [
        _create_disturbance("gap", stream, stream.to_gps(start + first), stream.to_gps(start + last))
        for first, last in find_true_runs(is_gap)
    ]


def _create_disturbance(kind: DisturbanceKind, stream: StrainStream, start_gps: float, end_gps: float) -> Disturbance:
    return Disturbance(kind, start_gps, end_gps, 0, stream.sample_rate / 2)


def _compute_thresholds(q: float, frequencies: Array, options: ScanOptions) -> Array:
    """Return the minimum SNR of a peak in each frequency row of one Q plane."""
    octave_widths_hz = frequencies / math.sqrt(2)
    noise_snrs = compute_noise_snr_threshold(DETECTION.faint_peak_interval_s * octave_widths_hz)
    train_thresholds = np.clip(noise_snrs, DETECTION.min_faint_snr_fraction * options.snr, options.snr)
    # A faint tile of low Q above the scattering band could be the only visible part of a merger.
    allows_trains = options.trains & ((frequencies < NONSTATIONARITY.max_scattering_hz) | (q > np.median(Q_VALUES)))
    return np.where(allows_trains, train_thresholds, options.snr)
