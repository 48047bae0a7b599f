"""Glitches and signals next to an end of the data, a gap or a gate."""

import numpy as np
import pandas as pd
import pytest
from gwpy.segments import SegmentList
from gwpy.timeseries import TimeSeries

import gwtk

BLIP_TIME_S, SAMPLE_RATE = 9.77, 1024


@pytest.fixture(scope="module")
def strain(data_directory):
    """Return 14 s of real strain with a blip of SNR 26 at `BLIP_TIME_S`."""
    series = TimeSeries.read(data_directory / "events" / "GW170814_L1.hdf5")
    start_index = round((1186741846 - series.t0.value) * SAMPLE_RATE)
    return TimeSeries(
        series.value[start_index : start_index + 14 * SAMPLE_RATE], t0=0, sample_rate=SAMPLE_RATE, name="L1:Strain"
    )


def scan_series(series, **keywords):
    return gwtk.run(series, preset="fast", plots=False, **keywords)


def get_intervals(result, kind):
    return result.disturbances.query("kind == @kind")[["start", "end"]].to_numpy()


@pytest.mark.parametrize("fill_value", [None, np.nan, 0])
def test_scan_subtracts_glitch_300_ms_before_end_or_gap(strain, fill_value):
    end_index = round((BLIP_TIME_S + 0.3) * SAMPLE_RATE)
    series = strain[:end_index] if fill_value is None else strain.copy()
    if fill_value is not None:
        series.value[end_index:] = fill_value
    result = scan_series(series)
    (row,) = result.rows
    assert (row["status"], row["verdict"]) == ("subtracted", "clean")
    assert row["snr"] == pytest.approx(26, abs=2)
    assert not result.glitch.value[end_index:].any()
    assert get_intervals(result, "edge")[1] == pytest.approx(
        [end_index / SAMPLE_RATE - 0.25, end_index / SAMPLE_RATE], abs=2e-3
    )


def test_scan_preserves_cbc_next_to_either_end(data_directory):
    series = TimeSeries.read(data_directory / "strain" / "H-H1_GWOSC_4KHZ_R1-1126259447-32.hdf5", format="hdf5.gwosc")
    merger_index = round((1126259462.42 - series.t0.value) * 4096)
    for cropped in (series[merger_index - 1200 :][: 12 * 4096], series[: merger_index + 1200]):
        result = scan_series(cropped)
        assert (list(result.table.status), len(result.signal_rows)) == (["kept"], 1)


def test_run_preserves_weak_cbc_next_to_end(data_directory):
    (event,) = (
        pd.read_csv(data_directory / "events_extended" / "events.csv")
        .query("file == 'GW190803_022701_L1.hdf5'")
        .itertuples()
    )
    series = TimeSeries.read(data_directory / "events_extended" / event.file)
    end_index = np.searchsorted(series.times.value, event.event_gps + 0.3)
    (row,) = gwtk.run(series[end_index - 16 * SAMPLE_RATE : end_index], event.event_gps, preset="fast").rows
    assert (row["status"], row["signal"]) == ("kept", "yes")


EDGE_TRANSFORMS = {
    "end": lambda values, times: values[times < BLIP_TIME_S + 0.1],
    "short segment": lambda values, times: np.where((abs(times - BLIP_TIME_S) < 1.5) | (times < 7), values, np.nan),
    "tapered gate": lambda values, times: values * np.sin(np.pi / 2 * np.clip(4 * abs(times - 10.6) - 0.5, 0, 1)) ** 2,
}


@pytest.mark.parametrize("case", EDGE_TRANSFORMS)
def test_scan_reports_and_gates_glitch_that_it_cannot_subtract(strain, tmp_path, case):
    values = EDGE_TRANSFORMS[case](strain.value, strain.times.value)
    result = scan_series(TimeSeries(values, t0=1000, sample_rate=SAMPLE_RATE, name="L1:Strain"), out=tmp_path)
    (row,) = result.rows
    assert (row["status"], row["gps"]) == ("skipped", pytest.approx(1000 + BLIP_TIME_S, abs=0.02))
    assert row["peak_snr"] > 15
    assert len(result.disturbances.query(f"start < {row['gps']} < end")) >= 1
    ((centre, half_width, taper),) = np.loadtxt(tmp_path / "L1-Strain.gating.txt", ndmin=2)
    assert row["gps"] in SegmentList.read(tmp_path / "L1-Strain.vetoes.txt", format="segwizard")
    assert not result.search.to_pycbc().gate(centre, half_width, "hard", taper_width=taper)[
        round(BLIP_TIME_S * SAMPLE_RATE)
    ]


def test_scan_lists_gaps_and_short_segments(strain):
    series = strain.copy()
    series.value[6 * SAMPLE_RATE : 11 * SAMPLE_RATE] = np.nan
    result = scan_series(series)
    assert get_intervals(result, "gap").tolist() == [[6, 11]]
    assert get_intervals(result, "short segment").tolist() == [[11, 14]]
    assert get_intervals(result, "edge").tolist() == [[0, 0.25], [5.75, 6]]


@pytest.mark.parametrize("direction", [1, -1])
def test_zero_padding_with_rounding_errors_is_not_lock_loss(strain, direction):
    values = np.pad(strain.value[::direction], (10 * SAMPLE_RATE, 0))
    values *= np.sin(np.pi / 2 * np.clip((np.arange(len(values)) / SAMPLE_RATE - 10) / 2, 0, 1)) ** 2
    values = np.fft.irfft(np.fft.rfft(values).astype(np.complex64).astype(complex))[::direction]
    result = scan_series(TimeSeries(values, t0=0, sample_rate=SAMPLE_RATE))
    assert list(result.table.status) == ["subtracted"]
    assert "lock loss" not in set(result.disturbances.kind)
