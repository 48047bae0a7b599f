"""The pluggy hook specifications. A package implements any of them under the entry-point group ``gwtk``."""

from dataclasses import dataclass

import pluggy

hookspec = pluggy.HookspecMarker("gwtk")
hookimpl = pluggy.HookimplMarker("gwtk")

HOOKS = {
    "transform": "gwtk_transforms",
    "backbone": "gwtk_backbones",
    "saliency": "gwtk_saliency_methods",
    "scorer": "gwtk_mask_scorers",
    "reconstructor": "gwtk_reconstructors",
}
"""The hook name for each plugin kind."""
VARIANT_SUFFIX = ":NAME"
"""Marks a parameterized plugin. The text that a user substitutes for NAME becomes the plugin's option `variant`."""


@dataclass(frozen=True)
class Descriptor:
    """The name and import path of a plugin, which allow listing it without importing it."""

    name: str
    target: str
    """The plugin's class, as ``module:attr``."""
    summary: str = ""


@hookspec
def gwtk_transforms() -> list[Descriptor] | None:
    """Return descriptors of classes that implement `Transform`."""


@hookspec
def gwtk_backbones() -> list[Descriptor] | None:
    """Return descriptors of classes that implement `Backbone`."""


@hookspec
def gwtk_saliency_methods() -> list[Descriptor] | None:
    """Return descriptors of classes that implement `SaliencyMethod`."""


@hookspec
def gwtk_mask_scorers() -> list[Descriptor] | None:
    """Return descriptors of classes that implement `MaskScorer`."""


@hookspec
def gwtk_reconstructors() -> list[Descriptor] | None:
    """Return descriptors of classes that implement `Reconstructor`."""
