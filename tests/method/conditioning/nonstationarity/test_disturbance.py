"""A run reports non-stationary noise without subtracting it, and still subtracts a blip nearby."""

import numpy as np
import pytest
from gwpy.timeseries import TimeSeries
from scipy import signal

import gwtk

RATE, START_GPS, BLIP_TIME_S = 1024, 1_400_000_000, 36.0


@pytest.fixture(scope="module")
def noise_and_blip():
    """Return 64 s of noise and, as a separate array, a blip of SNR 25 at `BLIP_TIME_S`."""
    noise = gwtk.simulate(classes=["No_Glitch"], count=2, spacing=40, sample_rate=RATE, seed=4).strain
    blip = gwtk.simulate(classes=["Blip"], count=1, snr=(25, 25), sample_rate=RATE, seed=1).injected
    shift = round((BLIP_TIME_S - 12) * RATE)
    return noise.highpass(12).value, np.roll(np.pad(blip, (0, len(noise) - len(blip))), shift)


def compute_gate_window(times, zero_duration_s, taper_s):
    """Return an inverse Tukey window that is centred at 39 s."""
    return np.sin(np.pi / 2 * np.clip((np.abs(times - 39) - zero_duration_s / 2) / taper_s, 0, 1)) ** 2


def apply_band_pass(samples, low_hz, high_hz):
    return signal.sosfiltfilt(signal.butter(4, [low_hz, high_hz], "band", fs=RATE, output="sos"), samples)


def generate_line(times, amplitude, frequency_hz, deviation_hz, period_s):
    """Return a sinusoid whose frequency is modulated by `deviation_hz` with the period `period_s`."""
    modulation = deviation_hz * period_s * np.sin(2 * np.pi * times / period_s)
    return amplitude * np.sin(2 * np.pi * frequency_hz * times + modulation)


def compute_lock_loss_gain(times, duration_s, final_gain):
    """Return a gain that rises to 1e5 from 39 s, and that is `final_gain` after `duration_s`."""
    return np.where(times < 39 + duration_s, 1e5 ** np.clip((times - 39) / 0.4, 0, 1), final_gain)


DISTURBANCES = {
    "step up": ("noise level", lambda x, t: x * np.interp(t, [38, 38.2], [1, 3])),
    "small step": ("noise level", lambda x, t: x * np.interp(t, [44, 44.2], [1, 1.6])),
    "step down after most of the data": ("noise level", lambda x, t: np.interp(t, [33.5, 34], [5, 1]) * x),
    "broadband drift": ("noise level", lambda x, t: x * (1 + 3 * np.exp(-(((t - 43) / 2.5) ** 2)))),
    "band-limited drift": (
        "noise level",
        lambda x, t: x + 4 * np.exp(-(((t - 44) / 4) ** 2)) * apply_band_pass(x, 70, 250),
    ),
    "long low-frequency drift": (
        "noise level",
        lambda x, t: x + 3 * np.exp(-(((t - 50) / 8) ** 4)) * apply_band_pass(x, 10, 70),
    ),
    "loud line": ("wandering line", lambda x, t: x + generate_line(t, 3e-21, 90, 2, 20)),
    "faint line": ("wandering line", lambda x, t: x + generate_line(t, 1e-22, 210, 3, 30)),
    "slow line": ("wandering line", lambda x, t: x + generate_line(t, 1e-21, 45, 0.7, 90)),
    "line with large deviation": ("wandering line", lambda x, t: x + generate_line(t, 5e-22, 250, 12, 40)),
    "gate": ("gate", lambda x, t: x * compute_gate_window(t, 0.125, 0.25)),
    "gate without zeros": ("gate", lambda x, t: x * compute_gate_window(t, 0, 0.5)),
    "gate without taper": ("gate", lambda x, t: x * compute_gate_window(t, 0.1, 1e-6)),
    "lock loss before zeros": ("lock loss", lambda x, t: x * compute_lock_loss_gain(t, 0.5, 0)),
    "lock loss before NaN": ("lock loss", lambda x, t: x * compute_lock_loss_gain(t, 2, np.nan)),
    "lock loss until the end": ("lock loss", lambda x, t: x * compute_lock_loss_gain(t, 99, 0)),
}
"""The expected kind, and a function of the noise's samples `x` and their times `t` in seconds."""


@pytest.mark.parametrize("name", DISTURBANCES)
def test_run_reports_disturbance_and_subtracts_only_blip(noise_and_blip, measure_difference_snr, name):
    (noise, blip), (expected_kind, add_disturbance) = noise_and_blip, DISTURBANCES[name]
    strain = add_disturbance(noise, np.arange(len(noise)) / RATE) + blip * (np.arange(len(noise)) < 38 * RATE)
    result = gwtk.run(TimeSeries(strain, t0=START_GPS, sample_rate=RATE, name="L1:Strain"), preset="fast")
    assert list(result.table.gps - START_GPS) == pytest.approx([BLIP_TIME_S], abs=0.05), result.table.to_string()
    assert measure_difference_snr(result.glitch.value, blip, RATE) < 9
    assert expected_kind in set(result.disturbances.kind)
    assert np.array_equal(result.clean.value[strain == 0], strain[strain == 0])


def test_run_reports_only_edges_for_stationary_noise(noise_and_blip):
    result = gwtk.run(TimeSeries(sum(noise_and_blip), t0=START_GPS, sample_rate=RATE), preset="fast")
    assert (len(result.rows), list(result.disturbances.kind)) == (1, ["edge", "edge"])


def test_run_skips_explicit_trigger_in_gate_and_reports_cause(noise_and_blip):
    samples = sum(noise_and_blip) * compute_gate_window(np.arange(len(noise_and_blip[0])) / RATE, 0.125, 0.25)
    strain = TimeSeries(samples, t0=START_GPS, sample_rate=RATE)
    result = gwtk.run(strain, [START_GPS + BLIP_TIME_S, START_GPS + 39.2], preset="fast")
    assert list(result.table.status) == ["subtracted", "skipped"]
    assert "(gate)" in result.rows[1]["reason"]
    (row,) = result.disturbance_rows
    assert row["start"] < START_GPS + 39 < row["end"] < row["start"] + 0.6


def test_run_reports_filter_ringing_and_subtracts_real_blip(data_directory):
    strain = TimeSeries.read(data_directory / "strain" / "L-L1_GWOSC_4KHZ_R1-1186741846-32.hdf5", format="hdf5.gwosc")
    result = gwtk.run(strain.bandpass(50, 250), preset="fast")
    assert list(result.table.query("status == 'subtracted'").gps) == pytest.approx([1186741855.77], abs=0.02)
    assert "ringing" in set(result.disturbances.kind)
