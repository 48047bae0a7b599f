from gwtk.io.strain.streams import join_recordings
from gwtk.learning.data.strain_dataset import SegmentLoader, _compute_group_keys


def test_group_keys_cluster_times_by_single_linkage(blips):
    (stream,) = join_recordings([blips.to_recording("x")])
    group_keys = _compute_group_keys([SegmentLoader(stream, gps, None) for gps in (500, 0, 3, 6, 20, 80)])
    assert [keys[:3] for keys in group_keys] == [(1, 2, 3), (0, 0, 0), (0, 0, 0), (0, 0, 0), (0, 0, 1), (0, 1, 2)]
