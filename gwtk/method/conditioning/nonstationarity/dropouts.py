"""Finds samples that are not detector noise. They are excluded before whitening, which would spread them in time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gwtk.config.tuning import NONSTATIONARITY, PSD
from gwtk.core import Array
from gwtk.io.strain.streams import find_true_runs
from gwtk.method.conditioning.nonstationarity.disturbance import DisturbanceKind

_FLOAT32_ROUNDING = 1e-6
"""Bound on the rounding error of a single-precision FFT, relative to the amplitude of its input."""
_NEGLIGIBLE_STRAIN = (1e-24, 1e-23)
"""No detector's noise has an amplitude below this range, and no rounding error of raw strain one above it."""


class Dropout(NamedTuple):
    """A range of samples that is a gate, missing data, a lock loss or a filter's transient."""

    kind: DisturbanceKind
    start_index: int
    end_index: int
    is_abrupt: bool = False
    """Whether it consists of one repeated value, with no taper."""


def find_dropouts(samples: Array, sample_rate: float) -> Iterator[Dropout]:
    """Yield the ranges of negligible power, and those of extreme power that persist or that adjoin a gap.

    Missing `samples` are NaN.
    """
    window_s, extreme_ratio = NONSTATIONARITY.dropout_frame_s, NONSTATIONARITY.dropout_power_ratio
    window_size, edge_ratio = round(window_s * sample_rate), NONSTATIONARITY.dropout_edge_power_ratio
    power = _compute_relative_power(samples, window_size)
    is_silent = power < 1 / extreme_ratio
    is_gap = np.pad(is_silent | np.isnan(power), 1, constant_values=True)

    def to_dropout(kind: DisturbanceKind, start: int, end: int) -> Dropout:
        return Dropout(kind, start * window_size, len(samples) if end == len(power) else end * window_size)

    for start, end in find_true_runs(power < 1 / edge_ratio) if is_silent.any() else ():
        if is_silent[start:end].any():
            is_enclosed = start > 0 and end < len(power) and not is_gap[[start, end + 1]].any()
            is_short = (end - start) * window_s < NONSTATIONARITY.min_persistent_s
            is_gate = is_enclosed and is_short and power[start - 1] < extreme_ratio
            dropout = _align_to_constant(to_dropout("gate" if is_gate else "dropout", start, end), samples, window_size)
            yield dropout
            if dropout.is_abrupt:  # the steps at its ends are not a lock loss
                power[dropout.start_index // window_size : -(-dropout.end_index // window_size)] = np.nan
    for start, end in find_true_runs(power > edge_ratio) if (power > extreme_ratio).any() else ():
        duration_s = (end - start) * window_s
        is_glitch = duration_s <= NONSTATIONARITY.max_glitch_s and not is_gap[[start, end + 1]].any()
        if (power[start:end] > extreme_ratio).any() and not is_glitch:
            is_ringing = (start == 0 or end == len(power)) and duration_s < PSD.periodogram_s
            yield to_dropout("ringing" if is_ringing else "lock loss", start, end)


def _align_to_constant(dropout: Dropout, samples: Array, window_size: int) -> Dropout:
    """Return the exact extent of a dropout that is constant except in its first and last windows."""
    kind, start, end, _ = dropout
    offset = max(start - window_size, 0)
    is_equal = samples[offset : end + window_size] == samples[(start + end) // 2]
    for run_start, run_end in find_true_runs(is_equal, window_size):
        if offset + run_start <= start + window_size and offset + run_end >= end - window_size:
            return Dropout(kind, offset + run_start, offset + run_end, is_abrupt=True)
    return dropout


def _compute_relative_power(samples: Array, window_size: int) -> Array:
    """Return each window's power relative to the noise's.

    It is measured in third differences, which suppress the large low-frequency content of raw strain.
    """
    windows = samples[: len(samples) // window_size * window_size].reshape(-1, window_size)
    differences: Array = np.abs(np.diff(windows, 3)).mean(axis=1)  # a square could overflow float64
    differences[np.isinf(differences)] = np.nan
    if not (is_varying := differences > 0).any():
        return differences
    amplitudes = np.abs(windows).mean(axis=1)
    # The lower quartile is still the noise's when most of the data follows a lock loss.
    reference = np.quantile(differences[is_varying][~_is_rounding_error(amplitudes[is_varying])], 1 / 4)
    return np.asarray(np.minimum(differences / reference, NONSTATIONARITY.dropout_power_ratio) ** 2)


def _is_rounding_error(amplitudes: Array) -> Array:
    """Return for each window's mean amplitude whether it is zero padding that has passed through a filter or an FFT."""
    reference = float(np.quantile(amplitudes, 0.95))
    limit = _FLOAT32_ROUNDING * reference
    if reference < _FLOAT32_ROUNDING:
        # For calibrated strain the limit is absolute, so that a lock loss cannot make valid data look negligible.
        limit = min(float(np.clip(limit, *_NEGLIGIBLE_STRAIN)), reference / NONSTATIONARITY.dropout_power_ratio)
    return amplitudes < limit
