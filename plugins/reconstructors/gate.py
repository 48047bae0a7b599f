"""Gating, which removes all data in the mask's time range, including the noise."""

import numpy as np
from pydantic import PositiveFloat

from gwtk.core import Array, Component, Plane, Reconstructor, Segment
from gwtk.core import Options as BaseOptions
from gwtk.dsp.tapers import compute_cosine_ramp


class Gate(Component, Reconstructor):
    class Options(BaseOptions):
        taper: PositiveFloat = 0.125
        """Duration of the cosine taper on each side, in seconds."""

    def reconstruct(self, segment: Segment, mask: Plane) -> Array:
        if (box := mask.box()) is None:
            return np.zeros(len(segment.samples))
        distances_s = np.maximum(box.t_start - segment.times, segment.times - box.t_end)
        return segment.samples * compute_cosine_ramp(distances_s, self.options.taper, 0)
