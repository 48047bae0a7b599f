import numpy as np
import pytest

from gwtk.dsp.tiles import QTiles
from gwtk.method.localization.excess_masks import find_residual_masks, find_trigger_masks


@pytest.fixture
def compute_noisy_tiles(zero_segment, rng):
    """Return a function that computes the Q-transform of its samples plus a new realization of white noise."""
    return lambda samples: QTiles(zero_segment.with_samples(samples + rng.standard_normal(len(zero_segment.samples))))


@pytest.mark.parametrize(("time_s", "expected_count"), [(0.1, 1), (0.6, 0)])
def test_find_trigger_masks_covers_only_power_at_trigger(
    compute_noisy_tiles, make_sine_gaussian, time_s, expected_count
):
    masks = find_trigger_masks(compute_noisy_tiles(make_sine_gaussian(time_s, 100, 0.02, 9)))
    assert [mask.at(np.array(100.0), np.array(time_s)) for mask in masks] == [1] * expected_count


@pytest.mark.parametrize(("frequency_hz", "sigma_s"), [(25, 0.3), (120, 0.003)])
def test_find_residual_masks_respects_false_alarm_probability(
    compute_noisy_tiles, zero_segment, make_sine_gaussian, frequency_hz, sigma_s
):
    glitch = zero_segment.with_samples(make_sine_gaussian(0, frequency_hz, sigma_s, 30))
    alarm_count = sum(bool(find_residual_masks(compute_noisy_tiles(0), glitch, 0.07)) for _ in range(150))
    assert alarm_count <= 0.1 * 150


def test_find_residual_masks_covers_faint_tile_only_in_band_of_glitch(zero_segment, make_sine_gaussian):
    residual = zero_segment.with_samples(make_sine_gaussian(0.5, 30, 0.1, 5.2) + make_sine_gaussian(-0.3, 200, 0.02, 7))
    glitch = zero_segment.with_samples(make_sine_gaussian(0, 25, 0.3, 30))
    (mask,) = find_residual_masks(QTiles(residual), glitch, 0.07)
    assert mask.at(np.array(30.0), np.array(0.5)) == 1
