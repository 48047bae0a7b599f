"""The loaded classifier, and the plugin instances that the method's steps call."""

from dataclasses import dataclass
from threading import Condition
from typing import TYPE_CHECKING

from cachetools import LRUCache, cached

from gwtk.config.network_options import ImageSpec, NetworkOptions
from gwtk.config.plugin_config import PluginConfig
from gwtk.core import MaskScorer, Reconstructor, SaliencyMethod
from gwtk.network.images import Imager
from gwtk.network.model import Model, ModelMetadata

if TYPE_CHECKING:
    from gwtk.network.classifier import Classifier


@dataclass(frozen=True)
class Plugins:
    model_metadata: ModelMetadata
    imager: Imager
    classifier: Classifier
    saliency_methods: list[tuple[str, SaliencyMethod]]
    """The selected method and its fallback, each with its name."""
    scorer: MaskScorer
    reconstructor: Reconstructor


@cached(LRUCache(16), condition=Condition())
def get_imager(transform: PluginConfig, spec: ImageSpec, durations_s: tuple[float, ...]) -> Imager:
    return Imager(transform.build_plugin(), spec, durations_s)


@cached(LRUCache(4), condition=Condition())
def get_classifier(model: Model, backbone: PluginConfig, network_options: NetworkOptions) -> Classifier:
    """Load a model's classifier once, even if several threads ask. The most recent ones stay loaded."""
    from gwtk.network.classifier import Classifier  # a process that only schedules tasks never imports torch

    return Classifier.from_model(model, backbone.build_plugin(), network_options)
