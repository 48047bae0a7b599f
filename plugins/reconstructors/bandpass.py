"""A band-limited gate, which removes all data in the mask's bounding box, including the noise."""

import numpy as np
from scipy import fft

from gwtk.core import Array, Plane, Segment
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.plugins.reconstructors.gate import Gate

_TRANSITION_FREQUENCY_RATIO = 1.2


class Bandpass(Gate):
    def reconstruct(self, segment: Segment, mask: Plane) -> Array:
        if (box := mask.box()) is None:
            return np.zeros(len(segment.samples))
        frequencies = fft.rfftfreq(len(segment.samples), 1 / segment.sample_rate)
        gain = compute_cosine_ramp(
            frequencies, box.f_low / _TRANSITION_FREQUENCY_RATIO, box.f_low
        ) * compute_cosine_ramp(frequencies, box.f_high * _TRANSITION_FREQUENCY_RATIO, box.f_high)
        filtered = fft.irfft(fft.rfft(segment.samples) * gain, len(segment.samples))
        return super().reconstruct(segment.with_samples(filtered), mask)
