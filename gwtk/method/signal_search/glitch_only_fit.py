"""The model that the joint fit starts from: every transient in every detector as a glitch.

A loud whistle or a train of arches needs more wavelets than can be refitted for every candidate. Wavelets that cannot
be part of a signal are then frozen: they are subtracted from the target, and no later fit moves them.
"""

from collections.abc import Sequence

import numpy as np

from gwtk.core import Array
from gwtk.method.signal_search.bank import SubBank
from gwtk.method.signal_search.candidates import find_cbc_peaks
from gwtk.method.signal_search.glitch_fit import add_wavelets, propose_wavelets
from gwtk.method.signal_search.glitch_model import GlitchModel
from gwtk.method.signal_search.tuning import GLITCH, SEARCH
from gwtk.method.signal_search.wavelets import BANDWIDTH, DURATION, WaveletDictionary, compute_squared_distances


def complete_glitch_model(
    model: GlitchModel, dictionary: WaveletDictionary, bank: Sequence[SubBank], others: Sequence[GlitchModel]
) -> tuple[GlitchModel, list[GlitchModel]]:
    """Continue a fit that reached the wavelet limit. Return the movable wavelets, and the groups of frozen ones."""
    frozen, max_count = list[GlitchModel](), GLITCH.max_wavelet_count
    if len(model) < max_count:
        return model, frozen
    # The loudest peak can be a glitch, so the loudest long inspirals are considered too.
    peaks = sorted(find_cbc_peaks(model, bank, []), key=lambda peak: peak.snr)
    peaks = [*peaks[-1:], *[peak for peak in peaks if peak.waveform.is_long][-2:]]
    templates = [model.detector.whiten_waveform(peak.waveform.strain, peak.time) for peak in peaks]
    while len(model) >= max_count and len(frozen) < GLITCH.max_wavelet_count // 2:
        is_movable = _find_signal_like_wavelets(model, templates, others)
        if not is_movable.all():
            frozen.append(model.isolate_wavelets(~is_movable))
        elif max_count == 2 * GLITCH.max_wavelet_count:
            break
        max_count = int(np.clip(is_movable.sum() / GLITCH.max_wavelet_count + 0.5, 1, 2) * GLITCH.max_wavelet_count)
        model = add_wavelets(model.isolate_wavelets(is_movable), dictionary, max_count)
    if len(model) >= max_count:  # a later fit must not lower the objective by continuing where this one stopped
        dictionary.min_improvement = propose_wavelets(model, dictionary)[1].max(initial=0)
    return model, frozen


def _find_signal_like_wavelets(model: GlitchModel, templates: Sequence[Array], others: Sequence[GlitchModel]) -> Array:
    """Return for each wavelet whether it resembles a merger, lies on a template, or is coincident with another."""
    is_signal_like: Array = model.moments[:, BANDWIDTH] > GLITCH.narrow_bandwidth
    is_signal_like &= np.abs(model.amplitudes) < 2 * SEARCH.inspiral_wavelet_snr
    for template in templates:
        is_signal_like[model.find_overlapping(template[None])] = True
    for other in others:
        moments = other.moments.copy()
        moments[:, DURATION] += SEARCH.merger_window_s / 2
        is_signal_like |= (compute_squared_distances(model.moments, moments) < GLITCH.support_sigmas**2).any(axis=1)
    return is_signal_like
