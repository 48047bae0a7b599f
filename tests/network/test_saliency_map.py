import numpy as np
import pytest

from gwtk.network.saliency_map import compute_saliency_map


class StubSaliencyMethod:
    def __init__(self, *maps):
        self.maps = lambda _: list(maps)


def test_saliency_map_is_sum_of_shallow_stages_times_deepest_stage():
    first, second, fourth = np.zeros((3, 4, 4))
    first[0, 0], second[1, 1], first[3, 3], fourth[:2, :2] = 5, 0.1, 5, 7
    methods = [("primary", StubSaliencyMethod(first, second, fourth))]
    values, _ = compute_saliency_map(np.zeros((4, 4)), lambda: None, methods)
    assert np.allclose(values, np.diag([1, 1, 0, 0]))


@pytest.mark.parametrize("invalid_map", [np.zeros((4, 4)), np.full((4, 4), 3.0), np.full((4, 4), np.nan)])
def test_saliency_map_reports_fallback_for_constant_or_non_finite_map(invalid_map):
    image, valid_map = np.zeros((4, 4)), np.eye(4)
    methods = [("primary", StubSaliencyMethod(valid_map, invalid_map)), ("fallback", StubSaliencyMethod(valid_map))]
    assert compute_saliency_map(image, lambda: None, methods)[1] == "fallback"
    assert compute_saliency_map(image, lambda: None, [("primary", StubSaliencyMethod(invalid_map))])[1] == "none"
