"""A backbone plugin: it builds a PyTorch module, and names the layers from which saliency maps are computed."""

from itertools import pairwise

from torch import nn

from gwtk.core import Backbone, Component


class Plain(Component, Backbone):
    size = None
    saliency_layers = ("1", "2", "4")

    def build(self, classes: int) -> nn.Module:
        channel_counts = (1, 16, 24, 32, 48, 64)
        stages = [
            nn.Sequential(nn.Conv2d(in_channels, out_channels, 3, 2, 1), nn.BatchNorm2d(out_channels), nn.ReLU())
            for in_channels, out_channels in pairwise(channel_counts)
        ]
        # Pool to seven frequency bands instead of one, because a glitch's class depends on its frequency.
        return nn.Sequential(
            *stages, nn.AdaptiveAvgPool2d((7, 1)), nn.Flatten(), nn.Linear(7 * channel_counts[-1], classes)
        )
