"""The HTML report of an ablation study: its trials, each metric's definition, and the best variant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gwtk.report.html import render_template

Row = Mapping[str, Any]

_METRIC_DESCRIPTIONS = {
    "mismatch": ("Mismatch", "Median of 1 minus the normalized overlap of the estimate with the true glitch."),
    "auc": ("AUC", "Probability that a clip of the second class scores higher than one of the first."),
    "accuracy": ("Accuracy", "Fraction of trials with the correct label."),
    "leftover_snr": (
        "Residual SNR",
        "Median SNR of the true glitch minus the estimate or, for real glitches, of the loudest residual tile.",
    ),
    "coverage": ("Coverage", "Median fraction of the glitch's energy inside the saliency mask."),
    "other_left": ("Overlap preserved", "Mean fraction of the overlapping transient that remains in the data."),
    "clean_rate": (
        "Clean rate",
        "Fraction of trials with no significant residual tile. A correctly preserved neighbour counts as such a tile.",
    ),
    "fallback_rate": ("Fallback rate", "Fraction of trials whose saliency map came from a fallback method."),
    "mask_fallback_rate": (
        "Mask fallback rate",
        "Fraction of trials whose first subtraction did not use the saliency mask.",
    ),
    "seconds": ("Run time", "Median duration of a trial on one thread, in seconds."),
}
"""Each metric's display name and definition, by priority. The first on which the variants differ is the headline."""
_LOWER_IS_BETTER = {"mismatch", "leftover_snr", "fallback_rate", "mask_fallback_rate", "seconds"}


@dataclass(frozen=True)
class _MetricSummary:
    name: str
    description: str
    lower_is_better: bool
    is_tied: bool
    conclusion: str
    table_rows: list[dict[str, Any]]


def render_ablation_page(rows: Sequence[Row], metrics: Sequence[str], trial_description: str) -> str:
    """Return the HTML report for the `rows` of ``ablation.csv``, of which the first is the baseline."""
    summaries = [_summarize_metric(rows, metric) for metric in _METRIC_DESCRIPTIONS if metric in metrics]
    summaries.sort(key=lambda summary: summary.is_tied)
    return render_template(
        "ablation.html",
        rows=rows,
        summaries=summaries,
        trial_description=trial_description,
        trial_count=max(row["count"] for row in rows),
    )


def compare_to_baseline(row: Row, metric: str) -> str:
    """Return "better" or "worse" if the paired difference's confidence interval excludes zero, and "" otherwise."""
    low, high = row.get(f"{metric}_diff_low"), row.get(f"{metric}_diff_high")
    if low is None or high is None or low <= 0 <= high:
        return ""
    return "better" if (high < 0) == (metric in _LOWER_IS_BETTER) else "worse"


def _summarize_metric(rows: Sequence[Row], metric: str) -> _MetricSummary:
    values = {row.get(metric) for row in rows}
    is_tied = len(values) == 1 and len(rows) > 1
    conclusion = f"Every variant has {rows[0][metric]:.3g}." if is_tied else _format_conclusion(rows, metric)
    axis_values = [value for row in rows for value in _get_value_and_interval(row, metric) if value is not None]
    table_rows = [_build_table_row(row, metric, min(axis_values), max(axis_values)) for row in rows]
    return _MetricSummary(*_METRIC_DESCRIPTIONS[metric], metric in _LOWER_IS_BETTER, is_tied, conclusion, table_rows)


def _format_conclusion(rows: Sequence[Row], metric: str) -> str:
    baseline, *other_rows = rows
    better_rows, worse_rows = (
        [row for row in other_rows if compare_to_baseline(row, metric) == comparison]
        for comparison in ("better", "worse")
    )
    if not other_rows:
        return "There is only one variant."
    if better_rows:
        best_row = (min if metric in _LOWER_IS_BETTER else max)(better_rows, key=lambda row: row[metric])
        suffix = f" {len(better_rows) - 1} more also outperform the baseline." if len(better_rows) > 1 else ""
        return f"{best_row['variant']} is best: {best_row[metric]:.3g}, baseline {baseline[metric]:.3g}.{suffix}"
    if len(worse_rows) == len(other_rows):
        return f"The baseline, {baseline['variant']}, is best."
    if worse_rows:
        return (
            f"The baseline, {baseline['variant']}, is best or tied: "
            f"it outperforms {len(worse_rows)} of the {len(other_rows)} other variants."
        )
    return "No variant differs significantly from the baseline."


def _get_value_and_interval(row: Row, column: str) -> list[Any]:
    return [row.get(column + suffix) for suffix in ("", "_low", "_high")]


def _build_table_row(row: Row, metric: str, axis_min: float, axis_max: float) -> dict[str, Any]:
    """Return a variant's formatted cells, and the positions of its value and interval in percent of the axis."""
    table_row: dict[str, Any] = {"variant": row["variant"], "comparison": compare_to_baseline(row, metric)}
    for keys, column, sign in (
        (("value", "interval"), metric, ""),
        (("difference", "difference_interval"), f"{metric}_diff", "+"),
    ):
        value, low, high = _get_value_and_interval(row, column)
        table_row[keys[0]] = "" if value is None else f"{value:{sign}.3g}"
        table_row[keys[1]] = "" if low is None or high is None else f"({low:{sign}.3g} to {high:{sign}.3g})"
    points = _get_value_and_interval(row, metric)
    table_row["positions"] = (
        [] if None in points else [round(100 * (point - axis_min) / (axis_max - axis_min or 1), 1) for point in points]
    )
    return table_row
