"""Fits one signal in all detectors, with the glitch models' parameters marginalized to first order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gwtk.core import Array
from gwtk.dsp.least_squares import minimize_least_squares, solve_damped
from gwtk.method.signal_search import cbc, coincidence
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.detector_data import compute_inner_products
from gwtk.method.signal_search.glitch_model import RIDGE, GlitchModel
from gwtk.method.signal_search.signal_model import DetectorSignal, NetworkSignal, Waveform
from gwtk.method.signal_search.tuning import COINCIDENCE, PRIOR, SEARCH

_DETECTOR_COORDINATE_COUNT = 3
"""The real and the imaginary part of the amplitude, and the time."""


class _ProjectedData:
    """One detector's data minus its glitch model, in the complement of that model's tangent space."""

    def __init__(self, glitch: GlitchModel, signal: DetectorSignal) -> None:
        self.detector, self.noise_variance = glitch.detector, glitch.measure_noise_variance(signal.time)
        self._tangents, precision = glitch.compute_jacobian(glitch.find_overlapping(signal.unit_spectrum[None]))
        normal_matrix = (self._tangents @ self._tangents.T).astype(float)
        normal_matrix += np.diag(precision + RIDGE * normal_matrix.diagonal())
        self._inverse_factor = np.linalg.inv(np.linalg.cholesky(normal_matrix))
        self._data = (glitch.residual + signal.spectrum).view(np.float32)
        self._data_coefficients = self._inverse_factor @ (self._tangents @ self._data)

    def compute_products(self, rows: Array) -> tuple[Array, Array]:
        """Return the real inner products of the rows with each other, and with the data."""
        real_rows = rows.view(np.float32)
        coefficients = self._inverse_factor @ compute_inner_products(self._tangents, real_rows)
        gram = compute_inner_products(real_rows, real_rows) - coefficients.T @ coefficients
        return gram, real_rows @ self._data - coefficients.T @ self._data_coefficients


class _AmplitudeProblem:
    """The linear least-squares problem for a signal's complex amplitude in one detector."""

    def __init__(self, data: _ProjectedData, unit_spectrum: Array) -> None:
        self._gram, self._overlaps = data.compute_products(np.array([unit_spectrum, 1j * unit_spectrum]))
        self.orthogonal_fraction = max(float(self._gram.trace()) / 2, 0)
        self.free_amplitude, objective = self.solve(PRIOR.amplitude_sigma**-2, 0j)
        self.snr = float(np.sqrt(max(-objective, 0)))

    def solve(self, precision: float, mean: complex) -> tuple[complex, float]:
        """Return the best amplitude under a Gaussian prior, and the change of the objective."""
        gradient = self._overlaps + precision * np.array([mean.real, mean.imag])
        solution = np.linalg.solve(self._gram + precision * np.eye(2), gradient)
        return complex(*solution), float(precision * abs(mean) ** 2 - solution @ gradient)

    def scale_prior(self, prior: coincidence.AmplitudePrior, expected: complex) -> tuple[float, complex, float]:
        """Return the precision, the mean and the penalty of a prior, which includes its Occam factor."""
        variance = prior.variance * abs(expected) ** 2 / 2 + 1e-6
        mean = -expected if prior.is_opposite else abs(expected) * np.exp(1j * np.angle(self.free_amplitude))
        trial_count = COINCIDENCE.trial_count * np.sqrt(prior.variance) / 2
        occam_factor = 1 + trial_count * variance * self.orthogonal_fraction
        return 1 / variance, mean, 2 * float(np.log(occam_factor / prior.probability))


@dataclass(frozen=True)
class _State:
    signal: NetworkSignal
    objective: float
    amplitude_priors: list[tuple[float, complex]]
    """The precision and the mean for each detector."""


def fit_signal(signal: NetworkSignal, glitches: Sequence[GlitchModel]) -> NetworkSignal:
    """Return the best signal near `signal`. Each of the `glitches` is fitted to its detector's data minus `signal`."""
    data = [_ProjectedData(*pair) for pair in zip(glitches, signal.projections, strict=True)]
    waveform, times, occam_penalty = signal.waveform, _clip_delays(_get_times(signal), signal), 0.0
    if isinstance(waveform, CbcWaveform) and waveform.deviation:
        improvement, occam_penalty = _evaluate_deviation(_fit_amplitudes(waveform, times, data), data)
        if improvement < occam_penalty:
            waveform, occam_penalty = replace(waveform, deviation=None), 0
    fitted = minimize_least_squares(
        _fit_amplitudes(waveform, times, data),
        lambda state: state.objective,
        partial(_linearize_within_bounds, data),
        partial(_apply_step, data),
        max_iterations=SEARCH.max_iterations,
        tolerance=SEARCH.tolerance,
    ).signal
    return replace(fitted, deviation_penalty=fitted.deviation_penalty + occam_penalty)


def compute_posterior_precision(signal: NetworkSignal, glitches: Sequence[GlitchModel]) -> Array:
    """Return the posterior precision of the coordinates of the first projection's Jacobian."""
    data = [_ProjectedData(*pair) for pair in zip(glitches, signal.projections, strict=True)]
    normal_matrix = _linearize(data, _fit_amplitudes(signal.waveform, _get_times(signal), data))[0]
    count = len(signal.waveform.jacobian) + _DETECTOR_COORDINATE_COUNT
    covariance = np.linalg.inv(normal_matrix + np.diag(1e-7 * normal_matrix.diagonal()))
    return np.linalg.inv(covariance[:count, :count])


def _get_times(signal: NetworkSignal) -> Array:
    return np.array([projection.time for projection in signal.projections])


def _clip_delays(times: Array, signal: NetworkSignal) -> Array:
    """Return `times`, each within the light travel time of that of the signal's loudest detector."""
    loudest = signal.loudest
    center = times[signal.projections.index(loudest)]
    delays = np.array(
        [coincidence.get_light_travel_time(loudest.detector, projection.detector) for projection in signal.projections]
    )
    return times.clip(center - delays, center + delays)


def _apply_step(data: Sequence[_ProjectedData], state: _State, step: Array) -> _State:
    signal, count = state.signal, len(step) - _DETECTOR_COORDINATE_COUNT * len(data)
    new_times = _get_times(signal) + step[count + 2 :: _DETECTOR_COORDINATE_COUNT]
    return _fit_amplitudes(signal.waveform.apply_step(step[:count]), _clip_delays(new_times, signal), data)


def _fit_amplitudes(waveform: Waveform, times: Array, data: Sequence[_ProjectedData]) -> _State:
    """Solve for the amplitudes. That of the loudest detector is free, and gives the prior for the others."""
    spectra = [item.detector.whiten_waveform(waveform.strain, time) for item, time in zip(data, times, strict=True)]
    problems = [_AmplitudeProblem(*pair) for pair in zip(data, spectra, strict=True)]
    loudest = int(np.argmax([problem.snr for problem in problems]))
    projections, priors, objective, fit_penalty = [], [], 0.0, 0.0
    for index, (item, problem) in enumerate(zip(data, problems, strict=True)):
        pair = data[loudest].detector, item.detector
        expected = problems[loudest].free_amplitude * coincidence.compute_relative_sensitivity(*pair, waveform.strain)
        options = [(PRIOR.amplitude_sigma**-2, 0j, 0.0)]
        if index != loudest:
            options = [problem.scale_prior(prior, expected) for prior in coincidence.get_amplitude_priors(*pair)]
        precision, mean, penalty = min(options, key=lambda option: problem.solve(*option[:2])[1] + option[2])
        amplitude, change = problem.solve(precision, mean)
        objective += change + penalty
        fit_penalty += (index != loudest) * (penalty + precision * abs(amplitude - mean) ** 2)
        priors.append((precision, mean))
        measures = problem.orthogonal_fraction, abs(expected), problem.snr, item.noise_variance
        projections.append(DetectorSignal(item.detector, float(times[index]), spectra[index], amplitude, *measures))
    deviation_penalty = 0.0
    if isinstance(waveform, CbcWaveform) and (deviation := waveform.deviation):
        deviation_penalty = 2 * float(np.linalg.norm(deviation.coefficients) / PRIOR.deviation_scale) ** 2
    signal = NetworkSignal(waveform, tuple(projections), fit_penalty, deviation_penalty)
    return _State(signal, objective + waveform.prior_penalty + deviation_penalty, priors)


def _linearize(data: Sequence[_ProjectedData], state: _State) -> tuple[Array, Array]:
    """Return the normal equations in the waveform's coordinates, followed by each detector's amplitude and time."""
    waveform = state.signal.waveform
    count = len(waveform.jacobian)
    size = count + _DETECTOR_COORDINATE_COUNT * len(data)
    normal_matrix, gradient = np.zeros((size, size)), np.zeros(size)
    if isinstance(waveform, CbcWaveform):
        mean, precision = cbc.get_parameter_prior()
        offsets = mean - waveform.parameters
        if deviation := waveform.deviation:
            offsets = np.concatenate([offsets, -deviation.coefficients.real, -deviation.coefficients.imag])
            precision = np.pad(precision, (0, count - len(precision)), constant_values=2 / PRIOR.deviation_scale**2)
        normal_matrix[:count, :count], gradient[:count] = np.diag(precision), precision * offsets
        normal_matrix[0, 0] += PRIOR.spin_sigma**-2  # limits a step of the chirp mass, whose prior is flat
    for index, (item, projection) in enumerate(zip(data, state.signal.projections, strict=True)):
        gram, overlaps = item.compute_products(projection.compute_jacobian(waveform))
        amplitude, (amplitude_precision, amplitude_mean) = projection.amplitude, state.amplitude_priors[index]
        local = count + _DETECTOR_COORDINATE_COUNT * index + np.arange(_DETECTOR_COORDINATE_COUNT)
        indices, offset = np.concatenate([np.arange(count), local]), amplitude_mean - amplitude
        normal_matrix[np.ix_(indices, indices)] += gram
        normal_matrix[local, local] += [amplitude_precision, amplitude_precision, COINCIDENCE.timing_error_s**-2]
        gradient[indices] += overlaps - gram[:, count : count + 2] @ [amplitude.real, amplitude.imag]
        gradient[local[:2]] += amplitude_precision * np.array([offset.real, offset.imag])
    return normal_matrix, gradient


def _linearize_within_bounds(data: Sequence[_ProjectedData], state: _State) -> tuple[Array, Array]:
    normal_matrix, gradient = _linearize(data, state)
    if isinstance(waveform := state.signal.waveform, CbcWaveform):
        return constrain_to_bounds(waveform.parameters, normal_matrix, gradient)
    return normal_matrix, gradient


def constrain_to_bounds(parameters: Array, normal_matrix: Array, gradient: Array) -> tuple[Array, Array]:
    """Stop each parameter that would leave its range at the bound, so that the other coordinates compensate."""
    step = solve_damped(normal_matrix, gradient)[: len(parameters)]
    allowed_step = cbc.clip_parameters(parameters + step) - parameters
    for index in np.flatnonzero(np.abs(allowed_step - step) > 1e-9):
        gradient -= normal_matrix[index] * allowed_step[index]
        # This diagonal also keeps the decrease that the solver predicts for the step of this parameter positive.
        diagonal = 1 / (step[index] ** 2 + 1e-12)
        normal_matrix[index] = normal_matrix[:, index] = 0
        normal_matrix[index, index], gradient[index] = diagonal, diagonal * allowed_step[index]
    return normal_matrix, gradient


def _evaluate_deviation(state: _State, data: Sequence[_ProjectedData]) -> tuple[float, float]:
    """Return how much the deviations lower the objective, to first order, and their Occam penalty."""
    waveform = state.signal.waveform
    assert isinstance(waveform, CbcWaveform)
    assert waveform.deviation
    normal_matrix, gradient = _linearize(data, state)
    coefficients = np.concatenate([waveform.deviation.coefficients.real, waveform.deviation.coefficients.imag])
    block = len(waveform.parameters) + np.arange(len(coefficients))
    others = np.delete(np.arange(len(gradient)), block)
    # The Schur complement is the posterior precision of the coefficients, with the other coordinates marginalized.
    coupling = solve_damped(normal_matrix[np.ix_(others, others)], normal_matrix[np.ix_(others, block)])
    posterior = normal_matrix[np.ix_(block, block)] - normal_matrix[np.ix_(block, others)] @ coupling
    score = gradient[block] - coupling.T @ gradient[others] + posterior @ coefficients
    occam_penalty = np.linalg.slogdet(posterior * PRIOR.deviation_scale**2 / 2).logabsdet
    if not any(item.detector.is_high_passed for item in data):
        occam_penalty += PRIOR.deviation_penalty
    return float(score @ np.linalg.solve(posterior, score)), float(occam_penalty)
