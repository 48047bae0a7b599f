"""One detector's whitened data as a frequency series, in which an inner product is a matched filter."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from gwtk.config.tuning import CONDITIONING
from gwtk.core import Array
from gwtk.dsp import matched_filter
from gwtk.method.conditioning.stop_bands import compute_signal_gain, find_stop_band
from gwtk.method.conditioning.whitening import WhitenedStrain
from gwtk.method.signal_search.tuning import SEARCH, TEMPLATE


@dataclass(frozen=True, eq=False)
class DetectorData:
    """Times are seconds from the center of the data, which is the trigger in a search."""

    name: str
    spectrum: Array
    """Scaled so that its squared magnitudes sum to SNR²."""
    gain: Array
    """The whitening filter's response to a signal, at an arbitrary scale."""
    reference_asd: float | None
    """Strain per root hertz where `gain` is 1. None if the data is not calibrated strain."""
    valid_interval: tuple[float, float]
    is_triggered: bool = False
    duration_s: float = matched_filter.SPECTRUM_DURATION_S
    transient_fraction: tuple[Array, Array] | None = None
    """Frequencies, and the fraction of the median power at each that is due to transients, such as scattering."""
    is_high_passed: bool = False
    """Whether a user's filter has a stop band below the most sensitive band, and so may have shifted the phase."""

    @classmethod
    def from_whitened(cls, whitened: WhitenedStrain, f_max_hz: float) -> DetectorData:
        """Transform the data around a trigger. Bins above the Nyquist frequency are zero, and have zero gain."""
        frequencies, half_duration = (
            matched_filter.build_frequency_grid(f_max_hz),
            matched_filter.SPECTRUM_DURATION_S / 2,
        )
        gain, reference_asd = compute_signal_gain(whitened.noise_asd, frequencies)
        spectrum = matched_filter.compute_spectrum(whitened.segment, len(frequencies)).astype(np.complex64)
        (start, end), edges = whitened.valid_interval, whitened.whitener.untapered_edges
        # Data is valid up to an untapered edge. A template's taper lies beyond the end, so it hides no merger.
        start, end = start - edges[0] * whitened.tapers_s[0], end + edges[1] * (whitened.tapers_s[1] + TEMPLATE.taper_s)
        valid_interval = max(start, -half_duration), min(end, half_duration)
        is_high_passed = bool(
            find_stop_band(whitened.noise_asd, frequencies)[frequencies < CONDITIONING.bucket_hz[0]].any()
        )
        return cls(
            whitened.detector,
            spectrum,
            gain.astype(np.float32),
            reference_asd,
            valid_interval,
            transient_fraction=whitened.noise_asd.transient_fraction,
            is_high_passed=is_high_passed,
        )

    @cached_property
    def frequencies(self) -> Array:
        return np.arange(len(self.spectrum), dtype=np.float32) / np.float32(self.duration_s)

    @cached_property
    def log_frequencies(self) -> Array:
        return np.log(np.maximum(self.frequencies, 1))

    def compute_delay_factors(self, delay_s: float | Array) -> Array:
        """Return the factors that delay a frequency series, with one row for each delay of an array."""
        return matched_filter.compute_advance_phasors(
            len(self.spectrum), -delay_s * (matched_filter.SPECTRUM_DURATION_S / self.duration_s)
        )

    def whiten_waveform(self, strain: Array, time: float) -> Array:
        """Return the whitened frequency series of `strain`, shifted to `time` and normalized to SNR 1."""
        return np.asarray(self.whiten_rows(strain[None], strain, time)[0])

    def whiten_rows(self, rows: Array, strain: Array, time: float) -> Array:
        """Apply to each row the filter, the shift and the normalization that `whiten_waveform` applies to `strain`."""
        whitened = np.zeros((len(rows), len(self.spectrum)), np.complex64)
        band = slice(min(len(strain), len(self.spectrum)))
        gain = self.gain[band] / np.float32(self.compute_norm(strain) + 1e-30)
        np.multiply(rows[:, band], gain * self.compute_delay_factors(time)[band], out=whitened[:, band])
        return whitened

    def compute_norm(self, strain: Array) -> float:
        """Return the SNR of `strain`, at the scale of `gain`."""
        band = slice(min(len(strain), len(self.gain)))
        return float(np.linalg.norm(strain[band] * self.gain[band]))

    def is_observing(self, time: float) -> bool:
        """Return whether there is noise at `time`, and not an end of the data, a gate or an inpainted interval."""
        power = np.abs(fft.ifft(self.spectrum)) ** 2
        bounds = (time + SEARCH.merger_window_s * np.array([-0.5, 0.5])) / self.duration_s * len(power)
        local_power = power.take(np.arange(*np.rint(bounds).astype(int)), mode="wrap").mean()
        return bool(local_power > np.median(power) / 2 and self.valid_interval[0] < time < self.valid_interval[1])


def compute_snr_squared(spectrum: Array) -> float:
    return float(np.square(spectrum.view(spectrum.real.dtype)).sum(dtype=float))


def compute_inner_products(first: Array, second: Array) -> Array:
    """Return the matrix of inner products of two sets of rows, with the rows of `first` conjugated."""
    # For a few rows, BLAS spends more time on packing than on the products.
    is_small = min(len(first), len(second)) <= 2
    return np.vecdot(first[:, None], second) if is_small else first.conj() @ second.T
