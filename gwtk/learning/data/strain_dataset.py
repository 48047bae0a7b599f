"""Builds examples from real strain: at the times in a table, from files in class directories, or from a scan."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gwtk.core import GwtkError
from gwtk.io.class_directories import find_dataset_files
from gwtk.io.file_cache import get_file_signature
from gwtk.io.strain import gwosc
from gwtk.io.strain.loader import is_strain_file
from gwtk.io.strain.streams import StrainStream
from gwtk.io.tables.labels import LabelledTrigger, read_labels
from gwtk.io.tables.triggers import Trigger
from gwtk.learning.examples import Example, subsample_per_class
from gwtk.learning.options import DataOptions, TrainOptions
from gwtk.method.conditioning.whitening import whiten_strain
from gwtk.method.detection import scan
from gwtk.pipeline.inputs.run_data import matches_detector, open_streams
from gwtk.pipeline.options import InputOptions, RunOptions

log = logging.getLogger("gwtk")

MAX_SINGLE_EXAMPLE_DURATION_S = 16.0
"""An unlabelled file up to this duration is one example. A longer one yields an example per trigger."""
_MAX_CENTRE_OFFSET_S = 0.5
"""A trigger within this offset from a file's centre is assumed to be the one that the file was extracted for."""
_CLUSTER_GAPS_S = (64.0, 16.0, 4.0)
"""Separations within which glitches stay in the same split: the durations of a PSD estimate, a segment and a view."""


@dataclass(frozen=True)
class SegmentLoader:
    """A callable that returns the whitened segment around one trigger."""

    stream: StrainStream
    gps: float
    options: RunOptions

    def __call__(self) -> object:
        return whiten_strain(self.stream, self.gps, self.options).segment


def find_strain_examples(
    options: DataOptions, *, label_by_directory: bool, classes: Collection[str] | None, labelled_only: bool
) -> list[Example]:
    inputs = InputOptions(channels=options.channels, sample_rate=options.sample_rate)
    run_options = RunOptions(inputs=inputs, whitened=options.whitened)
    if options.triggers or options.gps:
        rows = [LabelledTrigger(Trigger(gps)) for gps in options.gps] + (
            read_labels(options.triggers, run_options.scan.snr) if options.triggers else []
        )
        rows = [row for row in rows if not labelled_only or (row.label and (classes is None or row.label in classes))]
        if isinstance(options, TrainOptions) and options.samples and not _get_local_paths(rows, options):
            rows = subsample_per_class(rows, options.samples, options.seed)  # so that only their strain is downloaded
        labelled_loaders = list(_build_loaders_from_table(rows, options, run_options)) if rows else []
    else:
        labelled_loaders = list(_build_loaders_from_files(options.data, run_options, label_by_directory, labelled_only))
    examples = []
    for (loader, label), group_keys in zip(
        labelled_loaders, _compute_group_keys([loader for loader, _ in labelled_loaders]), strict=True
    ):
        stream, gps = loader.stream, loader.gps
        id_columns = {"source": stream.get_recording(stream.to_index(gps)).source, "channel": stream.channel}
        nearby_recordings = [
            recording
            for recording in stream.recordings
            if recording.start_gps - run_options.psd_seconds < gps < recording.end_gps + run_options.psd_seconds
        ]
        cache_key = ascii(
            [
                [get_file_signature(Path(recording.source)) for recording in nearby_recordings],
                stream.channel,
                stream.sample_rate,
                gps,
                run_options.whitened,
            ]
        )
        examples.append(
            Example(id_columns | {"ifo": stream.detector, "gps": gps}, label, loader, cache_key, group_keys)
        )
    return examples


def _get_local_paths(rows: Sequence[LabelledTrigger], options: DataOptions) -> Sequence[str]:
    return options.data or sorted({row.source for row in rows if row.source})


def _build_loaders_from_table(
    rows: Sequence[LabelledTrigger], options: DataOptions, run_options: RunOptions
) -> Iterator[tuple[SegmentLoader, str | None]]:
    streams = open_streams(run_options, _get_local_paths(rows, options) or _fetch_gwosc_files(rows, options), [])
    streams_by_path: dict[Path, set[StrainStream]] = {}
    for stream in streams:
        for recording in stream.recordings:
            streams_by_path.setdefault(Path(recording.source).resolve(), set()).add(stream)
    start_times, end_times, outside_rows = (
        np.array([stream.start_gps for stream in streams]),
        np.array([stream.end_gps for stream in streams]),
        [],
    )
    for row in rows:
        source_streams = streams_by_path.get(Path(row.source).resolve()) if row.source else None
        covering_streams = (
            streams[index] for index in np.flatnonzero((start_times <= row.trigger.gps) & (row.trigger.gps < end_times))
        )
        matching_streams = [
            stream
            for stream in covering_streams
            if matches_detector(row.trigger, stream) and (not source_streams or stream in source_streams)
        ]
        outside_rows += [] if matching_streams else [row]
        yield from ((SegmentLoader(stream, row.trigger.gps, run_options), row.label) for stream in matching_streams)
    if len(outside_rows) == len(rows):
        raise GwtkError(f"Every time in {options.triggers or '--gps'} is outside the data.")
    if outside_rows:
        log.info("%d of the %d times are outside the data.", len(outside_rows), len(rows))


def _fetch_gwosc_files(rows: Sequence[LabelledTrigger], options: DataOptions) -> list[str]:
    """Download the GWOSC files that cover `rows`, and return their paths. Unreleased times are skipped."""
    if not all(row.trigger.detector for row in rows):
        raise GwtkError(
            f"No strain is given, and {options.triggers} has no ifo column for a GWOSC download. "
            "Pass strain files, or add the column."
        )
    gps_by_file = {
        (str(row.trigger.detector), row.trigger.gps // gwosc.FILE_DURATION_S): row.trigger.gps for row in rows
    }
    sample_rate = round(options.sample_rate or 4096)
    gigabytes = len(gps_by_file) * gwosc.FILE_DURATION_S * sample_rate * gwosc.FILE_BYTES_PER_SAMPLE / 1e9
    log.info(
        "No strain is given: fetching %d files from GWOSC, about %.1f GB. Use fewer rows to reduce the download.",
        len(gps_by_file),
        gigabytes,
    )
    files, errors = [], []
    for (detector, _), gps in sorted(gps_by_file.items()):
        try:
            files += gwosc.fetch_strain(None, (gps, gps), [detector], sample_rate)[0]
        except gwosc.StrainNotReleasedError as error:
            errors.append(error)
    if not files:
        raise errors[0]
    return files


def _build_loaders_from_files(
    paths: Sequence[str], run_options: RunOptions, label_by_directory: bool, labelled_only: bool
) -> Iterator[tuple[SegmentLoader, str | None]]:
    """Yield a loader and a label for each example.

    A labelled or short file is one example, at the loudest trigger near its centre, or else at its loudest trigger.
    """
    for dataset_file in find_dataset_files(
        paths, is_strain_file, "strain", (lambda _: None) if label_by_directory else None
    ):
        if dataset_file.label is None and labelled_only:
            continue
        for stream in open_streams(run_options, [str(dataset_file.path)], []):
            triggers = [tile for tile in scan.find_triggers(stream, run_options) if tile.snr >= run_options.scan.snr]
            centre_gps = (stream.start_gps + stream.end_gps) / 2
            if dataset_file.label is None and stream.end_gps - stream.start_gps > MAX_SINGLE_EXAMPLE_DURATION_S:
                yield from ((SegmentLoader(stream, tile.time_s, run_options), None) for tile in triggers)
            else:
                selected_tile = max(
                    triggers,
                    key=lambda tile: (abs(tile.time_s - centre_gps) < _MAX_CENTRE_OFFSET_S, tile.snr),
                    default=None,
                )
                yield (
                    SegmentLoader(stream, selected_tile.time_s if selected_tile else centre_gps, run_options),
                    dataset_file.label,
                )


def _compute_group_keys(loaders: Sequence[SegmentLoader]) -> list[tuple[object, ...]]:
    """Return each loader's single-linkage time cluster for each of `_CLUSTER_GAPS_S`, across all detectors."""
    times = np.array([loader.gps for loader in loaders])
    order = np.argsort(times)
    cluster_indices = np.zeros((len(loaders), len(_CLUSTER_GAPS_S)), int)
    cluster_indices[order] = np.cumsum(
        np.diff(times[order], prepend=times[order[:1]])[:, None] > _CLUSTER_GAPS_S, axis=0
    )
    # Files without GPS metadata all have the same start time, so the finest key is the file name.
    return [
        (*indices, loader.stream.recordings[0].source)
        for indices, loader in zip(cluster_indices.tolist(), loaders, strict=True)
    ]
