"""The short-time Fourier transform (STFT), its inverse, and a triangular filter bank for its power.

`scipy.signal.ShortTimeFFT` transforms one window at a time, and takes 3 to 8 times as long on a trigger's segment.
"""

from functools import lru_cache

import numpy as np
from scipy import fft

from gwtk.core import Array

OVERLAP_FACTOR = 4
"""The ratio of window size to hop that `compute_inverse_stft` requires."""


def compute_stft(x: Array, window_size: int, hop: int) -> Array:
    """Return the spectra of the Hann windows that fit in `x`, with shape (windows, bins).

    `window_size` and `hop` are in samples. Unit-variance white noise has unit power.
    """
    windows = np.lib.stride_tricks.sliding_window_view(x, window_size)[::hop]
    return np.asarray(fft.rfft(windows * _build_hann_window(window_size).astype(x.dtype)))


def compute_inverse_stft(spectra: Array) -> Array:
    """Invert `compute_stft` by weighted overlap-add, for a hop of the window size divided by `OVERLAP_FACTOR`.

    The result is exact except within one window of each end.
    """
    window_count, window_size = len(spectra), 2 * (spectra.shape[1] - 1)
    blocks = (fft.irfft(spectra) * _build_hann_window(window_size)).reshape(window_count, OVERLAP_FACTOR, -1)
    overlap_sum = np.zeros((window_count + OVERLAP_FACTOR - 1, window_size // OVERLAP_FACTOR))
    for offset in range(OVERLAP_FACTOR):
        overlap_sum[offset : offset + window_count] += blocks[:, offset]
    return np.asarray(overlap_sum.ravel() * (window_size / OVERLAP_FACTOR))


def compute_centred_stft(x: Array, window_size: int, hop: int) -> Array:
    """Return the zero-padded STFT with shape (bins, ceil(len(x) / hop)). Column k is centred on sample k * `hop`."""
    spectra = compute_stft(
        np.pad(np.asarray(x, float), (window_size // 2, window_size - window_size // 2 - 1)), window_size, hop
    )
    return spectra.T


@lru_cache(maxsize=32)
def _build_hann_window(size: int) -> Array:
    return np.asarray(np.hanning(size + 1)[:-1] / np.sqrt(0.375 * size))


def compute_band_power(x: Array, sample_rate: float, centre_frequencies: Array, window_size: int, hop: int) -> Array:
    """Return the power of `compute_centred_stft`, averaged under a triangular filter at each of `centre_frequencies`.

    A filter's half-width is the local spacing of the centres, and at least one bin.
    """
    power: Array = np.abs(compute_centred_stft(x, window_size, hop)) ** 2
    bin_frequencies: Array = fft.rfftfreq(window_size, 1 / sample_rate)
    half_widths = np.maximum(np.gradient(centre_frequencies) if len(centre_frequencies) > 1 else 0, bin_frequencies[1])
    weights = np.maximum(
        1 - np.abs(bin_frequencies - centre_frequencies[:, None]) / np.reshape(half_widths, (-1, 1)), 0
    )
    return (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)) @ power
