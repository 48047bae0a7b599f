"""Finds a CBC that the glitch model has absorbed, by restoring groups of wavelets to the residual and searching it."""

from collections.abc import Iterator, Sequence

import numpy as np

from gwtk.core import Array
from gwtk.method.signal_search.bank import Peak, SubBank, Window
from gwtk.method.signal_search.detector_data import compute_snr_squared
from gwtk.method.signal_search.glitch_fit import eliminate_backward
from gwtk.method.signal_search.glitch_model import GlitchModel
from gwtk.method.signal_search.initial_fit import InitialFit, estimate_refinement_improvement
from gwtk.method.signal_search.signal_model import DetectorSignal
from gwtk.method.signal_search.tuning import GLITCH, SEARCH
from gwtk.method.signal_search.wavelets import BANDWIDTH, DURATION, TIME


def find_absorbed_cbcs(glitch: GlitchModel, bank: Sequence[SubBank]) -> list[InitialFit]:
    """Return the best templates in place of each group of wavelets, the best first."""
    fits: list[InitialFit] = []
    start, end = glitch.detector.valid_interval
    for group in _group_by_last_wavelet(glitch):
        time = glitch.parameters[group[0], TIME]
        window = max(time - SEARCH.merger_window_s, start), min(time + 2 * SEARCH.merger_window_s, end)
        if window[0] < window[1]:
            fits += _search_group(glitch, group, bank, window)
    return sorted(fits, key=lambda fit: -fit.penalized_improvement)


def find_alternative_cbcs(glitch: GlitchModel, bank: Sequence[SubBank], signal: DetectorSignal) -> list[InitialFit]:
    """Return the best templates in place of `signal` and of groups of the wavelets around it, the best first."""
    window = signal.time - SEARCH.merger_window_s / 2, signal.time + SEARCH.merger_window_s / 2
    nearby = _find_preceding(glitch, signal.time)
    nearby = nearby[np.argsort(-np.abs(glitch.amplitudes[nearby]))]
    overlapping = glitch.find_overlapping(signal.unit_spectrum[None])[: SEARCH.max_candidate_count]
    loud_counts = (0, *(1 << power for power in range(len(nearby).bit_length())))
    groups = [nearby[:0], *overlapping[:, None], *(nearby[count:] for count in loud_counts if count < len(nearby) - 1)]
    fits = [fit for group in groups for fit in _search_group(glitch, group, bank, window, signal.spectrum)]
    return sorted(fits, key=lambda fit: -fit.penalized_improvement)


def _search_group(
    glitch: GlitchModel, group: Array, bank: Sequence[SubBank], window: Window, signal_spectrum: Array | int = 0
) -> Iterator[InitialFit]:
    data = glitch.compute_partial_residual(group) + signal_spectrum
    for peak in (sub_bank.find_local_peak(data, window) for sub_bank in bank if not sub_bank.is_long):
        if peak.penalized_snr_squared > GLITCH.transient_penalty - GLITCH.trigger_bonus:
            yield _replace_group(glitch, group, peak.crop_to_data(glitch.detector), data, signal_spectrum)


def _find_preceding(glitch: GlitchModel, merger_time: float) -> Array:
    """Return the indices of the wavelets that could be part of a short CBC with this merger time."""
    delays = merger_time - glitch.parameters[:, TIME]
    return np.flatnonzero((delays > -SEARCH.heavy_duration_s) & (delays < SEARCH.light_duration_s))


def _group_by_last_wavelet(glitch: GlitchModel) -> Iterator[Array]:
    """Yield each short wavelet, the broadest first: alone, with its nearest neighbor, and with the weaker ones."""
    snrs, times, seen = np.abs(glitch.amplitudes), glitch.parameters[:, TIME], set()
    short = np.flatnonzero(glitch.moments[:, DURATION] < SEARCH.merger_window_s)
    for last in short[np.argsort(-glitch.moments[short, BANDWIDTH])][: SEARCH.max_candidate_count]:
        others = np.setdiff1d(_find_preceding(glitch, times[last]), last)
        others = others[np.argsort(glitch.pair_penalties[last, others])]
        nearby = others[times[last] - times[others] < SEARCH.heavy_duration_s]
        weaker = nearby[snrs[nearby] < snrs[last]]
        for group in (others[:0], nearby[:1], weaker[:2], weaker, others[snrs[others] < 2 * snrs[last]]):
            if (key := frozenset([last, *group])) not in seen:
                seen.add(key)
                yield np.append(last, group)


def _replace_group(
    glitch: GlitchModel, group: Array, peak: Peak, data: Array, signal_spectrum: Array | int
) -> InitialFit:
    """Fit `peak` to `data`, which is the residual plus the wavelets `group` and `signal_spectrum` that it replaces."""
    signal = DetectorSignal.match(glitch.detector, peak.waveform, peak.time, data)
    refitted = glitch.replace_target(glitch.target + signal_spectrum - signal.spectrum)
    kept, objective, _ = eliminate_backward(refitted.gram, refitted.data_products, glitch.pair_penalties)
    improvement = glitch.objective - objective - compute_snr_squared(refitted.target)
    # A wavelet that the waveform mostly explains is removed in any case, or it would keep the fit at its initial point.
    amplitudes = glitch.amplitudes[group]
    unexplained = amplitudes - signal.amplitude * np.vecdot(glitch.basis[group], signal.unit_spectrum)
    kept = np.setdiff1d(kept, group[np.abs(unexplained) ** 2 < np.abs(amplitudes) ** 2 / 2])
    return InitialFit(peak.waveform, signal, glitch, kept, improvement + estimate_refinement_improvement(signal))
