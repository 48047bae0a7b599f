"""The Morlet continuous wavelet transform, at every sample."""

from pydantic import Field

from gwtk.dsp.wavelets import Morlet, WaveletOptions, WaveletTransform


class Cwt(WaveletTransform):
    class Options(WaveletOptions):
        bandwidth: float = Field(0.25, ge=0.01, le=100)
        """The Morlet parameter B. A larger value makes the wavelet longer in time and narrower in frequency."""
        centre: float = Field(8.0, ge=0.5, le=20)
        """The Morlet centre frequency C, in cycles per sample at scale 1."""

    takes_batches = True

    def wavelet(self) -> Morlet:
        return Morlet(self.options.bandwidth, self.options.centre)
