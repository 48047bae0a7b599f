"""The options, plugins, examples and classes of ``gwtk train``, validated before training starts."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gwtk.config.layers import (
    ConfigLayer,
    StrPath,
    build_user_layers,
    merge_layers,
    normalize_data_flags,
    resolve_options,
)
from gwtk.config.network_options import ABNORMAL_LABEL, NORMAL_LABEL, Domain
from gwtk.config.plugin_config import PluginConfig
from gwtk.core import GwtkError
from gwtk.io.audio import has_only_audio_files
from gwtk.io.tables.labels import normalize_label
from gwtk.learning.audio.anomaly_detector import DEFAULT_FALSE_ALARM_RATE
from gwtk.learning.audio.dataset import fill_spec_defaults
from gwtk.learning.data.simulated_dataset import DEFAULT_EXAMPLE_COUNT, build_simulated_examples
from gwtk.learning.data.sources import find_examples
from gwtk.learning.examples import Example, subsample_per_class
from gwtk.learning.inference.predictor import override_false_alarm_rate
from gwtk.learning.options import TrainOptions
from gwtk.network.model import Model, ModelMetadata
from gwtk.simulation.class_traits import ClassTraits, get_class_traits
from gwtk.simulation.glitches import CLASS_MODELS, list_supported_classes

log = logging.getLogger("gwtk")

TRAINING_PLUGIN_KINDS = ("transform", "backbone")


@dataclass(frozen=True)
class TrainingConfig:
    options: TrainOptions
    transform: PluginConfig
    backbone: PluginConfig
    initial_model: Model | None

    @classmethod
    def from_layers(
        cls, flags: ConfigLayer, preset: str | None, config: StrPath | None, unset_keys: Iterable[str] = ()
    ) -> TrainingConfig:
        """Merge and validate the options.

        In increasing precedence: the defaults, the `start_from` model, `preset`, the `config` file, `flags`, and
        `unset_keys`, which are set to None.
        """
        layers = [
            *build_user_layers("train", preset, config, normalize_data_flags(flags)),
            dict.fromkeys(unset_keys),
        ]
        initial_model = (
            None
            if (model_path := merge_layers(layers).get("start_from")) is None
            else Model.from_directory(str(model_path))
        )
        if initial_model and initial_model.card.backbone is None:
            raise GwtkError(
                f"The model {initial_model.folder} is an anomaly detector, and has no network to start from. "
                "Omit --from, or choose another model."
            )
        inherited_options = (
            initial_model.card.model_dump(include={"domain", "image", "sound", *TRAINING_PLUGIN_KINDS})
            if initial_model
            else {}
        )
        options, plugins = resolve_options(
            TrainOptions, dict.fromkeys(TRAINING_PLUGIN_KINDS), [inherited_options, *layers]
        )
        if options.domain is None and not options.whitened and has_only_audio_files(options.data):
            raise GwtkError(
                f"{options.data[0]} contains only audio files. For machine audio, add --preset acoustic. "
                "For strain that is stored as audio, add --set domain=strain."
            )
        return cls(options, plugins["transform"], plugins["backbone"], initial_model)

    @property
    def domain(self) -> Domain:
        return self.options.domain or "strain"

    def collect_examples(self) -> list[Example]:
        options = self.options
        if not options.data and not options.triggers and self.domain == "strain":
            example_count = options.samples or options.simulated or DEFAULT_EXAMPLE_COUNT
            classes = options.classes or list_supported_classes(options.sample_rate)
            return build_simulated_examples(classes, example_count, options.seed, options.sample_rate)
        examples = find_examples(self.domain, options, "training", options.classes)
        examples = subsample_per_class(examples, options.samples, options.seed) if options.samples else examples
        labels = {str(example.label) for example in examples}
        if options.simulated:
            simulated_classes = [label for label in options.classes or sorted(labels) if label in CLASS_MODELS]
            if self.domain == "sound" or not simulated_classes:
                raise GwtkError(
                    f"None of the classes can be simulated. The simulator supports: {', '.join(CLASS_MODELS)}."
                )
            examples += build_simulated_examples(
                simulated_classes, options.simulated, options.seed, options.sample_rate
            )
            labels.update(simulated_classes)
        if empty_classes := [label for label in options.classes or () if label not in labels]:
            raise GwtkError(
                f"The class '{empty_classes[0]}' is empty: the data has no example with that label. "
                "Add examples, or remove it from --classes."
            )
        return examples

    def build_metadata(self, examples: Sequence[Example]) -> ModelMetadata:
        options = self.options
        classes = options.classes or tuple(dict.fromkeys(str(example.label) for example in examples))
        is_anomaly_detector = self.domain == "sound" and classes == (NORMAL_LABEL,)
        if len(classes) < 2 and not is_anomaly_detector:
            audio_alternative = (
                f", or audio clips in a directory named {NORMAL_LABEL}" if self.domain == "sound" else ""
            )
            raise GwtkError(
                f"The data contains only the class '{classes[0]}'. "
                f"Training requires at least two classes{audio_alternative}."
            )
        backbone_size, image_size = self.backbone.build_plugin().size, options.image.pixels + 2 * options.image.padding
        if self.domain == "strain" and backbone_size not in (None, image_size):
            raise GwtkError(
                f"The backbone requires images of {backbone_size} pixels, but image.pixels + 2 * image.padding is "
                f"{image_size}. Change one of these options."
            )
        if self.domain == "sound" and backbone_size and not is_anomaly_detector:
            raise GwtkError(
                f"The backbone '{self.backbone.name}' accepts only square images, but audio images vary in width. "
                "Choose another --backbone."
            )
        classes = (NORMAL_LABEL, ABNORMAL_LABEL) if is_anomaly_detector else classes
        metadata = ModelMetadata(
            domain=self.domain,
            classes=classes,
            class_traits=self._resolve_class_traits(classes),
            transform=self.transform.to_settings(),
            backbone=None if is_anomaly_detector else self.backbone.to_settings(),
            image=options.image,
            sound=fill_spec_defaults(options.sound, examples) if self.domain == "sound" else options.sound,
            false_alarm_rate=DEFAULT_FALSE_ALARM_RATE if is_anomaly_detector else None,
        )
        return override_false_alarm_rate(metadata, options.false_alarm_rate)

    def _resolve_class_traits(self, classes: Sequence[str]) -> tuple[ClassTraits, ...]:
        """Return the traits of each of `classes`.

        In decreasing precedence, they are those of its entry in `equivalent_classes`, of the same label in the initial
        model, of the built-in class with the same normalized name, or the default of `get_class_traits`.
        """
        equivalents = self.options.equivalent_classes
        if invalid_labels := [label for label in equivalents if label not in classes]:
            raise GwtkError(
                f"equivalent_classes names the label '{invalid_labels[0]}', which is not among the classes to train. "
                f"Choose one of: {', '.join(classes)}."
            )
        builtin_names = {normalize_label(name): name for name in CLASS_MODELS}
        traits = {
            label: get_class_traits(name) for label in classes if (name := builtin_names.get(normalize_label(label)))
        }
        if self.initial_model:
            traits.update(zip(self.initial_model.card.classes, self.initial_model.card.class_traits, strict=True))
        traits |= {label: get_class_traits(name) for label, name in equivalents.items()}
        if self.domain == "strain" and (unmatched_labels := [label for label in classes if label not in traits]):
            log.info(
                "These labels match no built-in class, and are treated as simple transients: %s. "
                "To assign the traits of a built-in class, add --set equivalent_classes.LABEL=CLASS.",
                ", ".join(unmatched_labels),
            )
        return tuple(traits.get(label, get_class_traits(label)) for label in classes)
