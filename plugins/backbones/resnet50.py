"""The network of Allene et al. (arXiv:2606.11595): an ImageNet ResNet-50 with a 2048-128-N classification head."""

import os
from typing import TYPE_CHECKING

from gwtk.core import Backbone, Component, GwtkError
from gwtk.core import Options as BaseOptions
from gwtk.core.errors import format_error

if TYPE_CHECKING:
    from torch import Tensor, nn

_HUB_REPOSITORY = "timm/resnet50.a1_in1k"
_WEIGHTS_FILENAME = "model.safetensors"
_WEIGHTS_ENV_VAR = "GWTK_RESNET50_WEIGHTS"


class ResNet50(Component, Backbone):
    class Options(BaseOptions):
        weights: str | None = None
        """Path of a local copy of timm's model.safetensors. Default: $GWTK_RESNET50_WEIGHTS, or else a download."""
        placed: bool = False
        """Add a positional embedding of frequency and time before the first stage. Allene et al. use none."""

    size = 224
    saliency_layers = ("layer1", "layer2", "layer4")
    feature_layer = "global_pool"

    def build(self, classes: int) -> nn.Module:
        # These imports take seconds, so they are deferred to keep option validation fast.
        import timm
        import torch
        from torch import nn

        from gwtk.plugins.backbones.blocks import PositionalEmbedding

        weights = self._load_pretrained_weights()
        # Summing the RGB filters is equivalent to replicating the single input channel three times.
        weights["conv1.weight"] = weights["conv1.weight"].sum(dim=1, keepdim=True)
        with torch.device("meta"):
            network = timm.create_model("resnet50", in_chans=1)
        network.load_state_dict(weights, assign=True)
        network.fc = nn.Sequential(nn.Linear(2048, 128), nn.ReLU(), nn.Linear(128, classes))
        if self.options.placed:
            network.maxpool = nn.Sequential(
                network.get_submodule("maxpool"), PositionalEmbedding(64, self.size // 4, self.size // 4)
            )
        return network

    def is_tuned(self, parameter: str) -> bool:
        """Select the stem, stages 1 and 2, the batch normalization layers and the head: 1.75 million weights."""
        is_norm = "bn" in parameter or "downsample.1" in parameter
        return is_norm or parameter.startswith(("conv1", "maxpool", "layer1", "layer2", "fc"))

    def _load_pretrained_weights(self) -> dict[str, Tensor]:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
        from safetensors.torch import load_file

        path = self.options.weights or os.environ.get(_WEIGHTS_ENV_VAR)
        try:
            cached_path = try_to_load_from_cache(_HUB_REPOSITORY, _WEIGHTS_FILENAME)
            weights = load_file(
                path
                or (
                    cached_path if isinstance(cached_path, str) else hf_hub_download(_HUB_REPOSITORY, _WEIGHTS_FILENAME)
                )
            )
            if "layer4.2.conv3.weight" not in weights:
                raise ValueError("the file has no tensor layer4.2.conv3.weight, so it is not a timm ResNet-50")
        except Exception as error:
            action = f"read from {path}" if path else "downloaded"
            raise GwtkError(
                f"The ResNet-50 base weights could not be {action} ({format_error(error)}). Copy "
                f"https://huggingface.co/{_HUB_REPOSITORY}/resolve/main/{_WEIGHTS_FILENAME} to this machine, "
                f"and pass its path with --set backbone.weights=PATH or in {_WEIGHTS_ENV_VAR}."
            ) from error
        return weights
