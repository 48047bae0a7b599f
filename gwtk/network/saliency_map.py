"""Combines a saliency method's per-layer maps into one map, and falls back to the next method on failure."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from skimage.transform import resize

from gwtk.core import Array, Evidence, SaliencyMethod
from gwtk.core.protocols import get_capability

NO_SALIENCY_METHOD = "none"


def compute_saliency_map(
    image: Array,
    get_activations: Callable[[], Evidence],
    methods: Sequence[tuple[str, SaliencyMethod]],
    padding: int = 0,
    combination: str = "product",
) -> tuple[Array, str]:
    """Return the map of the first of `methods` that succeeds, in [0, 1] and without `padding`, and that method's name.

    `get_activations` runs the backward pass, and is called only if a method uses the network. A method fails if any
    of its maps is constant or not finite. If all methods fail, the map is all ones.
    """
    unpadded_region, get_activations = (
        tuple(slice(padding, side - padding) for side in image.shape),
        cache(get_activations),
    )
    for name, method in methods:
        raw_maps = method.maps(get_activations() if get_capability(method, "uses_network") else Evidence(image, [], []))
        if raw_maps and all(np.isfinite(layer_map).all() for layer_map in raw_maps):
            resized_maps = (
                resize(layer_map.astype(np.float32), image.shape, order=1, mode="edge", anti_aliasing=False)
                for layer_map in raw_maps
            )
            layer_maps = [normalize_min_max(layer_map[unpadded_region]) for layer_map in resized_maps]
            combined_map = normalize_min_max(combine_layer_maps(layer_maps, combination))
            if combined_map.any() and all(layer_map.any() for layer_map in layer_maps):
                return combined_map, name
    return np.ones_like(image[unpadded_region]), NO_SALIENCY_METHOD


def combine_layer_maps(layer_maps: Sequence[Array], combination: str = "product") -> Array:
    """Combine class activation maps, ordered from the shallowest layer to the deepest.

    "product" is (CAM1 + CAM2) * CAM4: the shallow maps provide the resolution, and the deepest localizes the class.
    """
    *shallow_maps, deepest_map = layer_maps
    shallow_sum: Array = np.sum(shallow_maps, axis=0) if shallow_maps else np.ones_like(deepest_map)
    return {
        "product": shallow_sum * deepest_map,
        "sum": shallow_sum + deepest_map,
        "deepest": deepest_map,
        "shallowest": layer_maps[0],
    }[combination]


def normalize_min_max(values: Array) -> Array:
    """Scale `values` to [0, 1], or return zeros if they are constant to within rounding error."""
    value_range = np.ptp(values)
    is_constant = value_range <= 1e-6 * np.abs(values).max()
    return np.zeros_like(values) if is_constant else (values - values.min()) / value_range
