from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import gwtk
from gwtk.io.strain.series import from_memory
from gwtk.method.detection.scan import find_triggers
from gwtk.pipeline.inputs.run_data import open_streams
from gwtk.pipeline.options import RunOptions
from gwtk.pipeline.scheduling.scan_rounds import CHUNK_DURATION_S


def scan_inputs(paths=(), series=()):
    (stream,) = open_streams(RunOptions(), paths, [from_memory(strain, "series") for strain in series])
    return find_triggers(stream, RunOptions())


def test_scan_of_gaussian_noise_writes_table_without_rows(cli):
    gwtk.simulate("sim", classes=["No_Glitch"], count=2, spacing=576, sample_rate=2048)
    assert cli("run", "sim/strain.hdf5", "--out", "out", "--set", "frames=false")[0] == 0
    assert pd.read_csv("out/results.csv").empty


def test_find_triggers_is_independent_of_file_and_block_boundaries():
    # Every fourth glitch is on a block boundary, and one is on a chunk boundary.
    start_gps = 1_400_000_000 // CHUNK_DURATION_S * CHUNK_DURATION_S - 60
    simulation = gwtk.simulate(count=10, snr=(30, 60), sample_rate=1024, start=start_gps)
    triggers, split_indices = scan_inputs(series=[simulation.strain]), [0, 12 * 1024, 12 * 1024 + 7, 70_001, None]
    assert scan_inputs(series=[simulation.strain[start:end] for start, end in pairwise(split_indices)]) == triggers
    injection_times = [injection.gps for injection in simulation.injections]
    distances_s = np.abs(np.subtract.outer([tile.time_s for tile in triggers], injection_times))
    assert distances_s.min(axis=0).max() < 0.5
    assert distances_s.min(axis=1).max() < 2


def test_find_triggers_ignores_slowly_rising_noise_level():
    strain = gwtk.simulate(classes=["No_Glitch"], count=2, spacing=576, sample_rate=1024).strain
    assert scan_inputs(series=[strain * np.geomspace(1, 3, len(strain))]) == []


def test_scan_is_restricted_to_observing_segments(blips, tmp_path):
    start_gps, segments_path = blips.options.start, tmp_path / "segments.txt"
    segments_path.write_text(f"# seg start stop duration\n0 {start_gps + 18} {start_gps + 31} 13\n")
    result = gwtk.run(blips.strain, segments=segments_path)
    assert [row["gps"] for row in result.rows] == pytest.approx([start_gps + 24], abs=0.01)
    assert np.isfinite(result.clean.value).all()
    assert not result.glitch.value[: 18 * 1024].any()


def test_scan_yields_one_row_for_loud_glitch_and_its_ringing(data_directory):
    table = gwtk.run(data_directory / "strain" / "L-L1_GWOSC_4KHZ_R1-1187008867-32.hdf5").table
    is_inspiral = (table.status == "kept") & (table.signal == "yes") & (table.gps < 1187008881)
    assert list(table[~is_inspiral].query("gps > 1187008879").gps) == pytest.approx([1187008881.389], abs=0.02)


def test_find_triggers_detects_catalogued_real_transients(data_directory):
    catalogue, is_detected = pd.read_csv(data_directory / "transients.csv").query("snr >= 10"), []
    for filename, rows in catalogue.groupby("file"):
        times = np.array([tile.time_s for tile in scan_inputs([str(data_directory / filename)])])
        is_detected += [bool((np.abs(times - gps) < 0.5).any()) for gps in rows.gps]
    assert np.mean(is_detected) >= 0.9
