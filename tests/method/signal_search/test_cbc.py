from dataclasses import replace

import lal
import lalsimulation
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import fft

from gwtk.method.signal_search.cbc import CbcWaveform, clip_parameters
from gwtk.method.signal_search.detector_data import compute_snr_squared


@pytest.mark.parametrize("parameters", [(np.log(1.2), 0.24, 0.02), (np.log(6), 0.09, -0.3), (np.log(60), 0.2, 0.5)])
def test_interpolated_template_matches_lalsimulation(make_detector, parameters):
    detector, waveform = make_detector(), CbcWaveform(np.array(parameters))
    masses = [mass * lal.MSUN_SI for mass in waveform.masses]
    series = lalsimulation.SimIMRPhenomXASGenerateFD(
        *masses, parameters[2], parameters[2], 1e24, 8, 512, 0.1, 0, 20, None
    )
    expected = 1e21 * series.data.data[:5120] * (detector.frequencies > waveform.find_frequency(-3.9))
    first, second = (detector.whiten_waveform(strain, 0) for strain in (waveform.strain, expected))
    assert np.abs(fft.ifft(first * second.conj(), 32 * 5120, norm="forward")).max() > 0.995


@given(st.floats(5, 100), st.floats(0.06, 0.245), st.floats(-0.4, 0.5), st.integers(0, 100))
def test_cbc_jacobian_matches_finite_differences(make_detector, chirp_mass, ratio, spin, seed):
    detector = make_detector()
    waveform = CbcWaveform(clip_parameters(np.array([np.log(chirp_mass), ratio, spin])) - [0.01, 0, 0])
    waveform = waveform.enable_deviation(detector.gain)
    waveform = waveform.apply_step(np.append(np.zeros(3), np.random.default_rng(seed).normal(0, 0.1, 24)))
    for index, step in enumerate(np.diag([1e-5, 1e-5, 1e-4, *[0.01] * 24])):
        change = (waveform.apply_step(step).strain - waveform.strain) * detector.gain
        predicted = (waveform.jacobian[index] * np.float32(step.sum())) * detector.gain
        assert compute_snr_squared(change - predicted) <= 0.02 * compute_snr_squared(change) + 1e-9


def test_reference_frequency_only_shifts_waveform_in_time(make_detector):
    detector, at_merger = make_detector(), CbcWaveform(np.array([np.log(2), 0.2, 0.1]), (-4, 1))
    delay_s = replace(at_merger, reference_hz=80).track.merger_delay_s
    anchored = replace(at_merger, reference_hz=80, interval=(delay_s - 4, delay_s + 1))
    overlap = np.vdot(
        detector.whiten_waveform(at_merger.strain, 0), detector.whiten_waveform(anchored.strain, -delay_s)
    )
    assert abs(overlap) > 0.999
    assert anchored.find_frequency(0) == pytest.approx(80, rel=0.02)
