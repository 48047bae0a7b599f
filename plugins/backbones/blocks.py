"""Layers that the built-in networks share."""

import torch
from torch import Tensor, nn


def build_conv_block(
    in_channels: int, out_channels: int, stride: int | tuple[int, int] = 1, kernel_size: int = 3
) -> nn.Sequential:
    """Return a padded convolution followed by batch normalization and a ReLU."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(True),
    )


class ResidualBlock(nn.Sequential):
    def __init__(self, channels: int) -> None:
        super().__init__(build_conv_block(channels, channels), *build_conv_block(channels, channels)[:2])

    def forward(self, input: Tensor) -> Tensor:
        return torch.relu(input + super().forward(input))  # type: ignore[no-untyped-call]


class PositionalEmbedding(nn.Module):
    """Adds a learned vector to each row and each column of a feature map.

    A convolution is translation-equivariant, but a glitch's class depends on its frequency and on its time relative to
    the trigger.
    """

    def __init__(self, channel_count: int, row_count: int, column_count: int) -> None:
        super().__init__()
        row_positions, centre_distances = (
            torch.linspace(-1, 1, row_count)[:, None],
            torch.linspace(-1, 1, column_count).abs() - 0.5,
        )
        self.rows = nn.Parameter(0.5 * torch.randn(channel_count, 1, 1) * row_positions)
        self.columns = nn.Parameter(0.5 * torch.randn(channel_count, 1, 1) * centre_distances)

    def forward(self, x: Tensor) -> Tensor:
        return x + (self.rows + self.columns).to(x.dtype)
