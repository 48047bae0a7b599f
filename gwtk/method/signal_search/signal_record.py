"""A fitted signal as serializable values in GPS time, from which its waveform can be generated again."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import BaseModel

from gwtk.dsp.matched_filter import SPECTRUM_DURATION_S
from gwtk.method.signal_search import cbc, coincidence
from gwtk.method.signal_search.burst import BurstWaveform
from gwtk.method.signal_search.cbc import CbcWaveform, Deviation
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.signal_model import NetworkSignal, Waveform
from gwtk.method.signal_search.tuning import PRIOR, SEARCH, TEMPLATE


class DetectorRecord(BaseModel):
    gps: float
    """The waveform's reference time."""
    amplitude: complex
    measured_snr: float


class DeviationRecord(BaseModel):
    knots_hz: list[float]
    coefficients: list[complex]


class SignalRecord(BaseModel):
    kind: Literal["merger", "burst"]
    """A "merger" is a CBC of any duration."""
    parameters: list[list[float]]
    """One row for a CBC. For a burst, one per wavelet, which ends with the two parts of its amplitude."""
    f_max_hz: float
    gps: float
    """The time of the merger or the burst's peak, in the loudest detector."""
    projections: dict[str, DetectorRecord]
    """By detector, the trigger's first."""
    improvement: float
    protected: bool
    false_alarm_probability: float = 0.0
    reference_hz: float = 0.0
    deviation: DeviationRecord | None = None
    fit_interval: tuple[float, float] = (-SPECTRUM_DURATION_S / 2, SPECTRUM_DURATION_S / 2)
    """Seconds from the reference time of the data that was fitted."""
    track_duration_s: float = 0.0
    """Time before `gps` from which the signal has power."""
    is_listed: bool = True
    """Whether it gets a row in ``signals.csv``: it is significant or protected, and not part of a louder signal."""
    is_known: bool = False
    """Whether it was an input of the fit, from another trigger."""

    @classmethod
    def from_signal(cls, signal: NetworkSignal, center_gps: float, *, is_listed: bool = True) -> SignalRecord:
        """`center_gps` is time zero of the signal's detectors."""
        waveform, loudest = signal.waveform, signal.loudest
        record = cls(
            kind="merger" if isinstance(waveform, CbcWaveform) else "burst",
            parameters=[],
            f_max_hz=len(waveform.strain) / loudest.detector.duration_s,
            gps=center_gps + loudest.time,
            projections={
                item.detector.name: DetectorRecord(
                    gps=center_gps + item.time, amplitude=item.amplitude, measured_snr=item.measured_snr
                )
                for item in signal.projections
            },
            improvement=signal.improvement,
            protected=signal.is_protected,
            false_alarm_probability=signal.false_alarm_probability,
            is_listed=is_listed and (signal.is_significant or signal.is_protected),
            is_known=signal.is_known,
        )
        if isinstance(waveform, BurstWaveform):
            table = np.column_stack([waveform.parameters, waveform.amplitudes.real, waveform.amplitudes.imag])
            record.parameters, record.track_duration_s = table.tolist(), -float(table[:, 0].min())
            return record
        record.parameters, record.reference_hz = [waveform.parameters.tolist()], waveform.reference_hz
        record.gps += waveform.track.merger_delay_s
        record.fit_interval, record.track_duration_s = waveform.interval, waveform.measure_duration(loudest.detector)
        if deviation := waveform.deviation:
            knots_hz, coefficients = deviation.knots_hz.tolist(), deviation.coefficients.tolist()
            record.deviation = DeviationRecord(knots_hz=knots_hz, coefficients=coefficients)
        return record

    def build_waveform(self) -> Waveform:
        table = np.array(self.parameters)
        if self.kind == "burst":
            return BurstWaveform(
                table[:, :-2], table[:, -2] + 1j * table[:, -1], round(self.f_max_hz * SPECTRUM_DURATION_S)
            )
        stored = self.deviation
        deviation = Deviation(np.array(stored.knots_hz), np.array(stored.coefficients)) if stored else None
        return CbcWaveform(cbc.clip_parameters(table[0]), self.fit_interval, self.reference_hz, deviation=deviation)

    def build_waveform_at_trigger(
        self, name: str, trigger_gps: float, valid_interval: tuple[float, float]
    ) -> tuple[Waveform, float]:
        """Return the waveform for the data around another trigger, and its reference time in detector `name`."""
        waveform, time = self.build_waveform(), self.projections[name].gps - trigger_gps
        if isinstance(waveform, CbcWaveform):
            merger_time = time + waveform.track.merger_delay_s
            reference_hz = waveform.find_frequency(-time) if merger_time > valid_interval[1] else 0
            waveform = replace(waveform, reference_hz=reference_hz, deviation=None)
            time = merger_time - waveform.track.merger_delay_s
            waveform = waveform.crop_to_interval(valid_interval, time)
        return waveform, time

    def predict_snr(self, detector: DetectorData, trigger_gps: float) -> float:
        """Return the SNR of the part of the signal that lies in the data around another trigger."""
        waveform = self.build_waveform()
        projection = self.projections.get(detector.name, self.projections[self.loudest_detector])
        if not isinstance(waveform, CbcWaveform):
            return abs(projection.amplitude)
        cumulative = np.cumsum(waveform.compute_snr_density(detector, cbc.LOG_NODES))
        intervals = np.array([np.add(detector.valid_interval, trigger_gps - projection.gps), self.fit_interval])
        local, fitted = np.diff(np.interp(intervals, np.maximum.accumulate(waveform.track.time), cumulative))[:, 0]
        return abs(projection.amplitude) * float(np.sqrt(local / (fitted + 1e-30)))

    @property
    def loudest_detector(self) -> str:
        return max(self.projections, key=lambda name: self.projections[name].measured_snr)

    @property
    def detectors(self) -> list[str]:
        """The loudest detector, and each other that confirms the signal."""
        min_snr = min(self.projections[self.loudest_detector].measured_snr, coincidence.get_confirmation_snr())
        return sorted(name for name, item in self.projections.items() if item.measured_snr >= min_snr)

    @property
    def snr(self) -> float:
        return float(np.linalg.norm([item.amplitude for item in self.projections.values()]))

    @property
    def reference_gps(self) -> float:
        """The waveform's reference time in the loudest detector. It lies within the data that was fitted."""
        return self.projections[self.loudest_detector].gps

    @property
    def span(self) -> tuple[float, float]:
        """The GPS interval in which the signal has power."""
        return self.gps - self.track_duration_s - SEARCH.merger_window_s, self.gps + SEARCH.merger_window_s

    def matches_time(self, gps: float) -> bool:
        """Return whether a user who protects `gps` could mean this signal."""
        return abs(gps - self.gps) < PRIOR.protected_window_s + SEARCH.merger_window_s

    def matches(self, other: SignalRecord) -> bool:
        """Return whether `other` is a fit of the same signal: whether its reference point lies on this track."""
        if other.is_known and self.span[0] < other.reference_gps < self.span[1]:
            return True
        if not (self.kind == "merger" and other.reference_hz):
            return abs(other.gps - self.gps) < PRIOR.protected_window_s
        waveform = self.build_waveform()
        assert isinstance(waveform, CbcWaveform)
        passage_gps = self.reference_gps + waveform.track.time[cbc.find_nearest_node(other.reference_hz)]
        return bool(abs(other.reference_gps - passage_gps) < TEMPLATE.taper_s)

    def format_summary(self) -> str:
        if self.protected:
            return "the protected candidate"
        waveform = self.build_waveform()
        mass = f", total mass {sum(waveform.masses):.0f}" if isinstance(waveform, CbcWaveform) else ""
        coincidence_text = f", coincident in {' and '.join(self.detectors)}" if len(self.detectors) > 1 else ""
        return f"a {self.kind} (SNR {self.snr:.1f}{mass}{coincidence_text})"
