import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gwtk.core import Plane, Segment
from gwtk.plugins.reconstructors.dwt import Dwt


def build_sine_gaussian(times, frequency, time=0.0):
    return np.exp(-(((times - time) * frequency / 2) ** 2)) * np.cos(2 * np.pi * frequency * times)


@pytest.mark.parametrize("wavelet", ["sym8", "db10", "coif3"])
@pytest.mark.parametrize("rate", [880, 4096])
def test_dwt_recovers_only_burst_inside_mask(box_mask, wavelet, rate):
    times = np.arange(-4, 4, 1 / rate)
    expected = build_sine_gaussian(times, 40)
    segment = Segment(expected + build_sine_gaussian(times, 40, 1) + build_sine_gaussian(times, 350), rate, -4)
    estimate = Dwt(Dwt.Options(wavelet=wavelet)).reconstruct(segment, box_mask(-0.13, 0.13, 18, 90))
    assert np.linalg.norm(estimate - expected) < 0.1 * np.linalg.norm(expected)


@given(st.integers(3000, 5000))
def test_dwt_estimate_has_input_length_and_bounded_norm(sample_count):
    rng = np.random.default_rng(sample_count)
    segment = Segment(rng.standard_normal(sample_count), 1024, -2)
    mask = Plane(rng.random((8, 8)), np.geomspace(10, 500, 8), np.linspace(-1, 1, 8))
    estimate = Dwt().reconstruct(segment, mask)
    assert len(estimate) == sample_count
    assert np.linalg.norm(estimate) <= np.linalg.norm(segment.samples)
    assert not Dwt().reconstruct(segment, mask.with_values(np.zeros((8, 8)))).any()
