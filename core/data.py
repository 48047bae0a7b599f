"""Data types that the pipeline and the plugins exchange. Each includes its time (s) and frequency (Hz) coordinates."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Plane:
    """A time-frequency map, such as a scalogram, an image, a saliency map or a mask."""

    values: Array
    """Shape (rows, columns)."""
    frequencies: Array
    """Frequency of each row in Hz, in increasing order."""
    times: Array
    """Time of each column in seconds, evenly spaced."""

    def with_values(self, values: Array) -> Plane:
        """Return a plane that has these `values` and the same axes."""
        return Plane(values, self.frequencies, self.times)

    def at(self, frequencies: Array, times: Array) -> Array:
        """Return the value of the pixel nearest to each point (frequency in Hz, time in seconds).

        The two arguments are broadcast against each other by NumPy's rules, and the result has the broadcast shape.
        Element i is the value at ``(frequencies[i], times[i])``, so two 1-D arrays of length n select n points, not an
        n x n grid, and unequal lengths are an error unless one is 1. For a grid, call
        ``plane.at(frequencies[:, None], times)``, which returns shape ``(len(frequencies), len(times))``.

        Distance is measured in log frequency and in linear time. The value is zero, or False for a boolean plane, at
        a point that is more than half a pixel beyond the first or last row or column.
        """
        rows, is_in_band = _find_nearest_indices(np.log(self.frequencies), np.log(np.maximum(frequencies, 1e-30)))
        columns, is_in_time_range = _find_nearest_indices(self.times, times)
        return self.values[rows, columns] * (is_in_band & is_in_time_range)

    def box(self, level: float = 0.5) -> Box | None:
        """Return the bounding box of the centres of all pixels with a value >= `level`, or None if there are none."""
        rows, columns = np.nonzero(self.values >= level)
        if not len(rows):
            return None
        return Box(*self.times[[columns.min(), columns.max()]], *self.frequencies[[rows.min(), rows.max()]])


def _find_nearest_indices(axis: Array, points: Array) -> tuple[Array, Array]:
    """Return the index into `axis` nearest to each point, and whether the point is within the outer pixel edges."""
    indices = np.rint(np.interp(points, axis, np.arange(len(axis)))).astype(int)
    is_in_range = (points >= 1.5 * axis[0] - 0.5 * axis[1]) & (points <= 1.5 * axis[-1] - 0.5 * axis[-2])
    return indices, is_in_range


@dataclass(frozen=True)
class Box:
    """A time-frequency rectangle. Times are in seconds and frequencies in Hz."""

    t_start: float
    t_end: float
    f_low: float
    f_high: float


@dataclass(frozen=True)
class Segment:
    """A time series of whitened strain around a trigger. The noise has unit variance, and missing samples are zero."""

    samples: Array
    sample_rate: float
    start: float
    """Time of the first sample, in seconds from the trigger."""
    response: Array | None = None
    """The fine structure of the whitening filter, such as its notches at lines, at each frequency of
    ``rfft(samples)``. A short, smooth glitch appears in `samples` convolved with this filter. None means unit gain."""

    @property
    def times(self) -> Array:
        """The time of each sample, in seconds from the trigger."""
        return self.start + np.arange(len(self.samples)) / self.sample_rate

    def with_samples(self, samples: Array) -> Segment:
        """Return a segment that has these `samples` and the same time axis and response."""
        return Segment(samples, self.sample_rate, self.start, self.response)

    def span(self, start: float, end: float) -> slice:
        """Return the sample indices from `start` to `end`, in seconds from the trigger, clipped to the segment."""
        start_index, stop_index = (round((time - self.start) * self.sample_rate) for time in (start, end))
        return slice(min(max(start_index, 0), len(self.samples)), min(max(stop_index, 0), len(self.samples)))

    def part(self, start: float, end: float) -> Segment:
        """Return the segment cropped to ``span(start, end)``. The result has no `response`."""
        span = self.span(start, end)
        return Segment(self.samples[span], self.sample_rate, self.start + span.start / self.sample_rate)


@dataclass(frozen=True)
class Evidence:
    """The input, activations and gradients of the network for one image. It is the input of a saliency method."""

    image: Array
    """Shape (height, width), including the padding. Values are in [0, 1]."""
    activations: list[Array]
    """One (channels, h, w) array per saliency layer, shallowest first."""
    gradients: list[Array]
    """The gradient of the target class's score with respect to each array of `activations`."""


def to_feature_maps(output: Array, channels_last: bool = False) -> Array | None:
    """Reshape a layer's output for one image to (channels, h, w). Return None if it has no spatial axes.

    `output` has shape (channels, h, w), or (h, w, channels) if `channels_last` is set, or (tokens, channels). Leading
    tokens in excess of a square number, such as a class token, are dropped.
    """
    if output.ndim == 2 and (side := math.isqrt(len(output))) > 1:
        return output[-side * side :].T.reshape(-1, side, side)
    if output.ndim == 3:
        return output.transpose(2, 0, 1) if channels_last else output
    return None


@dataclass(frozen=True)
class Candidate:
    """A candidate mask: one segmentation of the weighted image into glitch and background. A scorer ranks it."""

    threshold: float
    inside: Array
    """True where `weighted` >= `threshold`. It has the same grid as `saliency` and `weighted`."""
    saliency: Plane
    weighted: Plane
    """The image times the blurred saliency map, scaled to [0, 1]."""
