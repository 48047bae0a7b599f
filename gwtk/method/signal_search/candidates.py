"""Starting points of the joint fit: matched-filter peaks, inspirals through a wavelet, and coincident transients."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gwtk.config.tuning import RESIDUAL
from gwtk.core import Array
from gwtk.method.signal_search import coincidence, initial_fit, track_search, wavelet_replacement
from gwtk.method.signal_search.bank import Peak, SubBank, Window
from gwtk.method.signal_search.glitch_fit import group_transients
from gwtk.method.signal_search.glitch_model import GlitchModel
from gwtk.method.signal_search.initial_fit import InitialFit
from gwtk.method.signal_search.signal_model import NetworkSignal
from gwtk.method.signal_search.tuning import COINCIDENCE, GLITCH, SEARCH, TEMPLATE
from gwtk.method.signal_search.wavelets import BANDWIDTH, DURATION, LOG_FREQUENCY, TIME


@dataclass(frozen=True)
class Candidate:
    signal: NetworkSignal
    glitches: tuple[GlitchModel, ...]
    """The initial glitch model of each detector."""
    improvement: float = 0.0
    """Decrease of the objective. A proposal has an optimistic estimate, which excludes the signal's penalty.

    `JointFit` subtracts that penalty when it ranks or fits a candidate.
    """

    def subtract_signal(self, baseline: Sequence[GlitchModel]) -> tuple[GlitchModel, ...]:
        """Return `glitches`, fitted to the targets of the `baseline` models minus `signal`."""
        return tuple(
            glitch.replace_target(previous.target - projection.spectrum)
            for glitch, previous, projection in zip(self.glitches, baseline, self.signal.projections, strict=True)
        )


def select_distinct[Fit: (InitialFit, Candidate)](fits: Iterable[Fit], max_count: int) -> list[Fit]:
    """Return the first `max_count` fits of which no two are equivalent."""
    selected: list[Fit] = []
    for fit in fits:
        if len(selected) < max_count and not any(fit.signal.is_equivalent(other.signal) for other in selected):
            selected.append(fit)
    return selected


def find_cbc_peaks(glitch: GlitchModel, bank: Sequence[SubBank], protected_windows: Sequence[Window]) -> Iterator[Peak]:
    """Yield the peaks that could be significant, and the loudest in each protected window."""
    detector, inspiral_data = glitch.detector, restore_inspiral_wavelets(glitch)
    window = detector.valid_interval[0], detector.valid_interval[1] - TEMPLATE.taper_s
    peaks: list[Peak] = []
    for sub_bank in bank:
        # The data contains too little of an inspiral that merges at its start.
        start = window[0] + sub_bank.is_long * TEMPLATE.bank_duration_s / 2
        for data in [inspiral_data] if sub_bank.is_long or not len(glitch) else [inspiral_data, glitch.residual]:
            peaks += sub_bank.find_peaks(data, (start, window[1]), protected_windows)
    peaks += [
        track_search.search_tracks(detector, inspiral_data, *seed) for seed in _seed_tracks(glitch, protected_windows)
    ]
    min_statistic = GLITCH.transient_penalty - SEARCH.candidate_margin
    for peak in peaks:
        is_protected = any(start <= peak.time <= end for start, end in protected_windows)
        if not (is_protected or peak.penalized_snr_squared > min_statistic):
            continue
        if peak.waveform.is_long and peak.snr**2 > GLITCH.transient_penalty:
            # The bank fixes the parameters only to its minimal match, as data of a low SNR would.
            band_hz = peak.waveform.compute_band()
            yield track_search.follow_track(peak._replace(snr=SEARCH.bank_snr), detector, inspiral_data, band_hz)
        else:
            yield peak.crop_to_data(detector)


def restore_inspiral_wavelets(glitch: GlitchModel) -> Array:
    """Return the residual plus the wavelets that could be consecutive segments of one inspiral."""
    snrs_squared = np.abs(glitch.amplitudes) ** 2
    max_snr_squared = max(SEARCH.inspiral_wavelet_snr**2, snrs_squared.sum() / GLITCH.batch_size)
    is_narrow = glitch.moments[:, DURATION] > SEARCH.merger_window_s / 2
    return glitch.compute_partial_residual(
        snrs_squared < np.where(is_narrow, max_snr_squared, SEARCH.inspiral_wavelet_snr**2)
    )


def propose_cbcs(
    glitch: GlitchModel, glitches: Sequence[GlitchModel], bank: Sequence[SubBank], protected_windows: Sequence[Window]
) -> Iterator[Candidate]:
    """Yield the CBCs found in the detector of `glitch`, in addition to its wavelets or replacing some of them."""
    for peak in find_cbc_peaks(glitch, bank, protected_windows):
        yield start_from_peak(peak, glitch, glitches)
    absorbed = wavelet_replacement.find_absorbed_cbcs(glitch, bank)
    promising = (fit for fit in absorbed if fit.penalized_improvement > SEARCH.candidate_margin)
    for fit in select_distinct(promising, SEARCH.max_candidate_count):
        yield project_to_network(fit, glitches)


def propose_bursts(glitch: GlitchModel, glitches: Sequence[GlitchModel]) -> Iterator[Candidate]:
    """Yield the transients of one detector whose waveform matches the data of another."""
    others = [other for other in glitches if other is not glitch]
    for indices in group_transients(glitch) if others else ():
        fit = initial_fit.convert_to_burst(glitch, indices)
        peak_snrs = (np.abs(compute_counterparts(fit, other) @ other.target.conj()).max() for other in others)
        if any(snr > coincidence.get_confirmation_snr() for snr in peak_snrs):
            yield project_to_network(fit, glitches)


def compute_counterparts(fit: InitialFit, other: GlitchModel) -> Array:
    """Return the waveform of `fit` in another detector, with SNR 1, with one row for each possible delay."""
    max_delay_s = coincidence.get_max_delay(fit.signal.detector, other.detector)
    return initial_fit.shift_waveform(other, fit.waveform, fit.signal.time, max_delay_s)[1]


def start_from_peak(peak: Peak, glitch: GlitchModel, glitches: Sequence[GlitchModel]) -> Candidate:
    fit = initial_fit.fit_amplitude_and_time(glitch, peak.waveform, peak.time, COINCIDENCE.timing_error_s / 2)
    return project_to_network(fit, glitches)


def project_to_network(fit: InitialFit, glitches: Sequence[GlitchModel]) -> Candidate:
    """Fit a waveform that one detector has found at its best time in each of the others."""
    detector, fits, improvement = fit.signal.detector, [], fit.improvement
    trials_penalty = 2 * np.log(COINCIDENCE.trial_count) + 2
    for glitch in glitches:
        if glitch.detector is detector:
            fits.append(fit)
        else:
            max_delay_s = coincidence.get_max_delay(detector, glitch.detector)
            fits.append(initial_fit.fit_amplitude_and_time(glitch, fit.waveform, fit.signal.time, max_delay_s))
            improvement += max(fits[-1].improvement - trials_penalty, -trials_penalty / 2)
    signal = NetworkSignal(fit.waveform, tuple(item.signal for item in fits))
    return Candidate(signal, tuple(item.glitch.select_wavelets(item.kept_indices) for item in fits), improvement)


def restrict_to_detector(fit: InitialFit, glitches: Sequence[GlitchModel]) -> Candidate:
    """Return a signal that has zero amplitude in every detector except that of `fit`."""
    amplitudes = [fit.signal.amplitude * (glitch is fit.glitch) for glitch in glitches]
    projections = tuple(
        replace(fit.signal, detector=glitch.detector, amplitude=amplitude, measured_snr=abs(amplitude))
        for glitch, amplitude in zip(glitches, amplitudes, strict=True)
    )
    kept = tuple(glitch.select_wavelets(fit.kept_indices) if glitch is fit.glitch else glitch for glitch in glitches)
    return Candidate(NetworkSignal(fit.waveform, projections), kept)


def _seed_tracks(glitch: GlitchModel, protected_windows: Sequence[Window]) -> Iterator[tuple[float, Window]]:
    """Yield the frequency and the time window of a loud narrow wavelet near the trigger, and each protected time."""
    moments = glitch.moments
    frequencies = np.exp(moments[:, LOG_FREQUENCY])
    is_seed = (moments[:, BANDWIDTH] < 2 * GLITCH.narrow_bandwidth) & (frequencies < TEMPLATE.f_max_hz)
    if is_seed.any():
        seed = int((is_seed * np.abs(glitch.amplitudes) / (RESIDUAL.association_s + np.abs(moments[:, TIME]))).argmax())
        time, margin_s = moments[seed, TIME], RESIDUAL.association_s + 2 * moments[seed, DURATION]
        yield float(frequencies[seed]), (time - margin_s, time + margin_s)
    for window in protected_windows:
        yield 0, window
