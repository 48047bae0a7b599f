"""A residual network with 1/20 of the computational cost of ResNet-50, trained without pretrained weights."""

from typing import TYPE_CHECKING

from gwtk.core import Backbone, Component

if TYPE_CHECKING:
    from torch import nn


class CompactResNet(Component, Backbone):
    size = 224
    saliency_layers = ("layer1", "layer2", "layer4")

    def build(self, classes: int) -> nn.Module:
        from collections import OrderedDict

        from torch import nn

        from gwtk.plugins.backbones.blocks import PositionalEmbedding, ResidualBlock, build_conv_block

        stages = OrderedDict[str, nn.Module](
            layer1=nn.Sequential(build_conv_block(1, 16, 2, 5), build_conv_block(16, 32, 2)),
            layer2=nn.Sequential(build_conv_block(32, 48, 2), ResidualBlock(48)),
            placed=PositionalEmbedding(48, self.size // 8, self.size // 8),
            layer3=nn.Sequential(build_conv_block(48, 96, 2), ResidualBlock(96)),
            layer4=nn.Sequential(build_conv_block(96, 160, 2), ResidualBlock(160)),
            head=nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(160, classes)),
        )
        return nn.Sequential(stages)
