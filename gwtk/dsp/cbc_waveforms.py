"""Compact binary coalescence (CBC) waveforms from LALSimulation."""

import numpy as np

from gwtk.core import Array
from gwtk.dsp.tapers import compute_cosine_ramp

_SOLAR_MASS_S = 4.9255e-6
"""The solar mass in geometric units, G M / c³."""


def compute_cbc_spectrum(
    frequencies: Array, mass1: float, mass2: float, spin: float = 0.0, *, f_start_hz: float = 10.0
) -> Array:
    """Return the IMRPhenomD frequency series, with an arbitrary amplitude and the merger near time zero.

    `frequencies` is an evenly spaced grid from 0 Hz. The masses are detector-frame solar masses, and both bodies have
    the aligned `spin`. The inspiral starts at `f_start_hz`. See Khan et al., arXiv:1508.07253.
    """
    import lal
    import lalsimulation

    delta_f_hz, f_max_hz = float(frequencies[1]), float(frequencies[-1])
    series = lalsimulation.SimIMRPhenomDGenerateFD(
        0.0, f_start_hz, delta_f_hz, mass1 * lal.MSUN_SI, mass2 * lal.MSUN_SI, spin, spin, f_start_hz, f_max_hz,
        1e8 * lal.PC_SI, None, lalsimulation.NoNRT_V,
    )  # fmt: skip
    values = series.data.data[: len(frequencies)]
    spectrum: Array = np.pad(values, (0, len(frequencies) - len(values)))
    return spectrum * compute_cosine_ramp(frequencies, f_start_hz, 1.15 * f_start_hz)


def evaluate_dominant_mode(frequencies: Array, mass1: float, mass2: float, spin: float) -> tuple[Array, Array]:
    """Return the amplitude A and the unwrapped phase φ of IMRPhenomXHM's (2,2) mode, A exp(-iφ).

    The masses are detector-frame solar masses, both bodies have the aligned `spin`, and the merger is near time zero.
    The amplitude is in units of 1e-21 per hertz at 100 Mpc, which float32 can square.
    """
    import lal
    import lalsimulation

    sequence = lal.CreateREAL8Sequence(len(frequencies))
    sequence.data = frequencies
    source = (mass1 * lal.MSUN_SI, mass2 * lal.MSUN_SI, 0, 0, spin, 0, 0, spin, 1e8 * lal.PC_SI)
    arguments = (sequence, 2, 2, *source, 0.0, float(frequencies[0]), None)
    amplitude = lalsimulation.SimIMRPhenomXHMAmplitude(*arguments).data
    return 1e21 * amplitude, lalsimulation.SimIMRPhenomXHMPhase(*arguments).data.copy()


def compute_frequency_before_merger(time_to_merger_s: float, mass1: float, mass2: float) -> float:
    """Return the leading-order gravitational-wave frequency in Hz. The masses are detector-frame solar masses."""
    chirp_mass_s = (mass1 * mass2) ** 0.6 / (mass1 + mass2) ** 0.2 * _SOLAR_MASS_S
    return float((5 / 256 / time_to_merger_s) ** 0.375 * chirp_mass_s**-0.625 / np.pi)
