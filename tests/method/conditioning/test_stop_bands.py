import numpy as np
import pytest

from gwtk.dsp.whitening import NoiseAsd
from gwtk.method.conditioning.stop_bands import compute_signal_gain, find_stop_band
from gwtk.simulation.noise import NoiseCurve

RATE = 2048
FREQUENCIES = np.arange(0, RATE / 2 + 0.25, 0.25)
AMPLITUDE = NoiseCurve(lines=()).compute_asd(np.maximum(FREQUENCIES, 5)) * np.sqrt(RATE / 2)


def make_noise_asd(amplitude, is_white=False):
    return NoiseAsd(FREQUENCIES, amplitude, amplitude, RATE, is_white)


def test_low_pass_filter_is_detected_and_does_not_raise_signal_gain():
    unfiltered, filtered = make_noise_asd(AMPLITUDE), make_noise_asd(AMPLITUDE * np.where(FREQUENCIES > 300, 1e-3, 1))
    assert not find_stop_band(unfiltered, FREQUENCIES).any()
    assert np.array_equal(find_stop_band(filtered, FREQUENCIES), FREQUENCIES > 300)
    assert compute_signal_gain(filtered, FREQUENCIES)[0] == pytest.approx(
        compute_signal_gain(unfiltered, FREQUENCIES)[0]
    )


def test_whitened_input_has_typical_detector_gain_and_no_strain_scale():
    gain, reference_asd = compute_signal_gain(make_noise_asd(np.ones(len(FREQUENCIES)), is_white=True), FREQUENCIES)
    assert reference_asd is None
    assert gain == pytest.approx(compute_signal_gain(make_noise_asd(AMPLITUDE), FREQUENCIES)[0], abs=0.1)
