"""A whitening filter that corrects for PSD drift and wandering lines, so that its output is stationary."""

from dataclasses import dataclass, replace

import numpy as np

from gwtk.config.tuning import DETECTION, NONSTATIONARITY, PSD, RESIDUAL
from gwtk.core import Array, Segment
from gwtk.dsp.tiles import F_MIN_HZ, MAX_FREQUENCY_FRACTION, QTiles, compute_noise_snr_threshold
from gwtk.dsp.whitening import NoiseAsd
from gwtk.io.strain.streams import SampleBlock, StrainStream
from gwtk.method.conditioning.nonstationarity.disturbance import Disturbance, DisturbanceKind
from gwtk.method.conditioning.nonstationarity.lines import find_wandering_lines, has_line_candidates
from gwtk.method.conditioning.nonstationarity.noise_level import (
    DriftCorrection,
    estimate_noise_levels,
    find_filter_transients,
    find_level_changes,
)
from gwtk.method.conditioning.nonstationarity.spectrogram import Spectrogram
from gwtk.method.conditioning.stop_bands import find_stop_band


@dataclass(frozen=True)
class Whitener:
    noise_asd: NoiseAsd
    drift: DriftCorrection | None = None
    """None if the noise is stationary."""
    untapered_edges: tuple[bool, bool] = (False, False)
    """Whether the start and the end of the strain are whitened without a taper, because no data lies beyond them."""

    def whiten(self, strain: SampleBlock) -> SampleBlock:
        whitened = SampleBlock(strain.offset, self.noise_asd.whiten_to_edges(strain.values, self.untapered_edges))
        return SampleBlock(strain.offset, self.drift.remove_drift(whitened)) if self.drift else whitened

    def unwhiten(self, whitened: SampleBlock) -> Array:
        """Convert a whitened waveform that is zero at both ends to strain."""
        return self.noise_asd.unwhiten(self.drift.restore_drift(whitened) if self.drift else whitened.values)


@dataclass(frozen=True)
class WhitenerFit:
    whitener: Whitener
    whitened: SampleBlock
    """The strain that was fitted, whitened with a taper at both ends."""
    disturbances: list[Disturbance]
    """The non-stationarities that `whitener` corrects."""

    def whiten_to_edges(
        self, raw: SampleBlock, strain: SampleBlock, edges: tuple[bool, bool]
    ) -> tuple[Whitener, SampleBlock]:
        """Return the final whitener, and its output for `strain`. `raw` is the strain that was fitted.

        Each of the `edges` is whitened without a taper, unless that causes an artefact there.
        """
        whitener = self.whitener
        if any(edges):
            untapered = replace(whitener, untapered_edges=edges).whiten(raw).values
            is_start_valid = edges[0] and not _starts_with_artefact(untapered, whitener.noise_asd.sample_rate)
            is_end_valid = edges[1] and not _starts_with_artefact(untapered[::-1], whitener.noise_asd.sample_rate)
            whitener = replace(whitener, untapered_edges=(is_start_valid, is_end_valid))
        is_unchanged = strain is raw and not any(whitener.untapered_edges)
        return whitener, self.whitened if is_unchanged else whitener.whiten(strain)


def fit_whitener(
    stream: StrainStream, strain: SampleBlock, noise_asd: NoiseAsd, reference_index: int | None = None
) -> WhitenerFit:
    """Measure how `strain` departs from `noise_asd`, and return a whitener that corrects for it.

    With a `reference_index` in the stream, the whitener's ASD is scaled to the noise level at that sample.
    """
    disturbances: list[Disturbance] = []

    def compute_spectrogram(asd: NoiseAsd) -> Spectrogram:
        return Spectrogram(Whitener(asd).whiten(strain), asd.sample_rate, asd.edge_s)

    def add_disturbance(kind: DisturbanceKind, start: int, end: int, low_hz: float, high_hz: float) -> None:
        start_gps, end_gps = map(stream.to_gps, spectrogram.to_sample_range(start, end))
        f_max_hz = MAX_FREQUENCY_FRACTION * stream.sample_rate
        disturbances.append(Disturbance(kind, start_gps, end_gps, max(low_hz, F_MIN_HZ), min(high_hz, f_max_hz)))

    spectrogram = compute_spectrogram(noise_asd)
    levels = estimate_noise_levels(spectrogram)
    if has_line_candidates(spectrogram.power / levels):
        unnotched = compute_spectrogram(replace(noise_asd, amplitude=noise_asd.floor))
        lines = list(find_wandering_lines(spectrogram, levels, unnotched))
        for start, end, low_hz, high_hz in lines:
            # The line has raised the ASD's floor within half the width of the median filter.
            margin_hz = PSD.smoothing_hz / 2
            noise_asd = noise_asd.notch_band(strain.values, low_hz - margin_hz, high_hz + margin_hz)
            add_disturbance("wandering line", start, end, low_hz, high_hz)
        if lines:
            spectrogram = compute_spectrogram(noise_asd)
            levels = estimate_noise_levels(spectrogram)
    for start, end, is_affected in find_level_changes(levels):
        add_disturbance("noise level", start, end, *spectrogram.frequencies[is_affected][[0, -1]].tolist())
    is_stop_band = find_stop_band(noise_asd, spectrogram.frequencies)
    for start, end in find_filter_transients(spectrogram, is_stop_band):
        levels = np.broadcast_to(levels, spectrogram.power.shape).copy()
        levels[start:end, is_stop_band] = np.inf
        add_disturbance("ringing", start, end, *spectrogram.frequencies[is_stop_band][[0, -1]].tolist())

    if (levels == 1).all():
        return WhitenerFit(Whitener(noise_asd), spectrogram.whitened, disturbances)
    drift = DriftCorrection(spectrogram, levels)
    if reference_index is not None:
        noise_asd = noise_asd.scale_amplitude(spectrogram.frequencies, np.sqrt(drift.get_levels(reference_index)))
        drift = drift.normalize_at(reference_index)
    whitener = Whitener(noise_asd, drift)
    return WhitenerFit(whitener, whitener.whiten(strain), disturbances)


def _starts_with_artefact(whitened: Array, sample_rate: float) -> bool:
    """Return whether the loudest tile near the first sample lies on it and is significant, as a filter's transient."""
    count, max_offset_s = round(RESIDUAL.half_excerpt_s * sample_rate), NONSTATIONARITY.dropout_frame_s
    samples = SampleBlock(0, whitened).to_padded_array(-count, 2 * count)
    tile = QTiles(Segment(samples, sample_rate, -count / sample_rate)).find_loudest(-PSD.edge_s, PSD.edge_s)
    threshold_snr = compute_noise_snr_threshold(DETECTION.faint_peak_interval_s * sample_rate)
    return bool(tile.time_s < max_offset_s and tile.snr > threshold_snr)
