"""A time-frequency region in which the noise departs from its PSD, or that a scan could not analyse."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from gwtk.config.tuning import PSD

DisturbanceKind = Literal[
    "gate", "dropout", "lock loss", "noise level", "wandering line", "ringing", "gap", "short segment", "edge"
]

TIME_UNCERTAINTY_S = 2 * PSD.spectrogram_window_s
"""Width of the interval within which a disturbance's start or end is known: one spectrogram window on each side."""


class Disturbance(NamedTuple):
    """One row of ``disturbances.csv``."""

    kind: DisturbanceKind
    start_gps: float
    end_gps: float
    f_low_hz: float
    f_high_hz: float


def crop_disturbances(disturbances: Iterable[Disturbance], start_gps: float, end_gps: float) -> list[Disturbance]:
    """Return the disturbances that overlap a GPS interval, cropped to it."""
    return [
        item._replace(start_gps=max(item.start_gps, start_gps), end_gps=min(item.end_gps, end_gps))
        for item in disturbances
        if item.start_gps < end_gps and item.end_gps > start_gps
    ]


def merge_disturbances(disturbances: Iterable[Disturbance]) -> list[Disturbance]:
    """Merge the disturbances of one kind that overlap in time and frequency, and sort the result by start time."""
    ended, active = list[Disturbance](), list[Disturbance]()
    for new in sorted(disturbances, key=lambda item: item.start_gps):
        ended += [old for old in active if old.end_gps + TIME_UNCERTAINTY_S < new.start_gps]
        active = [old for old in active if old.end_gps + TIME_UNCERTAINTY_S >= new.start_gps]
        overlapping = [
            old
            for old in active
            if old.kind == new.kind and old.f_low_hz <= new.f_high_hz and new.f_low_hz <= old.f_high_hz
        ]
        _, starts, ends, lows_hz, highs_hz = zip(new, *overlapping, strict=True)
        active = [old for old in active if old not in overlapping]
        active.append(Disturbance(new.kind, min(starts), max(ends), min(lows_hz), max(highs_hz)))
    return sorted([*ended, *active], key=lambda item: item.start_gps)
