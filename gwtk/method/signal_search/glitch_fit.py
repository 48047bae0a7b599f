"""Fits a glitch model by orthogonal matching pursuit, with continuous parameters and backward elimination."""

import numpy as np
from scipy.sparse import csgraph

from gwtk.core import Array
from gwtk.dsp.least_squares import minimize_least_squares
from gwtk.method.signal_search.glitch_model import (
    GlitchModel,
    compute_distance_penalties,
    compute_neighbor_penalties,
    compute_transient_penalties,
    compute_wavelet_penalties,
)
from gwtk.method.signal_search.tuning import GLITCH, SEARCH
from gwtk.method.signal_search.wavelets import (
    BANDWIDTH,
    DURATION,
    LOG_FREQUENCY,
    LOG_WIDTH,
    WaveletDictionary,
    compute_squared_distances,
)


def add_wavelets(model: GlitchModel, dictionary: WaveletDictionary, max_count: int | None = None) -> GlitchModel:
    """Add batches of wavelets until the objective stops decreasing, or the model has `max_count` wavelets.

    This is orthogonal matching pursuit (Pati et al. 1993, doi:10.1109/ACSSC.1993.342465).
    """
    max_count = max_count or 2 * GLITCH.max_wavelet_count
    for _ in range(max_count // 2):
        if len(model) >= max_count or not len(parameters := propose_wavelets(model, dictionary)[0]):
            break
        trial = model.append_wavelets(parameters)
        trial = prune_wavelets(refine_wavelets(trial, trial.find_overlapping(trial.basis[len(model) :])))
        if trial.objective > model.objective - SEARCH.tolerance:
            break
        model = trial
    return model


def swap_wavelets(model: GlitchModel, dictionary: WaveletDictionary, unit_spectrum: Array) -> GlitchModel:
    """Run a local search: remove each wavelet that overlaps a waveform, refit, and keep the better model.

    Matching pursuit alone often ends 10 to 40 above this objective for a glitch of ten wavelets.
    """
    for rank in range(SEARCH.max_candidate_count):
        if rank >= len(indices := model.find_overlapping(unit_spectrum[None])):
            break
        index = indices[np.argsort(-np.abs(model.amplitudes[indices]))[rank]]
        trial = model.select_wavelets(np.arange(len(model)) != index)
        trial = add_wavelets(refine_wavelets(trial, trial.find_overlapping(model.basis[[index]])), dictionary)
        model = min(model, trial, key=lambda item: item.objective)
    return model


def adapt_wavelets(model: GlitchModel, dictionary: WaveletDictionary, unit_spectrum: Array) -> GlitchModel:
    """Update the model after a waveform was subtracted from its target: optimize, prune and add wavelets."""
    return add_wavelets(prune_wavelets(refine_wavelets(model, model.find_overlapping(unit_spectrum[None]))), dictionary)


def refit_wavelets(model: GlitchModel, dictionary: WaveletDictionary) -> GlitchModel:
    """Optimize all wavelets, and add any that the residual then needs."""
    return add_wavelets(refine_wavelets(model, np.arange(len(model))), dictionary)


def propose_wavelets(model: GlitchModel, dictionary: WaveletDictionary) -> tuple[Array, Array]:
    """Return the parameters and the expected improvements of the best wavelets that are independent of one another."""
    parameters, moments, snrs_squared = dictionary.find_loudest(
        model.residual, GLITCH.neighbor_penalty / GLITCH.off_grid_gain, GLITCH.batch_size * GLITCH.max_wavelet_count
    )
    penalties = np.column_stack(
        [compute_neighbor_penalties(moments, model.moments), compute_transient_penalties(moments, model.detector)]
    )
    improvements = GLITCH.off_grid_gain * snrs_squared - penalties.min(axis=1)
    remaining, selected = improvements.copy(), list[int]()
    while len(selected) < GLITCH.batch_size and remaining.max(initial=0) > dictionary.min_improvement:
        selected.append(best := int(remaining.argmax()))
        # A weaker match nearby can be a side lobe of this one, and anywhere it can be its ringing at the lines.
        distances = compute_squared_distances(moments, moments[best, None])[:, 0] / GLITCH.support_sigmas**2
        remaining[snrs_squared <= snrs_squared[best] * np.maximum(np.exp(1 - distances), GLITCH.min_coupling)] = 0
    return parameters[selected], improvements[selected]


def refine_wavelets(model: GlitchModel, indices: Array) -> GlitchModel:
    """Optimize the times, centers and widths of the selected wavelets."""
    if not len(indices):
        return model
    moments = model.moments[indices]
    log_f_max = (moments[:, LOG_FREQUENCY] + (GLITCH.support_sigmas + 1) * moments[:, BANDWIDTH]).max()
    band = slice(int(np.searchsorted(model.detector.log_frequencies, log_f_max)) + 1)

    def linearize(state: GlitchModel) -> tuple[Array, Array]:
        jacobian, precision = state.compute_jacobian(indices, band)
        return jacobian @ jacobian.T + np.diag(precision), jacobian @ state.residual[band].view(np.float32)

    def apply_step(state: GlitchModel, step: Array) -> GlitchModel:
        parameters = state.parameters[indices]
        units = [state.moments[indices, DURATION], np.exp(parameters[:, LOG_WIDTH]), np.ones(len(indices))]
        nonlinear_step = np.clip(step.reshape(len(indices), -1)[:, 2:], -1, 1)
        return state.move_wavelets(indices, parameters + nonlinear_step * np.column_stack(units))

    return minimize_least_squares(
        model,
        lambda state: state.residual_snr_squared,
        linearize,
        apply_step,
        max_iterations=SEARCH.max_iterations,
        tolerance=2 * SEARCH.tolerance,
    )


def prune_wavelets(model: GlitchModel) -> GlitchModel:
    """Remove the wavelets that explain less SNR² than their penalties."""
    kept = eliminate_backward(model.gram, model.data_products, model.pair_penalties)[0]
    return model if len(kept) == len(model) else model.select_wavelets(kept)


def eliminate_backward(gram: Array, overlaps: Array, pair_penalties: Array) -> tuple[Array, float, Array]:
    """Run backward elimination until the objective stops decreasing. Components beyond `pair_penalties` are kept.

    Returns the indices of the remaining wavelets, their penalties minus the explained SNR², and all amplitudes.
    """
    kept, inverse = np.arange(len(pair_penalties)), np.linalg.inv(gram)
    amplitudes = inverse @ overlaps
    explained = float(np.vdot(overlaps, amplitudes).real)
    penalties = compute_wavelet_penalties(pair_penalties, amplitudes[: len(kept)])
    while len(kept):
        losses = np.abs(amplitudes[: len(kept)]) ** 2 / inverse.diagonal().real[: len(kept)]
        # Removing the loudest wavelet of a transient passes its penalty on to the next, so each removal is verified.
        for index in np.argsort(losses - penalties)[: np.count_nonzero(losses < penalties)]:
            is_other, column = np.arange(len(amplitudes)) != index, inverse[:, index] / inverse[index, index]
            new_kept, new_amplitudes = np.delete(kept, index), (amplitudes - column * amplitudes[index])[is_other]
            new_pairs = pair_penalties[new_kept][:, new_kept]
            new_penalties = compute_wavelet_penalties(new_pairs, new_amplitudes[: len(new_kept)])
            if losses[index] + new_penalties.sum() < penalties.sum():
                inverse = (inverse - np.outer(column, inverse[index]))[is_other][:, is_other]
                explained -= losses[index]
                kept, amplitudes, penalties = new_kept, new_amplitudes, new_penalties
                break
        else:
            break
    return kept, float(penalties.sum()) - explained, amplitudes


def group_transients(model: GlitchModel) -> list[Array]:
    """Return the wavelet indices of each separate transient."""
    penalties = compute_distance_penalties(model.moments, model.moments)
    is_linked = penalties < GLITCH.transient_penalty - GLITCH.trigger_bonus
    count, labels = csgraph.connected_components(is_linked, directed=False)
    return [np.flatnonzero(labels == label) for label in range(count)]
