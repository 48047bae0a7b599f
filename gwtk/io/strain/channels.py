"""The user's options for reading a strain file, and the selection of its channels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gwtk.core import GwtkError
from gwtk.io.strain.masks import is_mask_channel

_STRAIN_CHANNEL_PATTERN = re.compile(r"strain|:h_\d+Hz|:hrec_hoft", re.IGNORECASE)
_MAX_LISTED_CHANNELS = 12


@dataclass(frozen=True)
class StrainRequest:
    channels: Sequence[str] = ()
    sample_rate: float | None = None
    """Sample rate in Hz, for a file that does not specify one."""
    start_gps: float | None = None
    """Start time, for an input that has no time axis or one that starts at 0."""


class NoDataError(GwtkError):
    """A file is empty or does not contain the channel. It is treated as a gap if other files contain data."""


def is_strain_channel(name: str) -> bool:
    return bool(_STRAIN_CHANNEL_PATTERN.search(name))


def select_channels(source: str, available: Sequence[str], requested: Sequence[str]) -> list[str]:
    """Return the `requested` channels that are `available` or, if none is requested, the only strain channel.

    In an output file of gwtk, the default is the cleaned channel.
    """
    if not (available := [name for name in available if not is_mask_channel(name)]):
        raise NoDataError(f"{source} contains no time series.")
    strain_channels = list(filter(is_strain_channel, available)) or list(available)
    if requested:
        if selected := [name for name in available if name in requested]:
            return selected
        raise NoDataError(
            f"{source} has no channel {' or '.join(requested)}. It has {_format_channel_list(strain_channels)}."
        )
    search_channels = {name.removesuffix("_clean") + "_search" for name in strain_channels if name.endswith("_clean")}
    strain_channels = [name for name in strain_channels if name not in search_channels]
    cleaned_stems = [
        stem
        for name in strain_channels
        if (stem := name.removesuffix("_clean")) != name and f"{stem}_glitch" in strain_channels
    ]
    strain_channels = [name for name in strain_channels if name.removesuffix("_glitch") not in cleaned_stems]
    if len(strain_channels) > 1:
        raise GwtkError(
            f"{source} has {len(strain_channels)} strain channels ({_format_channel_list(strain_channels)}). "
            "Choose one with --channel."
        )
    return strain_channels


def _format_channel_list(names: Sequence[str]) -> str:
    overflow_text = f" and {len(names) - _MAX_LISTED_CHANNELS} more" if len(names) > _MAX_LISTED_CHANNELS else ""
    return ", ".join(names[:_MAX_LISTED_CHANNELS]) + overflow_text
