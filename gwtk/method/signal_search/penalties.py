"""The penalty of a signal. Prior knowledge enters here: other detectors, the classifier and the user."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gwtk.core import Array
from gwtk.method.signal_search import coincidence
from gwtk.method.signal_search.burst import BurstWaveform
from gwtk.method.signal_search.glitch_model import GlitchModel, is_at_trigger
from gwtk.method.signal_search.signal_model import NetworkSignal
from gwtk.method.signal_search.tuning import GLITCH, PRIOR, SEARCH


@dataclass(frozen=True)
class SignalPenalty:
    penalty_reduction: float
    """The option ``safety.doubt``: the SNR² that is subtracted from the penalty of every signal."""
    protected_times: Sequence[float]
    """Times of the user's candidates that have no signal yet, in seconds from the trigger."""
    chirp_probability: float
    """The classifier's probability that the transient at the trigger is a chirp."""
    is_first: bool
    """Whether the model has no signal yet. Only the first can explain the trigger."""
    baseline: GlitchModel
    """The glitch model of the trigger's detector, without the signal."""

    def evaluate(self, signal: NetworkSignal, glitches: Sequence[GlitchModel]) -> float:
        """Return the penalty of a fitted signal, given the fitted `glitches`. It is infinite for an excluded signal."""
        penalty = self.estimate(signal, glitches) + signal.fit_penalty + signal.deviation_penalty
        confirmation = measure_confirmation(signal, glitches)
        if isinstance(signal.waveform, BurstWaveform):
            # In one detector alone, a burst cannot be distinguished from a glitch.
            is_coincident = signal.is_significant or confirmation == 1
            return penalty - PRIOR.coincidence_bonus * confirmation if is_coincident else np.inf
        weights = np.abs([projection.amplitude for projection in signal.projections]) ** 2 + 1e-9
        orthogonal = np.average([projection.orthogonal_fraction for projection in signal.projections], weights=weights)
        penalty -= PRIOR.degeneracy_weight * np.log(orthogonal + PRIOR.amplitude_sigma**-2)
        # Wavelets fit a sweep poorly, so a template's improvement is larger on a louder whistle.
        glitch = glitches[signal.projections.index(signal.loudest)]
        whistle_snr = glitch.measure_whistle_snr(signal.loudest.unit_spectrum)
        penalty += PRIOR.degeneracy_weight * np.log1p((whistle_snr / SEARCH.inspiral_wavelet_snr) ** 2)
        return float(penalty - PRIOR.coincidence_bonus * confirmation)

    def estimate(self, signal: NetworkSignal, glitches: Sequence[GlitchModel]) -> float:
        """Return the terms that need no joint fit of the detectors: the prior, or a significance floor if higher."""
        if isinstance(signal.waveform, BurstWaveform):
            return signal.waveform.prior_penalty - self.penalty_reduction
        penalty = PRIOR.base_penalty - self.penalty_reduction
        if self._explains_trigger(signal, glitches[0]):
            penalty -= self._get_trigger_bonus()
        else:
            # Away from the trigger, a signal must be significant against Gaussian noise. `significance` is its margin
            # over the threshold in SNR², and the floor limits the signal's net improvement to twice that margin.
            significance = 2 * (np.log(SEARCH.false_alarm_probability) - signal.log_false_alarm_count)
            snr_squared = signal.corrected_snr_squared if signal.is_significant else signal.snr**2
            penalty = max(penalty, snr_squared - signal.waveform.prior_penalty - 2 * significance)
        if any(signal.matches_time(time) for time in self.protected_times):
            penalty -= PRIOR.prior_knowledge_bonus
        return float(penalty + signal.waveform.prior_penalty)

    def evaluate_scaled(self, signal: NetworkSignal) -> float:
        """Return the penalty of a CBC that replaces the whole transient at the trigger, in the scaled data."""
        penalty = (
            PRIOR.base_penalty - self.penalty_reduction - self._get_trigger_bonus() + signal.waveform.prior_penalty
        )
        return penalty - PRIOR.prior_knowledge_bonus * any(signal.matches_time(time) for time in self.protected_times)

    def _get_trigger_bonus(self) -> float:
        probability = np.clip(self.chirp_probability, 0.5, 1 - 1e-9)
        return GLITCH.trigger_bonus + min(
            2 * float(np.log(probability / (1 - probability))), PRIOR.prior_knowledge_bonus
        )

    def _explains_trigger(self, signal: NetworkSignal, glitch: GlitchModel) -> bool:
        """Return whether the signal replaces the wavelet at the trigger, and leaves no significant one there."""
        remaining_snr = glitch.peak_snr_at_trigger
        # A weak merger can be below the penalty of a wavelet, so that there is none to replace.
        max_snr = min(self.baseline.peak_snr_at_trigger, np.sqrt(GLITCH.transient_penalty))
        is_replaced = remaining_snr == 0 or remaining_snr < max_snr
        return bool(
            self.is_first and is_replaced and is_at_trigger(np.array(signal.projections[0].time), glitch.detector)
        )


def is_hidden(snr: float, unit_spectra: Array, glitch: GlitchModel) -> bool:
    """Return whether a much louder glitch overlaps any of these counterparts of a confident transient with `snr`."""
    overlap = np.abs(np.vecdot(unit_spectra, glitch.target - glitch.residual)).max()
    return bool(snr > PRIOR.confident_snr and overlap > PRIOR.max_snr_ratio * snr)


def measure_confirmation(signal: NetworkSignal, glitches: Sequence[GlitchModel]) -> float:
    """Return from -1 to 1 how far the other detectors contradict or confirm the loudest one.

    A detector in which a much louder glitch could hide a confident signal counts as confirming it, because losing a
    signal is worse than keeping a glitch.
    """
    loudest, min_snr = signal.loudest, coincidence.get_confirmation_snr()
    confirmation = 0.0
    for projection, glitch in zip(signal.projections, glitches, strict=True):
        if projection is loudest:
            continue
        if is_hidden(loudest.measured_snr, projection.unit_spectrum[None], glitch):
            return 1
        expected_snr = projection.expected_snr * np.sqrt(projection.orthogonal_fraction)
        is_missing = expected_snr > max(
            projection.measured_snr + PRIOR.confident_snr, PRIOR.max_snr_ratio * projection.measured_snr
        )
        if is_missing and coincidence.is_calibrated_ligo_pair(loudest.detector, projection.detector):
            confirmation -= float(not confirmation and projection.detector.is_observing(projection.time))
        elif projection.measured_snr > min_snr:
            confirmation = max(
                confirmation, float(np.interp(projection.measured_snr, (min_snr, PRIOR.confident_snr), (0, 1)))
            )
    return confirmation
