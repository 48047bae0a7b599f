"""Estimation of the noise ASD, and whitening and unwhitening with it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage, special

from gwtk.core import Array
from gwtk.dsp import stft
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.dsp.tiles import F_MIN_HZ, MAX_FREQUENCY_FRACTION


@dataclass(frozen=True)
class PsdTuning:
    periodogram_s: float = 4.0
    """Length of a periodogram, and so of the whitening filter. Bins of 0.25 Hz resolve the lines."""
    min_periodogram_count: int = 10
    """Half-overlapping periodograms that must fit in the data. They are shortened until this many do."""
    smoothing_hz: float = 8.0
    """Width of the median filter. An unsmoothed estimate makes every loud glitch ring."""
    line_power_ratio: float = 2.5
    """Power ratio that distinguishes a line from the smoothed PSD, and within which a line's power is stationary."""
    spectrogram_window_s: float = 0.5
    """Window in which transients and drifts are detected. It resolves the gaps between arches and their harmonics."""
    false_alarm_probability: float = 5e-4
    """Probability that Gaussian noise passes an outlier test: in a pixel, a smoothing window or a search over tiles."""
    clipping_iteration_count: int = 4
    min_white_power_fraction: float = 0.1
    """Lower limit on the PSD of whitened input, relative to its median, so that stop bands are not amplified."""
    highpass_hz: tuple[float, float] = (6.0, 9.0)
    """Transition band of the whitening filter's high-pass."""
    edge_s: float = 1.0
    """Data at each end that whitening corrupts."""
    white_edge_s: float = 0.25
    """`edge_s` for input that is already white, and the minimum distance of a trigger from a gap or an end."""
    taper_fraction: float = 0.75
    """Fraction of the edge over which the input is tapered. The output fades in over the remainder."""
    trend_log_frequency_sigma: float = 0.1
    """Gaussian smoothing of the ASD's trend, in ln Hz."""
    max_log_asd_scatter: float = 0.35
    """Deviation of the floor from its trend, in ln ASD, up to which it is attributed to estimation error."""

    @property
    def outlier_power(self) -> float:
        """The power that one pixel of Gaussian noise exceeds with `false_alarm_probability`."""
        return -math.log(self.false_alarm_probability)


PSD = PsdTuning()
HIGHPASS_HZ = PSD.highpass_hz
HANN_MAIN_LOBE_BINS = 5
"""Bins that the main lobe of a Hann window spans, including its nulls."""
_NEIGHBOURHOOD_GAMMA_SHAPE = 5.2
"""Number of independent values in 3 x 3 pixels of a Hann spectrogram with 50% overlap."""


@dataclass(frozen=True)
class NoiseAsd:
    """The noise's amplitude spectral density (ASD), scaled so that dividing a spectrum by it gives unit variance."""

    frequencies: Array
    amplitude: Array
    floor: Array
    """The broadband noise floor: `amplitude` without its spectral lines."""
    sample_rate: float
    is_white: bool = False
    """Whether the noise is known to be flat, apart from lines."""
    transient_fraction: tuple[Array, Array] | None = None
    """Frequencies, and the fraction of the median power at each that was due to transients."""

    @classmethod
    def from_samples(cls, x: Array, sample_rate: float, *, is_white: bool = False) -> NoiseAsd:
        """Estimate the ASD of the stationary noise in `x`, in which missing samples are NaN.

        A median Welch estimate resolves the lines, but transients bias it upwards: a scattering train contaminates
        every periodogram. That bias is measured in a spectrogram with shorter windows, and divided out. If
        `is_white` is set, this correction is skipped, which preserves the weighting by the user's PSD.
        """
        noise_asd = cls._estimate_median_welch(x, sample_rate, is_white)
        return noise_asd if is_white else noise_asd._remove_transient_bias(x)

    @classmethod
    def _estimate_median_welch(cls, x: Array, sample_rate: float, is_white: bool) -> NoiseAsd:
        """Return the median of the half-overlapping Hann periodograms that contain no NaN, smoothed between lines.

        This is Welch's method (1967, IEEE Trans. Audio Electroacoust. 15, 70) with the median of Allen et al.
        (arXiv:gr-qc/0509116).
        """
        missing_indices = np.flatnonzero(np.isnan(x))
        max_contiguous_count = np.diff(missing_indices, prepend=-1, append=len(x)).max() - 1
        max_periodogram_s = (
            min(2 * (len(x) - len(missing_indices)) / (PSD.min_periodogram_count + 1), max_contiguous_count / 2)
            / sample_rate
        )
        periodogram_s = min(PSD.periodogram_s, 2.0 ** np.floor(np.log2(max_periodogram_s)))
        window_size = 2 * round(periodogram_s * sample_rate / 2)
        start_indices = np.arange(0, len(x) - window_size + 1, window_size // 2)
        start_indices = start_indices[
            np.searchsorted(missing_indices, start_indices)
            == np.searchsorted(missing_indices, start_indices + window_size)
        ]
        scale = np.nanmax(np.abs(x))  # prevents overflow and underflow of the squared samples
        periodograms = _compute_periodograms(np.asarray(x, float) / scale, start_indices, window_size)
        frequencies = fft.rfftfreq(window_size, 1 / sample_rate)

        sorted_powers = np.sort(periodograms, axis=0)  # several times faster than np.median's partition
        power = (sorted_powers[(len(sorted_powers) - 1) // 2] + sorted_powers[len(sorted_powers) // 2]) / 2
        floor = ndimage.median_filter(power, int(PSD.smoothing_hz * periodogram_s) | 1, mode="mirror")
        min_power = (PSD.min_white_power_fraction if is_white else 1e-8) * np.median(floor) + 1e-60
        # A filter's stop band contains no noise, so it is excluded from the normalization.
        is_passband = floor >= min(min_power, floor.max())
        floor = np.maximum(floor, min_power)
        # The median of few exponential values has a long tail, which follows from its beta-distributed quantile.
        rank, trial_count = (len(start_indices) + 1) / 2, PSD.smoothing_hz * periodogram_s
        outlier_ratio = -np.log2(special.betaincinv(rank, rank, PSD.false_alarm_probability / trial_count))
        is_line = ndimage.binary_dilation(power > max(PSD.line_power_ratio, outlier_ratio) * floor)
        psd = np.where(is_line, np.maximum(power, floor), floor)
        # One factor corrects the bias of both medians. The median of a unit exponential distribution is ln 2.
        scale *= np.sqrt(np.median(periodograms[:, is_passband] / psd[is_passband]) / np.log(2))
        return cls(frequencies, scale * np.sqrt(psd), scale * np.sqrt(floor), sample_rate, is_white)

    def _remove_transient_bias(self, x: Array) -> NoiseAsd:
        """Return this ASD, lowered to the power of `x` outside its transients."""
        window_size = 2 * fft.next_fast_len(round(PSD.spectrogram_window_s * self.sample_rate / 2), real=True)
        margin = round(self.edge_s * self.sample_rate)
        spans = np.flatnonzero(np.diff(np.isfinite(x), prepend=False, append=False)).reshape(-1, 2)
        spectra = [
            stft.compute_stft(
                self.whiten(x[start:stop], taper_s=self.edge_s)[margin:-margin].astype(np.float32),
                window_size,
                window_size // 2,
            )
            for start, stop in spans
            if stop - start >= window_size + 2 * margin
        ]
        if not spectra:
            return self
        frequencies = fft.rfftfreq(window_size, 1 / self.sample_rate)
        # Notches and the high-pass ramp attenuate the noise too, which must not be mistaken for a lower floor.
        transmission = (self.compute_whitening_gain(self.frequencies) * self.floor) ** 2
        transmission = ndimage.uniform_filter1d(transmission, max(round(frequencies[1] / self.frequencies[1]), 1))
        expected_power = np.maximum(np.interp(frequencies, self.frequencies, transmission), 1e-6).astype(np.float32)
        fraction = _estimate_stationary_fraction(np.abs(np.concatenate(spectra)) ** 2 / expected_power)
        is_passband = frequencies >= F_MIN_HZ
        factor = np.sqrt(np.interp(self.frequencies, frequencies[is_passband], fraction[is_passband]))
        floor = ndimage.median_filter(
            self.floor * factor, int(PSD.smoothing_hz / self.frequencies[1]) | 1, mode="mirror"
        )
        amplitude = np.where(self.amplitude > self.floor, self.amplitude, self.floor * factor)
        is_line = (self.amplitude > self.floor) | (amplitude > np.sqrt(PSD.line_power_ratio) * floor)
        return replace(
            self,
            transient_fraction=(frequencies, is_passband * (1 - fraction)),
            amplitude=np.where(is_line, np.maximum(amplitude, floor), floor),
            floor=floor,
        )

    @property
    def edge_s(self) -> float:
        """The duration at each end of the data that whitening corrupts."""
        return PSD.white_edge_s if self.is_white else PSD.edge_s

    @property
    def one_sided_asd(self) -> Array:
        """The one-sided amplitude spectral density, in the data's unit per root hertz."""
        return np.asarray(self.amplitude * np.sqrt(2 / self.sample_rate))

    def adjust_floor(self, frequencies: Array, asd: Array, duration_s: float) -> NoiseAsd:
        """Return this estimate from `duration_s` of data, moved towards `asd` as far as its error allows.

        A lower ASD would turn stationary noise into glitches, and a higher one would hide glitches. The estimate's
        lines are preserved, as is its floor wherever `asd` is NaN or undefined.
        """
        log_asd = np.interp(self.frequencies, frequencies, np.log(asd * np.sqrt(self.sample_rate / 2)), np.nan, np.nan)
        # The median of exponential powers has 1 / ln 2 of the error of their mean, and the amplitude half of that.
        sigma = 1 / (2 * np.log(2) * np.sqrt(PSD.smoothing_hz * duration_s))
        log_ratio = np.nan_to_num(log_asd - np.log(self.floor)).clip(-sigma, 3 * sigma)
        filter_size = int(PSD.smoothing_hz / self.frequencies[1]) | 1
        floor = self.floor * np.exp(ndimage.median_filter(log_ratio, filter_size, mode="mirror"))
        amplitude = np.where(self.amplitude > self.floor, np.maximum(self.amplitude, floor), floor)
        return replace(self, amplitude=amplitude, floor=floor)

    def scale_amplitude(self, frequencies: Array, factors: Array) -> NoiseAsd:
        """Return this ASD multiplied by `factors`, which are interpolated linearly from `frequencies` (Hz)."""
        bin_factors = np.interp(self.frequencies, frequencies, factors)
        return replace(self, amplitude=self.amplitude * bin_factors, floor=self.floor * bin_factors)

    def notch_band(self, x: Array, f_low_hz: float, f_high_hz: float) -> NoiseAsd:
        """Return this ASD, raised between `f_low_hz` and `f_high_hz` to the maximum over the periodograms of `x`.

        Whitening with the result suppresses a line that wanders within that band.
        """
        window_size, scale = min(2 * (len(self.frequencies) - 1), len(x) // 4 * 2), np.abs(x).max()
        peak_spectrum = _compute_periodograms(
            x / scale, np.arange(0, len(x) - window_size + 1, window_size // stft.OVERLAP_FACTOR), window_size
        ).max(axis=0)
        # Widen the peaks: the line drifts further at the ends of the data, and whitening interpolates between bins.
        peak_spectrum = scale * np.sqrt(ndimage.maximum_filter1d(peak_spectrum, HANN_MAIN_LOBE_BINS))
        peak_amplitude = np.interp(self.frequencies, fft.rfftfreq(window_size, 1 / self.sample_rate), peak_spectrum)
        is_in_band = (self.frequencies >= f_low_hz) & (self.frequencies <= f_high_hz)
        # The line also biases the floor upwards, which would inflate every glitch estimate in the band.
        interpolated_floor = np.interp(self.frequencies, self.frequencies[~is_in_band], self.floor[~is_in_band])
        return replace(
            self,
            amplitude=np.maximum(self.amplitude, peak_amplitude * is_in_band),
            floor=np.minimum(self.floor, interpolated_floor),
        )

    def whiten(self, x: Array, *, taper_s: float) -> Array:
        """Return `x` whitened to unit variance, as float64. The corrupted `taper_s` at each end is tapered to zero."""
        edge_distances = np.minimum(np.arange(len(x)), np.arange(len(x))[::-1]) / (taper_s * self.sample_rate)
        is_in_taper = edge_distances < 1
        tapered = x - x.mean()
        tapered[is_in_taper] *= _compute_taper(edge_distances[is_in_taper])
        fft_size = fft.next_fast_len(len(x), real=True)
        gain = self.compute_whitening_gain(fft.rfftfreq(fft_size, 1 / self.sample_rate))
        whitened: Array = fft.irfft(fft.rfft(tapered, fft_size) * gain, fft_size)[: len(x)]
        whitened[is_in_taper] *= compute_cosine_ramp(edge_distances[is_in_taper], PSD.taper_fraction, 1)
        return whitened

    def whiten_to_edges(self, x: Array, edges: tuple[bool, bool]) -> Array:
        """Whiten `x`. `edges` has one flag each for the start and the end; a flagged end is not tapered."""
        whitened, rate = self.whiten(x, taper_s=self.edge_s), self.sample_rate
        if not any(edges):
            return whitened
        sample_count = min(len(x), round(2 * PSD.periodogram_s * rate))
        fade_end_s = min(PSD.periodogram_s, len(x) / rate) - self.edge_s
        weights = compute_cosine_ramp(
            np.arange(sample_count)[::-1] / rate, max(fade_end_s, 2 / rate), min(self.edge_s, fade_end_s) / 2
        )
        for direction, is_edge in zip((-1, 1), edges, strict=True):
            if is_edge:
                tail = whitened[::direction][-sample_count:]
                tail += weights * (self._whiten_causally(x[::direction][-sample_count:]) - tail)
        return whitened

    def _whiten_causally(self, x: Array) -> Array:
        """Whiten `x` as if it were continued by its optimal linear prediction. Only its start is tapered.

        The minimum-phase whitening filter, from the folded cepstrum, is causal, so its output is valid up to the last
        sample, and is zero for the prediction. An all-pass filter then restores the zero phase.
        """
        fft_size = 2 * fft.next_fast_len(len(x), real=True)
        frequencies = fft.rfftfreq(fft_size, 1 / self.sample_rate)
        cepstrum = fft.irfft(np.log(self._interpolate_inverse_amplitude(frequencies)))
        cepstrum[1 : fft_size // 2] *= 2
        cepstrum[fft_size // 2 + 1 :] = 0
        causal_gain = np.exp(fft.rfft(cepstrum))
        tapered = (x - x.mean()) * _compute_taper(np.arange(len(x)) / (self.edge_s * self.sample_rate))
        innovations = fft.irfft(fft.rfft(tapered, fft_size) * causal_gain)[: len(x)]
        innovations *= compute_cosine_ramp(np.arange(len(x)) / (self.edge_s * self.sample_rate), PSD.taper_fraction, 1)
        whitened: Array = fft.irfft(
            fft.rfft(innovations, fft_size) * (self.compute_whitening_gain(frequencies) / causal_gain)
        )[: len(x)]
        return whitened

    def compute_whitening_gain(self, frequencies: Array) -> Array:
        """Return the gain of the zero-phase whitening filter, including its high-pass, at `frequencies` (Hz)."""
        return compute_cosine_ramp(frequencies, *HIGHPASS_HZ) * self._interpolate_inverse_amplitude(frequencies)

    def unwhiten(self, whitened: Array) -> Array:
        """Convert a `whitened` waveform to strain. It must be zero at both ends, because the filter is circular."""
        frequencies = fft.rfftfreq(len(whitened), 1 / self.sample_rate)
        gain = compute_cosine_ramp(frequencies, *HIGHPASS_HZ) / self._interpolate_inverse_amplitude(frequencies)
        return np.asarray(fft.irfft(fft.rfft(whitened) * gain, len(whitened)))

    def compute_trend(self, frequencies: Array) -> Array:
        """Return the noise floor at `frequencies` (Hz), smoothed with a Gaussian in log frequency."""
        if self.is_white:
            return np.full(len(frequencies), np.median(self.floor))
        log_step = 1 / (PSD.periodogram_s * HIGHPASS_HZ[1])  # one bin at the lowest frequency, in ln Hz
        edges = np.exp(np.arange(np.log(HIGHPASS_HZ[1]), np.log(self.frequencies[-1]), log_step))
        log_floor_integral = np.interp(edges, self.frequencies, np.cumsum(np.log(self.floor)) * self.frequencies[1])
        log_trend = ndimage.gaussian_filter1d(
            np.diff(log_floor_integral) / np.diff(edges), PSD.trend_log_frequency_sigma / log_step, mode="nearest"
        )
        return np.asarray(np.exp(np.interp(frequencies, np.sqrt(edges[1:] * edges[:-1]), log_trend)))

    def compute_response(self, sample_count: int) -> Array:
        """Return the whitening gain divided by its smooth trend, at the ``rfft`` bins of `sample_count` samples."""
        frequencies = fft.rfftfreq(sample_count, 1 / self.sample_rate)
        # A deviation from the trend that exceeds the estimation error is real structure of the floor.
        log_deviation = np.log(self.compute_trend(self.frequencies) / self.floor)
        scatter = PSD.max_log_asd_scatter * np.tanh(log_deviation / PSD.max_log_asd_scatter)
        trend = np.exp(scatter) * self.floor
        response: Array = np.interp(frequencies, self.frequencies, trend / self.amplitude)
        return response * compute_cosine_ramp(frequencies, *HIGHPASS_HZ)

    def compute_peak_to_median_ratio(self) -> float:
        """Return the ratio of the maximum to the median of the half-octave noise floors, within the tiles' band."""
        octaves = np.arange(0, np.log2(MAX_FREQUENCY_FRACTION * self.sample_rate / F_MIN_HZ), 1 / 2)
        edges = np.searchsorted(self.frequencies, F_MIN_HZ * 2**octaves)
        levels = [np.median(band) for band in np.split(self.floor, edges)[1:-1]]
        return float(np.max(levels) / np.median(levels))

    def _interpolate_inverse_amplitude(self, frequencies: Array) -> Array:
        return np.interp(frequencies, self.frequencies, 1 / self.amplitude)


def _compute_taper(distances: Array) -> Array:
    """Return a Gaussian step, which leaks far less of the loud low frequencies than a cosine does.

    The `distances` from the end of the data are in units of the edge's duration.
    """
    return np.asarray(special.ndtr(special.ndtri(1e-7) * (1 - 2 * distances / PSD.taper_fraction)))


def _estimate_stationary_fraction(power: Array) -> Array:
    """Return the fraction of the assumed noise power that is stationary, for each bin of a (times, bins) spectrogram.

    This is iterative sigma clipping: 3 x 3 neighbourhoods that are outliers at the current level are rejected, and
    the level becomes the mean of the other pixels. It starts from the lower quartile, because a dense train has no
    outliers relative to its own mean. The fraction is 1 in bins where nothing is rejected.
    """
    gamma_shape = _NEIGHBOURHOOD_GAMMA_SHAPE
    local_power = _sum_neighbourhoods(power) * np.float32(gamma_shape / (3 * 3))
    lower_quartile = np.sort(local_power, axis=0)[len(power) // 4]
    level = np.minimum(lower_quartile / np.float32(special.gammaincinv(gamma_shape, 1 / 4)), 1)
    threshold = np.float32(special.gammainccinv(gamma_shape, PSD.false_alarm_probability))
    for _ in range(PSD.clipping_iteration_count):
        is_kept = ~_sum_neighbourhoods(local_power > threshold * level)
        total = ndimage.uniform_filter1d((power * is_kept).sum(axis=0), 3)
        count = ndimage.uniform_filter1d(is_kept.sum(axis=0, dtype=np.float32), 3)
        # The previous level counts as one pixel, so a bin that is entirely rejected keeps it.
        level = (total + level) / (count + 1)
    # A level under 1 is attributed to transients only as far as their rejection lowered the mean.
    mean_power = ndimage.uniform_filter1d(power.mean(axis=0), 3)
    return np.asarray(np.clip((level + 1e-6) / np.minimum(mean_power + 1e-6, 1), 1e-6, 1))


def _sum_neighbourhoods(values: Array) -> Array:
    """Return the sum over each pixel's 3 x 3 neighbourhood. For booleans this is a dilation."""
    padded = np.pad(values, 1, mode="edge")
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return np.asarray(rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:])


def _compute_periodograms(x: Array, start_indices: Array, window_size: int) -> Array:
    """Return Hann periodograms with shape (len(start_indices), bins). Unit-variance white noise has unit power."""
    windows = np.lib.stride_tricks.sliding_window_view(x, window_size)[start_indices]
    windows -= windows.mean(axis=1, keepdims=True)
    windows *= np.hanning(window_size + 1)[:-1]
    return np.asarray(np.abs(fft.rfft(windows)) ** 2 / (0.375 * window_size))
