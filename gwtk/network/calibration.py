"""Calibration of class probabilities by temperature scaling, fitted to the validation set."""

import numpy as np
from scipy import optimize, special

from gwtk.core import Array

_CONFIDENCE_BIN_COUNT = 15


def compute_calibrated_probabilities(log_probabilities: Array, temperature: float) -> Array:
    return np.asarray(special.softmax(np.asarray(log_probabilities, float) / temperature, axis=-1))


def fit_temperature(log_probabilities: Array, true_classes: Array) -> float:
    """Return the temperature that minimizes the cross-entropy of `log_probabilities`, with shape (examples, classes).

    Platt's soft targets prevent overconfidence on a small set that has no misclassified example.
    """
    example_count, class_count = log_probabilities.shape
    targets = (example_count * np.eye(class_count)[true_classes] + 1) / (example_count + class_count)

    def compute_loss(log_temperature: float) -> float:
        return float(-(targets * special.log_softmax(log_probabilities / np.exp(log_temperature), axis=1)).sum())

    return round(float(np.exp(optimize.minimize_scalar(compute_loss, bounds=(-2.5, 2.5)).x)), 4)


def compute_calibration_error(probabilities: Array, true_classes: Array) -> float:
    """Return the expected calibration error: the mean of |confidence - accuracy| over equal-width confidence bins."""
    confidence, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == true_classes
    bin_errors, _ = np.histogram(confidence, _CONFIDENCE_BIN_COUNT, (0, 1), weights=confidence - is_correct)
    return float(np.abs(bin_errors).sum() / len(true_classes))
