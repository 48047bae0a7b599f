"""The time-frequency region of a glitch: its mask, and the neighbourhoods of the components connected to the mask."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gwtk.core import Array, Box, Plane
from gwtk.plugins.reconstructors.adaptive.components import GlitchComponent
from gwtk.plugins.reconstructors.adaptive.tuning import TUNING


@dataclass(frozen=True)
class Region:
    mask: Plane
    boxes: tuple[Box, ...] = ()

    @classmethod
    def from_mask(cls, mask: Plane) -> Region:
        return cls(mask.with_values(mask.values > TUNING.mask_threshold_fraction))

    def expand_around(self, components: Sequence[GlitchComponent]) -> Region:
        """Return the union of the mask and the neighbourhoods of the `components` that are connected to it."""
        return Region(self.mask, tuple(map(_compute_neighbourhood, self.select_connected(components))))

    def compute_time_range(self) -> tuple[float, float]:
        """Return the first and last time in seconds, limited to the fitted window. It may be an empty range."""
        times = [*self.mask.times[self.mask.values.any(axis=0)]]
        times += [time for box in self.boxes for time in (box.t_start, box.t_end)]
        if not times:
            return 0, 0
        step_s = self.mask.times[1] - self.mask.times[0]
        return max(min(times) - step_s, -TUNING.half_window_s), min(max(times) + step_s, TUNING.half_window_s)

    @property
    def mask_f_max_hz(self) -> float:
        return float(self.mask.frequencies[self.mask.values.any(axis=1)].max(initial=0))

    def compute_area(self, nyquist_hz: float, min_duration_s: float = 0) -> float:
        """Return the largest area of the mask or a box, in s Hz, as an estimate of the number of independent trials.

        A waveform of `min_duration_s` resolves that many frequencies per Hz, even if the region is shorter.
        """
        mask = self.mask
        row_durations_s = mask.values.sum(axis=1) * (mask.times[1] - mask.times[0])
        row_widths_hz = np.gradient(mask.frequencies) * (mask.frequencies < nyquist_hz) * (row_durations_s > 0)
        box_areas = [
            max(box.t_end - box.t_start, min_duration_s) * (min(box.f_high, nyquist_hz) - box.f_low)
            for box in self.boxes
        ]
        return float(max([row_widths_hz @ np.maximum(row_durations_s, min_duration_s), *box_areas, 1]))

    def contains(self, frequencies: Array, times: Array) -> Array:
        """Return whether each point is inside the region. The arguments broadcast as in `Plane.at`."""
        is_inside = self.mask.at(frequencies, times)
        for box in self.boxes:
            is_inside |= _box_contains(box, frequencies, times)
        return is_inside

    def select_connected(self, components: Sequence[GlitchComponent]) -> list[GlitchComponent]:
        """Return the components that overlap the mask, or are connected to it through other components."""
        is_connected = [self._overlaps_mask(component) for component in components]
        queue = [component for component, flag in zip(components, is_connected, strict=True) if flag]
        for member in queue:  # breadth-first search
            box = _compute_neighbourhood(member)
            for index, component in enumerate(components):
                times, frequencies, energies = component.ridge
                if not is_connected[index] and _is_significant(energies, _box_contains(box, frequencies, times)):
                    is_connected[index] = True
                    queue.append(component)
        return queue

    def _overlaps_mask(self, component: GlitchComponent) -> bool:
        mask, box, (times, frequencies, energies) = self.mask, component.box, component.ridge
        is_inside = mask.at(frequencies, times)
        if _is_significant(energies, is_inside):
            return True
        if energies.sum() < TUNING.min_reliable_ridge_snr_squared:
            rows, columns = mask.frequencies.clip(box.f_low, box.f_high), mask.times.clip(box.t_start, box.t_end)
            return bool(mask.at(np.unique(rows)[:, None], np.unique(columns)).any())
        is_single_tile = Region(mask).compute_area(np.inf) < TUNING.max_tile_area_s_hz
        return is_single_tile and bool(energies[is_inside].sum() > TUNING.parameter_penalty)


def _is_significant(energies: Array, is_inside: Array) -> bool:
    """Return whether the energy inside is a large fraction of the total, or enough to seed a fit by itself."""
    threshold = min(TUNING.min_overlap_fraction * energies.sum(), TUNING.min_seed_snr_squared)
    return bool(energies[is_inside].sum() >= threshold)


def _compute_neighbourhood(component: GlitchComponent) -> Box:
    """Return the box within which power is connected to `component`."""
    box, (_, frequencies, energies) = component.box, component.ridge
    gap_s, ratio = min(TUNING.min_gap_s + box.t_end - box.t_start, TUNING.max_gap_s), TUNING.max_gap_frequency_ratio
    low, high = box.f_low, box.f_high
    if energies.sum() < TUNING.min_reliable_ridge_snr_squared:
        # Noise widens the band of a faint component, which could then connect an unrelated transient.
        low = high = float(np.average(frequencies, weights=energies))
    return Box(box.t_start - gap_s, box.t_end + gap_s, min(box.f_low, low / ratio), max(box.f_high, high * ratio))


def _box_contains(box: Box, frequencies: Array, times: Array) -> Array:
    return (times >= box.t_start) & (times <= box.t_end) & (frequencies >= box.f_low) & (frequencies <= box.f_high)
