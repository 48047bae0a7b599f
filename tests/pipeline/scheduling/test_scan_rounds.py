"""Iterative scans of contiguous segments of real strain."""

import numpy as np
import pytest

import gwtk
from gwtk.pipeline.scheduling.scheduler import Scheduler


def scan_event(data_directory, name, **keywords):
    """Return the result of a scan, and its subtracted rows with `offset_s`, the time from the start of the data."""
    result = gwtk.run(data_directory / "events" / f"{name}.hdf5", preset="fast", **keywords)
    subtracted = result.table.query("status == 'subtracted'")
    return result, subtracted.assign(offset_s=subtracted.gps - result.clean.t0.value)


def test_scan_subtracts_each_scattering_arch_as_separate_trigger(data_directory):
    result, subtracted = scan_event(data_directory, "GW190513_205428_L1")
    assert list(subtracted.query("snr > 30").offset_s) == pytest.approx([1.5, 5.7, 9.6, 13.3, 17.2], abs=0.5)
    assert (gwtk.run(result.clean, preset="fast").table.snr < 10).all()


def test_first_round_finds_every_scattering_arch(data_directory):
    _, subtracted = scan_event(data_directory, "GW190513_205428_L1", options={"scan.rounds": 1, "scan.trains": False})
    assert len(subtracted) >= 5


def test_scan_subtracts_subthreshold_fast_scattering_and_preserves_cbc(data_directory):
    result, subtracted = scan_event(data_directory, "GW190413_134308_L1")
    _, subtracted_without_trains = scan_event(data_directory, "GW190413_134308_L1", options={"scan.trains": False})
    assert len(subtracted) >= 12
    assert len(subtracted) >= 4 + len(subtracted_without_trains)
    signal_row = result.signals.iloc[(result.signals.gps - 1239198206.7).abs().argmin()]
    assert signal_row.gps == pytest.approx(1239198206.7, abs=0.1)
    assert signal_row.snr_after_L1 > signal_row.snr_before_L1 - 0.5


def test_residual_tests_and_gates_describe_final_strain(data_directory, tmp_path, monkeypatch):
    result, subtracted = scan_event(data_directory, "GW200302_015811_V1", out=tmp_path, plots=False)
    loud_residuals = subtracted.query("leftover_snr >= 7.5")
    assert len(loud_residuals) <= 1  # a tone at 347 Hz, which is just below the threshold with the scan's PSD
    assert result.table.leftover_snr.max() < 8
    gate_times = np.loadtxt(next(tmp_path.glob("*.gating.txt")), ndmin=2)[:, 0]
    expected_times = sorted([*loud_residuals.leftover_gps, *result.table.query("status == 'skipped'").gps])
    assert list(gate_times) == pytest.approx(expected_times, abs=0.01, rel=0)

    monkeypatch.setattr(Scheduler, "retest_stale_triggers", lambda *_: None)
    _, subtracted_without_retest = scan_event(data_directory, "GW200302_015811_V1")
    assert subtracted_without_retest.leftover_snr.max() > 8


def test_scan_preserves_early_inspiral_of_gw170817(data_directory):
    def measure_subtracted_snr(observatory_glob, **keywords):
        paths = sorted((data_directory / "strain").glob(f"{observatory_glob}-*_GWOSC_4KHZ_R1-1187008867-32.hdf5"))
        result = gwtk.run(paths, span=(1187008868, 1187008880), preset="fast", **keywords)
        return result["L1"].table.query("t_end < 1187008881 and f_high > 40").snr.max()

    assert measure_subtracted_snr("L") == measure_subtracted_snr("[HL]") == 0
    assert measure_subtracted_snr("L", force=True) > 7
