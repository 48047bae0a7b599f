"""Frequency series of the 10 s around a trigger, normalized so that their inner product is the matched filter."""

import numpy as np
from scipy import fft

from gwtk.core import Array, Segment

SPECTRUM_DURATION_S = 10
"""Duration of the data, centred on the trigger (time zero). The bin spacing is the reciprocal of this."""


def build_frequency_grid(f_max_hz: float) -> Array:
    """Return the frequencies in Hz of the bins below `f_max_hz`."""
    return np.arange(int(f_max_hz * SPECTRUM_DURATION_S)) / SPECTRUM_DURATION_S


def compute_spectrum(segment: Segment, bin_count: int) -> Array:
    """Return the first `bin_count` bins of the spectrum, scaled so that their squared magnitudes sum to SNR²."""
    span, phasors = _compute_span_and_phasors(segment, bin_count)
    values = fft.rfft(segment.samples[span], norm="ortho")[:bin_count]
    return np.pad(values, (0, bin_count - len(values))) * phasors


def compute_time_series(spectrum: Array, segment: Segment) -> Array:
    """Invert `compute_spectrum`. The result is on the time grid of `segment`, and is zero outside the 10 s."""
    span, phasors = _compute_span_and_phasors(segment, len(spectrum))
    samples = np.zeros(len(segment.samples))
    samples[span] = fft.irfft(spectrum / phasors, span.stop - span.start, norm="ortho")
    return samples


def compute_advance_phasors(bin_count: int, advance_s: float | Array) -> Array:
    """Return exp(2 pi i f `advance_s`), which shifts a waveform earlier, with shape (*advance_s.shape, bin_count).

    It is computed as the outer product of a coarse and a fine table, which avoids most complex exponentials.
    """
    exponent_step = 2j * np.pi / SPECTRUM_DURATION_S * np.asarray(advance_s)[..., None, None]
    coarse, fine = np.exp(exponent_step * np.arange(0, bin_count, 64)[:, None]), np.exp(exponent_step * np.arange(64))
    products = coarse.astype(np.complex64) * fine.astype(np.complex64)
    return np.asarray(products.reshape(*np.shape(advance_s), 64 * coarse.shape[-2])[..., :bin_count])


def _compute_span_and_phasors(segment: Segment, bin_count: int) -> tuple[slice, Array]:
    """Return the sample indices to transform, and the factors that normalize the FFT and refer it to the trigger."""
    start_index = segment.span(-SPECTRUM_DURATION_S / 2, 0).start
    start_s = segment.start + start_index / segment.sample_rate
    phasors = np.sqrt(2) * compute_advance_phasors(bin_count, -start_s)
    return slice(start_index, start_index + round(SPECTRUM_DURATION_S * segment.sample_rate)), phasors
