"""Tracks and pulses: glitch components that are polynomial waveforms in time and in frequency, respectively."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import fft

from gwtk.core import Array, Box, Segment
from gwtk.dsp.spectrograms import HANN_SIGMA_FRACTION, Pixel
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.plugins.reconstructors.adaptive.polynomial_waveform import (
    GAUSSIAN_TERM_COUNT,
    Axis,
    Waveform,
    WaveformFit,
    build_gaussian_coefficients,
    compute_phasor,
    fit_waveform,
    fit_waveform_with_restarts,
    widen_span,
)
from gwtk.plugins.reconstructors.adaptive.tuning import TUNING

FrequencyScale = Callable[[Array], Array]
"""The function of frequency in which a pulse's log spectrum is polynomial."""


class Ridge(NamedTuple):
    """The time-frequency curve of a component, and the energy at each of its points."""

    times: Array
    frequencies: Array
    energies: Array

    def compute_box(self, *, is_pulse: bool = False) -> Box:
        """Return the box outside which the energy is insignificant, widened to the Fourier resolution."""
        tail_fraction = TUNING.parameter_penalty / (self.energies.sum() + 2 * TUNING.parameter_penalty)
        (start, end), (low, high) = (
            np.quantile(values, [tail_fraction, 1 - tail_fraction], weights=self.energies, method="inverted_cdf")
            for values in (self.times, self.frequencies)
        )
        if is_pulse:
            half_width_s = 1 / (2 * (high - low or high))
            return Box(start - half_width_s, end + half_width_s, low, high)
        half_width_hz = 1 / (2 * (end - start) + 1 / (high + 1e-6))
        return Box(start, end, max(low - half_width_hz, low / 2), high + half_width_hz)


@dataclass(frozen=True)
class GlitchComponent:
    penalized_snr_squared: float
    penalty: float
    span: slice
    """The indices of `samples` in the segment."""
    samples: Array
    ridge: Ridge
    box: Box


@dataclass(frozen=True)
class Domain:
    """A span of a segment, represented as a time series or as a frequency series."""

    segment: Segment
    span: slice
    axis: Axis

    @classmethod
    def from_time_span(cls, segment: Segment, span: slice) -> Domain:
        return cls(segment, span, Axis(segment.start + np.arange(span.start, span.stop) / segment.sample_rate))

    @classmethod
    def from_spectrum(cls, segment: Segment, centre_s: float, duration_s: float, scale: FrequencyScale) -> Domain:
        size = 2 * fft.next_fast_len(round(duration_s * segment.sample_rate / 2), real=True)
        size = min(size, len(segment.samples) // 2 * 2)
        start_index = min(max(segment.span(centre_s, centre_s).start - size // 2, 0), len(segment.samples) - size)
        frequencies = fft.rfftfreq(size, 1 / segment.sample_rate)[1:]
        return cls(segment, slice(start_index, start_index + size), Axis(scale(frequencies), -2 * np.pi * frequencies))

    @property
    def start_s(self) -> float:
        return self.segment.start + int(self.span.start) / self.segment.sample_rate

    def transform_samples(self, samples: Array) -> Array:
        """Return the representation of the segment's `samples` in this domain, with the same energy."""
        if self.axis.phase_per_second is None:
            return samples[self.span]
        return np.asarray(np.sqrt(2) * fft.rfft(samples[self.span], norm="ortho")[1:])

    def build_component(self, fit: WaveformFit) -> PolynomialComponent:
        """Convert a fit in this domain to time samples and a ridge."""
        waveform, support, rate = fit.waveform, fit.waveform.support, self.segment.sample_rate
        stride = max(1, len(fit.values) // TUNING.ridge_point_count)
        points = slice(support.start, support.stop, stride)
        log_amplitude, phase = waveform.evaluate_exponent(self.axis, points)
        energies = stride * np.exp(2 * log_amplitude)
        if self.axis.phase_per_second is None:
            span, samples = slice(self.span.start + support.start, self.span.start + support.stop), fit.values.real
            frequencies = np.gradient(phase, self.axis.x[points]) / (2 * np.pi)
            aliased_frequencies = np.abs(frequencies - rate * np.rint(frequencies / rate))
            ridge = Ridge(self.axis.x[points], aliased_frequencies, energies / 2)
        else:
            spectrum = np.zeros(len(self.axis.x) + 1, complex)
            spectrum[1:][support] = fit.values / np.sqrt(2)
            span, samples = self.span, fft.irfft(spectrum, norm="ortho")
            samples *= compute_cosine_ramp(1 - np.abs(np.linspace(-1, 1, len(samples))), 0, TUNING.taper_fraction)
            slopes = self.axis.phase_per_second[points]
            ridge = Ridge(self.start_s + np.gradient(phase, slopes), -slopes / (2 * np.pi), energies)
        box = ridge.compute_box(is_pulse=self.axis.phase_per_second is not None)
        return PolynomialComponent(
            fit.penalized_snr_squared, waveform.penalty, span, samples, ridge, box, self, waveform
        )


@dataclass(frozen=True)
class PolynomialComponent(GlitchComponent):
    """A track or a pulse."""

    domain: Domain
    waveform: Waveform


def refine_component(domain: Domain, waveform: Waveform, samples: Array) -> PolynomialComponent:
    """Fit an approximately correct `waveform` to `samples`, with no lower limit on the polynomial orders."""
    fit = fit_waveform(domain.transform_samples(samples), domain.axis, waveform, TUNING.refinement_iteration_count)
    return domain.build_component(fit)


def fit_track(domain: Domain, seed: Pixel, samples: Array) -> PolynomialComponent:
    """Fit a track to `samples`, starting from a Gaussian chirplet at `seed`."""
    data, axis, sigma_s = domain.transform_samples(samples), domain.axis, HANN_SIGMA_FRACTION * seed.window_s
    tone = _build_gaussian(axis, seed.time_s, sigma_s, 1)
    tone = replace(tone, phase=np.array([0, 2 * np.pi * seed.frequency_hz * sigma_s]))
    best_fit = fit_waveform_with_restarts(data, axis, search_phase(data, axis, tone)[0])
    while (extension := extend_track(data, best_fit)) is not None:
        trial_fit = fit_waveform_with_restarts(data, axis, extension)
        if trial_fit.penalized_snr_squared < best_fit.penalized_snr_squared + TUNING.tolerance_snr_squared:
            break
        best_fit = trial_fit
    return refine_component(domain, best_fit.waveform, samples)


def fit_pulse(segment: Segment, seed: Pixel, samples: Array, scale: FrequencyScale = np.log) -> PolynomialComponent:
    """Fit a pulse to `samples`, starting from a Gaussian spectrum in the band of `seed`."""
    domain = Domain.from_spectrum(segment, seed.time_s, seed.window_s + TUNING.pulse_padding_s, scale)
    data, size = domain.transform_samples(samples), domain.span.stop - domain.span.start
    relative_bandwidth = 1 / (2 * np.pi * HANN_SIGMA_FRACTION * seed.window_s * seed.frequency_hz)
    low, centre, high = scale(seed.frequency_hz * np.exp([-relative_bandwidth, 0, relative_bandwidth]))
    sigma = (high - low) / 2
    envelope = np.exp(-(((domain.axis.x - centre) / sigma) ** 2) / 2)
    overlaps = fft.ifft(np.append(0, envelope * data), size, norm="forward")
    shifts_s = np.arange(size) / segment.sample_rate
    index = int((np.abs(overlaps) * (np.abs(domain.start_s + shifts_s - seed.time_s) <= seed.window_s / 2)).argmax())
    initial = _build_gaussian(domain.axis, centre, sigma, overlaps[index] / (envelope @ envelope))
    fit = fit_waveform_with_restarts(data, domain.axis, replace(initial, time_shift_s=shifts_s[index]))
    return refine_component(domain, fit.waveform, samples)


def extend_track(data: Array, fit: WaveformFit) -> Waveform | None:
    """Return a constant-amplitude chirp that adds the track's length on each side, or None if it matches poorly.

    A low-SNR track cannot be extended incrementally, because each increment is insignificant.
    """
    track, axis = fit.waveform, fit.axis
    phase = track.convert_interval(axis.get_interval(track.support)).phase[:GAUSSIAN_TERM_COUNT]
    chirp = Waveform(np.zeros(1), phase, axis.get_interval(track.support), widen_span(track.support, 1, len(data)))
    chirp, snr_squared = search_phase(data, axis, chirp)
    min_snr_squared = TUNING.min_extension_energy_fraction * (fit.penalized_snr_squared + track.penalty)
    return chirp if snr_squared >= min_snr_squared else None


def search_phase(data: Array, axis: Axis, waveform: Waveform) -> tuple[Waveform, float]:
    """Return the best match to a time series, and its SNR², on a grid of frequency and chirp-rate corrections."""
    waveform = waveform.convert_interval(axis.get_interval(waveform.support))
    log_amplitude, phase = waveform.evaluate_exponent(axis, waveform.support)
    heterodyned = compute_phasor(log_amplitude, -phase) * data[waveform.support]
    corrections, phasors = _build_phase_grid()
    bin_count = phasors.shape[1]
    binned = np.zeros(bin_count, complex)
    np.add.at(binned, ((np.arange(len(phase)) + 0.5) * (bin_count / len(phase))).astype(int), heterodyned)
    overlaps = phasors @ binned
    index, norm = int(np.abs(overlaps).argmax()), np.exp(2 * log_amplitude).sum() / 2
    log_amplitude = legendre.legadd(waveform.log_amplitude, [np.log(abs(overlaps[index]) / norm + 1e-12)])
    phase = legendre.legadd(waveform.phase, [np.angle(overlaps[index]), *corrections[index]])
    return replace(waveform, log_amplitude=log_amplitude, phase=phase), float(abs(overlaps[index]) ** 2 / norm)


@cache
def _build_phase_grid() -> tuple[Array, Array]:
    """Return the pairs of linear and quadratic Legendre coefficients, and their conjugate phasors in time bins."""
    step_count = round(TUNING.max_phase_correction_rad / TUNING.phase_step_rad)
    steps = np.mgrid[-step_count : step_count + 1, -step_count : step_count + 1].reshape(2, -1).T
    # The slope of P1 + P2 is at most 4, so the phase changes by at most one grid step within a bin.
    bin_edges = np.linspace(-1, 1, 2 * 4 * step_count + 1)
    basis = legendre.legvander((bin_edges[1:] + bin_edges[:-1]) / 2, 2).T[1:]
    corrections = TUNING.phase_step_rad * steps
    return corrections, np.exp(-1j * corrections @ basis)


def _build_gaussian(axis: Axis, centre: float, sigma: float, amplitude: complex) -> Waveform:
    half_width = TUNING.seed_half_width_sigmas * sigma
    support = slice(*axis.x.searchsorted([centre - half_width, centre + half_width]).tolist())
    phase = np.array([np.angle(amplitude)])
    return Waveform(build_gaussian_coefficients(abs(amplitude)), phase, (centre - sigma, centre + sigma), support)
