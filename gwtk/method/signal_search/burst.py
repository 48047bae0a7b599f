"""The unmodeled signal: a sum of wavelets that the detectors share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gwtk.core import Array
from gwtk.dsp import matched_filter
from gwtk.method.signal_search import wavelets
from gwtk.method.signal_search.glitch_model import GlitchModel
from gwtk.method.signal_search.wavelets import TIME


@dataclass(frozen=True, eq=False)
class BurstWaveform:
    parameters: Array
    """One row per wavelet, with the loudest at time zero."""
    amplitudes: Array
    """The complex amplitude of each wavelet's envelope in strain."""
    bin_count: int
    prior_penalty: float = 0.0
    """The penalty of the same wavelets as a glitch."""

    @classmethod
    def from_glitch_model(cls, model: GlitchModel) -> tuple[BurstWaveform, float]:
        """Return the model's waveform as a signal, and the time of its loudest wavelet."""
        detector, time = model.detector, float(model.parameters[np.abs(model.amplitudes).argmax(), TIME])
        envelopes = wavelets.compute_envelopes(model.parameters, detector.log_frequencies)
        amplitudes = model.amplitudes / np.linalg.norm(envelopes * detector.gain, axis=1)
        parameters = model.parameters - np.array([time, 0, 0])
        return cls(parameters, amplitudes, len(detector.spectrum), float(model.penalties.sum())), time

    def shift_parameters(self, time: float) -> Array:
        """Return the wavelets' parameters, with the loudest at `time`."""
        return np.asarray(self.parameters + np.array([time, 0, 0]))

    @cached_property
    def strain(self) -> Array:
        frequencies = np.arange(self.bin_count, dtype=np.float32) / matched_filter.SPECTRUM_DURATION_S
        envelopes = wavelets.compute_envelopes(self.parameters, np.log(np.maximum(frequencies, 1)))
        spectrum = self.amplitudes @ (
            envelopes * matched_filter.compute_advance_phasors(self.bin_count, -self.parameters[:, TIME])
        )
        return np.asarray((spectrum / np.abs(spectrum).max()).astype(np.complex64))

    @property
    def jacobian(self) -> Array:
        """Empty: the wavelets of a burst are fitted as a glitch model, and not with its amplitudes and times."""
        return np.zeros((0, self.bin_count), np.complex64)

    def apply_step(self, _step: Array) -> BurstWaveform:
        return self
