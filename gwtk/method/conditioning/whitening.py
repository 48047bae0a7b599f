"""Converts the raw strain around a trigger to a whitened segment, and a whitened estimate back to strain."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from gwtk.config.method_options import MethodOptions
from gwtk.config.tuning import CONDITIONING, NONSTATIONARITY, PSD
from gwtk.core import Array, Box, Segment
from gwtk.dsp.quantization import round_to_binary_step
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.dsp.tiles import QTiles
from gwtk.dsp.whitening import NoiseAsd
from gwtk.io.strain.streams import GpsIntervals, SampleBlock, StrainStream
from gwtk.method.conditioning.nonstationarity.disturbance import Disturbance, crop_disturbances
from gwtk.method.conditioning.nonstationarity.psd_drift import Whitener, fit_whitener
from gwtk.method.conditioning.segments import ContiguousStrain, find_contiguous_strain, get_min_duration_s

HALF_FILTER_INPUT_S = CONDITIONING.half_segment_s + PSD.periodogram_s
"""Strain on each side of a trigger that enters the whitening filter."""
MIN_EDGE_DISTANCE_S = PSD.white_edge_s
"""Of a trigger from a gap or an end. Closer to it, too little of a signal may be visible to recognize it."""
_TAPER_DISTANCES_S = (NONSTATIONARITY.max_glitch_s, NONSTATIONARITY.max_glitch_s + PSD.periodogram_s / 2)
"""Distances from the box between which an estimate is tapered. A taper shorter than half the whitening filter rings."""
_HALF_VALID_S = CONDITIONING.half_segment_s - PSD.edge_s
"""Time on each side of a trigger in which an estimate can be unwhitened without wrapping around the segment."""


class UnusableDataError(Exception):
    """The data at a trigger cannot be analysed. The message is the reason."""


@dataclass(frozen=True)
class WhitenedStrain:
    """One detector's data around a trigger. Times are seconds from the trigger."""

    detector: str
    """Such as L1, or else the channel's name."""
    gps: float
    """Of the trigger."""
    segment: Segment
    offset: int
    """The index in the stream of the segment's first sample."""
    valid_interval: tuple[float, float]
    """The times at which the segment is free of padding and of the filter's edge effects."""
    tapers_s: tuple[float, float]
    """Durations before and after `valid_interval` over which an estimate is tapered to zero. They are 0 at an edge."""
    whitener: Whitener
    contiguous_strain: SampleBlock
    """All strain that was read around the trigger, up to the nearest gaps."""
    filter_input: SampleBlock
    """The part of it that was whitened."""
    injection_intervals: GpsIntervals
    """Of the stream's hardware injections."""
    disturbances: list[Disturbance]

    @property
    def noise_asd(self) -> NoiseAsd:
        """At the time of the trigger."""
        return self.whitener.noise_asd

    @cached_property
    def tiles(self) -> QTiles:
        return QTiles(self.segment)

    def to_strain(self, whitened: Array, box: Box) -> SampleBlock:
        """Convert a whitened estimate to strain, and taper it to zero a few seconds from `box`."""
        times, (valid_start, valid_end) = self.segment.times, self.valid_interval
        window = compute_cosine_ramp(np.maximum(box.t_start - times, times - box.t_end), *_TAPER_DISTANCES_S[::-1])
        for depth_s, taper_s in zip((times - valid_start, valid_end - times), self.tapers_s, strict=True):
            window *= (
                compute_cosine_ramp(depth_s, 1 / self.segment.sample_rate - taper_s, 0) if taper_s else depth_s > 0
            )
        first, last = np.flatnonzero(window)[[0, -1]]
        strain = self.whitener.unwhiten(SampleBlock(self.offset, whitened)) * window
        step = CONDITIONING.quantization_step_fraction * self.noise_asd.floor.min()
        return SampleBlock(self.offset + first, round_to_binary_step(strain[first : last + 1], step))

    def subtract_and_whiten(self, glitch_strain: SampleBlock) -> Segment:
        """Return the segment that results if `glitch_strain` is subtracted before whitening."""
        samples = self.filter_input.values.copy()
        glitch_strain.add_to(samples, self.filter_input.offset, -1)
        whitened = self.whitener.whiten(SampleBlock(self.filter_input.offset, samples))
        return self.segment.with_samples(whitened.to_padded_array(self.offset, len(self.segment.samples)))


def whiten_strain(
    stream: StrainStream, gps: float, options: MethodOptions, subtracted: Sequence[SampleBlock] = ()
) -> WhitenedStrain:
    """Whiten the stream around `gps`, minus the glitches that other triggers have `subtracted`."""
    sample_rate, centre = stream.sample_rate, stream.to_index(gps)
    segments, dropouts = find_contiguous_strain(stream, centre, centre + 1, options, subtracted)
    contiguous = _require_usable_segment(stream, gps, segments, dropouts, options)
    input_range = centre - round(HALF_FILTER_INPUT_S * sample_rate), centre + round(HALF_FILTER_INPUT_S * sample_rate)
    strain = contiguous.strain.get_slice(*input_range)
    # The whitener depends on the raw strain alone, and so not on the order or the selection of triggers.
    raw = strain if contiguous.strain is contiguous.raw else contiguous.raw.get_slice(*input_range)
    fit = fit_whitener(stream, raw, contiguous.estimate_asd(stream, options), centre)
    edge_distance = round(NONSTATIONARITY.max_glitch_s * sample_rate)
    edges = contiguous.find_edges(centre - edge_distance, centre + edge_distance)
    whitener, whitened = fit.whiten_to_edges(raw, strain, edges)
    size = fft.next_fast_len(round(2 * CONDITIONING.half_segment_s * sample_rate), real=True)
    offset, noise_asd = centre - size // 2, whitener.noise_asd

    def to_time(index: int) -> float:
        return (stream.start_gps - gps) + index / sample_rate

    def get_taper_s(index: int, is_untapered: bool) -> float:
        if not is_untapered:
            return noise_asd.edge_s
        # The samples of a gate or a lock loss stay in the output, so an estimate must not end in a step there.
        is_at_dropout = crop_disturbances(dropouts, stream.to_gps(index - 1), stream.to_gps(index + 1))
        return MIN_EDGE_DISTANCE_S if is_at_dropout else 0

    start_taper_s, end_taper_s = map(get_taper_s, (strain.offset, strain.end), whitener.untapered_edges, strict=True)
    valid_start = max(to_time(strain.offset) + (start_taper_s or -0.5 / sample_rate), -_HALF_VALID_S)
    valid_end = min(to_time(strain.end) - (end_taper_s or 0.5 / sample_rate), _HALF_VALID_S)
    if not valid_start <= 0 <= valid_end:
        raise UnusableDataError(
            f"within {noise_asd.edge_s:g} s of a gap or an end at which the noise is not stationary"
        )
    samples = whitened.to_padded_array(offset, size)
    return WhitenedStrain(
        detector=stream.name,
        gps=gps,
        segment=Segment(samples, sample_rate, to_time(offset), noise_asd.compute_response(size)),
        offset=offset,
        valid_interval=(valid_start, valid_end),
        tapers_s=(start_taper_s, end_taper_s),
        whitener=whitener,
        contiguous_strain=contiguous.strain,
        filter_input=strain,
        injection_intervals=tuple((start - gps, end - gps) for start, end in stream.injection_intervals),
        disturbances=crop_disturbances([*dropouts, *fit.disturbances], gps - _HALF_VALID_S, gps + _HALF_VALID_S),
    )


def whiten_detectors(streams: Iterable[StrainStream], gps: float, options: MethodOptions) -> list[WhitenedStrain]:
    """Whiten the first stream of each detector that has usable data at `gps`."""
    by_detector: dict[str, WhitenedStrain] = {}
    for stream in streams:
        if stream.name not in by_detector:
            with suppress(UnusableDataError):
                by_detector[stream.name] = whiten_strain(stream, gps, options)
    return list(by_detector.values())


def _require_usable_segment(
    stream: StrainStream,
    gps: float,
    segments: list[ContiguousStrain],
    dropouts: list[Disturbance],
    options: MethodOptions,
) -> ContiguousStrain:
    """Return the segment that contains `gps`, or raise `UnusableDataError`."""
    sample_rate, centre, margin_s = stream.sample_rate, stream.to_index(gps), MIN_EDGE_DISTANCE_S
    if nearby := crop_disturbances(dropouts, gps - margin_s, gps + margin_s):
        raise UnusableDataError(f"within {margin_s:g} s of a gap in the noise ({nearby[-1].kind})")
    if not segments:
        raise UnusableDataError(
            "in a gap: the data is NaN, constant, flagged as absent or outside the observing segments"
        )
    strain = segments[0].strain
    if not segments[0].is_long_enough:
        raise UnusableDataError(
            f"only {len(strain.values) / sample_rate:.2f} s of contiguous data here, and whitening needs "
            f"{get_min_duration_s(options.whitened):g} s"
        )
    if min(centre - strain.offset, strain.end - centre) < margin_s * sample_rate:
        raise UnusableDataError(f"within {margin_s:g} s of a gap or an end of the data")
    return segments[0]
