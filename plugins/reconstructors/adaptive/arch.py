"""Joint fit of all harmonics of a scattered-light arch, which share the motion of one scatterer.

Harmonic n is c_n exp(a_n(t) + i r_n p(t)). The phase p is a sinusoid plus a cosine series. The log amplitudes a_n
share another cosine series, and a quadratic in log frequency that models the whitening filter's slope. The shared
parameters have Gaussian priors, so the effective number of parameters increases with the SNR.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gwtk.core import Array
from gwtk.dsp.least_squares import minimize_least_squares, solve_damped
from gwtk.plugins.reconstructors.adaptive.components import GlitchComponent, Ridge
from gwtk.plugins.reconstructors.adaptive.low_band import LowBand
from gwtk.plugins.reconstructors.adaptive.polynomial_waveform import MAX_LOG_AMPLITUDE, compute_phasor
from gwtk.plugins.reconstructors.adaptive.scatterer_motion import ScattererMotion
from gwtk.plugins.reconstructors.adaptive.tuning import TUNING

_PARAMETERS_PER_HARMONIC = 3
"""A frequency ratio and a complex amplitude."""


@dataclass(frozen=True)
class _ArchBasis:
    span: slice
    log_frequency: Array
    """Relative to the peak frequency."""
    sinusoid_rad: Array
    cosines: Array
    """Shape (terms + 1, samples). The amplitude omits the last row, and the phase the first, which is the sinusoid."""
    prior_means: Array
    """In the order: spectral slope, negative spectral curvature, envelope terms, phase terms."""
    prior_sigmas: Array

    @classmethod
    def from_motion(cls, motion: ScattererMotion, times: Array) -> _ArchBasis:
        angles = np.pi * (times - motion.peak_time_s) / motion.duration_s
        span = slice(*angles.searchsorted([1e-6 - np.pi / 2, np.pi / 2 - 1e-6]))
        angles, amplitude_rad = angles[span], 2 * motion.peak_frequency_hz * motion.duration_s
        orders = np.arange(1, TUNING.max_term_count + 1)
        cosines = np.cos(np.append(orders, orders[-1] + 1)[:, None] * (angles + np.pi / 2))
        spectral_prior = np.full(2, TUNING.arch_spectral_index)
        envelope_sigmas = TUNING.arch_envelope_sigma_nepers / orders
        phase_sigmas = amplitude_rad * TUNING.arch_motion_sigma_fraction / orders**TUNING.arch_motion_decay_exponent
        sigmas = np.concatenate([spectral_prior, envelope_sigmas, phase_sigmas])
        means = np.pad(spectral_prior, (0, 2 * len(orders)))
        return cls(span, np.log(np.cos(angles)), amplitude_rad * np.sin(angles), cosines, means, sigmas)


@dataclass(frozen=True)
class _HarmonicSeries:
    data: LowBand
    basis: _ArchBasis
    shared_parameters: Array
    frequency_ratios: Array
    amplitudes: Array
    """The complex amplitude of each harmonic."""

    @cached_property
    def phase(self) -> Array:
        coefficients = self.shared_parameters[-TUNING.max_term_count :]
        return np.asarray(self.basis.sinusoid_rad + coefficients @ self.basis.cosines[1:])

    def build_templates(self, frequency_ratios: Array) -> Array:
        """Return unit-amplitude harmonics with shape (harmonics, samples), in the precision of `frequency_ratios`."""
        (slope, curvature), log_frequency = self.shared_parameters[:2], self.basis.log_frequency
        envelope = self.shared_parameters[2 : -TUNING.max_term_count] @ self.basis.cosines[:-1]
        envelope += log_frequency * (slope - curvature / 2 * log_frequency)
        envelope, tilt, phase = np.array([envelope, -curvature * log_frequency, self.phase], frequency_ratios.dtype)
        log_amplitude = (envelope + np.log(frequency_ratios)[:, None] * tilt).clip(
            -MAX_LOG_AMPLITUDE, MAX_LOG_AMPLITUDE
        )
        return compute_phasor(log_amplitude, frequency_ratios[:, None] * phase)

    @cached_property
    def templates(self) -> Array:
        return self.build_templates(self.frequency_ratios)

    @cached_property
    def waveform(self) -> Array:
        return self.amplitudes @ self.templates

    @cached_property
    def residual(self) -> LowBand:
        return self.data.subtract_waveform(self.basis.span, self.waveform)

    @property
    def prior_precision(self) -> Array:
        """The inverse prior variance of every parameter. It is zero for those of individual harmonics."""
        return np.pad(self.basis.prior_sigmas**-2, (0, _PARAMETERS_PER_HARMONIC * len(self.amplitudes)))

    def evaluate_objective(self) -> float:
        """Return -2 ln posterior, up to a constant."""
        deviations = (self.shared_parameters - self.basis.prior_means) / self.basis.prior_sigmas
        return self.residual.energy + float(deviations @ deviations)

    def linearize(self) -> tuple[Array, Array]:
        """Return the normal matrix and the gradient. The matrix omits the notches, which only shortens the steps."""
        basis, harmonics = self.basis, self.amplitudes[:, None] * self.templates
        curvature_term = basis.log_frequency * self.waveform / 2 + np.log(self.frequency_ratios) @ harmonics
        jacobian = np.vstack(
            [
                basis.log_frequency * self.waveform,
                -basis.log_frequency * curvature_term,
                basis.cosines[:-1] * self.waveform,
                basis.cosines[1:] * (1j * (self.frequency_ratios @ harmonics)),
                1j * self.phase * harmonics,
                self.templates,
                1j * self.templates,
            ]
        ).view(float)
        gradient = jacobian @ self.residual.apply_adjoint_response()[basis.span].astype(complex).view(float)
        gradient[: len(basis.prior_means)] -= (self.shared_parameters - basis.prior_means) / basis.prior_sigmas**2
        return jacobian @ jacobian.T + np.diag(self.prior_precision), gradient

    def apply_step(self, step: Array) -> _HarmonicSeries:
        shared_count = len(self.shared_parameters)
        ratio_step, real_step, imaginary_step = step[shared_count:].reshape(_PARAMETERS_PER_HARMONIC, -1)
        return replace(
            self,
            shared_parameters=self.shared_parameters + step[:shared_count],
            frequency_ratios=np.maximum(self.frequency_ratios + ratio_step, 1e-6),
            amplitudes=self.amplitudes + real_step + 1j * imaginary_step,
        )


@dataclass(frozen=True)
class Arch(GlitchComponent):
    harmonics: _HarmonicSeries

    def refit_harmonics(self, residual: LowBand) -> Arch:
        """Fit the arch again. `residual` is the data minus all components, including this one."""
        data = residual.subtract_waveform(self.harmonics.basis.span, -self.harmonics.waveform)
        return _build_arch(_optimize_harmonics(replace(self.harmonics, data=data)))


def fit_arch(data: LowBand, motion: ScattererMotion) -> Arch:
    """Fit an arch by adding significant harmonics one at a time, loudest first."""
    basis = _ArchBasis.from_motion(motion, data.times)
    series = _HarmonicSeries(data, basis, basis.prior_means, np.zeros(0), np.zeros(0, complex))
    max_ratio = min(TUNING.max_harmonic_frequency_ratio, data.sample_rate / motion.peak_frequency_hz)
    ratio_step = 2 * TUNING.phase_step_rad / np.ptp(basis.sinusoid_rad)
    ratios = np.arange(1 / TUNING.max_harmonic_frequency_ratio, max_ratio, ratio_step)
    while len(series.amplitudes) < TUNING.max_term_count:
        templates = series.build_templates(ratios.astype(np.float32))
        overlaps = np.vecdot(templates, series.residual.apply_adjoint_response()[basis.span].astype(np.complex64))
        norms = np.vecdot(templates, templates).real
        snr_squared = np.abs(overlaps) ** 2 / norms
        index = int(snr_squared.argmax())
        if len(series.amplitudes) and snr_squared[index] < TUNING.compute_threshold(len(ratios)):
            break
        frequency_ratios = np.append(series.frequency_ratios, ratios[index])
        amplitudes = np.append(series.amplitudes, overlaps[index] / norms[index])
        series = _optimize_harmonics(replace(series, frequency_ratios=frequency_ratios, amplitudes=amplitudes))
    return _build_arch(series)


def _optimize_harmonics(series: _HarmonicSeries) -> _HarmonicSeries:
    return minimize_least_squares(
        series,
        _HarmonicSeries.evaluate_objective,
        _HarmonicSeries.linearize,
        _HarmonicSeries.apply_step,
        max_iterations=TUNING.max_iteration_count,
        tolerance=TUNING.tolerance_snr_squared,
    )


def _build_arch(series: _HarmonicSeries) -> Arch:
    data, times = series.data, series.data.times[series.basis.span]
    normal_matrix, _ = series.linearize()
    effective_parameter_count = np.trace(solve_damped(normal_matrix, normal_matrix - np.diag(series.prior_precision)))
    penalty = TUNING.parameter_penalty * float(effective_parameter_count)
    frequencies = series.frequency_ratios[:, None] * np.abs(np.gradient(series.phase, times)) / (2 * np.pi)
    energies = np.abs(series.amplitudes[:, None] * series.templates) ** 2 + 1e-12
    ridge = Ridge(np.tile(times, len(frequencies)), frequencies.ravel(), energies.ravel())
    span = data.segment.span(times[0], times[-1])
    samples = data.upsample_waveform(series.basis.span, series.waveform)[span]
    penalized_snr_squared = data.energy - series.residual.energy - penalty
    return Arch(penalized_snr_squared, penalty, span, samples, ridge, ridge.compute_box(), series)
