"""A pass processes all triggers of some streams. A run makes one on all detectors, and one on each detector alone."""

import logging
from collections import defaultdict
from typing import NamedTuple

from gwtk.io.directories import sanitize_file_name
from gwtk.method.conditioning.nonstationarity.disturbance import Disturbance
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.pipeline.checkpoints import CheckpointStore
from gwtk.pipeline.inputs.run_data import RunData
from gwtk.pipeline.rows import BELOW_THRESHOLD_STATUS, DUPLICATE_STATUS, Row
from gwtk.pipeline.scheduling.jobs import JobIndex
from gwtk.pipeline.scheduling.scan_rounds import ScanRounds
from gwtk.pipeline.scheduling.scheduler import Scheduler
from gwtk.pipeline.scheduling.signal_catalog import build_catalog

log = logging.getLogger("gwtk")


class PassResult(NamedTuple):
    jobs: JobIndex
    store: CheckpointStore
    signals: list[SignalRecord]
    disturbances: dict[str, list[Disturbance]]
    """By channel."""

    def list_rows(self) -> list[Row]:
        rows = (self.store.records[job.trigger_id].row for job in self.jobs)
        return [row for row in rows if row["status"] not in (DUPLICATE_STATUS, BELOW_THRESHOLD_STATUS)]


def run_pass(scheduler: Scheduler, run_data: RunData, min_retested_snr: float = 0) -> PassResult:
    """Process the triggers of the scheduler's streams. Stale residuals from `min_retested_snr` are tested again."""
    jobs, disturbances = scheduler.jobs, defaultdict[str, list[Disturbance]](list)
    if run_data.triggers is None:
        for stream, items in ScanRounds(scheduler, run_data.span).run_until_converged().items():
            disturbances[stream.channel] += items
    else:
        triggers = {stream: run_data.triggers_by_stream[stream] for stream in jobs.streams}
        scheduler.process_jobs(jobs.add_user_triggers(triggers))
        for job in jobs:
            disturbances[job.stream.channel] += scheduler.store.records[job.trigger_id].disturbances
    signals = build_catalog(scheduler)
    scheduler.retest_stale_triggers(min_retested_snr)
    return PassResult(jobs, scheduler.store, signals, disturbances)


def run_search_passes(
    scheduler: Scheduler, run_data: RunData, network: PassResult, min_retested_snr: float
) -> dict[str, PassResult]:
    """Return for each detector the pass that a run on that detector alone would make.

    A search estimates its background from time slides, which requires that no detector's strain depends on another's.
    `scheduler` has made the `network` pass, whose results are reused wherever the inputs are equal.
    """
    names = dict.fromkeys(stream.name for stream in run_data.streams)
    if len(names) == 1:
        return dict.fromkeys(names, network)
    passes = {}
    for index, name in enumerate(names):
        streams = [stream for stream in run_data.streams if stream.name == name]
        store = scheduler.store.create_child(f"search_{index}_{sanitize_file_name(name)}")
        single = Scheduler(
            scheduler.setup, scheduler.executor, streams, store, scheduler.shared, progress=scheduler.show_progress
        )
        passes[name] = run_pass(single, run_data, min_retested_snr)
        if failed := [row for row in passes[name].list_rows() if row["status"] == "failed"]:
            log.warning("%d triggers failed in the search channel of %s: %s", len(failed), name, failed[0]["reason"])
    return passes
