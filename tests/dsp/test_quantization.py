import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gwtk.dsp.quantization import round_to_binary_step, round_to_significant_bits


@given(st.integers(-60, 60), st.integers(3, 20))
def test_round_to_significant_bits_bounds_relative_error(exponent, bit_count):
    values = np.random.default_rng(bit_count).standard_normal(100) * 10.0**exponent
    assert (np.abs(round_to_significant_bits(values, bit_count) - values) <= np.abs(values) / 2**bit_count).all()


@given(st.integers(-60, 60), st.integers(3, 20))
def test_round_to_binary_step_bounds_absolute_error(exponent, steps_per_sigma):
    values = np.random.default_rng(steps_per_sigma).standard_normal(100) * 10.0**exponent
    max_step = 10.0**exponent / steps_per_sigma
    assert max_step / 16 < np.abs(round_to_binary_step(values, max_step) - values).max() <= max_step / 2
