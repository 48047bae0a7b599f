"""Metrics of each variant, with bootstrap confidence intervals and paired differences from the baseline."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from gwtk.core import Array
from gwtk.evaluation.intervals import compute_auc, format_interval_columns
from gwtk.pipeline.rows import Row

_BOOTSTRAP_RESAMPLE_COUNT = 2000
_METRICS: dict[str, tuple[str, Callable[..., Any]]] = {
    "accuracy": ("right", np.mean),
    "coverage": ("coverage", np.median),
    "mismatch": ("mismatch", np.median),
    "leftover_snr": ("leftover_snr", np.median),
    "clean_rate": ("clean", np.mean),
    "fallback_rate": ("fallback", np.mean),
    "mask_fallback_rate": ("mask_fallback", np.mean),
    "seconds": ("seconds", np.median),
    "other_left": ("other_left", np.mean),
}
"""Maps each metric to its column in the trial rows and to the statistic that aggregates that column."""


def list_available_metrics(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return the names of the metrics that have a value in at least one of `rows`."""
    return [metric for metric in ("auc", *_METRICS) if any(row.get(metric) is not None for row in rows)]


def summarize_variants(rows_by_variant: Sequence[Sequence[Row]], classes: Sequence[str], seed: int) -> list[Row]:
    """Return one row of metrics per variant.

    `rows_by_variant` contains the same trials for each variant, with the baseline first. `classes` are the classes of
    the baseline's model.
    """
    summary_rows, baseline_rows = [], rows_by_variant[0]
    for rows in rows_by_variant:
        metrics: Row = {
            "count": sum("label" in row for row in rows),
            "failed": sum(row["status"] == "failed" for row in rows),
        }
        for name, (column, statistic) in _METRICS.items():
            if column != "other_left" or any(column in row for row in baseline_rows):
                metrics |= _bootstrap_metric(
                    name, statistic, _get_column(rows, column), _get_column(baseline_rows, column), seed
                )
        if len(classes) == 2 and any(f"p_{classes[1]}" in row for row in baseline_rows):
            values, baseline_values = (
                _get_column(trial_rows, f"p_{classes[1]}") for trial_rows in (rows, baseline_rows)
            )
            metrics |= _bootstrap_metric(
                "auc",
                compute_auc,
                values,
                baseline_values,
                seed,
                np.array([row["class"] == classes[1] for row in rows]),
            )
        summary_rows.append(metrics)
    return summary_rows


def _get_column(rows: Sequence[Row], column: str) -> Array:
    return np.array([row.get(column) for row in rows], float)


def _bootstrap_metric(
    name: str, statistic: Callable[..., Any], values: Array, baseline_values: Array, seed: int, *extra_samples: Array
) -> Row:
    """Return the columns of metric `name` and of its difference from the baseline, with 95% percentile intervals.

    The bootstrap is paired, so the variation between trials that both variants share cancels in the difference.
    """
    columns: Row = {}
    for column, reference in ((name, None), (f"{name}_diff", baseline_values)):
        is_valid = np.isfinite(values) & np.isfinite(values if reference is None else reference)
        samples = [array[is_valid] for array in (values, *([] if reference is None else [reference]), *extra_samples)]
        estimator = statistic if reference is None else partial(_compute_paired_difference, statistic)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # constant samples cause warnings
            estimate = [estimator(*samples, axis=-1) if is_valid.any() else np.nan, np.nan, np.nan]
            if is_valid.sum() > 1:
                bootstrap_result = stats.bootstrap(
                    samples,
                    estimator,
                    n_resamples=_BOOTSTRAP_RESAMPLE_COUNT,
                    paired=True,
                    vectorized=True,
                    batch=200,
                    method="percentile",
                    rng=seed,
                )
                estimate[1:] = np.nanpercentile(bootstrap_result.bootstrap_distribution, [2.5, 97.5])
        value, low, high = (float(item) if np.isfinite(item) else None for item in estimate)
        columns |= format_interval_columns(column, (value, low, high))
    return columns


def _compute_paired_difference(
    statistic: Callable[..., Any], values: Array, baseline_values: Array, *extra_samples: Array, axis: int
) -> Any:
    return statistic(values, *extra_samples, axis=axis) - statistic(baseline_values, *extra_samples, axis=axis)
