from dataclasses import dataclass

import numpy as np
from scipy import special

from gwtk.core import Array
from gwtk.method.signal_search import wavelets
from gwtk.method.signal_search.burst import BurstWaveform
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.tuning import COINCIDENCE, PRIOR, SEARCH

Waveform = CbcWaveform | BurstWaveform


@dataclass(frozen=True, eq=False)
class DetectorSignal:
    detector: DetectorData
    time: float
    """The waveform's reference time, in seconds from the trigger."""
    unit_spectrum: Array
    """The whitened waveform, with SNR 1."""
    amplitude: complex
    orthogonal_fraction: float = 1.0
    """Fraction of its SNR² that is orthogonal to the glitch model's degrees of freedom."""
    expected_snr: float = 0.0
    """The SNR that the loudest detector predicts for this one."""
    measured_snr: float = 0.0
    """The SNR of the part that is orthogonal to the glitch model, from this detector's data alone."""
    noise_variance: float = 1.0
    """The variance near `time`, relative to the PSD. A brief increase makes a given SNR less significant."""

    @classmethod
    def match(cls, detector: DetectorData, waveform: Waveform, time: float, data: Array) -> DetectorSignal:
        """Return the waveform at `time`, with its matched-filter amplitude in `data`."""
        unit_spectrum = detector.whiten_waveform(waveform.strain, time)
        return cls(detector, time, unit_spectrum, complex(np.vdot(unit_spectrum, data)))

    @property
    def spectrum(self) -> Array:
        return np.complex64(self.amplitude) * self.unit_spectrum

    def is_equivalent(self, other: DetectorSignal) -> bool:
        """Return whether fits that start from the two would converge to the same solution."""
        return bool(abs(np.vdot(self.unit_spectrum, other.unit_spectrum)) > SEARCH.equivalent_overlap)

    def compute_jacobian(self, waveform: Waveform) -> Array:
        """Return the derivatives of `spectrum` by the waveform's coordinates, the amplitude (two) and the time."""
        rows = self.detector.whiten_rows(waveform.jacobian, waveform.strain, self.time)
        rows *= np.complex64(self.amplitude)
        time_row = self.spectrum * self.detector.frequencies * np.complex64(-2j * np.pi)
        return np.concatenate([rows, [self.unit_spectrum, 1j * self.unit_spectrum, time_row]])


@dataclass(frozen=True, eq=False)
class NetworkSignal:
    waveform: Waveform
    projections: tuple[DetectorSignal, ...]
    """One per detector, the trigger's first."""
    fit_penalty: float = 0.0
    """The penalty of the relative amplitudes and phases in the detectors."""
    deviation_penalty: float = 0.0
    """The penalty of the waveform's deviations, with their Occam factor."""
    improvement: float = 0.0
    """Decrease of the joint fit's objective due to the signal."""
    is_protected: bool = False
    known_snr: float | None = None
    """If another trigger found it, the SNR that it predicts for the first projection."""

    @property
    def is_known(self) -> bool:
        return self.known_snr is not None

    @property
    def snr(self) -> float:
        """The network SNR of the fitted amplitudes, which include the part that wavelets could also fit."""
        return float(np.linalg.norm([projection.amplitude for projection in self.projections]))

    @property
    def corrected_snr_squared(self) -> float:
        """The network SNR², with each detector's term divided by its local noise variance."""
        return sum(abs(projection.amplitude) ** 2 / projection.noise_variance for projection in self.projections)

    @property
    def loudest(self) -> DetectorSignal:
        return max(self.projections, key=lambda projection: projection.measured_snr)

    @property
    def second_snr(self) -> float:
        """The second-highest `measured_snr` of the projections."""
        return sorted([0, *(projection.measured_snr for projection in self.projections)])[-2]

    @property
    def log_false_alarm_count(self) -> float:
        """ln of the expected number of such signals in Gaussian noise at one trigger; of coincidences for a burst."""
        if isinstance(self.waveform, BurstWaveform):
            second_amplitude = sorted([0, *(abs(projection.amplitude) for projection in self.projections)])[-2]
            return float(np.log(COINCIDENCE.trial_count) - second_amplitude**2 / 2)
        penalty = self.waveform.prior_penalty + self.fit_penalty + self.deviation_penalty
        half_statistic = max(self.corrected_snr_squared - penalty, 1) / 2
        # The chi-squared distribution with two degrees of freedom per detector, in a form that cannot underflow.
        orders = np.arange(len(self.projections))
        log_survival = np.log(np.sum(half_statistic**orders / special.factorial(orders))) - half_statistic
        return float(np.log(SEARCH.cbc_trial_count) + log_survival)

    @property
    def false_alarm_probability(self) -> float:
        return float(-np.expm1(-np.exp(self.log_false_alarm_count)))

    @property
    def is_significant(self) -> bool:
        return self.false_alarm_probability < SEARCH.false_alarm_probability

    def is_ambiguous(self, penalty_reduction: float) -> bool:
        """Return whether it was accepted only by `penalty_reduction`, or the glitch model could replace most of it."""
        return self.improvement < penalty_reduction or self.projections[0].orthogonal_fraction < 1 / 3

    def matches_time(self, time: float) -> bool:
        """Return whether a user who protects `time` could mean this signal."""
        delay_s = self.waveform.track.merger_delay_s if isinstance(self.waveform, CbcWaveform) else 0
        return any(abs(item.time + delay_s - time) <= PRIOR.protected_window_s for item in self.projections)

    def compute_directions(self) -> Array:
        """Return rows that span the changes of the first projection. The last three are its amplitude and time."""
        first = self.projections[0]
        if isinstance(self.waveform, CbcWaveform):
            return first.compute_jacobian(self.waveform)
        basis = wavelets.whiten_wavelets(self.waveform.shift_parameters(first.time), first.detector)[0]
        return np.concatenate([basis, 1j * basis, first.compute_jacobian(self.waveform)])

    def compute_distance(self, other: NetworkSignal) -> float:
        """Return the SNR of the difference of the two signals."""
        pairs = zip(self.projections, other.projections, strict=True)
        return float(np.linalg.norm([first.spectrum - second.spectrum for first, second in pairs]))

    def is_equivalent(self, other: NetworkSignal) -> bool:
        return type(self.waveform) is type(other.waveform) and self.projections[0].is_equivalent(other.projections[0])
