"""The files of cleaned strain: which recordings each contains, its name, and how it is written."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gwtk.io.directories import T010150_PATTERN, deduplicate_stems
from gwtk.io.strain.frame_writer import FrameChannel, write_frame
from gwtk.io.strain.hdf5 import create_hdf5_file, create_series, write_masks
from gwtk.io.strain.masks import get_mask_channel
from gwtk.io.strain.streams import Recording, StrainStream
from gwtk.pipeline.channel import CHANNEL_SUFFIXES, SeriesKind
from gwtk.pipeline.outputs.cleaned_strain import CleanedStrain

log = logging.getLogger("gwtk")

_MAX_FRAME_GPS = 2**31
_FRAME_KINDS: tuple[SeriesKind, ...] = ("clean", "glitch", "search")
"""The input is omitted: if a file lacks the requested channel, Bilby silently reads the one with the standard name."""
_NETWORK_FRAME_KINDS: tuple[SeriesKind, ...] = ("clean", "search")
_MAX_STEM_LENGTH = 180

FilePlan = dict[str, list[Recording]]
"""The recordings of each file, by its name."""


class NetworkFrame(NamedTuple):
    """A GPS interval, and the recordings that cover all of it."""

    start_gps: float
    end_gps: float
    recordings: list[Recording]


def plan_hdf5_files(streams: Sequence[StrainStream]) -> FilePlan:
    return _plan_files(streams, "hdf5", lambda _: None)


def plan_frame_files(streams: Sequence[StrainStream]) -> FilePlan:
    """Plan frames whose channels start and end together. Streams whose times GWF cannot represent are omitted."""
    representable = [stream for stream in streams if stream.start_gps >= 0 and stream.end_gps < _MAX_FRAME_GPS]
    if omitted := [stream for stream in streams if stream not in representable]:
        log.warning(
            "%s is written only as HDF5, as GWF cannot store GPS %s.", omitted[0].format_source(0), omitted[0].start_gps
        )
    return _plan_files(representable, "gwf", lambda recording: (recording.start_gps, recording.end_gps))


def plan_network_frames(frames: FilePlan) -> dict[str, NetworkFrame]:
    """Return frames that contain all channels at each time, by file name, if several of `frames` overlap.

    PyCBC, LAL and gwpy need every file that a cache lists for a time to contain the requested channel. The result is
    empty if the channels have equal names, or their samples do not share the frames' boundaries.
    """
    recordings = [recording for group in frames.values() for recording in group]
    starts, ends = np.reshape([(recording.start_gps, recording.end_gps) for recording in recordings], (-1, 2)).T
    intervals = sorted((group[0].start_gps, group[0].end_gps) for group in frames.values())
    if all(second[0] > first[1] - 1e-6 for first, second in pairwise(intervals)):
        return {}
    planned: dict[str, NetworkFrame] = {}
    for start, end in pairwise(np.unique([starts, ends]).tolist()):
        if group := [recordings[index] for index in np.flatnonzero((starts <= start) & (ends >= end))]:
            offsets = np.array(
                [(gps - item.start_gps) / item.sample_interval_s for item in group for gps in (start, end)]
            )
            if len({item.channel for item in group}) < len(group) or np.abs(offsets - offsets.round()).max() > 0.01:
                return {}
            sites = "".join(sorted({(item.detector or "X")[0] for item in group}))
            tag = f"{sites}-GWTK_CLEAN" + (f"_{len(planned)}" if start % 1 else "")
            name = f"{tag}-{math.floor(start)}-{math.ceil(end) - math.floor(start)}.gwf"
            planned[name] = NetworkFrame(start, end, group)
    return planned


def write_network_frame(path: Path, frame: NetworkFrame, strain: CleanedStrain, provenance: Mapping[str, str]) -> None:
    start_gps, end_gps, recordings = frame

    def read_channel(recording: Recording, kind: SeriesKind) -> FrameChannel:
        interval_s, name = recording.sample_interval_s, recording.channel + CHANNEL_SUFFIXES[kind]
        sample_slice = slice(*(round((gps - recording.start_gps) / interval_s) for gps in (start_gps, end_gps)))
        return FrameChannel(
            name, strain.read_series(recording, [kind], sample_slice)[0], 1 / interval_s, recording.unit
        )

    channels = (read_channel(recording, kind) for recording in recordings for kind in _NETWORK_FRAME_KINDS)
    masks = [channel for recording in recordings for channel in _get_mask_channels(recording, start_gps, end_gps)]
    write_frame(path, start_gps, end_gps - start_gps, chain(channels, masks), provenance)


def write_hdf5(
    path: Path, recordings: Sequence[Recording], strain: CleanedStrain, provenance: Mapping[str, str]
) -> None:
    with create_hdf5_file(path) as file:
        file.attrs.update(provenance)
        for recording in recordings:
            write_masks(file, recording)
            dtype = recording.read(0, 1).dtype
            datasets = {
                kind: create_series(file, recording.channel + suffix, recording, dtype)
                for kind, suffix in CHANNEL_SUFFIXES.items()
            }
            for offset, series in strain.iter_chunks(recording, datasets.keys()):
                for kind, dataset in datasets.items():
                    if kind != "glitch" or series[kind].any():
                        dataset[offset : offset + len(series[kind])] = series[kind]


def write_gwf(
    path: Path, recordings: Sequence[Recording], strain: CleanedStrain, provenance: Mapping[str, str]
) -> None:
    channels = (
        FrameChannel(
            recording.channel + CHANNEL_SUFFIXES[kind], samples, 1 / recording.sample_interval_s, recording.unit
        )
        for recording in recordings
        for kind, samples in zip(_FRAME_KINDS, strain.read_series(recording, _FRAME_KINDS), strict=True)
    )
    first = recordings[0]
    masks = [channel for item in recordings for channel in _get_mask_channels(item, first.start_gps, first.end_gps)]
    write_frame(path, first.start_gps, first.sample_count * first.sample_interval_s, chain(channels, masks), provenance)


def _get_mask_channels(recording: Recording, start_gps: float, end_gps: float) -> list[FrameChannel]:
    """Return the data-quality masks that cover a frame, if it consists of their whole seconds."""
    channels = []
    for mask in recording.masks:
        start, end = start_gps - mask.start_gps, end_gps - mask.start_gps
        if start % 1 == end % 1 == 0 and start >= 0 and end <= len(mask.values):
            values = np.nan_to_num(mask.values[int(start) : int(end)]).astype(np.int32)
            channels.append(FrameChannel(get_mask_channel(recording.channel, mask.kind), values, 1))
    return channels


def _plan_files(streams: Sequence[StrainStream], suffix: str, get_key: Callable[[Recording], Hashable]) -> FilePlan:
    """Plan one file for each input, or several if its recordings differ in `get_key` or have conflicting names."""
    by_source: dict[str, list[list[Recording]]] = defaultdict(list)
    for recording in (recording for stream in streams for recording in stream.recordings):
        groups, names = by_source[recording.source], _list_output_channels(recording)
        for group in groups:
            if all(get_key(item) == get_key(recording) and not _list_output_channels(item) & names for item in group):
                group.append(recording)
                break
        else:
            groups.append([recording])
    files = [
        (_choose_stem(source, group, is_whole_input=len(groups) == 1), group)
        for source, groups in sorted(by_source.items())
        for group in groups
    ]
    stems = deduplicate_stems([stem for stem, _ in files])
    return {f"{stem}.clean.{suffix}": group for stem, (_, group) in zip(stems, files, strict=True)}


def _list_output_channels(recording: Recording) -> set[str]:
    return {recording.channel + suffix for suffix in CHANNEL_SUFFIXES.values()}


def _choose_stem(source: str, group: Sequence[Recording], *, is_whole_input: bool) -> str:
    """Return the input's stem. If that contains GPS times and `group` is only a part, the times are the part's."""
    stem = Path(source.removesuffix(".gz")).stem[:_MAX_STEM_LENGTH]
    if is_whole_input or not (match := T010150_PATTERN.fullmatch(stem)):
        return stem
    start_gps, end_gps = math.floor(group[0].start_gps), math.ceil(max(recording.end_gps for recording in group))
    return f"{match['tag']}-{start_gps}-{end_gps - start_gps}"
