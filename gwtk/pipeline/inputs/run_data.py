"""Opens and validates a run's strain and triggers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gwtk.core import Array, Box, GwtkError
from gwtk.io.strain import gwosc
from gwtk.io.strain.channels import StrainRequest
from gwtk.io.strain.detectors import check_distinguishable, select_strain
from gwtk.io.strain.loader import open_strain, validate_recordings
from gwtk.io.strain.streams import Recording, StrainStream, join_recordings
from gwtk.io.tables.segments import coalesce_intervals, find_uncovered_intervals, read_segments
from gwtk.io.tables.triggers import Trigger, read_triggers
from gwtk.method.conditioning.segments import find_contiguous_strain, get_min_duration_s
from gwtk.pipeline.inputs.user_psd import attach_user_asds
from gwtk.pipeline.options import InputOptions, RunOptions

log = logging.getLogger("gwtk")


@dataclass(frozen=True)
class RunData:
    streams: list[StrainStream]
    triggers: list[Trigger] | None
    """None if the streams are to be scanned."""
    span: tuple[float, float] | None = None
    """The GPS interval from which triggers are taken, if not all of the data."""
    explicit_times: frozenset[float] = frozenset()
    """The times of the triggers that come from ``--gps`` and ``--box``, and not from a table."""

    @property
    def recordings(self) -> list[Recording]:
        return [recording for stream in self.streams for recording in stream.recordings]

    @cached_property
    def triggers_by_stream(self) -> dict[StrainStream, list[Trigger]]:
        """The triggers that apply to each stream, in order of time."""
        triggers = self.triggers or []
        return {stream: [triggers[index] for index in indices] for stream, indices in self._trigger_indices.items()}

    @cached_property
    def uncovered_triggers(self) -> list[Trigger]:
        covered = {index for indices in self._trigger_indices.values() for index in indices}
        return [trigger for index, trigger in enumerate(self.triggers or ()) if index not in covered]

    @property
    def uncovered_times(self) -> list[float]:
        """The `explicit_times` that no stream covers."""
        return [trigger.gps for trigger in self.uncovered_triggers if trigger.gps in self.explicit_times]

    @property
    def uncovered_row_count(self) -> int:
        """The number of rows of trigger tables that no stream covers."""
        return len(self.uncovered_triggers) - len(self.uncovered_times)

    @cached_property
    def _trigger_indices(self) -> dict[StrainStream, list[int]]:
        triggers, (start, end) = self.triggers or [], self.span or (-np.inf, np.inf)
        times: Array = np.array([trigger.gps for trigger in triggers])
        order, indices = np.argsort(times, kind="stable"), {}
        for stream in self.streams:
            first, last = np.searchsorted(times, [max(stream.start_gps, start), min(stream.end_gps, end)], sorter=order)
            indices[stream] = [
                index for index in order[first:last].tolist() if matches_detector(triggers[index], stream)
            ]
        return indices


def matches_detector(trigger: Trigger, stream: StrainStream) -> bool:
    """Return whether both have the same detector. An unknown detector matches any."""
    return None in (trigger.detector, stream.detector) or trigger.detector == stream.detector


def open_inputs(options: RunOptions, series: Sequence[Recording], table: object = None) -> RunData:
    """Fetch, open and validate the inputs. `series` and `table` are strain and triggers that are in memory."""
    inputs = options.inputs
    paths, span = list(inputs.data), inputs.span
    if (paths or series) and (inputs.event or inputs.detectors):
        raise GwtkError("--event and --detector fetch strain from GWOSC. Omit them when you give strain files.")
    if not paths and not series:
        if inputs.event is None and span is None:
            return _open_example(options)
        paths, span = gwosc.fetch_strain(inputs.event, span, inputs.detectors, round(inputs.sample_rate or 4096))
    explicit = [Trigger(gps) for gps in inputs.gps] + [
        Trigger((start + end) / 2, box=Box((start - end) / 2, (end - start) / 2, low_hz, high_hz))
        for start, end, low_hz, high_hz in inputs.boxes
    ]
    min_snr = options.scan.snr if inputs.min_snr is None else inputs.min_snr
    triggers = [*explicit, *read_triggers(inputs.triggers, min_snr, table)]
    has_triggers = explicit or inputs.triggers or table is not None
    streams = attach_user_asds(open_streams(options, paths, series), options)
    run_data = RunData(streams, triggers if has_triggers else None, span, frozenset(item.gps for item in explicit))
    _validate_coverage(run_data, inputs)
    if not options.force:
        check_distinguishable(streams)
    # Estimating the ASD rejects coloured data. Doing so now means that the error leaves no output directory.
    for stream in streams if options.whitened else ():
        for segment in find_contiguous_strain(stream, stream.sample_count // 2, stream.sample_count // 2 + 1, options)[
            0
        ]:
            if segment.is_long_enough:
                segment.estimate_asd(stream, options)
    return run_data


def open_streams(options: RunOptions, paths: Sequence[str], series: Sequence[Recording]) -> list[StrainStream]:
    inputs, segments = options.inputs, options.inputs.segments
    observing = read_segments(segments) if isinstance(segments, str) else segments and coalesce_intervals(segments)
    recordings = open_strain(paths, StrainRequest(inputs.channels, inputs.sample_rate, inputs.start)) if paths else []
    recordings = validate_recordings(select_strain([*recordings, *series], inputs.channels))
    if inputs.start is not None and all(recording.start_gps != inputs.start for recording in recordings):
        log.warning(
            "--start %s is ignored, because the input specifies its start: %s.", inputs.start, recordings[0].start_gps
        )
    if observing is not None:
        recordings = [
            replace(item, unobserved_intervals=find_uncovered_intervals(observing, item.start_gps, item.end_gps))
            for item in recordings
        ]
        if all(item.unobserved_intervals == ((item.start_gps, item.end_gps),) for item in recordings):
            source = segments if isinstance(segments, str) else "the list"
            raise GwtkError(f"No segment in {source} overlaps the data ({_format_times(join_recordings(recordings))}).")
    streams = join_recordings(recordings)
    longest = max(streams, key=lambda stream: stream.end_gps - stream.start_gps)
    if (duration_s := longest.sample_count / longest.sample_rate) < (min_s := get_min_duration_s(options.whitened)):
        raise GwtkError(f"{longest.format_source(0)} is {duration_s:g} s long. Whitening needs at least {min_s:g} s.")
    return streams


def _validate_coverage(run_data: RunData, inputs: InputOptions) -> None:
    """Raise if a requested time or frequency lies outside the data."""
    streams, span, triggers = run_data.streams, run_data.span, run_data.triggers
    if span and not any(stream.start_gps < span[1] and stream.end_gps > span[0] for stream in streams):
        raise GwtkError(f"The span {span[0]} to {span[1]} is outside the data ({_format_times(streams)}).")
    for gps in inputs.protect:
        if not any(stream.contains_gps(gps) for stream in streams):
            raise GwtkError(f"--protect {gps} is outside the data ({_format_times(streams)}).")
    for start, end in inputs.protect_span:
        if not any(stream.start_gps <= end and start < stream.end_gps for stream in streams):
            raise GwtkError(f"--protect-span {start},{end} is outside the data ({_format_times(streams)}).")
    if triggers and len(run_data.uncovered_triggers) == len(triggers):
        first, other_count = triggers[0], len(triggers) - 1
        subject = f"GPS {first.gps} in {first.detector}" if first.detector else f"GPS {first.gps}"
        scope = "the data or the span" if span else "the data"
        others = f", as are the other {other_count} times" if other_count else ""
        raise GwtkError(f"{subject} is outside {scope}{others} ({_format_times(streams)}).")
    nyquist_hz = max(stream.sample_rate for stream in streams) / 2
    if invalid_hz := [low_hz for _, _, low_hz, _ in inputs.boxes if low_hz >= nyquist_hz]:
        raise GwtkError(f"A box starts at {invalid_hz[0]:g} Hz, but the data ends at {nyquist_hz:g} Hz.")


def _format_times(streams: Sequence[StrainStream]) -> str:
    text = "; ".join(f"{item.format_source(0)}: {item.start_gps:.1f} to {item.end_gps:.1f}" for item in streams[:3])
    return f"{text}; ..." if len(streams) > 3 else text


def _open_example(options: RunOptions) -> RunData:
    from gwtk.simulation.injections import simulate_builtin_example

    if options.inputs != InputOptions() or options.whitened:
        raise GwtkError("No strain is given. Name the files first, or fetch them with --event or --span.")
    log.info("No data given: running on the built-in simulated example.")
    simulation = simulate_builtin_example()
    triggers = [Trigger(injection.gps) for injection in simulation.injections]
    return RunData(join_recordings([simulation.to_recording("example")]), triggers)
