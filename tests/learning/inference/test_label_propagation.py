import numpy as np

from gwtk.learning.inference.label_propagation import propagate_labels


def test_distant_example_is_outlier_and_stays_unlabelled(rng):
    features = np.repeat(np.eye(3), [20, 20, 1], axis=0) + 0.05 * rng.standard_normal((41, 3))
    rows = propagate_labels(features, ["a"] * 15 + [None] * 5 + ["b"] * 15 + [None] * 6, ["z"] * 41, 7)
    assert [row["label"] for row in rows] == ["a"] * 20 + ["b"] * 20 + [None]
    assert rows[-1]["outlier"] == "yes"
