"""Checks whether a model is valid with plugins other than those that it was trained with."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from gwtk.config.plugin_config import PluginConfig
from gwtk.core import Array, GwtkError, Transform
from gwtk.network.model import Model

_PROBE_SAMPLE_RATE_HZ, _PROBE_DURATION_S = 4096.0, 4
_PROBE_ROW_FREQUENCIES_HZ = np.geomspace(32, 1024, 81)
_PROBE_TONES_HZ = (48, 180, 700)
_MAX_RESPONSE_MISMATCH_FRACTION = 0.2
"""Maximum total variation distance between two transforms' normalized responses to a probe tone."""
_MAX_COLUMN_STEP_S = 1 / 32
"""Maximum column spacing at which the shortest view is still resolved in time."""


class IncompatibleModelError(GwtkError):
    """The model was trained with plugins that are not equivalent to `plugins`."""

    def __init__(self, message: str, plugins: Mapping[str, PluginConfig] | None = None) -> None:
        super().__init__(message)
        self.plugins = plugins or {}


def check_model_compatibility(model: Model, plugins: Mapping[str, PluginConfig]) -> None:
    """Raise `IncompatibleModelError` if the backbone is not the model's, or the transform computes different images.

    The message contains the command that trains a model for `plugins`.
    """
    metadata, transform_config = model.card, plugins["transform"]
    if metadata.backbone and not plugins["backbone"].has_name(metadata.backbone["name"]):
        mismatch = f"the backbone '{metadata.backbone['name']}', not '{plugins['backbone'].name}'"
    elif transform_config.to_settings() != metadata.transform and not _is_equivalent_transform(transform_config, model):
        mismatch = (
            f"the transform '{metadata.transform['name']}', whose images differ from those of "
            f"'{transform_config.name}' with the requested options"
        )
    else:
        return
    command = "gwtk train DIRECTORY --preset acoustic" if metadata.domain == "sound" else "gwtk train"
    for kind in ("transform", "backbone") if metadata.backbone else ("transform",):
        defaults = type(options := plugins[kind].options).model_construct()
        command += f" --{kind} {plugins[kind].name}"
        command += "".join(
            f" --set {kind}.{key}={value}" for key, value in options if value != getattr(defaults, key, None)
        )
    raise IncompatibleModelError(
        f"The model {model.folder} was trained with {mismatch}, so its predictions would be invalid. "
        f"Train a compatible model with: {command} --out MODEL, and pass --model MODEL.",
        plugins,
    )


def _is_equivalent_transform(transform_config: PluginConfig, model: Model) -> bool:
    trained_config = PluginConfig.from_settings(transform_config.registry, "transform", model.card.transform)
    (response, column_step_s), (trained_response, trained_column_step_s) = (
        _measure_tone_response(transform_config),
        _measure_tone_response(trained_config),
    )
    if model.card.domain == "sound":  # audio images are normalized by the training set, so the scale must match too
        return bool(
            response.shape == trained_response.shape
            and column_step_s <= trained_column_step_s
            and np.abs(response - trained_response).sum() <= 0.02 * trained_response.sum()
        )
    if response.shape != trained_response.shape or column_step_s > max(trained_column_step_s, _MAX_COLUMN_STEP_S):
        return False
    fractions = [
        row_powers / np.maximum(row_powers.sum(axis=1, keepdims=True), 1e-300)
        for row_powers in (response, trained_response)
    ]
    return bool(np.abs(fractions[0] - fractions[1]).sum(axis=1).max() <= 2 * _MAX_RESPONSE_MISMATCH_FRACTION)


@lru_cache(maxsize=16)
def _measure_tone_response(transform_config: PluginConfig) -> tuple[Array, float]:
    """Return the mean power for each probe tone, with shape (tones, rows), and the column spacing in seconds."""
    transform: Transform = transform_config.build_plugin()
    probe_times = np.arange(_PROBE_DURATION_S * _PROBE_SAMPLE_RATE_HZ) / _PROBE_SAMPLE_RATE_HZ
    # The impulse exposes a transform whose scale depends on the loudest sample.
    impulse = 1e3 * np.exp(-(((probe_times - 0.25) / 0.002) ** 2))
    power_maps = [
        transform.power(
            impulse + np.sin(2 * np.pi * tone_hz * probe_times),
            _PROBE_SAMPLE_RATE_HZ,
            _PROBE_ROW_FREQUENCIES_HZ,
            1 / 384,
        )
        for tone_hz in _PROBE_TONES_HZ
    ]
    times = power_maps[0].times
    if len(times) < 4 or not np.allclose(power_maps[0].frequencies, _PROBE_ROW_FREQUENCIES_HZ):
        return np.zeros(0), np.inf
    central_columns = slice(len(times) // 4, -len(times) // 4)
    return (
        np.array([power_map.values[:, central_columns].mean(axis=1) for power_map in power_maps]),
        times[1] - times[0],
    )
