"""Layers of the small CNN, designed to detect a weak machine fault from a few dozen audio clips.

A generic CNN overfits the noise of each clip before it learns the fault. These layers average every feature over time,
per frequency row, so that no later weight can depend on an individual pixel.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gwtk.plugins.backbones.blocks import build_conv_block

_TIME_STRIDE_COLUMNS = 4
"""Image columns per column of the feature maps."""
_LEVEL_CHANNEL_COUNT, _MODULATION_CHANNEL_COUNT, _LEARNED_CHANNEL_COUNT = 4, 4, 8
PROFILE_CHANNEL_COUNT = _LEVEL_CHANNEL_COUNT + 2 * _MODULATION_CHANNEL_COUNT + _LEARNED_CHANNEL_COUNT


def _compute_moving_average(values: Tensor, window_size: int) -> Tensor:
    """Return the centred moving average along the last axis, with edge padding. `window_size` must be odd."""
    return functional.avg_pool1d(
        functional.pad(values, (window_size // 2, window_size // 2), "replicate"), window_size, 1
    )


class FeatureExtractor(nn.Module):
    """Non-negative feature maps: mean level and tones, temporal modulation and bursts, and learned patterns."""

    def __init__(self) -> None:
        super().__init__()
        self.patterns = nn.Sequential(
            build_conv_block(1, _LEARNED_CHANNEL_COUNT, (1, 2)),
            build_conv_block(_LEARNED_CHANNEL_COUNT, _LEARNED_CHANNEL_COUNT, (1, 2)),
        )

    def forward(self, image: Tensor) -> Tensor:
        row_means = image.mean(dim=3)
        tones = _compute_moving_average(row_means, 3) - _compute_moving_average(row_means, 13)
        level_features = torch.cat([row_means - 0.5, 0.5 - row_means, 10 * tones, -10 * tones], dim=1).relu()
        mean_removed, high_passed = (
            image - row_means[..., None],
            image - _compute_moving_average(image[:, 0], 13)[:, None],
        )
        bursts = high_passed.relu() / (high_passed.abs().mean(dim=3, keepdim=True) + 1e-4)
        modulation_features = torch.cat(
            [
                10 * mean_removed.abs(),
                (10 * mean_removed.relu()).square().square(),
                10 * high_passed.abs(),
                bursts.square().square() / 10,
            ],
            dim=1,
        )
        modulation_features = functional.avg_pool2d(modulation_features, (1, _TIME_STRIDE_COLUMNS), ceil_mode=True)
        return torch.cat(
            [
                level_features[..., None].expand(-1, -1, -1, modulation_features.shape[3]),
                modulation_features,
                self.patterns(mean_removed),
            ],
            dim=1,
        )


class TemporalMeanPool(nn.Module):
    """The time average of each feature map, with shape (batch, PROFILE_CHANNEL_COUNT, rows)."""

    def forward(self, feature_maps: Tensor) -> Tensor:
        levels, modulations, learned = feature_maps.mean(dim=3).split(
            [_LEVEL_CHANNEL_COUNT, _MODULATION_CHANNEL_COUNT, _LEARNED_CHANNEL_COUNT], dim=1
        )
        modulations = (modulations + 1e-4).log()
        return torch.cat(
            [
                levels,
                modulations,
                _compute_moving_average(modulations, 3) - _compute_moving_average(modulations, 13),
                learned,
            ],
            dim=1,
        )


class BandMaxPool(nn.Module):
    """Each channel's maximum per frequency band and over all bands, because a fault may be tonal or broadband."""

    BAND_COUNT = 32

    def forward(self, x: Tensor) -> Tensor:
        band_maxima = functional.adaptive_max_pool1d(x, self.BAND_COUNT)
        return torch.cat([band_maxima, band_maxima.amax(dim=2, keepdim=True)], dim=2).flatten(1)
