"""Lazily read strain: one channel of one input (`Recording`), and contiguous recordings (`StrainStream`)."""

import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate

import numpy as np

from gwtk.core import Array, GwtkError
from gwtk.core.errors import format_error
from gwtk.io.file_cache import FileVersion
from gwtk.io.strain.detectors import parse_channel_detector, parse_file_detector
from gwtk.io.strain.masks import MaskKind, QualityMask

GpsIntervals = tuple[tuple[float, float], ...]
"""Pairs of start and end times, in GPS seconds."""

READ_ERRORS = (OSError, EOFError, KeyError, ValueError, RuntimeError, zlib.error)
"""Exceptions that the file format libraries raise for a corrupt file."""
CHUNK_SAMPLES = 1 << 21
"""Number of samples in memory at a time during iteration over a whole file."""
FULL_SLICE = slice(None)
_MIN_DROPOUT_DURATION_S = 0.25
"""Minimum duration of a constant value that is treated as a dropout or a gate."""


@dataclass(frozen=True)
class SampleBlock:
    """Consecutive samples that start at index `offset` of a stream."""

    offset: int
    values: Array

    @property
    def end(self) -> int:
        return self.offset + len(self.values)

    def get_slice(self, start: int, end: int) -> SampleBlock:
        """Return the samples at stream indices [`start`, `end`), clipped to this block."""
        start = max(start, self.offset)
        return SampleBlock(start, self.values[start - self.offset : end - self.offset])

    def to_padded_array(self, offset: int, sample_count: int) -> Array:
        """Return `sample_count` samples from stream index `offset`, with zeros outside this block."""
        samples = np.zeros(sample_count)
        self.add_to(samples, offset)
        return samples

    def add_to(self, target: Array, target_offset: int, sign: int = 1) -> None:
        """Add the part that overlaps `target`, which starts at `target_offset`."""
        start, end = max(self.offset, target_offset), min(self.end, target_offset + len(target))
        if start < end:
            overlap = self.values[start - self.offset : end - self.offset]
            target[start - target_offset : end - target_offset] += sign * overlap


@dataclass(frozen=True, eq=False)
class Recording:
    """One channel of one input."""

    source: str
    channel: str
    start_gps: float
    sample_interval_s: float
    sample_count: int
    reader: Callable[[slice], Array]
    """Returns a slice of the samples as they are stored. It must be picklable."""
    unit: str = ""
    in_memory: bool = False
    """Whether the samples are in memory, in which case `source` is a name and not a path."""
    masks: tuple[QualityMask, ...] = ()
    unobserved_intervals: GpsIntervals = ()
    """Intervals outside the user's observing segments."""
    detector_override: str | None = None
    """User-specified detector, which overrides the one in the channel name or the file name."""
    file_version: FileVersion | None = None
    """Version of `source` when it was opened. Every read verifies it."""

    @property
    def sample_rate(self) -> float:
        return round(1 / self.sample_interval_s, 6)

    @property
    def end_gps(self) -> float:
        return self.start_gps + self.sample_count * self.sample_interval_s

    @cached_property
    def detector(self) -> str | None:
        return self.detector_override or parse_channel_detector(self.channel) or parse_file_detector(self.source)

    @cached_property
    def missing_intervals(self) -> GpsIntervals:
        """Return the intervals that the data-quality mask flags as absent or that lie outside observing time."""
        return self._find_flagged_intervals("DQMASK") + self.unobserved_intervals

    @cached_property
    def injection_intervals(self) -> GpsIntervals:
        """Return the intervals that contain a hardware injection."""
        return self._find_flagged_intervals("INJMASK")

    def _find_flagged_intervals(self, kind: MaskKind) -> GpsIntervals:
        return tuple(
            (mask.start_gps + start_s, mask.start_gps + end_s)
            for mask in self.masks
            if mask.kind == kind
            for start_s, end_s in find_true_runs(mask.compute_flags())
        )

    def read(self, start: int, end: int) -> Array:
        """Read the samples at indices [`start`, `end`) as floats of the stored precision."""
        try:
            values = np.asarray(self.reader(slice(start, end)))
        except READ_ERRORS as error:
            raise GwtkError(f"{self.source} cannot be read ({format_error(error)}). It may be corrupt.") from error
        finally:
            if self.file_version:
                self.file_version.verify_unchanged()
        return values.astype(np.result_type(values.dtype, np.float32).newbyteorder("="), copy=False)

    def read_masked(self, start: int, end: int) -> Array:
        """Read a float64 copy of the samples, with NaN in `missing_intervals`."""
        values = self.read(start, end).astype(float)
        for interval in self.missing_intervals:
            first, last = (max(round((gps - self.start_gps) / self.sample_interval_s) - start, 0) for gps in interval)
            values[first:last] = np.nan
        return values

    def iter_chunks(
        self, chunk_samples: int = CHUNK_SAMPLES, sample_slice: slice = FULL_SLICE
    ) -> Iterator[SampleBlock]:
        first, last, _ = sample_slice.indices(self.sample_count)
        for start in range(first, last, chunk_samples):
            yield SampleBlock(start, self.read(start, min(start + chunk_samples, last)))


@dataclass(frozen=True, eq=False)
class StrainStream:
    """Contiguous recordings of one channel."""

    recordings: tuple[Recording, ...]
    asd: tuple[Array, Array] | None = None
    """Frequencies and values of the user-supplied noise ASD, if any. Excluded bins are NaN."""

    @property
    def channel(self) -> str:
        return self.recordings[0].channel

    @property
    def detector(self) -> str | None:
        return self.recordings[0].detector

    @property
    def name(self) -> str:
        return self.detector or self.channel

    @property
    def sample_rate(self) -> float:
        return self.recordings[0].sample_rate

    @property
    def start_gps(self) -> float:
        return self.recordings[0].start_gps

    @property
    def end_gps(self) -> float:
        return self.recordings[-1].end_gps

    @property
    def sample_count(self) -> int:
        return self.offsets[-1]

    @cached_property
    def offsets(self) -> list[int]:
        """Return the index of each recording's first sample, followed by the total sample count."""
        return list(accumulate((recording.sample_count for recording in self.recordings), initial=0))

    @cached_property
    def injection_intervals(self) -> GpsIntervals:
        return tuple(interval for recording in self.recordings for interval in recording.injection_intervals)

    def iter_recordings(self) -> Iterator[tuple[int, Recording]]:
        """Yield the index of each recording's first sample, and the recording."""
        return zip(self.offsets, self.recordings, strict=False)

    def to_gps(self, index: int) -> float:
        return self.start_gps + index / self.sample_rate

    def to_index(self, gps: float) -> int:
        return round((gps - self.start_gps) * self.sample_rate)

    def contains_gps(self, gps: float) -> bool:
        return self.start_gps <= gps < self.end_gps

    def get_recording(self, index: int) -> Recording:
        return self.recordings[self._find_recording_index(index)]

    def format_source(self, index: int) -> str:
        return f"{self.channel} in {self.get_recording(index).source}"

    def read(self, start: int, end: int) -> Array:
        """Read a float64 copy of the samples, with NaN for missing data. The range is clipped to the stream."""
        return self.read_across_recordings(Recording.read_masked, start, end)

    def read_raw(self, sample_slice: slice) -> Array:
        """Read unmasked samples as floats of the stored precision."""
        return self.read_across_recordings(Recording.read, *sample_slice.indices(self.sample_count)[:2])

    def read_across_recordings(
        self, read_recording: Callable[[Recording, int, int], Array], start: int, end: int
    ) -> Array:
        recording_slice = slice(self._find_recording_index(start), self._find_recording_index(end) + 1)
        chunks = [
            read_recording(recording, max(start - offset, 0), min(end - offset, recording.sample_count))
            for offset, recording in zip(self.offsets[recording_slice], self.recordings[recording_slice], strict=True)
            if offset < end and start < offset + recording.sample_count
        ]
        return np.concatenate(chunks) if chunks else np.zeros(0)

    def restrict_to_interval(self, start_gps: float, end_gps: float) -> StrainStream:
        """Return a copy that is cheap to pickle: in-memory samples are readable only within the GPS interval."""
        recordings = []
        for offset, recording in self.iter_recordings():
            if recording.in_memory:
                first, last = (
                    min(max(self.to_index(gps) - offset, 0), recording.sample_count) for gps in (start_gps, end_gps)
                )
                recording = replace(
                    recording, reader=partial(_read_block, SampleBlock(first, recording.read(first, last)))
                )
            recordings.append(recording)
        return replace(self, recordings=tuple(recordings))

    def _find_recording_index(self, sample_index: int) -> int:
        """Return the index of the recording that contains `sample_index`, or else of the nearest recording."""
        return bisect_right(self.offsets, max(sample_index, 0), hi=len(self.recordings)) - 1


def _read_block(block: SampleBlock, sample_slice: slice) -> Array:
    return block.values[sample_slice.start - block.offset : sample_slice.stop - block.offset]


def join_recordings(recordings: Iterable[Recording]) -> list[StrainStream]:
    """Join contiguous recordings, in any input order, into streams. Overlapping recordings stay separate."""
    groups: list[list[Recording]] = []
    open_groups: dict[object, list[list[Recording]]] = defaultdict(list)
    for recording in sorted(recordings, key=lambda item: (item.start_gps, item.channel, item.source)):
        candidates, tolerance_s = (
            open_groups[recording.channel, recording.detector, recording.sample_rate],
            0.1 * recording.sample_interval_s,
        )
        candidates[:] = [group for group in candidates if group[-1].end_gps > recording.start_gps - tolerance_s]
        if contiguous := [group for group in candidates if group[-1].end_gps < recording.start_gps + tolerance_s]:
            contiguous[-1].append(recording)
        else:
            groups.append([recording])
            candidates.append(groups[-1])
    return [StrainStream(tuple(group)) for group in groups]


def find_usable_ranges(values: Array, sample_rate: float) -> list[tuple[int, int]]:
    """Return the index ranges in which `values` are finite and not constant for `_MIN_DROPOUT_DURATION_S` or more."""
    is_usable = np.isfinite(values)
    for start, end in find_true_runs(values[1:] == values[:-1], round(_MIN_DROPOUT_DURATION_S * sample_rate)):
        is_usable[start : end + 1] = False
    return find_true_runs(is_usable)


def find_true_runs(flags: Array, min_length: int = 1) -> list[tuple[int, int]]:
    """Return the half-open index ranges of at least `min_length` consecutive true `flags`."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return [(start, end) for start, end in edges[edges[:, 1] - edges[:, 0] >= min_length].tolist()]
