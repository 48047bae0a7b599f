"""The wavelets of the glitch model: log-normal envelopes in frequency, each at one time.

A wide envelope is the usual model of blips and tomtes (Bondarescu et al., arXiv:2309.06594), and a narrow one is a
sine-Gaussian. A parameter array has the columns `TIME`, `LOG_CENTER` (ln Hz) and `LOG_WIDTH` (ln of the envelope's
standard deviation in ln Hz). A moment array describes whitened wavelets, with the columns `TIME`, `LOG_FREQUENCY`,
`DURATION` (standard deviation in seconds) and `BANDWIDTH` (standard deviation in ln Hz).
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from gwtk.core import Array
from gwtk.dsp.matched_filter import SPECTRUM_DURATION_S
from gwtk.dsp.whitening import HIGHPASS_HZ
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.tuning import GLITCH

TIME, LOG_CENTER, LOG_WIDTH = range(3)
LOG_FREQUENCY, DURATION, BANDWIDTH = range(1, 4)
NO_PARAMETERS, _NO_MOMENTS = np.zeros((0, LOG_WIDTH + 1)), np.zeros((0, BANDWIDTH + 1))
_NEGLIGIBLE = 1e-7
"""Envelope values are limited to this level, because their products would be denormal numbers, which are slow."""


def compute_envelopes(parameters: Array, log_frequencies: Array) -> Array:
    """Return the strain spectrum of each wavelet at time zero, with shape (wavelets, bins)."""
    exponents = compute_offsets(parameters, log_frequencies) ** 2 / np.float32(-2)
    return np.asarray(np.exp(np.maximum(exponents, 2 * np.log(_NEGLIGIBLE), out=exponents), out=exponents))


def compute_offsets(parameters: Array, log_frequencies: Array) -> Array:
    """Return the distance of each bin from each wavelet's center, in standard deviations."""
    centers, widths = parameters[:, LOG_CENTER, None], np.exp(parameters[:, LOG_WIDTH, None])
    return np.asarray((log_frequencies - centers.astype(np.float32)) / widths.astype(np.float32))


def whiten_wavelets(parameters: Array, detector: DetectorData) -> tuple[Array, Array]:
    """Return the whitened frequency series of the wavelets, each with SNR 1, and their moments."""
    envelopes = _normalize_rows(compute_envelopes(parameters, detector.log_frequencies) * detector.gain)
    basis = envelopes * detector.compute_delay_factors(parameters[:, TIME])
    return basis, _compute_moments(parameters[:, TIME], envelopes, detector.log_frequencies)


def clip_parameters(parameters: Array, f_max_hz: float) -> Array:
    """Limit the centers to the band, with an octave of margin, and the widths to the allowed durations."""
    centers = np.clip(parameters[:, LOG_CENTER], np.log(HIGHPASS_HZ[1] / 2), np.log(2 * f_max_hz))
    min_log_width = -np.log(2 * np.pi * GLITCH.max_duration_s) - centers
    return np.column_stack([parameters[:, TIME], centers, np.clip(parameters[:, LOG_WIDTH], min_log_width, 1)])


def compute_squared_distances(first: Array, second: Array) -> Array:
    """Return the squared time-frequency distance of each pair of moments, in their joint durations and bandwidths."""
    terms = (first[:, None, :DURATION] - second[:, :DURATION]) ** 2
    terms /= first[:, None, DURATION:] ** 2 + second[:, DURATION:] ** 2
    return np.asarray(terms[..., TIME] + terms[..., LOG_FREQUENCY])


class WaveletDictionary:
    """A grid of wavelets, whitened for one detector, for matching pursuit."""

    def __init__(self, detector: DetectorData) -> None:
        self.min_improvement = 0.0
        """Minimum improvement of a new wavelet. It is raised if the data needs more than the wavelet limit."""
        self._groups = []
        for parameters, bins, envelopes in _build_grid(len(detector.spectrum)):
            whitened = _normalize_rows(envelopes * detector.gain[bins])
            moments = _compute_moments(parameters[:, TIME], whitened, detector.log_frequencies[bins])
            self._groups.append((parameters, moments, bins, whitened))

    def find_loudest(self, spectrum: Array, min_snr_squared: float, max_count: int) -> tuple[Array, Array, Array]:
        """Return the parameters, the moments and the SNR² of the loudest wavelets in `spectrum`, in that order."""
        matches = [(NO_PARAMETERS, _NO_MOMENTS, np.zeros(0))]
        for group_parameters, group_moments, bins, envelopes in self._groups:
            bin_count = bins.shape[1]
            bands = sliding_window_view(spectrum, bin_count)[bins[:, 0]]
            snrs = np.abs(fft.ifft(envelopes * bands, norm="forward", overwrite_x=True))
            rows, columns = np.divmod(np.flatnonzero(snrs > np.sqrt(min_snr_squared)), bin_count)
            parameters, moments = group_parameters[rows], group_moments[rows]
            parameters[:, TIME] = moments[:, TIME] = ((columns / bin_count + 0.5) % 1 - 0.5) * SPECTRUM_DURATION_S
            matches.append((parameters, moments, snrs[rows, columns] ** 2))
        parameters, moments, snrs_squared = map(np.concatenate, zip(*matches, strict=True))
        order = np.argsort(-snrs_squared)[:max_count]
        return parameters[order], moments[order], snrs_squared[order]


def _compute_moments(times: Array, envelopes: Array, log_frequencies: Array) -> Array:
    power = envelopes**2
    means = np.vecdot(power, log_frequencies)
    bandwidths = np.sqrt(2 * np.vecdot(power, (log_frequencies - means[:, None]) ** 2) + 1e-6)
    return np.column_stack([times, means, 1 / (2 * np.pi * bandwidths * np.exp(means)), bandwidths])


def _normalize_rows(envelopes: Array) -> Array:
    envelopes /= np.sqrt(np.vecdot(envelopes, envelopes))[:, None] + np.float32(1e-20)
    envelopes[envelopes < _NEGLIGIBLE] = 0
    return envelopes


@cache
def _build_grid(bin_count: int) -> list[tuple[Array, Array, Array]]:
    """Return the parameters, bin indices and envelopes of each group of wavelets that share an FFT length."""
    rows_by_length: dict[int, list[tuple[float, float, float, int]]] = {}
    for width in 2.0 ** -np.arange(-np.log2(GLITCH.min_bandwidth)):
        f_min_hz = max(HIGHPASS_HZ[1], 1 / (2 * np.pi * GLITCH.max_duration_s * width))
        for center in np.arange(np.log(f_min_hz), np.log(bin_count / SPECTRUM_DURATION_S), min(width, 0.5)):
            offsets = GLITCH.support_sigmas * np.array([-width, width])
            first, last = np.minimum(SPECTRUM_DURATION_S * np.exp(center + offsets), bin_count).astype(int).tolist()
            length = min(1 << int(np.ceil(np.log2(last - first + 1))), bin_count)
            rows_by_length.setdefault(length, []).append((0, center, np.log(width), min(first, bin_count - length)))
    groups = []
    for length, rows in rows_by_length.items():
        table = np.array(rows)
        parameters, bins = table[:, :-1], table[:, -1:].astype(int) + np.arange(length)
        log_frequencies = np.log(np.maximum(bins / SPECTRUM_DURATION_S, 1)).astype(np.float32)
        groups.append((parameters, bins, compute_envelopes(parameters, log_frequencies)))
    return groups
