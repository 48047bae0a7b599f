"""Verifies that a whitened frequency series, as a likelihood receives it, is the cleaned strain of a run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

from gwtk.core import Array, GwtkError, Segment
from gwtk.dsp.tiles import QTiles
from gwtk.io.strain.streams import SampleBlock, find_true_runs
from gwtk.pipeline.channel import Channel
from gwtk.pipeline.trigger_result import TriggerResult

_FILTER_MARGIN_S = 2.0
_AMPLITUDE_TOLERANCE = 0.4
"""Within which a fitted amplitude counts as 1. The user's filters and window change it by less."""
_MIN_GLITCH_SNR = 2.0
"""Within the segment and the band. A fainter glitch cannot be verified, and does not bias a likelihood."""
_MIN_TRANSIENT_SNR = 7.5
_STEP_S = 0.25
"""Time resolution of the comparisons."""


@dataclass(frozen=True)
class WhitenedSegment:
    """One detector's data on the bins of an rfft, scaled so that the norm of a waveform is its SNR."""

    data: Array
    gain: Array
    """The factor from strain per Hz to `data`. It is zero outside the band."""
    start_gps: float
    duration_s: float
    tukey_alpha: float
    """Of the window that was applied before the transform."""

    def transform_strain(self, values: Array, start_gps: float, sample_rate: float) -> Array:
        """Return strain with any times and sample rate in the form of `data`. Missing samples count as zero."""
        # Raw strain's low frequencies would leak through the window.
        f_min_hz = max(np.flatnonzero(self.gain)[0] / self.duration_s, 10)
        highpass, filtered = (
            signal.butter(6, 0.7 * f_min_hz, "high", fs=sample_rate, output="sos"),
            np.zeros(len(values)),
        )
        for first, last in find_true_runs(np.isfinite(values), round(sample_rate / 4)):
            filtered[first:last] = signal.sosfiltfilt(highpass, values[first:last], padlen=last - first - 1)
        size, offset = round(self.duration_s * sample_rate), (start_gps - self.start_gps) * sample_rate
        samples = SampleBlock(round(offset), filtered).to_padded_array(0, size) * signal.windows.tukey(
            size, self.tukey_alpha
        )
        spectrum = fft.rfft(samples)[: len(self.data)] / sample_rate
        spectrum *= np.exp(-2j * np.pi * np.arange(len(spectrum)) * (offset - round(offset)) / size)
        return np.pad(spectrum, (0, len(self.data) - len(spectrum))) * self.gain

    def compute_tiles(self, spectrum: Array) -> QTiles:
        """Return the tiles of a series in the form of `data`, at seconds from the start."""
        size = 2 * (len(spectrum) - 1)
        return QTiles(Segment(fft.irfft(spectrum, norm="ortho") / np.sqrt(2), size / self.duration_s, 0))


def verify_cleaned_strain(
    segment: WhitenedSegment, channels: Sequence[Channel], triggers: Sequence[TriggerResult]
) -> None:
    """Raise unless the segment is the cleaned strain of `channels`, possibly filtered or with further signals added."""
    clean, name = np.sum([_transform_channel(segment, channel) for channel in channels], axis=0), channels[0].name
    if _fit_median_amplitude(clean, segment) < 1 - _AMPLITUDE_TOLERANCE:
        raise GwtkError(f"The interferometer's data is not the strain {name} of this run. Check the run's directory.")
    for trigger in triggers:
        if trigger.row["status"] == "subtracted" and (series := trigger.glitch) is not None:
            glitch = segment.transform_strain(series.value, series.t0.value, series.sample_rate.value)
            # The noise and the signals cancel in the difference.
            is_present = abs(_fit_amplitude(glitch, segment.data - clean) - 1) < _AMPLITUDE_TOLERANCE
            if is_present and np.linalg.norm(glitch) > _MIN_GLITCH_SNR:
                raise GwtkError(
                    f"The data of {name} still contains the glitch at GPS {trigger.row['gps']}. Give the "
                    f"interferometer the cleaned strain, {name}_clean."
                )
    clean_tiles, data_tiles = segment.compute_tiles(clean), segment.compute_tiles(segment.data)
    margin_s = segment.tukey_alpha * segment.duration_s / 2 + 2 * _STEP_S  # lines leak at the window's ramps
    for time in np.arange(margin_s, segment.duration_s - margin_s, _STEP_S):
        tile = clean_tiles.find_loudest(time, time + _STEP_S)
        if (
            tile.snr > _MIN_TRANSIENT_SNR
            and data_tiles.find_loudest(time - _STEP_S, time + 2 * _STEP_S).snr < tile.snr / 2
        ):
            raise GwtkError(
                f"The interferometer's data lacks a transient at GPS {segment.start_gps + tile.time_s:.2f} that "
                f"this run left in {name}_clean, so another run cleaned it. Check the run's directory."
            )


def _transform_channel(segment: WhitenedSegment, channel: Channel) -> Array:
    times = segment.start_gps - _FILTER_MARGIN_S, segment.start_gps + segment.duration_s + _FILTER_MARGIN_S
    first, last = (max(round((time - channel.start_gps) / channel.sample_interval_s), 0) for time in times)
    values = channel.read("clean", slice(first, last))
    return segment.transform_strain(
        values, channel.start_gps + first * channel.sample_interval_s, 1 / channel.sample_interval_s
    )


def _fit_median_amplitude(clean: Array, segment: WhitenedSegment) -> float:
    """Return the amplitude of `clean` in the data, as a median over time in which transients have little weight."""
    chunk_count = max(round(segment.duration_s / _STEP_S), 1)
    clean_chunks, data_chunks = (np.array_split(fft.irfft(item), chunk_count) for item in (clean, segment.data))
    norms = np.array([np.linalg.norm(chunk) for chunk in clean_chunks])
    amplitudes = np.array(list(map(_fit_amplitude, clean_chunks, data_chunks, strict=True)))
    is_covered = norms > np.median([np.linalg.norm(chunk) for chunk in data_chunks]) / 3
    return float(np.median(amplitudes[is_covered])) if is_covered.any() else _fit_amplitude(clean, segment.data)


def _fit_amplitude(waveform: Array, data: Array) -> float:
    return float(np.vdot(waveform, data).real / (np.vdot(waveform, waveform).real + 1e-30))
