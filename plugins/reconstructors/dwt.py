"""The reconstruction of Allene et al. (arXiv:2606.11595): the inverse DWT of the coefficients weighted by the mask."""

import numpy as np
import pywt
from scipy import ndimage

from gwtk.core import Array, Component, Plane, Reconstructor, Segment
from gwtk.dsp.dwt import DWT_EXTENSION_MODE, DwtOptions, compute_coefficient_positions


class Dwt(Component, Reconstructor):
    Options = DwtOptions

    def reconstruct(self, segment: Segment, mask: Plane) -> Array:
        sample_rate, wavelet = segment.sample_rate, self.options.wavelet
        # At this depth, the approximation band is entirely below the mask's lowest frequency.
        required_depth = int(np.ceil(np.log2(sample_rate / mask.frequencies[0])))
        depth = max(1, min(required_depth, pywt.dwt_max_level(len(segment.samples), wavelet)))
        bands = pywt.wavedec(segment.samples, wavelet, DWT_EXTENSION_MODE, depth)
        for band, level, detail in zip(bands, [depth, *range(depth, 0, -1)], [0] + [1] * depth, strict=True):
            f_low_hz, f_high_hz = (
                (sample_rate / 2 ** (level + 1), sample_rate / 2**level)
                if detail
                else (0, sample_rate / 2 ** (level + 1))
            )
            # Bands below the image use its lowest row, because a glitch in that row continues to lower frequencies.
            is_row_in_band = (mask.frequencies >= f_low_hz) & (mask.frequencies <= max(f_high_hz, mask.frequencies[0]))
            weights = mask.values[is_row_in_band].max(axis=0, initial=0)
            pixels_per_coefficient = round(2**level / sample_rate / (mask.times[1] - mask.times[0]))
            weights = ndimage.maximum_filter1d(weights, pixels_per_coefficient | 1)
            times = segment.start + compute_coefficient_positions(len(band), wavelet, level, detail) / sample_rate
            band *= np.interp(times, mask.times, weights, left=0, right=0)
        return np.asarray(pywt.waverec(bands, wavelet, DWT_EXTENSION_MODE)[: len(segment.samples)])
