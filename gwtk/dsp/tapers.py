import numpy as np

from gwtk.core import Array


def compute_cosine_ramp(x: Array, zero_at: float, one_at: float) -> Array:
    """Return a raised cosine in `x` that goes from 0 at `zero_at` to 1 at `one_at`, and is constant beyond them.

    The ramp decreases with `x` if `one_at` < `zero_at`.
    """
    ramp: Array = np.asarray(np.clip((x - zero_at) / (one_at - zero_at), 0, 1))
    is_in_transition = (ramp > 0) & (ramp < 1)  # the sine is expensive, and few points usually need it
    ramp[is_in_transition] = np.sin(np.pi / 2 * ramp[is_in_transition]) ** 2
    return ramp
