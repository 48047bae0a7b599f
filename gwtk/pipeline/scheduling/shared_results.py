"""Results that a run on all detectors computes in passing for the single-detector runs of the search channel.

A result is reused only if every input of its task is equal, so reuse never makes one detector depend on another.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import replace

from gwtk.io.strain.streams import SampleBlock, StrainStream
from gwtk.method.conditioning.whitening import HALF_FILTER_INPUT_S
from gwtk.pipeline.checkpoints import CheckpointStore, TriggerOutput
from gwtk.pipeline.scheduling.jobs import Job


def hash_inputs(stream: StrainStream, glitches: Iterable[SampleBlock], *parameters: object) -> str:
    """Return a hash of a stream's identity, the `glitches` that are subtracted from it, and a task's `parameters`."""
    first = stream.recordings[0]
    digest = hashlib.sha256(ascii((first.source, stream.name, first.channel, first.start_gps, parameters)).encode())
    for glitch in glitches:
        digest.update(f"{glitch.offset}:{glitch.end}".encode() + glitch.values.tobytes())
    return digest.hexdigest()[:24]


def hash_job(job: Job) -> str:
    """Return a hash of everything that a job's single-detector result depends on, other than the run's options."""
    glitches = _find_overlapping_glitches(job).values()
    may_be_duplicate = bool(job.metadata.tile and job.subtracted)
    return hash_inputs(job.stream, glitches, job.gps, job.metadata, bool(job.parent_id), may_be_duplicate)


def _find_overlapping_glitches(job: Job) -> dict[str, SampleBlock]:
    start, end = (job.stream.to_index(job.gps + sign * (HALF_FILTER_INPUT_S + 1)) for sign in (-1, 1))
    return {key: glitch for key, glitch in job.subtracted.items() if glitch.offset < end and glitch.end > start}


class SharedResults:
    """Holds single-detector outputs by `hash_job`. A glitch that equals the one in `store` is not held twice."""

    def __init__(self, store: CheckpointStore) -> None:
        self.store = store
        self._outputs: dict[str, TriggerOutput] = {}
        self._keys_by_trigger_id: dict[str, str] = {}
        """Of the triggers whose glitch is the same with and without the other detectors."""

    def mark_if_shared(self, job: Job) -> Job:
        """Set `is_shared`, unless the job's inputs already depend on another detector."""
        is_shared = not job.known_signals and _find_overlapping_glitches(job).keys() <= self._keys_by_trigger_id.keys()
        return replace(job, is_shared=is_shared)

    def add_output(self, job: Job, output: TriggerOutput | None) -> None:
        """Keep the single-detector part of `output`. Call this before `store` replaces the job's earlier output."""
        if (key := self._keys_by_trigger_id.pop(job.trigger_id, "")) in self._outputs:
            self._outputs[key] = replace(self._outputs[key], glitch_strain=self.store.load_glitch(job.trigger_id))
        if output and (single := output.single_detector):
            key = hash_job(job)
            if single.glitch_strain and single.glitch_strain is output.glitch_strain:
                self._keys_by_trigger_id[job.trigger_id], single = key, replace(single, glitch_strain=None)
            self._outputs[key] = single

    def pop_output(self, job: Job) -> TriggerOutput | None:
        """Return the output for a job of a single-detector run, if the same inputs have been processed."""
        if job.known_signals or (output := self._outputs.pop(hash_job(job), None)) is None:
            return None
        record, glitch_strain = output.record, output.glitch_strain
        if record.glitch_range and not glitch_strain:
            glitch_strain = self.store.load_glitch(record.row["id"])
        row = record.row | job.id_columns | {"split_from": job.parent_id}
        return TriggerOutput(replace(record, row=row, subtracted_ids=list(job.subtracted)), glitch_strain)
