"""The specification of an ablation study: the shared options and each variant's overrides."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from pydantic import Field

from gwtk.config.layers import (
    ConfigLayer,
    StrPath,
    build_user_layers,
    flatten_layer,
    get_default_plugin_name,
    merge_layers,
    normalize_data_flags,
    parse_assignments,
)
from gwtk.config.validation import validate_options
from gwtk.core import GwtkError, Options
from gwtk.core.hookspecs import HOOKS
from gwtk.core.registry import Registry, read_manifest
from gwtk.evaluation.injection_generator import InjectionOptions
from gwtk.network.model import Model

MAX_VARIANT_COUNT = 500
DEFAULT_TRIAL_COUNT = 100


class StudyOptions(InjectionOptions):
    data: tuple[str, ...] = ()
    """Paths of labelled glitches, labelled audio clips, or real noise for injections."""
    triggers: str | None = None
    """Path of a trigger table with labels."""
    channels: tuple[str, ...] = ()
    whitened: bool = False
    samples: int | None = Field(None, ge=1, le=100_000)
    """Total number of trials. Default: 100 injections, or every labelled example."""
    retrain: bool = False
    """Train a model even for variants that are compatible with the existing one, so that all have equal training."""


@dataclass(frozen=True)
class Study:
    options: StudyOptions
    base_flags: dict[str, Any]
    registry: Registry
    variant_overrides: list[dict[str, Any]]
    """The options that distinguish each variant, with dotted keys. The first variant is the baseline."""
    variant_flags: list[dict[str, Any]]
    """For each variant, the `base_flags` that apply to it and its overrides, with dotted keys."""

    @classmethod
    def from_layers(cls, config: StrPath | None, flags: ConfigLayer, vary: ConfigLayer | Iterable[str] | None) -> Study:
        """Build a study from the file `config`, and from `flags` and `vary`, which take precedence over it."""
        _, file_layer, flag_layer = build_user_layers("run", None, config, normalize_data_flags(flags))
        file_layer, flag_layer = dict(file_layer), dict(flag_layer)
        explicit_variants = flag_layer.pop("variants", None) or file_layer.get("variant", [{}])
        if not isinstance(file_layer.get("vary", {}), Mapping) or not (
            isinstance(explicit_variants, list | tuple)
            and explicit_variants
            and all(isinstance(variant, Mapping) for variant in explicit_variants)
        ):
            raise GwtkError("In a study, [vary] must be a table and [[variant]] a non-empty array of tables.")
        parameter_grid = dict(flatten_layer(file_layer.pop("vary", {}))) | _parse_parameter_grid(vary)
        file_layer.pop("variant", None)
        base_flags = merge_layers([normalize_data_flags(file_layer), flag_layer])
        study_flags = {key: base_flags.pop(key) for key in StudyOptions.model_fields if key in base_flags}
        registry = base_flags.pop("registry")
        return cls(
            validate_options(StudyOptions, study_flags),
            base_flags,
            registry,
            *_drop_unsupported_options(base_flags, _expand_parameter_grid(explicit_variants, parameter_grid), registry),
        )

    def format_variant_names(self) -> list[str]:
        return [
            ", ".join(f"{key}={format_option_value(value)}" for key, value in overrides.items()) or "base"
            for overrides in self.variant_overrides
        ]

    def to_record(self) -> dict[str, Any]:
        """Return the study as a JSON-serializable table that ``--config`` accepts."""
        options = (
            self.options.model_dump(mode="json", exclude_unset=True)
            | self.base_flags
            | {"variant": self.variant_overrides}
        )
        record: dict[str, Any] = json.loads(json.dumps(options, default=format_option_value))
        return record


def format_option_value(value: Any) -> str:
    if isinstance(value, str) or hasattr(value, "__fspath__"):
        return str(value)
    if value is None or isinstance(value, int | float | list | tuple):
        return json.dumps(value)
    return str(getattr(value, "__name__", type(value).__name__))


def _parse_parameter_grid(vary: ConfigLayer | Iterable[str] | None) -> dict[str, Any]:
    if isinstance(vary, Mapping):
        return dict(flatten_layer(vary))
    parameter_grid: dict[str, Any] = {}
    for assignment in [vary] if isinstance(vary, str) else vary or ():
        key, _, value_list = (token.strip() for token in assignment.partition("="))
        values = re.split(r",(?![^\[]*\])", value_list)  # commas inside brackets separate list elements
        if not key or not all(value.strip() for value in values):
            raise GwtkError(f"--vary {assignment} is not of the form key=a,b, such as transform.hop=16,64.")
        parameter_grid.setdefault(key, []).extend(parse_assignments([f"{key}={value}"])[key] for value in values)
    return parameter_grid


def _expand_parameter_grid(
    explicit_variants: Sequence[ConfigLayer], parameter_grid: dict[str, Any]
) -> list[dict[str, Any]]:
    for key, values in parameter_grid.items():
        if not isinstance(values, list | tuple) or not values:
            raise GwtkError(f"vary.{key} must be a non-empty list, not {values!r}.")
    if (variant_count := len(explicit_variants) * math.prod(map(len, parameter_grid.values()))) > MAX_VARIANT_COUNT:
        raise GwtkError(
            f"The study has {variant_count:,} variants, but the limit is {MAX_VARIANT_COUNT}. Vary fewer values."
        )
    variant_overrides = [
        dict(flatten_layer(overrides)) | dict(flatten_layer(dict(zip(parameter_grid, values, strict=True))))
        for overrides in explicit_variants
        for values in product(*parameter_grid.values())
    ]
    for key in {key.partition(".")[0] for overrides in variant_overrides for key in overrides} & {
        *StudyOptions.model_fields,
        "inputs",
        "registry",
    }:
        raise GwtkError(f"'{key}' cannot be varied, because all variants use the same trials. Run one study per value.")
    return variant_overrides


def _drop_unsupported_options(
    base_flags: ConfigLayer, variant_overrides: Sequence[dict[str, Any]], registry: Registry
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Return the overrides and the complete flags of each distinct variant, without options unknown to its plugins.

    An option that no variant supports is retained, so that validation reports it as unknown.
    """
    requested_flags = [dict(flatten_layer(base_flags)) | overrides for overrides in variant_overrides]
    supported_keys = [{key for key in flags if _is_plugin_option(key, flags, registry)} for flags in requested_flags]
    retained_flags = [
        {key: flags[key] for key in flags if key in keys or not any(key in other_keys for other_keys in supported_keys)}
        for flags, keys in zip(requested_flags, supported_keys, strict=True)
    ]
    retained_overrides = [
        {key: overrides[key] for key in overrides if key in flags}
        for overrides, flags in zip(variant_overrides, retained_flags, strict=True)
    ]
    distinct_indices = sorted({retained_overrides.index(overrides) for overrides in retained_overrides})
    return [retained_overrides[i] for i in distinct_indices], [retained_flags[i] for i in distinct_indices]


def _is_plugin_option(key: str, flags: ConfigLayer, registry: Registry) -> bool:
    """Return whether the dotted `key` is an option of the plugin that `flags` select, explicitly or by default."""
    kind, option, *_ = *key.split("."), "name"  # a key without a dot selects the plugin, like KIND.name
    if kind not in HOOKS or option == "name":
        return False
    merged = merge_layers([read_manifest()["presets"]["run"].get(str(flags.get("preset")), {}), flags])
    name = (
        merged[kind].get("name")
        or (getattr(Model.from_directory((path := merged.get("model")) and str(path)).card, kind, {}) or {}).get("name")
        or get_default_plugin_name(kind)
    )
    plugin = registry.find_plugin(kind, name)[0].load_class() if isinstance(name, str) else name
    return isinstance(plugin, type) and option in getattr(plugin, "Options", Options).model_fields
