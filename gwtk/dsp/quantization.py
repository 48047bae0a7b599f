"""Binary quantization of floating-point arrays. The dtype is unchanged, and the trailing zero bits compress well."""

import numpy as np

from gwtk.core import Array


def round_to_significant_bits(values: Array, bit_count: int) -> Array:
    """Round `values` to `bit_count` significant bits. The relative error is at most 2^-`bit_count`."""
    mantissas, exponents = np.frexp(values)
    rounded: Array = np.ldexp(np.rint(mantissas * 2**bit_count), exponents - bit_count)
    return rounded


def round_to_binary_step(values: Array, max_step: float) -> Array:
    """Round `values` to multiples of the largest power of two that does not exceed `max_step`."""
    step = 2.0 ** int(np.floor(np.log2(max_step)))
    return np.rint(values / step) * step + 0.0  # adding 0.0 converts -0.0 to 0.0
