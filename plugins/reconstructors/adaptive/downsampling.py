"""Selection of the lowest sample rate that represents a glitch. The cost of a fit is proportional to the rate."""

import math

from scipy import fft

from gwtk.core import Array, Segment
from gwtk.dsp.spectrograms import compute_window_sizes, find_loud_pixels
from gwtk.dsp.stft import OVERLAP_FACTOR
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.plugins.reconstructors.adaptive.tuning import TUNING


def downsample_segment(segment: Segment, mask_f_max_hz: float) -> Segment:
    """Return `segment` at a lower rate, or unchanged if it is not oversampled or has power above the new band.

    `mask_f_max_hz` is a frequency that the glitch is known to reach, even if no single pixel there is significant.
    """
    candidates = (TUNING.low_sample_rate_hz, TUNING.low_band_hz), (TUNING.standard_sample_rate_hz, math.inf)
    for rate, f_max_hz in candidates:
        cutoff_hz = (1 - TUNING.taper_fraction) * rate / 2
        if 2 * rate <= segment.sample_rate and mask_f_max_hz < f_max_hz and not _has_power_above(segment, cutoff_hz):
            size = 2 * round(len(segment.samples) * rate / segment.sample_rate / 2)
            response = None if segment.response is None else segment.response[: size // 2 + 1]
            exact_rate = segment.sample_rate * size / len(segment.samples)
            return Segment(resample_series(segment.samples, size), exact_rate, segment.start, response)
    return segment


def resample_series(series: Array, sample_count: int) -> Array:
    """Resample the last axis by Fourier interpolation, preserving in-band energy and unit noise variance."""
    if series.shape[-1] == sample_count:
        return series
    resampled: Array = fft.irfft(fft.rfft(series, norm="ortho"), sample_count, norm="ortho")
    return resampled


def _has_power_above(segment: Segment, cutoff_hz: float) -> bool:
    # Without the high-pass filter, a loud arch would leak into the wide frequency bins of short windows.
    size, rate, half_window_s = len(segment.samples), segment.sample_rate, TUNING.half_window_s
    gain = compute_cosine_ramp(fft.rfftfreq(size, 1 / rate), (1 - TUNING.taper_fraction) * cutoff_hz, cutoff_hz)
    filtered = segment.with_samples(fft.irfft(fft.rfft(segment.samples) * gain, size))
    pixel_count = 2 * half_window_s * (rate / 2 - cutoff_hz) * OVERLAP_FACTOR * len(compute_window_sizes(rate))
    threshold = TUNING.compute_threshold(pixel_count)
    times = -half_window_s, half_window_s
    return bool(find_loud_pixels(filtered, times, threshold, lambda frequencies, _: frequencies > cutoff_hz))
