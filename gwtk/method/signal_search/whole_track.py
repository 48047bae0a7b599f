"""The fit of a long inspiral along its whole track, and a signal's SNR and chi-squared before and after cleaning."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from gwtk.config.method_options import MethodOptions
from gwtk.config.tuning import DETECTION
from gwtk.core import Array
from gwtk.dsp.matched_filter import SPECTRUM_DURATION_S
from gwtk.io.strain.streams import SampleBlock, StrainStream
from gwtk.method.conditioning.segments import find_contiguous_strain
from gwtk.method.conditioning.stop_bands import compute_signal_gain
from gwtk.method.conditioning.whitening import UnusableDataError, whiten_strain
from gwtk.method.signal_search import candidates, track_search
from gwtk.method.signal_search.bank import Peak
from gwtk.method.signal_search.cbc import CbcWaveform
from gwtk.method.signal_search.detector_data import DetectorData
from gwtk.method.signal_search.glitch_model import GlitchModel
from gwtk.method.signal_search.signal_fit import fit_signal
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.method.signal_search.tuning import SEARCH, TEMPLATE

_CHI_SQUARED_BAND_COUNT = 8
"""Part of the definition of the columns ``chisq_*``."""


class SignalMeasures(NamedTuple):
    snr_fit: float
    snr_before: float
    snr_after: float
    chisq_before: float
    chisq_after: float


def fit_whole_track(
    record: SignalRecord, subtracted: Mapping[StrainStream, Sequence[SampleBlock]], options: MethodOptions
) -> SignalRecord:
    """Return a long inspiral, fitted along all of its track in the streams of `subtracted`, minus their glitches.

    Any other signal is returned unchanged.
    """
    waveform, name = record.build_waveform(), record.loudest_detector
    if not isinstance(waveform, CbcWaveform) or not waveform.is_long:
        return record
    streams = [
        stream
        for stream in subtracted
        if stream.contains_gps(record.reference_gps) and stream.name in record.projections
    ]
    start = max(record.span[0], min(stream.start_gps for stream in streams))
    end = min(record.span[1] + 1, max(stream.end_gps for stream in streams))
    center_gps, duration_s = _center_interval(start, end)
    detectors = {
        stream.name: detector
        for stream in streams
        if (
            detector := _whiten_interval(stream, center_gps, duration_s, TEMPLATE.f_max_hz, subtracted[stream], options)
        )
    }
    if name not in detectors:
        return record
    glitches = [GlitchModel.create_empty(_gate_loud_blocks(detector)) for detector in detectors.values()]
    glitch = glitches[list(detectors).index(name)]
    peak = Peak(
        replace(waveform, duration_s=duration_s),
        record.reference_gps - center_gps,
        record.projections[name].measured_snr,
    )
    peak = track_search.follow_track(peak, glitch.detector, glitch.target, waveform.compute_band())
    candidate = candidates.start_from_peak(peak, glitch, glitches)
    signal = fit_signal(candidate.signal, candidate.subtract_signal(glitches))
    assert isinstance(signal.waveform, CbcWaveform)
    flexible = replace(signal, waveform=signal.waveform.enable_deviation(glitch.detector.gain))
    signal = fit_signal(flexible, replace(candidate, signal=signal).subtract_signal(glitches))
    if signal.snr < record.snr:
        return record
    improvement = record.improvement + bool(record.improvement) * (signal.snr**2 - record.snr**2)
    whole = SignalRecord.from_signal(
        replace(signal, improvement=improvement, is_protected=record.protected), center_gps
    )
    # Following a track adds trials, so the probability is that of the trigger's search.
    return whole.model_copy(update={"false_alarm_probability": record.false_alarm_probability})


def measure_signal(
    record: SignalRecord, stream: StrainStream, subtracted: Sequence[SampleBlock], options: MethodOptions
) -> SignalMeasures | None:
    """Return the signal's SNR and chi-squared in the input, and in the input minus `subtracted`. None in a gap."""
    projection, waveform = record.projections[stream.name], record.build_waveform()
    center_gps, duration_s = projection.gps, float(SPECTRUM_DURATION_S)
    if isinstance(waveform, CbcWaveform):
        center_gps, duration_s = _center_interval(*(projection.gps + time for time in record.fit_interval))
        waveform = replace(waveform, duration_s=duration_s)
    before, after = (
        _whiten_interval(stream, center_gps, duration_s, record.f_max_hz, glitches, options)
        for glitches in ((), subtracted)
    )
    if before is None or after is None:
        return None
    template = after.whiten_waveform(waveform.strain, projection.gps - center_gps)
    snrs = [abs(complex(np.vdot(template, detector.spectrum))) for detector in (before, after)]
    chi_squared = [compute_chi_squared(template, detector.spectrum) for detector in (before, after)]
    return SignalMeasures(abs(projection.amplitude), *snrs, *chi_squared)


def compute_chi_squared(template: Array, spectrum: Array) -> float:
    """Return the reduced chi-squared of Allen (arXiv:gr-qc/0405045), for a template of SNR 1.

    It tests whether bands that contain equal fractions of the template also contain equal fractions of its SNR.
    """
    count, cumulative = _CHI_SQUARED_BAND_COUNT, np.cumsum(np.abs(template) ** 2, dtype=float)
    starts = np.searchsorted(cumulative, np.arange(count) / count * cumulative[-1])
    snrs = np.add.reduceat(template.conj() * spectrum, starts)
    return float(count * np.sum(np.abs(snrs - snrs.mean()) ** 2) / (2 * count - 2))


def _center_interval(start_gps: float, end_gps: float) -> tuple[float, float]:
    """Return the center and the duration of a whole number of the search's data lengths that covers the interval."""
    return (start_gps + end_gps) / 2, float(
        SPECTRUM_DURATION_S * max(np.ceil((end_gps - start_gps) / SPECTRUM_DURATION_S - 1e-6), 1)
    )


def _whiten_interval(
    stream: StrainStream,
    center_gps: float,
    duration_s: float,
    f_max_hz: float,
    subtracted: Sequence[SampleBlock],
    options: MethodOptions,
) -> DetectorData | None:
    """Whiten an interval, minus the glitches `subtracted`. Gaps are zero. Returns None if none of it is usable.

    A long interval is whitened in blocks with the local PSD alone. The tracking of wandering lines and noise levels
    would suppress the slow track of an inspiral.
    """
    if duration_s == SPECTRUM_DURATION_S:
        with suppress(UnusableDataError):
            return DetectorData.from_whitened(whiten_strain(stream, center_gps, options, subtracted), f_max_hz)
        return None
    rate, first = stream.sample_rate, stream.to_index(center_gps - duration_s / 2)
    samples, noise_asds, valid_times = np.zeros(round(duration_s * rate)), [], list[float]()
    last, block_size = min(first + len(samples), stream.sample_count), round(DETECTION.block_s * rate)
    for start in range(max(first, 0), last, block_size):
        for segment in find_contiguous_strain(stream, start, min(start + block_size, last), options, subtracted)[0]:
            if segment.is_long_enough:
                noise_asds.append(asd := segment.estimate_asd(stream, options))
                whitened = SampleBlock(segment.strain.offset, asd.whiten(segment.strain.values, taper_s=asd.edge_s))
                block = whitened.get_slice(start, min(start + block_size, last))
                block.add_to(samples, first)
                valid_times += [stream.to_gps(index) - center_gps for index in (block.offset, block.end)]
    if not noise_asds:
        return None
    frequencies = np.arange(round(f_max_hz * duration_s)) / duration_s
    gain, reference_asd = compute_signal_gain(noise_asds[len(noise_asds) // 2], frequencies)
    spectrum = np.sqrt(2) * fft.rfft(samples, norm="ortho")[: len(frequencies)]
    spectrum = np.pad(spectrum, (0, len(frequencies) - len(spectrum)))
    spectrum *= np.exp(-2j * np.pi * frequencies * (stream.start_gps - center_gps + first / stream.sample_rate))
    arrays = spectrum.astype(np.complex64), gain.astype(np.float32)
    return DetectorData(stream.name, *arrays, reference_asd, (valid_times[0], valid_times[-1]), duration_s=duration_s)


def _gate_loud_blocks(detector: DetectorData) -> DetectorData:
    """Zero the glitches that no trigger has subtracted. An inspiral spreads its SNR too thinly to be affected."""
    blocks = fft.ifft(detector.spectrum, norm="ortho").reshape(-1, round(TEMPLATE.f_max_hz * TEMPLATE.taper_s))
    snrs_squared = np.sum(np.abs(blocks) ** 2 - 2, axis=1)
    blocks[snrs_squared > (2 * SEARCH.inspiral_wavelet_snr) ** 2] = 0
    return replace(detector, spectrum=fft.fft(blocks.ravel(), norm="ortho"))
