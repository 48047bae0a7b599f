"""Converts whitened strain to the network's input images, identically in training and in inference."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from gwtk.config.network_options import VIEW_CLIP_POWER, VIEW_DURATIONS_S, AugmentationOptions, ImageSpec
from gwtk.core import Array, Plane, Segment, Transform

_VIEW_MARGIN_S = 1.0
"""Data transformed beyond each end of the longest view, so that the view has no edge effects."""
_MAX_STORED_AMPLITUDE = 6e4
"""Upper limit imposed by float16. Amplitudes are stored, not powers, so it corresponds to a tile SNR of 85,000."""
_LOUDNESS_KNEE_POWER, _MAX_LOUDNESS_POWER = 25.0, 1e7
"""Range of the logarithmic loudness scale, in units of the mean noise power. It corresponds to tile SNRs 7 to 4,500."""
_MASK_DOWNSAMPLING_FACTOR = 4
"""Image pixels per ground-truth mask pixel along each axis. No saliency layer has a higher resolution."""
_MAX_MASK_THRESHOLD_POWER, _MASK_TAIL_ENERGY_FRACTION = 1.0, 0.025
"""A ground-truth mask's threshold is the mean noise power, lowered to exclude at most this fraction of the energy."""


def average_time_bins(power: Plane, edges: Array) -> Plane:
    """Average `power` over the bins between the evenly spaced times `edges`.

    Each column of `power` is treated as constant over one column step, centred on its time.
    """
    column_step, bin_width = power.times[1] - power.times[0], edges[1] - edges[0]
    edge_positions = np.clip((edges - power.times[0]) / column_step + 0.5, 0, len(power.times) - 1e-6)
    edge_indices = edge_positions.astype(int)
    column_sums = np.add.reduceat(power.values[:, : edge_indices[-1] + 1], edge_indices, axis=1)[:, :-1] * (
        edge_indices[1:] > edge_indices[:-1]
    )
    partial_columns = power.values[:, edge_indices] * (edge_positions - edge_indices).astype(np.float32)
    mean = np.maximum(column_sums + np.diff(partial_columns, axis=1), 0) * np.float32(column_step / bin_width)
    return Plane(mean.astype(np.float32), power.frequencies, edges[:-1] + bin_width / 2)


@dataclass(frozen=True)
class Scalogram:
    """Time-frequency power around a trigger, in units of the mean noise power."""

    power: Plane

    def extract_view(self, duration: float) -> Plane:
        """Return a square image that spans `duration` seconds, centred on the trigger."""
        return average_time_bins(self.power, np.linspace(-duration / 2, duration / 2, len(self.power.frequencies) + 1))


class Imager:
    def __init__(self, transform: Transform, spec: ImageSpec, durations: tuple[float, ...] = VIEW_DURATIONS_S) -> None:
        self.transform, self.spec, self.durations = transform, spec, durations
        self.frequencies = np.geomspace(spec.fmin, spec.fmax, spec.pixels)
        self._pixel_width_s, self._half_duration_s = min(durations) / spec.pixels, max(durations) / 2
        self._pixel_edges_s = np.linspace(
            -self._half_duration_s, self._half_duration_s, round(2 * self._half_duration_s / self._pixel_width_s) + 1
        )
        self._noise_power_cache: dict[float, Array] = {}

    def compute_scalogram(self, segment: Segment) -> Scalogram:
        """Return the scalogram around time 0 of `segment`. Rows at or above the Nyquist frequency are zero."""
        sample_range = segment.span(-self._half_duration_s - _VIEW_MARGIN_S, self._half_duration_s + _VIEW_MARGIN_S)
        power_map = self._compute_power(segment.samples[sample_range], segment.sample_rate)
        values = np.zeros((self.spec.pixels, len(power_map.times)), np.float32)
        values[: len(power_map.frequencies)] = (
            power_map.values / self._get_mean_noise_power(segment.sample_rate)[:, None]
        )
        times = power_map.times + segment.start + sample_range.start / segment.sample_rate
        return Scalogram(Plane(values, self.frequencies, times))

    def to_network_input(self, power: Array, clip: float, mirror: bool = True) -> Array:
        """Clip `power` at `clip`, scale it to [0, 1], and pad it by reflection if `mirror` is true, else with zeros."""
        image = np.minimum(power / clip, 1)
        if self.spec.loudness:  # the logarithmic term is independent of `clip`, which training randomizes
            image = (
                image
                + np.log1p(np.minimum(power, _MAX_LOUDNESS_POWER) / _LOUDNESS_KNEE_POWER)
                / np.log1p(_MAX_LOUDNESS_POWER / _LOUDNESS_KNEE_POWER)
            ) / 2
        return np.pad(image, self.spec.padding, "reflect" if mirror else "constant").astype(np.float32)

    def compute_stored_image(self, segment: Segment) -> Array:
        """Return the scalogram's amplitude for caching: in float16, at the time resolution of the shortest view."""
        values = average_time_bins(self.compute_scalogram(segment).power, self._pixel_edges_s).values
        return np.minimum(np.sqrt(values), _MAX_STORED_AMPLITUDE).astype(np.float16)

    def build_views(self, stored_image: Array) -> list[Array]:
        """Return the network inputs that an example is classified from, one per view duration."""
        return [
            self.to_network_input(self._extract_view(stored_image, duration), VIEW_CLIP_POWER)
            for duration in self.durations
        ]

    def build_augmented_view(
        self, stored_image: Array, rng: np.random.Generator, options: AugmentationOptions
    ) -> Array:
        """Return a network input with the glitch paper's augmentation: a random duration and a random clip level."""
        return self.to_network_input(
            self._extract_view(stored_image, _draw_view_duration(rng, options)), rng.uniform(*options.clips)
        )

    def compute_stored_ground_truth(self, glitch: Segment) -> Array:
        """Return the stored image of a noise-free `glitch`, at the resolution of a ground-truth mask."""
        return self._mask_imager.compute_stored_image(glitch)

    def build_ground_truth_mask(
        self, stored_ground_truth: Array, rng: np.random.Generator, options: AugmentationOptions
    ) -> Array:
        """Return the glitch's mask, in [0, 1], for the view that `build_augmented_view` draws from an equal `rng`."""
        mask_imager = self._mask_imager
        power = mask_imager._extract_view(stored_ground_truth, _draw_view_duration(rng, options))
        energy = power * mask_imager.frequencies[:, None] + 1e-30
        threshold = min(
            float(np.quantile(power, _MASK_TAIL_ENERGY_FRACTION, weights=energy, method="inverted_cdf")),
            _MAX_MASK_THRESHOLD_POWER,
        )
        return np.pad(power**2 / (power**2 + threshold**2 + 1e-6), mask_imager.spec.padding, "reflect").astype(
            np.float32
        )

    @cached_property
    def _mask_imager(self) -> Imager:
        mask_geometry = {
            "pixels": max(self.spec.pixels // _MASK_DOWNSAMPLING_FACTOR, 2),
            "padding": self.spec.padding // _MASK_DOWNSAMPLING_FACTOR,
        }
        return Imager(self.transform, self.spec.model_copy(update=mask_geometry), self.durations)

    def _extract_view(self, stored_image: Array, duration: float) -> Array:
        times = self._pixel_edges_s[1:] - self._pixel_width_s / 2
        visible_columns = slice(
            *np.searchsorted(times, [-duration / 2 - self._pixel_width_s, duration / 2 + self._pixel_width_s])
        )
        power = Plane(
            np.square(stored_image[:, visible_columns], dtype=np.float32), self.frequencies, times[visible_columns]
        )
        return Scalogram(power).extract_view(duration).values

    def _compute_power(self, samples: Array, sample_rate: float) -> Plane:
        return self.transform.power(
            samples, sample_rate, self.frequencies[self.frequencies < sample_rate / 2], self._pixel_width_s
        )

    def _get_mean_noise_power(self, sample_rate: float) -> Array:
        """Return each row's mean power in unit-variance white noise. Measuring it supports any transform's scale."""
        if sample_rate not in self._noise_power_cache:
            # Noise with an exactly flat spectrum has no sampling error over one period.
            period_samples, margin_s = 2 * round(4 * sample_rate), 2.0
            phases = np.random.default_rng(0).uniform(0, 2 * np.pi, period_samples // 2 + 1)
            noise = fft.irfft(np.exp(1j * phases), norm="ortho")
            power_map = self._compute_power(np.pad(noise, round(margin_s * sample_rate), mode="wrap"), sample_rate)
            is_in_period = (power_map.times >= margin_s) & (power_map.times < margin_s + period_samples / sample_rate)
            self._noise_power_cache[sample_rate] = np.maximum(power_map.values[:, is_in_period].mean(axis=1), 1e-30)
        return self._noise_power_cache[sample_rate]


def _draw_view_duration(rng: np.random.Generator, options: AugmentationOptions) -> float:
    min_duration_s, max_duration_s = options.durations
    return (
        min_duration_s * (max_duration_s / min_duration_s) ** rng.random()
        if options.duration_law == "log"
        else rng.uniform(min_duration_s, max_duration_s)
    )
