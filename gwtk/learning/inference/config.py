"""The options, model and plugins of ``classify``, ``evaluate`` and ``embed``."""

from dataclasses import dataclass, replace
from typing import Any

from gwtk.config.layers import (
    ConfigLayer,
    StrPath,
    build_options_record,
    build_user_layers,
    merge_layers,
    normalize_data_flags,
    resolve_options,
)
from gwtk.config.plugin_config import PluginConfig
from gwtk.learning.inference.predictor import Predictor, build_scalogram_cache, override_false_alarm_rate
from gwtk.learning.options import InferenceOptions
from gwtk.network.compatibility import check_model_compatibility
from gwtk.network.model import Model


@dataclass(frozen=True)
class InferenceConfig[M: InferenceOptions]:
    options: M
    model: Model
    plugins: dict[str, PluginConfig]

    @staticmethod
    def from_layers(
        schema: type[M], flags: ConfigLayer, preset: str | None, config: StrPath | None, **extra_plugin_defaults: str
    ) -> InferenceConfig[M]:
        """Merge and validate the options. `extra_plugin_defaults` maps further plugin kinds to their default names."""
        layers = build_user_layers("classify", preset, config, normalize_data_flags(flags))
        model = Model.from_directory(merge_layers(layers).get("model"))
        model_plugins = {
            kind: settings
            for kind, settings in model.card.model_dump(include={"transform", "backbone"}).items()
            if settings
        }
        options, plugins = resolve_options(schema, model_plugins | extra_plugin_defaults, layers)
        check_model_compatibility(model, plugins)
        metadata = override_false_alarm_rate(model.card, options.false_alarm_rate)
        return InferenceConfig(options, replace(model, card=metadata), plugins)

    def build_predictor(self) -> Predictor:
        cache = build_scalogram_cache(self.model.card, self.plugins["transform"], self.options.cache)
        return Predictor(self.model, self.plugins.get("backbone"), cache, self.options)

    def to_record(self) -> dict[str, Any]:
        model_record = {"classes": list(self.model.card.classes), "sha256": self.model.card.weights_sha256}
        return build_options_record(self.options, self.plugins) | {"model": model_record}
