"""Separates two overlapping transients of different classes, by the saliency map of each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gwtk.config.method_options import MethodOptions
from gwtk.config.tuning import LOCALIZATION, RESIDUAL, UNCERTAINTY
from gwtk.core import Array, Box, Plane, Segment
from gwtk.dsp.tiles import QTiles
from gwtk.method.localization.bounding_box import measure_box
from gwtk.method.localization.classification import Classification, classify_transient
from gwtk.method.localization.plugins import Plugins
from gwtk.network.images import Imager


class Neighbour(NamedTuple):
    """A second transient that overlaps the trigger's glitch, and that needs a separate trigger."""

    time_s: float
    """Of its loudest tile, from the trigger."""
    box: Box
    """In seconds from `time_s`."""


def find_neighbour(
    components: Array, residual: Segment, classification: Classification, plugins: Plugins, options: MethodOptions
) -> tuple[Neighbour, Array] | None:
    """Return a second transient among `components`, and for each component whether it is part of that transient.

    `components` are whitened waveforms, the loudest first, and `residual` is the data minus all of them.
    """
    if np.linalg.norm(components[1:].sum(axis=0)) < options.scan.snr:
        return None
    saliencies = _compute_mean_saliencies(components, residual, classification, plugins.imager)
    is_neighbour = saliencies < LOCALIZATION.min_saliency_ratio * np.nanmax(saliencies, initial=0)
    waveform = components[is_neighbour].sum(axis=0)
    if np.linalg.norm(waveform) < options.scan.snr:
        return None

    time_s = QTiles(residual.with_samples(waveform), band_limiting_waveform=waveform).find_loudest().time_s
    isolated = replace(residual, samples=residual.samples + waveform, start=residual.start - time_s)
    neighbour_class = classify_transient(isolated, plugins, options)
    if not classification.traits.is_distinct_from(neighbour_class.traits):
        return None
    # A component that is no more salient in the neighbour's map would be subtracted by neither trigger.
    new_saliencies = _compute_mean_saliencies(components[is_neighbour], isolated, neighbour_class, plugins.imager)
    is_neighbour[is_neighbour] = new_saliencies > saliencies[is_neighbour]
    waveform = components[is_neighbour].sum(axis=0)
    if np.linalg.norm(waveform) < options.scan.snr:
        return None
    box = measure_box(residual.with_samples(waveform))
    return Neighbour(time_s, replace(box, t_start=box.t_start - time_s, t_end=box.t_end - time_s)), is_neighbour


def find_neighbour_pixels(glitch: Segment, neighbour: Segment, duration_s: float, imager: Imager) -> Plane:
    """Return for each pixel of a view of `duration_s` whether `neighbour` has more power there than `glitch`."""
    glitch_power, power = (imager.compute_scalogram(item).extract_view(duration_s) for item in (glitch, neighbour))
    return power.with_values(power.values > np.maximum(glitch_power.values, UNCERTAINTY.negligible_power))


def _compute_mean_saliencies(
    components: Array, time_axis: Segment, classification: Classification, imager: Imager
) -> Array:
    """Return each component's energy-weighted mean saliency. It is NaN for a component outside the map's view."""
    means = np.full(len(components), np.nan)
    for index, component in enumerate(components):
        power = imager.compute_scalogram(time_axis.with_samples(component)).extract_view(classification.duration_s)
        energy = 2 * np.gradient(power.frequencies)[:, None] * (power.times[1] - power.times[0]) * power.values
        if energy.sum() > RESIDUAL.min_visible_energy:
            means[index] = (energy * classification.saliency.values).sum() / energy.sum()
    return means
