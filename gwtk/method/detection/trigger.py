"""What is known about a trigger besides its time."""

from dataclasses import dataclass

from gwtk.config.method_options import ScanOptions
from gwtk.config.tuning import DETECTION, RESIDUAL
from gwtk.core import Box, Segment
from gwtk.dsp.tiles import QTiles, Tile


@dataclass(frozen=True)
class TriggerMetadata:
    """Times are seconds from the trigger."""

    tile: Tile | None = None
    """The peak that a scan triggered on. None if the user gave the time."""
    has_neighbours: bool = False
    """Whether the other transients nearby have separate triggers."""
    user_box: Box | None = None
    """The region that the user asked to subtract. Power outside it stays in the data."""
    deblended_box: Box | None = None
    """The region of this transient, if it was separated from another trigger's glitch."""

    def is_subthreshold(self, options: ScanOptions) -> bool:
        """Return whether it is a trigger only because it is part of a train."""
        return self.tile is not None and self.tile.snr < options.snr


NO_METADATA = TriggerMetadata()


def is_already_subtracted(tile: Tile, whitened: Segment, options: ScanOptions) -> bool:
    """Return whether a scan's `tile` is missing from `whitened`, because a louder trigger's glitch included it."""
    tiles = QTiles(whitened.part(-RESIDUAL.half_excerpt_s, RESIDUAL.half_excerpt_s))
    ratio, tolerance_s = DETECTION.duplicate_frequency_ratio, DETECTION.time_resolution_s
    remaining = tiles.find_loudest(-tolerance_s, tolerance_s, (tile.frequency_hz / ratio, tile.frequency_hz * ratio))
    return remaining.snr < min(tile.snr, options.snr) - DETECTION.duplicate_snr_margin
