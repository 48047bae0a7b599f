"""A scalogram from the discrete wavelet transform. Each row shows the octave band that contains its frequency."""

import numpy as np
import pywt
from pydantic import PositiveInt

from gwtk.core import Array, Component, Plane, Transform
from gwtk.dsp.dwt import DWT_EXTENSION_MODE, DwtOptions, compute_coefficient_positions


class DwtScalogram(Component, Transform):
    """Each value is the root mean square of the detail coefficients within the hop around its column."""

    class Options(DwtOptions):
        hop: PositiveInt = 128
        """Samples between columns."""

    def transform(self, x: Array, sample_rate: float, frequencies: Array) -> Plane:
        return self._compute_pooled_rms(x, sample_rate, frequencies, self.options.hop)

    def power(self, x: Array, sample_rate: float, frequencies: Array, pixel: float) -> Plane:
        plane = self._compute_pooled_rms(x, sample_rate, frequencies, max(1, int(pixel * sample_rate)))
        return plane.with_values(plane.values**2)

    def _compute_pooled_rms(self, x: Array, sample_rate: float, frequencies: Array, hop: int) -> Plane:
        wavelet, levels = self.options.wavelet, np.maximum(np.log2(sample_rate / frequencies).astype(int), 1)
        column_positions = np.arange(-(-len(x) // hop) + 1) * hop
        # Zero padding on both sides prevents wrap-around in the periodic transform.
        margin = min(pywt.Wavelet(wavelet).dec_len, 4) << levels.max()
        approximation, octave_rms = np.pad(np.asarray(x, float), (margin, margin + hop)), []
        for level in range(1, levels.max() + 1):
            approximation, detail = pywt.dwt(approximation, wavelet, DWT_EXTENSION_MODE)
            end_positions = compute_coefficient_positions(len(detail), wavelet, level, 1) + 2**level / 2 - margin
            cumulative_energy = np.interp(column_positions - hop / 2, end_positions, np.cumsum(detail**2))
            octave_rms.append(np.sqrt(np.maximum(np.diff(cumulative_energy), 0) * 2**level / hop))
        return Plane(np.array(octave_rms)[levels - 1], frequencies, column_positions[:-1] / sample_rate)
