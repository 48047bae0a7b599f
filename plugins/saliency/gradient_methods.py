"""Adapters for the class activation map (CAM) methods of pytorch-grad-cam.

The library's methods are called unbound, with None as `self`. An instance would register hooks on a model and run its
own forward and backward pass, but the activations and gradients are already available.
"""

from typing import Any

import numpy as np

from gwtk.core import Array, Component, Evidence, SaliencyMethod


class PixelWeightedCam(Component, SaliencyMethod):
    """Computes one map per layer with a CAM class that weights each pixel of each channel."""

    cam_class_name: str
    """The class's name in ``pytorch_grad_cam``."""

    def maps(self, evidence: Evidence) -> list[Array]:
        import pytorch_grad_cam

        cam_class, layers = (
            getattr(pytorch_grad_cam, self.cam_class_name),
            zip(evidence.activations, evidence.gradients, strict=True),
        )
        with np.errstate(all="ignore"):  # the pipeline uses its fallback method if a map is not finite
            return [
                np.maximum(self._compute_layer_map(cam_class, activations[None], gradients[None]), 0)
                for activations, gradients in layers
            ]

    def _compute_layer_map(self, cam_class: Any, activations: Array, gradients: Array) -> Any:
        return cam_class.get_cam_image(None, None, None, None, activations, gradients, False)[0]


class ChannelWeightedCam(PixelWeightedCam):
    """Computes ReLU(sum_k w_k A_k) with a CAM class that returns one weight w_k for each channel A_k."""

    def _compute_layer_map(self, cam_class: Any, activations: Array, gradients: Array) -> Any:
        weights = cam_class.get_cam_weights(None, None, None, None, activations, gradients)[0]
        return np.einsum("k,kij->ij", weights, activations[0])
