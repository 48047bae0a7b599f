"""Linear fits of a fixed waveform in one detector: its time, its amplitude, and the wavelets that it replaces."""

from dataclasses import dataclass

import numpy as np

from gwtk.core import Array
from gwtk.method.signal_search.burst import BurstWaveform
from gwtk.method.signal_search.detector_data import compute_inner_products
from gwtk.method.signal_search.glitch_fit import eliminate_backward
from gwtk.method.signal_search.glitch_model import GlitchModel
from gwtk.method.signal_search.signal_model import DetectorSignal, Waveform
from gwtk.method.signal_search.tuning import GLITCH, PRIOR, SEARCH, TEMPLATE


@dataclass(frozen=True)
class InitialFit:
    waveform: Waveform
    signal: DetectorSignal
    glitch: GlitchModel
    """The model before the signal is added."""
    kept_indices: Array
    """Indices of the wavelets of `glitch` that the signal does not replace."""
    improvement: float
    """Optimistic estimate of the decrease of the objective, without the signal's penalty."""

    @property
    def penalized_improvement(self) -> float:
        return self.improvement - self.waveform.prior_penalty


def estimate_refinement_improvement(signal: DetectorSignal) -> float:
    """Return an optimistic estimate of the SNR² that the nonlinear fit adds. It is zero for a match to noise."""
    excess_snr_squared = abs(signal.amplitude) ** 2 - (GLITCH.transient_penalty - GLITCH.trigger_bonus)
    return SEARCH.unrecovered_fraction * min(max(excess_snr_squared, 0), 2 * SEARCH.inspiral_wavelet_snr**2)


def convert_to_burst(glitch: GlitchModel, indices: Array) -> InitialFit:
    transient = glitch.isolate_wavelets(indices)
    waveform, time = BurstWaveform.from_glitch_model(transient)
    signal = DetectorSignal.match(glitch.detector, waveform, time, transient.target)
    return InitialFit(waveform, signal, glitch, np.delete(np.arange(len(glitch)), indices), waveform.prior_penalty)


def fit_amplitude_and_time(glitch: GlitchModel, waveform: Waveform, time: float, max_shift_s: float) -> InitialFit:
    """Fit the waveform within `max_shift_s` of `time`, with the wavelets that still exceed their penalties."""
    times, spectra = shift_waveform(glitch, waveform, time, max_shift_s)
    overlaps = np.vecdot(spectra, glitch.target)
    couplings = compute_inner_products(glitch.basis, spectra).T.astype(complex)
    norm = 1 + PRIOR.amplitude_sigma**-2
    best, indices = _select_forward(glitch, overlaps, couplings, norm)
    column = couplings[best, indices]
    gram = np.block([[glitch.gram[np.ix_(indices, indices)], column[:, None]], [column.conj(), norm]])
    kept, objective, amplitudes = eliminate_backward(
        gram, np.append(glitch.data_products[indices], overlaps[best]), glitch.pair_penalties[np.ix_(indices, indices)]
    )
    signal = DetectorSignal(glitch.detector, float(times[best]), spectra[best].copy(), complex(amplitudes[-1]))
    previous_objective = glitch.penalties.sum() - np.vdot(glitch.data_products, glitch.amplitudes).real
    improvement = previous_objective - objective + estimate_refinement_improvement(signal)
    return InitialFit(waveform, signal, glitch, indices[kept], improvement)


def shift_waveform(glitch: GlitchModel, waveform: Waveform, time: float, max_shift_s: float) -> tuple[Array, Array]:
    """Return the times within `max_shift_s` of `time`, at twice the band's rate, and the whitened waveform at each."""
    shifts = np.linspace(-max_shift_s, max_shift_s, 2 * round(max_shift_s * 2 * TEMPLATE.f_max_hz) + 1)
    unit_spectrum = glitch.detector.whiten_waveform(waveform.strain, time)
    return time + shifts, glitch.detector.compute_delay_factors(shifts) * unit_spectrum


def _select_forward(glitch: GlitchModel, overlaps: Array, couplings: Array, norm: float) -> tuple[int, Array]:
    """Run forward selection of the wavelets after each shifted waveform. Return the best shift and its wavelets.

    `overlaps` has each waveform's inner product with the data, and `couplings` with each wavelet. Because the waveform
    is selected first, the wavelets that only approximated it are not selected.
    """
    shifts = np.arange(len(overlaps))
    gram = glitch.gram - couplings[:, :, None] * couplings[:, None].conj() / norm
    remaining = glitch.data_products - couplings * overlaps[:, None] / norm
    totals, order = [np.abs(overlaps) ** 2 / norm], []
    is_available = np.ones(remaining.shape, bool)
    for _ in range(len(glitch)):
        norms = np.maximum(gram.diagonal(axis1=1, axis2=2).real, 1e-6)
        improvements = np.where(is_available, np.abs(remaining) ** 2 / norms - glitch.penalties, -np.inf)
        best = improvements.argmax(axis=1)
        column = gram[shifts, :, best] / norms[shifts, best, None]
        remaining = remaining - column * remaining[shifts, best, None]
        gram = gram - column[:, :, None] * gram[shifts, best][:, None]
        is_available[shifts, best] = False
        totals.append(totals[-1] + improvements[shifts, best])
        order.append(best)
    count, shift = np.unravel_index(np.argmax(totals), (len(totals), len(shifts)))
    return int(shift), np.array([best[shift] for best in order[:count]], int)
