import numpy as np

from gwtk.config.method_options import MaskOptions
from gwtk.core import Box, Plane
from gwtk.method.localization.mask import compute_mask, remove_small_regions, soften_edges
from gwtk.plugins.scorers.eta import Eta


def test_remove_small_regions_removes_only_objects_and_holes_below_min_pixels():
    binary = np.zeros((40, 40), bool)
    binary[:20, :20] = True
    binary[2:4, 2:7], binary[30:32, 2:7] = False, True
    expected = binary.copy()
    binary[10:13, 10:13], binary[30:33, 30:33] = False, True
    assert np.array_equal(remove_small_regions(binary, 10), expected)


def test_soften_edges_decays_exponentially_over_four_pixels():
    assert np.allclose(soften_edges(np.eye(1, 9, dtype=bool), MaskOptions(blur=0)), np.exp(-np.arange(9) / 4))


def test_compute_mask_covers_only_salient_region_in_box(rng):
    rows, columns = np.mgrid[:96, :96]
    inside, outside = (np.exp(-((columns - centre) ** 2 + (rows - 48) ** 2) / 50) for centre in (30, 80))
    saliency = Plane(inside + outside, np.geomspace(10, 1000, 96), np.arange(96.0))
    image = saliency.with_values(np.minimum(3 * saliency.values + 0.08 * rng.exponential(size=(96, 96)), 1))
    mask, _ = compute_mask(image, saliency, Box(20, 40, 50, 200), Eta(), MaskOptions())
    assert (mask.values * inside).sum() > 0.75 * inside.sum()
    assert (mask.values * outside).sum() < 0.01 * outside.sum()
