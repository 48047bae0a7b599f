from gwtk.config.method_options import ScanOptions
from gwtk.dsp.tiles import Tile
from gwtk.io.tables.triggers import cluster_by_time
from gwtk.method.detection.clustering import select_triggers

TRAIN = [Tile(5.5, time_s, 25, 11) for time_s in (10, 13, 30)]


def test_cluster_by_time_selects_loudest_peak_of_each_cluster():
    assert cluster_by_time([5, 1, 1.5, 2.1, 5], [9, 8, 20, 9, 9], 0.75) == [2, 0]


def test_select_triggers_accepts_subthreshold_peaks_only_in_train():
    isolated = [Tile(5.5, 20, 45, 11), Tile(5.5, 100, 25, 11), Tile(9, 200, 300, 6)]
    assert [tile.time_s for tile in select_triggers([*TRAIN, *isolated], ScanOptions())] == [10, 13, 30, 200]


def test_select_triggers_counts_earlier_triggers_as_train_members():
    assert select_triggers(TRAIN[:1], ScanOptions(), earlier_triggers=TRAIN[1:]) == TRAIN[:1]
