"""Continuation of a track beyond the end of its polynomial fit, across a cusp or along a faint arm of a whistle."""

from dataclasses import replace

import numpy as np
from numpy.polynomial import legendre
from scipy import fft

from gwtk.core import Array
from gwtk.plugins.reconstructors.adaptive.components import PolynomialComponent, refine_component
from gwtk.plugins.reconstructors.adaptive.polynomial_waveform import (
    Waveform,
    compute_phasor,
    fit_waveform_with_restarts,
)
from gwtk.plugins.reconstructors.adaptive.tuning import TUNING


def continue_track(track: PolynomialComponent, direction: int, samples: Array) -> PolynomialComponent | None:
    """Return a track in `samples` that joins the start (`direction` -1) or the end (+1) of `track`, if there is one.

    It starts as the best linear chirp whose frequency is continuous at the junction.
    """
    domain, support, (times, frequencies, _) = track.domain, track.waveform.support, track.ridge
    margin = int(len(times) * TUNING.unreliable_ridge_fraction)
    rate, duration_s = domain.segment.sample_rate, times[-1] - times[0]
    # The frequency of a broadband component is too uncertain to constrain the junction.
    is_broadband = np.median(frequencies) * (track.box.t_end - track.box.t_start) <= TUNING.max_pulse_cycle_count
    if domain.axis.phase_per_second is not None or is_broadband or not margin:
        return None
    # The slope of a linearly accelerating sweep reaches twice its median. The second term is the resolution.
    max_slope = 2 * np.median(np.abs(np.gradient(frequencies, times))) + (2 / duration_s) ** 2
    junction_hz = frequencies[-1 - margin if direction > 0 else margin]
    junction = support.stop if direction > 0 else support.start
    max_duration_s = min(duration_s / 2, np.sqrt(TUNING.max_chirp_cycle_count / max_slope))
    data, chirps = domain.transform_samples(samples), []
    for length in np.rint(max_duration_s * rate * 0.5 ** np.arange(3)).astype(int).tolist():
        span = slice(*sorted([junction, junction + direction * length]))
        if length > TUNING.max_term_count and span.start >= 0 and span.stop <= len(data):
            tolerance_hz = max_slope * duration_s * TUNING.unreliable_ridge_fraction + 2 * rate / length
            band_hz = junction_hz - tolerance_hz, junction_hz + tolerance_hz
            excess_snr_squared, chirp = _search_chirps(data[span], rate, direction, max_slope, band_hz)
            chirps.append((excess_snr_squared, replace(chirp, interval=domain.axis.get_interval(span), support=span)))
    excess_snr_squared, best_chirp = max(chirps, key=lambda pair: pair[0], default=(0, None))
    if best_chirp is None or excess_snr_squared <= 0:
        return None
    return refine_component(domain, fit_waveform_with_restarts(data, domain.axis, best_chirp).waveform, samples)


def _search_chirps(
    data: Array, sample_rate: float, direction: int, max_slope: float, band_hz: tuple[float, float]
) -> tuple[float, Waveform]:
    """Return the best decaying linear chirp on `data`, preceded by its SNR² minus the false-alarm threshold.

    Its slope is at most `max_slope` in Hz/s, and its frequency at the junction lies in `band_hz`.
    """
    u, half_duration_s = np.linspace(-1, 1, len(data)), (len(data) - 1) / sample_rate / 2
    step_count = int(np.pi * max_slope * half_duration_s**2 / TUNING.phase_step_rad) + 1
    slopes = np.linspace(-max_slope, max_slope, 2 * step_count + 1)
    log_envelope = -direction * u / 2
    phases = np.multiply.outer(-np.pi * slopes, (half_duration_s * u) ** 2, dtype=np.float32)
    fft_size = fft.next_fast_len(2 * len(data))
    overlaps = fft.fft(compute_phasor(log_envelope, phases) * data.astype(np.float32), fft_size)
    centres_hz = fft.fftfreq(fft_size, 1 / sample_rate)
    junctions_hz = centres_hz - direction * half_duration_s * slopes[:, None]
    is_allowed = (band_hz[0] <= junctions_hz) & (junctions_hz <= band_hz[1])
    row, column = np.unravel_index((np.abs(overlaps) * is_allowed).argmax(), overlaps.shape)
    overlap, norm = overlaps[row, column], np.exp(2 * log_envelope).sum() / 2
    linear_rad = 2 * np.pi * centres_hz[column] * half_duration_s
    phase = legendre.poly2leg([np.angle(overlap) + linear_rad, linear_rad, np.pi * slopes[row] * half_duration_s**2])
    log_amplitude = np.array([np.log(abs(overlap) / norm + 1e-12), -direction / 2])
    # Both axes of the grid are oversampled by a factor of two.
    threshold = TUNING.compute_threshold(np.count_nonzero(is_allowed) / 4 + 1)
    return float(abs(overlap) ** 2 / norm - threshold), Waveform(log_amplitude, phase, (-1, 1), slice(len(data)))
