"""File and directory naming conventions of the DCASE challenge's machine sound datasets."""

import re
from dataclasses import dataclass

SPLIT_BY_DIRECTORY = {"train": "train", "test": "test", "source_test": "test", "target_test": "test"}
"""The dataset split of each subdirectory of a machine type."""
_CLIP_NAME_PATTERNS = (
    # 2020: normal_id_00_00000012
    re.compile(r"(?:(?P<condition>normal|anomaly)_)?(?P<machine>id_\d+)_\d{8}"),
    # From 2021: section_00_source_test_anomaly_0012, optionally followed by the operating conditions
    re.compile(
        r"(?P<machine>section_\d+)_(?:(?P<domain>source|target)_(?:train|test)_)?"
        r"(?:(?P<condition>normal|anomaly)_)?\d{4}(?:_.*)?"
    ),
)


@dataclass(frozen=True)
class ClipName:
    machine: str
    """Machine identifier, such as ``id_00`` or ``section_00``."""
    condition: str | None = None
    """``normal`` or ``anomaly``, or None for the challenge's unlabelled clips."""
    domain: str | None = None
    """``source``, or ``target`` for the operating conditions that have only a few training clips."""


def parse_clip_name(stem: str) -> ClipName | None:
    """Parse a DCASE file stem. Return None if `stem` follows neither naming convention."""
    for pattern in _CLIP_NAME_PATTERNS:
        if match := pattern.fullmatch(stem.lower()):
            return ClipName(**match.groupdict())
    return None
