"""Signals and glitches in real strain."""

import numpy as np
import pandas as pd
import pytest
from gwpy.timeseries import TimeSeries
from scipy import fft

import gwtk
from gwtk.dsp.cbc_waveforms import compute_cbc_spectrum
from gwtk.dsp.whitening import NoiseAsd

GW150914_GPS = 1126259462.42


def read_event(data_directory, name):
    strain = TimeSeries.read(data_directory / "events" / f"{name}.hdf5")
    return TimeSeries(strain.value.astype(float), t0=strain.t0, dt=strain.dt, name=f"{name[-2:]}:Strain")


def whiten_samples(values, background):
    """Whiten `values` with the ASD of the series `background`."""
    return NoiseAsd.from_samples(background.value, background.sample_rate.value).whiten(np.asarray(values), taper_s=1)


def make_cbc(background, masses, gps, snr):
    """Return the strain of a CBC that merges at `gps`, with an optimal SNR of `snr` in the noise of `background`."""
    frequencies = fft.rfftfreq(len(background), background.dt.value)
    spectrum = compute_cbc_spectrum(frequencies, *masses) * np.exp(
        -2j * np.pi * frequencies * (gps - background.t0.value)
    )
    waveform = fft.irfft(spectrum, len(background))
    return waveform * snr / np.linalg.norm(whiten_samples(waveform, background))


def measure_snr(waveform, strain, background):
    """Return the matched-filter SNR of `waveform` in `strain`, with the ASD of `background`."""
    template = whiten_samples(waveform, background)
    return template @ whiten_samples(strain.value, background) / np.linalg.norm(template)


def test_run_preserves_loud_real_cbcs_with_single_detector(data_directory):
    event_times = pd.read_csv(data_directory / "events" / "events.csv").set_index("file").event_gps
    gps_by_path = {data_directory / "events" / "GW190630_185205_L1.hdf5": event_times["GW190630_185205_L1.hdf5"]}
    gps_by_path[data_directory / "strain" / "GW190521_L1.hdf5"] = 1242442967.45
    gps_by_path[data_directory / "strain" / "H-H1_GWOSC_16KHZ_R1-1126259447-32.hdf5"] = GW150914_GPS
    for path, gps in gps_by_path.items():
        (row,) = gwtk.run(path, gps).rows
        assert (row["status"], row["signal"]) == ("kept", "yes")


@pytest.mark.parametrize(
    ("method", "arguments"),
    [("highpass", (20,)), ("highpass", (30,)), ("bandpass", (35, 350)), ("notch", (60,)), ("whiten", (4, 2))],
)
def test_run_preserves_cbc_in_filtered_strain(data_directory, method, arguments):
    raw_strain = TimeSeries.read(
        data_directory / "strain" / "H-H1_GWOSC_4KHZ_R1-1126259447-32.hdf5", format="hdf5.gwosc"
    )
    strain = getattr(raw_strain, method)(*arguments)
    results = [gwtk.run(strain, GW150914_GPS, preset="fast", force=force) for force in (False, True)]
    assert [result.rows[0]["status"] for result in results] == ["kept", "subtracted"]
    assert results[0].signals.snr[0] > 17


@pytest.mark.parametrize(
    ("name", "gps", "masses"),
    [
        ("GW190513_205428", 1241816076.35, (40, 32)),  # an arch
        ("GW190929_012149", 1253755320.13, (30, 25)),  # a tomte
        ("GW170814", 1186741855.80, (50, 40)),  # a blip
    ],
)
def test_run_preserves_snr_of_cbc_injected_on_real_glitch(data_directory, name, gps, masses):
    h1, l1 = read_event(data_directory, f"{name}_H1"), read_event(data_directory, f"{name}_L1")
    waveform = make_cbc(l1, masses, gps, 14)
    strains = [h1 - make_cbc(h1, masses, gps + 0.004, 12), l1 + waveform]
    result = gwtk.run(strains, span=(gps - 1, gps + 1), preset="fast")
    assert result.glitch[1].value.any()
    assert measure_snr(waveform, result.clean[1], l1) == pytest.approx(14, abs=3)


def test_run_preserves_and_lists_protected_cbc_on_real_arch(data_directory):
    h1, gps = read_event(data_directory, "GW191109_010717_H1"), 1257296850.55
    waveform = make_cbc(h1, (65, 47), gps, 12)
    result = gwtk.run(h1 + waveform, 1257296850.45, protect=gps, preset="fast")
    assert result.rows[0]["snr"] > 30
    assert measure_snr(waveform, result.clean, h1) == pytest.approx(12, abs=3)
    (row,) = result.signals[result.signals.protected == "yes"].itertuples()
    assert (row.gps, row.mass1 + row.mass2) == (pytest.approx(gps, abs=0.03), pytest.approx(112, rel=0.3))


def test_run_lists_no_signal_for_tomte_without_coincidence(data_directory):
    paths = [data_directory / "events" / f"GW191103_012549_{name}.hdf5" for name in ("H1", "L1")]
    result = gwtk.run(paths, span=(1256779545, 1256779548))
    assert list(result.table.status) == ["subtracted"]
    assert result.signals.empty


def test_protect_does_not_prevent_subtraction_of_arch(data_directory):
    (row,) = gwtk.run(data_directory / "events" / "GW191109_010717_L1.hdf5", 1257296877.512, protect=1257296877.52).rows
    assert row["snr"] > 90
