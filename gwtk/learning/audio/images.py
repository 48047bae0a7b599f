"""Converts audio to the network's input images: log power up to the Nyquist frequency, normalized by the training set.

Whitening or normalizing each image separately, as for strain, would remove a stationary tone or a change of level.
"""

from collections.abc import Iterable

import numpy as np

from gwtk.config.network_options import AudioSpec
from gwtk.core import Array, GwtkError, Transform
from gwtk.io.audio import AudioClip
from gwtk.learning.options import TrainOptions
from gwtk.network.images import average_time_bins

_POWER_FLOOR = 1e-14
"""Added to the power before the logarithm. It is 40 dB below the quantization noise of 16-bit audio."""
_PADDING_COLUMNS = 16
"""Columns of reflection padding at each end. A discontinuity there would appear as a broadband impulse."""
_CHUNK_COLUMNS = 4096
_MIN_WINDOW_COLUMNS = 16


class AudioImager:
    def __init__(self, transform: Transform, spec: AudioSpec) -> None:
        assert spec.sample_rate and spec.seconds, "training sets sound.sample_rate and sound.seconds"
        if spec.fmin >= spec.sample_rate / 2:
            raise GwtkError(
                f"sound.fmin={spec.fmin:g} must be less than the Nyquist frequency, {spec.sample_rate / 2:g} Hz."
            )
        self.transform, self.spec, self.sample_rate = transform, spec, spec.sample_rate
        self.frequencies = np.geomspace(spec.fmin, spec.sample_rate / 2, spec.rows)
        self.column_duration_s = spec.column / spec.sample_rate
        self.window_columns = max(_MIN_WINDOW_COLUMNS, round(spec.seconds / self.column_duration_s))

    def compute_stored_image(self, clip: AudioClip) -> Array:
        """Return the log power, with shape (rows, columns). Column n is at sample n * ``spec.column``."""
        channels, column_samples = (
            clip.select_channel(self.spec.channel).resample(self.sample_rate).samples,
            self.spec.column,
        )
        column_count = -(-channels.shape[1] // column_samples)
        margin_samples = _PADDING_COLUMNS * column_samples
        padded = np.pad(
            channels,
            ((0, 0), (margin_samples, margin_samples + column_count * column_samples - channels.shape[1])),
            "reflect",
        )
        padded = padded[np.argsort(-np.vecdot(channels, channels))]
        chunk_powers = [
            self._mix_channel_powers(
                padded[:, start * column_samples : (start + _CHUNK_COLUMNS) * column_samples + 2 * margin_samples]
            )
            for start in range(0, column_count, _CHUNK_COLUMNS)
        ]
        log_power: Array = np.log(np.concatenate(chunk_powers, axis=1) + _POWER_FLOOR)
        return log_power.astype(np.float16)

    def compute_window_starts(self, stored_image: Array) -> list[int]:
        """Return the first column index of each of the overlapping windows that cover the clip."""
        last_start = max(stored_image.shape[1] - self.window_columns, 0)
        return sorted({*range(0, last_start, 3 * self.window_columns // 4), last_start})

    def build_views(self, stored_image: Array) -> list[Array]:
        return [self._extract_window(stored_image, start) for start in self.compute_window_starts(stored_image)]

    def build_augmented_view(self, stored_image: Array, rng: np.random.Generator, options: TrainOptions) -> Array:
        """Return a random window with a random circular shift in time."""
        window = self._extract_window(
            stored_image, int(rng.integers(max(stored_image.shape[1] - self.window_columns, 0) + 1))
        )
        return np.roll(window, rng.integers(self.window_columns), axis=1)

    def _extract_window(self, stored_image: Array, start: int) -> Array:
        """Return the window at column `start`, mapping ±4 standard deviations to [0, 1]. A short clip is mirrored."""
        window = stored_image[:, start : start + self.window_columns].astype(np.float32)
        window -= np.array(self.spec.levels, np.float32)[:, None] - 4 * self.spec.spread
        window /= 8 * self.spec.spread
        return np.pad(window, ((0, 0), (0, self.window_columns - window.shape[1])), "symmetric")

    def _mix_channel_powers(self, channels: Array) -> Array:
        """Return the combined power of `channels`, of which the first must be the loudest."""
        loudest_power = self._compute_power(channels[0])
        mean_power: Array = sum(map(self._compute_power, channels[1:]), loudest_power) / len(channels)
        if self.spec.mix != "loudest" or len(channels) == 1:
            return mean_power
        return (
            loudest_power
            * ((mean_power.mean(axis=1) + _POWER_FLOOR) / (loudest_power.mean(axis=1) + _POWER_FLOOR))[:, None]
        )

    def _compute_power(self, samples: Array) -> Array:
        power = self.transform.power(samples, self.sample_rate, self.frequencies, self.column_duration_s)
        column_count = len(samples) // self.spec.column
        if len(power.times) < 2:
            raise GwtkError("The transform's hop is longer than a clip. Set a smaller transform.hop.")
        if not (power.times[0] == 0 and np.isclose(power.times[1], self.column_duration_s)):
            power = average_time_bins(power, (np.arange(column_count + 1) - 0.5) * self.column_duration_s)
        return power.values[:, _PADDING_COLUMNS : column_count - _PADDING_COLUMNS]


def fit_normalization(spec: AudioSpec, training_images: Iterable[Array]) -> AudioSpec:
    """Return `spec` with the per-row mean and the overall standard deviation of `training_images`."""
    moments = np.array(
        [
            [image.mean(axis=1), image.var(axis=1)]
            for stored_image in training_images
            for image in [stored_image.astype(np.float32)]
        ]
    )
    spread = np.sqrt(moments[:, 0].var(axis=0).mean() + moments[:, 1].mean())
    levels = tuple(round(float(level), 3) for level in moments[:, 0].mean(axis=0))
    return spec.model_copy(update={"levels": levels, "spread": max(round(float(spread), 3), 0.1)})
