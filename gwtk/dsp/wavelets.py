"""The base class of CWT plugins, and the Morlet wavelet. A new wavelet defines only its centre and its response."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import PositiveInt

from gwtk.core import Array, Component, Options, Plane, Transform
from gwtk.dsp.wavelet_engine import compute_cwt, compute_pooled_power
from gwtk.dsp.wavelet_plan import Norm, Wavelet

DEFAULT_HOP_SAMPLES = 128
"""The hop that Phan's hop-size paper uses (see docs/method.md)."""


@dataclass(frozen=True)
class Morlet:
    """The complex Morlet wavelet (pi B)^(-1/2) exp(-t^2 / B) exp(2 pi i C t), with bandwidth B and centre C."""

    bandwidth: float
    centre: float

    @classmethod
    def from_q(cls, q: float) -> Morlet:
        """Return the wavelet for which a row at frequency f has the gain exp(-(Q (f' - f) / f)^2 / 4) at f'."""
        return cls(1.0, q / (2 * math.pi))

    def response(self, frequency: Array) -> Array:
        return np.exp(-(np.pi**2) * self.bandwidth * (frequency - self.centre) ** 2)


class WaveletOptions(Options):
    norm: Norm = "l2"
    """Normalization. With l2, white noise has equal power in all rows; with l1, equal tones have equal amplitude."""


class HopOptions(WaveletOptions):
    hop: PositiveInt | None = None
    """Samples between columns. Default: one pixel of the shortest view for images, and 128 otherwise."""
    pool: Literal["mean", "sample"] = "mean"
    """Whether an image's power is averaged over each hop or sampled once per hop."""


class WaveletTransform(Component, Transform):
    """Base class of CWT plugins. Implement `wavelet`, and derive `Options` from `HopOptions` to support a hop."""

    Options: type[WaveletOptions] = HopOptions

    @abstractmethod
    def wavelet(self) -> Wavelet:
        """Return the wavelet that `options` specifies."""

    def transform(self, x: Array, sample_rate: float, frequencies: Array) -> Plane:
        hop = self._get_hop(DEFAULT_HOP_SAMPLES)
        values = compute_cwt(x, frequencies / sample_rate, self.wavelet(), hop=hop, norm=self.options.norm)
        return _build_plane(values, frequencies, hop / sample_rate)

    def power(self, x: Array, sample_rate: float, frequencies: Array, pixel: float) -> Plane:
        hop = self._get_hop(max(1, int(pixel * sample_rate)))
        relative_frequencies, wavelet, norm = frequencies / sample_rate, self.wavelet(), self.options.norm
        if hop > 1 and self.options.pool == "mean":
            values = compute_pooled_power(x, relative_frequencies, wavelet, hop=hop, norm=norm)
        else:
            values = np.abs(compute_cwt(x, relative_frequencies, wavelet, hop=hop, norm=norm)) ** 2
        return _build_plane(values, frequencies, hop / sample_rate)

    def _get_hop(self, default: int) -> int:
        return (self.options.hop or default) if isinstance(self.options, HopOptions) else 1


def _build_plane(values: Array, frequencies: Array, step_s: float) -> Plane:
    return Plane(values, frequencies, np.arange(values.shape[-1]) * step_s)
