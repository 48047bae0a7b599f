"""What a subtraction has left in the data, and why."""

import numpy as np

from gwtk.config.tuning import RESIDUAL
from gwtk.core import Array
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.method.signal_search.signal_model import NetworkSignal
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.method.signal_search.tuning import PRIOR
from gwtk.method.subtraction.state import SubtractionProblem, SubtractionState
from gwtk.method.subtraction.tuning import PROTECTION


def find_preserved_signals(problem: SubtractionProblem, state: SubtractionState) -> list[NetworkSignal]:
    """Return the signals in the tested interval that are protected, significant, loud or known from another trigger.

    They set a row's ``signal`` flag. ``signals.csv`` lists fewer: see `SignalRecord.is_listed`.
    """
    return [
        signal
        for signal in problem.search.find_signals(*state.tested_interval)
        if signal.is_protected
        or signal.is_significant
        or signal.snr > PRIOR.confident_snr
        or (signal.known_snr or 0) > PROTECTION.noise_margin
    ]


def compute_ambiguous_samples(problem: SubtractionProblem, state: SubtractionState) -> Array:
    """Return the whitened excess in the tested interval that stays, because it could be a signal's waveform error."""
    samples, (start, end), times = problem.protection.ambiguous_samples, state.tested_interval, state.glitch.times
    if state.withheld is not None and state.withheld @ state.withheld > samples @ samples:
        samples = state.withheld
    return samples * compute_cosine_ramp(np.maximum(start - times, times - end), RESIDUAL.half_window_s, 0)


def is_signal_preserved(problem: SubtractionProblem, state: SubtractionState) -> bool:
    """Return whether a signal lies at the trigger, or a subtraction was rejected for one or for a protected span."""
    is_rejected = state.withheld is not None or (state.rejection is not None and state.rejection.protects_signal)
    return is_rejected or bool(find_preserved_signals(problem, state))


def is_inseparable(problem: SubtractionProblem, state: SubtractionState) -> bool:
    """Return whether a glitch may remain, because it cannot be distinguished from a signal."""
    test, options = state.residual_test, problem.options
    has_loud_residual = test.has_excess and test.loudest_tile.snr > options.scan.snr
    return bool(np.linalg.norm(compute_ambiguous_samples(problem, state)) > 2 * PROTECTION.noise_margin) or any(
        has_loud_residual or (signal.is_significant and signal.is_ambiguous(options.safety.doubt))
        for signal in find_preserved_signals(problem, state)
    )


def format_reason(problem: SubtractionProblem, state: SubtractionState) -> str:
    """Return the column ``reason``. It is empty if a glitch was subtracted and no signal is involved."""
    signals, is_subtracted = find_preserved_signals(problem, state), state.glitch_strain is not None
    if state.rejection and (state.rejection.protects_signal or not (is_subtracted or signals)):
        return state.rejection.reason
    if state.withheld is not None:
        if problem.protection.overlaps_protected_span(state.glitch.with_samples(state.withheld)):
            return "it overlaps a protected span"
        signals = signals or list(problem.search.signals)
    if signals:
        description = SignalRecord.from_signal(
            max(signals, key=lambda item: item.snr), problem.strain.gps
        ).format_summary()
        return f"{description} is left in the data" if is_subtracted else f"{description} explains it"
    return "" if is_subtracted else "nothing significant to subtract"
