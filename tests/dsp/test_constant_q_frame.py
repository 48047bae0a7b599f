import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gwtk.dsp.constant_q_frame import FIRST_BAND_CENTRE_HZ, ConstantQFrame


@given(st.integers(200, 5000), st.floats(1, 16), st.sampled_from([0.5, 0.25, 0.12, 0.06, 0.03]))
def test_constant_q_frame_is_tight(bin_count, duration_s, log_frequency_step):
    frame, rng = ConstantQFrame(bin_count, duration_s, log_frequency_step), np.random.default_rng(bin_count)
    spectrum = (rng.standard_normal((bin_count, 2)) @ [1, 1j]) * (
        np.arange(bin_count) / duration_s >= FIRST_BAND_CENTRE_HZ
    )
    coefficients = frame.compute_coefficients(spectrum)
    assert np.allclose(frame.synthesize_spectrum(coefficients), spectrum, atol=1e-5)
    assert np.isclose(np.linalg.norm(coefficients), np.linalg.norm(spectrum), rtol=1e-5)


@given(st.floats(0.5, 3.5))
def test_compute_coefficients_localizes_impulse_in_every_band(impulse_time_s):
    frame = ConstantQFrame(2049, 4, 0.25)
    magnitudes = np.abs(frame.compute_coefficients(np.exp(-2j * np.pi * np.arange(2049) / 4 * impulse_time_s)))
    for band_slice in frame.band_slices.values():
        times = frame.times[band_slice]
        assert abs(times[magnitudes[band_slice].argmax()] - impulse_time_s) <= times[1]
