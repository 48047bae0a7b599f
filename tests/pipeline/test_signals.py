"""Preservation of simulated CBCs and bursts, through `gwtk.run`. All waveforms in this module are whitened."""

import numpy as np
import pandas as pd
import pytest
from gwpy.segments import SegmentList
from gwpy.timeseries import TimeSeries
from scipy import fft

import gwtk
from gwtk.core import Component
from gwtk.dsp.cbc_waveforms import compute_cbc_spectrum, compute_frequency_before_merger
from gwtk.method import clean
from gwtk.method.signal_search.search import search_signals
from gwtk.simulation import glitches
from gwtk.simulation.noise import NoiseCurve
from gwtk.simulation.waveform_grid import WaveformGrid

SAMPLE_RATE, SAMPLE_COUNT = 2048, 32 * 2048
TIMES = np.arange(SAMPLE_COUNT) / SAMPLE_RATE - 16
"""Seconds from the centre of the strain, which is at GPS 16."""
FREQUENCIES = fft.rfftfreq(SAMPLE_COUNT, 1 / SAMPLE_RATE)


def make_cbc(masses, snr, offset_s=0.0):
    f_start_hz = max(10, compute_frequency_before_merger(14, *masses))
    spectrum = compute_cbc_spectrum(FREQUENCIES, *masses, 0.1, f_start_hz=f_start_hz)
    spectrum = spectrum / NoiseCurve().compute_asd(FREQUENCIES)
    waveform = fft.irfft(spectrum * np.exp(-2j * np.pi * FREQUENCIES * (16 + offset_s)))
    return snr * waveform / np.linalg.norm(waveform)


def compute_chirp_mass(mass1, mass2):
    return (mass1 * mass2) ** 0.6 / (mass1 + mass2) ** 0.2


def make_glitch(label, snr):
    grid = WaveformGrid.from_noise_curve(SAMPLE_RATE, NoiseCurve())
    return np.pad(glitches.generate_waveform(label, np.random.default_rng(1), grid, snr), 12 * SAMPLE_RATE)


def make_burst(frequency_hz, snr, offset_s=0.0):
    waveform = np.exp(-(((TIMES - offset_s) / 0.03) ** 2)) * np.cos(2 * np.pi * frequency_hz * (TIMES - offset_s))
    return snr * waveform / np.linalg.norm(waveform)


def make_strain(waveform, detector="H1"):
    """Return `waveform` plus Gaussian noise as coloured strain. The noise is seeded by the detector's name."""
    noise = np.random.default_rng(ord(detector[0])).standard_normal(SAMPLE_COUNT)
    samples = NoiseCurve().colour_samples(noise + waveform, SAMPLE_RATE)
    return TimeSeries(samples, sample_rate=SAMPLE_RATE, name=f"{detector}:Strain")


def whiten_subtracted(result):
    """Return the whitened samples that were subtracted from the first detector."""
    glitch = result.glitch[0] if isinstance(result.glitch, list) else result.glitch
    return fft.irfft(fft.rfft(glitch.value) / NoiseCurve().compute_colouring_gain(SAMPLE_COUNT, SAMPLE_RATE))


@pytest.mark.parametrize("masses", [(1.5, 1.3), (9, 5), (36, 29), (110, 80)])
@pytest.mark.parametrize("preset", [None, "paper"])
def test_run_preserves_and_lists_cbc(masses, preset):
    cbc = make_cbc(masses, 50 if masses[0] < 3 else 22)  # a fainter BNS is not subtracted even with force=True
    result, control = (gwtk.run(make_strain(cbc), 16, preset=preset, keep=[], force=force) for force in (False, True))
    assert np.linalg.norm(whiten_subtracted(control)) > 7
    assert result.rows[0]["status"] == "kept"
    assert not result.glitch.value.any()
    (row,) = result.signals.itertuples()
    assert (row.kind, row.gps) == ("merger", pytest.approx(16, abs=0.05))
    assert compute_chirp_mass(row.mass1, row.mass2) == pytest.approx(compute_chirp_mass(*masses), rel=0.2)


def test_force_subtracts_cbc():
    cbc = make_cbc((36, 29), 22)
    assert "a merger" in gwtk.run(make_strain(cbc), 16).rows[0]["reason"]
    assert whiten_subtracted(gwtk.run(make_strain(cbc), 16, force=True)) @ cbc > 0.85 * 22**2


@pytest.mark.parametrize(
    ("masses", "offset_s", "protect", "min_preserved_fraction"),
    [
        ((1.4, 1.3), 1.0, None, 0.94),
        ((1.4, 1.3), 1.0, 17.0, 0.98),
        ((30, 25), 0.12, None, 0.9),
        ((20, 15), 0.04, 16.04, 0.9),
        ((20, 15), -0.06, 15.94, 0.9),
        ((36, 29), 0.04, None, 0.9),
        ((10, 8), 0.0, None, 0.9),
    ],
)
def test_run_subtracts_glitch_and_preserves_overlapping_cbc(masses, offset_s, protect, min_preserved_fraction):
    cbc = make_cbc(masses, 25, offset_s)
    glitch = make_glitch("Koi_Fish", 200) if offset_s > 0.5 else make_glitch("Blip", 60)
    result = gwtk.run(make_strain(cbc + glitch), 16, protect=protect)
    error = whiten_subtracted(result) - glitch
    assert (result.rows[0]["status"], result.rows[0]["signal"]) == ("subtracted", "yes")
    assert np.linalg.norm(error) < 11
    assert 1 - error @ cbc / 25**2 > min_preserved_fraction


def test_run_preserves_unprotected_cbc_next_to_protected_cbc():
    result = gwtk.run(make_strain(make_cbc((36, 29), 22) + make_cbc((9, 7), 14, 2)), 16, protect=18)
    assert not result.glitch.value.any()


@pytest.mark.parametrize(
    ("l1_burst", "is_coincident"),
    [((400, -12, 0.007), True), ((400, 12, 0.2), False), ((90, 40), False)],
    ids=["coincident", "excessive delay", "different frequency"],
)
def test_coincidence_test_uses_detector_absent_from_trigger_table(tmp_path, l1_burst, is_coincident):
    (tmp_path / "triggers.csv").write_text("gps,ifo\n16,H1\n")
    strains = [make_strain(make_burst(400, 20)), make_strain(make_burst(*l1_burst), "L1")]
    (row,) = gwtk.run(strains, triggers=tmp_path / "triggers.csv").rows
    assert row["status"] == ("kept" if is_coincident else "subtracted")
    assert ("coincident in H1 and L1" in row["reason"]) == is_coincident


def test_protect_preserves_single_detector_burst():
    (row,) = gwtk.run(make_strain(make_burst(400, 20)), 16, protect=16.02).rows
    assert (row["status"], row["reason"]) == ("kept", "the protected candidate explains it")


def test_duplicate_input_is_not_coincidence():
    strains = [make_strain(make_burst(400, 20)), make_strain(make_burst(400, 20))]
    strains[0].name, strains[1].name = "raw", "copy"
    assert [row["status"] for row in gwtk.run(strains, 16).rows] == ["subtracted"] * 2


def test_trigger_without_excess_power_does_not_subtract_nearby_transient():
    assert not gwtk.run(make_strain(make_burst(200, 40, 1.3)), 16).glitch.value.any()


@pytest.mark.parametrize("reconstructor", ["adaptive", "dwt", "threshold", "bandpass", "gate"])
def test_each_reconstructor_preserves_cbc_under_blip(reconstructor):
    cbc, blip = make_cbc((36, 29), 18, 0.03), make_glitch("Blip", 60)
    strains = [make_strain(cbc + blip), make_strain(-make_cbc((36, 29), 16, 0.035), "L1")]
    error, control_error = (
        whiten_subtracted(gwtk.run(strains, 16, reconstructor=reconstructor, preset="fast", force=force)) - blip
        for force in (False, True)
    )
    assert np.linalg.norm(error + blip) > 45
    assert abs(error @ cbc) / 18**2 < 0.15
    assert control_error @ cbc / 18**2 > 0.4


def test_run_preserves_cbc_that_reconstructor_includes_in_estimate():
    cbc, blip = make_cbc((36, 29), 20, 0.1), make_glitch("Blip", 60)

    class SignalLeakingReconstructor(Component):
        def reconstruct(self, segment, mask):
            return (blip + cbc)[SAMPLE_COUNT // 4 : -SAMPLE_COUNT // 4]

    result = gwtk.run(make_strain(cbc + blip), 16, reconstructor=SignalLeakingReconstructor, preset="fast")
    assert abs((whiten_subtracted(result) - blip) @ cbc) / 20**2 < 0.15


def test_run_subtracts_glitch_in_each_detector_and_lists_cbc_once(tmp_path):
    h1_cbc, l1_cbc = make_cbc((30, 25), 16, 0.05), -make_cbc((30, 25), 14, 0.056)
    blip, tomte = make_glitch("Blip", 80), np.roll(make_glitch("Tomte", 40), -SAMPLE_RATE // 10)
    strains = [make_strain(h1_cbc + blip), make_strain(l1_cbc + tomte, "L1")]
    result = gwtk.run(strains, out=tmp_path, preset="fast", plots=False)
    assert [(row["status"], row["signal"]) for row in result.rows] == [("subtracted", "yes")] * 2
    (row,) = pd.read_csv(tmp_path / "signals.csv").itertuples()
    assert (row.kind, row.detectors, row.gps) == ("merger", "H1 L1", pytest.approx(16.05, abs=0.02))
    assert (row.snr_after_H1, row.snr_after_L1) == pytest.approx((16, 14), abs=2.5)
    assert row.chisq_after_H1 < 2 < 10 < row.chisq_before_H1
    resumed_result = gwtk.run(strains, out=tmp_path, preset="fast", plots=False)
    pd.testing.assert_frame_equal(resumed_result.signals, result.signals)


def test_run_preserves_two_cbcs_around_one_glitch():
    cbcs, blip = [make_cbc((36, 29), 15, -0.2), make_cbc((12, 9), 15, 0.25)], make_glitch("Blip", 60)
    result = gwtk.run(make_strain(sum(cbcs) + blip), 16, preset="fast")
    assert list(result.signals.gps) == pytest.approx([15.8, 16.25], abs=0.03)
    assert np.linalg.norm(whiten_subtracted(result) - blip) < 7


def test_run_preserves_burst_under_glitch_in_both_detectors():
    burst, blip = make_burst(700, 20, 0.02), make_glitch("Blip", 70)
    result = gwtk.run([make_strain(burst + blip), make_strain(-make_burst(700, 17, 0.026), "L1")], preset="fast")
    assert list(result.signals.kind) == ["burst"]
    assert np.linalg.norm(whiten_subtracted(result) - blip) < 7
    assert not result.glitch[1].value.any()


def test_non_detection_penalizes_cbc_only_in_observing_aligned_detector():
    def measure_evidence(other_strain):
        (row,) = gwtk.run([make_strain(make_cbc((60, 50), 22)), other_strain], preset="fast").signals.itertuples()
        return row.evidence

    gated_noise = np.random.default_rng(1).standard_normal(SAMPLE_COUNT) * (np.abs(TIMES) > 0.1)
    gated_l1 = TimeSeries(
        NoiseCurve().colour_samples(gated_noise, SAMPLE_RATE), sample_rate=SAMPLE_RATE, name="L1:Strain"
    )
    penalized_evidence = measure_evidence(make_strain(0, "L1"))
    assert penalized_evidence > 0
    assert min(measure_evidence(make_strain(0, "V1")), measure_evidence(gated_l1)) > penalized_evidence + 10


def test_run_preserves_faint_broadband_transient_above_scattering_arch():
    arch = np.cos(2 * np.pi * np.cumsum(32 - 12 * TIMES**2) / SAMPLE_RATE) * np.exp(-((TIMES / 0.6) ** 4))
    transient = np.exp(-((TIMES / 0.012) ** 2)) * np.cos(2 * np.pi * 62 * TIMES)
    arch, transient = 60 * arch / np.linalg.norm(arch), 7 * transient / np.linalg.norm(transient)
    error = whiten_subtracted(gwtk.run(make_strain(arch + transient), 16, preset="fast")) - arch
    assert np.linalg.norm(error) < 7
    assert error @ transient / 7**2 < 0.3


def test_kept_glitch_is_not_gated_near_untriggered_cbc(tmp_path):
    strain = make_strain(make_cbc((30, 25), 12, -0.5) + make_glitch("Blip", 200))
    result = gwtk.run(strain, out=tmp_path, keep=["Blip", "Koi_Fish"], preset="fast", plots=False)
    assert len(result.rows) == 1
    assert (tmp_path / "H1-Strain.gating.txt").read_text() == ""


def test_failed_trigger_is_not_gated_near_untriggered_cbc(tmp_path):
    class FailingReconstructor(Component):
        def reconstruct(self, segment, mask):
            raise RuntimeError("injected fault")

    def run_and_read_gates(waveform, output_directory):
        strain = make_strain(waveform + make_glitch("Blip", 200))
        gwtk.run(strain, out=output_directory, reconstructor=FailingReconstructor, preset="fast")
        return (output_directory / "H1-Strain.gating.txt").read_text()

    assert run_and_read_gates(make_cbc((30, 25), 12, -0.5), tmp_path / "cbc") == ""
    assert run_and_read_gates(0, tmp_path / "control").startswith(("15.9", "16.0"))


def test_veto_column_flags_lone_signal_and_loud_glitch_but_veto_file_does_not(tmp_path):
    waveforms_by_reason = {
        "lone signal": make_cbc((30, 25), 16, 0.1) + make_glitch("Blip", 30),
        "loud glitch": make_glitch("Koi_Fish", 200),
        "": make_glitch("Blip", 30),
    }
    for index, (reason, waveform) in enumerate(waveforms_by_reason.items()):
        output_directory = tmp_path / str(index)
        (row,) = gwtk.run(make_strain(waveform), 16, out=output_directory, preset="fast", plots=False).rows
        vetoes = SegmentList.read(output_directory / "H1-Strain.vetoes.txt", format="segwizard")
        assert (row["veto"], 16.1 in vetoes) == (reason, False)


def test_run_measures_protected_signal_far_from_any_trigger():
    result = gwtk.run(make_strain(make_glitch("Blip", 40) + make_cbc((9, 7), 12, 9)), 16, protect=25, preset="fast")
    (row,) = result.signals.itertuples()
    assert (row.protected, row.snr_after_H1) == ("yes", pytest.approx(12, abs=2.5))


def test_glitch_degenerate_with_protected_candidate_is_flagged_inseparable():
    (row,) = gwtk.run(make_strain(make_glitch("Blip", 60)), 16, protect=16, preset="fast").rows
    assert (row["status"], row["signal"], row["inseparable"]) == ("kept", "yes", "yes")


def test_trigger_that_missed_signal_is_reprocessed_with_it(monkeypatch):
    disabled_search_times = []

    def skip_initial_h1_search(strain, others, options, protected_gps, metadata, known_signals, chirp_probability):
        if strain.detector == "H1" and not known_signals:
            options = options.model_copy(update={"force": True})
            disabled_search_times.append(strain.gps)
        return search_signals(strain, others, options, protected_gps, metadata, known_signals, chirp_probability)

    monkeypatch.setattr(clean, "search_signals", skip_initial_h1_search)
    strains = [make_strain(make_cbc((36, 29), 20)), make_strain(-make_cbc((36, 29), 18), "L1")]
    result = gwtk.run(strains, preset="fast", workers=1)
    row = result.rows[0]
    assert row["gps"] in disabled_search_times
    assert (row["status"], row["signal"]) == ("kept", "yes")
    assert "a merger" in row["reason"]
    assert not result.glitch[0].value.any()
    assert list(result.signals.snr_after_H1) == pytest.approx([20], abs=2.5)


def test_protect_rejects_time_outside_data():
    with pytest.raises(gwtk.GwtkError, match=r"--protect 160\.0 is outside the data"):
        gwtk.run(make_strain(0), 16, protect=160)


def test_keep_rejects_unknown_label():
    with pytest.raises(gwtk.GwtkError, match=r"no label 'blip' to keep\. Choose from: Blip"):
        gwtk.run(make_strain(0), 16, keep=["blip"])
