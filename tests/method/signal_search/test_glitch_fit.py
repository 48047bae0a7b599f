from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.glitch_fit import add_wavelets, group_transients, prune_wavelets, swap_wavelets
from gwtk.method.signal_search.glitch_model import GlitchModel, compute_shape_penalties
from gwtk.method.signal_search.tuning import GLITCH
from gwtk.method.signal_search.wavelets import WaveletDictionary, whiten_wavelets

FLAT_DETECTOR = DetectorData("H1", np.ones(1280, np.complex64), np.ones(1280, np.float32), None, (-5, 5))


@given(st.integers(0, 1000), st.integers(2, 12))
def test_incremental_gram_matrix_equals_direct_product(seed, count):
    rng = np.random.default_rng(seed)

    def draw_parameters():
        return rng.uniform([-0.05, 3, -2], [0.05, 4.5, 0], (count, 3))

    indices = rng.permutation(2 * count)
    model = (
        GlitchModel.create_empty(FLAT_DETECTOR).append_wavelets(draw_parameters()).append_wavelets(draw_parameters())
    )
    model = model.move_wavelets(indices[:count], draw_parameters()).select_wavelets(indices[1:])
    assert np.allclose(model.gram, model.basis.conj() @ model.basis.T, atol=1e-4)


@given(st.floats(-4, 4), st.floats(25, 300), st.floats(0.04, 1), st.floats(10, 300), st.floats(0, 6.28))
def test_add_wavelets_recovers_off_grid_wavelet(make_detector, time, frequency, width, snr, phase):
    (wavelet,), _ = whiten_wavelets(np.array([[time, np.log(frequency), np.log(width)]]), make_detector())
    detector = make_detector(injection=snr * np.exp(1j * phase) * wavelet)
    model = add_wavelets(GlitchModel.create_empty(detector), WaveletDictionary(detector))
    assert model.residual_snr_squared < 1 + 1e-3 * snr**2
    assert len(model) <= 2


def test_prune_wavelets_keeps_weak_neighbor_and_removes_equally_weak_isolated_wavelet(make_detector):
    parameters = np.array([[time, np.log(30), -1] for time in (0, 0.06, 3, -3)])
    basis, _ = whiten_wavelets(parameters, make_detector())
    detector = make_detector(injection=np.array([30, 5.6, 5.6, 30]) @ basis)
    model = prune_wavelets(GlitchModel.create_empty(detector).append_wavelets(parameters))
    assert list(model.parameters[:, 0]) == [0, 0.06, -3]
    assert [list(indices) for indices in group_transients(model)] == [[0, 1], [2]]


def test_swap_wavelets_replaces_two_misplaced_wavelets_with_one(make_detector):
    (pulse,), _ = whiten_wavelets(np.array([[0, np.log(60), -1]]), make_detector())
    detector = make_detector("H1", 1, 60 * pulse)
    start = GlitchModel.create_empty(detector).append_wavelets(
        np.array([[0, np.log(frequency_hz), -1.5] for frequency_hz in (48, 75)])
    )
    assert len(prune_wavelets(start)) == 2
    model = swap_wavelets(start, WaveletDictionary(detector), pulse)
    assert len(model) == 1
    assert abs(np.vdot(model.basis[0], pulse)) > 0.99


def test_shape_penalty_applies_only_to_band_pass_wavelet_outside_whistle(make_detector):
    frequencies_hz, widths = np.transpose([(60, 1), (25, 0.05), (70, 0.15), (300, 0.1)])
    parameters = np.column_stack([0 * widths, np.log(frequencies_hz), np.log(widths)])
    blip, arch, merger, whistle = whiten_wavelets(parameters, make_detector())[1]
    wavelets, neighbors = np.array([blip, arch, merger, merger]), np.array([blip, blip, blip, whistle])
    assert compute_shape_penalties(wavelets, neighbors) == pytest.approx([0, 0, GLITCH.band_pass_penalty, 0], abs=0.5)


def test_noise_variance_is_one_beside_end_of_data(make_detector):
    detector = make_detector("H1", 2)
    samples = np.fft.ifft(detector.spectrum)
    samples[np.abs(np.fft.fftfreq(len(samples), 1 / detector.duration_s)) > 2] = 0
    short = replace(detector, spectrum=np.fft.fft(samples), valid_interval=(-2, 2))
    assert GlitchModel.create_empty(short).measure_noise_variance(0) == 1


def test_net_snrs_of_cancelling_wavelets_are_below_their_amplitudes(make_detector):
    parameters = np.array([[0, np.log(50), -1.8], [0, np.log(50), -1.5], [2, np.log(50), -1]])
    detector = make_detector(injection=np.array([58, -49, 20]) @ whiten_wavelets(parameters, make_detector())[0])
    *cancelling, isolated = GlitchModel.create_empty(detector).append_wavelets(parameters).net_snrs
    assert max(cancelling) < 27
    assert isolated == pytest.approx(20, abs=0.1)
