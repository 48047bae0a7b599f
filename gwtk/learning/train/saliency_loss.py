"""A differentiable loss between a network's saliency maps and the glitches' ground-truth masks."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn

from gwtk.core import Backbone
from gwtk.core.protocols import get_capability

_BRIGHT_PIXEL_WEIGHT = 16.0
"""Additional loss weight of a pixel of value 1 over a pixel of value 0. Only bright pixels are selected for a mask."""
_WEIGHT_UPDATE_INTERVAL_BATCHES = 10
_EPSILON = 1e-6
"""The value in pytorch-grad-cam's Grad-CAM++. It affects the result, because a shallow layer's gradients are small."""


@contextmanager
def capture_activations(network: nn.Module, backbone: Backbone) -> Iterator[list[Tensor]]:
    """Yield a list to which a forward pass appends the activations of the saliency layers."""
    activations: list[Tensor] = []

    def record_activation(_module: nn.Module, _inputs: Any, activation: Tensor) -> None:
        activations.append(activation)

    with ExitStack() as hooks:
        for name in backbone.saliency_layers:
            hooks.enter_context(network.get_submodule(name).register_forward_hook(record_activation))
        yield activations


class DifferentiableGradCam:
    """Grad-CAM++, with the layers combined as in `gwtk.network.saliency_map`, for successive batches.

    The channel weights are treated as constants, which avoids a second derivative. Those of the shallow layers require
    a full backward pass, so they are updated periodically, and their batch mean is reused between updates.
    """

    def __init__(self, backbone: Backbone) -> None:
        self._channels_last, self._batch_count = get_capability(backbone, "channels_last"), 0
        self._shallow_weights: list[Tensor] = []

    def compute_maps(self, target_logits: Tensor, activations: Sequence[Tensor], map_shape: Sequence[int]) -> Tensor:
        """Return the saliency map of each image's target logit, with shape (images, *map_shape)."""
        if self._batch_count % _WEIGHT_UPDATE_INTERVAL_BATCHES == 0:
            weights = self._compute_channel_weights(target_logits, activations)
            self._shallow_weights = [layer_weights.mean(dim=0, keepdim=True) for layer_weights in weights[:-1]]
        else:
            weights = [*self._shallow_weights, *self._compute_channel_weights(target_logits, activations[-1:])]
        self._batch_count += 1
        layer_maps = []
        for layer_weights, activation in zip(weights, activations, strict=True):
            cam = (
                torch.einsum(
                    "nc,nchw->nhw", layer_weights.expand(len(activation), -1), self._to_feature_maps(activation)
                )
                .float()
                .relu()
            )
            layer_maps.append(
                _normalize_maps(nn.functional.interpolate(cam[:, None], tuple(map_shape), mode="bilinear")[:, 0])
            )
        *shallow_maps, deepest_map = layer_maps
        return _normalize_maps(torch.stack(shallow_maps).sum(dim=0) * deepest_map) if shallow_maps else deepest_map

    def _compute_channel_weights(self, target_logits: Tensor, activations: Sequence[Tensor]) -> list[Tensor]:
        """Return each layer's weights, (images, channels), by equations 11 and 19 of Chattopadhay et al. (2018)."""
        weights, gradients = [], torch.autograd.grad(target_logits.sum(), list(activations), retain_graph=True)
        for activation, gradient in zip(activations, gradients, strict=True):
            positive_gradient, activation_sum = (
                self._to_feature_maps(gradient).relu(),
                self._to_feature_maps(activation.detach()).sum(dim=(2, 3), keepdim=True),
            )
            squared_gradient = positive_gradient * positive_gradient
            weights.append(
                (
                    squared_gradient
                    * positive_gradient
                    / (squared_gradient * (2 + activation_sum * positive_gradient) + _EPSILON)
                ).sum(dim=(2, 3))
            )
        return weights

    def _to_feature_maps(self, tensor: Tensor) -> Tensor:
        """Reshape to (images, channels, height, width). A transformer's trailing tokens form a square grid."""
        if tensor.ndim == 3:
            side = isqrt(tensor.shape[1])
            return tensor[:, -side * side :].reshape(len(tensor), side, side, -1).movedim(3, 1)
        return tensor.movedim(3, 1) if self._channels_last else tensor


def compute_saliency_losses(maps: Tensor, masks: Tensor, images: Tensor) -> Tensor:
    """Return each image's weighted Dice loss: 0 if its map equals its mask, and 1 if they are disjoint.

    The loss is normalized per image, so that small and large glitches have equal weight.
    """
    weights = (
        1 + _BRIGHT_PIXEL_WEIGHT * nn.functional.adaptive_avg_pool2d(images, (masks.shape[1], masks.shape[2]))[:, 0]
    )
    return (weights * (maps - masks) ** 2).sum(dim=(1, 2)) / ((weights * (maps**2 + masks**2)).sum(dim=(1, 2)) + 1e-6)


def _normalize_maps(maps: Tensor) -> Tensor:
    shifted_maps = maps - maps.amin(dim=(1, 2), keepdim=True)
    return shifted_maps / (shifted_maps.amax(dim=(1, 2), keepdim=True) + 1e-12)
