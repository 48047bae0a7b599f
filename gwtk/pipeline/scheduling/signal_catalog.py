"""Collects the signals of a whole run from its triggers."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gwtk.dsp.threads import limit_blas_threads
from gwtk.io.strain.streams import SampleBlock, StrainStream
from gwtk.method.conditioning.whitening import HALF_FILTER_INPUT_S
from gwtk.method.signal_search.catalog import needs_reprocessing, select_next_signal
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.method.signal_search.whole_track import fit_whole_track, measure_signal
from gwtk.method.subtraction.standalone_search import search_protected_times
from gwtk.pipeline.rows import Row, to_signal_row
from gwtk.pipeline.scheduling.jobs import Job
from gwtk.pipeline.scheduling.scheduler import Scheduler


def build_catalog(scheduler: Scheduler) -> list[SignalRecord]:
    """Return each signal once, in order of time. The triggers on its track that missed it are processed again."""
    options, catalog, processed = scheduler.setup.options, list[SignalRecord](), list[SignalRecord]()
    known_signals = defaultdict[str, tuple[SignalRecord, ...]](tuple)
    with limit_blas_threads():
        untriggered = search_protected_times(
            scheduler.jobs.streams, options.inputs.protect, _list_trigger_signals(scheduler), options
        )
    while local_fit := select_next_signal(_list_trigger_signals(scheduler) + untriggered, processed):
        whole_fit, jobs = _fit_whole_track(scheduler, local_fit), []
        processed += [whole_fit, local_fit]
        for job in _find_jobs_to_reprocess(scheduler, local_fit, whole_fit):
            known_signals[job.trigger_id] += (whole_fit,)
            jobs.append(replace(job, known_signals=known_signals[job.trigger_id]))
        scheduler.reprocess_jobs(jobs)
        catalog.append(_fit_whole_track(scheduler, whole_fit) if jobs else whole_fit)
    return sorted(catalog, key=lambda signal: signal.gps)


def build_signal_row(scheduler: Scheduler, signal: SignalRecord) -> Row:
    """Measure a signal in each detector before and after cleaning, and return its row of ``signals.csv``."""
    options, measures = scheduler.setup.options, {}
    for stream in scheduler.jobs.streams:
        if (projection := signal.projections.get(stream.name)) and stream.contains_gps(projection.gps):
            with limit_blas_threads():
                if values := measure_signal(signal, stream, _load_track_glitches(scheduler, signal, stream), options):
                    measures[stream.name] = values
    return to_signal_row(signal, measures, options.inputs.protect)


def _list_trigger_signals(scheduler: Scheduler) -> list[SignalRecord]:
    return [signal for record in scheduler.store.records.values() for signal in record.signals]


def _load_track_glitches(scheduler: Scheduler, signal: SignalRecord, stream: StrainStream) -> list[SampleBlock]:
    (start_gps, end_gps), margin_s = signal.span, 2 * HALF_FILTER_INPUT_S
    return list(scheduler.load_glitches(stream, start_gps - margin_s, end_gps + margin_s).values())


def _fit_whole_track(scheduler: Scheduler, signal: SignalRecord) -> SignalRecord:
    subtracted = {stream: _load_track_glitches(scheduler, signal, stream) for stream in scheduler.jobs.streams}
    with limit_blas_threads():
        return fit_whole_track(signal, subtracted, scheduler.setup.options)


def _find_jobs_to_reprocess(scheduler: Scheduler, local_fit: SignalRecord, whole_fit: SignalRecord) -> Iterator[Job]:
    start_gps, end_gps = whole_fit.span
    for stream in scheduler.jobs.streams:
        for job in scheduler.jobs.find_jobs(stream, start_gps - HALF_FILTER_INPUT_S, end_gps + HALF_FILTER_INPUT_S):
            record = scheduler.store.records[job.trigger_id]
            glitch_interval = (record.row["t_start"], record.row["t_end"]) if record.glitch_range else None
            if needs_reprocessing(record.signals, glitch_interval, local_fit, whole_fit):
                yield job
