"""Converts the ``model.json`` and the training options of earlier releases to the current format."""

import logging
from typing import Any

from gwtk.simulation.class_traits import get_class_traits

log = logging.getLogger("gwtk")

_LEGACY_FALSE_ALARM_RATE = 0.0225
"""The rate of an anomaly detector that stores none. It corresponds to a threshold of 2.5 standard deviations."""


def migrate_metadata(stored: Any) -> Any:
    """Return the content of a ``model.json`` in format 3. Invalid content is left to the validation."""
    match stored:
        case {"format": 1, "image": dict(image)}:  # its images had no loudness scale
            return migrate_metadata(stored | {"format": 2, "image": image | {"loudness": False}})
        case {"format": 2, "backbone": None} if stored.get("false_alarm_rate") is None:
            return migrate_metadata(stored | {"false_alarm_rate": _LEGACY_FALSE_ALARM_RATE})
        case {"format": 2, "classes": list(labels)}:  # the traits followed from the labels' names
            return stored | {"format": 3, "class_traits": [get_class_traits(str(label)) for label in labels]}
    return stored


def migrate_training_options(stored: Any) -> Any:
    """Return training options without `teacher` and `taught`, which configured knowledge distillation up to 0.3.1."""
    if not isinstance(stored, dict):
        return stored
    if stored.get("teacher"):
        log.warning("The option teacher is ignored, because distillation has been removed. Use --from MODEL instead.")
    return {key: value for key, value in stored.items() if key not in ("teacher", "taught")}
