"""The band that contains scattered-light arches, as a critically sampled complex time series."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from gwtk.core import Array, Segment
from gwtk.plugins.reconstructors.adaptive.tuning import TUNING


@dataclass(frozen=True)
class LowBand:
    """A segment's spectrum below `TUNING.low_band_hz`, normalized to preserve a waveform's energy."""

    segment: Segment
    spectrum: Array
    response: Array
    """The whitening filter's fine structure, which is applied to a waveform before it is compared with the data."""

    @classmethod
    def from_spectrum(cls, segment: Segment, spectrum: Array, response: Array) -> LowBand:
        """Select the band from `spectrum`, the ``rfft`` of a series with the segment's length."""
        size = len(segment.samples)
        bin_count = min(round(TUNING.low_band_hz * size / segment.sample_rate), size // 2)
        return cls(segment, spectrum[:bin_count] * np.float32(np.sqrt(2 / size)), response[:bin_count])

    @property
    def sample_rate(self) -> float:
        """The rate of the complex series in Hz, which equals its bandwidth."""
        return self.segment.sample_rate * len(self.spectrum) / len(self.segment.samples)

    @property
    def times(self) -> Array:
        return self.segment.start + np.arange(len(self.spectrum)) / self.sample_rate

    @property
    def energy(self) -> float:
        values = self.spectrum.view(self.spectrum.real.dtype).astype(float)
        return float(values @ values)

    def subtract_waveform(self, span: slice, waveform: Array) -> LowBand:
        """Return the residual after subtracting the filtered `waveform`, which occupies `span`."""
        return replace(self, spectrum=self.spectrum - self.response * self._compute_spectrum(span, waveform))

    def apply_adjoint_response(self, oversampling: int = 1) -> Array:
        """Return the series whose inner product with an unfiltered waveform is that waveform's overlap."""
        size = len(self.spectrum)
        return np.asarray(fft.ifft(self.response * self.spectrum, oversampling * size, norm="forward") / np.sqrt(size))

    def upsample_waveform(self, span: slice, waveform: Array) -> Array:
        """Return `waveform` as a real series on the segment's time grid."""
        size = len(self.segment.samples)
        return np.asarray(fft.irfft(self._compute_spectrum(span, waveform), size) * np.float32(np.sqrt(size / 2)))

    def _compute_spectrum(self, span: slice, waveform: Array) -> Array:
        padded = np.zeros(len(self.spectrum), np.complex64)
        padded[span] = waveform
        return np.asarray(fft.fft(padded, norm="ortho", overwrite_x=True))
