"""Spectral subtraction of noise-like power, which no sparse model describes.

Clusters of spectrogram pixels are attenuated to the noise level. A Wiener gain would remove more of the glitch, but
it would also remove the noise and leave a power deficit. See Boll (1979), IEEE Trans. ASSP 27, 113.
"""

import numpy as np
from scipy import ndimage

from gwtk.core import Array, Segment
from gwtk.dsp.spectrograms import StftGrid, compute_window_sizes
from gwtk.dsp.stft import OVERLAP_FACTOR, compute_inverse_stft
from gwtk.plugins.reconstructors.adaptive.region import Region
from gwtk.plugins.reconstructors.adaptive.tuning import TUNING

_BINOMIAL_KERNEL = np.outer([1, 2, 1], [1, 2, 1]) / 4**2


def estimate_excess(residual: Segment, model: Array, region: Region) -> Array | None:
    """Return the series to subtract from `residual`, or None if `region` contains no significant cluster.

    A cluster needs less energy where `model`, the sum of the components, is above the noise: that area is small, and
    model error is concentrated in it. One window size is used, the one at which the excess power is most compact.
    """
    candidates, span = [], residual.span(*region.compute_time_range())
    for window_size in compute_window_sizes(residual.sample_rate):
        grid = StftGrid.from_span(residual, window_size, span)
        power = grid.to_power_plane(grid.compute_stft(residual.samples))
        smoothed = ndimage.correlate(power.values, _BINOMIAL_KERNEL, mode="constant")
        labels, cluster_count = ndimage.label(smoothed > TUNING.cluster_threshold_power_ratio)
        rows, columns = np.nonzero(labels)
        pixel_labels, energies = labels[rows, columns], (power.values[rows, columns] - 1) * (2 / OVERLAP_FACTOR)
        if not (np.bincount(pixel_labels, energies) > TUNING.min_seed_snr_squared).any():
            continue
        is_inside = region.contains(power.frequencies[rows], power.times[columns])
        is_on_model = np.abs(grid.compute_stft(model)[columns, rows]) > 1
        total_energies, inside_energies, on_model_energies = (
            np.bincount(pixel_labels, energies * weights, cluster_count + 1) for weights in (1, is_inside, is_on_model)
        )
        min_overlap = TUNING.min_overlap_fraction * total_energies
        is_significant = (total_energies > TUNING.min_cluster_snr_squared) & (inside_energies > min_overlap)
        is_significant |= (total_energies > TUNING.min_seed_snr_squared) & (
            np.minimum(inside_energies, on_model_energies) > min_overlap
        )
        if (is_selected := is_significant[pixel_labels]).any():
            gains = np.zeros((grid.window_count, len(power.frequencies)), np.float32)
            gains[columns, rows] = is_selected * (1 - 1 / np.sqrt(smoothed[rows, columns]))
            pixel_penalty = TUNING.cluster_threshold_power_ratio / OVERLAP_FACTOR
            candidates.append((float((energies[is_selected] - pixel_penalty).sum()), grid, gains))
    if not candidates:
        return None
    _, grid, gains = max(candidates, key=lambda candidate: candidate[0])
    excess = compute_inverse_stft(grid.compute_stft(residual.samples) * gains)
    return np.pad(excess, (grid.start_index, len(model) - grid.start_index - len(excess)))
