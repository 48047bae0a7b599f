"""Computes a soft time-frequency mask from a scalogram and its saliency map (Allene et al., arXiv:2606.11595)."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage import measure, morphology

from gwtk.config.method_options import MaskOptions, MethodOptions
from gwtk.config.tuning import LOCALIZATION
from gwtk.core import Array, Box, Candidate, MaskScorer, Plane
from gwtk.method.localization.bounding_box import find_salient_box
from gwtk.method.localization.classification import Classification
from gwtk.method.localization.plugins import Plugins
from gwtk.network.saliency_map import normalize_min_max


@dataclass(frozen=True)
class Localization:
    classification: Classification
    box: Box
    """In seconds from the trigger."""
    mask: Plane
    threshold: float
    """The level at which the scorer cut the mask."""


def localize_transient(classification: Classification, plugins: Plugins, options: MethodOptions) -> Localization:
    box = find_salient_box(classification.saliency, options.box, classification.interval)
    mask, threshold = compute_mask(classification.image, classification.saliency, box, plugins.scorer, options.mask)
    return Localization(classification, box, mask, threshold)


def compute_mask(
    image: Plane, saliency: Plane, box: Box, scorer: MaskScorer, options: MaskOptions
) -> tuple[Plane, float]:
    """Threshold the image times the blurred saliency map. Return the mask in [0, 1], and the best-scoring threshold."""
    blurred = ndimage.gaussian_filter(saliency.values, options.saliency_blur)
    weighted = image.with_values(normalize_min_max(image.values * blurred))
    candidates = [Candidate(level, weighted.values >= level, saliency, weighted) for level in options.thresholds]
    best = max(candidates, key=scorer.score)
    is_in_band = (image.frequencies >= box.f_low) & (image.frequencies <= box.f_high)
    is_in_box = np.outer(is_in_band, (image.times >= box.t_start) & (image.times <= box.t_end))
    is_connected = _select_overlapping_regions(saliency.values >= LOCALIZATION.connecting_saliency, is_in_box)
    binary = _select_overlapping_regions(
        remove_small_regions(best.inside, options.min_pixels), is_in_box | is_connected
    )
    return image.with_values(soften_edges(binary, options)), best.threshold


def remove_small_regions(binary: Array, min_pixels: int) -> Array:
    """Remove the objects and fill the holes that have fewer than `min_pixels`."""
    max_size = max(min_pixels - 1, 0)
    binary = morphology.remove_small_objects(binary, max_size=max_size, connectivity=2)
    return np.asarray(morphology.remove_small_holes(binary, max_size=max_size))


def soften_edges(binary: Array, options: MaskOptions) -> Array:
    """Return exp(-d / ``options.decay``), blurred, where d is the distance in pixels from the `binary` mask."""
    if not binary.any():
        return np.zeros(binary.shape, np.float32)
    decayed = np.exp(-ndimage.distance_transform_edt(~binary) / options.decay)
    return np.asarray(np.clip(ndimage.gaussian_filter(decayed, options.blur), 0, 1).astype(np.float32))


def _select_overlapping_regions(binary: Array, seeds: Array) -> Array:
    """Return the connected regions of `binary` that contain any pixel of `seeds`."""
    labels = measure.label(binary, connectivity=2)
    return binary & np.isin(labels, labels[seeds])
