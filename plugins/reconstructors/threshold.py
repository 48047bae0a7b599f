"""Hard thresholding of the discrete wavelet coefficients in the mask's time range, at all frequencies.

See Donoho and Johnstone (1994), Biometrika 81, 425.
"""

import numpy as np
import pywt
from pydantic import PositiveFloat

from gwtk.core import Array, Component, Plane, Reconstructor, Segment
from gwtk.dsp.dwt import DWT_EXTENSION_MODE, DwtOptions, compute_coefficient_positions

_LOWEST_OCTAVE_HZ = 8.0
"""Approximate upper edge of the deepest detail band."""


class Threshold(Component, Reconstructor):
    class Options(DwtOptions):
        level: PositiveFloat | None = None
        """Threshold in noise sigmas. Default: Donoho and Johnstone's sqrt(2 ln n), for the mask's n time samples."""

    def reconstruct(self, segment: Segment, mask: Plane) -> Array:
        if (box := mask.box()) is None:
            return np.zeros(len(segment.samples))
        span, wavelet = segment.span(box.t_start, box.t_end), self.options.wavelet
        threshold = self.options.level or np.sqrt(2 * np.log(max(span.stop - span.start, 16)))
        depth = min(
            int(np.log2(segment.sample_rate / _LOWEST_OCTAVE_HZ)), pywt.dwt_max_level(len(segment.samples), wavelet)
        )
        bands = pywt.wavedec(segment.samples, wavelet, DWT_EXTENSION_MODE, depth)
        for index, band in enumerate(bands):
            level = depth - max(index - 1, 0)
            positions = compute_coefficient_positions(len(band), wavelet, level, min(index, 1))
            band *= (
                (np.abs(band) > threshold) & (positions > span.start - 2**level) & (positions < span.stop + 2**level)
            )
        return np.asarray(pywt.waverec(bands, wavelet, DWT_EXTENSION_MODE)[: len(segment.samples)])
