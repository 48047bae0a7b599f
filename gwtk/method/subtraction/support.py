"""Time-frequency supports as sets of weighted points: of a component, of a wavelet, and of a signal's track."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from gwtk.config.tuning import CONDITIONING
from gwtk.core import Array, Segment
from gwtk.dsp import stft
from gwtk.method.signal_search import wavelets
from gwtk.method.signal_search.burst import BurstWaveform
from gwtk.method.signal_search.cbc import LOG_NODES
from gwtk.method.signal_search.signal_model import DetectorSignal, Waveform
from gwtk.method.signal_search.tuning import SEARCH, TEMPLATE
from gwtk.method.signal_search.wavelets import BANDWIDTH, DURATION, LOG_FREQUENCY, TIME
from gwtk.method.subtraction.tuning import PROTECTION

_MAX_POINT_COUNT = 1024
"""Bounds the size of an adjacency matrix."""


class Support(NamedTuple):
    """Arrays with one element per point. Times are seconds from the trigger."""

    times: Array
    frequencies_hz: Array
    snrs_squared: Array
    half_durations_s: Array
    half_bandwidths_hz: Array

    @property
    def snr_squared(self) -> float:
        return float(self.snrs_squared.sum())

    def scale(self, factors: Array | float) -> Support:
        return self._replace(snrs_squared=self.snrs_squared * factors)

    def select(self, selection: Array | slice) -> Support:
        return Support(*(array[selection] for array in self))

    def find_adjacent(self, other: Support) -> Array:
        """Return for each pair of points whether they lie within the tolerances of a track."""
        max_delays = self.half_durations_s[:, None] + other.half_durations_s + PROTECTION.window_s
        max_offsets = self.half_bandwidths_hz[:, None] + other.half_bandwidths_hz
        max_offsets += SEARCH.frequency_tolerance * other.frequencies_hz
        is_adjacent: Array = np.abs(self.times[:, None] - other.times) < max_delays
        return is_adjacent & (np.abs(self.frequencies_hz[:, None] - other.frequencies_hz) < max_offsets)

    def compute_attributable_snr_squared(self, other: Support) -> float:
        """Return how much of this SNR² the adjacent points of `other` could supply."""
        margins_s = other.half_durations_s + self.half_durations_s.max(initial=0) + PROTECTION.window_s
        start, end = self.times.min(initial=np.inf), self.times.max(initial=-np.inf)
        other = other.select((other.times + margins_s > start) & (other.times - margins_s < end))
        is_adjacent = self.find_adjacent(other)
        demand = np.minimum(self.snrs_squared, is_adjacent @ other.snrs_squared).sum()
        return float(min(demand, other.snrs_squared[is_adjacent.any(axis=0)].sum()))


def join_supports(supports: Sequence[Support]) -> Support:
    return Support(*map(np.concatenate, zip(*supports, [np.zeros(0)] * len(Support._fields), strict=True)))


def locate_wavelets(moments: Array, amplitudes: Array) -> Support:
    """Return one point per wavelet."""
    frequencies = np.exp(moments[:, LOG_FREQUENCY])
    widths = moments[:, DURATION], moments[:, BANDWIDTH] * frequencies
    return Support(moments[:, TIME], frequencies, np.abs(amplitudes) ** 2, *widths)


def locate_component(component: Segment) -> Support:
    """Return the loudest pixels of the spectrogram of a whitened waveform, scaled to its whole SNR²."""
    size = 2 * round(PROTECTION.window_s * component.sample_rate / 2)
    power = np.abs(stft.compute_centred_stft(component.samples, size, size // 2)) ** 2
    rows, columns = np.nonzero(power > TEMPLATE.tail_fraction * power.max())
    loudest = np.argsort(-power[rows, columns])[:_MAX_POINT_COUNT]
    rows, columns = rows[loudest], columns[loudest]
    snrs_squared = power[rows, columns] * (component.samples @ component.samples / power[rows, columns].sum())
    step_hz, ones = component.sample_rate / size, np.ones(len(rows))
    return Support(component.times[columns * (size // 2)], rows * step_hz, snrs_squared, 0 * ones, step_hz / 2 * ones)


def locate_signal(waveform: Waveform, signal: DetectorSignal) -> tuple[Support, Array]:
    """Return where a signal's waveform error can lie, and for each point whether its measured error applies.

    For a CBC these are the tracks of all harmonics, with the SNR² of an error as large as the signal itself. The
    measured error does not apply to the part of the (2,2) mode that lies outside the fitted data.
    """
    detector = signal.detector
    if isinstance(waveform, BurstWaveform):
        basis, moments = wavelets.whiten_wavelets(waveform.shift_parameters(signal.time), detector)
        support = locate_wavelets(moments, np.vecdot(basis, signal.spectrum))
        return support.scale(abs(signal.amplitude) ** 2 / (support.snr_squared + 1e-30)), np.ones(len(moments), bool)

    node_times = np.maximum.accumulate(waveform.track.time) + signal.time
    uniform_times = np.arange(-CONDITIONING.half_segment_s, CONDITIONING.half_segment_s, PROTECTION.window_s)
    edges = np.union1d(
        LOG_NODES[np.abs(node_times) < CONDITIONING.half_segment_s], np.interp(uniform_times, node_times, LOG_NODES)
    )
    log_frequencies = (edges[1:] + edges[:-1]) / 2
    times, zeros = np.interp(log_frequencies, LOG_NODES, node_times), np.zeros(len(log_frequencies))
    scale = np.diff(edges) * abs(signal.amplitude) ** 2 / (detector.compute_norm(waveform.strain) ** 2 + 1e-30)
    # A template with a large error also has a wrong chirp mass, so the early track is uncertain in time.
    tolerances_s = np.clip((signal.time + waveform.track.merger_delay_s - times) / 2, 0, 2)
    tracks = []
    for order in (2, 1, *range(3, PROTECTION.max_harmonic + 1)):
        snrs_squared = waveform.compute_snr_density(detector, log_frequencies, order) * scale
        track = Support(times, np.exp(log_frequencies) * order / 2, snrs_squared, tolerances_s, zeros)
        tracks.append(track if order == 2 else track.scale(PROTECTION.harmonic_weight))
    start, end = np.add(waveform.interval, signal.time)
    is_fitted = (times > start + TEMPLATE.taper_s) & (times < end - TEMPLATE.taper_s)
    is_fitted &= log_frequencies < np.log(TEMPLATE.f_max_hz)
    return join_supports(tracks), np.pad(is_fitted, (0, len(times) * (len(tracks) - 1)), constant_values=True)


def is_noise_like(component: Segment) -> bool:
    """Return whether a waveform fills a large time-frequency region, where a pulse or a track fills little of one."""
    samples = component.samples.astype(np.float32)
    # For Gaussian noise, these participation ratios are a third of the duration and half of the bandwidth.
    duration_s = 3 * _count_effective(samples**2) / component.sample_rate
    bandwidth_hz = 2 * _count_effective(np.abs(fft.rfft(samples)) ** 2) * component.sample_rate / len(samples)
    if duration_s * bandwidth_hz < PROTECTION.min_noise_area:
        return False
    size = 2 * int(np.ceil(np.sqrt(duration_s / bandwidth_hz) * component.sample_rate))
    # Half-overlapping windows have two pixels per unit area, and noise has a participation ratio of one half.
    # The harmonics of an arch separate only in longer windows, and a train of pulses only in shorter ones.
    sizes = (2 * max(size >> 2, 1), size, 2 * size, 4 * size)
    filled_area = min(_count_effective(np.abs(stft.compute_centred_stft(samples, n, n // 2)) ** 2) for n in sizes)
    return bool(filled_area > max(duration_s * bandwidth_hz / 2, PROTECTION.min_noise_area))


def _count_effective(power: Array) -> float:
    """Return the participation ratio: the number of equal values with the same sum and the same sum of squares."""
    return float(power.sum(dtype=float) ** 2 / (np.square(power, dtype=float).sum() + 1e-300))
