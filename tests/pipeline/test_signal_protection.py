"""Signals that an aligned-spin template fits poorly, through `gwtk.run`. `force=True` is the control."""

import numpy as np
import pytest
from gwpy.segments import SegmentList
from gwpy.timeseries import TimeSeries
from scipy import signal

import gwtk
from gwtk.simulation.noise import NoiseCurve

SAMPLE_RATE, START_GPS = 1024, 1_300_000_000
GW170817_GPS, GW191109_GPS = 1187008882.43, 1257296855.22


class Simulation:
    """A generator of `duration_s` seconds of Gaussian noise with injections."""

    def __init__(self, duration_s):
        self.duration_s, self.frequencies = duration_s, np.fft.rfftfreq(duration_s * SAMPLE_RATE, 1 / SAMPLE_RATE)
        self.times = np.arange(duration_s * SAMPLE_RATE) / SAMPLE_RATE
        self.gain = NoiseCurve().compute_colouring_gain(duration_s * SAMPLE_RATE, SAMPLE_RATE)

    def make_cbc(self, snr, merger_time_s, f_min_hz, **parameters):
        """Return a whitened CBC waveform. `parameters` are passed to PyCBC's `get_fd_waveform`."""
        from pycbc.waveform import get_fd_waveform

        plus, cross = get_fd_waveform(
            **parameters, delta_f=1 / self.duration_s, f_lower=f_min_hz, f_final=SAMPLE_RATE / 2
        )
        spectrum = (plus.numpy() + 0.5 * cross.numpy())[: len(self.frequencies)] / np.maximum(self.gain, 1e-30)
        spectrum *= np.clip((self.frequencies - f_min_hz) / 3, 0, 1) * np.clip((486 - self.frequencies) / 30, 0, 1)
        samples = np.fft.irfft(spectrum * np.exp(-2j * np.pi * self.frequencies * merger_time_s))
        return snr * samples / np.linalg.norm(samples)

    def make_noise(self, seed):
        return np.random.default_rng(seed).standard_normal(len(self.times))

    def make_strain(self, whitened, seed=1, detector="L1"):
        values = NoiseCurve().colour_samples(self.make_noise(seed) + whitened, SAMPLE_RATE)
        return TimeSeries(values, t0=START_GPS, sample_rate=SAMPLE_RATE, name=f"{detector}:STRAIN")

    def whiten_subtracted(self, result):
        spectrum = np.fft.rfft(result["L1"].glitch.value) / np.maximum(self.gain, 1e-30)
        return np.fft.irfft(spectrum * (self.frequencies > 12))


def run_fast(strain, *arguments, **keywords):
    return gwtk.run(strain, *arguments, preset="fast", workers=1, **keywords)


@pytest.mark.parametrize(
    ("snr", "parameters"),
    [
        (80, {"mass1": 60, "mass2": 15, "spin1x": 0.8, "spin1z": 0.1, "spin2y": 0.3, "inclination": 1.2}),
        (140, {"mass1": 90, "mass2": 30, "spin1x": 0.6, "inclination": 1.4}),
        (22, {"mass1": 24.4, "mass2": 2.7, "inclination": 0.8}),
    ],
)
def test_run_preserves_precessing_or_asymmetric_cbc(snr, parameters):
    simulation = Simulation(32)
    strain = simulation.make_strain(simulation.make_cbc(snr, 20, 15, approximant="IMRPhenomXPHM", **parameters))
    for protect in (None, START_GPS + 20):
        result = run_fast(strain, protect=protect)
        assert not result.glitch.value.any()
        assert list(result.signals.snr) == pytest.approx([snr], rel=0.15)
    assert np.linalg.norm(simulation.whiten_subtracted(run_fast(strain, START_GPS + 20, force=True))) > snr / 3


@pytest.mark.parametrize(("mass", "f_min_hz", "snr", "protect"), [(1.4, 24, 60, START_GPS + 118), (0.7, 37, 45, None)])
def test_run_lists_long_inspiral_once_with_full_snr(mass, f_min_hz, snr, protect):
    simulation = Simulation(128)
    inspiral = simulation.make_cbc(snr, 118, f_min_hz, approximant="TaylorF2", mass1=mass, mass2=mass)
    result = run_fast(simulation.make_strain(inspiral), protect=protect)
    assert not result.glitch.value.any()
    (row,) = result.signals.itertuples()
    assert (row.gps - START_GPS, row.snr, row.snr_after_L1) == (
        pytest.approx(118, abs=0.1),
        *[pytest.approx(snr, rel=0.08)] * 2,
    )
    assert row.gps - row.track_start > 60


def test_protect_covers_track_far_from_merger():
    simulation = Simulation(64)
    inspiral = simulation.make_cbc(60, 56, 30, approximant="TaylorF2", mass1=1.4, mass2=1.4)
    strain, box = simulation.make_strain(inspiral), (START_GPS + 48, START_GPS + 50, 50, 80)
    assert not run_fast(strain, box=box, protect=START_GPS + 56).glitch.value.any()
    assert run_fast(strain, box=box, force=True).glitch.value.any()


def test_run_preserves_cbc_during_short_noise_level_increase():
    simulation = Simulation(40)
    cbc = simulation.make_cbc(15, 20, 10, approximant="IMRPhenomXPHM", mass1=36, mass2=30, inclination=0.5)
    excess_noise = 1.5 * np.exp(-((simulation.times - 20) ** 2) / 0.32) * simulation.make_noise(9)
    strain = simulation.make_strain(cbc + excess_noise, seed=3)
    snr_loss, control_snr_loss = (
        simulation.whiten_subtracted(run_fast(strain, force=force)) @ cbc / 15**2 for force in (False, True)
    )
    assert snr_loss < 0.2 < control_snr_loss


def test_run_preserves_transient_coincident_with_much_louder_glitch():
    simulation = Simulation(32)

    def make_sine_gaussian(frequency_hz, duration_s, snr, time_s=16):
        offsets = simulation.times - time_s
        samples = np.exp(-((offsets / duration_s) ** 2)) * np.cos(2 * np.pi * frequency_hz * offsets)
        return snr * samples / np.linalg.norm(samples)

    l1_strain = simulation.make_strain(make_sine_gaussian(120, 0.012, 15))
    for glitch_time_s, expected in ((16.003, ("kept", "yes")), (19, ("subtracted", ""))):
        h1_strain = simulation.make_strain(make_sine_gaussian(120, 0.008, 300, glitch_time_s), seed=2, detector="H1")
        (row,) = run_fast([h1_strain, l1_strain])["L1"].rows
        assert (row["status"], row["inseparable"]) == expected


def test_run_lists_no_signal_in_gaussian_noise():
    simulation = Simulation(240)
    result = run_fast(simulation.make_strain(0, seed=2), [START_GPS + 20.25 + 10 * index for index in range(20)])
    assert result.signals.empty
    assert set(result.table.reason) == {"nothing significant to subtract"}


@pytest.mark.parametrize("options", [{}, {"force": True}, {"draw": 1}, {"reconstructor": "gate"}])
def test_protect_span_leaves_samples_bit_identical(blips, options):
    blip_times = [injection.gps for injection in blips.injections]
    spans = [(blip_times[0] - 0.5, blip_times[0] + 0.5), (blip_times[1] + 0.6, blip_times[1] + 2)]
    result = run_fast(blips.strain, blip_times, protect_span=spans, **options)
    assert list(result.table.status) == ["kept", "subtracted", "subtracted"]
    assert result.rows[0]["reason"] == "it overlaps a protected span"
    times = blips.strain.times.value
    for start, end in spans:
        is_protected = (times >= start) & (times <= end)
        assert np.array_equal(result.clean.value[is_protected], blips.strain.value[is_protected])


def test_protect_span_flag_is_repeatable(blips, cli, tmp_path):
    blips.strain.write(tmp_path / "L1.hdf5")
    flags = [f"--protect-span={injection.gps - 1},{injection.gps + 1}" for injection in blips.injections[:2]]
    assert cli("run", "L1.hdf5", *flags, "--preset", "fast", "--no-plots", "--out", "out")[0] == 0
    assert list(gwtk.load(tmp_path / "out").table.status) == ["kept", "kept", "subtracted"]
    assert [path.read_text() for path in (tmp_path / "out").glob("*.gating.txt")] == [""]


def test_protect_span_flag_rejects_invalid_bounds(blips, cli_error):
    blips.strain.write("L1.hdf5")
    assert "two numbers" in cli_error("run", "L1.hdf5", "--protect-span", "5")
    assert "end after it starts" in cli_error("run", "L1.hdf5", "--protect-span", "5,4")
    assert "outside the data" in cli_error("run", "L1.hdf5", "--protect-span", "4,5")


@pytest.mark.parametrize("filter_design", [(8, 30, "highpass"), (4, [35, 350], "bandpass")])
def test_run_preserves_gw190521_after_causal_filter(data_directory, filter_design):
    raw_strain = TimeSeries.read(data_directory / "strain" / "GW190521_L1.hdf5")
    sections = signal.butter(*filter_design, fs=SAMPLE_RATE, output="sos")
    values = signal.sosfilt(sections, signal.resample_poly(raw_strain.value, 1, 4))
    strain = TimeSeries(values, t0=raw_strain.t0, sample_rate=SAMPLE_RATE, name="L1:STRAIN")
    statuses = [run_fast(strain, 1242442967.45, force=force).rows[0]["status"] for force in (False, True)]
    assert statuses == ["kept", "subtracted"]


def test_scattering_under_gw191109_is_subtracted_for_scan_gps_span_and_box(data_directory):
    paths = [data_directory / "events" / f"GW191109_010717_{name}.hdf5" for name in ("H1", "L1")]
    trigger_selections = [
        {},
        {"gps": GW191109_GPS},
        {"span": (GW191109_GPS - 1, GW191109_GPS + 1)},
        {"box": (GW191109_GPS - 0.6, GW191109_GPS + 0.5, 20, 28)},
    ]
    chi_squared, asds = [], []
    for selection in trigger_selections:
        result = run_fast(paths, protect=GW191109_GPS, **selection)
        (row,) = [row for row in result["L1"].rows if abs(row["gps"] - GW191109_GPS) < 0.5]
        assert (row["status"], row["snr"] > 4, row["f_low"] < 24 < row["f_high"]) == ("subtracted", True, True)
        (signal_row,) = result.signals.itertuples()
        assert signal_row.snr_after_L1 > 0.9 * signal_row.snr_before_L1 > 11
        assert signal_row.chisq_after_L1 < signal_row.chisq_before_L1
        chi_squared.append(signal_row.chisq_after_L1)
        asds.append(result.checkpoints.load_trigger(row["id"]).arrays["asd"])
    assert np.allclose(asds, asds[0], rtol=0.01, atol=0)
    assert np.ptp(chi_squared) < np.sqrt(2 / 14)  # the standard deviation of the statistic in Gaussian noise


def test_protected_gw170817_is_one_signal_without_veto_or_subtraction_on_track(data_directory, tmp_path):
    paths = [data_directory / "strain" / f"{name}_GWOSC_4KHZ_R1-1187008867-32.hdf5" for name in ("H-H1", "L-L1")]
    result = run_fast(paths, protect=GW170817_GPS, plots=False, out=tmp_path)
    assert not any(GW170817_GPS in SegmentList.read(path, format="segwizard") for path in tmp_path.glob("*.vetoes.txt"))
    (signal_row,) = result.signals.itertuples()
    assert signal_row.snr > 27
    subtracted = result.table.query("status == 'subtracted'")
    assert subtracted.snr.max() > 500
    for row in subtracted[subtracted.gps < GW170817_GPS - 3].itertuples():
        assert not row.f_low < 100 * ((GW170817_GPS - row.gps) / 2.218) ** -0.375 < row.f_high


def test_run_preserves_weak_real_cbc_without_significant_wavelet(data_directory):
    assert not run_fast(data_directory / "events" / "GW170814_H1.hdf5", 1186741861.5).glitch.value.any()
