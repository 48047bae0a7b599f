"""Diagnostics from a run's tables: triggers that need review, signal preservation, and the segments of the data."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gwtk.config.tuning import RESIDUAL

Row = Mapping[str, Any]

_SIGNAL_HALF_WINDOW_S = 5.0
"""Maximum offset from a trigger at which its fit detects signals."""
_SNR_RELATIVE_TOLERANCE, _SNR_ABSOLUTE_TOLERANCE = 0.2, 2.0
"""A signal's SNR in the cleaned strain is discrepant if its difference from the fitted SNR exceeds both."""
_MAX_GPS = 2**31


@dataclass(frozen=True)
class SignalDiagnostic:
    row: Row
    trigger_indices: list[int]
    """Indices of the rows of ``results.csv`` whose fit includes this signal."""
    status_text: str
    needs_review: bool


@dataclass
class ContiguousSegment:
    """A maximal GPS interval throughout which at least one channel has data."""

    start_gps: float
    end_gps: float
    intervals_by_channel: dict[str, list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))


def get_review_reason(row: Row) -> str:
    """Return the reason why a trigger needs review, or "" if it does not."""
    if row["status"] in ("failed", "skipped"):
        return str(row["status"])
    if row.get("inseparable"):
        return "inseparable"
    if row.get("verdict") in ("leftover", "hole"):
        return str(row["verdict"])
    if row.get("signal"):
        return "overlaps signal" if row["status"] == "subtracted" else ""
    return "unsubtracted" if row["status"] == "kept" and row["p_value"] < RESIDUAL.significance_probability else ""


def diagnose_signals(signals: Sequence[Row], rows: Sequence[Row], detectors: Sequence[str]) -> list[SignalDiagnostic]:
    """Report whether each row of ``signals.csv`` is intact, given the `rows` of ``results.csv``."""
    rows_with_signal = [(index, row) for index, row in enumerate(rows) if row.get("signal")]
    diagnostics = []
    for signal in signals:
        nearby_rows = {
            index: row for index, row in rows_with_signal if abs(row["gps"] - signal["gps"]) < _SIGNAL_HALF_WINDOW_S
        }
        if any(row.get("inseparable") for row in nearby_rows.values()):
            status_text, needs_review = "Inseparable from a glitch", True
        elif discrepant_detectors := [name for name in detectors if _has_snr_discrepancy(signal, name)]:
            status_text, needs_review = f"SNR in {' and '.join(discrepant_detectors)} differs from the fitted SNR", True
        elif any(row["status"] == "subtracted" for row in nearby_rows.values()):
            status_text, needs_review = "Intact; an overlapping glitch was subtracted", False
        else:
            status_text, needs_review = "Intact", False
        diagnostics.append(SignalDiagnostic(signal, list(nearby_rows), status_text, needs_review))
    return diagnostics


def find_contiguous_segments(channels: Sequence[Row]) -> list[ContiguousSegment]:
    """Merge the channels of ``run.json`` that overlap in time into segments, sorted by start time."""
    segments: list[ContiguousSegment] = []
    for channel in sorted(channels, key=lambda channel: channel["start"]):
        start_gps, end_gps = get_channel_interval(channel)
        if not segments or start_gps >= segments[-1].end_gps:
            segments.append(ContiguousSegment(start_gps, end_gps))
        segments[-1].end_gps = max(segments[-1].end_gps, end_gps)
        segments[-1].intervals_by_channel[channel["name"]].append((start_gps, end_gps))
    return segments


def get_channel_interval(channel: Row) -> tuple[float, float]:
    return channel["start"], channel["start"] + channel["length"] * channel["step"]


def format_utc(gps: float) -> str:
    """Return the UTC date and time, or "" for an implausible GPS time, as in data without a start time."""
    import lal

    if not 1e8 < gps < _MAX_GPS:
        return ""
    return "{}-{:02}-{:02} {:02}:{:02}:{:02}".format(*lal.GPSToUTC(int(gps)))


def _has_snr_discrepancy(signal: Row, detector: str) -> bool:
    fitted_snr, cleaned_snr = signal.get(f"snr_fit_{detector}"), signal.get(f"snr_after_{detector}")
    return (
        fitted_snr is not None
        and cleaned_snr is not None
        and abs(cleaned_snr - fitted_snr) > max(_SNR_RELATIVE_TOLERANCE * fitted_snr, _SNR_ABSOLUTE_TOLERANCE)
    )
