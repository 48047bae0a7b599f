"""A small CNN for audio of any length: 2-D features, an average over time, and a convolution over frequency."""

from typing import TYPE_CHECKING

from gwtk.core import Backbone, Component

if TYPE_CHECKING:
    from torch import nn

_CHANNEL_COUNT = 16


class SmallCnn(Component, Backbone):
    size = None
    saliency_layers = ("planes",)
    needs_float32 = True

    def build(self, classes: int) -> nn.Module:
        from collections import OrderedDict

        from torch import nn

        from gwtk.plugins.backbones.audio_layers import (
            PROFILE_CHANNEL_COUNT,
            BandMaxPool,
            FeatureExtractor,
            TemporalMeanPool,
        )

        feature_count = _CHANNEL_COUNT * (BandMaxPool.BAND_COUNT + 1)
        # Each effective weight is the product of two small factors, so it grows fastest for discriminative features.
        gate, head = nn.BatchNorm1d(feature_count), nn.Linear(feature_count, classes)
        nn.init.constant_(gate.weight, 0.05)
        nn.init.normal_(head.weight, 0, 0.02)
        stages = OrderedDict[str, nn.Module](
            planes=FeatureExtractor(),
            profiles=nn.Sequential(TemporalMeanPool(), nn.BatchNorm1d(PROFILE_CHANNEL_COUNT)),
            across=nn.Sequential(
                nn.Conv1d(PROFILE_CHANNEL_COUNT, _CHANNEL_COUNT, 5, padding=2),
                nn.BatchNorm1d(_CHANNEL_COUNT),
                nn.ReLU(),
            ),
            head=nn.Sequential(BandMaxPool(), gate, nn.Dropout(0.5), head),
        )
        return nn.Sequential(stages)
