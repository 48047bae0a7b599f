"""The options of ``gwtk train``, and of the commands that apply a model."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from gwtk.config.layers import flatten_layer
from gwtk.config.network_options import (
    VIEW_DURATIONS_S,
    AudioSpec,
    AugmentationOptions,
    Domain,
    ImageSpec,
    NetworkOptions,
)
from gwtk.network.migrations import migrate_training_options
from gwtk.simulation.glitches import CLASS_MODELS


class DataOptions(NetworkOptions):
    data: tuple[str, ...] = ()
    """Files and directories."""
    triggers: str | None = None
    """A table of times or files, with or without labels."""
    gps: tuple[float, ...] = ()
    channels: tuple[str, ...] = ()
    whitened: bool = False
    sample_rate: PositiveFloat | None = None
    """The sample rate in Hz of strain that is downloaded, is simulated, or does not store its own."""
    cache: str | None = None
    """A directory that caches scalograms between commands."""


class FalseAlarmOptions(DataOptions):
    false_alarm_rate: float | None = Field(None, gt=0, le=0.5)
    """The fraction of normal clips that an anomaly detector labels abnormal. Unset: the model's rate, or 0.005."""


class TrainOptions(FalseAlarmOptions, AugmentationOptions):
    domain: Domain | None = None
    """Unset: the domain of the `start_from` model, or else strain."""
    classes: tuple[str, ...] | None = Field(None, min_length=1)
    """Unset: the labels in the data, or all the classes that the simulator supports."""
    equivalent_classes: dict[str, str] = Field(default_factory=dict)
    """Maps a label in the data to the built-in class whose traits it has: ``equivalent_classes.noise=No_Glitch``."""
    samples: PositiveInt | None = None
    """The maximum example count, divided equally among the classes. Unset: all the data, or 9,000 if simulated."""
    simulated: NonNegativeInt = 0
    """The number of simulated examples to add to the data."""
    redraw: bool = True
    """Simulate new training examples for each epoch."""
    start_from: str | None = None
    """A model whose weights initialize the network."""
    map_weight: NonNegativeFloat = 2
    """The weight of the saliency loss on simulated glitches, relative to the classification loss. 0 disables it."""
    epochs: PositiveInt | None = None
    """Unset: 4, or more if needed to reach 300 optimizer steps."""
    batch: int = Field(16, ge=2)
    learning_rate: PositiveFloat | None = None
    """The peak of the learning-rate schedule. Unset: 0.0025, or 0.0005 with `start_from`."""
    seed: NonNegativeInt = 0
    all_weights: bool = False
    """Train all the backbone's weights. The model then stores all of them."""
    image: ImageSpec = ImageSpec()
    sound: AudioSpec = AudioSpec()

    @model_validator(mode="before")
    @classmethod
    def _migrate_options(cls, stored: Any) -> Any:
        return migrate_training_options(stored)

    @field_validator("equivalent_classes", mode="before")
    @classmethod
    def _join_dotted_labels(cls, value: Any) -> Any:
        """Restore labels such as ``47.5Hz``, which the merging of config layers splits into nested tables."""
        return dict(flatten_layer(value)) if isinstance(value, Mapping) else value

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.classes and len(set(self.classes)) < len(self.classes):
            raise ValueError(f"a class is listed twice in classes={','.join(self.classes)}")
        if not (self.clips[0] <= self.clips[1] and self.durations[0] <= self.durations[1] <= max(VIEW_DURATIONS_S)):
            raise ValueError(
                f"clips={list(self.clips)} and durations={list(self.durations)} must each be [low, high], "
                f"with durations of at most {max(VIEW_DURATIONS_S)} s"
            )
        if self.image.fmin >= self.image.fmax:
            raise ValueError(f"image.fmin={self.image.fmin:g} must be less than image.fmax={self.image.fmax:g}")
        if self.equivalent_classes and self.domain == "sound":
            raise ValueError("equivalent_classes applies only to strain. Remove it to train on audio")
        for label, builtin_class in self.equivalent_classes.items():
            if builtin_class not in CLASS_MODELS:
                raise ValueError(
                    f"equivalent_classes.{label} is '{builtin_class}', which is not a built-in class. "
                    f"Choose one of: {', '.join(CLASS_MODELS)}"
                )
        return self


class InferenceOptions(FalseAlarmOptions):
    model: str | None = None
    """A model directory. Unset: the default bundled model."""


class ClassifyOptions(InferenceOptions):
    explain: bool = False
    """Plot and export the salient region of each clip that is not labelled normal."""


class EmbedOptions(InferenceOptions):
    neighbours: int = Field(7, ge=1, le=200)
    """The number of labelled neighbours that vote on the label of an unlabelled example."""
    extract: bool = True
    """Also embed each glitch estimate and the residual data."""
    seed: NonNegativeInt = 0
