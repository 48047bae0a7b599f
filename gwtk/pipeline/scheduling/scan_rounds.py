"""Cleans whole streams in rounds: scan, subtract, and scan the changed blocks again, until no new trigger appears.

Clustering keeps only the loudest of nearby peaks, so each round can find glitches that the previous one could not.
"""

from collections.abc import Sequence
from dataclasses import astuple, replace
from functools import partial
from itertools import groupby

from gwtk.config.tuning import DETECTION
from gwtk.core import GwtkError
from gwtk.dsp.tiles import Tile
from gwtk.io.strain.streams import SampleBlock, StrainStream
from gwtk.method.conditioning.nonstationarity.disturbance import Disturbance, crop_disturbances
from gwtk.method.conditioning.whitening import HALF_FILTER_INPUT_S
from gwtk.method.detection.clustering import select_triggers
from gwtk.method.detection.scan import ScanResult, crop_scan_result, list_blocks, scan_blocks
from gwtk.pipeline.rows import DUPLICATE_STATUS
from gwtk.pipeline.scheduling.executors import WORKER_LOST, Task
from gwtk.pipeline.scheduling.jobs import Job
from gwtk.pipeline.scheduling.scheduler import Scheduler
from gwtk.pipeline.scheduling.shared_results import hash_inputs
from gwtk.report.progress import track_progress

CHUNK_DURATION_S = 16 * DETECTION.block_s
"""The strain that one task scans."""


class ScanRounds:
    def __init__(self, scheduler: Scheduler, span: tuple[float, float] | None) -> None:
        """`span` is the GPS interval from which triggers are taken, if not all of the data."""
        self._scheduler, self._options, self._span = scheduler, scheduler.setup.options, span
        self._jobs, self._store = scheduler.jobs, scheduler.store
        self._results: dict[StrainStream, dict[int, ScanResult]] = {stream: {} for stream in self._jobs.streams}
        """The latest scan of each block, by its GPS start."""

    def run_until_converged(self) -> dict[StrainStream, list[Disturbance]]:
        """Run up to ``scan.rounds`` rounds, and return the disturbances in each stream's final strain."""
        pending = {stream: list(list_blocks(stream, self._span)) for stream in self._results}
        for _ in range(self._options.scan.rounds):
            self._scan_blocks(pending)
            new_jobs = {stream: self._jobs.add_scan_triggers(stream, self._find_triggers(stream)) for stream in pending}
            self._scheduler.process_jobs([job for jobs in new_jobs.values() for job in jobs])
            pending = {
                stream: blocks
                for stream, jobs in new_jobs.items()
                if (blocks := self._find_changed_blocks(stream, jobs))
            }
        return {
            stream: crop_disturbances(
                (item for result in results.values() for item in result.disturbances), *self._get_interval(stream)
            )
            for stream, results in self._results.items()
        }

    def _get_interval(self, stream: StrainStream) -> tuple[float, float]:
        return self._span or (stream.start_gps, stream.end_gps)

    def _find_triggers(self, stream: StrainStream) -> list[Tile]:
        start, end = self._get_interval(stream)
        peaks = [
            peak for result in self._results[stream].values() for peak in result.peaks if start <= peak.time_s < end
        ]
        earlier = [
            replace(job.metadata.tile, time_s=job.gps) for job in self._jobs.find_jobs(stream) if job.metadata.tile
        ]
        return [
            tile for tile in select_triggers(peaks, self._options.scan, earlier) if not self._was_kept(stream, tile)
        ]

    def _was_kept(self, stream: StrainStream, tile: Tile) -> bool:
        """Return whether an earlier trigger in the tile's cluster preserved a signal, or subtracted nothing."""
        window_s = self._options.scan.window
        jobs = self._jobs.find_jobs(stream, tile.time_s - window_s, tile.time_s + window_s)
        rows = (self._store.records[job.trigger_id].row for job in jobs)
        return any(row["status"] not in ("subtracted", DUPLICATE_STATUS) or row.get("signal") for row in rows)

    def _find_changed_blocks(self, stream: StrainStream, jobs: Sequence[Job]) -> list[int]:
        times = [job.gps for job in jobs if self._store.has_glitch(job.trigger_id)]
        intervals = ((gps - HALF_FILTER_INPUT_S, gps + HALF_FILTER_INPUT_S) for gps in times)
        return sorted(
            {block for interval in intervals for block in list_blocks(stream, interval)} & {*self._results[stream]}
        )

    def _scan_blocks(self, blocks_by_stream: dict[StrainStream, list[int]]) -> None:
        """Scan the blocks in chunks, except those that an earlier attempt or pass has scanned with the same inputs."""
        store, pending = self._scheduler.shared.store, dict[str, tuple[StrainStream, list[int]]]()
        for stream, all_blocks in blocks_by_stream.items():
            for _, group in groupby(all_blocks, lambda block: block // CHUNK_DURATION_S):
                blocks = list(group)
                name = f"scan_{hash_inputs(stream, self._load_glitches(stream, blocks), blocks)}"
                if saved := store.load_json(name):
                    peaks = [Tile(*fields) for fields in saved["peaks"]]
                    self._add_result(stream, blocks, ScanResult(peaks, [Disturbance(*item) for item in saved["named"]]))
                else:
                    pending[name] = stream, blocks
        tasks = (self._create_task(name, *chunk) for name, chunk in pending.items())
        results = self._scheduler.executor.run_tasks(tasks, len(pending), releases_gil=True)
        for name, result in track_progress(results, "Scanning", len(pending), show=self._scheduler.show_progress):
            stream, blocks = pending[name]
            if result is WORKER_LOST:
                raise GwtkError(f"Every worker that scanned from GPS {blocks[0]} died.")
            store.save_json(name, {"peaks": [*map(astuple, result.peaks)], "named": result.disturbances})
            self._add_result(stream, blocks, result)

    def _load_glitches(self, stream: StrainStream, blocks: list[int]) -> list[SampleBlock]:
        margin_s = self._options.psd_seconds
        glitches = self._scheduler.load_glitches(
            stream, blocks[0] - margin_s, blocks[-1] + DETECTION.block_s + margin_s
        )
        return list(glitches.values())

    def _create_task(self, name: str, stream: StrainStream, blocks: list[int]) -> Task:
        subtracted = self._load_glitches(stream, blocks)
        stream = self._scheduler.prepare_stream(stream, blocks[0], blocks[-1] + DETECTION.block_s)
        return name, partial(scan_blocks, stream, blocks, self._options, subtracted)

    def _add_result(self, stream: StrainStream, blocks: list[int], result: ScanResult) -> None:
        self._results[stream] |= {block: crop_scan_result(result, block) for block in blocks}
