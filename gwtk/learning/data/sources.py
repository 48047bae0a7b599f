"""Finds the examples in the user's strain or audio data."""

from collections.abc import Collection
from typing import Literal

from gwtk.config.network_options import Domain
from gwtk.core import GwtkError
from gwtk.learning.audio.dataset import find_audio_examples
from gwtk.learning.data.strain_dataset import find_strain_examples
from gwtk.learning.examples import Example
from gwtk.learning.options import DataOptions

DatasetPurpose = Literal["training", "scoring", "tagging", "labelling"]
"""Training and scoring use only labelled examples, tagging uses all examples, and labelling ignores their labels."""


def find_examples(
    domain: Domain, options: DataOptions, purpose: DatasetPurpose, classes: Collection[str] | None = None
) -> list[Example]:
    """Return the examples that `options` specifies. For training and scoring, `classes` restricts their labels."""
    if not options.data and not options.triggers:
        raise GwtkError("No data is specified. Pass files or directories, or a table with --triggers.")
    requires_labels = purpose in ("training", "scoring")
    if domain == "sound":
        examples = find_audio_examples(
            options,
            label_by_directory=purpose != "labelling",
            excluded_split={"training": "test", "scoring": "train"}.get(purpose),
        )
    else:
        examples = find_strain_examples(
            options, label_by_directory=purpose != "labelling", classes=classes, labelled_only=requires_labels
        )
    if requires_labels:
        examples = [
            example
            for example in examples
            if example.label is not None and (classes is None or example.label in classes)
        ]
        if not examples:
            description = "example of the requested classes" if classes else "example"
            raise GwtkError(
                f"{options.triggers or options.data[0]} has no labelled {description}. "
                "Put the files in one directory per class, or pass a table with a label column to --triggers."
            )
    return examples
