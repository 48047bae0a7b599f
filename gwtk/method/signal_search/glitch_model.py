"""One detector's glitches as a sum of wavelets, and the penalties of those wavelets."""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from gwtk.config.tuning import RESIDUAL
from gwtk.core import Array
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.method.signal_search import wavelets
from gwtk.method.signal_search.detector_data import DetectorData, compute_inner_products, compute_snr_squared
from gwtk.method.signal_search.tuning import GLITCH, PRIOR, SEARCH
from gwtk.method.signal_search.wavelets import BANDWIDTH, DURATION, LOG_FREQUENCY, TIME

RIDGE = 2e-5
"""Added to the Gram matrix, so that two nearly equal wavelets cannot take huge opposite amplitudes."""


class GlitchModel:
    """Wavelets with their least-squares amplitudes in `target`, which is a detector's data minus any signals.

    Instances are immutable. `basis` has one whitened wavelet of SNR 1 per row, and `gram` is its Gram matrix.
    """

    def __init__(
        self, detector: DetectorData, target: Array, parameters: Array, basis: Array, moments: Array, gram: Array
    ) -> None:
        self.detector, self.target, self.parameters = detector, target, parameters
        self.basis, self.moments, self.gram = basis, moments, gram

    @classmethod
    def create_empty(cls, detector: DetectorData) -> GlitchModel:
        basis, moments = wavelets.whiten_wavelets(wavelets.NO_PARAMETERS, detector)
        return cls(detector, detector.spectrum, wavelets.NO_PARAMETERS, basis, moments, np.zeros((0, 0), complex))

    def __len__(self) -> int:
        return len(self.parameters)

    @cached_property
    def data_products(self) -> Array:
        """The complex inner product of each wavelet with `target`."""
        return np.asarray(np.vecdot(self.basis, self.target).astype(complex))

    @cached_property
    def amplitudes(self) -> Array:
        return np.linalg.solve(self.gram, self.data_products)

    @cached_property
    def net_snrs(self) -> Array:
        """The SNR that each wavelet contributes to the sum. It is below its amplitude where wavelets cancel."""
        contributions = np.abs((self.amplitudes.conj() * self.data_products).real)
        return np.minimum(np.abs(self.amplitudes), np.sqrt(contributions))

    @cached_property
    def residual(self) -> Array:
        return self.target - self.amplitudes.astype(np.complex64) @ self.basis

    @cached_property
    def residual_snr_squared(self) -> float:
        return compute_snr_squared(self.residual)

    @cached_property
    def pair_penalties(self) -> Array:
        """The penalty of each wavelet as the neighbor of each other, and on the diagonal as a new transient."""
        penalties = compute_neighbor_penalties(self.moments, self.moments)
        np.fill_diagonal(penalties, compute_transient_penalties(self.moments, self.detector))
        return penalties

    @cached_property
    def penalties(self) -> Array:
        return compute_wavelet_penalties(self.pair_penalties, self.amplitudes)

    @property
    def objective(self) -> float:
        return self.residual_snr_squared + float(self.penalties.sum())

    @property
    def peak_snr_at_trigger(self) -> float:
        return float(np.abs(self.amplitudes[is_at_trigger(self.parameters[:, TIME], self.detector)]).max(initial=0))

    def measure_whistle_snr(self, unit_spectrum: Array) -> float:
        """Return the SNR of the wavelets that overlap a waveform and are typical of a whistle."""
        indices = self.find_overlapping(unit_spectrum[None])
        weights = _compare_lower_edge(self.moments[indices], GLITCH.whistle_edge_hz)
        return float(np.sqrt(weights @ np.abs(self.amplitudes[indices]) ** 2))

    def measure_noise_variance(self, time: float) -> float:
        """Return the highest broadband noise level near `time`, relative to the median. An insignificant rise gives 1.

        Wavelets below `PRIOR.confident_snr` count as noise. A running median ignores those of a short transient.
        """
        power = np.abs(fft.ifft(self.compute_partial_residual(np.abs(self.amplitudes) < PRIOR.confident_snr))) ** 2
        seconds = np.array([time, SEARCH.light_duration_s, SEARCH.heavy_duration_s])
        center, half_length, step = np.rint(seconds * len(power) / self.detector.duration_s).astype(int)
        nearby = power.take(center + np.arange(-half_length, half_length), mode="wrap")
        times, (start, end) = fft.fftfreq(len(power), 1 / self.detector.duration_s), self.detector.valid_interval
        # Beyond an end of the data the power is zero, which would lower the median.
        reference = np.median(power[(times >= start) & (times <= end)]) if start < end else np.inf
        variance = np.median(sliding_window_view(nearby, 2 * step)[::step], axis=1).max() / (reference + 1e-30)
        return float(variance) if variance > SEARCH.min_noise_rise else 1.0

    def replace_target(self, target: Array) -> GlitchModel:
        return GlitchModel(self.detector, target, self.parameters, self.basis, self.moments, self.gram)

    def select_wavelets(self, selection: Array) -> GlitchModel:
        """Keep the wavelets with these indices, or of this boolean mask, and refit them to the same target."""
        parameters, basis, moments = (array[selection] for array in (self.parameters, self.basis, self.moments))
        return GlitchModel(self.detector, self.target, parameters, basis, moments, self.gram[selection][:, selection])

    def isolate_wavelets(self, selection: Array) -> GlitchModel:
        """Keep the selected wavelets, and subtract all the others from the target."""
        return self.select_wavelets(selection).replace_target(self.compute_partial_residual(selection))

    def compute_partial_residual(self, selection: Array) -> Array:
        """Return the frequency series of the residual plus the selected wavelets."""
        return self.residual + self.amplitudes[selection].astype(np.complex64) @ self.basis[selection]

    def append_wavelets(self, parameters: Array) -> GlitchModel:
        count = len(parameters)
        arrays = [np.pad(array, ((0, count), (0, 0))) for array in (self.parameters, self.basis, self.moments)]
        return self._assign_wavelets(arrays, np.pad(self.gram, (0, count)), len(self) + np.arange(count), parameters)

    def move_wavelets(self, indices: Array, parameters: Array) -> GlitchModel:
        arrays = [array.copy() for array in (self.parameters, self.basis, self.moments)]
        parameters = wavelets.clip_parameters(parameters, float(self.detector.frequencies[-1]))
        return self._assign_wavelets(arrays, self.gram.copy(), indices, parameters)

    def find_overlapping(self, waveforms: Array) -> Array:
        """Return the indices of the wavelets that are coupled to any of these frequency series of SNR 1."""
        return np.flatnonzero((np.abs(compute_inner_products(waveforms, self.basis)) > GLITCH.min_coupling).any(axis=0))

    def compute_jacobian(self, indices: Array, band: slice = slice(None)) -> tuple[Array, Array]:
        """Return the derivatives of the model by the selected wavelets' parameters, and a prior precision for each.

        Each wavelet has five real rows: amplitude (two), time in durations, center in widths, and log width. The prior
        confines a step to about one of those units, within which the model is linear.
        """
        basis, moments = self.basis[indices, band], self.moments[indices].astype(np.float32)
        fitted = basis * self.amplitudes[indices, None].astype(np.complex64)
        offsets = wavelets.compute_offsets(self.parameters[indices], self.detector.log_frequencies[band])
        detunings = self.detector.frequencies[band] - np.exp(moments[:, LOG_FREQUENCY, None])
        phases = detunings * (2 * np.pi * moments[:, DURATION, None])
        rows = np.stack([basis, 1j * basis, -1j * (phases * fitted), offsets * fitted, offsets**2 * fitted], axis=1)
        precision = np.tile([RIDGE, RIDGE, 2, 2, 2], len(indices))
        return rows.reshape(len(precision), basis.shape[1]).view(np.float32), precision

    def _assign_wavelets(self, arrays: list[Array], gram: Array, indices: Array, new_parameters: Array) -> GlitchModel:
        """Write wavelets into copies of the model's arrays, and update only their rows of the Gram matrix."""
        parameters, basis, moments = arrays
        parameters[indices] = new_parameters
        basis[indices], moments[indices] = wavelets.whiten_wavelets(new_parameters, self.detector)
        rows = compute_inner_products(basis[indices], basis).astype(complex) + RIDGE * np.eye(len(basis))[indices]
        gram[:, indices], gram[indices] = rows.conj().T, rows
        return GlitchModel(self.detector, self.target, parameters, basis, moments, gram)


def compute_distance_penalties(first: Array, second: Array) -> Array:
    """Return the penalty for the position of each of the `first` moments, given each of the `second`."""
    distances = wavelets.compute_squared_distances(first, second)
    return GLITCH.neighbor_penalty + GLITCH.distance_weight * np.log1p(distances)


def compute_neighbor_penalties(first: Array, second: Array) -> Array:
    """Return the penalty of a wavelet with each of the `first` moments, given one with each of the `second`."""
    return compute_distance_penalties(first, second) + compute_shape_penalties(first[:, None], second)


def compute_transient_penalties(moments: Array, detector: DetectorData) -> Array:
    """Return the penalty of each wavelet as the first of a transient."""
    penalties: Array = GLITCH.transient_penalty + 2 * (moments[:, LOG_FREQUENCY] - np.log(GLITCH.frequency_hz))
    penalties += compute_shape_penalties(moments, moments) - compute_scattering_bonus(moments, detector)
    penalties -= GLITCH.trigger_bonus * is_at_trigger(moments[:, TIME], detector)
    return penalties


def compute_shape_penalties(moments: Array, neighbor_moments: Array) -> Array:
    """Return the penalty for the band of a wavelet, given its louder neighbor. The arguments are broadcast.

    The wavelets of real glitches extend down to the low-frequency cutoff, unless they belong to a whistle. Those that
    approximate a merger do not.
    """
    is_band_pass = _compare_lower_edge(moments, GLITCH.low_edge_hz)
    is_in_whistle = _compare_lower_edge(neighbor_moments, GLITCH.whistle_edge_hz)
    return np.asarray(GLITCH.band_pass_penalty * is_band_pass * (1 - is_in_whistle))


def _compare_lower_edge(moments: Array, frequency_hz: float) -> Array:
    """Return from 0 to 1 whether each wavelet's band starts above `frequency_hz`."""
    log_edges = moments[..., LOG_FREQUENCY] - GLITCH.support_sigmas * moments[..., BANDWIDTH]
    return compute_cosine_ramp(
        log_edges - np.log(frequency_hz), -SEARCH.frequency_tolerance, SEARCH.frequency_tolerance
    )


def compute_scattering_bonus(moments: Array, detector: DetectorData) -> Array:
    """Return by how much a narrow wavelet's penalty is lower in a band where transients are frequent."""
    if detector.transient_fraction is None:
        return np.zeros(len(moments))
    fractions = np.interp(np.exp(moments[:, LOG_FREQUENCY]), *detector.transient_fraction)
    return GLITCH.trigger_bonus * fractions * (moments[:, BANDWIDTH] < GLITCH.narrow_bandwidth)


def compute_wavelet_penalties(pair_penalties: Array, amplitudes: Array) -> Array:
    """Return each wavelet's lowest penalty: as the neighbor of a louder one, or as a new transient."""
    snrs_squared = np.abs(amplitudes) ** 2
    allowed = np.where(snrs_squared[:, None] <= snrs_squared, pair_penalties, np.inf)
    return allowed.min(axis=1, initial=np.inf)


def is_at_trigger(times: Array, detector: DetectorData) -> Array:
    return (np.abs(times) < RESIDUAL.association_s) & detector.is_triggered
