"""Metrics with 95% confidence intervals that remain valid for small samples and for estimates of 0 or 1."""

from typing import Any

import numpy as np
from scipy import stats

from gwtk.core import Array

IntervalEstimate = tuple[float | None, float | None, float | None]
"""Point estimate, lower bound and upper bound. Each is None if the sample does not define it."""


def compute_wilson_interval(success_count: int, trial_count: int) -> IntervalEstimate:
    """Return a binomial proportion with its Wilson score interval."""
    if not trial_count:
        return None, None, None
    return (  # type: ignore[return-value]
        success_count / trial_count,
        *map(float, stats.binomtest(success_count, trial_count).proportion_ci(method="wilson")),
    )


def compute_auc(scores: Array, is_positive: Array, axis: int = -1) -> Any:
    """Return the area under the ROC curve (AUC) along `axis`, as the normalized Mann-Whitney U statistic."""
    positive_count = is_positive.sum(axis=axis)
    rank_sum = (stats.rankdata(scores, axis=axis) * is_positive).sum(axis=axis)
    return (rank_sum - positive_count * (positive_count + 1) / 2) / (
        positive_count * (is_positive.shape[axis] - positive_count)
    )


def compute_auc_interval(scores: Array, is_positive: Array) -> IntervalEstimate:
    """Return the AUC with Newcombe's score interval (Statistics in Medicine 25, 559)."""
    positive_count, negative_count = int(is_positive.sum()), int((~is_positive).sum())
    if not positive_count or not negative_count:
        return None, None, None
    auc = float(compute_auc(scores, is_positive))
    theta = np.append(np.linspace(0, 1, 10_001), auc)  # hypothesized values of the true AUC
    variance = (
        theta
        * (1 - theta)
        * (1 + ((positive_count + negative_count) / 2 - 1) * ((1 - theta) / (2 - theta) + theta / (1 + theta)))
        / (positive_count * negative_count)
    )
    confidence_set = theta[np.abs(theta - auc) <= stats.norm.ppf(0.975) * np.sqrt(variance)]
    return auc, float(confidence_set.min()), float(confidence_set.max())


def format_interval_columns(name: str, estimate: IntervalEstimate) -> dict[str, float | None]:
    values = [None if value is None else round(value, 5) for value in estimate]
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))
