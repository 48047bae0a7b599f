"""Reproducible injections: a known waveform in noise, optionally with an overlapping transient."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator

from gwtk.core import Array, Options
from gwtk.evaluation.backgrounds import Background, sample_real_background, simulate_background
from gwtk.io.strain.loader import SAMPLE_RATE_RANGE_HZ
from gwtk.io.strain.streams import StrainStream
from gwtk.pipeline.options import RunOptions
from gwtk.simulation import analytic, glitches
from gwtk.simulation.noise import NoiseCurve
from gwtk.simulation.waveform_grid import WaveformGrid

SnrLevel = PositiveFloat | tuple[PositiveFloat, PositiveFloat]
SnrLevels = Annotated[tuple[SnrLevel, ...], Field(min_length=1)]

_DEFAULT_CLASSES = ("Blip", "Whistle", "Scattered_Light", "Tomte")
_OVERLAP_SNR_RANGE, _OVERLAP_OFFSET_RANGE_S = (12, 20), (0.05, 0.3)


class InjectionOptions(Options):
    classes: tuple[str, ...] = Field(_DEFAULT_CLASSES, min_length=1)
    """Names of simulated glitch classes or analytic waveforms."""
    snr: SnrLevels = ((10, 60),)
    """Each element is a fixed SNR or the range of a uniform distribution."""
    overlap: Literal["none", "glitch", "signal"] = "none"
    """The transient that overlaps each glitch: none, a glitch of another class, or a CBC signal."""
    sample_rate: int = Field(4096, ge=SAMPLE_RATE_RANGE_HZ[0], le=SAMPLE_RATE_RANGE_HZ[1])
    """Sample rate of simulated noise, in Hz."""
    seed: NonNegativeInt = 0

    @field_validator("classes")
    @classmethod
    def _validate_classes(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        if unknown_classes := [
            name
            for name in classes
            if name not in (valid_classes := [*glitches.CLASS_MODELS, *analytic.WAVEFORM_GENERATORS])
        ]:
            raise ValueError(f"unknown injection class '{unknown_classes[0]}'. Choose from: {', '.join(valid_classes)}")
        return classes


@dataclass(frozen=True)
class Injection:
    background: Background
    strain: Array
    snr: float
    overlapping_strain: Array | None = None
    """A second transient that overlaps `strain` and is not the target of the trigger."""

    @classmethod
    def from_whitened(cls, background: Background, waveform: Array, snr: float) -> Injection:
        return cls(background, background.colour_waveform(waveform, snr), snr)

    def build_stream(self) -> StrainStream:
        return self.background.build_stream(
            self.strain if self.overlapping_strain is None else self.strain + self.overlapping_strain
        )


def format_snr_level(snr_level: SnrLevel) -> str:
    return "{:g} to {:g}".format(*snr_level) if isinstance(snr_level, tuple) else f"{snr_level:g}"


def generate_injection(
    label: str,
    snr_level: SnrLevel,
    index: int,
    injection_options: InjectionOptions,
    streams: Sequence[StrainStream],
    run_options: RunOptions,
) -> Injection:
    """Generate injection `index` of class `label`, in `streams` or, if that is empty, in simulated noise."""
    # The seed depends on the label, so an injection is independent of which other classes are selected.
    rng = np.random.default_rng([injection_options.seed, zlib.crc32(f"{label} {snr_level}".encode()), index])
    if streams:
        background = sample_real_background(rng, streams, run_options)
    else:
        background = simulate_background(rng, injection_options.sample_rate, white=run_options.whitened)
    snr, sample_rate = (
        rng.uniform(min(snr_level), max(snr_level)) if isinstance(snr_level, tuple) else snr_level,
        background.sample_rate,
    )
    injection = Injection.from_whitened(background, _generate_waveform(label, rng, sample_rate, snr), snr)
    if injection_options.overlap == "none":
        return injection
    overlapping_label = (
        "Chirp"
        if injection_options.overlap == "signal"
        else str(rng.choice([name for name in _DEFAULT_CLASSES if name != label]))
    )
    overlapping_waveform = np.roll(
        _generate_waveform(overlapping_label, rng, sample_rate),
        round(rng.choice([-1, 1]) * rng.uniform(*_OVERLAP_OFFSET_RANGE_S) * sample_rate),
    )
    return replace(
        injection, overlapping_strain=background.colour_waveform(overlapping_waveform, rng.uniform(*_OVERLAP_SNR_RANGE))
    )


def _generate_waveform(label: str, rng: np.random.Generator, sample_rate: float, snr: float = 1) -> Array:
    grid = WaveformGrid.from_noise_curve(sample_rate, NoiseCurve(lines=()))
    if label in analytic.WAVEFORM_GENERATORS:
        return analytic.generate_waveform(label, rng, sample_rate, len(grid.times))
    return glitches.generate_waveform(label, rng, grid, snr)
