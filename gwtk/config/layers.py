"""Merging and validation of options from defaults, presets, config files and flags, before any processing starts."""

import json
import os
import tomllib
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gwtk.config.plugin_config import PluginConfig
from gwtk.config.validation import validate_options
from gwtk.core import GwtkError
from gwtk.core.hookspecs import HOOKS
from gwtk.core.registry import Registry, read_manifest

RECORD_FORMAT_VERSION = 1
"""Format version of ``run.json`` and of the other commands' JSON records."""
MAX_CONFIG_BYTES = 16 << 20

StrPath = str | os.PathLike[str]
ConfigLayer = Mapping[str, Any]
"""Options, nested or with dotted keys.

The value of a plugin kind is the plugin's name, the plugin object, or a table with either one under `name`.
"""


def get_default_plugin_name(role: str) -> str:
    return str(read_manifest()["defaults"][role])


def build_user_layers(
    command: str, preset: str | None, config_path: StrPath | None, flags: ConfigLayer
) -> list[ConfigLayer]:
    """Return the layers of the preset, the config file and the flags, in order of increasing precedence."""
    presets = read_manifest().get("presets", {}).get(command, {})
    if preset is not None and preset not in presets:
        raise GwtkError(f"Unknown preset '{preset}'. Choose one of: {', '.join(presets)}.")
    flag_values = {key: value for key, value in flags.items() if value is not None}
    # A registry names code to execute and a config file may be untrusted, so only a flag can set the registry.
    if not isinstance(flag_values.get("registry"), Registry):
        flag_values["registry"] = Registry.discover_plugins(flag_values.get("registry"))
    return [presets.get(preset, {}), {} if config_path is None else read_config(Path(config_path)), flag_values]


def normalize_data_flags(flags: ConfigLayer) -> dict[str, Any]:
    """Convert the Python API's data arguments to option values: paths to strings, and scalars to lists."""
    flag_values = {"channels" if key == "channel" else key: value for key, value in flags.items() if value is not None}
    for key in {"data", "channels"} & set(flag_values):
        items = flag_values.pop(key)
        items = items if isinstance(items, list | tuple) else [items]
        if not all(isinstance(item, str | os.PathLike) for item in items):
            raise GwtkError(f"The argument '{key}' must be a string, a path, or a list of strings or paths.")
        flag_values |= {key: [os.fspath(item) for item in items]} if items else {}
    if isinstance(flag_values.get("gps"), int | float):
        flag_values["gps"] = [flag_values["gps"]]
    return {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in flag_values.items()}


def read_config(path: Path) -> ConfigLayer:
    """Read the options from a TOML or JSON file, or from the ``run.json`` of an earlier run."""
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise GwtkError(f"The config {path} is larger than the limit of {MAX_CONFIG_BYTES >> 20} MB.")
        text = path.read_text("utf-8-sig")
        content = json.loads(text) if path.suffix.lower() == ".json" else tomllib.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise GwtkError(f"The config {path} cannot be read: {error}.") from error
    if isinstance(content, dict) and "format" in content:
        content = content.get("options")
    if not isinstance(content, dict):
        raise GwtkError(f"The config {path} must contain a table of options.")
    if "registry" in content:
        raise GwtkError(f"The config {path} names a registry, which runs code. Pass it with --registry instead.")
    return content


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse ``key=value`` pairs. Lists and null are parsed as JSON; validation converts the other values later."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, separator, text = (part.strip() for part in assignment.partition("="))
        if not key or not separator:
            raise GwtkError(f"--set {assignment} is not of the form key=value, such as transform.hop=64.")
        try:
            values[key] = json.loads(text) if text == "null" or text.startswith("[") else text
        except ValueError as error:
            raise GwtkError(f'--set {assignment} is not a list such as [1, 2] or ["a", "b"].') from error
    return values


def merge_layers(layers: Iterable[ConfigLayer]) -> dict[str, Any]:
    """Merge `layers` into one nested dict, in which later layers take precedence.

    A layer that selects a different plugin discards the options of the previous plugin of that kind.
    """
    merged: dict[str, Any] = {}
    for layer in layers:
        flat_layer = {f"{key}.name" if key in HOOKS else key: value for key, value in flatten_layer(layer)}
        for kind in HOOKS:
            if (name := flat_layer.get(f"{kind}.name")) is not None and name != merged.get(kind, {}).get("name"):
                merged[kind] = {}
        for key, value in flat_layer.items():
            *section_keys, leaf_key = key.split(".")
            table = merged
            for section_key in section_keys:
                if not isinstance(table.get(section_key), dict):
                    table[section_key] = {}
                table = table[section_key]
            table[leaf_key] = value
    return merged


def flatten_layer(layer: ConfigLayer, prefix: str = "") -> Iterable[tuple[str, Any]]:
    for key, value in layer.items():
        if isinstance(value, Mapping):
            yield from flatten_layer(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def resolve_options[M: BaseModel](
    schema: type[M], plugins: ConfigLayer, layers: Iterable[ConfigLayer]
) -> tuple[M, dict[str, PluginConfig]]:
    """Merge `layers`, and validate the command's options against `schema` and each plugin's against its `Options`.

    `plugins` maps each plugin kind that the command uses to the model's setting for it, or to None for the default.
    """
    values = merge_layers(
        [{kind: model_setting or get_default_plugin_name(kind) for kind, model_setting in plugins.items()}, *layers]
    )
    plugin_configs = {kind: PluginConfig.from_settings(values["registry"], kind, values[kind]) for kind in plugins}
    command_options = {key: value for key, value in values.items() if key not in (*plugin_configs, "registry")}
    return validate_options(schema, command_options, extra_valid_keys=plugin_configs), plugin_configs


def build_options_record(options: BaseModel, plugins: Mapping[str, PluginConfig]) -> dict[str, Any]:
    """Return all resolved options in a format that ``--config`` accepts."""
    plugin_settings = {kind: plugin_config.to_settings() for kind, plugin_config in plugins.items()}
    return {
        "format": RECORD_FORMAT_VERSION,
        "gwtk": metadata.version("gwtk"),
        "options": options.model_dump(mode="json") | plugin_settings,
    }
