"""Transients that follow a time-frequency track. Each generator returns a strain spectrum of arbitrary scale."""

import numpy as np
from scipy import fft

from gwtk.core import Array
from gwtk.dsp.cbc_waveforms import compute_cbc_spectrum, compute_frequency_before_merger
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.simulation.waveform_grid import (
    WAVEFORM_DURATION_S,
    WaveformGrid,
    sample_log_uniform,
    sample_phase,
    sample_smooth_curve,
)


def generate_fast_scattering(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate isolated or clustered short arches: light scattered by a surface that oscillates at a few Hz."""
    t, arch_duration_s, f_peak_hz = grid.times, sample_log_uniform(rng, 0.16, 0.6), sample_log_uniform(rng, 23, 55)
    unit_phase = 2 * arch_duration_s * np.sin(np.pi * t / arch_duration_s) + rng.uniform(0, 0.06) * sample_smooth_curve(
        rng, t, 4
    )
    envelope = np.exp(-((t / (arch_duration_s * sample_log_uniform(rng, 0.3, 2.5))) ** 2) / 2)
    for _ in range(rng.integers(0, 4)):  # recurrences caused by lower-frequency ground motion
        envelope += rng.uniform(0.2, 0.9) * np.exp(-(((t - rng.uniform(-3, 3)) / arch_duration_s) ** 2))
    return np.asarray(fft.rfft(envelope * np.cos(f_peak_hz * unit_phase + sample_phase(rng))))


def generate_scattered_light(rng: np.random.Generator, grid: WaveformGrid, arch_count: int = 1) -> Array:
    """Generate arches with phase 4 pi n x(t) / 1064 nm.

    x(t) is the displacement of a slowly oscillating scatterer, and n is the number of reflections.
    """
    t = grid.times
    arch_duration_s, f_peak_hz = sample_log_uniform(rng, 0.9, 6), sample_log_uniform(rng, 17, 52)
    harmonic_count = int(rng.choice([1, 2, 3, 4, 5], p=[0.4, 0.22, 0.16, 0.12, 0.1])) if f_peak_hz > 21 else 1
    motion_phase = np.pi * t / arch_duration_s + rng.uniform(0, 0.05) * sample_smooth_curve(rng, t, 2 * arch_duration_s)
    # The phase for a peak fringe frequency of 1 Hz. The amplitude of the motion drifts between arches.
    unit_phase = (
        2
        * arch_duration_s
        * np.sin(motion_phase)
        * (1 + 0.04 * (arch_count > 1) * sample_smooth_curve(rng, t, 6 * arch_duration_s))
    )
    half_duration_s = min(arch_count * arch_duration_s, WAVEFORM_DURATION_S - 0.5) / 2
    envelope = compute_cosine_ramp(np.abs(t), half_duration_s, half_duration_s - 0.3 * arch_duration_s) * np.exp(
        rng.uniform(0, 0.5) * sample_smooth_curve(rng, t, 1.3)
    )
    # High harmonics are close enough in frequency to beat, which modulates the amplitude along the arch.
    first_harmonic = int(rng.integers(1, 4) if rng.random() < 0.5 else rng.integers(4, 10)) if harmonic_count > 1 else 1
    spectrum = np.zeros(len(grid.frequencies), complex)
    for harmonic in range(first_harmonic, first_harmonic + harmonic_count):
        waveform = envelope * np.cos(
            f_peak_hz * harmonic / (first_harmonic + harmonic_count - 1) * unit_phase + sample_phase(rng)
        )
        spectrum += sample_log_uniform(rng, 0.3, 1) * grid.normalize_snr(fft.rfft(waveform))
    return spectrum


def generate_whistle(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate a radio-frequency beat note whose detuning is linear (V) or quadratic (U or W) in time."""
    t, nyquist_hz = grid.times, grid.frequencies[-1]
    shape = rng.choice(["V", "U", "W"], p=[0.4, 0.4, 0.2])
    if shape == "V":
        detuning_hz = sample_log_uniform(rng, 1.5e3, 8e4) * t
    else:
        vertex_hz = (rng.uniform(0.1, 0.85) if shape == "U" else -rng.uniform(0, 0.7)) * min(nyquist_hz, 2000)
        detuning_hz = vertex_hz + 1000 * (t / sample_log_uniform(rng, 0.012, 0.8)) ** 2
    if rng.random() < 0.3:  # frequency jitter of the drifting oscillator
        detuning_hz = detuning_hz + sample_log_uniform(rng, 10, 120) * sample_smooth_curve(
            rng, t, sample_log_uniform(rng, 0.05, 0.5)
        )
    phase = fft.ifftshift(np.cumsum(fft.fftshift(detuning_hz))) * np.pi / nyquist_hz
    f = np.abs(detuning_hz)
    roll_off_hz = max(sample_log_uniform(rng, 600, 4000), f.min())
    envelope = (
        (f + 50) ** rng.uniform(0, 2)
        / (1 + (f / roll_off_hz) ** 4)
        * compute_cosine_ramp(f, nyquist_hz, 0.9 * nyquist_hz)
    )
    envelope *= np.exp(-0.5 * ((t - rng.normal(0, 0.1)) / rng.uniform(0.25, 0.7)) ** 2)
    return np.asarray(fft.rfft(envelope * np.cos(phase + sample_phase(rng))))


def generate_chirp(rng: np.random.Generator, grid: WaveformGrid, total_mass: float | None = None) -> Array:
    """Generate a binary black hole signal. `total_mass` is in solar masses, by default log-uniform in [10, 270]."""
    mass_sum = total_mass or sample_log_uniform(rng, 10, 270)
    mass1 = mass_sum / (1 + rng.uniform(0.25, 1))
    f_start_hz = max(8.0, compute_frequency_before_merger(WAVEFORM_DURATION_S / 2 - 0.5, mass1, mass_sum - mass1))
    spin = rng.uniform(-0.6, 0.6)
    spectrum = compute_cbc_spectrum(grid.frequencies, mass1, mass_sum - mass1, spin, f_start_hz=f_start_hz)
    return grid.normalize_snr(spectrum * np.exp(1j * sample_phase(rng)))
