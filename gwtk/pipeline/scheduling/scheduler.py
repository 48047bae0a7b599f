"""Submits a run's jobs to an executor, and saves each result as it arrives."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from gwtk.config.tuning import CONDITIONING, DETECTION
from gwtk.io.strain.streams import SampleBlock, StrainStream
from gwtk.method.conditioning.whitening import HALF_FILTER_INPUT_S
from gwtk.pipeline.checkpoints import CheckpointStore, TriggerOutput, TriggerRecord
from gwtk.pipeline.scheduling.executors import WORKER_LOST, WORKER_LOST_REASON, Executor, Task
from gwtk.pipeline.scheduling.jobs import Job, JobIndex, schedule_batches
from gwtk.pipeline.scheduling.shared_results import SharedResults
from gwtk.pipeline.scheduling.worker import process_job, retest_job
from gwtk.pipeline.setup import RunSetup
from gwtk.report.progress import track_progress

log = logging.getLogger("gwtk")


class Scheduler:
    def __init__(
        self,
        setup: RunSetup,
        executor: Executor,
        streams: Sequence[StrainStream],
        store: CheckpointStore,
        shared: SharedResults | None = None,
        *,
        progress: bool,
    ) -> None:
        """A single-detector pass is given the `shared` results of the pass on all detectors, and reuses them."""
        self.is_search_pass, self.shared = shared is not None, shared or SharedResults(store)
        self._shares_results = len({stream.name for stream in streams}) > 1
        self.setup, self.executor, self.store, self.show_progress = setup, executor, store, progress
        self.jobs = JobIndex(streams)

    def process_jobs(self, jobs: Sequence[Job]) -> None:
        """Process the `jobs` that no earlier attempt has finished, and then the neighbours that they deblend."""
        for job in jobs:
            self.store.resume_trigger(job.trigger_id)
        finished_count = sum(job.trigger_id in self.store.records for job in jobs)
        if finished_count and not self.is_search_pass:
            log.info("Resuming: %d of %d triggers are already done.", finished_count, len(jobs))
        self._save_outputs(
            self._run_batches(jobs),
            "Search channel" if self.is_search_pass else "Extracting",
            len(jobs) - finished_count,
        )
        neighbours = [(job, neighbour) for job in jobs if (neighbour := self.store.records[job.trigger_id].neighbour)]
        if new_ids := {job.trigger_id for pair in neighbours for job in self.jobs.add_neighbour(*pair)}:
            self.process_jobs([job for job in self.jobs if job.trigger_id in new_ids])

    def reprocess_jobs(self, jobs: Sequence[Job]) -> None:
        """Replace the results of finished jobs."""
        self._save_outputs(self._run_batches(jobs, overwrite=True), "Reprocessing", len(jobs))

    def retest_stale_triggers(self, min_snr: float = 0) -> None:
        """Repeat each residual test whose strain has changed since, if its loudest tile had at least `min_snr`."""
        jobs = [job for job in self.jobs if self._is_stale(job, min_snr)]
        functions = (partial(retest_job, self.store.load_trigger(job.trigger_id)) for job in jobs)
        tasks = map(self._create_task, functions, map(self._attach_glitches, jobs), strict=True)
        self._save_outputs(self.executor.run_tasks(tasks, len(jobs)), "Testing residuals", len(jobs))

    def render_figures(self) -> None:
        from gwtk.report.figure import render_png

        trigger_ids = [job.trigger_id for job in self.jobs if self.store.needs_figure(job.trigger_id)]
        outputs = map(self.store.load_trigger, trigger_ids)
        tasks = ((item.record.row["id"], partial(render_png, item.record.row, item.arrays)) for item in outputs)
        results = self.executor.run_tasks(tasks, len(trigger_ids))
        for trigger_id, png in track_progress(results, "Plotting", len(trigger_ids), show=self.show_progress):
            if png is not WORKER_LOST:
                self.store.save_figure(trigger_id, png)

    def prepare_stream(self, stream: StrainStream, start_gps: float, end_gps: float) -> StrainStream:
        """Return the stream for a task on a GPS interval. A remote worker gets only the samples that it needs."""
        margin_s = self.setup.options.psd_seconds + 2 * DETECTION.block_s
        return (
            stream.restrict_to_interval(start_gps - margin_s, end_gps + margin_s) if self.executor.is_remote else stream
        )

    def load_glitches(
        self, stream: StrainStream, start_gps: float, end_gps: float, excluded_ids: Collection[str] = ()
    ) -> dict[str, SampleBlock]:
        """Return the subtracted glitch of each finished trigger in a GPS interval, by trigger ID."""
        ids = (job.trigger_id for job in self.jobs.find_jobs(stream, start_gps, end_gps))
        return {
            key: self.store.load_glitch(key) for key in ids if self.store.has_glitch(key) and key not in excluded_ids
        }

    def _is_stale(self, job: Job, min_snr: float) -> bool:
        """Return whether a glitch in the job's segment has been subtracted or reverted since its residual test."""
        record, margin_s = self.store.records[job.trigger_id], CONDITIONING.half_segment_s
        if record.row.get("leftover_snr", -1) < min_snr:
            return False
        changed_rows = (
            self.store.records[other.trigger_id].row
            for other in self.jobs.find_jobs(job.stream, job.gps - HALF_FILTER_INPUT_S, job.gps + HALF_FILTER_INPUT_S)
            if other is not job
            and self.store.has_glitch(other.trigger_id) != (other.trigger_id in record.subtracted_ids)
        )
        return any(
            (row.get("t_start") or row["gps"]) - margin_s < job.gps < (row.get("t_end") or row["gps"]) + margin_s
            for row in changed_rows
        )

    def _run_batches(self, jobs: Sequence[Job], *, overwrite: bool = False) -> Iterator[tuple[Job, TriggerOutput]]:
        """Run the unfinished `jobs`, or all of them with `overwrite`.

        A job sees the glitches of earlier batches only, so that resuming a run does not change its result.
        """
        pending_ids = {job.trigger_id for job in jobs}
        for batch in schedule_batches(jobs):
            selected = [job for job in batch if overwrite or job.trigger_id not in self.store.records]
            remaining = []
            for job in selected:
                if self.is_search_pass and (output := self.shared.pop_output(self._attach_glitches(job, pending_ids))):
                    yield job, output
                else:
                    remaining.append(job)
            prepared: Iterable[Job] = (self._attach_glitches(job, pending_ids) for job in remaining)
            prepared = map(self.shared.mark_if_shared, prepared) if self._shares_results else prepared
            tasks = (self._create_task(process_job, job) for job in prepared)
            for job, output in self.executor.run_tasks(tasks, len(remaining)):
                if self._shares_results:
                    self.shared.add_output(job, None if output is WORKER_LOST else output)
                yield job, output
            pending_ids -= {job.trigger_id for job in batch}

    def _attach_glitches(self, job: Job, excluded_ids: Collection[str] = ()) -> Job:
        """Return the job with the glitches that other triggers nearby have subtracted so far."""
        margin_s = self.setup.options.psd_seconds
        subtracted = self.load_glitches(job.stream, job.gps - margin_s, job.gps + margin_s, excluded_ids)
        subtracted.pop(job.trigger_id, None)
        return replace(job, subtracted=subtracted)

    def _create_task(self, function: Callable[[RunSetup, Job], TriggerOutput], job: Job) -> Task:
        stream, *others = (self.prepare_stream(item, job.gps, job.gps) for item in (job.stream, *job.other_streams))
        return job, partial(function, self.setup, replace(job, stream=stream, other_streams=others))

    def _save_outputs(self, results: Iterable[tuple[Job, TriggerOutput]], description: str, count: int) -> None:
        for job, output in track_progress(results, description, count, show=self.show_progress):
            if output is WORKER_LOST:
                output = TriggerOutput(
                    TriggerRecord(job.id_columns | {"status": "failed", "reason": WORKER_LOST_REASON})
                )
            self.store.save_trigger(output)
