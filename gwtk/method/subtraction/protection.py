"""The signal-protection test: whether a component of a glitch estimate could be part of a signal.

On or near the track of a signal, the burden of proof is on the subtraction. A component there is a glitch only if it is
louder than the signal's waveform error can be in the same time-frequency region. The size of that error is measured
along the rest of the track, in the detector where the model fits best. Anything else is ambiguous, and stays.
If the search found no signal, only the protected spans are checked.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gwtk.config.tuning import RESIDUAL
from gwtk.core import Array, Segment
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.dsp.tiles import F_MIN_HZ, compute_noise_snr_threshold
from gwtk.io.strain.streams import SampleBlock
from gwtk.method.conditioning.segments import overlaps_any
from gwtk.method.localization.bounding_box import measure_interval
from gwtk.method.signal_search import coincidence
from gwtk.method.signal_search.burst import BurstWaveform
from gwtk.method.signal_search.glitch_fit import group_transients
from gwtk.method.signal_search.glitch_model import GlitchModel, compute_scattering_bonus
from gwtk.method.signal_search.search import SearchResult
from gwtk.method.signal_search.signal_model import NetworkSignal
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.method.signal_search.tuning import SEARCH, TEMPLATE
from gwtk.method.signal_search.wavelets import LOG_FREQUENCY
from gwtk.method.subtraction import support as supports
from gwtk.method.subtraction.support import Support, join_supports
from gwtk.method.subtraction.tuning import PROTECTION


def is_glitch(component: Support, waveform_error: Support, subtracted: Support) -> bool:
    """Return whether there is evidence that `component` is not part of a signal.

    Its SNR must exceed e + min(e, `noise_margin`), where e is the SNR that `waveform_error` could supply in its region.
    `subtracted` is what has passed the test already. The model error of that glitch counts as evidence.
    """
    error_snr = np.sqrt(component.compute_attributable_snr_squared(waveform_error))
    is_adjacent = component.find_adjacent(subtracted).any(axis=0)
    evidence = component.snr_squared + PROTECTION.glitch_error_fraction * subtracted.snrs_squared[is_adjacent].sum()
    return bool(np.sqrt(evidence) > error_snr + min(error_snr, PROTECTION.noise_margin))


@dataclass(frozen=True)
class SignalProtection:
    """The test for the data around one trigger."""

    search: SearchResult
    min_error_fraction: float
    protected_spans: Sequence[tuple[float, float]] = ()
    """Seconds from the trigger in which no sample may change."""

    def select_glitches(self, components: Array, subtracted: Array) -> Array:
        """Return for each row of `components`, which are ordered by falling SNR, whether it may be subtracted.

        The rows and `subtracted`, the sum of the earlier passes, are whitened samples at the times of the segment.
        """
        segments = [self.search.strain.segment.with_samples(samples) for samples in components]
        is_allowed = np.array(
            [not self.protected_spans or not self.overlaps_protected_span(item) for item in segments], bool
        )
        if not self.search.signals:
            return is_allowed
        earlier = (
            [supports.locate_component(segments[0].with_samples(subtracted))] if subtracted.any() and segments else []
        )
        for index in np.flatnonzero(is_allowed):
            support = supports.locate_component(segments[index])
            # Attenuating noise attenuates whatever lies in it, so for noise-like power no loudness is evidence.
            is_on_signal = support.compute_attributable_snr_squared(self._waveform_error) > 1
            is_allowed[index] = not (is_on_signal and supports.is_noise_like(segments[index])) and is_glitch(
                support, self._waveform_error, join_supports(earlier)
            )
            if is_allowed[index]:
                earlier.append(support)
        return is_allowed

    def overlaps_protected_span(self, component: Segment) -> bool:
        return overlaps_any(*measure_interval(component), self.protected_spans)

    def zero_protected_spans(self, glitch_strain: SampleBlock) -> SampleBlock:
        """Taper a glitch to zero in the protected spans, which the whitening filter's ringing can reach."""
        segment, samples = self.search.strain.segment, glitch_strain.values
        indices = np.arange(glitch_strain.offset, glitch_strain.end) - self.search.strain.offset
        times = segment.start + indices / segment.sample_rate
        for start, end in self.protected_spans:
            distances = np.maximum(start - times, times - end)
            samples = samples * compute_cosine_ramp(distances, 1 / segment.sample_rate, TEMPLATE.taper_s)
        return SampleBlock(glitch_strain.offset, samples)

    @cached_property
    def glitch_transients(self) -> list[GlitchModel]:
        """The wavelets of the joint fit that pass the test, grouped into transients."""
        passed = (transient.isolate_wavelets(mask) for transient, mask in self._tested_transients if mask.any())
        return list(filter(_is_significant, passed))

    @cached_property
    def ambiguous_samples(self) -> Array:
        """Whitened: the joint fit's transients that fail the test, and those that stay without evidence of a signal."""
        spectra = [item.target - item.compute_partial_residual(passed) for item, passed in self._tested_transients]
        spectra += [signal.projections[0].spectrum for signal in self.search.signals if _is_unconfirmed_burst(signal)]
        return sum(map(self.search.to_samples, spectra), np.zeros(len(self.search.strain.segment.samples)))

    @cached_property
    def records(self) -> list[SignalRecord]:
        """One per signal. A signal that could be the waveform error of a louder one is not listed."""
        records, empty = [], join_supports([])
        for signal, (support, is_fitted) in zip(self.search.signals, self._tracks, strict=True):
            pairs = zip(self.search.signals, self._waveform_errors, strict=True)
            louder = join_supports(
                [error for other, error in pairs if other is not signal and (other.is_known or other.snr > signal.snr)]
            )
            is_separate = signal.is_protected or is_glitch(support.scale(is_fitted), louder, empty)
            records.append(SignalRecord.from_signal(signal, self.search.strain.gps, is_listed=is_separate))
        return records

    @cached_property
    def _tested_transients(self) -> list[tuple[GlitchModel, Array]]:
        """Each significant transient of the trigger's detector, and for each of its wavelets whether it passes."""
        models = [*self.search.glitches[:1], *self.search.frozen_glitches] if self.search.signals else []
        tested = []
        for transient in (model.isolate_wavelets(indices) for model in models for indices in group_transients(model)):
            points = supports.locate_wavelets(transient.moments, transient.net_snrs)
            if _is_significant(transient):
                tested.append((transient, _test_wavelets(points, self._waveform_error)))
        return tested

    @cached_property
    def _tracks(self) -> list[tuple[Support, Array]]:
        """Far from the merger, the amplitude that this trigger fits can be noise, so a known one is preferred."""
        return [
            supports.locate_signal(signal.waveform, replace(first, amplitude=signal.known_snr or first.amplitude))
            for signal in self.search.signals
            for first in signal.projections[:1]
        ]

    @cached_property
    def _waveform_errors(self) -> list[Support]:
        """For each signal. Where the fitted waveform has no power, all of the signal's is an error."""
        return [
            support.scale(np.where(is_fitted, self._estimate_error_fraction(signal), PROTECTION.max_error_fraction))
            for signal, (support, is_fitted) in zip(self.search.signals, self._tracks, strict=True)
        ]

    @cached_property
    def _waveform_error(self) -> Support:
        return join_supports(self._waveform_errors)

    def _estimate_error_fraction(self, signal: NetworkSignal) -> float:
        """Return the SNR² of the signal's possible waveform error, as a fraction of the signal's.

        It is measured in the best-fitting detector of those that see the signal about as well as the trigger's does.
        """
        first = signal.projections[0]
        reference_indices = [
            index
            for index, item in enumerate(signal.projections)
            if item is first
            or (
                coincidence.is_calibrated_ligo_pair(first.detector, item.detector)
                and 2 * item.measured_snr**2 > first.measured_snr**2
            )
        ]
        residual_fraction = min(self._measure_residual_fraction(signal, index) for index in reference_indices)
        # The floor allows for an error that the wavelets do not show. A second detector makes that less likely.
        floor = self.min_error_fraction / len(reference_indices) ** 2
        if isinstance(signal.waveform, BurstWaveform):  # its model omits every wavelet below the threshold
            floor = self.min_error_fraction * PROTECTION.residual_factor
        return min(floor + PROTECTION.residual_factor * residual_fraction, PROTECTION.max_error_fraction)

    def _measure_residual_fraction(self, signal: NetworkSignal, index: int) -> float:
        """Return the SNR² that the template leaves along its track in one detector, relative to the signal's.

        The loudest transient does not count, so that a single glitch cannot raise the error that it is tested against.
        """
        projection, glitch = signal.projections[index], self.search.glitches[index]
        error_bound = supports.locate_signal(signal.waveform, projection)[0].scale(PROTECTION.max_error_fraction)
        points = supports.locate_wavelets(glitch.moments, glitch.net_snrs)
        points = points.select(~_test_wavelets(points, error_bound))
        if len(points.times):
            points = points.select(
                np.abs(points.times - points.times[points.snrs_squared.argmax()]) > PROTECTION.window_s
            )
        snr_squared = points.snr_squared
        for other in self.search.signals:
            if other is not signal:
                other_support = supports.locate_signal(other.waveform, other.projections[index])[0]
                snr_squared += min(
                    other_support.compute_attributable_snr_squared(error_bound),
                    abs(other.projections[index].amplitude) ** 2,
                )
        return snr_squared / (abs(projection.amplitude) ** 2 + 1)


def _test_wavelets(points: Support, waveform_error: Support) -> Array:
    """Apply `is_glitch` to each wavelet, the loudest first."""
    passed = np.zeros(len(points.times), bool)
    for index in np.argsort(-points.snrs_squared):
        passed[index] = is_glitch(points.select(slice(index, index + 1)), waveform_error, points.select(passed))
    return passed


def _is_significant(transient: GlitchModel) -> bool:
    """Return whether a transient exceeds what noise gives at a trigger. Each octave has an equal false-alarm rate."""
    snrs_squared = np.abs(transient.amplitudes) ** 2
    moments = transient.moments[[snrs_squared.argmax()]]
    frequency_hz = float(np.exp(moments[0, LOG_FREQUENCY]))
    area = 2 * RESIDUAL.half_window_s * frequency_hz * np.log2(TEMPLATE.f_max_hz / F_MIN_HZ)
    threshold = compute_noise_snr_threshold(area, SEARCH.false_alarm_probability) ** 2 - 2 * compute_scattering_bonus(
        moments, transient.detector
    )
    return bool(frequency_hz > F_MIN_HZ and snrs_squared.sum() > threshold)


def _is_unconfirmed_burst(signal: NetworkSignal) -> bool:
    return isinstance(signal.waveform, BurstWaveform) and signal.second_snr < coincidence.get_confirmation_snr()
