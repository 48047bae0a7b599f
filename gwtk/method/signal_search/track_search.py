"""Finds a long inspiral from any part of its track, and follows it beyond the band in which it is known."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import ndimage

from gwtk.core import Array
from gwtk.dsp.least_squares import minimize_least_squares
from gwtk.dsp.matched_filter import SPECTRUM_DURATION_S
from gwtk.method.signal_search import cbc
from gwtk.method.signal_search.bank import Peak, SnrSeries, Window
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.signal_fit import constrain_to_bounds
from gwtk.method.signal_search.tuning import SEARCH, TEMPLATE

Band = tuple[float, float]


def search_tracks(detector: DetectorData, spectrum: Array, reference_hz: float, window: Window) -> Peak:
    """Return the loudest equal-mass inspiral that passes `reference_hz` within `window`, or merges then if it is 0."""
    parameters, amplitudes, phases, times = _tabulate_tracks()
    band_hz = (reference_hz / 2, 2 * reference_hz) if reference_hz else (0, np.inf)
    first, last = np.searchsorted(detector.frequencies, np.clip(band_hz, cbc.NODES_HZ[0], TEMPLATE.f_max_hz))
    frequencies, center = detector.frequencies[first:last].astype(float), sum(window) / 2
    reference_times = times[:, [cbc.find_nearest_node(reference_hz)]] * bool(reference_hz)
    node_values = np.concatenate([amplitudes, phases - 2 * np.pi * cbc.NODES_HZ * reference_times, times])
    amplitudes, phases, times = np.split(cbc.interpolate_nodes(node_values, frequencies), 3)
    start, end = (time - center + reference_times for time in detector.valid_interval)
    weights = amplitudes.astype(np.float32) * detector.gain[first:last] * ((times > start) & (times < end))
    weights *= (
        np.count_nonzero(weights, axis=1, keepdims=True) > SPECTRUM_DURATION_S / 2
    )  # a slower track is a spectral line
    # The series has the band's own sample rate, and its frequency offset changes only the phase of the SNR.
    padding = (0, (1 << int(last - first).bit_length()) - (last - first))
    conjugates = np.pad(weights * cbc.compute_phasors(-phases), ((0, 0), padding))
    series = SnrSeries(
        conjugates, np.linalg.norm(weights, axis=1) + 1e-20, np.pad(spectrum[first:last], padding), SPECTRUM_DURATION_S
    )
    row, time, snr = series.find_maximum(window)
    return Peak(CbcWaveform(parameters[row], reference_hz=reference_hz), time, snr).crop_to_data(detector)


def follow_track(peak: Peak, detector: DetectorData, spectrum: Array, known_band_hz: Band) -> Peak:
    """Return the best template near `peak`, over all of the track that the data contains.

    `peak.snr` is how well the parameters are known from `known_band_hz`. Each iteration draws parameters from their
    posterior, selects the best on the widest band in which the draws stay coherent, and makes that the known band.
    The data is heterodyned with the template, so the cost of a draw does not depend on the length of the track.
    """
    rng = np.random.default_rng(0)
    for _ in range(SEARCH.max_iterations**2):
        waveform = replace(peak.waveform, deviation=None).crop_to_interval(detector.valid_interval, peak.time)
        frequencies, weights, products = _heterodyne(
            detector.whiten_waveform(waveform.strain, peak.time), detector, spectrum
        )
        is_known = (frequencies >= known_band_hz[0]) & (frequencies <= known_band_hz[1])
        if not is_known.any():
            break
        basis = _compute_phase_basis(waveform, frequencies)
        fisher = basis * (is_known * weights * peak.snr**2 / weights[is_known].sum()) @ basis.T
        factor = np.linalg.inv(np.linalg.cholesky(fisher + np.diag(_get_precision() + 1e-12 * fisher.diagonal())))
        modes = factor @ basis
        is_used = is_known | (np.linalg.norm(modes, axis=0) < SEARCH.max_phase_error_rad)
        is_used |= ndimage.binary_dilation(is_known, iterations=SEARCH.max_iterations)
        draws = rng.standard_normal((SEARCH.draw_count, len(modes))) * np.linspace(0, 2, SEARCH.draw_count)[:, None]
        phases = draws @ modes[:, is_used]
        snrs = np.abs(cbc.compute_phasors(-phases) @ products[is_used]) / np.sqrt(weights[is_used].sum())
        best = int(snrs.argmax())
        peak = _match_phase(
            Peak(waveform, peak.time, float(snrs[best])), frequencies[is_used], weights[is_used], phases[best]
        )
        if is_used.all():
            break
        known_band_hz = frequencies[is_used].min() * (1 - 1e-6), frequencies[is_used].max() * (1 + 1e-6)
    return peak.crop_to_data(detector)


def _heterodyne(unit_spectrum: Array, detector: DetectorData, spectrum: Array) -> tuple[Array, Array, Array]:
    """Return the center frequency, the template's SNR² and the complex SNR of each of a few hundred frequency bins."""
    power = np.abs(unit_spectrum) ** 2
    cumulative = np.cumsum(power, dtype=float)
    first, last = np.searchsorted(cumulative, [TEMPLATE.tail_fraction, 1 - TEMPLATE.tail_fraction]).clip(
        1, len(power) - 1
    )
    edges = np.unique(np.geomspace(first, last + 1, len(cbc.NODES_HZ)).astype(int))
    weights = np.add.reduceat(power[: edges[-1]], edges[:-1]) + 1e-12
    products = np.add.reduceat((unit_spectrum.conj() * spectrum)[: edges[-1]], edges[:-1])
    return (edges[:-1] + edges[1:] - 1) / 2 / detector.duration_s, weights, products


def _compute_phase_basis(waveform: CbcWaveform, frequencies: Array) -> Array:
    """Return the derivatives of the phase by the parameters, by the time and by a constant phase."""
    rows = cbc.interpolate_nodes(waveform.track_derivatives[1], frequencies)
    return np.vstack([rows, 2 * np.pi * frequencies, np.ones(len(frequencies))])


def _get_precision() -> Array:
    """Return the prior precision of the coordinates of the phase basis."""
    return np.asarray(np.concatenate([cbc.get_parameter_prior()[1], np.zeros(2)]) + 1e-6)


def _match_phase(peak: Peak, frequencies: Array, weights: Array, phase_change: Array) -> Peak:
    """Return the template and the time whose phase is closest to that of `peak` plus `phase_change`."""
    weights = weights / weights.sum()
    precision = _get_precision() / (peak.snr**2 + 1)

    def compute_phase(state: Peak) -> Array:
        phase: Array = cbc.interpolate_nodes(state.waveform.track.phase[None], frequencies)[0]
        return phase + 2 * np.pi * frequencies * (state.time - peak.time)

    target = compute_phase(peak) + phase_change

    def compute_error(state: Peak) -> Array:
        error = target - compute_phase(state)
        return np.asarray(error - weights @ error)

    def linearize(state: Peak) -> tuple[Array, Array]:
        basis = _compute_phase_basis(state.waveform, frequencies)
        normal_matrix = basis * weights @ basis.T + np.diag(precision)
        return constrain_to_bounds(state.waveform.parameters, normal_matrix, basis @ (weights * compute_error(state)))

    def apply_step(state: Peak, step: Array) -> Peak:
        return Peak(state.waveform.apply_step(step[:-2]), state.time + step[-2], state.snr)

    return minimize_least_squares(
        peak,
        lambda state: float(weights @ compute_error(state) ** 2),
        linearize,
        apply_step,
        max_iterations=SEARCH.max_iterations,
        tolerance=SEARCH.tolerance / (peak.snr**2 + 1),
    )


@cache
def _tabulate_tracks() -> tuple[Array, Array, Array, Array]:
    """Return the parameters of the equal-mass inspirals, and their amplitudes, phases and times at the nodes."""
    log_chirp_masses = np.log(np.geomspace(TEMPLATE.min_chirp_mass, TEMPLATE.long_chirp_mass, SEARCH.track_count))
    parameters = np.array([cbc.clip_parameters(np.array([log_mass, 1, 0])) for log_mass in log_chirp_masses])
    amplitudes, phases, times, _ = map(np.array, zip(*map(cbc.compute_track, parameters), strict=True))
    return parameters, amplitudes, phases, times
