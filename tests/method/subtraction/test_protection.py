import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from gwtk.core import Segment
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.signal_model import DetectorSignal
from gwtk.method.subtraction.protection import is_glitch
from gwtk.method.subtraction.support import is_noise_like, join_supports, locate_component, locate_signal

RATE = 1024
TIMES = np.arange(16 * RATE) / RATE - 8
EMPTY_SUPPORT = join_supports([])


def make_sine_gaussian(time, frequency_hz, snr, duration_s=0.02):
    samples = np.exp(-(((TIMES - time) / duration_s) ** 2)) * np.cos(2 * np.pi * frequency_hz * (TIMES - time))
    return Segment(snr * samples / np.linalg.norm(samples), RATE, -8)


@pytest.fixture(scope="module")
def locate_cbc(make_detector):
    """Return a function that computes the track of a 30 + 30 solar mass merger at time zero, scaled to an SNR."""
    detector, waveform = make_detector(), CbcWaveform(np.array([np.log(26), 0.2499, 0]))
    unit_spectrum = detector.whiten_waveform(waveform.strain, 0)
    return lambda snr: locate_signal(waveform, DetectorSignal(detector, 0, unit_spectrum, snr))[0]


def test_dominant_harmonic_of_track_contains_signal_snr(locate_cbc):
    track = locate_cbc(40)
    assert track.select(slice(len(track.times) // 8)).snr_squared == pytest.approx(40**2, rel=0.1)


@pytest.mark.parametrize(
    ("time", "frequency_hz", "snr", "expected"),
    [(-0.02, 90, 20, False), (-0.02, 200, 12, False), (-0.02, 90, 100, True), (0.5, 90, 8, True), (-2, 300, 8, True)],
)
def test_is_glitch_requires_loudness_only_near_track(locate_cbc, time, frequency_hz, snr, expected):
    component = locate_component(make_sine_gaussian(time, frequency_hz, snr))
    assert is_glitch(component, locate_cbc(100).scale(0.1), EMPTY_SUPPORT) is expected


def test_weak_component_of_loud_glitch_passes(locate_cbc):
    weak, loud = (locate_component(make_sine_gaussian(0, 90, snr)) for snr in (7, 200))
    assert [is_glitch(weak, locate_cbc(25).scale(0.1), earlier) for earlier in (EMPTY_SUPPORT, loud)] == [False, True]


@given(st.floats(-1, 0.3), st.floats(20, 300), st.floats(4, 60), st.floats(8, 100))
def test_louder_signal_never_protects_less(locate_cbc, time, frequency_hz, snr, signal_snr):
    component = locate_component(make_sine_gaussian(time, frequency_hz, snr))
    assert component.snr_squared == pytest.approx(snr**2)
    assert is_glitch(component, locate_cbc(signal_snr), EMPTY_SUPPORT) >= is_glitch(
        component, locate_cbc(2 * signal_snr), EMPTY_SUPPORT
    )


def test_is_noise_like_separates_noise_burst_from_pulse_and_sweep(rng):
    envelope = np.exp(-((TIMES / 0.4) ** 2))
    sweep = envelope * signal.chirp(TIMES, 200, 1, 500)
    assert is_noise_like(Segment(envelope * rng.standard_normal(len(TIMES)), RATE, -8))
    assert not is_noise_like(Segment(sweep, RATE, -8))
    assert not is_noise_like(make_sine_gaussian(0, 100, 50, 0.004))
