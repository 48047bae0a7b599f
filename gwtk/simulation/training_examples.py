"""Whitened training examples with non-stationary noise, whitening errors and additional transients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from gwtk.core import Array, Segment
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.simulation import glitches, tracks
from gwtk.simulation.class_traits import get_class_traits
from gwtk.simulation.noise import NoiseCurve
from gwtk.simulation.waveform_grid import WAVEFORM_DURATION_S, WaveformGrid, sample_log_uniform

_SAMPLE_RATE_PROBABILITIES = {4096.0: 0.72, 2048.0: 0.1, 1024.0: 0.14, 512.0: 0.04}
"""Probability of each sample rate in Hz. Low rates train the network on images with empty high-frequency rows."""
_PULSE_CLASSES = ("Blip", "Tomte")
_TRACK_CLASSES = ("Whistle", "Scattered_Light")
_SNR_INVARIANT_CLASSES = (*_TRACK_CLASSES, "Fast_Scattering", "Low_Frequency_Burst", "Power_Line", "Unknown")
"""Classes whose label remains valid far above their typical SNR. A pulse at such an SNR belongs to another class."""


@dataclass(frozen=True)
class SimulatedExample:
    data: Segment
    glitch: Segment
    """The component of `data` that the label describes."""


def simulate_training_example(label: str, seed: Sequence[int], sample_rate: float | None = None) -> SimulatedExample:
    """Simulate an example of class `label` near time zero. The sample rate is random if `sample_rate` is None."""
    rng = np.random.default_rng(seed)
    random_rate_hz = max(
        float(rng.choice(list(_SAMPLE_RATE_PROBABILITIES), p=list(_SAMPLE_RATE_PROBABILITIES.values()))),
        glitches.get_class_model(label).min_sample_rate_hz,
    )
    grid = WaveformGrid.from_noise_curve(rate_hz := sample_rate or random_rate_hz, NoiseCurve.from_rng(rng))

    glitch, background = _generate_target_glitch(label, rng, grid), _generate_nonstationary_noise(rng, grid)
    if glitch.any() and rng.random() < (0.12 if get_class_traits(label).is_compound else 0.4):
        background += _generate_overlapping_transient(label, float(np.linalg.norm(glitch)), rng, grid)
        offset_s = rng.normal(0, 0.005)  # small, because only the trigger time identifies the labelled transient
    else:
        offset_s = rng.normal(0, {"Scattered_Light": 0.15, "Whistle": 0.04}.get(label, 0.015))
        offset_s += rng.uniform(-0.2, 0.2) * (rng.random() < 0.2)  # trigger times that are rounded or read from a plot
    if rng.random() < 0.12:
        background += _generate_nearby_glitch(label, rng, grid)

    components = np.array([background, np.roll(glitch, round(offset_s * rate_hz))])
    components = fft.irfft(fft.rfft(components) * _generate_whitening_error(rng, grid.frequencies))
    if rng.random() < 0.04:  # the data starts or ends within the longest view
        components *= compute_cosine_ramp(
            rng.choice([-1, 1]) * fft.fftshift(grid.times) - rng.uniform(1.0, 1.8), 0.3, 0
        )
    return SimulatedExample(
        Segment(components.sum(axis=0), rate_hz, -WAVEFORM_DURATION_S / 2),
        Segment(components[1], rate_hz, -WAVEFORM_DURATION_S / 2),
    )


def _generate_target_glitch(label: str, rng: np.random.Generator, grid: WaveformGrid) -> Array:
    if label == "Scattered_Light" and rng.random() < 0.5:
        arches = grid.to_whitened_waveform(tracks.generate_scattered_light(rng, grid, arch_count=5))
        glitch = glitches.centre_and_scale_waveform(arches, label, rng, grid)
    else:
        glitch = glitches.generate_waveform(label, rng, grid)
    if label in _SNR_INVARIANT_CLASSES and rng.random() < 0.08:
        glitch *= sample_log_uniform(rng, 60, 2500) / np.linalg.norm(glitch)
    return glitch


def _generate_overlapping_transient(
    label: str, target_snr: float, rng: np.random.Generator, grid: WaveformGrid
) -> Array:
    """Generate a transient of another class that overlaps the target glitch. The label and the mask exclude it."""
    traits = get_class_traits(label)
    overlapping_label = str(
        rng.choice(
            [name for name in (*_TRACK_CLASSES, *_PULSE_CLASSES) if traits.is_distinct_from(get_class_traits(name))]
        )
    )
    if label != "Chirp" and not traits.is_compound and rng.random() < 0.1:
        overlapping_label = "Chirp"
    snr = sample_log_uniform(rng, 8, float(np.clip(1.5 * target_snr, 14, 45)))
    return _generate_shifted_waveform(overlapping_label, snr, sample_log_uniform(rng, 0.04, 0.6), rng, grid)


def _generate_nearby_glitch(label: str, rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate a second glitch at least 1.1 s from time zero.

    It is never a Blip if `label` is Blip, because the correct label would then be Repeating_Blips.
    """
    candidate_labels = (*_TRACK_CLASSES, "Fast_Scattering", "Tomte") + (("Blip",) if label != "Blip" else ())
    nearby_label = str(rng.choice(candidate_labels))
    offset_s = rng.uniform(1.1, 2.0) + (1.5 if nearby_label == "Scattered_Light" else 0)
    return _generate_shifted_waveform(nearby_label, sample_log_uniform(rng, 7, 20), offset_s, rng, grid)


def _generate_shifted_waveform(
    label: str, snr: float, offset_s: float, rng: np.random.Generator, grid: WaveformGrid
) -> Array:
    """Generate a waveform of class `label` at time `offset_s` or `-offset_s`, with equal probability."""
    return np.roll(
        glitches.generate_waveform(label, rng, grid, snr), round(rng.choice([-1, 1]) * offset_s * grid.sample_rate)
    )


def _generate_nonstationary_noise(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate unit-variance noise plus weak lines, with low frequencies amplitude-modulated as by ground motion."""
    white_noise = rng.standard_normal(len(grid.times))
    corner_hz = rng.uniform(16, 40)
    lowpassed = fft.irfft(fft.rfft(white_noise) * compute_cosine_ramp(grid.frequencies, 1.5 * corner_hz, corner_hz))
    modulation = rng.uniform(0, 0.2) * np.sin(2 * np.pi * grid.times / rng.uniform(2, 8) + rng.uniform(0, 7))
    noise: Array = white_noise + modulation * lowpassed
    for _ in range(rng.choice(3, p=[0.7, 0.2, 0.1])):  # amplitude-modulated lines that the PSD estimate omits
        line_hz = sample_log_uniform(rng, 15, 0.9 * grid.frequencies[-1])
        envelope = 1 + rng.uniform(0, 1) * np.sin(2 * np.pi * grid.times / rng.uniform(1.5, 8) + rng.uniform(0, 7))
        amplitude = rng.uniform(0.1, 0.45) * np.sqrt(line_hz / 2 / grid.frequencies[-1])
        noise += amplitude * envelope * np.cos(2 * np.pi * line_hz * fft.fftshift(grid.times) + rng.uniform(0, 7))
    return noise


def _generate_whitening_error(rng: np.random.Generator, frequencies: Array) -> Array:
    """Generate the residual gain of whitening with an estimated PSD: a high-pass filter, ripple and errors at lines."""
    knots_hz = np.arange(0, frequencies[-1] + 8, 6.0)
    ripple = rng.normal(0, rng.uniform(0.02, 0.08), len(knots_hz)) * (1 + 20 / (knots_hz + 10))
    gain: Array = np.exp(np.interp(frequencies, knots_hz, ripple)) * compute_cosine_ramp(
        frequencies, 8, rng.uniform(11, 13)
    )
    for _ in range(rng.integers(0, 5)):
        line_hz = sample_log_uniform(rng, 13, 1500)
        gain *= 1 + rng.uniform(-0.8, 0.5) * np.exp(-(((frequencies - line_hz) / rng.uniform(0.3, 1.0)) ** 2))
    return gain
