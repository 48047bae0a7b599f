"""A multi-Q transform of whitened data, which measures the SNR of transients.

A tile is one sine-Gaussian template, identified by its central time, central frequency f and quality factor Q. It
covers a time-frequency area of order 1: its duration is proportional to Q / f and its bandwidth to f / Q. A tile's
energy E is the squared magnitude of the data's projection onto the template, normalized to a mean of 1 in Gaussian
noise, and its SNR is sqrt(2 E). A row is the sequence of tiles with one Q and one frequency. See Chatterji et al.,
arXiv:gr-qc/0412119.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from gwtk.core import Array, Plane, Segment
from gwtk.dsp.threads import parallel_map
from gwtk.dsp.wavelet_engine import compute_critically_sampled_power
from gwtk.dsp.wavelets import Morlet

Q_VALUES = (5.7, 11.3, 22.6, 45.3)
F_MIN_HZ = 14.0
"""Frequency of the lowest row. Below it, the detectors' PSD is too steep to whiten accurately."""
MAX_FREQUENCY_FRACTION = 0.37
"""Frequency of the highest row, as a fraction of the sample rate. Anti-aliasing filters roll off above it."""
_TRIALS_PER_S_HZ = 19.0
"""Approximate number of independent trials per second and Hz, for a noise tile of SNR 5."""
_NEGLIGIBLE_SNR = 0.3
"""SNR of the high-frequency tail of a waveform for which no rows are computed.

The quantization error of an estimate has nearly this SNR.
"""


def compute_noise_snr_threshold(area_s_hz: Array | float, false_alarm_probability: float = 1.0) -> Array:
    """Return the SNR that Gaussian noise exceeds with `false_alarm_probability` in any tile within `area_s_hz`."""
    return np.sqrt(2 * np.log(_TRIALS_PER_S_HZ * np.maximum(area_s_hz, 1) / false_alarm_probability))


@dataclass(frozen=True)
class Tile:
    snr: float
    time_s: float
    frequency_hz: float
    q: float

    @property
    def sigma_s(self) -> float:
        """The standard deviation of the tile's Gaussian amplitude envelope."""
        return self.q / (2 * math.sqrt(2) * math.pi * self.frequency_hz)


class QTiles:
    """The energy E of every tile of a segment, relative to the mean in noise. A tile's SNR is sqrt(2 E).

    A tile at frequency f filters the data with exp(-(Q (f' - f) / f)^2 / 4). Rows are 1 / Q apart in log frequency,
    which loses at most 3% of the SNR. The spacing in time loses at most as much.
    """

    def __init__(
        self,
        segment: Segment,
        *,
        f_min_hz: float = F_MIN_HZ,
        max_frequency_fraction: float = MAX_FREQUENCY_FRACTION,
        band_limiting_waveform: Array | None = None,
    ) -> None:
        """Compute the tiles of `segment`.

        If `band_limiting_waveform` is given, rows above its band may be omitted. For a scattered-light arch, those
        rows account for most of the cost.
        """
        self.segment, self._frequency_limits = segment, (f_min_hz, max_frequency_fraction)
        max_row_frequencies = (
            dict.fromkeys(Q_VALUES, math.inf)
            if band_limiting_waveform is None
            else _compute_max_row_frequencies(band_limiting_waveform)
        )
        groups_per_q = parallel_map(
            lambda q: _compute_row_groups(segment, f_min_hz, max_frequency_fraction, q, max_row_frequencies[q]),
            Q_VALUES,
        )
        self.row_groups = {key: plane for groups in groups_per_q for key, plane in groups.items()}
        """Energies of the rows that share a Q and a time axis, keyed by (Q, first row index, first sample)."""

    @property
    def planes(self) -> list[tuple[float, Plane]]:
        """The Q and the energies of each row group."""
        return [(key[0], plane) for key, plane in self.row_groups.items()]

    def recompute_changed_rows(self, segment: Segment) -> QTiles:
        """Return the tiles of `segment`, which is this segment after a subtraction. Unaffected rows are reused."""
        f_min_hz, max_frequency_fraction = self._frequency_limits
        tiles = QTiles(
            segment,
            f_min_hz=f_min_hz,
            max_frequency_fraction=max_frequency_fraction,
            band_limiting_waveform=segment.samples - self.segment.samples,
        )
        tiles.row_groups = self.row_groups | tiles.row_groups
        return tiles

    @cached_property
    def _column_maxima(self) -> list[Array]:
        return [plane.values.max(axis=0) for plane in self.row_groups.values()]

    def find_loudest(
        self, start: float = -math.inf, end: float = math.inf, band: tuple[float, float] = (0, math.inf)
    ) -> Tile:
        """Return the loudest tile centred between `start` and `end` (s) and in `band` (Hz). Its SNR is 0 if none is."""
        loudest = Tile(0.0, start, F_MIN_HZ, Q_VALUES[0])
        for (q, plane), column_maxima in zip(self.planes, self._column_maxima, strict=True):
            start_column, stop_column = plane.times.searchsorted((start, end))
            if 2 * column_maxima[start_column:stop_column].max(initial=0) <= loudest.snr**2:
                continue
            start_row, stop_row = plane.frequencies.searchsorted(band)
            energies = plane.values[start_row:stop_row, start_column:stop_column]
            if energies.size and (snr := math.sqrt(2 * energies.max())) > loudest.snr:
                row, column = np.unravel_index(energies.argmax(), energies.shape)
                loudest = Tile(
                    snr, float(plane.times[start_column + column]), float(plane.frequencies[start_row + row]), q
                )
        return loudest

    def find_peaks(self, get_snr_thresholds: Callable[[float, Array], Array], interval_s: float) -> list[Tile]:
        """Return the loudest above-threshold tile in each time interval of length `interval_s`, in time order.

        ``get_snr_thresholds(q, frequencies)`` returns the minimum SNR for each row.
        """
        peaks: dict[int, Tile] = {}
        for q, plane in self.planes:
            min_energies = get_snr_thresholds(q, plane.frequencies)[:, None] ** 2 / 2
            columns = np.flatnonzero(plane.values.max(axis=0) >= min_energies.min())
            energies = plane.values[:, columns] * (plane.values[:, columns] >= min_energies)
            times, snrs, rows = plane.times[columns], np.sqrt(2 * energies.max(axis=0)), energies.argmax(axis=0)
            for time, snr, frequency in zip(
                times.tolist(), snrs.tolist(), plane.frequencies[rows].tolist(), strict=True
            ):
                if snr > (
                    peaks[interval_index].snr if (interval_index := math.floor(time / interval_s)) in peaks else 0
                ):
                    peaks[interval_index] = Tile(snr, time, frequency, q)
        return [peaks[interval_index] for interval_index in sorted(peaks)]

    def compute_max_snrs(self, edges_s: Array) -> Array:
        """Return the maximum SNR between each pair of adjacent `edges_s`, which must be at least 1/8 s apart."""
        max_energies = np.zeros(len(edges_s) - 1)
        for (_, plane), maxima in zip(self.planes, self._column_maxima, strict=True):
            edge_indices, padded_maxima = plane.times.searchsorted(edges_s), np.append(maxima, np.float32(0))
            max_energies = np.maximum(
                max_energies,
                np.maximum.reduceat(padded_maxima, edge_indices)[:-1] * (edge_indices[1:] > edge_indices[:-1]),
            )
        return np.sqrt(2 * max_energies)


def _compute_max_row_frequencies(waveform: Array) -> dict[float, float]:
    """Return, for each Q, the highest row frequency that responds to `waveform`, in cycles per sample."""
    energies = 2 * np.abs(fft.rfft(waveform.astype(np.float32), norm="ortho")) ** 2
    tail_energies = np.cumsum(energies[::-1], dtype=float)
    band_edge = np.count_nonzero(tail_energies > _NEGLIGIBLE_SNR**2) / len(waveform)
    # At f (1 - half_bandwidth_times_q / Q), a row at f attenuates the waveform's total SNR to _NEGLIGIBLE_SNR.
    half_bandwidth_times_q = math.sqrt(2 * math.log(max(tail_energies[-1] / _NEGLIGIBLE_SNR**2, 1)))
    return {
        q: band_edge / (1 - half_bandwidth_times_q / q) if q > half_bandwidth_times_q else math.inf for q in Q_VALUES
    }


def _compute_row_groups(
    segment: Segment, f_min_hz: float, max_frequency_fraction: float, q: float, max_row_frequency: float
) -> dict[tuple[float, int, float], Plane]:
    sample_rate, wavelet, groups = segment.sample_rate, Morlet.from_q(q), {}
    frequencies = np.geomspace(
        f_min_hz,
        max_frequency_fraction * sample_rate,
        math.ceil(q * math.log(max_frequency_fraction * sample_rate / f_min_hz)) + 1,
    )
    normalization, max_hop = (
        np.float32(math.sqrt(2 * math.pi * wavelet.bandwidth)),
        1 << int(math.log2(sample_rate / 8)),
    )
    blocks = compute_critically_sampled_power(
        segment.samples, frequencies / sample_rate, wavelet, max_hop=max_hop, max_relative_frequency=max_row_frequency
    )
    for rows, first_sample, step_samples, power in blocks:
        power *= normalization
        times = segment.start + first_sample / sample_rate + step_samples / sample_rate * np.arange(power.shape[1])
        groups[q, rows.start, first_sample] = Plane(power, frequencies[rows], times)
    return groups
