"""A run's triggers and their order. Of two nearby triggers, the second must see what the first subtracted."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from operator import attrgetter

import numpy as np

from gwtk.config.tuning import CONDITIONING
from gwtk.dsp.tiles import Tile
from gwtk.io.directories import sanitize_file_name
from gwtk.io.strain.streams import SampleBlock, StrainStream
from gwtk.io.tables.triggers import Trigger
from gwtk.method.conditioning.whitening import HALF_FILTER_INPUT_S
from gwtk.method.detection.trigger import TriggerMetadata
from gwtk.method.localization.deblending import Neighbour
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.pipeline.rows import Row

_MIN_NEIGHBOUR_DISTANCE_S, _MAX_NEIGHBOUR_DISTANCE_S = 1.0, 5.0
"""Between these, another trigger in a table is a different transient, which an estimate could still include."""
_INDEPENDENT_DISTANCE_S = HALF_FILTER_INPUT_S + CONDITIONING.half_segment_s
"""Beyond this, one trigger's estimate does not overlap the strain that another whitens."""
_MAX_CHAIN_LENGTH = 12
"""The number of consecutive triggers without an SNR that are processed in order of time."""
_get_gps = attrgetter("gps")


@dataclass(frozen=True)
class Job:
    """One trigger in one stream."""

    trigger_id: str
    gps: float
    metadata: TriggerMetadata
    stream: StrainStream
    other_streams: list[StrainStream]
    """Of the other detectors, at the trigger's time."""
    subtracted: dict[str, SampleBlock] = field(default_factory=dict)
    """The glitches of the finished triggers nearby, by trigger ID."""
    known_signals: tuple[SignalRecord, ...] = ()
    parent_id: str = ""
    """The trigger from whose glitch this transient was deblended."""
    is_shared: bool = False
    """Whether the single-detector pass may have the same inputs, so that the worker should compute its result too."""

    @property
    def id_columns(self) -> Row:
        source = self.stream.get_recording(self.stream.to_index(self.gps)).source
        return {"id": self.trigger_id, "source": source, "channel": self.stream.channel, "gps": self.gps}


class JobIndex:
    """All jobs of a run, by stream and time. Each `add_` method returns the jobs that it creates."""

    def __init__(self, streams: Sequence[StrainStream]) -> None:
        self.streams = streams
        self._starts_gps, self._ends_gps = np.array([(stream.start_gps, stream.end_gps) for stream in streams]).T
        self._by_stream: dict[StrainStream, list[Job]] = defaultdict(list)
        self._job_count = 0

    def __iter__(self) -> Iterator[Job]:
        """Iterate by stream, and then in order of time."""
        return (job for stream in self.streams for job in self._by_stream[stream])

    def find_jobs(self, stream: StrainStream, start_gps: float = -np.inf, end_gps: float = np.inf) -> list[Job]:
        jobs = self._by_stream[stream]
        return jobs[bisect_left(jobs, start_gps, key=_get_gps) : bisect_right(jobs, end_gps, key=_get_gps)]

    def add_user_triggers(self, triggers_by_stream: Mapping[StrainStream, Sequence[Trigger]]) -> list[Job]:
        """Add the triggers of each stream, which must be in order of time."""
        jobs = []
        for stream, triggers in triggers_by_stream.items():
            times = np.array([trigger.gps for trigger in triggers])
            near_s, far_s = _MIN_NEIGHBOUR_DISTANCE_S, _MAX_NEIGHBOUR_DISTANCE_S
            first, before, after, last = (np.searchsorted(times, times + t) for t in (-far_s, -near_s, near_s, far_s))
            metadata = [
                TriggerMetadata(has_neighbours=has_neighbours, user_box=trigger.box)
                for trigger, has_neighbours in zip(triggers, ((before > first) | (last > after)).tolist(), strict=True)
            ]
            jobs += self._add_jobs(stream, zip(times.tolist(), metadata, strict=True))
        return jobs

    def add_scan_triggers(self, stream: StrainStream, tiles: Iterable[Tile]) -> list[Job]:
        return self._add_jobs(
            stream, ((tile.time_s, TriggerMetadata(replace(tile, time_s=0), has_neighbours=True)) for tile in tiles)
        )

    def add_neighbour(self, parent: Job, neighbour: Neighbour) -> list[Job]:
        """Add a trigger for the transient that was deblended from the glitch of `parent`."""
        metadata = TriggerMetadata(has_neighbours=parent.metadata.has_neighbours, deblended_box=neighbour.box)
        return self._add_jobs(parent.stream, [(round(parent.gps + neighbour.time_s, 4), metadata)], parent.trigger_id)

    def _add_jobs(
        self, stream: StrainStream, triggers: Iterable[tuple[float, TriggerMetadata]], parent_id: str = ""
    ) -> list[Job]:
        jobs = []
        for gps, metadata in triggers:
            indices = np.flatnonzero((self._starts_gps <= gps) & (gps < self._ends_gps)).tolist()
            others = [self.streams[index] for index in indices if self.streams[index].name != stream.name]
            trigger_id = f"{self._job_count:05d}_{sanitize_file_name(stream.channel)}_{gps:.3f}"
            jobs.append(Job(trigger_id, gps, metadata, stream, others, parent_id=parent_id))
            self._job_count += 1
        self._by_stream[stream] = sorted([*self._by_stream[stream], *jobs], key=_get_gps)
        return jobs


def schedule_batches(jobs: Sequence[Job]) -> list[list[Job]]:
    """Return batches that must run in order, and whose jobs are independent of each other.

    Of two dependent jobs the louder runs first, so that it is not fitted as its neighbour's tail. The user's triggers
    have no SNR. They run in order of time within short chains, so that a long series does not need one batch each.
    """
    positions = defaultdict[StrainStream, Iterator[int]](count)  # by stream, so that no detector affects another
    ranked = sorted(
        ((next(positions[job.stream]), job) for job in jobs),
        key=lambda pair: -tile.snr if (tile := pair[1].metadata.tile) else pair[0] % _MAX_CHAIN_LENGTH,
    )
    assignments: dict[StrainStream, list[tuple[float, int]]] = defaultdict(list)
    batches: list[list[Job]] = []
    for _, job in ranked:
        assigned = assignments[job.stream]
        start = bisect_left(assigned, (job.gps - _INDEPENDENT_DISTANCE_S, 0))
        end = bisect_left(assigned, (job.gps + _INDEPENDENT_DISTANCE_S, len(batches)))
        batch_index = max((index + 1 for _, index in assigned[start:end]), default=0)
        insort(assigned, (job.gps, batch_index))
        if batch_index == len(batches):
            batches.append([])
        batches[batch_index].append(job)
    return [sorted(batch, key=_get_gps) for batch in batches]
