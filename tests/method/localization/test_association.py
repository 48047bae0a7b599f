import numpy as np
import pytest

from gwtk.config.method_options import ScanOptions
from gwtk.core import Box
from gwtk.dsp.tiles import QTiles
from gwtk.method.localization.association import drop_faint_pulses, drop_triggered_neighbours, is_at_trigger
from gwtk.method.localization.excess_masks import create_box_mask


@pytest.mark.parametrize(
    ("time_s", "snr", "is_significant", "expected"),
    [(0.5, 6, True, True), (0.9, 20, True, False), (0, 6, False, False), (0, 9, False, True)],
)
def test_is_at_trigger_requires_proximity_and_significance(
    zero_segment, make_sine_gaussian, time_s, snr, is_significant, expected
):
    components = make_sine_gaussian(time_s, 100, 0.02, snr)[None]
    assert is_at_trigger(components, zero_segment, is_significant) == expected


@pytest.mark.parametrize(("next_snr", "expected_count"), [(20, 1), (5, 2)])
def test_drop_triggered_neighbours_drops_next_arch_only_above_threshold(
    zero_segment, make_sine_gaussian, next_snr, expected_count
):
    components = np.array([make_sine_gaussian(0, 25, 0.2, 30), make_sine_gaussian(2, 25, 0.2, next_snr)])
    tiles = QTiles(zero_segment.with_samples(components.sum(axis=0)))
    remaining = drop_triggered_neighbours(components, zero_segment.samples, tiles, ScanOptions())
    assert np.array_equal(remaining, components[:expected_count])


@pytest.mark.parametrize(("snr", "expected_count"), [(6, 1), (15, 2)])
def test_drop_faint_pulses_drops_pulse_on_arch_only_below_threshold(
    zero_segment, make_sine_gaussian, snr, expected_count
):
    components = np.array([make_sine_gaussian(0, 25, 0.4, 30), make_sine_gaussian(0.2, 120, 0.01, snr)])
    mask = create_box_mask(Box(-1, 1, 15, 40))
    remaining = drop_faint_pulses(components, zero_segment, components[0], mask, 7.5, is_arch=True)
    assert len(remaining) == expected_count
