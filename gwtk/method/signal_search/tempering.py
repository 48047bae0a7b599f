"""Whether a transient has the shape of a CBC, in data that is scaled down so that the wavelets fit only that shape.

At a high SNR, the error of any waveform model needs several wavelets, so a signal has about the same penalty as a
glitch. In a brief rise of the noise level, dozens of wavelets fit the noise, and absorb a signal with it. The
comparison is therefore repeated with that error, or that noise, scaled to below the level of stationary noise. This is
a tempered likelihood: one template against the few wavelets that are then significant.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gwtk.method.signal_search.bank import SubBank
from gwtk.method.signal_search.candidates import Candidate, project_to_network, start_from_peak
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.glitch_fit import add_wavelets, group_transients
from gwtk.method.signal_search.glitch_model import GlitchModel, is_at_trigger
from gwtk.method.signal_search.initial_fit import InitialFit
from gwtk.method.signal_search.signal_fit import fit_signal
from gwtk.method.signal_search.signal_model import DetectorSignal, NetworkSignal
from gwtk.method.signal_search.tuning import SEARCH, TEMPLATE
from gwtk.method.signal_search.wavelets import TIME, WaveletDictionary


def propose_whole_transient_cbc(
    glitches: Sequence[GlitchModel], bank: Sequence[SubBank], dictionary: WaveletDictionary
) -> Candidate | None:
    """Return a CBC in place of the whole transient at the trigger, in the first of `glitches`.

    Its improvement is that over the glitch model in the scaled data, without the signal's penalty.
    """
    glitch, detector = glitches[0], glitches[0].detector
    snrs, is_near = np.abs(glitch.amplitudes), is_at_trigger(glitch.parameters[:, TIME], detector)
    max_snr = max((snrs[indices].max() for indices in group_transients(glitch) if is_near[indices].any()), default=0)
    data = glitch.compute_partial_residual(snrs <= max_snr)
    snr, variance = float(np.linalg.norm(data - glitch.residual)), glitch.measure_noise_variance(0)
    scales = [SEARCH.comparison_snr / snr] if snr > SEARCH.comparison_snr else []
    scales += [variance**-0.5] if variance > 1 else []
    fits = (_fit_template(replace(detector, spectrum=data * np.float32(scale)), bank, dictionary) for scale in scales)
    if (scaled := max(filter(None, fits), key=lambda fit: fit.improvement, default=None)) is None:
        return None
    assert isinstance(scaled.waveform, CbcWaveform)
    signal = DetectorSignal.match(detector, scaled.waveform, scaled.projections[0].time, data)
    candidate = project_to_network(
        InitialFit(scaled.waveform, signal, glitch, np.flatnonzero(snrs > max_snr), 0), glitches
    )
    # In the other detectors too, the wavelets that are weaker than the signal may be parts of it.
    others = [
        model.select_wavelets(np.abs(model.amplitudes) > abs(np.vdot(item.unit_spectrum, baseline.target)))
        for model, baseline, item in zip(candidate.glitches, glitches, candidate.signal.projections, strict=True)
    ]
    flexible = replace(candidate.signal, waveform=scaled.waveform.enable_deviation(detector.gain))
    return Candidate(flexible, (candidate.glitches[0], *others[1:]), scaled.improvement)


def propose_flexible_cbcs(
    whole: Candidate, merger_time: float, baseline: Sequence[GlitchModel], bank: Sequence[SubBank]
) -> Iterator[Candidate]:
    """Yield CBCs with deviations that merge near `merger_time`, in place of the wavelets that `whole` replaces.

    Precession can move most of the power to before the merger, where the best single template then ends too early.
    """
    glitches = [model.replace_target(item.target) for model, item in zip(whole.glitches, baseline, strict=True)]
    detector, window = glitches[0].detector, merger_time + SEARCH.merger_window_s * np.array([-0.5, 0.5])
    for sub_bank in (sub_bank for sub_bank in bank if not sub_bank.is_long):
        peak = sub_bank.find_local_peak(glitches[0].residual, (window[0], window[1])).crop_to_data(detector)
        waveform = peak.waveform.enable_deviation(detector.gain)
        candidate = start_from_peak(peak._replace(waveform=waveform), glitches[0], glitches)
        # Wavelets that were added earlier would keep the fit at its initial point.
        for _ in range(SEARCH.max_iterations // 2):
            candidate = replace(candidate, signal=fit_signal(candidate.signal, candidate.subtract_signal(baseline)))
        yield candidate


def compute_deviation_bonus(signal: NetworkSignal) -> float:
    """Return the bonus of a CBC with deviations, when it is compared with wavelets as a whole transient.

    The deviations' Occam penalty grows with the SNR and a wavelet's does not, so that growth is removed. The search's
    margin is added, so that a transient is preserved if the comparison is marginal.
    """
    if not (isinstance(waveform := signal.waveform, CbcWaveform) and waveform.deviation):
        return 0.0
    parameter_count = 2 * len(waveform.deviation.coefficients)
    excess_penalty = 2 * parameter_count * float(np.log(max(signal.snr / SEARCH.comparison_snr, 1)))
    return excess_penalty + SEARCH.candidate_margin


def _fit_template(
    detector: DetectorData, bank: Sequence[SubBank], dictionary: WaveletDictionary
) -> NetworkSignal | None:
    """Return the best short CBC with its improvement over the wavelets, if it is significant and explains more."""
    empty = GlitchModel.create_empty(detector)
    glitch_improvement = empty.objective - add_wavelets(empty, dictionary).objective
    window = -SEARCH.light_duration_s, detector.valid_interval[1] - TEMPLATE.taper_s
    peaks = (
        peak for sub_bank in bank if not sub_bank.is_long for peak in sub_bank.find_peaks(empty.target, window, [])
    )
    peak = max(peaks, key=lambda peak: peak.penalized_snr_squared, default=None)
    if peak is None or peak.penalized_snr_squared < glitch_improvement:
        return None
    start = start_from_peak(peak.crop_to_data(detector), empty, [empty])
    signal = fit_signal(start.signal, start.subtract_signal([empty]))
    signal = replace(signal, projections=(replace(signal.projections[0], noise_variance=1),))  # it is scaled already
    return replace(signal, improvement=signal.snr**2 - glitch_improvement) if signal.is_significant else None
