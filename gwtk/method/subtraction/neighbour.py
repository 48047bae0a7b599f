"""Returns an overlapping transient of another class to the data, so that a separate trigger can subtract it."""

from dataclasses import replace

import numpy as np

from gwtk.method.localization.deblending import find_neighbour, find_neighbour_pixels
from gwtk.method.subtraction.outcome import find_preserved_signals
from gwtk.method.subtraction.state import GlitchEstimate, PassMask, SubtractionProblem, SubtractionState
from gwtk.method.subtraction.subtract import replace_glitch


def restore_neighbour(problem: SubtractionProblem, state: SubtractionState) -> SubtractionState:
    """Remove a neighbour's components from the glitch. Both were fitted together, so neither biases the other.

    A glitch on a signal is not deblended, because the joint fit has tested it as a whole.
    """
    if not problem.options.split or problem.metadata.user_box or find_preserved_signals(problem, state):
        return state
    components, classification, plugins = state.components, state.localization.classification, problem.plugins
    if not (match := find_neighbour(components, state.residual, classification, plugins, problem.options)):
        return state
    neighbour, is_neighbour = match
    waveform = state.glitch.with_samples(components[is_neighbour].sum(axis=0))
    updated = replace_glitch(problem, state, state.glitch.samples - waveform.samples, subtract_signals=False)
    pixels = find_neighbour_pixels(updated.glitch, waveform, classification.duration_s, plugins.imager)
    masks = tuple(
        PassMask(
            source, plane.with_values(np.where(pixels.at(plane.frequencies[:, None], plane.times), 0, plane.values))
        )
        for source, plane in state.masks
    )
    estimate = GlitchEstimate(components[~is_neighbour], is_parametric=state.parametric_count > 0)
    return replace(updated, masks=masks, estimates=(estimate,), neighbour=neighbour)
