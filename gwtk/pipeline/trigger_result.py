"""One row of a run's table, with the arrays that are stored for it."""

import zlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from scipy import signal

from gwtk.core import Array, GwtkError, Plane
from gwtk.io.strain.streams import SampleBlock
from gwtk.method.uncertainty.model import GlitchUncertainty
from gwtk.pipeline.channel import Channel
from gwtk.pipeline.checkpoints import CheckpointStore, TriggerOutput
from gwtk.pipeline.rows import Row

if TYPE_CHECKING:
    from gwpy.timeseries import TimeSeries
    from matplotlib.figure import Figure

_TUKEY_ALPHA = 0.2
"""Of the window on a drawn error. Without it, the error would end in a step, which rings in the whitening filter."""


@dataclass(frozen=True, eq=False)
class TriggerResult:
    """The arrays are read on access. Each is None for a trigger that was skipped or that failed."""

    row: Row
    """As in ``results.csv``."""
    channel: Channel | None = field(repr=False)
    _store: CheckpointStore = field(repr=False)

    @property
    def scalogram(self) -> Plane | None:
        """Power in units of the noise's mean, before the subtraction. A plane's times are seconds from the trigger."""
        return self._load_plane("scalogram")

    @property
    def saliency(self) -> Plane | None:
        return self._load_plane("saliency")

    @property
    def mask(self) -> Plane | None:
        return self._load_plane("mask")

    @property
    def glitch(self) -> TimeSeries | None:
        """The best estimate, in the input's units. It is zero if the transient was kept."""
        if (output := self._load_output()) is None:
            return None
        block = self._get_glitch_strain(output)
        return self._require_channel().to_time_series(block.values.copy(), "glitch", block.offset)

    @property
    def uncertainty(self) -> GlitchUncertainty | None:
        """None if nothing was subtracted and no possible glitch remains on a signal."""
        return GlitchUncertainty.from_arrays(output.arrays) if (output := self._load_output()) else None

    def draws(self, count: int, seed: int = 0) -> Array:
        """Return `count` posterior draws of the glitch as rows, on the times of `glitch`. ``--draw`` uses the first."""
        output = self._require_output("glitch to draw")
        if count < 0 or seed < 0:
            raise GwtkError(f"The count and the seed of draws must not be negative; they are {count} and {seed}.")
        if output.glitch_strain:
            self.require_uncertainty()
        return draw_glitches(output, self._get_glitch_strain(output), count, seed)

    def plot(self) -> Figure:
        """Return the figure that a run writes for this trigger."""
        from gwtk.report.figure import build_figure

        return build_figure(self.row, self._require_output("figure").arrays)

    def require_uncertainty(self) -> None:
        if self.uncertainty is None:
            raise GwtkError(
                f"The glitch at GPS {self.row['gps']} has no uncertainty, because its run is from gwtk 0.1.0. Repeat "
                "the run with: gwtk run --config DIRECTORY/run.json --out NEW"
            )

    def _load_output(self) -> TriggerOutput | None:
        return self._store.load_trigger(self.row["id"]) if self.row["status"] in ("subtracted", "kept") else None

    def _require_output(self, purpose: str) -> TriggerOutput:
        if (output := self._load_output()) is None:
            outcome = "failed" if self.row["status"] == "failed" else "was skipped"
            raise GwtkError(
                f"The trigger at GPS {self.row['gps']} has no {purpose}: it {outcome} ({self.row['reason']})."
            )
        return output

    def _load_plane(self, name: str) -> Plane | None:
        if (output := self._load_output()) is None:
            return None
        return Plane(*(output.arrays[key].copy() for key in (name, "frequencies", "times")))

    def _require_channel(self) -> Channel:
        if self.channel is None:
            raise GwtkError(f"The times of {self.row['channel']} are unknown: the run's .clean.hdf5 files are missing.")
        return self.channel

    def _get_glitch_strain(self, output: TriggerOutput) -> SampleBlock:
        """Return the subtracted samples or, for a transient that was kept, zeros over the view."""
        if output.glitch_strain:
            return output.glitch_strain
        channel, half_duration_s = self._require_channel(), self.row["duration"] / 2
        start, end = (
            round((self.row["gps"] + time - channel.start_gps) / channel.sample_interval_s)
            for time in (-half_duration_s, half_duration_s)
        )
        return SampleBlock(max(start, 0), np.zeros(min(end, channel.sample_count) - max(start, 0)))


def draw_glitches(output: TriggerOutput, estimate: SampleBlock, count: int, seed: int) -> Array:
    """Return `count` rows of `estimate` plus a random error. The generator is seeded by the trigger's ID too."""
    rng = np.random.default_rng([seed, zlib.crc32(output.record.row["id"].encode())])
    draws = np.tile(estimate.values, (count, 1))
    if uncertainty := GlitchUncertainty.from_arrays(output.arrays):
        window = signal.windows.tukey(len(estimate.values), _TUKEY_ALPHA)
        for draw in draws:
            draw += uncertainty.draw_error(rng).to_padded_array(estimate.offset, len(draw)) * window
    return draws
