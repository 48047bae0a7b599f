"""The times at which a search should not trust one detector's cleaned strain alone."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from gwtk.dsp import matched_filter
from gwtk.method.conditioning.segments import overlaps_any
from gwtk.method.subtraction.state import SubtractionProblem, SubtractionState

_LOUD_GLITCH_SNR, _MERGER_BAND_HZ = 50.0, (25, 400)
"""A glitch with this SNR in this band may hide a merger from a single detector."""
_PADDING_S = 0.25
"""A merger that ends this long after a glitch still has loud cycles under it."""


class Veto(NamedTuple):
    reason: Literal["lone signal", "loud glitch"]
    start_gps: float
    end_gps: float


def find_veto(
    problem: SubtractionProblem, state: SubtractionState, protected_intervals: Sequence[tuple[float, float]]
) -> Veto | None:
    """Return a veto if the subtracted glitch lies on a single-detector signal, or is loud enough to hide one.

    No veto overlaps the GPS `protected_intervals`.
    """
    strain, (start, end) = problem.strain, state.glitch_interval
    interval = strain.gps + (start - _PADDING_S), strain.gps + (end + _PADDING_S)
    if not state.glitch_strain or overlaps_any(*interval, protected_intervals):
        return None
    records = (record for record in problem.protection.records if record.is_listed)
    if overlaps_any(*interval, (record.span for record in records if record.detectors == [strain.detector])):
        return Veto("lone signal", *interval)
    low, high = (round(frequency_hz * matched_filter.SPECTRUM_DURATION_S) for frequency_hz in _MERGER_BAND_HZ)
    is_loud = np.linalg.norm(matched_filter.compute_spectrum(state.glitch, high)[low:]) > _LOUD_GLITCH_SNR
    return Veto("loud glitch", *interval) if is_loud else None
