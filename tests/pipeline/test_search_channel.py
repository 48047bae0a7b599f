"""The search channel of a detector depends on that detector's data alone."""

import sys
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
from gwpy.segments import Segment, SegmentList
from gwpy.table import EventTable
from gwpy.timeseries import TimeSeries

import gwtk
from gwtk.pipeline.scheduling import worker
from gwtk.simulation.noise import NoiseCurve

SAMPLE_RATE, DURATION_S, START_GPS = 1024, 48, 1_400_000_016
BURST_TIME_S, GLITCH_TIMES_S = 16, (19, 38)


def create_strain(detector, seed, times_s, sign=1):
    """Return noise with a sine-Gaussian of SNR 20 at each time."""
    times = np.arange(DURATION_S * SAMPLE_RATE) / SAMPLE_RATE
    whitened = np.random.default_rng(seed).standard_normal(len(times))
    for time_s in times_s:
        burst = np.exp(-(((times - time_s) / 0.03) ** 2)) * np.sin(2 * np.pi * 150 * (times - time_s))
        whitened += sign * 20 * burst / np.linalg.norm(burst)
    samples = NoiseCurve().colour_samples(whitened, SAMPLE_RATE)
    return TimeSeries(samples, t0=START_GPS, sample_rate=SAMPLE_RATE, name=f"{detector}:Strain")


@pytest.fixture(scope="module")
def hanford():
    return create_strain("H1", 0, [BURST_TIME_S, *GLITCH_TIMES_S])


@pytest.fixture(scope="module")
def livingston():
    return create_strain("L1", 1, [BURST_TIME_S], sign=-1)


@pytest.fixture(scope="module")
def alone(hanford):
    return gwtk.run(hanford, preset="fast", workers=1)


@pytest.fixture(scope="module")
def together(hanford, livingston, tmp_path_factory):
    out = tmp_path_factory.mktemp("together")
    return gwtk.run([hanford, livingston], preset="fast", workers=1, out=out, plots=False)


def test_search_channel_subtracts_coincident_burst_that_clean_channel_preserves(alone, together):
    assert list(alone.table.status) == ["subtracted"] * 3
    assert list(together["H1"].table.status) == ["kept", "subtracted", "subtracted"]
    assert np.array_equal(together["H1"].search.value, alone.clean.value)
    assert np.array_equal(alone.search.value, alone.clean.value)
    assert not np.array_equal(together["H1"].clean.value, alone.clean.value)


@pytest.mark.usefixtures("all_cores")
@pytest.mark.parametrize("change", ["slid", "shorter"])
def test_search_channel_is_independent_of_other_detector(hanford, livingston, alone, change):
    other = np.roll(livingston, 3 * SAMPLE_RATE) if change == "slid" else livingston.crop(end=START_GPS + 30)
    result = gwtk.run([other, hanford], preset="fast")
    assert np.array_equal(result["H1"].search.value, alone.clean.value)


def test_search_channel_with_user_triggers_and_draw_matches_single_detector_run(hanford, livingston):
    times = START_GPS + np.array([BURST_TIME_S, *GLITCH_TIMES_S])
    expected = gwtk.run(livingston, times, preset="fast", workers=1).clean.value
    result = gwtk.run([hanford, livingston], times, preset="fast", workers=1, draw=1)
    assert not np.array_equal(expected, livingston.value)
    assert np.array_equal(result["L1"].search.value, expected)


def test_search_pass_reuses_triggers_whose_inputs_are_equal(hanford, livingston, monkeypatch):
    repeated_times, clean_trigger = [], worker.clean_trigger
    monkeypatch.setattr(worker, "clean_trigger", lambda item: repeated_times.append(item.gps) or clean_trigger(item))
    gwtk.run([hanford, livingston], START_GPS + np.array([BURST_TIME_S, *GLITCH_TIMES_S]), preset="fast", workers=1)
    # Only the triggers next to the burst see different strain in the two passes.
    assert set(repeated_times) == {START_GPS + GLITCH_TIMES_S[0]}


def test_files_contain_search_channel_and_resume_without_reprocessing(hanford, livingston, together, monkeypatch):
    expected, out = together["H1"].search.value, together.out
    assert np.array_equal(gwtk.load(out)["H1"].search.value, expected)
    for source in (out / "series-1.clean.hdf5", out / "series-1.clean.gwf", next(out.glob("HL-GWTK_CLEAN-*.gwf"))):
        assert np.array_equal(TimeSeries.read(source, "H1:Strain_search").value, expected)
    (out / "series-1.clean.hdf5").unlink()
    monkeypatch.setattr(worker, "whiten_strain", None)
    monkeypatch.setattr(worker, "TriggerContext", None)
    gwtk.run([hanford, livingston], preset="fast", workers=1, out=out, plots=False)
    with h5py.File(out / "series-1.clean.hdf5") as file:
        assert np.array_equal(file["H1:Strain_search"], expected)


def test_successful_subtractions_are_neither_gated_nor_vetoed(together):
    assert (together.out / "H1-Strain.gating.txt").read_text() == ""
    assert not SegmentList.read(together.out / "H1-Strain.vetoes.txt", format="segwizard")


def test_exported_triggers_are_read_by_gwpy_hveto_and_gwtk(together, hanford, monkeypatch):
    # hveto needs gwtrigfind only to locate files, and importing it downloads a leap-second table.
    monkeypatch.setitem(sys.modules, "gwtrigfind", Mock())
    from hveto.triggers import get_triggers

    table, stem = together["H1"].table, together.out / f"H1-Strain_GWTK-{START_GPS}-{DURATION_S}"
    hdf5 = EventTable.read(f"{stem}.h5", path="triggers")
    xml = EventTable.read(f"{stem}.xml.gz", tablename="sngl_burst")
    assert list(hdf5["label"]) == list(xml["param_one_name"]) == list(table.label)
    segments = SegmentList([Segment(START_GPS, START_GPS + DURATION_S)])
    for suffix, file_format in ((".h5", "hdf5"), (".xml.gz", "ligolw")):
        triggers = get_triggers("H1:Strain", "omicron", segments, cache=[f"{stem}{suffix}"], format=file_format)
        assert np.array(triggers["time"], float) == pytest.approx(table.peak_gps.to_numpy(), abs=1e-4, rel=0)
        assert np.array(triggers["snr"]) == pytest.approx(table.peak_snr.to_numpy())
    result = gwtk.run(hanford, triggers=f"{stem}.h5", preset="fast", workers=1, force=True, reconstructor="gate")
    assert list(result.table.gps) == list(table.peak_gps)
