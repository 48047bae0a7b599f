"""The interfaces of the five plugin kinds. A plugin subclasses its protocol or implements it structurally."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from pydantic import BaseModel, ConfigDict

from gwtk.core.data import Array, Candidate, Evidence, Plane, Segment

if TYPE_CHECKING:
    from torch import nn


class Options(BaseModel):
    """Base class of all option schemas. Instances are immutable, and reject unknown keys, NaN and infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class Component:
    """Base class of a plugin. A nested class `Options` declares its options, and `__init__` takes an instance of it."""

    Options: type[Options] = Options
    options: Any

    def __init__(self, options: Any = None) -> None:
        self.options = self.Options() if options is None else options


class Transform(Protocol):
    """A time-frequency transform. The times of its output are in seconds from the first sample."""

    takes_batches: bool = False
    """True if `transform` also accepts shape (signals, samples), and then returns (signals, rows, columns)."""
    spectral: bool = True
    """False if the rows are not frequencies, as in a cepstrum."""

    @abstractmethod
    def transform(self, x: Array, sample_rate: float, frequencies: Array) -> Plane:
        """Return the coefficients of the samples `x`, with one row for each of the `frequencies` (Hz)."""

    def power(self, x: Array, sample_rate: float, frequencies: Array, pixel: float) -> Plane:
        """Return the power of `x`, in arbitrary units, for images whose pixels are at least `pixel` seconds wide."""
        plane = self.transform(x, sample_rate, frequencies)
        return plane.with_values(np.abs(plane.values) ** 2)


class Backbone(Protocol):
    """A factory for the network that classifies images."""

    size: int | None
    """Height and width of the network's input, in pixels. None if it accepts any size, which audio requires."""
    saliency_layers: tuple[str, ...]
    """Names of the submodules from whose outputs saliency maps are computed, shallowest first."""
    channels_last: bool = False
    """True if those outputs are (batch, height, width, channels), and not (batch, channels, height, width)."""
    feature_layer: str | None = None
    """The submodule whose output ``gwtk embed`` uses as features. None selects the last linear layer's input."""
    needs_float32: bool = False
    """True if the network must not run in bfloat16."""

    @abstractmethod
    def build(self, classes: int) -> nn.Module:
        """Return a module that maps (batch, 1, height, width) images in about [0, 1] to `classes` logits.

        Pretrained weights, if any, are already loaded. The module's last linear layer must output the logits.
        """

    def is_tuned(self, parameter: str) -> bool:
        """Return whether the parameter with this name is trainable. A saved model contains only the trainable ones."""
        return True


class SaliencyMethod(Protocol):
    """A method that attributes the network's prediction to the pixels of the image."""

    uses_network: bool = True
    """False if the method uses only the image. It then receives no activations."""

    @abstractmethod
    def maps(self, evidence: Evidence) -> list[Array]:
        """Return maps that cover the image, at any resolution and scale: usually one per layer, shallowest first."""


class MaskScorer(Protocol):
    """A ranking statistic for candidate masks."""

    @abstractmethod
    def score(self, candidate: Candidate) -> float:
        """Return the score of `candidate`. The candidate with the highest score is selected."""


class Reconstructor(Protocol):
    """An estimator of a glitch's waveform."""

    errors: Callable[[Segment, Array], Array] | None = None
    """An optional method ``errors(segment, estimate)``, where `estimate` is the sum of all components. It returns
    independent 1-sigma error waveforms with shape (errors, samples). If it is None, the uncertainty is derived from
    the estimate's power."""

    @abstractmethod
    def reconstruct(self, segment: Segment, mask: Plane) -> Array:
        """Return the estimate of the glitch in ``segment.samples``, with shape (samples,) or (components, samples).

        The values of `mask` are in [0, 1], and its times are in seconds from the trigger. Each row of a 2-D result is
        accepted or rejected separately.
        """


PROTOCOLS: dict[str, type] = {
    "transform": Transform,
    "backbone": Backbone,
    "saliency": SaliencyMethod,
    "scorer": MaskScorer,
    "reconstructor": Reconstructor,
}


def get_capability(plugin: Any, name: str) -> Any:
    """Return the optional attribute `name` of `plugin`, or the protocol's default if the plugin does not define it.

    A plugin that implements its protocol structurally does not inherit the defaults.
    """
    (default,) = [vars(protocol)[name] for protocol in PROTOCOLS.values() if name in vars(protocol)]
    return getattr(plugin, name, default)
