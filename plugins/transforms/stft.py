"""The short-time Fourier transform, with the power of its bins averaged onto the requested frequencies."""

import numpy as np
from pydantic import Field, PositiveInt

from gwtk.core import Array, Component, Plane, Transform
from gwtk.core import Options as BaseOptions
from gwtk.dsp.stft import compute_band_power


class Stft(Component, Transform):
    """The values are magnitudes without a phase, because a row may span several bins."""

    class Options(BaseOptions):
        window: float = Field(0.064, gt=0, le=8)
        """Duration of the Hann window, in seconds."""
        hop: PositiveInt | None = None
        """Samples between columns. Default: 1/8 of the window."""

    def transform(self, x: Array, sample_rate: float, frequencies: Array) -> Plane:
        window_size = 2 * max(4, round(self.options.window * sample_rate / 2))
        hop = self.options.hop or window_size // 8
        power = compute_band_power(x, sample_rate, frequencies, window_size, hop)
        return Plane(np.sqrt(power), frequencies, np.arange(power.shape[1]) * hop / sample_rate)
