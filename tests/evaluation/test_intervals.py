import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from gwtk.evaluation.intervals import compute_auc_interval


def test_auc_interval_matches_scikit_learn_and_has_nominal_coverage(rng):
    is_positive, true_auc, is_covered = np.arange(50) < 15, stats.norm.cdf(1.5 / np.sqrt(2)), []
    for _ in range(200):
        scores = (rng.standard_normal(50) + 1.5 * is_positive).round(1)
        auc, lower_bound, upper_bound = compute_auc_interval(scores, is_positive)
        assert auc == pytest.approx(roc_auc_score(is_positive, scores))
        is_covered.append(lower_bound <= true_auc <= upper_bound)
    assert np.mean(is_covered) > 0.92


def test_auc_interval_is_wide_for_perfect_separation_of_small_sample():
    assert compute_auc_interval(np.arange(6.0), np.arange(6) > 2)[:2] == (1, pytest.approx(0.5, abs=0.1))
