"""Applies a loaded model to examples."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from gwtk.config.network_options import NORMAL_LABEL, NetworkOptions
from gwtk.config.plugin_config import PluginConfig
from gwtk.core import Array, GwtkError
from gwtk.learning.audio.anomaly_detector import AnomalyDetector
from gwtk.learning.audio.images import AudioImager
from gwtk.learning.data.scalogram_cache import ScalogramCache, map_in_threads
from gwtk.learning.examples import Example
from gwtk.method.conditioning.whitening import UnusableDataError
from gwtk.network.calibration import compute_calibrated_probabilities
from gwtk.network.images import Imager
from gwtk.network.model import Model, ModelMetadata
from gwtk.report.progress import track_progress

if TYPE_CHECKING:
    from gwtk.network.classifier import Classifier

_BATCH_SIZE = 8


@dataclass(frozen=True)
class Prediction:
    log_probabilities: Array
    """One log probability per class, before calibration."""
    probabilities: Array
    features: Array
    view_index: int = 0
    """The index of the view with the highest probability of the predicted class."""


def build_scalogram_cache(
    metadata: ModelMetadata, transform: PluginConfig, directory: str | Path | None
) -> ScalogramCache:
    is_audio = metadata.domain == "sound"
    preprocessor = (
        AudioImager(transform.build_plugin(), metadata.sound)
        if is_audio
        else Imager(transform.build_plugin(), metadata.image)
    )
    geometry = (metadata.sound if is_audio else metadata.image).model_dump(exclude={"levels", "spread", "seconds"})
    return ScalogramCache(
        preprocessor, json.dumps([transform.to_settings(), transform.entry.version, geometry]), directory
    )


def override_false_alarm_rate(metadata: ModelMetadata, false_alarm_rate: float | None) -> ModelMetadata:
    if false_alarm_rate is None:
        return metadata
    if metadata.backbone:
        raise GwtkError(
            "--false-alarm-rate applies only to an anomaly detector, which is trained on normal audio only. "
            "Remove the option."
        )
    return metadata.model_copy(update={"false_alarm_rate": false_alarm_rate})


def compute_abnormal_log_odds(log_probabilities: Array, classes: Sequence[str]) -> Array:
    """Return the log odds of the most probable other class against normal, for each row of `log_probabilities`."""
    normal_index = classes.index(NORMAL_LABEL)
    log_odds: Array = (
        np.delete(log_probabilities, normal_index, axis=1).max(axis=1) - log_probabilities[:, normal_index]
    )
    return log_odds


class Predictor:
    def __init__(
        self, model: Model, backbone: PluginConfig | None, cache: ScalogramCache, options: NetworkOptions
    ) -> None:
        self.metadata, self.cache = model.card, cache
        self.estimator: Classifier | AnomalyDetector
        if backbone is None:
            self.estimator = AnomalyDetector(**model.read_arrays(), false_alarm_rate=model.card.false_alarm_rate)
        else:
            from gwtk.network.classifier import Classifier as NetworkClassifier

            self.estimator = NetworkClassifier.from_model(model, backbone.build_plugin(), options)

    def predict_image(self, stored_image: Array) -> Prediction:
        """Average over the views of a glitch, which all contain it, or select the most abnormal window of a clip."""
        views = self.cache.preprocessor.build_views(stored_image)
        batches = [
            self.estimator.predict_batch(views[start : start + _BATCH_SIZE])
            for start in range(0, len(views), _BATCH_SIZE)
        ]
        log_probabilities, features = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
        view_indices = np.arange(len(views))
        if self.metadata.domain == "sound" and NORMAL_LABEL in self.metadata.classes:
            view_indices = np.array([compute_abnormal_log_odds(log_probabilities, self.metadata.classes).argmax()])
        mean_log_probabilities = log_probabilities[view_indices].mean(axis=0)
        view_index = int(view_indices[log_probabilities[view_indices, mean_log_probabilities.argmax()].argmax()])
        return Prediction(
            mean_log_probabilities,
            compute_calibrated_probabilities(mean_log_probabilities, self.metadata.temperature),
            features[view_indices].mean(axis=0),
            view_index,
        )

    def predict_examples(
        self, examples: Sequence[Example], description: str, progress: bool
    ) -> Iterator[Prediction | UnusableDataError]:
        """Yield each example's prediction, or the `UnusableDataError` that its loader raised."""
        for stored_image in load_scalograms(self.cache, examples, description, progress):
            yield stored_image if isinstance(stored_image, UnusableDataError) else self.predict_image(stored_image)


def load_scalograms(
    cache: ScalogramCache, examples: Sequence[Example], description: str, progress: bool
) -> Iterator[Array | UnusableDataError]:
    def load_image(example: Example) -> Array | UnusableDataError:
        try:
            return cache.get_image(example)
        except UnusableDataError as error:
            return error

    return track_progress(map_in_threads(load_image, examples), description, len(examples), show=progress)
