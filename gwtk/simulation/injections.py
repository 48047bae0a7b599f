"""Simulated strain with injected glitches: ``gwtk.simulate`` and the built-in example."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import cycle, islice
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator
from scipy import fft

from gwtk.config.layers import StrPath
from gwtk.config.validation import validate_options
from gwtk.core import Array, Options
from gwtk.io.atomic import prepare_output_paths
from gwtk.io.strain.hdf5 import create_hdf5_file, create_series
from gwtk.io.strain.loader import SAMPLE_RATE_RANGE_HZ
from gwtk.io.strain.series import to_series
from gwtk.io.strain.streams import Recording, SampleBlock
from gwtk.io.tables.export import write_csv
from gwtk.simulation import glitches
from gwtk.simulation.noise import NoiseCurve
from gwtk.simulation.waveform_grid import WaveformGrid

if TYPE_CHECKING:
    from gwpy.timeseries import TimeSeries

CHANNEL_NAME = "X1:Simulated"
MAX_SAMPLE_COUNT = 1 << 27
_PADDING_S = 12.0
"""Duration of noise before the first injection and after the last."""


class SimulateOptions(Options):
    classes: tuple[str, ...] = Field(("Blip", "Whistle", "Scattered_Light", "Tomte", "Koi_Fish"), min_length=1)
    """Classes to inject, in cyclic order."""
    count: NonNegativeInt = 10
    snr: tuple[PositiveFloat, PositiveFloat] | None = None
    """Range of the uniform SNR distribution. Default: the SNR distribution of each class."""
    spacing: float = Field(12, ge=0.1)
    """Interval between injections, in seconds."""
    sample_rate: int = Field(4096, ge=SAMPLE_RATE_RANGE_HZ[0], le=SAMPLE_RATE_RANGE_HZ[1])
    start: float = 1_400_000_000
    """GPS time of the first sample."""
    whitened: bool = False
    """Return whitened data with unit noise variance instead of strain."""
    seed: NonNegativeInt = 0

    @property
    def sample_count(self) -> int:
        return int(np.ceil(2 * _PADDING_S + max(self.count - 1, 0) * self.spacing)) * self.sample_rate

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.sample_count > MAX_SAMPLE_COUNT:
            raise ValueError(
                f"the simulation has {self.sample_count:,} samples, which exceeds the limit of {MAX_SAMPLE_COUNT:,}. "
                "Reduce count, spacing or sample_rate"
            )
        if self.snr and self.snr[0] > self.snr[1]:
            raise ValueError(f"snr must be (minimum, maximum), but {self.snr[0]:g} exceeds {self.snr[1]:g}")
        return self


@dataclass(frozen=True)
class InjectionRecord:
    gps: float
    label: str
    snr: float


@dataclass(frozen=True)
class Simulation:
    samples: Array
    """Noise plus glitches."""
    injected: Array
    """The glitches without noise."""
    injections: list[InjectionRecord]
    options: SimulateOptions

    @property
    def strain(self) -> TimeSeries:
        """Return `samples` as a gwpy TimeSeries."""
        return to_series(self.samples, self.to_recording(""))

    @property
    def glitch(self) -> TimeSeries:
        """Return `injected` as a gwpy TimeSeries."""
        return to_series(self.injected, self.to_recording(""), "_glitch")

    def to_recording(self, source: str) -> Recording:
        return Recording(
            source,
            CHANNEL_NAME,
            start_gps=self.options.start,
            sample_interval_s=1 / self.options.sample_rate,
            sample_count=len(self.samples),
            reader=self.samples.__getitem__,
            in_memory=True,
        )


def simulate(out: StrPath | None = None, **options: object) -> Simulation:
    """Simulate detector noise with glitches at regular intervals. The keywords are the fields of `SimulateOptions`.

    If `out` is set, write ``strain.hdf5``, ``truth.hdf5`` and the trigger table ``injections.csv`` to that directory.

    >>> gwtk.simulate(classes=["Blip"], count=3, snr=(20, 30), seed=1).strain.name
    'X1:Simulated'
    """
    validated_options = validate_options(
        SimulateOptions, {key: value for key, value in options.items() if value is not None}
    )
    for label in validated_options.classes:
        glitches.get_class_model(label, validated_options.sample_rate)
    output_paths = prepare_output_paths(out, "strain.hdf5", "truth.hdf5", "injections.csv")
    rng = np.random.default_rng([validated_options.seed, 0])
    labels = islice(cycle(validated_options.classes), validated_options.count)
    simulation = _inject_glitches(
        validated_options,
        [(label, rng.uniform(*validated_options.snr) if validated_options.snr else None) for label in labels],
    )
    if output_paths:
        for path, samples in zip(output_paths, (simulation.samples, simulation.injected), strict=False):
            with create_hdf5_file(path) as file:
                create_series(file, CHANNEL_NAME, simulation.to_recording(""), samples.dtype)[:] = samples
        write_csv(output_paths[2], ("gps", "label", "snr"), map(asdict, simulation.injections))
    return simulation


def simulate_builtin_example() -> Simulation:
    """Simulate four glitches of different classes and a CBC signal that the subtraction must preserve."""
    labels_and_snrs = [("Blip", 30.0), ("Whistle", 45.0), ("Scattered_Light", 35.0), ("Tomte", 25.0), ("Chirp", 25.0)]
    return _inject_glitches(SimulateOptions(count=len(labels_and_snrs), seed=1), labels_and_snrs)


def _inject_glitches(options: SimulateOptions, labels_and_snrs: Sequence[tuple[str, float | None]]) -> Simulation:
    sample_rate, noise_curve = options.sample_rate, NoiseCurve()
    grid = WaveformGrid.from_noise_curve(sample_rate, noise_curve)
    fft_length = fft.next_fast_len(options.sample_count, real=True)
    injected, injections = np.zeros(fft_length), []
    for index, (label, snr) in enumerate(labels_and_snrs):
        waveform = glitches.generate_waveform(label, np.random.default_rng([options.seed, 1, index]), grid, snr)
        centre_index = round((_PADDING_S + index * options.spacing) * sample_rate)
        SampleBlock(centre_index - len(waveform) // 2, waveform).add_to(injected, 0)
        injections.append(
            InjectionRecord(
                options.start + centre_index / sample_rate, label, round(float(np.linalg.norm(waveform)), 2)
            )
        )
    samples = injected + np.random.default_rng([options.seed, 2]).standard_normal(fft_length)
    if not options.whitened:
        samples, injected = (
            noise_curve.colour_samples(samples, sample_rate),
            noise_curve.colour_samples(injected, sample_rate),
        )
    return Simulation(samples[: options.sample_count], injected[: options.sample_count], injections, options)
