"""Mel-frequency cepstral coefficients (MFCC), the baseline in Phan's hop-size paper.

See Davis and Mermelstein (1980), IEEE Trans. ASSP 28, 357.
"""

import numpy as np
from pydantic import Field, PositiveInt
from scipy import fft

from gwtk.core import Array, Component, Plane, Transform
from gwtk.core import Options as BaseOptions
from gwtk.dsp.stft import compute_band_power


class Mfcc(Component, Transform):
    """Row n is the nth DCT coefficient of the log power in mel bands that span the range of `frequencies`."""

    spectral = False

    class Options(BaseOptions):
        window: float = Field(0.064, gt=0, le=8)
        """Duration of the STFT window, in seconds."""
        hop: PositiveInt = 128
        """Samples between columns."""

    def transform(self, x: Array, sample_rate: float, frequencies: Array) -> Plane:
        window_size, hop = 2 * max(4, round(self.options.window * sample_rate / 2)), self.options.hop
        mel_centres_hz = np.geomspace(700 + frequencies[0], 700 + frequencies[-1], len(frequencies)) - 700
        power = compute_band_power(x, sample_rate, mel_centres_hz, window_size, hop)
        coefficients = fft.dct(np.log(power + 1e-12 * power.mean() + 1e-300), axis=0, norm="ortho")
        return Plane(coefficients, frequencies, np.arange(power.shape[1]) * hop / sample_rate)

    def power(self, x: Array, sample_rate: float, frequencies: Array, pixel: float) -> Plane:
        """Return exp(coefficients / 4). An audio image shows the logarithm of the power, which undoes the exp."""
        plane = self.transform(x, sample_rate, frequencies)
        # Scale row 0 to the mean log power of the bands. The clipping keeps the result within float32's range.
        plane.values[0] /= np.sqrt(len(frequencies))
        return plane.with_values(np.exp(np.clip(plane.values / 4, -30, 30)))
