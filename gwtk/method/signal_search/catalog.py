"""Reconciles the signals that different triggers have fitted, so that a run lists each signal once."""

from collections.abc import Iterable, Sequence

from gwtk.method.conditioning.segments import overlaps_any
from gwtk.method.signal_search.signal_record import SignalRecord


def select_next_signal(records: Iterable[SignalRecord], catalog: Sequence[SignalRecord]) -> SignalRecord | None:
    """Return the best fit of any signal that is not in `catalog`. A CBC is preferred to a burst."""
    ranked = sorted(
        (record for record in records if record.is_listed),
        key=lambda item: (not item.is_known, item.improvement > 0, item.kind == "merger", item.improvement, item.gps),
        reverse=True,
    )
    return next(
        (record for record in ranked if not any(other is record or other.matches(record) for other in catalog)), None
    )


def needs_reprocessing(
    trigger_signals: Sequence[SignalRecord],
    glitch_interval: tuple[float, float] | None,
    local_fit: SignalRecord,
    whole_fit: SignalRecord,
) -> bool:
    """Return whether a trigger subtracted or listed something on a signal's track, without a good fit of the signal.

    The trigger fitted `trigger_signals`, and subtracted a glitch in the GPS `glitch_interval`. `local_fit` is the best
    fit of the signal by any one trigger, and `whole_fit` that of its whole track, which supersedes every local one.
    """
    fits = [
        record
        for record in trigger_signals
        if record.kind == whole_fit.kind and (whole_fit.matches(record) or local_fit.matches(record))
    ]
    intervals = [(record.reference_gps,) * 2 for record in trigger_signals if record.is_listed and not fits]
    if glitch_interval and not any(fit.is_known or whole_fit is local_fit for fit in fits):
        intervals.append(glitch_interval)
    return overlaps_any(*whole_fit.span, intervals)
