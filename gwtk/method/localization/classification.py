"""The class of the transient at a trigger, and the saliency map for that class (Allene et al., arXiv:2606.11595)."""

from dataclasses import dataclass

import numpy as np

from gwtk.config.method_options import BoxOptions, MethodOptions, ViewOptions
from gwtk.config.tuning import LOCALIZATION
from gwtk.core import Plane, Segment
from gwtk.method.localization.bounding_box import find_excess_interval, find_salient_interval
from gwtk.method.localization.plugins import Plugins
from gwtk.method.localization.views import ViewClassifier
from gwtk.simulation.class_traits import ClassTraits


@dataclass(frozen=True)
class Classification:
    label: str
    traits: ClassTraits
    confidence: float
    scalogram: Plane
    """The view that `saliency` explains, as power in units of the noise's mean."""
    duration_s: float
    clip_power: float
    saliency: Plane
    saliency_method: str
    """The name of the method that produced the map, which may be the fallback."""
    interval: tuple[float, float] | None
    """The transient's start and end in seconds from the trigger, if an earlier saliency map has fixed them."""

    @property
    def chirp_probability(self) -> float:
        """Zero unless a chirp is the most probable class."""
        return self.confidence * (self.traits.morphology == "chirp")

    @property
    def image(self) -> Plane:
        """The scalogram, clipped and scaled to [0, 1]."""
        return self.scalogram.with_values(np.minimum(self.scalogram.values / self.clip_power, 1))


def classify_transient(segment: Segment, plugins: Plugins, options: MethodOptions) -> Classification:
    """Label the transient at time zero, and compute its saliency map in the shortest view that contains it."""
    classify = _classify_by_excess_power if options.views.crop == "power" else _classify_by_saliency
    return classify(ViewClassifier(segment, plugins, options.views), options.box)


def _classify_by_excess_power(views: ViewClassifier, box_options: BoxOptions) -> Classification:
    """Choose the duration from the excess power, and classify further views only until one class is confident."""
    durations = sorted(views.options.durations)
    duration_s = _select_duration(find_excess_interval(views.get_scalogram(durations[-1]), box_options), views.options)
    views.classify_with_gradients(duration_s)
    most_different_s = durations[durations.index(duration_s) - len(durations) // 2]
    for next_duration_s in (duration_s, most_different_s, *reversed(durations)):
        views.classify_views(next_duration_s)
        if views.options.sure < 1 and views.compute_probabilities().max() >= views.options.sure:
            break
    return _widen_until_contained(views, duration_s, None)


def _classify_by_saliency(views: ViewClassifier, box_options: BoxOptions) -> Classification:
    """Choose the duration from the saliency map of the most confident view. This is the paper's procedure."""
    views.classify_views(*sorted(views.options.durations))
    best = views.select_most_confident(list(views.predictions.values()))
    interval = find_salient_interval(views.compute_saliency(best, best.log_probabilities)[0], box_options)
    return _widen_until_contained(views, _select_duration(interval, views.options), interval)


def _widen_until_contained(
    views: ViewClassifier, duration_s: float, interval: tuple[float, float] | None
) -> Classification:
    """Take the next longer view for as long as salient power reaches the first or the last column."""
    result = _explain_view(views, duration_s, interval)
    for longer_s in sorted(duration for duration in views.options.durations if duration > duration_s):
        if (result.saliency.values * result.image.values)[:, [0, -1]].max() <= LOCALIZATION.view_edge_saliency:
            break
        views.classify_views(longer_s)
        result = _explain_view(views, longer_s, None)
    return result


def _explain_view(views: ViewClassifier, duration_s: float, interval: tuple[float, float] | None) -> Classification:
    metadata, predictions = views.plugins.model_metadata, views.predict_clip_levels(duration_s)
    best = views.select_most_confident(predictions)
    if views.options.label == "best":
        probabilities = np.exp(max((prediction.log_probabilities for prediction in predictions), key=np.max))
        class_scores = best.log_probabilities
    else:
        probabilities = class_scores = views.compute_probabilities()
    index = int(probabilities.argmax())
    return Classification(
        metadata.classes[index],
        metadata.class_traits[index],
        float(probabilities[index]),
        best.scalogram,
        duration_s,
        best.clip_power,
        *views.compute_saliency(best, class_scores),
        interval,
    )


def _select_duration(interval: tuple[float, float], options: ViewOptions) -> float:
    """Return the shortest view, centred on the trigger, that contains `interval` with the margin ``options.room``."""
    required_s = 2 * options.room * max(-interval[0], interval[1]) - 1e-9
    return min((duration for duration in options.durations if duration >= required_s), default=max(options.durations))
