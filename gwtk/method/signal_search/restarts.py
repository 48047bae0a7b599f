"""Further starting points near a fitted signal. A fit can converge one cycle off, or with wavelets adapted to it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from gwtk.method.signal_search import coincidence, track_search, wavelet_replacement
from gwtk.method.signal_search.bank import Peak, SubBank
from gwtk.method.signal_search.burst import BurstWaveform
from gwtk.method.signal_search.candidates import (
    Candidate,
    project_to_network,
    restore_inspiral_wavelets,
    select_distinct,
)
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.glitch_fit import (
    adapt_wavelets,
    add_wavelets,
    group_transients,
    refit_wavelets,
    swap_wavelets,
)
from gwtk.method.signal_search.glitch_model import GlitchModel
from gwtk.method.signal_search.signal_model import DetectorSignal, NetworkSignal, Waveform
from gwtk.method.signal_search.tuning import COINCIDENCE, SEARCH
from gwtk.method.signal_search.wavelets import TIME, WaveletDictionary


@dataclass(frozen=True)
class SearchContext:
    """One entry per detector in each field."""

    baseline: Sequence[GlitchModel]
    """The glitch models without the signal."""
    banks: Sequence[Sequence[SubBank]]
    dictionaries: Sequence[WaveletDictionary]


def restart_from_prediction(fit: Candidate, context: SearchContext) -> Iterator[Candidate]:
    """Under a glitch, start from the amplitude that an aligned detector predicts, at each delay of a grid.

    The wavelets are selected anew for each delay, because those of another delay have absorbed a part of the signal.
    """
    for index, reference in _find_references(fit):
        baseline, dictionary = context.baseline[index], context.dictionaries[index]
        models, starts = (_remove_nearby(baseline, reference.time), baseline), []
        for signal in _predict_counterparts(baseline.detector, fit.signal.waveform, reference):
            target = baseline.target - signal.spectrum
            glitches = (
                adapt_wavelets(model.replace_target(target), dictionary, signal.unit_spectrum) for model in models
            )
            starts.append((signal, min(glitches, key=lambda glitch: glitch.objective)))
        for signal, glitch in sorted(starts, key=lambda start: start[1].objective)[: 2 * SEARCH.restart_count]:
            yield _replace_projection(fit, index, signal, swap_wavelets(glitch, dictionary, signal.unit_spectrum))


def restart_from_bank(fit: Candidate, context: SearchContext) -> Iterator[Candidate]:
    """Search the bank again, with the signal and groups of the wavelets around it restored to the residual."""
    if isinstance(fit.signal.waveform, CbcWaveform) and not fit.signal.waveform.reference_hz:
        loudest = fit.signal.loudest
        index = fit.signal.projections.index(loudest)
        fits = wavelet_replacement.find_alternative_cbcs(fit.glitches[index], context.banks[index], loudest)
        others = (other for other in fits if other.improvement > 0 and not other.signal.is_equivalent(loudest))
        for other in select_distinct(others, SEARCH.restart_count):
            yield project_to_network(other, context.baseline)


def restart_between_templates(fit: Candidate, _context: SearchContext) -> Iterator[Candidate]:
    """Sample the parameters around a CBC, with the weak wavelets restored, as they may be its mismatch."""
    if isinstance(waveform := fit.signal.waveform, CbcWaveform):
        loudest = fit.signal.loudest
        data = restore_inspiral_wavelets(fit.glitches[fit.signal.projections.index(loudest)]) + loudest.spectrum
        start = Peak(waveform, loudest.time, SEARCH.bank_snr)
        peak = track_search.follow_track(start, loudest.detector, data, (0, np.inf))
        signal = _replace_waveform(fit.signal, peak.waveform, peak.time)
        if not signal.is_equivalent(fit.signal):
            loud = (
                glitch.select_wavelets(np.abs(glitch.amplitudes) > SEARCH.inspiral_wavelet_snr)
                for glitch in fit.glitches
            )
            yield Candidate(signal, tuple(loud))


def restart_with_new_wavelets(fit: Candidate, context: SearchContext) -> Iterator[Candidate]:
    """Select the wavelets near the signal again, as they were first selected with the signal in the data."""
    distant = [
        _remove_nearby(glitch, item.time) for glitch, item in zip(fit.glitches, fit.signal.projections, strict=True)
    ]
    if sum(map(len, distant)) < sum(map(len, fit.glitches)):
        yield Candidate(fit.signal, tuple(map(add_wavelets, distant, context.dictionaries, strict=True)))


def restart_from_coherent_sum(fit: Candidate, _context: SearchContext) -> Iterator[Candidate]:
    """Fit a burst's wavelets to the coherent sum of all detectors, in which weaker ones are significant."""
    if not isinstance(fit.signal.waveform, BurstWaveform):
        return
    loudest, total = fit.signal.loudest, np.zeros_like(fit.glitches[0].target)
    for projection, glitch in zip(fit.signal.projections, fit.glitches, strict=True):
        aligned = loudest.detector.compute_delay_factors(loudest.time - projection.time)
        aligned *= glitch.residual + projection.spectrum
        total += np.complex64(np.conj(projection.amplitude) / fit.signal.snr) * aligned
    model = GlitchModel.create_empty(replace(loudest.detector, spectrum=total))
    model = model.append_wavelets(fit.signal.waveform.shift_parameters(loudest.time))
    model = refit_wavelets(model, WaveletDictionary(loudest.detector))
    for indices in group_transients(model)[:1]:  # later transients are noise, or the residuals of glitches
        waveform, time = BurstWaveform.from_glitch_model(model.isolate_wavelets(indices))
        yield Candidate(_replace_waveform(fit.signal, waveform, time), fit.glitches)


def restart_with_deviations(fit: Candidate, _context: SearchContext) -> Iterator[Candidate]:
    """Let a CBC deviate from its template, in place of the wavelets that could be the template's error.

    Under a louder glitch, the deviations would fit the error of the glitch model instead.
    """
    loudest = fit.signal.loudest
    glitch = fit.glitches[fit.signal.projections.index(loudest)]
    is_dominant = (
        np.abs(glitch.amplitudes[glitch.find_overlapping(loudest.unit_spectrum[None])]) < abs(loudest.amplitude)
    ).all()
    if isinstance(waveform := fit.signal.waveform, CbcWaveform) and fit.signal.is_significant and is_dominant:
        signal = replace(fit.signal, waveform=waveform.enable_deviation(loudest.detector.gain))
        loud = (
            glitch.select_wavelets(np.abs(glitch.amplitudes) > abs(item.amplitude) / 2)
            for glitch, item in zip(fit.glitches, signal.projections, strict=True)
        )
        yield Candidate(signal, tuple(loud))


Strategy = Callable[[Candidate, SearchContext], Iterator[Candidate]]
STRATEGIES: list[Strategy] = [
    restart_from_prediction,
    restart_from_coherent_sum,
    restart_between_templates,
    restart_with_new_wavelets,
    restart_from_bank,  # late, so that other templates compete with the best wavelets that were found
    restart_with_deviations,
]


def _find_references(fit: Candidate) -> Iterator[tuple[int, DetectorSignal]]:
    """Yield the index of each detector whose glitch could imitate the signal, and an aligned one that confirms it."""
    for (index, projection), (_, reference) in permutations(enumerate(fit.signal.projections), 2):
        if (
            projection.orthogonal_fraction < SEARCH.equivalent_overlap
            and reference.measured_snr > coincidence.get_confirmation_snr()
            and coincidence.is_calibrated_ligo_pair(reference.detector, projection.detector)
        ):
            yield index, reference


def _predict_counterparts(
    detector: DetectorData, waveform: Waveform, reference: DetectorSignal
) -> Iterator[DetectorSignal]:
    """Yield the waveform with the amplitude that an aligned detector predicts, at each delay of a grid."""
    amplitude = -reference.amplitude * coincidence.compute_relative_sensitivity(
        reference.detector, detector, waveform.strain
    )
    step_count = int(coincidence.get_light_travel_time(reference.detector, detector) / COINCIDENCE.timing_error_s)
    for time in reference.time + COINCIDENCE.timing_error_s * np.arange(-step_count, step_count + 1):
        yield DetectorSignal(detector, time, detector.whiten_waveform(waveform.strain, time), amplitude)


def _remove_nearby(glitch: GlitchModel, time: float) -> GlitchModel:
    return glitch.select_wavelets(np.abs(glitch.parameters[:, TIME] - time) > SEARCH.heavy_duration_s)


def _replace_projection(fit: Candidate, index: int, signal: DetectorSignal, glitch: GlitchModel) -> Candidate:
    projections, glitches = list(fit.signal.projections), list(fit.glitches)
    projections[index], glitches[index] = signal, glitch
    return Candidate(replace(fit.signal, projections=tuple(projections)), tuple(glitches))


def _replace_waveform(signal: NetworkSignal, waveform: Waveform, loudest_time: float) -> NetworkSignal:
    """Match another waveform to the signal in each detector, with the same delays."""
    shift = loudest_time - signal.loudest.time
    matches = (
        DetectorSignal.match(item.detector, waveform, item.time + shift, item.spectrum) for item in signal.projections
    )
    return NetworkSignal(waveform, tuple(matches))
