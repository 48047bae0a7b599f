"""Runs a trained network, and captures the activations and gradients that saliency methods use."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from gwtk.config.network_options import NetworkOptions
from gwtk.core import Array, Backbone, Evidence, GwtkError
from gwtk.core.data import to_feature_maps
from gwtk.core.protocols import get_capability
from gwtk.network.batch_norm_fusion import fuse_batch_norms
from gwtk.network.hardware import limit_torch_threads, select_device, select_dtype
from gwtk.network.model import Model

_DEFAULT_TRACE_SIZE_PIXELS = 64
"""Side length of the zero image that traces the graph of a network without a fixed input size."""


class Classifier:
    """Manages a network's batch-norm fusion, precision, batching and hooks. The network is modified in place."""

    def __init__(self, network: nn.Module, backbone: Backbone, options: NetworkOptions) -> None:
        size_pixels = backbone.size or _DEFAULT_TRACE_SIZE_PIXELS
        fuse_batch_norms(network.eval(), torch.zeros(1, 1, size_pixels, size_pixels), backbone.saliency_layers)
        device = select_device(options.device)
        self._tensor_format: dict[str, Any] = {
            "device": device,
            "dtype": select_dtype(options.precision, device, backbone),
            "memory_format": torch.channels_last,
        }
        self._network = network.requires_grad_(False).to(**self._tensor_format)
        self._channels_last = get_capability(backbone, "channels_last")
        # The hooks stay registered and write to thread-local state, so that threads can share the network.
        self._thread_state = threading.local()
        for name in backbone.saliency_layers:
            network.get_submodule(name).register_forward_hook(self._capture_activation)
        if feature_layer := get_capability(backbone, "feature_layer"):
            network.get_submodule(feature_layer).register_forward_hook(
                lambda *hook_arguments: setattr(self._thread_state, "features", hook_arguments[2])
            )
        else:
            find_last_linear_layer(network).register_forward_pre_hook(
                lambda _, inputs: setattr(self._thread_state, "features", inputs[0])
            )

    @classmethod
    def from_model(cls, model: Model, backbone: Backbone, options: NetworkOptions) -> Classifier:
        with torch.inference_mode(False):  # tensors created in inference mode do not support autograd
            return cls(model.load_network(backbone), backbone, options)

    def predict_batch(self, images: Sequence[Array]) -> tuple[Array, Array]:
        """Return the log probabilities, with shape (images, classes), and the features, (images, features)."""
        with torch.inference_mode():
            log_probabilities = self._network(self._build_batch(images)).float().log_softmax(dim=1)
        return _to_numpy(log_probabilities), _to_numpy(self._thread_state.features.flatten(1))

    def compute_layer_activations(self, image: Array, class_index: int) -> Evidence:
        return self.predict_with_gradients(image)[1](class_index)

    def predict_with_gradients(self, image: Array) -> tuple[Array, Callable[[int], Evidence]]:
        """Return the log probabilities, and a function that backpropagates one logit to the first saliency layer."""
        captured = self._thread_state.captured = list[torch.Tensor]()
        with torch.inference_mode(False), torch.enable_grad():
            logits = self._network(self._build_batch([image]))[0]
        self._thread_state.features = None

        def run_backward_pass(class_index: int) -> Evidence:
            with torch.inference_mode(False), torch.enable_grad():
                gradients = torch.autograd.grad(logits[class_index], captured)
            return Evidence(
                image,
                [self._to_feature_maps(activation) for activation in captured],
                [self._to_feature_maps(gradient) for gradient in gradients],
            )

        return _to_numpy(logits.float().log_softmax(dim=0)), run_backward_pass

    def _capture_activation(self, _module: nn.Module, _inputs: Any, output: torch.Tensor) -> torch.Tensor | None:
        if not torch.is_grad_enabled():
            return None
        captured: list[torch.Tensor] = self._thread_state.captured
        captured.append(output if captured else output.detach().requires_grad_())
        return captured[-1].clone()  # a later layer may modify its input in place

    def _to_feature_maps(self, tensor: torch.Tensor) -> Array:
        if (maps := to_feature_maps(_to_numpy(tensor[0]), self._channels_last)) is None:
            raise GwtkError(
                f"A saliency layer's output has shape {tuple(tensor.shape)}, which has no spatial dimensions. "
                "List only layers that output feature maps or tokens in the backbone's saliency_layers."
            )
        return maps

    def _build_batch(self, images: Sequence[Array]) -> torch.Tensor:
        limit_torch_threads()
        return torch.from_numpy(np.stack(images)[:, None]).to(**self._tensor_format)


def find_last_linear_layer(network: nn.Module) -> nn.Linear:
    for module in reversed(list(network.modules())):
        if isinstance(module, nn.Linear):
            return module
    raise GwtkError("The backbone's network must end in a torch.nn.Linear that outputs the logits.")


def _to_numpy(tensor: torch.Tensor) -> Array:
    return tensor.detach().float().cpu().numpy()
