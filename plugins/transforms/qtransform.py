"""gwpy's Q-transform, with which Allene et al. (arXiv:2606.11595) compare their scalograms."""

from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from gwtk.core import Array, Component, Plane, Transform
from gwtk.core import Options as BaseOptions

_MAX_TILE_MISMATCH = 0.2
"""Maximum mismatch between adjacent tiles and between adjacent Q planes. It is gwpy's default."""


class QTransform(Component, Transform):
    """The Q plane that contains the loudest tile, as in a Q-scan. Values are magnitudes, normalized equally in Q."""

    class Options(BaseOptions):
        q_min: float = Field(4, ge=3.4)
        q_max: float = Field(25, ge=3.4, le=1000)
        hop: PositiveInt = 128
        """Samples between columns. For images, the hop is one pixel instead."""

    def transform(self, x: Array, sample_rate: float, frequencies: Array) -> Plane:
        plane = self.power(x, sample_rate, frequencies, self.options.hop / sample_rate)
        return plane.with_values(np.sqrt(plane.values))

    def power(self, x: Array, sample_rate: float, frequencies: Array, pixel: float) -> Plane:
        from gwpy.frequencyseries import FrequencySeries
        from gwpy.signal.qtransform import QTile, QTiling

        hop, q_range = max(1, int(pixel * sample_rate + 1e-6)), sorted((self.options.q_min, self.options.q_max))
        fft_size = 2 * round(len(x) / 2 + sample_rate * q_range[1] / frequencies[0])
        duration_s = fft_size / sample_rate
        # The spectrum is zero-padded because the windows of the highest rows extend above the Nyquist frequency.
        spectrum = FrequencySeries(
            np.pad(np.fft.rfft(np.asarray(x, float), fft_size), (0, fft_size // 2)), df=1 / duration_s
        )
        column_edges_s = (np.arange(-(-len(x) // hop) + 1) - 0.5) * hop / sample_rate

        def compute_row_power(q: float, frequency: float) -> Any:
            tile = QTile(q, frequency, duration_s, 2 * sample_rate, _MAX_TILE_MISMATCH)
            energy = tile.transform(spectrum, norm=False, epoch=0).value.astype(float)
            energy *= len(energy) ** 2 / (fft_size * np.sum(tile.get_window() ** 2))
            tile_ends_s = (np.arange(-1, len(energy)) + 0.5) * duration_s / len(energy)
            return (
                np.diff(np.interp(column_edges_s, tile_ends_s, np.cumsum([0, *energy])))
                * duration_s
                / len(energy)
                * sample_rate
                / hop
            )

        q_values = (
            QTiling(duration_s, sample_rate, qrange=q_range, mismatch=_MAX_TILE_MISMATCH).qs
            if q_range[0] < q_range[1]
            else q_range[:1]
        )
        best_q = max(
            q_values,
            key=lambda q: max(compute_row_power(q, f).max() for f in frequencies[:: -(-len(frequencies) // 48)]),
        )
        values = np.maximum([compute_row_power(best_q, frequency) for frequency in frequencies], 0)
        return Plane(values, frequencies, np.arange(len(column_edges_s) - 1) * hop / sample_rate)
