"""A run's ``index.html``: a single page for reviewing the results, which makes no network requests."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from gwtk.config.layers import flatten_layer
from gwtk.config.tuning import RESIDUAL
from gwtk.report.colors import get_label_color
from gwtk.report.diagnostics import (
    Row,
    diagnose_signals,
    find_contiguous_segments,
    format_utc,
    get_channel_interval,
    get_review_reason,
)
from gwtk.report.html import render_template

_DISPLAYED_COLUMNS = (
    "id", "channel", "gps", "label", "confidence", "peak_snr", "peak_frequency", "status", "verdict",
    "leftover_snr", "leftover_gps", "leftover_frequency", "p_value", "signal", "reason",
)  # fmt: skip
_MAX_OPTION_CHARACTERS = 300
"""Length at which an option's value is truncated. A list of trigger times can have thousands of characters."""


def render_run_page(
    record: Row,
    rows: Sequence[Row],
    signals: Sequence[Row],
    disturbances: Sequence[Row],
    figure_paths: Mapping[str, str],
) -> str:
    """Return the HTML of the report.

    `record` is the content of ``run.json``, and `figure_paths` maps each row's id to the relative path of its PNG.
    """
    channels = record["channels"]
    sources = sorted({source for channel in channels for source in channel["sources"]})
    detectors = sorted({channel["detector"] or channel["name"] for channel in channels})
    diagnostics, display_rows = (
        diagnose_signals(signals, rows, detectors),
        [_build_display_row(row, figure_paths) for row in rows],
    )
    for index, row in enumerate(display_rows):
        row.setdefault("id", f"row-{index}")
    script_data = {
        "rows": display_rows,
        "significance_level": RESIDUAL.significance_probability,
        "signals": [{"gps": signal["gps"], "kind": signal["kind"], "snr": signal["snr"]} for signal in signals],
        "disturbances": list(disturbances),
        "segments": [
            vars(segment) | {"utc": format_utc(segment.start_gps)} for segment in find_contiguous_segments(channels)
        ],
        "colors": {
            label: get_label_color(label) for label in sorted({row["label"] for row in rows if row.get("label")})
        },
    }
    return render_template(
        "run.html",
        title=PurePath(sources[0]).name + (f" and {len(sources) - 1} more" if len(sources) > 1 else ""),
        record=record,
        detectors=detectors,
        duration_s=sum(channel["length"] * channel["step"] for channel in channels),
        status_counts=Counter(row["status"] for row in rows),
        review_counts=Counter(row["review_reason"] for row in display_rows if row["review_reason"]),
        diagnostics=diagnostics,
        options={key: str(value)[:_MAX_OPTION_CHARACTERS] for key, value in flatten_layer(record["options"])},
        run=script_data,
        get_channel_interval=get_channel_interval,
        format_utc=format_utc,
    )


def _build_display_row(row: Row, figure_paths: Mapping[str, str]) -> dict[str, Any]:
    display_row = {key: row[key] for key in _DISPLAYED_COLUMNS if row.get(key) not in (None, "")}
    display_row |= {"review_reason": get_review_reason(row), "source": PurePath(row.get("source", "")).name}
    if row["status"] == "subtracted":
        display_row["snr"] = row["snr"]
    if figure_path := figure_paths.get(row.get("id", "")):
        display_row["figure"] = figure_path
    return display_row
