import numpy as np
import pytest

from gwtk.core import Segment
from gwtk.method.localization.classification import classify_transient
from gwtk.network.classifier import Classifier
from gwtk.pipeline.setup import RunSetup
from gwtk.simulation.training_examples import simulate_training_example


@pytest.fixture
def classify_and_count_views(monkeypatch):
    """Return a function that classifies a segment, and counts the views classified besides the saliency map's."""
    recorded_images, predict_batch = [], Classifier.predict_batch
    monkeypatch.setattr(
        Classifier, "predict_batch", lambda self, images: recorded_images.extend(images) or predict_batch(self, images)
    )

    def classify_segment(segment, **options):
        setup = RunSetup.from_layers(options, preset="fast")
        recorded_images.clear()
        return classify_transient(segment, setup.load_plugins(), setup.options), len(recorded_images)

    return classify_segment


def test_classify_transient_stops_after_one_confident_view_with_same_label(classify_and_count_views):
    whistle = simulate_training_example("Whistle", [2], 4096).glitch
    samples = whistle.samples * 60 / np.linalg.norm(whistle.samples)
    segment = whistle.with_samples(samples + np.random.default_rng(0).standard_normal(len(samples)))
    classification, extra_view_count = classify_and_count_views(segment)
    exhaustive, exhaustive_extra_view_count = classify_and_count_views(segment, **{"views.sure": 1})
    assert (extra_view_count, exhaustive_extra_view_count) == (0, 3)
    assert classification.label == exhaustive.label == "Whistle"
    assert classification.confidence >= 0.9


def test_classify_transient_uses_all_views_at_low_confidence(classify_and_count_views, rng):
    times = np.arange(-4, 4, 1 / 4096)
    pulse = np.exp(-((times / 0.02) ** 2)) * np.sin(2 * np.pi * 45 * times)
    segment = Segment(7 * pulse / np.linalg.norm(pulse) + rng.standard_normal(len(times)), 4096, -4)
    classification, extra_view_count = classify_and_count_views(segment)
    assert classification.confidence < 0.9
    assert extra_view_count == 3
