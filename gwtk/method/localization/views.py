"""Classifies views of one trigger. A view is its scalogram over one duration, clipped at one power."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from gwtk.config.method_options import ViewOptions
from gwtk.core import Array, Evidence, Plane, Segment
from gwtk.core.protocols import get_capability
from gwtk.method.localization.plugins import Plugins
from gwtk.network.calibration import compute_calibrated_probabilities
from gwtk.network.saliency_map import compute_saliency_map


@dataclass(frozen=True)
class ViewPrediction:
    scalogram: Plane
    clip_power: float
    image: Array
    """The network's input."""
    log_probabilities: Array
    backpropagate: Callable[[int], Evidence] | None = None
    """Returns the activations and gradients for a class index, if the forward pass recorded its graph."""


class ViewClassifier:
    """Caches the predictions, so that each view passes through the network once."""

    def __init__(self, segment: Segment, plugins: Plugins, options: ViewOptions) -> None:
        self.plugins, self.options = plugins, options
        self.get_scalogram = cache(plugins.imager.compute_scalogram(segment).extract_view)
        """Returns the scalogram of a duration in seconds."""
        self.predictions: dict[float, ViewPrediction] = {}
        """By duration, at ``options.clip``."""

    def classify_views(self, *durations_s: float) -> None:
        new_durations = [duration for duration in dict.fromkeys(durations_s) if duration not in self.predictions]
        views = [(self.get_scalogram(duration), self.options.clip) for duration in new_durations]
        self.predictions.update(zip(new_durations, self._predict_views(views), strict=True))

    def classify_with_gradients(self, duration_s: float) -> None:
        """Classify a view and record its graph, if its saliency map will need that. This saves a forward pass."""
        clip_power, (_, saliency_method) = self.options.clip, self.plugins.saliency_methods[0]
        if self.options.clips == (clip_power,) and get_capability(saliency_method, "uses_network"):
            image = self._build_image(scalogram := self.get_scalogram(duration_s), clip_power)
            outputs = self.plugins.classifier.predict_with_gradients(image)
            self.predictions[duration_s] = ViewPrediction(scalogram, clip_power, image, *outputs)

    def compute_probabilities(self) -> Array:
        """Return each class's calibrated probability, from the mean log probability of the classified views."""
        mean = np.mean([prediction.log_probabilities for prediction in self.predictions.values()], axis=0)
        return compute_calibrated_probabilities(mean, self.plugins.model_metadata.temperature)

    def predict_clip_levels(self, duration_s: float) -> list[ViewPrediction]:
        """Return a prediction for each of ``options.clips``, at a duration that has been classified."""
        cached, clips = self.predictions[duration_s], self.options.clips
        others = self._predict_views([(cached.scalogram, clip) for clip in clips if clip != cached.clip_power])
        return [cached, *others] if cached.clip_power in clips else others

    def select_most_confident(self, predictions: Sequence[ViewPrediction]) -> ViewPrediction:
        return max(predictions, key=lambda prediction: self._exclude_background(prediction.log_probabilities).max())

    def compute_saliency(self, prediction: ViewPrediction, class_scores: Array) -> tuple[Plane, str]:
        """Return a view's saliency map for the class with the highest score, and the name of the method used."""
        plugins, class_index = self.plugins, int(self._exclude_background(class_scores).argmax())

        def compute_gradients() -> Evidence:
            backpropagate = prediction.backpropagate or plugins.classifier.predict_with_gradients(prediction.image)[1]
            return backpropagate(class_index)

        padding = plugins.model_metadata.image.padding
        values, method_name = compute_saliency_map(
            prediction.image, compute_gradients, plugins.saliency_methods, padding, self.options.stages
        )
        return prediction.scalogram.with_values(values), method_name

    def _predict_views(self, views: Sequence[tuple[Plane, float]]) -> list[ViewPrediction]:
        images = [self._build_image(*view) for view in views]
        outputs: Sequence[Array] = list(self.plugins.classifier.predict_batch(images)[0]) if images else ()
        return [
            ViewPrediction(*view, image, output) for view, image, output in zip(views, images, outputs, strict=True)
        ]

    def _build_image(self, scalogram: Plane, clip_power: float) -> Array:
        return self.plugins.imager.to_network_input(scalogram.values, clip_power, self.options.padding == "mirror")

    def _exclude_background(self, class_scores: Array) -> Array:
        """Set the scores of noise classes to minus infinity, because noise has no location in an image."""
        is_background = [traits.morphology == "background" for traits in self.plugins.model_metadata.class_traits]
        return np.where(is_background, -np.inf, class_scores)
