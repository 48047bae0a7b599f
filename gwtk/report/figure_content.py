"""The data and text of a trigger's figure, independent of matplotlib. Runs of earlier versions omit some arrays."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import fft
from skimage import measure

from gwtk.core import Array
from gwtk.dsp.tapers import compute_cosine_ramp

TriggerArrays = Mapping[str, Array]

MASK_COLORS = {"saliency": "cyan", "box": "lime", "tile": "lime", "fit": "lime", "leftover": "white"}
_MAX_PLOT_POINTS = 1000
_Z_SCORE_90_PERCENT = 1.645
_BAND_MARGIN_FACTOR = 1.25
"""Frequency ratio by which the displayed band extends beyond the glitch's band on each side."""


def count_rows_below_nyquist(arrays: TriggerArrays) -> int:
    return max(int(np.searchsorted(arrays["frequencies"], _compute_sample_rate(arrays) / 2)), 2)


def compute_display_band(arrays: TriggerArrays) -> tuple[float, float]:
    """Return the passband of the displayed waveforms, in Hz."""
    f_min_hz, f_max_hz = arrays["box"][2:]
    return f_min_hz / _BAND_MARGIN_FACTOR, min(f_max_hz * _BAND_MARGIN_FACTOR, _compute_sample_rate(arrays) / 2)


def compute_display_waveforms(arrays: TriggerArrays) -> dict[str, Array]:
    """Return the glitch and the band-passed strain, because broadband noise would hide a narrowband glitch."""
    sample_count, (f_min_hz, f_max_hz) = len(arrays["before"]), compute_display_band(arrays)
    frequencies = fft.rfftfreq(2 * sample_count, 1 / _compute_sample_rate(arrays))
    gain = compute_cosine_ramp(frequencies, f_min_hz / _BAND_MARGIN_FACTOR, f_min_hz) * compute_cosine_ramp(
        frequencies, f_max_hz * _BAND_MARGIN_FACTOR, f_max_hz
    )
    filtered = {
        name: fft.irfft(fft.rfft(arrays[name], 2 * sample_count) * gain)[:sample_count]
        for name in ("before", "after", "signal")
        if name in arrays
    }
    return filtered | {"glitch": arrays["glitch"]}


def find_mask_contours(arrays: TriggerArrays) -> list[tuple[Array, str]]:
    """Return each pass's mask contours in pixels, with their colours. Without passes, use the saliency mask."""
    passes = list(zip(arrays.get("pass_masks", ()), arrays.get("pass_sources", ()), strict=True))
    return [
        (path, MASK_COLORS[source])
        for mask, source in passes or [(arrays["mask"], "saliency")]
        for path in measure.find_contours(mask.T, 0.5)
    ]


def find_signal_contours(arrays: TriggerArrays) -> list[Array]:
    """Return the contours of the preserved signals, in pixels of the residual test's panel."""
    return list(measure.find_contours(arrays["signal_mask"].T, 0.5)) if "signal_mask" in arrays else []


def compute_uncertainty_polygon(arrays: TriggerArrays) -> Array:
    """Return the (time, amplitude) vertices of the glitch's pointwise 90% uncertainty band."""
    times, glitch, half_width = arrays["waveform_times"], arrays["glitch"], _Z_SCORE_90_PERCENT * arrays["glitch_sigma"]
    indices = find_block_extrema(glitch)
    upper, lower = (
        np.column_stack([times[indices], (glitch + offset)[indices]]) for offset in (half_width, -half_width)
    )
    return np.concatenate([upper, lower[::-1]])


def find_block_extrema(values: Array) -> Array:
    """Return the indices of each block's minimum and maximum (min-max decimation), which preserve the envelope."""
    block_size = max(1, 2 * len(values) // _MAX_PLOT_POINTS)
    blocks = values[: len(values) // block_size * block_size].reshape(-1, block_size)
    indices: Array = (
        np.sort([blocks.argmin(axis=1), blocks.argmax(axis=1)], axis=0) + np.arange(len(blocks)) * block_size
    )
    return indices.T.ravel()


def format_caption(row: Mapping[str, Any]) -> str:
    residual_text = f"loudest residual SNR {row['leftover_snr']:.1f} (p = {row['p_value']:.2g})"
    if row["status"] != "subtracted":
        return f"Kept: {row['reason']}.\nTest result: {residual_text}."
    power_text = "" if row["power_left"] is None else f", residual/noise power {row['power_left']:.2f}"
    sentences = [f"{row['reason'][0].upper()}{row['reason'][1:]}."] if row["reason"] else []
    if source_counts := Counter((row.get("masks") or "").split()):
        mask_descriptions = (f"{count} {source} ({MASK_COLORS[source]})" for source, count in source_counts.items())
        sentences.insert(0, f"Masks: {', '.join(mask_descriptions)}.")
    return (
        f"Subtracted SNR {row['snr']:.1f}. Verdict: {row['verdict']}; {residual_text}{power_text}.\n"
        f"{' '.join(sentences)}"
    )


def _compute_sample_rate(arrays: TriggerArrays) -> float:
    times = arrays["waveform_times"]
    return float(np.round((len(times) - 1) / (times[-1] - times[0])))
