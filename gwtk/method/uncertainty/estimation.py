"""Estimates the uncertainty of a subtraction from the glitch estimate and its residual, for any reconstructor."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage, special

from gwtk.config.tuning import DETECTION, LOCALIZATION, PSD, RESIDUAL, UNCERTAINTY
from gwtk.core import Array, Segment
from gwtk.core.protocols import get_capability
from gwtk.dsp import matched_filter
from gwtk.dsp.constant_q_frame import ConstantQFrame
from gwtk.dsp.whitening import HIGHPASS_HZ
from gwtk.method.signal_search.coincidence import get_confirmation_snr
from gwtk.method.signal_search.signal_model import NetworkSignal
from gwtk.method.subtraction.outcome import compute_ambiguous_samples, find_preserved_signals
from gwtk.method.subtraction.state import SubtractionProblem, SubtractionState
from gwtk.method.uncertainty.model import GlitchUncertainty, get_segment_frame

_MIN_STEP, _MAX_STEP = UNCERTAINTY.min_log_frequency_step, LOCALIZATION.max_log_half_bandwidth / 2
_STEPS = (_MIN_STEP * 2 ** np.arange(np.log2(_MAX_STEP / _MIN_STEP)))[::-1].tolist()
"""Band spacings of the candidate frames, in ln Hz. They halve from a blip's bandwidth to a whistle's."""
_MAX_ABSORBED_FRACTION = 1 - UNCERTAINTY.negligible_power
"""Limit on the fraction of the noise that a fit absorbs in one direction. It keeps the prior variance finite."""


def estimate_uncertainty(problem: SubtractionProblem, state: SubtractionState) -> GlitchUncertainty | None:
    """Return the error model. It is None if nothing was subtracted and no possible glitch remains on a signal."""
    strain, segment, is_subtracted = problem.strain, problem.strain.segment, state.glitch_strain is not None
    signals, ambiguous_samples = find_preserved_signals(problem, state), compute_ambiguous_samples(problem, state)
    has_remaining_glitch = np.linalg.norm(ambiguous_samples) > 1 or (signals and state.residual_test.has_excess)
    if not is_subtracted and not has_remaining_glitch:
        return None
    glitch, residual, ambiguous = map(_to_spectrum, (state.glitch.samples, state.residual.samples, ambiguous_samples))
    frames = {step: get_segment_frame(len(segment.samples), segment.sample_rate, step) for step in _STEPS}
    step = min(frames, key=lambda key: _compute_l1_norm(frames[key], glitch if is_subtracted else residual + ambiguous))
    frame = frames[step]
    glitch_power, residual_power = (_compute_power(frame, spectrum) for spectrum in (glitch, residual))

    if is_subtracted and (compute_errors := get_capability(problem.plugins.reconstructor, "errors")):
        errors = np.atleast_2d(compute_errors(problem.search.subtract_signals(segment), state.glitch.samples))
        posterior = (
            sum(np.abs(frame.compute_coefficients(_to_spectrum(row))) ** 2 for row in errors) / frame.noise_power
        )
        prior = posterior / (1 - np.minimum(posterior, _MAX_ABSORBED_FRACTION))
    else:
        prior, posterior = _estimate_variances(glitch_power, residual_power, frame, step, state.parametric_count)
    if has_remaining_glitch:
        (start, end), times = state.tested_interval, segment.start + frame.times
        is_loud = (times > start) & (times < end) & (residual_power > PSD.outlier_power)
        remaining = residual_power * ndimage.binary_dilation(is_loud, iterations=UNCERTAINTY.residual_dilation_count)
        remaining = np.maximum(remaining, _compute_power(frame, ambiguous))
        prior, posterior = prior + remaining, posterior + remaining

    atoms = np.flatnonzero(posterior > UNCERTAINTY.negligible_power)
    nyquist_hz, noise_asd = segment.sample_rate / 2, strain.noise_asd
    frequencies = np.geomspace(HIGHPASS_HZ[0], nyquist_hz, round(np.log(nyquist_hz / HIGHPASS_HZ[0]) / _MIN_STEP))
    asd = np.interp(frequencies, noise_asd.frequencies, noise_asd.floor) * np.sqrt(2 / segment.sample_rate)
    absorbed = (prior / (1 + prior))[atoms]
    return GlitchUncertainty(
        log_frequency_step=step,
        sample_count=len(segment.samples),
        sample_rate=segment.sample_rate,
        start_gps=strain.gps + segment.start,
        offset=strain.offset,
        atom_indices=atoms.astype(np.int32),
        prior_variance=prior[atoms].astype(np.float32),
        posterior_variance=posterior[atoms].astype(np.float32),
        signal_modes=_compute_signal_modes(signals if is_subtracted else (), segment, frame, atoms, absorbed),
        asd_table=np.array([frequencies, asd]),
    )


def _to_spectrum(whitened: Array) -> Array:
    """Return the frequency series, in which unit-variance noise has unit power in each bin."""
    return np.asarray(fft.rfft(whitened.astype(np.float32), norm="ortho"))


def _compute_power(frame: ConstantQFrame, spectrum: Array) -> Array:
    """Return the power of each coefficient, in units of the noise's mean."""
    return np.asarray(np.abs(frame.compute_coefficients(spectrum)) ** 2 / frame.noise_power)


def _compute_l1_norm(frame: ConstantQFrame, spectrum: Array) -> float:
    """Return the weighted L1 norm of the coefficients. It is lowest in the frame in which the waveform is sparsest."""
    return float(np.abs(frame.compute_coefficients(spectrum)) @ np.sqrt(frame.noise_power))


def _estimate_variances(
    glitch_power: Array, residual_power: Array, frame: ConstantQFrame, step: float, parametric_count: int
) -> tuple[Array, Array]:
    """Return each coefficient's prior and posterior variance.

    A non-parametric estimate, with a `parametric_count` of 0, includes all the noise in each of its coefficients.
    """
    occupancy, is_glitch = glitch_power / (glitch_power + RESIDUAL.glitch_pixel_power), glitch_power > 1
    prior = UNCERTAINTY.prior_variance_fraction * glitch_power
    if not is_glitch.any():
        return prior, occupancy
    error_energy = UNCERTAINTY.component_error_energy * parametric_count
    fit_variance = error_energy / (2 * frame.noise_power @ occupancy) if parametric_count else 1
    is_nearby = _find_nearby_coefficients(is_glitch, frame, step)
    faint_energy = UNCERTAINTY.subthreshold_energy * max(parametric_count, 1) ** UNCERTAINTY.subthreshold_exponent
    faint_variance = min(faint_energy / (2 * frame.noise_power @ is_nearby), UNCERTAINTY.max_subthreshold_power)
    posterior = fit_variance * occupancy + is_nearby * faint_variance

    # A significant excess or deficit in the glitch's coefficients is a lower bound on the error.
    weights = frame.noise_power[is_glitch]
    excess = np.average(residual_power[is_glitch], weights=weights) - 1
    if abs(excess) > -special.ndtri(RESIDUAL.significance_probability) / np.sqrt(weights.sum()):
        measured = is_glitch * (excess if excess > 0 else min(-excess, _MAX_ABSORBED_FRACTION))
        prior = np.maximum(prior, measured if excess > 0 else measured / (1 - measured))
        posterior = np.maximum(posterior, measured)
    return prior, posterior


def _find_nearby_coefficients(is_glitch: Array, frame: ConstantQFrame, step: float) -> Array:
    """Return for each coefficient whether it lies within the glitch's times in its own band or in those nearby."""
    bands, times, is_nearby = frame.band_indices[is_glitch], frame.times[is_glitch], np.zeros(len(is_glitch), bool)
    for band, band_slice in frame.band_slices.items():
        if len(glitch_times := times[np.abs(bands - band) * step <= LOCALIZATION.max_log_half_bandwidth]):
            band_times, margin_s = frame.times[band_slice], DETECTION.time_resolution_s
            is_nearby[band_slice] = (band_times > glitch_times.min() - margin_s) & (
                band_times < glitch_times.max() + margin_s
            )
    return is_nearby


def _compute_signal_modes(
    signals: Sequence[NetworkSignal], segment: Segment, frame: ConstantQFrame, atoms: Array, absorbed: Array
) -> Array:
    """Return the glitch's errors that are correlated with the signals' parameters, with the shape (modes, atoms).

    `absorbed` is the fraction of each atom's data that the glitch's fit absorbs. If a second detector fixes a signal's
    shape, only its amplitude, phase and time are free.
    """
    spectra = [
        _to_spectrum(matched_filter.compute_time_series(row, segment))
        for signal in signals
        for row in signal.compute_directions()[-3 if signal.second_snr > get_confirmation_snr() else 0 :]
    ]
    if not spectra:
        return np.zeros((0, len(atoms)), np.complex64)
    rows = np.array(spectra).view(np.float32).astype(float)
    rows = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30)
    _, singular_values, basis = np.linalg.svd(rows, full_matrices=False)
    basis = basis[singular_values**2 > 1e-6]
    directions = np.array([frame.compute_coefficients(row.view(complex))[atoms] for row in basis])
    degeneracies, axes = np.linalg.eigh((directions.conj() * absorbed @ directions.T).real)
    # A unit of a real direction is half a unit of power in the complex spectrum.
    scaled_axes = axes / np.sqrt(2 * (1 - np.minimum(degeneracies, _MAX_ABSORBED_FRACTION)))
    modes: Array = scaled_axes.T @ (directions * absorbed)
    return modes.astype(np.complex64)
