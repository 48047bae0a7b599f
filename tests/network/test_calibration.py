import numpy as np
import pytest

from gwtk.network.calibration import compute_calibrated_probabilities, compute_calibration_error, fit_temperature


def test_temperature_scaling_corrects_overconfidence(rng):
    logits = 2 * rng.standard_normal((4000, 4))
    true_classes = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    temperature = fit_temperature(3 * logits, true_classes)
    assert temperature == pytest.approx(3, rel=0.07)
    assert compute_calibration_error(compute_calibrated_probabilities(3 * logits, temperature), true_classes) < 0.03
    assert compute_calibration_error(compute_calibrated_probabilities(3 * logits, 1), true_classes) > 0.15


def test_temperature_limits_confidence_on_small_error_free_set():
    temperature = fit_temperature(np.array([[9.0, 0], [0, 9]]), np.arange(2))
    assert compute_calibrated_probabilities([9.0, 0], temperature)[0] < 0.8
