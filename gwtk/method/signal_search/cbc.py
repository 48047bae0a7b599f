"""The CBC signal model: an aligned-spin template, with deviations for the physics that it omits.

The template is the (2,2) mode of IMRPhenomXHM (García-Quirós et al., arXiv:2001.10914), with amplitude A(f) and phase
φ(f). In the stationary-phase approximation, harmonic m of the orbit is (2/m) A(2f/m) exp(-i (m/2) φ(2f/m)). The model
multiplies each of the harmonics 1 to 4 by a complex, piecewise-linear function of frequency. That covers higher modes,
the modulation of precession, and the phase of a filter.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import interpolate, ndimage

from gwtk.core import Array
from gwtk.dsp.cbc_waveforms import evaluate_dominant_mode
from gwtk.dsp.matched_filter import SPECTRUM_DURATION_S
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.tuning import PRIOR, TEMPLATE

HARMONICS = (2, 1, 3, 4)
NODES_HZ = np.geomspace(4, 2048, 256)
"""The frequencies at which LALSimulation is evaluated. Cubic splines interpolate the phase to under 0.01 rad."""
LOG_NODES = np.log(NODES_HZ)
_MAX_SYMMETRIC_MASS_RATIO = 0.2499
_FINITE_DIFFERENCE = -1e-6


class Track(NamedTuple):
    """The (2,2) mode at `NODES_HZ`."""

    amplitude: Array
    phase: Array
    time: Array
    """Seconds from the waveform's reference time."""
    merger_delay_s: float
    """Time from the reference time to the merger."""


@dataclass(frozen=True, eq=False)
class Deviation:
    knots_hz: Array
    """Knots of the (2,2) mode's deviation. The other harmonics have only the first and the last."""
    coefficients: Array
    """Complex, in the order of `HARMONICS`, relative to the template's amplitude."""


@dataclass(frozen=True, eq=False)
class CbcWaveform:
    parameters: Array
    """ln of the detector-frame chirp mass, the symmetric mass ratio, and the aligned spin of both bodies."""
    interval: tuple[float, float] = (-TEMPLATE.bank_duration_s, np.inf)
    """Seconds from the reference time outside which the waveform is zero."""
    reference_hz: float = 0.0
    """The reference time is when the track passes this frequency, or the merger if this is zero.

    Far from the merger, only a reference within the data keeps the phase nearly linear in the parameters.
    """
    duration_s: float = SPECTRUM_DURATION_S
    """Inverse of the frequency step of `strain`."""
    deviation: Deviation | None = None

    @property
    def masses(self) -> tuple[float, float]:
        """Detector-frame solar masses, the heavier first."""
        return _compute_masses(self.parameters)

    @property
    def is_long(self) -> bool:
        """Whether the inspiral is longer than the data of one trigger."""
        return bool(self.parameters[0] < np.log(TEMPLATE.long_chirp_mass))

    @cached_property
    def track(self) -> Track:
        return compute_track(self.parameters, self.reference_hz)

    @cached_property
    def prior_penalty(self) -> float:
        """-2 ln of the prior of the parameters. Light templates are numerous, so each has a lower probability."""
        mean, precision = get_parameter_prior()
        excess_mass = max(sum(self.masses) - PRIOR.heavy_total_mass, 0) / PRIOR.heavy_mass_sigma
        template_density = PRIOR.density_weight * np.log1p(PRIOR.density_chirp_mass / np.exp(self.parameters[0]))
        return float(precision @ (self.parameters - mean) ** 2 + excess_mass**2 + template_density)

    @cached_property
    def strain(self) -> Array:
        """The frequency series, at an arbitrary amplitude, with the reference time at zero."""
        return np.sum([amplitude * carrier for amplitude, carrier in self._modulated_harmonics], axis=0)

    @cached_property
    def jacobian(self) -> Array:
        """The derivatives of `strain` by the parameters, then by the real and the imaginary coefficients."""
        derivatives = np.concatenate(self.track_derivatives).T
        rows = np.zeros((len(self.parameters), len(self.strain)), np.complex64)
        for order, (amplitude, carrier) in zip(HARMONICS, self._modulated_harmonics, strict=False):
            amplitude_rows, phase_rows = np.split(self._interpolate(derivatives, order).astype(np.float32), 2)
            rows += (amplitude_rows - 1j * (order / 2 * amplitude * phase_rows)) * carrier
        if self.deviation is None:
            return rows
        pairs = zip(self._harmonics, self._knot_weights, strict=True)
        basis = np.concatenate([weights * (amplitude * carrier) for (amplitude, carrier), weights in pairs])
        return np.concatenate([rows, basis, 1j * basis])

    @cached_property
    def track_derivatives(self) -> tuple[Array, Array]:
        """The derivatives of the amplitude and the phase at the nodes, each with one row per parameter."""
        steps = _FINITE_DIFFERENCE * np.eye(len(self.parameters))
        tracks = [compute_track(self.parameters + step, self.reference_hz) for step in steps]
        amplitudes, phases = np.array([track.amplitude for track in tracks]), np.array([t.phase for t in tracks])
        return (
            (amplitudes - self.track.amplitude) / _FINITE_DIFFERENCE,
            (phases - self.track.phase) / _FINITE_DIFFERENCE,
        )

    def apply_step(self, step: Array) -> CbcWaveform:
        """Return the waveform after a step in the coordinates of `jacobian`, within the parameter bounds."""
        count, deviation = len(self.parameters), self.deviation
        if deviation and len(step) > count:
            real, imaginary = np.split(step[count:], 2)
            deviation = replace(deviation, coefficients=deviation.coefficients + real + 1j * imaginary)
        return replace(self, parameters=clip_parameters(self.parameters + step[:count]), deviation=deviation)

    def enable_deviation(self, gain: Array) -> CbcWaveform:
        """Add zero deviations, with knots at equal steps of the cumulative SNR² under the whitening `gain`."""
        if self.deviation:
            return self
        cumulative = np.cumsum(np.abs(self.strain * gain[: len(self.strain)]) ** 2, dtype=float)
        quantiles = np.linspace(0, 1, TEMPLATE.knot_count).clip(TEMPLATE.tail_fraction, 1 - TEMPLATE.tail_fraction)
        knots_hz = (np.searchsorted(cumulative, quantiles * cumulative[-1]) + 1) / self.duration_s
        coefficients = np.zeros(TEMPLATE.knot_count + 2 * len(HARMONICS[1:]), complex)
        return replace(self, deviation=Deviation(knots_hz, coefficients))

    def crop_to_interval(self, valid_interval: tuple[float, float], time: float) -> CbcWaveform:
        """Return the waveform limited to `valid_interval`, for a reference time of `time`."""
        return replace(self, interval=(valid_interval[0] - time, valid_interval[1] - time))

    def find_frequency(self, time: float) -> float:
        """Return the frequency of the (2,2) mode at `time`, in seconds from the reference time."""
        return float(np.exp(np.interp(time, np.maximum.accumulate(self.track.time), LOG_NODES)))

    def compute_band(self) -> tuple[float, float]:
        """Return the frequencies of the (2,2) mode at the ends of `interval`."""
        return self.find_frequency(self.interval[0]), self.find_frequency(self.interval[1])

    def compute_snr_density(self, detector: DetectorData, log_frequencies: Array, order: int = 2) -> Array:
        """Return the SNR² per ln Hz of a harmonic at full amplitude, at the scale of `detector.compute_norm`.

        `log_frequencies` are those of the (2,2) mode. Above the detector's band, its last gain is used.
        """
        frequencies = np.exp(log_frequencies) * order / 2
        amplitude = np.interp(log_frequencies, LOG_NODES, self.track.amplitude) * 2 / order
        gain = np.interp(
            frequencies, detector.frequencies, ndimage.maximum_filter1d(detector.gain, SPECTRUM_DURATION_S)
        )
        return np.asarray((amplitude * gain) ** 2 * frequencies * detector.duration_s)

    def measure_duration(self, detector: DetectorData) -> float:
        """Return the time before the merger from which the signal has power, in any harmonic for a high-mass one."""
        cumulative = np.cumsum(self.compute_snr_density(detector, LOG_NODES, 2 if self.is_long else max(HARMONICS)))
        index = np.searchsorted(cumulative, TEMPLATE.tail_fraction * cumulative[-1])
        return max(self.track.merger_delay_s - float(self.track.time[index]), 0)

    def _interpolate(self, node_values: Array, order: int) -> Array:
        """Interpolate columns of values at the nodes to rows at the bins of a harmonic."""
        return np.asarray((_get_design_matrix(self.duration_s, order) @ (_get_node_spline().c @ node_values)).T)

    @cached_property
    def _harmonics(self) -> list[tuple[Array, Array]]:
        """For each harmonic in use, the (2,2) amplitude at its bins, and the tapered phase factor."""
        harmonics, (start, end) = [], self.interval
        for order in HARMONICS if self.deviation else HARMONICS[:1]:
            amplitude, phase, time = self._interpolate(np.column_stack(self.track[:-1]), order)
            taper = compute_cosine_ramp(np.minimum(time - start, end - time), 0, TEMPLATE.taper_s).astype(np.float32)
            harmonics.append((amplitude.astype(np.float32), compute_phasors(order / 2 * phase) * (2 / order * taper)))
        return harmonics

    @cached_property
    def _knot_weights(self) -> list[Array]:
        assert self.deviation
        knots_hz = self.deviation.knots_hz
        return [
            _get_knot_weights(tuple(knots_hz if order == 2 else knots_hz[[0, -1]]), self.duration_s, order)
            for order in HARMONICS
        ]

    @cached_property
    def _modulated_harmonics(self) -> list[tuple[Array, Array]]:
        """`_harmonics`, with the deviations in the phase factors."""
        if self.deviation is None:
            return self._harmonics
        boundaries = np.cumsum([len(weights) for weights in self._knot_weights])
        groups = np.split(self.deviation.coefficients.astype(np.complex64), boundaries[:-1])
        return [
            (amplitude, carrier * ((order == 2) + group.real @ weights + 1j * (group.imag @ weights)))
            for order, (amplitude, carrier), group, weights in zip(
                HARMONICS, self._harmonics, groups, self._knot_weights, strict=True
            )
        ]


def compute_track(parameters: Array, reference_hz: float = 0.0) -> Track:
    amplitude, phase = evaluate_dominant_mode(NODES_HZ, *_compute_masses(parameters), float(parameters[2]))
    time = _get_time_operator() @ phase
    reference_index = find_nearest_node(reference_hz or TEMPLATE.phase_reference_hz)
    merger_delay_s = -float(time[reference_index]) if reference_hz else 0.0
    phase = phase + 2 * np.pi * NODES_HZ * merger_delay_s
    return Track(amplitude, phase - phase[reference_index], time + merger_delay_s, merger_delay_s)


def find_nearest_node(frequency_hz: float) -> int:
    return int(np.abs(NODES_HZ - frequency_hz).argmin())


def interpolate_nodes(node_values: Array, frequencies: Array) -> Array:
    """Interpolate rows of values at the nodes to `frequencies`."""
    spline = _get_node_spline()
    return np.asarray(interpolate.BSpline(spline.t, spline.c @ node_values.T, spline.k)(np.log(frequencies)).T)


def compute_phasors(phase: Array) -> Array:
    """Return exp(-i phase) in single precision, in which the sine is vectorized."""
    reduced = (phase - 2 * np.pi * np.rint(phase / (2 * np.pi))).astype(np.float32)
    phasors = np.empty(phase.shape, np.complex64)
    phasors.real, phasors.imag = np.cos(reduced), -np.sin(reduced)
    return phasors


def get_parameter_prior() -> tuple[Array, Array]:
    """Return the mean and the precision of the Gaussian prior, which is flat in the log chirp mass."""
    return np.array([0, _MAX_SYMMETRIC_MASS_RATIO, 0]), np.array([0, PRIOR.mass_ratio_sigma**-2, PRIOR.spin_sigma**-2])


def clip_parameters(parameters: Array) -> Array:
    min_ratio = TEMPLATE.min_mass_ratio / (1 + TEMPLATE.min_mass_ratio) ** 2
    ratio = min(max(parameters[1], min_ratio), _MAX_SYMMETRIC_MASS_RATIO)
    lower, upper = np.log([TEMPLATE.min_chirp_mass, TEMPLATE.max_total_mass * ratio ** (3 / 5)])
    spin = min(max(parameters[2], -TEMPLATE.max_spin), TEMPLATE.max_spin)
    return np.array([min(max(parameters[0], lower), upper), ratio, spin])


def _compute_masses(parameters: Array) -> tuple[float, float]:
    total, asymmetry = np.exp(parameters[0]) / parameters[1] ** (3 / 5), np.sqrt(1 - 4 * parameters[1])
    return float(total * (1 + asymmetry) / 2), float(total * (1 - asymmetry) / 2)


@cache
def _get_node_spline() -> Any:
    """Return the cubic spline in ln Hz whose value is the matrix that interpolates values at the nodes."""
    return interpolate.make_interp_spline(LOG_NODES, np.eye(len(LOG_NODES)))


@cache
def _get_time_operator() -> Array:
    """Return the matrix that maps the phase at the nodes to the time, dφ/df / 2π."""
    return np.asarray(_get_node_spline()(LOG_NODES, nu=1) / (2 * np.pi * NODES_HZ[:, None]))


def _get_log_frequencies(duration_s: float, order: int) -> Array:
    """Return the log frequency of the (2,2) mode at each bin of a harmonic."""
    frequencies = np.arange(round(TEMPLATE.f_max_hz * duration_s)) / duration_s * 2 / order
    return np.log(frequencies.clip(NODES_HZ[0], NODES_HZ[-1]))


@lru_cache(maxsize=2 * len(HARMONICS))
def _get_design_matrix(duration_s: float, order: int) -> Any:
    spline = _get_node_spline()
    return interpolate.BSpline.design_matrix(_get_log_frequencies(duration_s, order), spline.t, spline.k)


@lru_cache(maxsize=2 * len(HARMONICS))
def _get_knot_weights(knots_hz: tuple[float, ...], duration_s: float, order: int) -> Array:
    """Return the piecewise-linear basis function of each knot, at the bins of a harmonic."""
    log_frequencies = _get_log_frequencies(duration_s, order)
    return np.array([np.interp(log_frequencies, np.log(knots_hz), row) for row in np.eye(len(knots_hz))], np.float32)
