"""The search for signals around one trigger, and its result in the trigger's detector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gwtk.config.method_options import MethodOptions
from gwtk.config.tuning import RESIDUAL
from gwtk.core import Array, Segment
from gwtk.dsp import matched_filter
from gwtk.dsp.tiles import MAX_FREQUENCY_FRACTION, QTiles, compute_noise_snr_threshold
from gwtk.method.conditioning.whitening import WhitenedStrain
from gwtk.method.detection.trigger import NO_METADATA, TriggerMetadata
from gwtk.method.localization.bounding_box import measure_interval
from gwtk.method.signal_search import candidates, coincidence, initial_fit
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.glitch_model import GlitchModel
from gwtk.method.signal_search.joint_fit import JointFit, get_protected_window
from gwtk.method.signal_search.signal_model import NetworkSignal
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.method.signal_search.tuning import COINCIDENCE, SEARCH, TEMPLATE

_HALF_DURATION_S = matched_filter.SPECTRUM_DURATION_S / 2


@dataclass(frozen=True)
class SearchResult:
    strain: WhitenedStrain
    data_tiles: QTiles
    signals: Sequence[NetworkSignal] = ()
    glitches: Sequence[GlitchModel] = ()
    """One model per detector, fitted to its data minus the signals."""
    frozen_glitches: Sequence[GlitchModel] = ()
    """Further wavelets of the trigger's detector."""

    @cached_property
    def waveforms(self) -> list[Segment]:
        """The whitened waveform of each signal in the trigger's detector."""
        return [
            self.strain.segment.with_samples(self.to_samples(signal.projections[0].spectrum)) for signal in self.signals
        ]

    @cached_property
    def tiles(self) -> QTiles:
        """The tiles of the data minus the signals."""
        return (
            self.data_tiles.recompute_changed_rows(self.subtract_signals(self.strain.segment))
            if self.signals
            else self.data_tiles
        )

    def subtract_signals(self, segment: Segment) -> Segment:
        if not self.signals:
            return segment
        return segment.with_samples(segment.samples - sum(waveform.samples for waveform in self.waveforms))

    def find_signals(
        self, start: float = -RESIDUAL.half_window_s, end: float = RESIDUAL.half_window_s
    ) -> list[NetworkSignal]:
        """Return the signals with power between two times, in seconds from the trigger."""
        return [
            signal
            for signal, (first, last) in zip(self.signals, self._extents, strict=True)
            if first <= end and start <= last
        ]

    def to_samples(self, spectrum: Array) -> Array:
        """Convert a frequency series of the fit to whitened samples at the times of the segment."""
        return matched_filter.compute_time_series(spectrum, self.strain.segment)

    @cached_property
    def _extents(self) -> list[tuple[float, float]]:
        return [
            measure_interval(waveform) if waveform.samples.any() else (np.inf, np.inf) for waveform in self.waveforms
        ]


def search_signals(
    strain: WhitenedStrain,
    others: Sequence[WhitenedStrain],
    options: MethodOptions,
    protected_gps: Sequence[float] = (),
    metadata: TriggerMetadata = NO_METADATA,
    known_signals: Sequence[SignalRecord] = (),
    chirp_probability: float = 0.0,
) -> SearchResult:
    """Fit signals and glitches to the `strain` of the trigger's detector and to that of the `others`.

    A signal is fitted at each of `protected_gps`, and to each of `known_signals`, whatever its significance.
    `chirp_probability` is the classifier's probability that the transient at the trigger is a chirp.
    """
    tiles, protected_times = strain.tiles, [gps - strain.gps for gps in protected_gps]
    if options.force:
        return SearchResult(strain, tiles)
    others = [other for other in others if not _is_duplicate(strain, other)]
    f_max_hz = _select_band([tiles, *map(_compute_high_tiles, others)], protected_times)
    f_max_hz = max([f_max_hz, *(record.f_max_hz for record in known_signals)])
    detectors = [DetectorData.from_whitened(item, f_max_hz) for item in (strain, *others)]
    # A trigger above the band is no evidence of a transient within it, and a sub-threshold one is weak evidence.
    is_in_band = (
        tiles.find_loudest(-RESIDUAL.association_s, RESIDUAL.association_s, (f_max_hz, np.inf)).snr
        < _get_tile_threshold()
    )
    detectors[0] = replace(detectors[0], is_triggered=is_in_band and not metadata.is_subthreshold(options.scan))

    fit = JointFit(detectors, protected_times, options.safety.doubt, chirp_probability)
    for record in known_signals:
        fit.add_known_signal(
            _start_from_record(record, strain.gps, fit.glitches), record.predict_snr(detectors[0], strain.gps)
        )
    fit.add_detected_signals()
    fit.add_hidden_bursts()
    fit.add_protected_signals()
    return SearchResult(strain, tiles, fit.signals, fit.glitches, fit.frozen_glitches)


def _start_from_record(record: SignalRecord, gps: float, glitches: Sequence[GlitchModel]) -> candidates.Candidate:
    name = record.loudest_detector
    glitch = next((glitch for glitch in glitches if glitch.detector.name == name), glitches[0])
    waveform, time = record.build_waveform_at_trigger(name, gps, glitch.detector.valid_interval)
    fit = initial_fit.fit_amplitude_and_time(glitch, waveform, time, COINCIDENCE.timing_error_s)
    candidate = candidates.project_to_network(fit, glitches)
    if record.deviation and isinstance(waveform, CbcWaveform):
        flexible = replace(candidate.signal, waveform=waveform.enable_deviation(glitch.detector.gain))
        return replace(candidate, signal=flexible)
    return candidate


def _is_duplicate(first: WhitenedStrain, second: WhitenedStrain) -> bool:
    """Return whether both are one detector's data. The signs are compared, so that a loud signal has little weight."""
    signs = [np.sign(item.segment.part(-_HALF_DURATION_S, _HALF_DURATION_S).samples) for item in (first, second)]
    return len(signs[0]) == len(signs[1]) and abs(np.mean(signs[0] * signs[1])) > 0.5


def _get_tile_threshold() -> float:
    """Return the SNR that Gaussian noise rarely reaches in an octave of tiles at a trigger."""
    return float(
        compute_noise_snr_threshold(2 * RESIDUAL.association_s * TEMPLATE.f_max_hz, SEARCH.false_alarm_probability)
    )


def _compute_high_tiles(strain: WhitenedStrain) -> QTiles:
    f_min_hz = min(TEMPLATE.f_max_hz, MAX_FREQUENCY_FRACTION * strain.segment.sample_rate) / 2
    return QTiles(strain.segment.part(-_HALF_DURATION_S, _HALF_DURATION_S), f_min_hz=f_min_hz)


def _select_band(tiles: Sequence[QTiles], protected_times: Sequence[float]) -> float:
    """Return the upper frequency of the fit: that of the templates, unless a burst may lie above it."""
    f_max_hz, margin = TEMPLATE.f_max_hz, 1 + SEARCH.frequency_tolerance
    protected_windows = [get_protected_window(time) for time in protected_times]
    for detector_tiles in tiles:
        for window in [
            (-_HALF_DURATION_S, _HALF_DURATION_S),
            (-RESIDUAL.half_window_s, RESIDUAL.half_window_s),
            *protected_windows,
        ]:
            tile = detector_tiles.find_loudest(*window, (f_max_hz / margin, np.inf))
            times = tile.time_s - SEARCH.merger_window_s, tile.time_s + SEARCH.merger_window_s
            band = tile.frequency_hz / margin, tile.frequency_hz * margin
            counterpart_snrs = [other.find_loudest(*times, band).snr for other in tiles if other is not detector_tiles]
            is_coincident = max(counterpart_snrs, default=0) > coincidence.get_confirmation_snr()
            if tile.snr > _get_tile_threshold() and (is_coincident or window in protected_windows):
                f_max_hz = TEMPLATE.f_max_hz * 2 ** np.ceil(np.log2(band[1] / TEMPLATE.f_max_hz))
    return float(f_max_hz)
