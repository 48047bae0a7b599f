"""Recognizes the stop bands of a filter that the user has applied: they have less noise than any detector has."""

import numpy as np

from gwtk.config.tuning import CONDITIONING
from gwtk.core import Array
from gwtk.dsp.tapers import compute_cosine_ramp
from gwtk.dsp.tiles import F_MIN_HZ
from gwtk.dsp.whitening import HIGHPASS_HZ, NoiseAsd
from gwtk.simulation.noise import NoiseCurve

_CALIBRATED_ASD_RANGE = (1e-25, 1e-20)
"""Strain per root hertz. Data whose ASD in the bucket is outside this range has been rescaled or whitened."""


def find_stop_band(noise_asd: NoiseAsd, frequencies: Array) -> Array:
    """Return for each frequency whether it lies in a stop band."""
    gain_ratio = _compare_with_reference(noise_asd, frequencies)[1]
    return (gain_ratio > CONDITIONING.stop_band_gain_ratios[1]) & (frequencies > F_MIN_HZ)


def compute_signal_gain(noise_asd: NoiseAsd, frequencies: Array) -> tuple[Array, float | None]:
    """Return the gain from a signal's strain to the whitened data, which is about 1 in the bucket, and the ASD there.

    A user's filter attenuates the signal with the noise, so in a stop band the whitening filter overstates the gain,
    and a reference detector's is used instead. The ASD is None if the data is not calibrated strain.
    """
    reference_gain, gain_ratio, scale = _compare_with_reference(noise_asd, frequencies)
    bucket_asd = float(np.sqrt(2 / noise_asd.sample_rate)) / scale
    is_calibrated = not noise_asd.is_white and _CALIBRATED_ASD_RANGE[0] < bucket_asd < _CALIBRATED_ASD_RANGE[1]
    if is_calibrated:
        stop_band_weight = compute_cosine_ramp(gain_ratio, *CONDITIONING.stop_band_gain_ratios)
        gain_ratio = (1 - stop_band_weight) * gain_ratio + stop_band_weight
    else:  # rescaled data does not show the detector's true sensitivity
        gain_ratio = np.minimum(gain_ratio, 1)
    gain = reference_gain * gain_ratio * (frequencies < noise_asd.sample_rate / 2)
    return gain, bucket_asd if is_calibrated else None


def _compare_with_reference(noise_asd: NoiseAsd, frequencies: Array) -> tuple[Array, Array, float]:
    """Return a reference detector's whitening gain, the measured gain's ratio to it, and that ratio's normalization.

    The returned ratio is 1 in the bucket.
    """
    reference_gain = compute_cosine_ramp(frequencies, *HIGHPASS_HZ) / NoiseCurve(lines=()).compute_asd(frequencies)
    reference_gain /= reference_gain.max()
    gain_ratio = noise_asd.compute_whitening_gain(frequencies) / np.maximum(reference_gain, 1e-30)
    low_hz, high_hz = CONDITIONING.bucket_hz
    scale = float(np.median(gain_ratio[(frequencies > low_hz) & (frequencies < high_hz)]))
    return reference_gain, gain_ratio / scale, scale
