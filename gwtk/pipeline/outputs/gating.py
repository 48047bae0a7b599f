"""The gates and the vetoes of the search channel, for the transients that could not be subtracted."""

from collections.abc import Sequence
from typing import NamedTuple

from gwtk.method.conditioning.segments import overlaps_any
from gwtk.pipeline.rows import Row

MIN_GATED_SNR = 7.5
"""A fainter transient costs a search less than the data that a gate removes."""
_MIN_HALF_WIDTH_S, _TAPER_S = 0.125, 0.25
"""Of the zeros on each side of a gate's centre, which cover a short glitch, and of the taper beyond them."""
_ROUNDING_S = 2e-4
"""Bound on the error of a gate's end in the file."""
_SIGNAL_MARGIN_S = 1.0
"""Minimum distance between a gate and a possible signal."""


class Gate(NamedTuple):
    """A line of PyCBC's gating file."""

    gps: float
    half_width_s: float
    taper_s: float


def find_gates(
    rows: Sequence[Row],
    signal_rows: Sequence[Row],
    protected: Sequence[tuple[float, float]] = (),
    data_intervals: Sequence[tuple[float, float]] = (),
    min_snr: float = MIN_GATED_SNR,
) -> list[Gate]:
    """Return the gates for one detector's triggers. None comes near a signal or the `protected` GPS intervals.

    A gate's zeros stay within `data_intervals`, because PyCBC's ``hard`` method raises otherwise.
    """
    excluded = [*protected, *((row["track_start"], row["gps"]) for row in signal_rows)]
    excluded += [(row["gps"], row["gps"]) for row in rows if row.get("signal")]
    gates = set()
    for row in rows:
        if row["status"] == "failed":
            if not row.get("searched"):  # it could be a signal
                continue
            start = end = row["gps"]
        elif row["status"] == "skipped" and row.get("peak_snr", 0) >= min_snr:
            start = end = row["gps"]
        elif row.get("signal") or row.get("leftover_snr", 0) < min_snr:
            continue
        elif row["status"] == "kept" and row["t_start"] <= row["leftover_gps"] <= row["t_end"]:
            start, end = row["t_start"], row["t_end"]
        else:
            start = end = row["leftover_gps"]
        centre, half_width = (start + end) / 2, max((end - start) / 2, _MIN_HALF_WIDTH_S)
        for data_start, data_end in (item for item in data_intervals if item[0] <= row["gps"] <= item[1]):
            start = max(centre - half_width, data_start + _ROUNDING_S)
            end = min(centre + half_width, data_end - _ROUNDING_S)
            centre, half_width = (start + end) / 2, max((end - start) / 2, _ROUNDING_S)
        margin_s = half_width + _TAPER_S + _SIGNAL_MARGIN_S
        if not overlaps_any(centre - margin_s, centre + margin_s, excluded):
            gates.add(Gate(round(centre, 4), round(half_width, 4), _TAPER_S))
    return sorted(gates)


def format_gating_file(gates: Sequence[Gate]) -> str:
    return "".join(f"{gps:.4f} {half_width_s:.4f} {taper_s}\n" for gps, half_width_s, taper_s in gates)
