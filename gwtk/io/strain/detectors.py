"""The identity of an input: which detector it belongs to, and whether it is that detector's strain."""

import logging
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from gwtk.core import GwtkError
from gwtk.io.strain.channels import is_strain_channel

if TYPE_CHECKING:
    from gwtk.io.strain.streams import Recording, StrainStream

log = logging.getLogger("gwtk")

_AUXILIARY_CHANNEL_PATTERN = re.compile(r"[A-Z]\d:[A-Z]{3}[-_]")
"""The observatories' channel naming convention: the detector, followed by a subsystem."""


def parse_channel_detector(name: str) -> str | None:
    """Return the detector with which a channel's name or a dict's key starts, such as L1."""
    match = re.match(r"[A-Za-z]\d(?=$|[:_-])", name)
    return match[0].upper() if match else None


def parse_file_detector(path: str) -> str | None:
    """Return the detector in a file's name, if there is exactly one."""
    name = Path(path).name
    if match := re.match(r"([A-Z])-(\1\d)_", name):
        return match[2]
    # A lower-case v1 is a version number, except at the start of the name.
    matches = re.findall(r"(?<![A-Za-z0-9])(?:[HLVKG]1|H2|[hl]1|^[vkg]1)(?![A-Za-z0-9])", name)
    detectors = set(map(str.upper, matches))
    return detectors.pop() if len(detectors) == 1 else None


def split_detector_prefix(text: str) -> tuple[str | None, str]:
    """Split ``H1:FILE`` into the detector and the path. The name of an existing file is never split."""
    match = None if Path(text).exists() else re.fullmatch(r"([A-Za-z]\d):(.+)", text)
    return (match[1].upper(), match[2]) if match else (None, text)


def resolve_channel_name(name: str, channel: str, key: str = "") -> str:
    """Return the name of a series from its `name` and `channel` attributes and its dict `key`. Each may be empty."""
    detectors = [parse_channel_detector(text) for text in (key, name, channel)]
    if not detectors[0] and all(detectors[1:]) and detectors[1] != detectors[2]:
        raise GwtkError(f"The series {name} has the channel {channel} of another detector. Correct one of the two.")
    name = name or channel or (key if key.upper() != detectors[0] else "")
    detector = next(filter(None, detectors), None)
    if detector is None or parse_channel_detector(name) == detector:
        return name
    return f"{detector}:{name.rpartition(':')[2] or 'Strain'}"


def select_strain(recordings: Sequence[Recording], requested: Sequence[str]) -> list[Recording]:
    """Return `recordings` without auxiliary channels, which must not represent a detector, unless none is strain."""
    detectors = {recording.detector for recording in recordings if is_strain_channel(recording.channel)}
    auxiliary_channels = {
        recording.channel
        for recording in recordings
        if not is_strain_channel(recording.channel)
        and (
            recording.detector in detectors - {None}
            or (detectors and _AUXILIARY_CHANNEL_PATTERN.match(recording.channel))
        )
    }
    if conflicts := auxiliary_channels & set(requested):
        raise GwtkError(f"The channel {min(conflicts)} is not strain, and others are. Process it in a separate run.")
    if auxiliary_channels:
        log.warning("Ignored channels that are not strain: %s.", ", ".join(sorted(auxiliary_channels)))
    return [recording for recording in recordings if recording.channel not in auxiliary_channels]


def check_distinguishable(streams: Sequence[StrainStream]) -> None:
    """Raise if simultaneous streams have the same name and no detector.

    A coincident signal in them would be processed as two independent glitches.
    """
    unnamed = sorted(
        (stream for stream in streams if stream.detector is None), key=lambda stream: (stream.name, stream.start_gps)
    )
    for first, second in pairwise(unnamed):
        if first.name == second.name and second.start_gps < first.end_gps - 1 / first.sample_rate:
            raise GwtkError(
                f"{first.format_source(0)} and {second.format_source(0)} overlap in time, and neither names its "
                'detector. Write each file as H1:FILE or pass a dict such as {"H1": ...}. If they are unrelated, run '
                "them separately."
            )
