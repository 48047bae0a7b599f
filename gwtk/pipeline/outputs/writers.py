"""The names of a run's output files, and the function that writes each."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gwtk.io.atomic import write_text
from gwtk.io.directories import deduplicate_stems, sanitize_file_name
from gwtk.io.strain.caches import CacheEntry, write_cache
from gwtk.io.strain.streams import GpsIntervals, StrainStream
from gwtk.io.tables.burst_export import write_omicron_hdf5, write_sngl_burst
from gwtk.io.tables.export import write_csv
from gwtk.io.tables.psd import write_psd
from gwtk.io.tables.segments import coalesce_intervals, find_uncovered_intervals, write_segments
from gwtk.pipeline.options import RunOptions
from gwtk.pipeline.outputs.cleaned_strain import CleanedStrain
from gwtk.pipeline.outputs.directory import RUN_RECORD_FILENAME, TRIGGER_DIRECTORY_NAME
from gwtk.pipeline.outputs.gating import Gate, find_gates, format_gating_file
from gwtk.pipeline.outputs.strain_files import (
    FilePlan,
    plan_frame_files,
    plan_hdf5_files,
    plan_network_frames,
    write_gwf,
    write_hdf5,
    write_network_frame,
)
from gwtk.pipeline.result import Result
from gwtk.pipeline.rows import (
    DISTURBANCE_COLUMNS,
    TRIGGER_COLUMNS,
    Row,
    list_signal_columns,
    to_burst_trigger,
    to_signal_row,
)
from gwtk.pipeline.scheduling.passes import PassResult
from gwtk.report.run_page import render_run_page


class FinishedRun(NamedTuple):
    result: Result
    strain: CleanedStrain


FileWriter = Callable[[Path, FinishedRun], None]


def plan_output_files(
    streams: Sequence[StrainStream], options: RunOptions, provenance: Mapping[str, str]
) -> dict[str, FileWriter]:
    """Return each file's writer by its name, in order. ``results.csv`` is last, so that it marks a finished run."""
    by_channel = defaultdict(list)
    for stream in streams:
        prefix = f"{stream.detector}-" if stream.detector and not stream.channel.startswith(stream.detector) else ""
        by_channel[sanitize_file_name(prefix + stream.channel)].append(stream)
    frames, writers = plan_frame_files(streams) if options.frames else {}, dict[str, FileWriter]()
    network_frames = plan_network_frames(frames)
    for write, plan in (
        (write_hdf5, plan_hdf5_files(streams)),
        (write_gwf, frames),
        (write_network_frame, network_frames),
    ):
        writers |= {name: partial(_write_strain, write, content, provenance) for name, content in plan.items()}
    if frames:
        entries = [CacheEntry(name, "X", "", frame.start_gps, frame.end_gps) for name, frame in network_frames.items()]
        writers["clean.lcf"] = partial(_write_cache, entries or _list_cache_entries(frames))
    for name, group in by_channel.items():
        if frames and len(by_channel) > 1:  # LAL cannot read a cache in which two files cover one time
            recordings = {recording for stream in group for recording in stream.recordings}
            channel_frames = {key: content for key, content in frames.items() if recordings & {*content}}
            writers[f"{name}.lcf"] = partial(_write_cache, _list_cache_entries(channel_frames))
        protected_spans = coalesce_intervals(options.inputs.protect_span)
        writers[f"{name}.segments.txt"] = partial(_write_modified_segments, group, protected_spans)
        writers[f"{name}.gating.txt"] = partial(_write_gates, group, options.inputs.protected_intervals)
        writers[f"{name}.vetoes.txt"] = partial(_write_vetoes, group, options.inputs.protected_intervals)
    export_stems = deduplicate_stems([_choose_export_stem(group) for group in by_channel.values()])
    for stem, group in zip(export_stems, by_channel.values(), strict=True):
        writers |= dict.fromkeys(
            (f"{stem}.h5", f"{stem}.xml.gz"), partial(_export_triggers, group, options.inputs.span)
        )
    return writers | {
        "signals.csv": lambda path, run: write_csv(
            path, list_signal_columns(run.result.detectors), run.result.signal_rows
        ),
        "disturbances.csv": lambda path, run: write_csv(path, DISTURBANCE_COLUMNS, run.result.disturbance_rows),
        "index.html": _write_report,
        "results.csv": lambda path, run: write_csv(path, TRIGGER_COLUMNS, run.result.rows),
    }


def write_trigger_psds(directory: Path, result: Result) -> None:
    for row in result.rows:
        if "leftover_snr" in row:
            arrays = result.checkpoints.load_trigger(row["id"]).arrays
            path = directory / TRIGGER_DIRECTORY_NAME / f"{row['id']}.psd.txt"
            write_psd(path, float(arrays["asd_step"]), arrays["asd"] ** 2)


def _write_strain(
    write: Callable[..., None], content: object, provenance: Mapping[str, str], path: Path, run: FinishedRun
) -> None:
    write(path, content, run.strain, provenance)


def _list_cache_entries(frames: FilePlan) -> list[CacheEntry]:
    return [
        CacheEntry(name, (first.detector or "X")[0], first.channel, first.start_gps, first.end_gps)
        for name, (first, *_) in frames.items()
    ]


def _write_cache(entries: Sequence[CacheEntry], path: Path, _run: FinishedRun) -> None:
    write_cache(path, entries)


def _write_modified_segments(
    streams: Sequence[StrainStream], protected_spans: GpsIntervals, path: Path, run: FinishedRun
) -> None:
    # A quarter of a sample keeps the first changed sample inside, whatever the rounding of GPS times.
    intervals = [
        (stream.to_gps(glitch_range[0]) - 0.25 / stream.sample_rate, stream.to_gps(glitch_range[1]))
        for stream in streams
        for job in run.strain.network.jobs.find_jobs(stream)
        if (glitch_range := run.strain.network.store.records[job.trigger_id].glitch_range)
    ]
    write_segments(
        path, [item for interval in intervals for item in find_uncovered_intervals(protected_spans, *interval)]
    )


def _find_search_gates(
    streams: Sequence[StrainStream], protected: Sequence[tuple[float, float]], run: FinishedRun
) -> list[Gate]:
    """Return the gates of the search channel. Like that channel, they depend on no other detector."""
    search = run.strain.search[streams[0].name]
    signal_rows = [to_signal_row(signal, {}, ()) for signal in search.signals]
    data_intervals = [(stream.start_gps, stream.end_gps) for stream in streams]
    return find_gates(_select_rows(streams, search), signal_rows, protected, data_intervals)


def _write_gates(
    streams: Sequence[StrainStream], protected: Sequence[tuple[float, float]], path: Path, run: FinishedRun
) -> None:
    write_text(path, format_gating_file(_find_search_gates(streams, protected, run)))


def _write_vetoes(
    streams: Sequence[StrainStream], protected: Sequence[tuple[float, float]], path: Path, run: FinishedRun
) -> None:
    gates = _find_search_gates(streams, protected, run)
    write_segments(path, [(gps - half_width_s, gps + half_width_s) for gps, half_width_s, _ in gates])


def _choose_export_stem(streams: Sequence[StrainStream]) -> str:
    """Return a name in the LIGO convention (T050017), from which hveto and gwpy take a file's times."""
    start_gps = math.floor(min(stream.start_gps for stream in streams))
    duration_s = math.ceil(max(stream.end_gps for stream in streams)) - start_gps
    tag = sanitize_file_name(streams[0].channel.rpartition(":")[2]).replace("-", "_").replace(".", "_")
    return f"{streams[0].detector or 'X1'}-{tag}_GWTK-{start_gps}-{duration_s}"


def _export_triggers(
    streams: Sequence[StrainStream], span: tuple[float, float] | None, path: Path, run: FinishedRun
) -> None:
    triggers = [to_burst_trigger(row) for row in _select_rows(streams, run.strain.network) if "peak_snr" in row]
    if path.suffix == ".h5":
        start_gps, end_gps = span or (-math.inf, math.inf)
        intervals = [(max(stream.start_gps, start_gps), min(stream.end_gps, end_gps)) for stream in streams]
        write_omicron_hdf5(path, triggers, [(start, end) for start, end in intervals if start < end])
    else:
        write_sngl_burst(path, triggers, streams[0].detector or "", streams[0].channel.rpartition(":")[2])


def _select_rows(streams: Sequence[StrainStream], source: PassResult) -> list[Row]:
    trigger_ids = {job.trigger_id for stream in streams for job in source.jobs.find_jobs(stream)}
    return [row for row in source.list_rows() if row["id"] in trigger_ids]


def _write_report(path: Path, run: FinishedRun) -> None:
    record, result = json.loads((path.parent / RUN_RECORD_FILENAME).read_bytes()), run.result
    figure_paths = (path.parent / TRIGGER_DIRECTORY_NAME).glob("*.png")
    figures = {figure.stem: f"{TRIGGER_DIRECTORY_NAME}/{figure.name}" for figure in figure_paths}
    write_text(path, render_run_page(record, result.rows, result.signal_rows, result.disturbance_rows, figures))
