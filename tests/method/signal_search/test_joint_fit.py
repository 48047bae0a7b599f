from dataclasses import replace

import numpy as np
import pytest

from gwtk.method.signal_search.candidates import Candidate
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.detector_data import compute_snr_squared
from gwtk.method.signal_search.joint_fit import JointFit
from gwtk.method.signal_search.restarts import SearchContext, restart_from_prediction
from gwtk.method.signal_search.signal_model import DetectorSignal, NetworkSignal
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.method.signal_search.wavelets import WaveletDictionary, whiten_wavelets
from gwtk.method.signal_search.whole_track import compute_chi_squared


def run_joint_fit(first, *others):
    fit = JointFit([replace(first, is_triggered=True), *others], (), penalty_reduction=8, chirp_probability=0)
    fit.add_detected_signals()
    return fit


def make_cbc(detector, chirp_mass, ratio=0.24, spin=0.1, time=0.0):
    return detector.whiten_waveform(CbcWaveform(np.array([np.log(chirp_mass), ratio, spin])).strain, time)


def make_pulse(detector, frequency_hz, width):
    return whiten_wavelets(np.array([[0, np.log(frequency_hz), np.log(width)]]), detector)[0][0]


def test_joint_fit_finds_no_significant_signal_in_gaussian_noise(make_detector):
    fits = [run_joint_fit(make_detector("H1", seed), make_detector("L1", 100 + seed)) for seed in range(12)]
    assert not any(signal.is_significant for fit in fits for signal in fit.signals)
    assert sum(len(fit.glitches[1]) for fit in fits) <= 1


def test_joint_fit_recovers_cbc_snr_under_loud_glitch_with_two_detectors(make_detector):
    first, second = (make_cbc(make_detector(), 28, time=time) for time in (0.01, 0.016))
    glitch = 200 * make_pulse(make_detector(), 50, 0.7)
    fit = run_joint_fit(make_detector("H1", 1, 14 * first + glitch), make_detector("L1", 2, -13 * second))
    (signal,) = fit.signals
    assert np.vdot(first, signal.projections[0].spectrum) == pytest.approx(14, abs=2.5)
    assert compute_snr_squared(fit.glitches[0].target - fit.glitches[0].residual - glitch) < 30

    record = SignalRecord.model_validate_json(SignalRecord.from_signal(signal, 1e9).model_dump_json())
    assert (record.detectors, record.gps) == (["H1", "L1"], pytest.approx(1e9 + 0.013, abs=0.006))
    assert np.allclose(record.build_waveform().strain, signal.waveform.strain)


@pytest.mark.parametrize("delay_s", [-0.008, 0.001, 0.007])
def test_restart_from_prediction_includes_true_delay(make_detector, delay_s):
    first, second = (make_cbc(make_detector(), 60, time=time) for time in (delay_s, 0))
    glitch = 80 * make_pulse(make_detector(), 45, 0.5)
    detectors = make_detector("H1", 1, 18 * first + glitch), make_detector("L1", 2, -18 * second)
    baseline = JointFit(detectors, (), penalty_reduction=8, chirp_probability=0).glitches
    waveform = CbcWaveform(np.array([np.log(60), 0.24, 0.1]))
    misplaced = DetectorSignal.match(detectors[0], waveform, -0.012, 0 * first)
    reference = DetectorSignal.match(detectors[1], waveform, 0, detectors[1].spectrum)
    projections = replace(misplaced, orthogonal_fraction=0.1), replace(reference, measured_snr=18)
    context = SearchContext(baseline, [], [WaveletDictionary(detector) for detector in detectors])
    best, *_ = restart_from_prediction(Candidate(NetworkSignal(waveform, projections), baseline), context)
    assert best.signal.projections[0].time == pytest.approx(delay_s, abs=0.002)


@pytest.mark.parametrize("seed", range(6))
def test_joint_fit_matches_light_cbc_between_bank_templates(make_detector, seed):
    template = make_cbc(make_detector(), *np.random.default_rng(seed).uniform([6, 0.17, -0.3], [14, 0.25, 0.5]))
    (signal,) = run_joint_fit(make_detector("H1", seed, 24 * template)).signals
    assert abs(np.vdot(signal.projections[0].unit_spectrum, template)) > 0.95


def test_joint_fit_matches_mass_ratio_of_one_to_twenty(make_detector):
    template = make_cbc(make_detector(), 9, ratio=20 / 21**2, spin=0)
    (signal,) = run_joint_fit(make_detector("H1", 3, 25 * template)).signals
    assert abs(np.vdot(signal.projections[0].unit_spectrum, template)) > 0.95


def test_deviations_are_used_only_for_modulated_signal(make_detector):
    template, log_frequencies = make_cbc(make_detector(), 20), make_detector().log_frequencies
    modulated = template * (1 + 0.4 * np.exp(4j * log_frequencies))
    (regular,), (flexible,) = (
        run_joint_fit(make_detector("H1", 4, 60 * spectrum)).signals for spectrum in (template, modulated)
    )
    assert regular.waveform.deviation is None
    assert flexible.waveform.deviation is not None
    assert abs(np.vdot(flexible.projections[0].unit_spectrum, modulated)) > 0.99 * np.linalg.norm(modulated)


def test_loud_pulse_is_not_fitted_as_whole_transient_cbc(make_detector):
    assert not run_joint_fit(make_detector("H1", 5, 150 * make_pulse(make_detector(), 60, 0.6))).signals


def test_filter_does_not_change_gain_on_signal(make_detector):
    raw = make_detector()
    filtered = make_detector(response=lambda frequencies: 1e-6 + 1 / (1 + (30 / (frequencies + 1)) ** 24))
    assert filtered.reference_asd == pytest.approx(raw.reference_asd, rel=0.01)
    assert np.all(filtered.gain <= 3.7 * raw.gain + 1e-9)
    assert make_detector(response=lambda frequencies: 1e21).reference_asd is None


def test_chi_squared_is_one_for_template_in_noise_and_large_for_pulse(make_detector):
    template = make_cbc(make_detector(), 15)
    chi_squared = [
        compute_chi_squared(template, make_detector("H1", seed, 20 * template).spectrum) for seed in range(60)
    ]
    assert np.mean(chi_squared) == pytest.approx(1, abs=0.15)
    assert (
        compute_chi_squared(template, make_detector("H1", 0, 40 * make_pulse(make_detector(), 150, 0.5)).spectrum) > 10
    )


def add_noise_rise(detector, seed):
    """Return the detector with three times the noise variance for about 1 s around the trigger."""
    size = len(detector.spectrum)
    noise = np.random.default_rng(seed).standard_normal(2 * size).view(complex)
    envelope = 1.5 * np.exp(-(np.fft.fftfreq(size, 1 / detector.duration_s) ** 2) / 0.32)
    return replace(detector, spectrum=detector.spectrum + np.fft.fft(envelope * noise, norm="ortho").astype("c8"))


@pytest.mark.parametrize("seed", range(3))
def test_joint_fit_finds_cbc_in_noise_rise_only_if_one_is_injected(make_detector, seed):
    template = make_cbc(make_detector(), 28)
    noise_only, injected = (add_noise_rise(make_detector("H1", seed, snr * template), 50 + seed) for snr in (0, 17))
    assert not run_joint_fit(noise_only).signals
    (signal,) = run_joint_fit(injected).signals
    assert abs(np.vdot(signal.projections[0].unit_spectrum, template)) > 0.8
    assert signal.projections[0].noise_variance > 1.5


def test_joint_fit_keeps_whole_merger_whose_precession_moves_its_power_earlier(make_detector):
    from pycbc.waveform import get_fd_waveform

    source = {"mass1": 82.8, "mass2": 24, "spin1x": 0.82, "spin2y": 0.3, "inclination": 1.4, "coa_phase": 5.18}
    plus, cross = get_fd_waveform(approximant="IMRPhenomXPHM", **source, delta_f=0.1, f_lower=15, f_final=512)
    strain = 1e21 * (plus.numpy() + 0.38 * cross.numpy())
    merger = 94 * make_detector().whiten_waveform(strain * np.clip((plus.sample_frequencies.numpy() - 15) / 3, 0, 1), 0)
    signal, *_ = run_joint_fit(make_detector("L1", 1, merger)).signals
    assert np.linalg.norm(signal.projections[0].spectrum - merger) < 0.3 * 94
