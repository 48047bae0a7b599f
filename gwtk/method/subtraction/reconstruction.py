"""Calls the reconstructor plugin, and selects the components that belong to the trigger."""

import numpy as np

from gwtk.core import Array, Plane, Reconstructor, Segment
from gwtk.method.localization.association import (
    drop_faint_pulses,
    drop_triggered_neighbours,
    is_at_trigger,
    select_in_box,
)
from gwtk.method.localization.mask import Localization
from gwtk.method.subtraction.state import PassMask, SubtractionProblem, SubtractionState


def reconstruct_components(reconstructor: Reconstructor, residual: Segment, mask: Plane) -> tuple[Array, bool]:
    """Return the plugin's estimate as rows of falling SNR, and whether the plugin returned separate components."""
    output = reconstructor.reconstruct(residual, mask)
    components, name, sample_count = np.atleast_2d(output), type(reconstructor).__name__, len(residual.samples)
    if components.shape[1:] != (sample_count,):
        raise ValueError(
            f"{name}.reconstruct returned shape {np.shape(output)}; "
            f"expected ({sample_count},) or (component_count, {sample_count})."
        )
    if invalid_count := np.count_nonzero(~np.isfinite(components)):
        raise ValueError(f"{name}.reconstruct returned {invalid_count} NaN or infinite samples.")
    return components[np.argsort(-np.vecdot(components, components))], np.ndim(output) == 2


def select_trigger_components(
    problem: SubtractionProblem, state: SubtractionState, localization: Localization, mask: PassMask, components: Array
) -> Array:
    """Return the `components` that are part of this trigger's glitch, and not noise or another transient."""
    metadata, options, residual = problem.metadata, problem.options.scan, state.residual
    if metadata.user_box:
        return select_in_box(components, residual, metadata.user_box)
    if metadata.has_neighbours and components.any():
        components = drop_triggered_neighbours(components, state.glitch.samples, problem.search.tiles, options)
    was_detected = bool(metadata.tile or metadata.deblended_box) or mask.source == "fit"
    is_significant = was_detected or state.residual_test.has_excess
    if not components.any() or not (state.glitch_strain or is_at_trigger(components, residual, is_significant)):
        return components[:0]
    glitch = state.glitch.samples if state.glitch_strain else components[0]
    is_arch = localization.classification.traits.morphology == "arch"
    return drop_faint_pulses(components, residual, glitch, localization.mask, options.snr, is_arch=is_arch)
