"""Glitch class models and random waveform generation.

The parameter ranges follow published fits to real glitches: antiglitch for the short classes, ArchEnemy for
scattering arches, and the Gravity Spy tables for peak frequencies, durations and SNRs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gwtk.core import Array, GwtkError, Segment
from gwtk.dsp.tiles import F_MIN_HZ, QTiles
from gwtk.simulation import bands, pulses, tracks
from gwtk.simulation.waveform_grid import WAVEFORM_DURATION_S, WaveformGrid

_SNR_QUANTILE_LEVELS = (0, 0.1, 0.5, 0.9, 1)


@dataclass(frozen=True)
class GlitchClassModel:
    generator: Callable[..., Array] | None
    """Returns a strain spectrum, given a random number generator and a `WaveformGrid`. None for No_Glitch."""
    snr_quantiles: tuple[float, float, float, float, float]
    """Loudest-tile SNR of real glitches: the minimum, the 10th, 50th and 90th percentiles, and the maximum."""
    is_snr_dependent: bool = False
    """Whether the morphology depends on the SNR. If so, `generator` takes the total SNR as the keyword `snr`."""
    tile_f_min_hz: float = F_MIN_HZ
    min_sample_rate_hz: float = 0
    """Minimum sample rate whose frequency range contains the class."""

    def sample_snr(self, rng: np.random.Generator) -> float:
        return float(np.exp(np.interp(rng.random(), _SNR_QUANTILE_LEVELS, np.log(self.snr_quantiles))))


CLASS_MODELS = {
    "Blip": GlitchClassModel(pulses.generate_blip, (7, 9.5, 17.5, 45, 100)),
    "Whistle": GlitchClassModel(tracks.generate_whistle, (6.3, 7.2, 10, 28, 65)),
    "Scattered_Light": GlitchClassModel(tracks.generate_scattered_light, (5.8, 7.5, 13, 40, 90)),
    "Tomte": GlitchClassModel(pulses.generate_tomte, (7.5, 10.5, 16.5, 33, 60)),
    "Koi_Fish": GlitchClassModel(pulses.generate_koi_fish, (40, 60, 140, 350, 750)),
    "Fast_Scattering": GlitchClassModel(tracks.generate_fast_scattering, (6.5, 7.3, 10, 25, 90)),
    "Light_Modulation": GlitchClassModel(
        pulses.generate_light_modulation, (14, 25, 95, 250, 400), is_snr_dependent=True
    ),
    "Blip_Low_Frequency": GlitchClassModel(
        pulses.generate_blip_low_frequency, (7, 8, 10, 24, 50), is_snr_dependent=True
    ),
    "Extremely_Loud": GlitchClassModel(pulses.generate_extremely_loud, (100, 280, 1000, 3300, 10_000)),
    "Low_Frequency_Burst": GlitchClassModel(
        bands.generate_low_frequency_burst, (7.5, 8.7, 15, 46, 120), tile_f_min_hz=10
    ),
    "Low_Frequency_Lines": GlitchClassModel(
        bands.generate_low_frequency_lines, (7.5, 8, 14, 42, 110), tile_f_min_hz=10
    ),
    "Repeating_Blips": GlitchClassModel(pulses.generate_repeating_blips, (8.5, 11, 25, 48, 90)),
    "Power_Line": GlitchClassModel(bands.generate_power_line, (7.5, 8, 12, 16, 60)),
    "1400Ripples": GlitchClassModel(bands.generate_ripples, (7.5, 8.8, 10.7, 13, 18), min_sample_rate_hz=4096),
    "Violin_Mode": GlitchClassModel(bands.generate_violin_mode, (7.5, 7.9, 10, 25, 45), min_sample_rate_hz=4096),
    "Scratchy": GlitchClassModel(bands.generate_scratchy, (7, 7.5, 8.3, 11, 25)),
    "Chirp": GlitchClassModel(tracks.generate_chirp, (6.5, 7.5, 12, 26, 40)),
    "No_Glitch": GlitchClassModel(None, (1, 1, 1, 1, 1)),
    "Unknown": GlitchClassModel(bands.generate_unclassified_transient, (8, 9, 18, 60, 90)),
}


def get_class_model(label: str, sample_rate: float | None = None) -> GlitchClassModel:
    if label not in CLASS_MODELS:
        raise GwtkError(f"Unknown simulation class '{label}'. Choose from: {', '.join(CLASS_MODELS)}.")
    if sample_rate and sample_rate < (min_rate_hz := CLASS_MODELS[label].min_sample_rate_hz):
        raise GwtkError(
            f"The class {label} exceeds the frequency range of data sampled at {sample_rate:g} Hz. "
            f"Set sample_rate to at least {min_rate_hz:g} Hz."
        )
    return CLASS_MODELS[label]


def list_supported_classes(sample_rate: float | None) -> list[str]:
    return [
        label
        for label, class_model in CLASS_MODELS.items()
        if not sample_rate or sample_rate >= class_model.min_sample_rate_hz
    ]


def generate_waveform(label: str, rng: np.random.Generator, grid: WaveformGrid, snr: float | None = None) -> Array:
    """Generate a whitened waveform of class `label` with norm `snr`, or zeros for No_Glitch.

    `centre_and_scale_waveform` describes the time alignment and the default SNR.
    """
    class_model = get_class_model(label, grid.sample_rate)
    if (generator := class_model.generator) is None:
        return np.zeros(len(grid.times))
    if class_model.is_snr_dependent:
        snr = snr or class_model.sample_snr(rng)
        generator = partial(generator, snr=snr)
    while not np.linalg.norm((spectrum := generator(rng, grid)) * grid.whitening_gain) > 0:
        pass  # retry, because a whistle can lie entirely above the Nyquist frequency
    return centre_and_scale_waveform(grid.to_whitened_waveform(spectrum), label, rng, grid, snr)


def centre_and_scale_waveform(
    waveform: Array, label: str, rng: np.random.Generator, grid: WaveformGrid, snr: float | None = None
) -> Array:
    """Shift the loudest tile, which defines the trigger time, to the centre sample and scale `waveform` to `snr`.

    `waveform` is whitened and has unit norm. If `snr` is None, the SNR of the loudest tile is sampled from the
    distribution of class `label`.
    """
    class_model, sample_rate = get_class_model(label), grid.sample_rate
    tile = QTiles(
        Segment(waveform, sample_rate, -WAVEFORM_DURATION_S / 2),
        f_min_hz=class_model.tile_f_min_hz,
        max_frequency_fraction=0.47,
    ).find_loudest(-1.5, 1.5)
    if snr is None:
        snr = class_model.sample_snr(rng) / tile.snr
    return snr * np.roll(waveform, -round(tile.time_s * sample_rate))
