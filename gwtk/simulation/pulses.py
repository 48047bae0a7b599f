"""Glitches that consist of short broadband pulses. Each generator returns a strain spectrum of arbitrary scale."""

import numpy as np
from scipy import fft

from gwtk.core import Array
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.simulation.waveform_grid import WaveformGrid, sample_log_uniform, sample_phase


def _generate_pulse(
    rng: np.random.Generator,
    grid: WaveformGrid,
    f0_range_hz: tuple[float, float],
    gamma_range: tuple[float, float],
    f_peak_range_hz: tuple[float, float],
) -> Array:
    """Generate a log-normal pulse, h(f) = exp(i phi) exp(-gamma/2 ln^2(f/f0)).

    f0 and gamma are log-uniform, with rejection sampling until the whitened power peaks within `f_peak_range_hz`.
    """
    f = np.maximum(grid.frequencies, 1.0)
    while True:
        log_ratio = np.log(f / sample_log_uniform(rng, *f0_range_hz))
        amplitude = np.exp(-sample_log_uniform(rng, *gamma_range) / 2 * log_ratio**2)
        f_peak = f[np.argmax(f * (amplitude * grid.whitening_gain) ** 2)]
        if f_peak_range_hz[0] <= f_peak <= f_peak_range_hz[1]:
            # Real pulses are slightly asymmetric in time.
            phase_skew = rng.normal(0, 0.35) * np.log(f / f_peak)
            return grid.normalize_snr(amplitude * np.exp(1j * (sample_phase(rng) + phase_skew)))


def generate_blip(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate one pulse, occasionally with a second pulse that is too close to be a separate glitch."""
    spectrum = _generate_pulse(rng, grid, (15, 320), (0.3, 4.5), (66, 450))
    if rng.random() < 0.12:
        delay_s = rng.choice([-1, 1]) * sample_log_uniform(rng, 0.005, 0.035)
        second_pulse = rng.uniform(0.3, 1) * _generate_pulse(rng, grid, (15, 320), (0.3, 4.5), (66, 450))
        spectrum = spectrum + grid.apply_delay(second_pulse, delay_s)
    return spectrum


def generate_tomte(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    return _generate_pulse(rng, grid, (11, 27), (1.3, 7), (30, 55))


def generate_blip_low_frequency(rng: np.random.Generator, grid: WaveformGrid, snr: float) -> Array:
    """Generate a pulse that resembles a Tomte at low `snr`, and is between a Tomte and a Blip at high `snr`."""
    if snr < 13 and rng.random() < 0.8:
        return _generate_pulse(rng, grid, (12, 35), (1.1, 7), (32, 60))
    return _generate_pulse(rng, grid, (11, 45), (0.6, 5), (55, 90))


def generate_repeating_blips(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate two to five blips with similar spectra, as from a common source."""
    first_pulse = _generate_pulse(rng, grid, (25, 320), (0.3, 3), (75, 450))
    spectrum, interval_s, sign = first_pulse, sample_log_uniform(rng, 0.12, 1.2), rng.choice([-1, 1])
    for position in (1, -1, 2, -2)[: rng.choice([1, 2, 3, 4], p=[0.5, 0.25, 0.15, 0.1])]:
        perturbed_pulse = (
            first_pulse * np.maximum(grid.frequencies, 1.0) ** rng.normal(0, 0.25) * np.exp(1j * rng.normal(0, 0.5))
        )
        delayed_pulse = grid.apply_delay(
            grid.normalize_snr(perturbed_pulse), sign * position * interval_s * rng.uniform(0.7, 1.3)
        )
        spectrum = spectrum + rng.uniform(0.4, 1) * delayed_pulse
    return spectrum


def generate_extremely_loud(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate a saturation: one to five closely spaced pulses, in half of the cases with decaying broadband noise."""
    spectrum = _generate_pulse(rng, grid, (8, 120), (0.25, 6), (20, 400))
    for _ in range(rng.integers(0, 5)):
        pulse = sample_log_uniform(rng, 0.02, 0.8) * _generate_pulse(rng, grid, (8, 200), (0.25, 6), (20, 400))
        spectrum = spectrum + grid.apply_delay(pulse, rng.normal(0, sample_log_uniform(rng, 0.01, 0.25)))
    if rng.random() < 0.5:
        decay_time_s = sample_log_uniform(rng, 0.02, 0.4) * np.where(grid.times > 0, 1, 0.3)
        noise = fft.rfft(rng.standard_normal(len(grid.times)) * np.exp(-np.abs(grid.times) / decay_time_s))
        power_law = np.maximum(grid.frequencies, 20) ** -rng.uniform(0.5, 3)
        spectrum = spectrum + sample_log_uniform(rng, 0.01, 0.4) * grid.normalize_snr(noise * power_law)
    return spectrum


def generate_koi_fish(rng: np.random.Generator, grid: WaveformGrid) -> Array:
    """Generate a loud pulse with a weaker low-frequency lobe before and after it."""
    spectrum = _generate_pulse(rng, grid, (10, 170), (0.3, 5), (40, 320))
    delay_s = sample_log_uniform(rng, 0.015, 0.12)
    for sign in (-1, 1):
        lobe = _generate_pulse(rng, grid, (12, 60), (2, 12), (22, 110))
        lobe = grid.apply_delay(lobe, sign * delay_s * rng.uniform(0.7, 1.3))
        spectrum = spectrum + sample_log_uniform(rng, 0.04, 0.25) * lobe
    return spectrum


def generate_light_modulation(rng: np.random.Generator, grid: WaveformGrid, snr: float) -> Array:
    """Generate an input power fluctuation: a series of broadband spikes plus a damped low-frequency oscillation."""
    low_frequency = _generate_pulse(rng, grid, (8, 22), (3, 14), (16, 42))
    for _ in range(rng.integers(1, 4)):  # suspension modes
        envelope = np.exp(-np.abs(grid.times - rng.normal(0, 0.04)) / sample_log_uniform(rng, 0.03, 0.15))
        mode = envelope * np.cos(2 * np.pi * sample_log_uniform(rng, 11, 36) * grid.times + sample_phase(rng))
        low_frequency += sample_log_uniform(rng, 0.1, 1) * grid.normalize_snr(
            fft.rfft(mode) * compute_cosine_ramp(grid.frequencies, 70, 40)
        )
    # Either component can dominate. A single spike requires a dominant low-frequency component, or the glitch is a
    # Blip. At the total `snr` the spike must also be detectable above the noise, or the glitch is a Tomte.
    is_low_frequency_dominant = snr > 35 and rng.random() < 0.75
    spike_amplitude = (
        sample_log_uniform(rng, 12 / snr, 0.5) if is_low_frequency_dominant else sample_log_uniform(rng, 1, 5)
    )
    spectrum, interval_s = grid.normalize_snr(low_frequency), sample_log_uniform(rng, 0.04, 0.6) * rng.choice([-1, 1])
    for index in range(rng.integers(1, 4) if is_low_frequency_dominant else rng.integers(2, 6)):
        spike = (
            spike_amplitude
            * sample_log_uniform(rng, 0.4, 1.3)
            * _generate_pulse(rng, grid, (60, 400), (0.3, 2.5), (80, 450))
        )
        if index and rng.random() < 0.5:
            spike += (
                spike_amplitude
                * sample_log_uniform(rng, 0.3, 2)
                * _generate_pulse(rng, grid, (10, 25), (3, 12), (20, 50))
            )
        spectrum += grid.apply_delay(spike, index * interval_s * rng.uniform(0.8, 1.2) + rng.normal(0, 0.015))
    return spectrum
