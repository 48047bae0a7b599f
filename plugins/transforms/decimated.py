"""An alternative interpretation of Phan's hop-size transform: decimate first, then transform at the same scales."""

import numpy as np
from pydantic import PositiveInt

from gwtk.core import Array, Plane, Transform
from gwtk.dsp.wavelet_engine import compute_cwt
from gwtk.dsp.wavelets import DEFAULT_HOP_SAMPLES
from gwtk.plugins.transforms.cwt import Cwt


class DecimatedCwt(Cwt):
    """For comparisons only. Its rows are at `frequencies` / hop, and higher frequencies are aliased into them."""

    class Options(Cwt.Options):
        hop: PositiveInt = DEFAULT_HOP_SAMPLES
        """Decimation factor. No anti-aliasing filter is applied."""

    takes_batches = False

    def transform(self, x: Array, sample_rate: float, frequencies: Array) -> Plane:
        hop = self.options.hop
        values = compute_cwt(x[::hop], frequencies / sample_rate, self.wavelet(), norm=self.options.norm)
        return Plane(values, frequencies / hop, np.arange(values.shape[1]) * hop / sample_rate)

    def power(self, x: Array, sample_rate: float, frequencies: Array, pixel: float) -> Plane:
        return Transform.power(self, x, sample_rate, frequencies, pixel)  # `Cwt.power` would bypass `transform`
