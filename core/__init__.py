"""The plugin API: hooks, protocols, data types and the exception class."""

from gwtk.core.data import Array, Box, Candidate, Evidence, Plane, Segment
from gwtk.core.errors import GwtkError
from gwtk.core.hookspecs import Descriptor, hookimpl
from gwtk.core.protocols import (
    Backbone,
    Component,
    MaskScorer,
    Options,
    Reconstructor,
    SaliencyMethod,
    Transform,
)

__all__ = [
    "Array",
    "Backbone",
    "Box",
    "Candidate",
    "Component",
    "Descriptor",
    "Evidence",
    "GwtkError",
    "MaskScorer",
    "Options",
    "Plane",
    "Reconstructor",
    "SaliencyMethod",
    "Segment",
    "Transform",
    "hookimpl",
]
