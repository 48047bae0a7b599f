"""The subtraction loop: reconstruct under a mask, subtract, and repeat on any significant residual."""

from dataclasses import replace

import numpy as np

from gwtk.config.tuning import RESIDUAL
from gwtk.method.localization.classification import classify_transient
from gwtk.method.localization.excess_masks import (
    create_box_mask,
    create_ellipse_mask,
    create_tile_mask,
    find_residual_masks,
    find_trigger_masks,
)
from gwtk.method.localization.mask import Localization, localize_transient
from gwtk.method.signal_search.tuning import SEARCH
from gwtk.method.subtraction.outcome import find_preserved_signals
from gwtk.method.subtraction.protection import SignalProtection
from gwtk.method.subtraction.reconstruction import reconstruct_components, select_trigger_components
from gwtk.method.subtraction.state import GlitchEstimate, PassMask, Rejection, SubtractionProblem, SubtractionState
from gwtk.method.subtraction.subtract import check_hardware_injections, subtract_estimate
from gwtk.method.subtraction.tuning import PROTECTION


def start_subtraction(problem: SubtractionProblem, localization: Localization) -> SubtractionState:
    """Return the initial state. It has a rejection if the label is to be kept, or a hardware injection is flagged."""
    state, classification = SubtractionState.create_initial(problem, localization), localization.classification
    if classification.label in problem.options.keep and not problem.options.force:
        is_noise = classification.traits.morphology == "background" and not find_preserved_signals(problem, state)
        return replace(state, rejection=Rejection(f"labelled {classification.label}", protects_signal=not is_noise))
    return replace(state, rejection=check_hardware_injections(problem, 0, 0))


def subtract_iteratively(problem: SubtractionProblem, state: SubtractionState) -> SubtractionState:
    """Subtract in passes, until no mask is left, a subtraction is rejected, or a limit is reached.

    A pass that subtracts something replaces the remaining masks by those of the residual's excess power.
    """
    localization, masks = _select_initial_masks(problem, state)
    component_count = 0
    for _ in range(problem.options.passes):
        if not masks or component_count >= PROTECTION.max_component_count:
            break
        mask = masks.pop(0)
        components, is_parametric = reconstruct_components(problem.plugins.reconstructor, state.residual, mask.plane)
        component_count += len(components)
        components = components[components.any(axis=1)]
        is_glitch = problem.protection.select_glitches(components, state.glitch.samples)
        if not is_glitch.all():
            # Each pass reconstructs again what an earlier one withheld, so a sum would count it twice.
            candidates = [components[~is_glitch].sum(axis=0), *([] if state.withheld is None else [state.withheld])]
            state = replace(state, withheld=max(candidates, key=np.linalg.norm))
        components = select_trigger_components(problem, state, localization, mask, components[is_glitch])
        if (estimate := GlitchEstimate(components, is_parametric)).samples.any():
            state = subtract_estimate(problem, state, localization, estimate, [mask])
            if state.rejection:
                break
            planes = find_residual_masks(state.residual_test.tiles, state.glitch, problem.options.false_alarm)
            masks = [PassMask("leftover", plane) for plane in planes]
    return state


def _select_initial_masks(problem: SubtractionProblem, state: SubtractionState) -> tuple[Localization, list[PassMask]]:
    """Return the glitch's localization, and the masks to try in order. There are none for noise or a signal alone."""
    localization, metadata, plugins, options = state.localization, problem.metadata, problem.plugins, problem.options
    if metadata.user_box:
        return replace(localization, box=metadata.user_box), [PassMask("box", create_box_mask(metadata.user_box))]
    fallbacks = [PassMask("box", create_box_mask(metadata.deblended_box))] if metadata.deblended_box else []
    has_signal = bool(problem.search.find_signals())
    # A trigger that a signal explains is no evidence of a glitch, so the residual must be significant by itself.
    if not has_signal or state.residual_test.p_value < SEARCH.false_alarm_probability:
        fallbacks += [PassMask("tile", plane) for plane in find_trigger_masks(state.residual_test.tiles)]
    if has_signal:
        fallbacks += _create_joint_fit_masks(problem.protection)
        if not fallbacks:
            return localization, []
        # The first classification may have been of the signal, which the residual does not contain.
        localization = localize_transient(classify_transient(state.residual, plugins, options), plugins, options)
    elif metadata.tile and metadata.is_subthreshold(options.scan):  # too faint for the classifier
        return localization, [PassMask("tile", create_tile_mask(metadata.tile))] if options.mask.fallback else []
    elif localization.classification.traits.morphology == "background" and not fallbacks:
        return localization, []
    return localization, [PassMask("saliency", localization.mask), *(fallbacks if options.mask.fallback else [])]


def _create_joint_fit_masks(protection: SignalProtection) -> list[PassMask]:
    """Return a mask for each glitch of the joint fit that reaches the trigger, at its loudest wavelet there."""
    masks = []
    for transient in protection.glitch_transients:
        times, log_frequencies, durations, _ = transient.moments.T
        if (snrs := np.abs(transient.amplitudes) * (np.abs(times) < RESIDUAL.half_window_s + durations)).any():
            index = snrs.argmax()
            plane = create_ellipse_mask(times[index], np.exp(log_frequencies[index]), durations[index])
            masks.append(PassMask("fit", plane))
    return masks
