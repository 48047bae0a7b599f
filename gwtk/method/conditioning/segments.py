"""The contiguous segments of a stream, between gaps and dropouts, and the ASD of each."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from gwtk.config.method_options import MethodOptions
from gwtk.config.tuning import CONDITIONING, PSD, RESIDUAL
from gwtk.core import GwtkError
from gwtk.dsp.whitening import NoiseAsd
from gwtk.io.strain.streams import SampleBlock, StrainStream, find_usable_ranges
from gwtk.method.conditioning.nonstationarity.disturbance import Disturbance
from gwtk.method.conditioning.nonstationarity.dropouts import Dropout, find_dropouts

IndexRange = tuple[int, int]


@dataclass(frozen=True)
class ContiguousStrain:
    strain: SampleBlock
    """The samples, minus the glitches that have been subtracted."""
    raw: SampleBlock
    """The same samples with nothing subtracted."""
    psd_data: SampleBlock
    """The raw strain from which the PSD is estimated. It extends across gates, which are NaN."""
    is_long_enough: bool
    """Whether it can be whitened."""
    are_edges_abrupt: tuple[bool, bool] = (True, True)
    """Whether the noise is stationary up to the start and the end, and does not fade into a gate or a lock loss."""

    def find_edges(self, start: int, end: int) -> tuple[bool, bool]:
        """Return whether it starts abruptly after the sample `start`, and whether it ends abruptly before `end`."""
        return self.are_edges_abrupt[0] and self.raw.offset > start, self.are_edges_abrupt[1] and self.raw.end < end

    def estimate_asd(self, stream: StrainStream, options: MethodOptions) -> NoiseAsd:
        """Return the estimate from `psd_data`, adjusted by the user's ASD if there is one."""
        samples, sample_rate = self.psd_data.values, stream.sample_rate
        if len(samples) >= round(options.psd_seconds * sample_rate):
            # The data slides with the requested time, so its periodograms are aligned to a grid in GPS time.
            hop_s = PSD.periodogram_s / 2
            start_gps = math.ceil(stream.to_gps(self.psd_data.offset) / hop_s - 1e-6) * hop_s
            samples = samples[max(stream.to_index(start_gps) - self.psd_data.offset, 0) :]
            samples = samples[: len(samples) - len(samples) % round(hop_s * sample_rate)]
        noise_asd = _estimate_cached_asd(samples.tobytes(), sample_rate, options.whitened)
        if options.whitened and (ratio := noise_asd.compute_peak_to_median_ratio()) > CONDITIONING.max_white_asd_ratio:
            raise GwtkError(
                f"{stream.format_source(self.strain.offset)} is not white: the ASD of one band is {ratio:.0f} times "
                "the median. Omit --whitened."
            )
        if stream.asd is None:
            return noise_asd
        return noise_asd.adjust_floor(*stream.asd, np.count_nonzero(np.isfinite(samples)) / sample_rate)


def get_min_duration_s(is_whitened: bool) -> float:
    """Return the shortest usable duration: one periodogram or, for white input, the residual window and its edges."""
    return 2 * (RESIDUAL.half_window_s + PSD.white_edge_s) if is_whitened else PSD.periodogram_s


def overlaps_any(start: float, end: float, intervals: Iterable[tuple[float, float]]) -> bool:
    """Return whether the closed interval from `start` to `end` overlaps any of `intervals`."""
    return any(other_start <= end and start <= other_end for other_start, other_end in intervals)


def find_contiguous_strain(
    stream: StrainStream, start: int, end: int, options: MethodOptions, subtracted: Sequence[SampleBlock] = ()
) -> tuple[list[ContiguousStrain], list[Disturbance]]:
    """Return the contiguous segments that overlap a range of samples, minus `subtracted`, and the dropouts nearby.

    Each segment is extended to ``options.psd_seconds``, as far as gaps and the ends of the stream allow.
    """
    sample_rate = stream.sample_rate
    min_size = get_min_duration_s(options.whitened) * sample_rate
    padded_size = end - start + round(2 * CONDITIONING.half_segment_s * sample_rate)
    size = max(round(options.psd_seconds * sample_rate), padded_size)
    block = _read_block(stream, (start + end - size) // 2, (start + end + size) // 2)
    is_gap_free = find_usable_ranges(block.values, sample_rate) == [(0, size)]
    if is_gap_free and not any(find_dropouts(block.values, sample_rate)):
        return [ContiguousStrain(_subtract_blocks(block, subtracted), block, block, is_long_enough=True)], []

    block = _read_block(stream, start - size, end + size)
    dropouts = list(find_dropouts(block.values, sample_rate))
    gates = [dropout for dropout in dropouts if dropout.kind == "gate"]
    gradual = [dropout for dropout in dropouts if not dropout.is_abrupt]
    without_gates, without_dropouts = _mask_dropouts(block, gates), _mask_dropouts(block, dropouts)
    usable_ranges, segments = find_usable_ranges(without_dropouts.values, sample_rate), []
    for usable in usable_ranges:
        requested = max(usable[0], start - block.offset), min(usable[1], end - block.offset)
        if requested[0] < requested[1]:
            raw = _extend_range(without_dropouts, requested, usable, size)
            psd_range = _join_across_gates(usable, usable_ranges, gates)
            psd_data = raw if psd_range == usable else _extend_range(without_gates, requested, psd_range, size)
            is_long_enough = len(raw.values) >= min_size
            are_abrupt = (
                all(dropout.end_index != usable[0] for dropout in gradual),
                all(dropout.start_index != usable[1] for dropout in gradual),
            )
            strain, psd_data = _subtract_blocks(raw, subtracted), psd_data if is_long_enough else without_dropouts
            segments.append(ContiguousStrain(strain, raw, psd_data, is_long_enough, are_abrupt))
    return segments, [
        Disturbance(kind, stream.to_gps(block.offset + first), stream.to_gps(block.offset + last), 0, sample_rate / 2)
        for kind, first, last, _ in dropouts
    ]


@lru_cache(maxsize=4)
def _estimate_cached_asd(samples: bytes, sample_rate: float, is_white: bool) -> NoiseAsd:
    """Estimate the ASD of float64 `samples`. Repeated passes and adjacent triggers share the result."""
    return NoiseAsd.from_samples(np.frombuffer(samples), sample_rate, is_white=is_white)


def _read_block(stream: StrainStream, start: int, end: int) -> SampleBlock:
    return SampleBlock(max(start, 0), stream.read(max(start, 0), end))


def _subtract_blocks(strain: SampleBlock, glitches: Sequence[SampleBlock]) -> SampleBlock:
    """Return `strain` minus `glitches`, or `strain` itself if none overlaps it."""
    if not any(glitch.offset < strain.end and strain.offset < glitch.end for glitch in glitches):
        return strain
    samples = strain.values.copy()
    for glitch in glitches:
        glitch.add_to(samples, strain.offset, -1)
    return SampleBlock(strain.offset, samples)


def _mask_dropouts(block: SampleBlock, dropouts: Iterable[Dropout]) -> SampleBlock:
    samples = block.values.copy()
    for dropout in dropouts:
        samples[dropout.start_index : dropout.end_index] = np.nan
    return SampleBlock(block.offset, samples)


def _extend_range(block: SampleBlock, requested: IndexRange, limits: IndexRange, size: int) -> SampleBlock:
    """Return up to `size` samples of `block` within `limits`, centred on `requested` as far as possible."""
    start = max(limits[0], min((sum(requested) - size) // 2, limits[1] - size))
    return SampleBlock(block.offset + start, block.values[start : min(limits[1], start + size)])


def _join_across_gates(usable: IndexRange, usable_ranges: list[IndexRange], gates: list[Dropout]) -> IndexRange:
    """Join `usable` with the ranges that only gates separate from it. A gate does not change the noise."""
    gate_ranges = {(gate.start_index, gate.end_index) for gate in gates}
    first = last = usable_ranges.index(usable)
    while first > 0 and (usable_ranges[first - 1][1], usable_ranges[first][0]) in gate_ranges:
        first -= 1
    while last + 1 < len(usable_ranges) and (usable_ranges[last][1], usable_ranges[last + 1][0]) in gate_ranges:
        last += 1
    return usable_ranges[first][0], usable_ranges[last][1]
