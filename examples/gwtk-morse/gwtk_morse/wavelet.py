"""The generalised Morse wavelet, psi(f) = f^beta exp(-f^gamma), scaled to peak at f = 1."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from gwtk.core import Array
from gwtk.dsp.wavelets import HopOptions, WaveletTransform


@dataclass(frozen=True)
class Morse:
    beta: float
    gamma: float
    centre: float = 1.0

    def response(self, frequency: Array) -> Array:
        f = np.maximum(frequency, 1e-30)
        return np.exp(self.beta * (np.log(f) + (1 - f**self.gamma) / self.gamma))


class MorseTransform(WaveletTransform):
    class Options(HopOptions):
        beta: float = Field(105.3, ge=3, le=1000)
        """With beta * gamma = 316, the bandwidth matches the default Morlet's, as the bundled models require."""
        gamma: float = Field(3, ge=1, le=10)

    def wavelet(self) -> Morse:
        return Morse(self.options.beta, self.options.gamma)
