"""Matched filtering with the template bank."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from scipy import fft, signal

from gwtk.core import Array
from gwtk.dsp.matched_filter import SPECTRUM_DURATION_S, compute_advance_phasors
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.tuning import PRIOR, SEARCH, TEMPLATE

Window = tuple[float, float]

_BLOCK_ROW_COUNT = 32
"""Number of templates that are transformed together. They fit in the CPU cache."""


class Peak(NamedTuple):
    waveform: CbcWaveform
    time: float
    snr: float

    @property
    def penalized_snr_squared(self) -> float:
        return self.snr**2 - self.waveform.prior_penalty

    def crop_to_data(self, detector: DetectorData) -> Peak:
        """Return this peak with a waveform that spans the valid interval of `detector`."""
        return self._replace(waveform=self.waveform.crop_to_interval(detector.valid_interval, self.time))


class _Templates:
    def __init__(self, parameters: Array) -> None:
        self.waveforms = [CbcWaveform(row) for row in parameters]
        chirp_mass = np.exp(parameters[0, 0])
        self.is_long = bool(chirp_mass < TEMPLATE.long_chirp_mass)
        self.decimation = 1 if self.is_long else 2 * min(2 * int(chirp_mass / TEMPLATE.long_chirp_mass), 4)
        """Heavy templates are short, so a fraction of the data, and of the frequency bins, suffices."""
        self.conjugates = np.array([CbcWaveform(row).strain.conj() for row in parameters])
        self.common_indices = np.flatnonzero(parameters[:, 1] > 1 / 4 - 2 * PRIOR.mass_ratio_sigma)
        """Local searches omit the rare mass ratios, whose templates would match most glitches best."""
        self.decimated = self.conjugates[self.common_indices, :: self.decimation].copy()
        self.powers = self.conjugates.real**2 + self.conjugates.imag**2


class SubBank:
    """Templates of similar chirp mass, weighted by one detector's noise."""

    def __init__(self, templates: _Templates, detector: DetectorData) -> None:
        self.is_long, self._templates = templates.is_long, templates
        self._gain = detector.gain[: templates.conjugates.shape[1]]
        self._norms = np.sqrt(templates.powers @ self._gain**2) + np.float32(1e-20)
        self._long_series: SnrSeries | None = None

    def find_peaks(self, spectrum: Array, window: Window, protected_windows: Sequence[Window]) -> Iterator[Peak]:
        """Yield the loudest peak in `window`, and the loudest in each protected window."""
        weighted = spectrum[: len(self._gain)] * self._gain
        series = self._long_series or _filter_data(self._templates, self._norms, weighted)
        if self.is_long:
            self._long_series = series  # it is expensive, and subtracting other signals hardly changes it
        for row, time, snr in map(series.find_maximum, [window, *protected_windows]):
            if snr:
                yield Peak(self._templates.waveforms[row], time, snr)

    def find_local_peak(self, spectrum: Array, window: Window) -> Peak:
        """Return the loudest peak in a short window, from only as much data as a template is long."""
        decimation, bin_count = self._templates.decimation, len(self._gain)
        duration_s = SPECTRUM_DURATION_S / decimation
        start = sum(window) / 2 + TEMPLATE.taper_s - duration_s
        samples = fft.ifft(spectrum[:bin_count] * self._gain * compute_advance_phasors(bin_count, start))
        weighted = fft.fft(samples[: bin_count // decimation] * _get_taper(bin_count, decimation))
        indices = self._templates.common_indices
        series = SnrSeries(self._templates.decimated, self._norms[indices], weighted, duration_s)
        row, time, snr = series.find_maximum((window[0] - start, window[1] - start))
        return Peak(self._templates.waveforms[indices[row]], start + time, snr)


class SnrSeries:
    """The maximum SNR over templates as a function of time, for the frequency series of `duration_s` of data."""

    def __init__(self, conjugates: Array, norms: Array, spectrum: Array, duration_s: float) -> None:
        self._conjugates, self._norms, self._spectrum, self._duration_s = conjugates, norms, spectrum, duration_s
        maxima = []
        for first in range(0, len(conjugates), _BLOCK_ROW_COUNT):
            rows = slice(first, first + _BLOCK_ROW_COUNT)
            snrs = np.abs(fft.ifft(conjugates[rows] * spectrum, norm="forward", overwrite_x=True))
            maxima.append(np.multiply(snrs, 1 / norms[rows, None], out=snrs).max(axis=0))
        self._snrs, self._block_indices = np.max(maxima, axis=0), np.argmax(maxima, axis=0)

    def find_maximum(self, window: Window) -> tuple[int, float, float]:
        """Return the template's index, the time and the SNR. The SNR is zero for an empty window."""
        size = len(self._snrs)
        first, last = (round(time / self._duration_s * size) for time in window)
        if last <= first:
            return 0, window[0], 0.0
        column = first + int(self._snrs.take(range(first, last), mode="wrap").argmax())
        # Between the samples, another template of the block can be the best.
        columns = column + np.array([-1, 0, 1]) / 3
        shifted = self._spectrum * compute_advance_phasors(size, SPECTRUM_DURATION_S * columns / size)
        first_row = _BLOCK_ROW_COUNT * int(self._block_indices[column % size])
        rows = slice(first_row, first_row + _BLOCK_ROW_COUNT)
        snrs = np.abs(np.vecdot(shifted.conj(), self._conjugates[rows, None])) / self._norms[rows, None]
        row, offset = np.unravel_index(snrs.argmax(), snrs.shape)
        return first_row + int(row), float(columns[offset]) / size * self._duration_s, float(snrs.max())


@cached(LRUCache(64), key=lambda templates, *arrays: (templates, *(array.tobytes() for array in arrays)), lock=Lock())
def _filter_data(templates: _Templates, norms: Array, weighted: Array) -> SnrSeries:
    """Filter with all `templates`. A trigger's searches with and without the other detectors share the result."""
    return SnrSeries(templates.conjugates, norms, weighted, SPECTRUM_DURATION_S)


def weight_bank(detector: DetectorData) -> list[SubBank]:
    return [SubBank(templates, detector) for templates in _load_bank()]


@cache
def _get_taper(bin_count: int, decimation: int) -> Array:
    """Return the window of a short search. Its scale keeps the SNR of the decimated templates."""
    window = signal.windows.tukey(bin_count // decimation, 2 * SEARCH.merger_window_s)
    return np.asarray((decimation * window).astype(np.float32))


@cache
def _load_bank() -> list[_Templates]:
    """Return the templates in groups of about an octave of chirp mass."""
    parameters = np.loadtxt(Path(__file__).with_name("bank.csv"), delimiter=",")
    boundaries = np.searchsorted(parameters[:, 0], np.log(TEMPLATE.long_chirp_mass * 2.0 ** np.arange(-2, 3)))
    return [_Templates(group) for group in np.split(parameters, boundaries)]
