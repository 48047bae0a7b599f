"""Subtracts an estimate from the strain, and tests the residual."""

from collections.abc import Sequence
from dataclasses import replace

from gwtk.core import Array
from gwtk.method.conditioning.segments import overlaps_any
from gwtk.method.localization.bounding_box import measure_interval
from gwtk.method.localization.mask import Localization
from gwtk.method.subtraction.residual_test import evaluate_residual, is_degraded
from gwtk.method.subtraction.state import GlitchEstimate, PassMask, Rejection, SubtractionProblem, SubtractionState


def subtract_estimate(
    problem: SubtractionProblem,
    state: SubtractionState,
    localization: Localization,
    estimate: GlitchEstimate,
    masks: Sequence[PassMask],
) -> SubtractionState:
    """Add `estimate`, which was made under `masks`, to the subtracted glitch.

    If the subtraction is rejected, the returned state differs from `state` only in its rejection.
    """
    interval = measure_interval(state.glitch.with_samples(estimate.samples))
    if rejection := check_hardware_injections(problem, *interval):
        return replace(state, rejection=rejection)
    updated = replace_glitch(
        problem, replace(state, localization=localization), state.glitch.samples + estimate.samples
    )
    if is_degraded(state.residual_test.tiles, updated.residual_test.tiles, problem.strain.valid_interval):
        return replace(state, rejection=Rejection("subtracting the estimate would make the data worse"))
    return replace(updated, masks=(*state.masks, *masks), estimates=(*state.estimates, estimate), rejection=None)


def replace_glitch(
    problem: SubtractionProblem, state: SubtractionState, samples: Array, *, subtract_signals: bool = True
) -> SubtractionState:
    """Return the state in which the whitened `samples` are the whole glitch.

    The glitch is subtracted from the raw strain, which is then whitened again, so the test sees what the user gets.
    The test is of that data minus the signals, if `subtract_signals`.
    """
    strain, glitch = problem.strain, state.glitch.with_samples(samples)
    glitch_strain = problem.protection.zero_protected_spans(strain.to_strain(samples, state.localization.box))
    cleaned = strain.subtract_and_whiten(glitch_strain)
    residual = problem.search.subtract_signals(cleaned) if subtract_signals else cleaned
    test = evaluate_residual(state.residual_test.tiles.recompute_changed_rows(residual), strain.valid_interval, glitch)
    return replace(state, glitch=glitch, glitch_strain=glitch_strain, cleaned=cleaned, residual_test=test)


def check_hardware_injections(problem: SubtractionProblem, start: float, end: float) -> Rejection | None:
    """Return a rejection if the input flags a hardware injection between two times, in seconds from the trigger."""
    if problem.options.force or not overlaps_any(start, end, problem.strain.injection_intervals):
        return None
    return Rejection("the file flags a hardware injection here", protects_signal=True)
