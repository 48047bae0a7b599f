"""The columns of a run's tables, and the conversion of the method's results to rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gwtk.io.tables.burst_export import BurstTrigger
from gwtk.method.clean import SubtractionResult
from gwtk.method.conditioning.nonstationarity.disturbance import Disturbance, merge_disturbances
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.method.signal_search.whole_track import SignalMeasures
from gwtk.method.subtraction.residual_test import ResidualTest

TRIGGER_COLUMNS = (
    "source", "channel", "gps", "status", "reason", "label", "confidence", "snr",
    "t_start", "t_end", "f_low", "f_high", "saliency",
    "verdict", "leftover_snr", "leftover_gps", "p_value", "power_left", "passes", "signal",
    "duration", "clip", "threshold", "id", "inseparable", "veto", "veto_start", "veto_end", "masks",
    "split_from", "peak_snr", "peak_frequency", "leftover_frequency", "peak_gps", "peak_q",
)  # fmt: skip
_SIGNAL_COLUMNS = ("gps", "kind", "mass1", "mass2", "spin", "snr", "evidence", "detectors", "protected")
DISTURBANCE_COLUMNS = ("channel", "kind", "start", "end", "f_low", "f_high")
TEXT_COLUMNS = (
    "source", "channel", "status", "reason", "label", "saliency", "verdict", "signal", "id", "inseparable", "veto",
    "masks", "split_from", "kind", "detectors", "protected",
)  # fmt: skip
"""Of all three tables. The other columns are numeric."""
DUPLICATE_STATUS, BELOW_THRESHOLD_STATUS = "absorbed", "unconfirmed"
"""Of gwtk's own triggers that get no row: a part of a louder glitch, and a faint one with nothing to subtract."""

Row = dict[str, Any]


def to_trigger_row(result: SubtractionResult, gps: float) -> Row:
    """Return all columns except those that identify the trigger."""
    classification, box, veto = result.localization.classification, result.box, result.veto
    return {
        "peak_snr": round(result.peak.snr, 2),
        "peak_frequency": round(result.peak.frequency_hz, 1),
        "peak_gps": round(gps + result.peak.time_s, 4),
        "peak_q": result.peak.q,
        "status": "subtracted" if result.glitch_strain else "kept",
        "reason": result.reason,
        "label": classification.label,
        "confidence": round(classification.confidence, 4),
        "snr": round(float(np.linalg.norm(result.glitch.samples)), 2),
        "t_start": round(gps + box.t_start, 4),
        "t_end": round(gps + box.t_end, 4),
        "f_low": round(box.f_low, 1),
        "f_high": round(box.f_high, 1),
        "saliency": classification.saliency_method,
        **to_residual_columns(result.residual_test, gps, is_subtracted=result.glitch_strain is not None),
        "signal": "yes" if result.is_signal_preserved else "",
        "inseparable": "yes" if result.is_inseparable else "",
        "passes": len(result.masks),
        "masks": " ".join(mask.source for mask in result.masks),
        "duration": classification.duration_s,
        "clip": classification.clip_power,
        "threshold": result.localization.threshold,
        "veto": veto.reason if veto else "",
    } | ({"veto_start": round(veto.start_gps, 4), "veto_end": round(veto.end_gps, 4)} if veto else {})


def to_residual_columns(test: ResidualTest, gps: float, *, is_subtracted: bool) -> Row:
    return {
        "verdict": test.status if is_subtracted else "",
        "leftover_snr": round(test.loudest_tile.snr, 2),
        "leftover_gps": round(gps + test.loudest_tile.time_s, 4),
        "leftover_frequency": round(test.loudest_tile.frequency_hz, 1),
        "p_value": float(f"{test.p_value:.3g}"),
        "power_left": test.mean_power and round(test.mean_power, 2),
    }


def to_burst_trigger(row: Row) -> BurstTrigger:
    """Convert a row that has a `peak_snr`. A skipped trigger has no label, and its box is its peak."""
    gps, frequency_hz = row["gps"], row["peak_frequency"]
    box = {"t_start": gps, "t_end": gps, "f_low": frequency_hz, "f_high": frequency_hz}
    row = box | {"peak_gps": gps, "peak_q": np.nan, "label": "", "confidence": 0} | row
    return BurstTrigger(
        time=row["peak_gps"],
        frequency=frequency_hz,
        snr=row["peak_snr"],
        q=row["peak_q"],
        tstart=min(row["t_start"], row["peak_gps"]),
        tend=max(row["t_end"], row["peak_gps"]),
        fstart=min(row["f_low"], frequency_hz),
        fend=max(row["f_high"], frequency_hz),
        label=row["label"],
        confidence=row["confidence"],
    )


def list_signal_columns(detectors: Sequence[str]) -> list[str]:
    measures = (f"{measure}_{name}" for name in detectors for measure in SignalMeasures._fields)
    return [*_SIGNAL_COLUMNS, *measures, "false_alarm_probability", "track_start"]


def to_signal_row(
    signal: SignalRecord, measures_by_detector: Mapping[str, SignalMeasures], protected_gps: Iterable[float]
) -> Row:
    row: Row = {
        "gps": round(signal.gps, 4),
        "kind": signal.kind,
        "snr": round(signal.snr, 2),
        "evidence": round(signal.improvement, 1),
        "detectors": " ".join(signal.detectors),
        "protected": "yes" if signal.protected or any(map(signal.matches_time, protected_gps)) else "",
        "track_start": round(signal.span[0], 2),
        "false_alarm_probability": float(f"{signal.false_alarm_probability:.2g}"),
    }
    if isinstance(waveform := signal.build_waveform(), CbcWaveform):
        mass1, mass2 = waveform.masses
        row |= {"mass1": round(mass1, 2), "mass2": round(mass2, 2), "spin": round(float(waveform.parameters[2]), 2)}
    return row | {
        f"{key}_{detector}": round(value, 2)
        for detector, values in measures_by_detector.items()
        for key, value in values._asdict().items()
    }


def to_disturbance_rows(by_channel: Mapping[str, Iterable[Disturbance]]) -> list[Row]:
    return [
        {"channel": channel, "kind": kind, "start": round(start_gps, 3), "end": round(end_gps, 3)}
        | {"f_low": round(low_hz, 1), "f_high": round(high_hz, 1)}
        for channel, disturbances in by_channel.items()
        for kind, start_gps, end_gps, low_hz, high_hz in merge_disturbances(disturbances)
    ]
