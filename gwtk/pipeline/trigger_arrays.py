"""The arrays that are stored for one trigger. Their times are seconds from the trigger.

They are quantized far below the noise, which makes their compressed file four times smaller.
"""

import numpy as np

from gwtk.core import Array, Segment
from gwtk.dsp.quantization import round_to_binary_step, round_to_significant_bits
from gwtk.dsp.whitening import NoiseAsd
from gwtk.method.clean import SubtractionResult
from gwtk.method.subtraction.residual_test import ResidualTest
from gwtk.network.images import Imager

_POWER_BITS, _OVERVIEW_BITS, _ASD_BITS = 5, 3, 11
_FINE_STEP, _COARSE_STEP = 1 / 256, 1 / 32
"""Quantization steps of maps, masks and noise-free waveforms, and of waveforms that contain unit-variance noise."""
_CONTOUR_PEAK_FRACTION, _MIN_CONTOUR_POWER = 0.05, 0.2
"""A signal's contour is at this fraction of its peak power, and at no less than this multiple of the noise's mean."""


def build_trigger_arrays(result: SubtractionResult, gps: float, imager: Imager) -> dict[str, Array]:
    classification, box = result.localization.classification, result.box
    frequencies, times = classification.scalogram.frequencies, classification.scalogram.times
    masks = np.array([mask.plane.at(frequencies[:, None], times) for mask in result.masks], np.float32)
    arrays = {
        "times": times,
        "frequencies": frequencies,
        "scalogram": _quantize_power(classification.scalogram.values),
        "saliency": round_to_binary_step(classification.saliency.values, _FINE_STEP),
        "mask": round_to_binary_step(masks.max(axis=0) if len(masks) else result.localization.mask.values, _FINE_STEP),
        "pass_masks": masks.reshape(-1, len(frequencies), len(times)) >= 0.5,
        "pass_sources": np.array([mask.source for mask in result.masks], str),
        "box": np.array([box.t_start, box.t_end, box.f_low, box.f_high]),
        "signal_times": np.array(result.signal_times),
    } | build_residual_arrays(
        result.before, result.after, result.residual_test, result.noise_asd, imager, classification.duration_s
    )
    if result.uncertainty:
        sigma = result.uncertainty.compute_whitened_sigma(gps + arrays["waveform_times"]).astype(np.float32)
        arrays |= result.uncertainty.to_arrays() | {"glitch_sigma": round_to_significant_bits(sigma, _POWER_BITS)}
    return arrays


def build_residual_arrays(
    before: Segment, after: Segment, test: ResidualTest, noise_asd: NoiseAsd, imager: Imager, duration_s: float
) -> dict[str, Array]:
    """Return the arrays that change if a nearby trigger subtracts something, in a view of `duration_s`."""
    view, overview_s = before.span(-duration_s / 2, duration_s / 2), max(imager.durations)
    scalogram = imager.compute_scalogram(after)
    cleaned = _quantize_waveform(after.samples[view], _COARSE_STEP)
    glitch = _quantize_waveform((before.samples - after.samples)[view])
    arrays = {
        "scalogram_after": _quantize_power(scalogram.extract_view(duration_s).values),
        "window": np.array(test.interval),
        "waveform_times": before.times[view],
        "before": cleaned + glitch,
        "after": cleaned,
        "glitch": glitch,
        "asd": round_to_significant_bits(noise_asd.one_sided_asd, _ASD_BITS),
        "asd_step": noise_asd.frequencies[1],
    }
    if overview_s > duration_s:
        overview = _quantize_power(scalogram.extract_view(overview_s).values, _OVERVIEW_BITS)
        arrays |= {"surroundings": overview, "surroundings_seconds": np.array(overview_s)}
    if (signals := after.samples - test.tiles.segment.samples).any():
        power = imager.compute_scalogram(after.with_samples(signals)).extract_view(overview_s).values
        arrays["signal"] = _quantize_waveform(signals[view])
        arrays["signal_mask"] = power > max(_CONTOUR_PEAK_FRACTION * power.max(), _MIN_CONTOUR_POWER)
    return arrays


def _quantize_power(power: Array, bit_count: int = _POWER_BITS) -> Array:
    """Round to `bit_count` bits of the noise's mean or of the value, whichever is larger. Positive values stay so."""
    step = 2.0 ** (1 - bit_count)
    rounded = np.where(power > 0, np.maximum(round_to_binary_step(power, step), step / 4), 0)
    return round_to_significant_bits(rounded, bit_count)


def _quantize_waveform(samples: Array, step: float = _FINE_STEP) -> Array:
    return round_to_binary_step(samples.astype(np.float32), step)
