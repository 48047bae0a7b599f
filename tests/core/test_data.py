import numpy as np

from gwtk.core import Plane, Segment
from gwtk.core.data import to_feature_maps


def test_plane_at_returns_nearest_pixel_or_zero_outside_grid():
    plane = Plane(np.array([[1, 2], [3, 4]]), np.array([10.0, 100.0]), np.array([0.0, 1.0]))
    values = plane.at(np.array([0, 20, 50, 1000])[:, None], np.array([-1, 0.2, 1.4]))
    assert values.tolist() == [[0, 0, 0], [0, 1, 2], [0, 3, 4], [0, 0, 0]]


def test_segment_span_is_clipped_to_sample_range():
    segment = Segment(np.zeros(40), 10, -2)
    assert (segment.span(-1, 0.5), segment.span(-9, 9)) == (slice(10, 25), slice(0, 40))


def test_to_feature_maps_takes_axis_order_from_channels_last_flag():
    assert to_feature_maps(np.zeros((16, 16, 50))).shape == (16, 16, 50)
    assert to_feature_maps(np.zeros((16, 16, 50)), channels_last=True).shape == (50, 16, 16)
