"""Corrects over-subtraction, in which an estimate includes noise. The option is ``mend``, and the status ``hole``."""

import numpy as np

from gwtk.config.tuning import PSD, RESIDUAL
from gwtk.core import Array
from gwtk.dsp import stft
from gwtk.dsp.spectrograms import compute_window_sizes
from gwtk.method.subtraction.state import GlitchEstimate, SubtractionProblem, SubtractionState
from gwtk.method.subtraction.subtract import subtract_estimate

_THRESHOLD_POWERS = RESIDUAL.deficit_power * 2 ** np.arange(np.log2(2 * PSD.outlier_power / RESIDUAL.deficit_power))
"""Soft thresholds in units of the noise's mean power, doubling until one exceeds what noise reaches in a pixel."""


def correct_oversubtraction(problem: SubtractionProblem, state: SubtractionState) -> SubtractionState:
    """Shrink an over-subtracted glitch by soft thresholding (Donoho 1995) in the STFT in which it is sparsest.

    The lowest threshold that passes the residual test is used. If none does, nothing changes. No noise is generated.
    """
    if not problem.options.mend or state.residual_test.status != "hole":
        return state
    glitch, window_sizes = state.glitch.samples, compute_window_sizes(state.glitch.sample_rate)
    size = min(window_sizes, key=lambda window_size: np.abs(_compute_padded_stft(glitch, window_size)).sum())
    coefficients = _compute_padded_stft(glitch, size)
    initial = SubtractionState.create_initial(problem, state.localization, state.withheld)
    for threshold_power in _THRESHOLD_POWERS:
        gains = np.maximum(1 - np.sqrt(threshold_power) / (np.abs(coefficients) + 1e-9), 0)
        samples = stft.compute_inverse_stft(coefficients * gains)[size : size + len(glitch)]
        if not samples.any():
            break
        estimate = GlitchEstimate(samples[None], is_parametric=False)
        candidate = subtract_estimate(problem, initial, state.localization, estimate, state.masks)
        if candidate.glitch_strain and candidate.residual_test.status == "clean":
            return candidate
    return state


def _compute_padded_stft(samples: Array, window_size: int) -> Array:
    hop = window_size // stft.OVERLAP_FACTOR
    return stft.compute_stft(np.pad(samples, (window_size, window_size + hop)), window_size, hop)
