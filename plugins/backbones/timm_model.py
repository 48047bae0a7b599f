"""A backbone for any timm model. Its saliency layers are detected with one forward and backward pass."""

from collections import OrderedDict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gwtk.core import Backbone, Component, GwtkError
from gwtk.core import Options as BaseOptions
from gwtk.core.data import to_feature_maps
from gwtk.core.errors import format_error

if TYPE_CHECKING:
    from torch import nn

_INPUT_SIZE_PIXELS = 224


class TimmModel(Component, Backbone):
    class Options(BaseOptions):
        variant: str = "resnet18"
        """The model's name in timm, as in timm:resnet18."""
        pretrained: bool = True
        """Download the published weights and initialize the network with them."""

    size = _INPUT_SIZE_PIXELS

    @property
    def saliency_layers(self) -> tuple[str, ...]:  # type: ignore[override]
        """The two shallowest stages below half the input resolution and the last stage, of those with a gradient."""
        stages = self._architecture_info[0]
        if len({resolution for _, resolution in stages}) == 1:  # all blocks of a transformer have the same resolution
            selected_stages = [stages[len(stages) // 4], stages[len(stages) // 2], stages[-1]]
        else:
            last_stage_per_resolution = (
                list(
                    {
                        resolution: (name, resolution)
                        for name, resolution in stages
                        if resolution <= _INPUT_SIZE_PIXELS // 4
                    }.values()
                )
                or stages
            )
            selected_stages = [*last_stage_per_resolution[:2], last_stage_per_resolution[-1]]
        return tuple(dict.fromkeys(f"body.{name}" for name, _ in selected_stages))

    @property
    def channels_last(self) -> bool:  # type: ignore[override]
        return self._architecture_info[2]

    def build(self, classes: int) -> nn.Module:
        from torch import nn

        feature_count = self._architecture_info[1]
        try:
            body = self._create_feature_extractor(self.options.pretrained)
        except Exception as error:  # huggingface_hub and timm raise many unrelated exception types
            raise GwtkError(
                f"The weights of timm:{self.options.variant} could not be loaded ({format_error(error):.200}). "
                "To train from scratch, add --set backbone.pretrained=false."
            ) from error
        return nn.Sequential(OrderedDict(body=body, flat=nn.Flatten(), head=nn.Linear(feature_count, classes)))

    def _create_feature_extractor(self, pretrained: bool) -> Any:
        import timm

        config = timm.get_pretrained_cfg(self.options.variant)
        size_arguments: dict[str, Any] = {"img_size": _INPUT_SIZE_PIXELS} if config and config.fixed_input_size else {}
        return timm.create_model(self.options.variant, pretrained, in_chans=1, num_classes=0, **size_arguments)

    @cached_property
    def _architecture_info(self) -> tuple[list[tuple[str, int]], int, bool]:
        """The name and resolution of each stage with a gradient, the feature count, and whether channels are last."""
        import timm
        import torch

        name, outputs = self.options.variant, dict[str, Any]()
        if not timm.is_model(name):
            similar_names = ", ".join(timm.list_models(f"{name[:5]}*")[:6]) or "see timm.list_models()"
            raise GwtkError(f"timm has no model '{name}'. Similar names: {similar_names}.")

        def record_output(stage: str, output: Any) -> Any:
            outputs[stage] = output
            return output.clone() if isinstance(output, torch.Tensor) else None

        try:
            with torch.random.fork_rng([]), torch.inference_mode(False), torch.enable_grad():
                body = self._create_feature_extractor(False).eval()
                for stage in dict.fromkeys(info["module"] for info in body.feature_info if info["module"]):
                    body.get_submodule(stage).register_forward_hook(
                        lambda *hook_arguments, stage=stage: record_output(stage, hook_arguments[2])
                    )
                features = body(torch.rand(1, 1, _INPUT_SIZE_PIXELS, _INPUT_SIZE_PIXELS)).flatten()
                tensors = {stage: output for stage, output in outputs.items() if isinstance(output, torch.Tensor)}
                gradients = torch.autograd.grad(features @ torch.randn_like(features), list(tensors.values()))
        except Exception as error:
            raise GwtkError(
                f"No saliency layers could be found in timm:{name} ({format_error(error):.200})."
            ) from error
        # A transformer's head reads only the class token, so the patch tokens of its last block have zero gradient.
        channels_last = getattr(body, "output_fmt", "NCHW") == "NHWC"
        gradient_maps = {
            stage: to_feature_maps(gradient[0].numpy(), channels_last)
            for stage, gradient in zip(tensors, gradients, strict=True)
        }
        if not (
            stages := [
                (stage, gradient.shape[-1])
                for stage, gradient in gradient_maps.items()
                if gradient is not None and gradient.any()
            ]
        ):
            raise GwtkError(f"No saliency layers could be found in timm:{name}: no 2-D feature map has a gradient.")
        return stages, len(features), channels_last
