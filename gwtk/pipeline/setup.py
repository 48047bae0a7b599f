"""A run's resolved options, plugins and model. All are validated here, before any weights are loaded."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, is_dataclass
from typing import Any

from gwtk.config import tuning as method_tuning
from gwtk.config.layers import (
    ConfigLayer,
    StrPath,
    build_options_record,
    build_user_layers,
    merge_layers,
    resolve_options,
)
from gwtk.config.network_options import NetworkOptions
from gwtk.config.plugin_config import PluginConfig
from gwtk.core import GwtkError
from gwtk.core.hookspecs import HOOKS
from gwtk.core.registry import read_manifest
from gwtk.method.localization.plugins import Plugins, get_classifier, get_imager
from gwtk.method.signal_search import tuning as search_tuning
from gwtk.method.subtraction import tuning as subtraction_tuning
from gwtk.network.compatibility import check_model_compatibility
from gwtk.network.images import Imager
from gwtk.network.model import Model
from gwtk.pipeline.options import RunOptions


@dataclass(frozen=True)
class RunSetup:
    options: RunOptions
    plugins: dict[str, PluginConfig]
    fallback_saliency: PluginConfig
    model: Model

    @classmethod
    def from_layers(cls, flags: ConfigLayer, *, preset: str | None = None, config: StrPath | None = None) -> RunSetup:
        """In rising precedence: the defaults, the model's transform and backbone, `preset`, `config` and `flags`."""
        layers = build_user_layers("run", preset, config, flags)
        model_name = merge_layers(layers).get("model")
        model = Model.from_directory(None if model_name is None else str(model_name))
        if model.card.domain != "strain" or model.card.backbone is None:
            raise GwtkError(f"{model.folder} is a model for audio. Apply it with gwtk classify.")
        model_plugins = {"transform": model.card.transform, "backbone": model.card.backbone}
        options, plugins = resolve_options(RunOptions, dict.fromkeys(HOOKS) | model_plugins, layers)
        check_model_compatibility(model, plugins)
        _validate_kept_labels(options.keep, model)
        fallback = PluginConfig.from_settings(plugins["saliency"].registry, "saliency", {"name": options.fallback})
        return cls(options, plugins, fallback, model)

    def __post_init__(self) -> None:
        for plugin in self.plugins.values():  # a failing constructor is a usage error, and not a failed trigger
            plugin.build_plugin()

    def get_imager(self) -> Imager:
        return get_imager(self.plugins["transform"], self.model.card.image, self.options.views.durations)

    def load_plugins(self) -> Plugins:
        network_options = NetworkOptions(device=self.options.device, precision=self.options.precision)
        return Plugins(
            self.model.card,
            self.get_imager(),
            get_classifier(self.model, self.plugins["backbone"], network_options),
            [(plugin.name, plugin.build_plugin()) for plugin in (self.plugins["saliency"], self.fallback_saliency)],
            self.plugins["scorer"].build_plugin(),
            self.plugins["reconstructor"].build_plugin(),
        )

    def to_record(self) -> dict[str, Any]:
        """Return the entries of ``run.json`` that do not depend on the inputs."""
        return build_options_record(self.options, self.plugins) | {
            "plugins": {
                kind: {"name": plugin.name, "provider": plugin.entry.provider, "version": plugin.entry.version}
                for kind, plugin in (self.plugins | {"fallback": self.fallback_saliency}).items()
            },
            "tuning": self._collect_tuning(),
            "model": {
                "classes": list(self.model.card.classes),
                "class_traits": [traits.model_dump() for traits in self.model.card.class_traits],
                "sha256": self.model.card.weights_sha256,
                "base_sha256": self.model.card.base_sha256,
            },
        }

    def _collect_tuning(self) -> dict[str, dict[str, Any]]:
        """Return the fields of each dataclass instance in the tuning modules, and of each plugin's `tuning`."""
        modules = method_tuning, search_tuning, subtraction_tuning
        values = {name.lower(): value for module in modules for name, value in vars(module).items()}
        values |= {kind: getattr(plugin.build_plugin(), "tuning", None) for kind, plugin in self.plugins.items()}
        return {
            name: asdict(item) for name, item in values.items() if is_dataclass(item) and not isinstance(item, type)
        }


def _validate_kept_labels(labels: Sequence[str], model: Model) -> None:
    """Raise for a label that the model lacks, unless the list is a preset's, which must work with every model."""
    is_preset = any(list(labels) == preset.get("keep") for preset in read_manifest()["presets"]["run"].values())
    for label in () if is_preset else labels:
        if label not in model.card.classes:
            raise GwtkError(f"The model has no label '{label}' to keep. Choose from: {', '.join(model.card.classes)}.")
