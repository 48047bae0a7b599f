"""The validated options of each variant, and the training task of a variant that requires a new model."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gwtk.config.layers import merge_layers
from gwtk.config.network_options import NetworkOptions
from gwtk.config.plugin_config import PluginConfig
from gwtk.core import GwtkError
from gwtk.evaluation.ablation.study import Study
from gwtk.learning.inference.config import InferenceConfig
from gwtk.learning.options import InferenceOptions
from gwtk.learning.train.config import TRAINING_PLUGIN_KINDS, TrainingConfig
from gwtk.learning.train.training import train
from gwtk.network.compatibility import IncompatibleModelError
from gwtk.network.model import METADATA_FILENAME
from gwtk.pipeline.scheduling.executors import Task
from gwtk.pipeline.setup import RunSetup

VariantConfig = RunSetup | InferenceConfig[InferenceOptions]


@dataclass(frozen=True)
class Variant:
    flags: dict[str, Any]
    preset: str | None
    is_audio: bool
    training_kwargs: dict[str, Any] | None = None
    """Keyword arguments of `gwtk.train`, or None if the variant uses an existing model."""
    fingerprint: str = ""
    """Changes with every input that can affect the results. It is also the directory name of a trained model."""

    def resolve_config(self, models_directory: Path | None = None) -> VariantConfig:
        """Resolve the options, using the variant's trained model in `models_directory` if it has one."""
        flags = self.flags | (
            {"model": str(models_directory / self.fingerprint)} if models_directory and self.training_kwargs else {}
        )
        if self.is_audio:
            return InferenceConfig.from_layers(InferenceOptions, flags, None, None)
        return RunSetup.from_layers(flags, preset=self.preset)

    def build_training_task(self, models_directory: Path, progress: bool) -> Task | None:
        """Return the task that trains the variant's model, or None if no training is required or it is complete."""
        model_directory = models_directory / self.fingerprint
        if self.training_kwargs is None or (model_directory / METADATA_FILENAME).exists():
            return None
        return model_directory, partial(train, out=model_directory, progress=progress, **self.training_kwargs)


def build_variants(study: Study, *, is_audio: bool, has_custom_classes: bool, data_fingerprint: str) -> list[Variant]:
    """Validate each variant of `study` and determine whether it requires training.

    `has_custom_classes` means that no existing model has the data's labels, so every variant is trained on the data.
    """
    force_training = (
        study.options.retrain
        or has_custom_classes
        or any(key.startswith("train.") for overrides in study.variant_overrides for key in overrides)
    )
    return [
        _build_variant(study, flags, is_audio, force_training, is_audio or has_custom_classes, data_fingerprint)
        for flags in study.variant_flags
    ]


def _build_variant(
    study: Study,
    variant_flags: dict[str, Any],
    is_audio: bool,
    force_training: bool,
    train_on_data: bool,
    data_fingerprint: str,
) -> Variant:
    options = study.options
    flags = merge_layers([variant_flags, {"registry": study.registry}])
    training_kwargs, preset = flags.pop("train", {}), flags.pop("preset", None)
    if not isinstance(training_kwargs, dict):
        raise GwtkError(
            f"train must be a table of gwtk train options, such as train.samples=2000, not {training_kwargs!r}."
        )
    training_kwargs = {key: flags[key] for key in NetworkOptions.model_fields if key in flags} | training_kwargs
    if train_on_data:
        data_keys = {"data", "triggers", "channels", "whitened", "sample_rate", "classes"}
        training_kwargs = options.model_dump(include=data_keys, exclude_unset=True) | training_kwargs
    training_kwargs = {"seed": options.seed, "registry": study.registry} | training_kwargs
    if is_audio:
        training_kwargs = {"preset": preset or "acoustic"} | training_kwargs
    else:
        flags["whitened"] = options.whitened

    if is_audio and "model" not in flags:  # without a model, every option is a training option
        training_kwargs, flags = (
            flags | training_kwargs,
            {key: flags[key] for key in flags if key in (*TRAINING_PLUGIN_KINDS, "registry")},
        )
    else:
        plugins: Mapping[str, PluginConfig]
        try:
            variant_config = Variant(flags, preset, is_audio).resolve_config()
            plugins = variant_config.plugins
            if not force_training:
                return Variant(flags, preset, is_audio, fingerprint=ascii(variant_config.to_record()))
        except IncompatibleModelError as error:
            plugins = error.plugins
        training_kwargs |= {
            kind: plugins[kind].to_keyword_argument() for kind in TRAINING_PLUGIN_KINDS if kind in plugins
        }
    training_flags: dict[str, Any] = dict(training_kwargs)
    training_config = TrainingConfig.from_layers(training_flags, training_flags.pop("preset", None), None)
    plugin_settings = [
        (plugin_config.to_settings(), plugin_config.entry.version)
        for plugin_config in (training_config.transform, training_config.backbone)
    ]
    fingerprint = hashlib.sha256(
        ascii([training_config.options, plugin_settings, data_fingerprint if train_on_data else ""]).encode()
    ).hexdigest()[:12]
    return Variant(flags, preset, is_audio, training_kwargs, fingerprint)
