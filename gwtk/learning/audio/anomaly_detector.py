"""A nearest-neighbour anomaly detector for audio, for training sets that contain only normal clips.

The features are three profiles over an image's rows: level, narrow spectral peaks and impulsiveness. Neighbours are
found separately for each band of each profile, so that differences in other bands do not mask a new tone or impulse.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage, special, stats

from gwtk.core import Array

MAX_REFERENCE_COUNT = 4096
_MAX_CALIBRATION_COUNT = 512
_NEIGHBOUR_COUNT = 2
_BAND_ROWS = 6
"""Rows per band. Adjacent bands overlap by half."""
_BASELINE_WINDOW_PIXELS = 13
"""Length of the moving-average baseline: in rows for spectral peaks, and in columns for impulses."""
DEFAULT_FALSE_ALARM_RATE = 0.005
"""Low enough to allow for new recordings that differ from the training set by more than its internal variation."""


def compute_profiles(image: Array) -> Array:
    """Return the level, spectral-peak and impulsiveness profiles of `image`, with shape (3, rows)."""
    level, impulsiveness = image.mean(axis=1), np.log(_compute_impulsiveness(image).mean(axis=1) + 1e-4)
    return np.stack(
        [
            level,
            _compute_moving_average(level, 3) - _compute_moving_average(level, _BASELINE_WINDOW_PIXELS),
            _compute_moving_average(impulsiveness, 3),
        ]
    )


def _compute_moving_average(values: Array, window_size: int) -> Array:
    return np.asarray(ndimage.uniform_filter1d(values, window_size, mode="nearest"))


def _compute_impulsiveness(image: Array) -> Array:
    """Return the fourth power of each pixel's excess over its baseline, relative to its row's mean deviation."""
    deviation = image - _compute_moving_average(image, _BASELINE_WINDOW_PIXELS)
    impulsiveness: Array = np.square(
        np.square(np.maximum(deviation, 0) / (np.abs(deviation).mean(axis=1, keepdims=True) + 1e-4))
    )
    return impulsiveness


def _compute_neighbour_distances(clip_profiles: Array, reference_profiles: Array) -> Array:
    """Return the RMS distance to the nearest reference clips for each profile and band, with shape (3, bands)."""
    squared_distances = _compute_moving_average(np.square(reference_profiles - clip_profiles), _BAND_ROWS)[
        :, :, _BAND_ROWS // 2 :: _BAND_ROWS // 2
    ]
    neighbour_count = min(_NEIGHBOUR_COUNT, len(reference_profiles))
    return np.sqrt(
        np.maximum(np.partition(squared_distances, neighbour_count - 1, axis=0)[:neighbour_count].mean(axis=0), 1e-12)
    )


@dataclass(frozen=True)
class AnomalyDetector:
    normals: Array
    """The profiles of the normal clips, with shape (clips, 3, rows)."""
    units: Array
    """The RMS distance of a normal clip from its neighbours in other periods, with shape (3, bands)."""
    typical: Array
    """The mean and the standard deviation of normal clips' scores."""
    false_alarm_rate: float | None = None

    @classmethod
    def from_normal_profiles(cls, normals: Array, periods: Array) -> AnomalyDetector:
        """Fit the detector to the profiles `normals`. `periods` contains each clip's period index.

        A clip is compared only with other periods, as a new clip will be. Clips of one period are too correlated.
        """
        calibration_indices = range(0, len(normals), -(-len(normals) // _MAX_CALIBRATION_COUNT))
        distances = np.array(
            [
                _compute_neighbour_distances(normals[index], normals[periods != periods[index]])
                for index in calibration_indices
            ]
        )
        squared_distances = np.square(distances)
        # Each clip is excluded from its own normalization, which would otherwise bias its score low.
        leave_one_out_rms = np.sqrt(
            (squared_distances.sum(axis=0) - squared_distances) / (len(squared_distances) - 1) + 1e-12
        )
        scores = np.log((distances / leave_one_out_rms).max(axis=(1, 2)))
        return cls(normals, np.sqrt(squared_distances.mean(axis=0)), np.array([scores.mean(), max(scores.std(), 0.1)]))

    def to_arrays(self) -> dict[str, Array]:
        return {"normals": self.normals, "units": self.units, "typical": self.typical}

    @cached_property
    def threshold(self) -> float:
        """Standard deviations above the mean normal score. Scores are maxima, so a Gumbel distribution is assumed."""
        quantile = stats.gumbel_r.isf(self.false_alarm_rate or DEFAULT_FALSE_ALARM_RATE)
        return float((quantile - stats.gumbel_r.mean()) / stats.gumbel_r.std())

    def predict_batch(self, images: Sequence[Array]) -> tuple[Array, Array]:
        """Return the log probabilities of normal and abnormal, with shape (images, 2), and the features."""
        profiles = np.array([compute_profiles(image) for image in images])
        scores = np.log([self._compute_anomaly_scores(clip_profiles).max() for clip_profiles in profiles])
        log_odds = 2 * ((scores - self.typical[0]) / self.typical[1] - self.threshold)
        features = (profiles - self.normals.mean(axis=0)) / self.units.mean(axis=1, keepdims=True)
        return special.log_expit(np.stack([-log_odds, log_odds], axis=1)), features.reshape(len(profiles), -1)

    def compute_saliency(self, image: Array) -> Array:
        """Return each pixel's contribution to the profile with the highest anomaly score."""
        anomaly_scores = self._compute_anomaly_scores(compute_profiles(image))
        profile_index = int(anomaly_scores.max(axis=1).argmax())
        band_centres = np.arange(1, anomaly_scores.shape[1] + 1) * (_BAND_ROWS // 2) - 0.5
        row_scores = np.interp(np.arange(len(image)), band_centres, anomaly_scores[profile_index] ** 2)
        saliency: Array = row_scores[:, None] * (
            np.sqrt(_compute_impulsiveness(image)) if profile_index == 2 else np.ones_like(image)
        )
        return saliency

    def _compute_anomaly_scores(self, clip_profiles: Array) -> Any:
        return _compute_neighbour_distances(clip_profiles, self.normals) / self.units
