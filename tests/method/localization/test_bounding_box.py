import numpy as np

from gwtk.method.localization.bounding_box import find_dominant_run


def test_find_dominant_run_selects_highest_peak_unless_another_run_is_preferred():
    profile = np.array([0, 0.5, 0.5, 0, 0, 0, 0.4, 1, 0.4, 0, 0, 0])
    assert find_dominant_run(profile, 0.05) == (6, 8)
    assert find_dominant_run(profile, 0.05, np.arange(12) == 2) == (1, 2)


def test_find_dominant_run_spans_all_values_above_floor_for_broad_profile():
    assert find_dominant_run(np.array([0, 0.1, 0.9, 1, 0.9, 0.9, 0.5, 0.9, 0.9, 0.04]), 0.05) == (1, 8)
