"""The final refit: the signals and the reconstruction of the glitch on them, in one linear least-squares problem.

The reconstructor fits the glitch with the signals' parameters fixed, and the joint fit describes it only with simple
wavelets. Both estimates are therefore components of the refit, with a prior that weights them equally. The signals'
parameters are free within their posterior from the joint fit, so no reconstructor can move a signal further than that.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from gwtk.config.tuning import RESIDUAL
from gwtk.core import Array
from gwtk.dsp import matched_filter
from gwtk.dsp.least_squares import solve_damped
from gwtk.method.localization.association import select_in_box
from gwtk.method.localization.bounding_box import measure_box
from gwtk.method.localization.excess_masks import create_box_mask
from gwtk.method.signal_search.search import SearchResult
from gwtk.method.signal_search.signal_fit import compute_posterior_precision
from gwtk.method.signal_search.signal_model import NetworkSignal
from gwtk.method.signal_search.wavelets import DURATION, TIME
from gwtk.method.subtraction.state import GlitchEstimate, PassMask, SubtractionProblem, SubtractionState
from gwtk.method.subtraction.subtract import subtract_estimate
from gwtk.method.subtraction.tuning import PROTECTION


def refit_with_signals(problem: SubtractionProblem, state: SubtractionState) -> SubtractionState:
    """Replace the glitch by that of the final refit, if a signal lies at the trigger or under the glitch.

    If the refit's subtraction is rejected, nothing is subtracted, because the loop's estimate may contain the signal.
    """
    if not (signals := problem.search.find_signals(*state.tested_interval)):
        return state
    components, wavelets = state.components, _select_wavelets(problem, state)
    if not len(components) + len(wavelets):
        return state
    weights = _fit_weights(problem.search, signals, components, wavelets)
    estimate = GlitchEstimate(
        weights[:, None] * np.concatenate([components, wavelets]),
        is_parametric=all(item.is_parametric for item in state.estimates),
        independent_count=max(len(components), len(wavelets)),
    )
    masks = state.masks or [PassMask("fit", create_box_mask(measure_box(state.glitch.with_samples(estimate.samples))))]
    initial = SubtractionState.create_initial(problem, state.localization, state.withheld)
    return subtract_estimate(problem, initial, state.localization, estimate, masks)


def _select_wavelets(problem: SubtractionProblem, state: SubtractionState) -> Array:
    """Return the joint fit's glitch wavelets that overlap the estimate, or that overlap a signal at the trigger.

    A glitch that is too weak for the reconstructor can still bias a signal's parameters.
    """
    search, glitch, rows = problem.search, state.glitch, []
    signal_spectra = np.array([signal.projections[0].unit_spectrum for signal in search.signals])
    for transient in problem.protection.glitch_transients:
        is_on_signal = np.isin(np.arange(len(transient)), transient.find_overlapping(signal_spectra))
        is_on_signal &= np.abs(transient.moments[:, TIME]) < RESIDUAL.half_window_s + transient.moments[:, DURATION]
        for spectrum, is_biasing in zip(transient.amplitudes[:, None] * transient.basis, is_on_signal, strict=True):
            samples = search.to_samples(spectrum)
            is_needed = is_biasing or samples @ glitch.samples > (samples @ samples) / 2
            if is_needed and not problem.protection.overlaps_protected_span(glitch.with_samples(samples)):
                rows.append(samples)
    wavelets, user_box = np.reshape(rows, (len(rows), len(glitch.samples))), problem.metadata.user_box
    return select_in_box(wavelets, glitch, user_box) if user_box and rows else wavelets


def _fit_weights(search: SearchResult, signals: Sequence[NetworkSignal], components: Array, wavelets: Array) -> Array:
    """Return the weight of each of the reconstructor's `components`, and then of each of the joint fit's `wavelets`.

    Both have one whitened waveform per row, at the times of the segment.
    """
    residual = search.subtract_signals(search.strain.segment)
    bin_count = max(
        round(matched_filter.SPECTRUM_DURATION_S * residual.sample_rate / 2), len(search.glitches[0].target)
    )
    glitch_rows = [
        matched_filter.compute_spectrum(residual.with_samples(row), bin_count) for row in (*components, *wavelets)
    ]
    signal_rows = np.concatenate([signal.projections[0].compute_jacobian(signal.waveform) for signal in signals])
    signal_rows = np.pad(signal_rows, ((0, 0), (0, bin_count - signal_rows.shape[1])))
    design = np.concatenate([glitch_rows, signal_rows]).astype(complex).view(float)

    signal_precisions = [compute_posterior_precision(signal, search.glitches) for signal in signals]
    precision = linalg.block_diag(np.eye(len(glitch_rows)) / PROTECTION.refit_sigma**2, *signal_precisions)
    prior_mean = np.concatenate(
        [_compute_prior_weights(components, wavelets), _compute_prior_weights(wavelets, components)]
    )
    offset = matched_filter.compute_spectrum(residual, bin_count).view(float) - prior_mean @ design[: len(glitch_rows)]
    return np.asarray(prior_mean + solve_damped(design @ design.T + precision, design @ offset)[: len(glitch_rows)])


def _compute_prior_weights(rows: Array, other_rows: Array) -> Array:
    """Return one half for a row that the other estimate duplicates, and one for a row that it lacks."""
    duplicated = np.clip(rows @ other_rows.sum(axis=0) / (rows @ rows.sum(axis=0) + 1e-30), 0, 1)
    return np.asarray(1 - duplicated / 2)
