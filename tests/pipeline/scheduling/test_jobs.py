from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from gwtk.dsp.tiles import Tile
from gwtk.method.detection.trigger import TriggerMetadata
from gwtk.pipeline.scheduling.jobs import Job, schedule_batches


def make_jobs(times, snrs):
    """Return jobs in one stream. An SNR of None represents a user's trigger, which has no tile."""
    return [
        Job(str(index), gps, TriggerMetadata(snr and Tile(snr, 0, 30, 10)), "stream", [])
        for index, (gps, snr) in enumerate(zip(times, snrs, strict=True))
    ]


@given(st.lists(st.tuples(st.floats(0, 300), st.floats(5, 100)), min_size=1, max_size=40))
def test_schedule_batches_runs_louder_of_two_nearby_triggers_first(triggers):
    jobs = make_jobs(*zip(*sorted(triggers), strict=True))
    batch_indices = {job.trigger_id: index for index, batch in enumerate(schedule_batches(jobs)) for job in batch}
    assert len(batch_indices) == len(jobs)
    for louder, fainter in combinations(sorted(jobs, key=lambda job: -job.metadata.tile.snr), 2):
        is_independent = abs(louder.gps - fainter.gps) > 19.9
        assert is_independent or batch_indices[louder.trigger_id] < batch_indices[fainter.trigger_id]


def test_schedule_batches_needs_few_batches_for_long_trigger_sequence(rng):
    assert len(schedule_batches(make_jobs(range(0, 3600, 4), rng.uniform(8, 40, 900)))) < 30
    assert len(schedule_batches(make_jobs(range(0, 3600, 4), [None] * 900))) < 30
