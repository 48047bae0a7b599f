"""Fit of one waveform exp(a(x) + i p(x)) with finite support, where a and p are polynomials.

The coordinate x is time for a track and log frequency for a pulse. Each Levenberg-Marquardt iteration also selects
the polynomial orders, and moves the edges of the support to where the extrapolation stops matching the data.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.linalg import lapack

from gwtk.core import Array
from gwtk.dsp.least_squares import minimize_least_squares
from gwtk.plugins.reconstructors.adaptive.tuning import TUNING

GAUSSIAN_TERM_COUNT = 3
"""The log amplitude and the phase of a Gaussian chirplet are quadratic."""
MAX_LOG_AMPLITUDE = -float(np.log(np.finfo(np.float32).eps))
"""Log amplitudes are clipped to plus or minus this, which prevents overflow and slow denormal numbers."""
_CHEBYSHEV_NODES = chebyshev.chebpts1(TUNING.max_term_count)
_COEFFICIENTS_FROM_NODES = np.linalg.inv(legendre.legvander(_CHEBYSHEV_NODES, len(_CHEBYSHEV_NODES) - 1))
_LEGENDRE_FROM_POWERS = np.linalg.inv(_COEFFICIENTS_FROM_NODES @ np.vander(_CHEBYSHEV_NODES, increasing=True)).T


@dataclass(frozen=True)
class Axis:
    """The coordinates of the data. A time series is real and is matched by the waveform's real part."""

    x: Array
    phase_per_second: Array | None = None
    """For a frequency series, -2 pi f: the phase that a time shift adds. None for a time series."""

    def get_interval(self, span: slice) -> tuple[float, float]:
        """Return x at the first and the last sample of `span`."""
        return self.x[span.start], self.x[span.stop - 1]


@dataclass(frozen=True)
class Waveform:
    """The parameters of exp(a(x) + i p(x))."""

    log_amplitude: Array
    """Legendre coefficients of a."""
    phase: Array
    """Legendre coefficients of p."""
    interval: tuple[float, float]
    """The range of x that is mapped to [-1, 1]."""
    support: slice
    time_shift_s: float = 0.0
    sharp_edge_count: int = 0

    @property
    def penalty(self) -> float:
        """The SNR² that the parameters must explain."""
        parameter_count = len(self.log_amplitude) + len(self.phase) + (self.time_shift_s != 0)
        return TUNING.parameter_penalty * parameter_count + TUNING.edge_penalty * self.sharp_edge_count

    def build_basis(self, x: Array, extra_term_count: int = 0) -> Array:
        """Return the Legendre polynomials at `x`, with shape (terms, len(x))."""
        count = min(max(len(self.log_amplitude), len(self.phase), 2) + extra_term_count, TUNING.max_term_count)
        low, high = self.interval
        powers = np.empty((count, len(x)))
        powers[0], powers[1] = 1, (x - low) * (2 / (high - low)) - 1
        for degree in range(2, count):
            np.multiply(powers[degree - 1], powers[1], out=powers[degree])
        return _LEGENDRE_FROM_POWERS[:count, :count] @ powers

    def evaluate_exponent(self, axis: Axis, span: slice, basis: Array | None = None) -> tuple[Array, Array]:
        """Return a and p on `span`. Pass `basis` if it is already built for that span."""
        basis = self.build_basis(axis.x[span]) if basis is None else basis
        phase = self.phase @ basis[: len(self.phase)]
        if axis.phase_per_second is not None:
            phase += self.time_shift_s * axis.phase_per_second[span]
        log_amplitude = self.log_amplitude @ basis[: len(self.log_amplitude)]
        return log_amplitude.clip(-MAX_LOG_AMPLITUDE, MAX_LOG_AMPLITUDE), phase

    def convert_interval(self, interval: tuple[float, float]) -> Waveform:
        """Return the same waveform with coefficients for another `interval`."""
        basis = self.build_basis(interval[0] + (_CHEBYSHEV_NODES + 1) / 2 * (interval[1] - interval[0]))
        log_amplitude, phase = (
            _COEFFICIENTS_FROM_NODES[: len(series)] @ (series @ basis[: len(series)])
            for series in (self.log_amplitude, self.phase)
        )
        return Waveform(log_amplitude, phase, interval, self.support, self.time_shift_s, self.sharp_edge_count)


@dataclass(frozen=True)
class WaveformFit:
    waveform: Waveform
    axis: Axis
    values: Array
    """The complex waveform on its support."""
    basis: Array
    """The Legendre basis on the support. It has two more terms than the waveform, as candidates for a higher order."""
    penalized_snr_squared: float

    @cached_property
    def phase_basis(self) -> Array:
        """`basis`, preceded for a frequency series by the derivative with respect to the time shift."""
        if self.axis.phase_per_second is None:
            return self.basis
        return np.vstack([self.axis.phase_per_second[self.waveform.support], self.basis])

    @cached_property
    def normal_matrices(self) -> tuple[Array, Array]:
        """The normal matrices of the log amplitude and the phase, which decouple in a waveform of several cycles."""
        weight = np.abs(self.values) ** 2 / (2 if self.axis.phase_per_second is None else 1)
        matrix = (self.phase_basis * weight) @ self.phase_basis.T
        offset = len(matrix) - len(self.basis)
        count, phase_count = len(self.waveform.log_amplitude) + 2, offset + len(self.waveform.phase) + 2
        return matrix[offset:, offset:][:count, :count], matrix[:phase_count, :phase_count]


def compute_phasor(log_amplitude: Array, phase: Array) -> Array:
    """Return exp(log_amplitude + i phase) with the precision of `phase`, using the vectorized float32 sine."""
    values = np.empty(phase.shape, np.result_type(phase, np.complex64))
    if phase.dtype != np.float32:
        phase = (phase - 2 * np.pi * np.rint(phase / (2 * np.pi))).astype(np.float32)
    amplitude = np.exp(log_amplitude, dtype=np.float32)
    values.real, values.imag = amplitude * np.cos(phase), amplitude * np.sin(phase)
    return values


def widen_span(span: slice, fraction: float, sample_count: int) -> slice:
    """Extend `span` on each side by `fraction` of its length, and by at least enough samples for a Gaussian."""
    margin = GAUSSIAN_TERM_COUNT + int(fraction * (span.stop - span.start))
    return slice(max(span.start - margin, 0), min(span.stop + margin, sample_count))


def fit_waveform_with_restarts(data: Array, axis: Axis, waveform: Waveform) -> WaveformFit:
    """Return the best fit that is reachable from an initial `waveform`.

    A sharp edge is often a local optimum at which the extrapolation fails. The fit is then restarted with a wider,
    tapered support, until that no longer improves it. All fits keep the quadratic terms, because a short section of
    a chirp is consistent with a constant frequency.
    """
    best_fit = fit_waveform(data, axis, waveform, TUNING.max_iteration_count, GAUSSIAN_TERM_COUNT)
    for _ in range(TUNING.refinement_iteration_count):
        if not best_fit.waveform.sharp_edge_count or best_fit.penalized_snr_squared < 0:
            break
        widened_fit = fit_waveform(
            data,
            axis,
            extend_support(best_fit),
            TUNING.refinement_iteration_count,
            GAUSSIAN_TERM_COUNT,
            fixed_support=True,
        )
        trial_fit = fit_waveform(data, axis, widened_fit.waveform, TUNING.max_iteration_count, GAUSSIAN_TERM_COUNT)
        if trial_fit.penalized_snr_squared < best_fit.penalized_snr_squared + TUNING.tolerance_snr_squared:
            break
        best_fit = trial_fit
    return best_fit


def extend_support(fit: WaveformFit) -> Waveform:
    """Return the waveform on a wider support, with the Gaussian envelope that has the same energy moments."""
    waveform, axis = fit.waveform, fit.axis
    support = widen_span(waveform.support, TUNING.support_growth_fraction, len(axis.x))
    x, energy = axis.x[waveform.support], np.abs(fit.values) ** 2
    mean = np.average(x, weights=energy)
    sigma = np.sqrt(2 * np.average((x - mean) ** 2, weights=energy)) + 1e-9
    peak = np.sqrt(energy.sum() / (np.exp(-(((axis.x[support] - mean) / sigma) ** 2)).sum() + 1e-30))
    envelope = Waveform(build_gaussian_coefficients(peak), np.zeros(1), (mean - sigma, mean + sigma), support)
    log_amplitude = envelope.convert_interval(waveform.interval).log_amplitude
    return replace(waveform, log_amplitude=log_amplitude, support=support, sharp_edge_count=0)


def build_gaussian_coefficients(peak: float) -> Array:
    """Return the Legendre coefficients of ln(peak) - u²/2."""
    return np.array([np.log(peak + 1e-12) - 1 / 6, 0, -1 / 3])


def fit_waveform(
    data: Array,
    axis: Axis,
    waveform: Waveform,
    max_iterations: int,
    min_term_count: int = 1,
    *,
    fixed_support: bool = False,
) -> WaveformFit:
    """Maximize the penalized SNR² over the coefficients, the polynomial orders and, optionally, the support."""
    shift_count = int(axis.phase_per_second is not None)

    def linearize(fit: WaveformFit) -> tuple[Array, Array]:
        amplitude_matrix, phase_matrix = fit.normal_matrices
        count, phase_count = len(amplitude_matrix), len(phase_matrix)
        product = fit.values.conj() * (data[fit.waveform.support] - (fit.values if shift_count else fit.values.real))
        matrix = np.zeros((count + phase_count, count + phase_count))
        matrix[:count, :count], matrix[count:, count:] = amplitude_matrix, phase_matrix
        return matrix, np.concatenate([fit.basis[:count] @ product.real, fit.phase_basis[:phase_count] @ product.imag])

    def apply_step(fit: WaveformFit, step: Array) -> WaveformFit:
        current, (amplitude_matrix, phase_matrix) = fit.waveform, fit.normal_matrices
        log_amplitude, phase = step[: len(amplitude_matrix)].copy(), step[len(amplitude_matrix) :].copy()
        log_amplitude[: len(current.log_amplitude)] += current.log_amplitude
        phase[shift_count : shift_count + len(current.phase)] += current.phase
        phase[0] += current.time_shift_s
        log_amplitude = select_order(amplitude_matrix, log_amplitude, min_term_count)
        # The phase always keeps a constant, and either the time shift or the frequency.
        phase = select_order(phase_matrix, phase, 2 if shift_count else max(min_term_count, 2))
        trial = Waveform(log_amplitude, phase[shift_count:], current.interval, current.support, shift_count * phase[0])
        return _evaluate_waveform(data, axis, trial, fixed_support)

    return minimize_least_squares(
        _evaluate_waveform(data, axis, waveform, fixed_support),
        lambda fit: -fit.penalized_snr_squared,
        linearize,
        apply_step,
        max_iterations=max_iterations,
        tolerance=TUNING.tolerance_snr_squared,
    )


def select_order(normal_matrix: Array, coefficients: Array, min_term_count: int) -> Array:
    """Project a series onto the leading terms that maximize the penalized SNR² of the linearized model."""
    regularized = normal_matrix + np.diag(1e-13 * normal_matrix.diagonal() + 1e-9)
    upper, error_code = lapack.dpotrf(regularized)
    if error_code:
        return coefficients
    orthonormal = upper @ coefficients
    improvements = orthonormal**2 - TUNING.parameter_penalty
    count = min_term_count + int(improvements.cumsum()[min_term_count - 1 :].argmax())
    return np.asarray(lapack.dtrtrs(upper[:count, :count], orthonormal[:count])[0])


def _evaluate_waveform(data: Array, axis: Axis, waveform: Waveform, fixed_support: bool) -> WaveformFit:
    """Compare `waveform` with `data`, after moving its edges to their optimum unless `fixed_support` is set."""
    support = waveform.support
    span = support if fixed_support else widen_span(support, TUNING.support_growth_fraction, len(data))
    waveform = waveform.convert_interval(axis.get_interval(span))
    basis = waveform.build_basis(axis.x[span], extra_term_count=2)
    values = compute_phasor(*waveform.evaluate_exponent(axis, span, basis))
    if axis.phase_per_second is None:
        energy, overlap = values.real**2, values.real * data[span]
    else:
        energy, overlap = values.real**2 + values.imag**2, (values.conj() * data[span]).real
    improvement = 2 * overlap - energy
    if fixed_support:
        return WaveformFit(waveform, axis, values, basis, float(improvement.sum()) - waveform.penalty)
    # The edge searches start at the median of the explained energy, which a diverging tail cannot move.
    offset = support.start - span.start
    explained = np.maximum(improvement[offset : support.stop - span.start], 0).cumsum()
    centre = min(max(offset + int(explained.searchsorted(explained[-1] / 2)), 2), len(improvement) - 2)
    left_count, is_left_sharp = find_edge(improvement[:centre][::-1], energy[:centre][::-1])
    right_count, is_right_sharp = find_edge(improvement[centre:], energy[centre:])
    kept = slice(centre - left_count, centre + right_count)
    support = slice(span.start + kept.start, span.start + kept.stop)
    waveform = replace(waveform, support=support, sharp_edge_count=is_left_sharp + is_right_sharp)
    return WaveformFit(waveform, axis, values[kept], basis[:, kept], float(improvement[kept].sum()) - waveform.penalty)


def find_edge(improvement: Array, energy: Array) -> tuple[int, bool]:
    """Return the number of leading samples to keep, and whether the waveform ends there with a sharp edge.

    `improvement` is each sample's reduction of the squared residual, and `energy` is its squared model value.
    """
    cumulative_improvement = improvement.cumsum()
    last_index = int(cumulative_improvement.argmax())
    if cumulative_improvement[-1] > cumulative_improvement[last_index] - TUNING.edge_penalty:
        last_index = len(cumulative_improvement) - 1
    cumulative_energy = energy[: last_index + 1].cumsum()
    # An edge is sharp if the extrapolation just beyond it would exceed the unit noise variance.
    lookahead = widen_span(slice(0, last_index), TUNING.support_growth_fraction, len(energy)).stop
    is_sharp = last_index < len(cumulative_improvement) - 1 and energy[last_index:lookahead].sum() > 1
    last_index = int(cumulative_energy.searchsorted(cumulative_energy[-1] - TUNING.negligible_tail_snr_squared))
    return max(last_index, 1) + 1, bool(is_sharp)
