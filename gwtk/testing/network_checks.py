"""Contract checks for backbones and saliency methods."""

from typing import Any

import numpy as np

from gwtk.core import Array, Evidence
from gwtk.testing.common import CheckFunction, assert_condition, build_common_checks

_CLASS_COUNT = 3


def _generate_images(plugin: Any) -> Array:
    shape = (plugin.size, plugin.size) if plugin.size else (128, 251)
    return np.random.default_rng(0).random((2, 1, *shape), np.float32)


def _build_network(plugin: Any) -> Any:
    import torch

    torch.manual_seed(0)
    return plugin.build(_CLASS_COUNT).eval()


def check_network_returns_logits_and_is_trainable(plugin: Any) -> None:
    import torch

    from gwtk.network.classifier import find_last_linear_layer

    network = _build_network(plugin).train()
    logits = network(torch.from_numpy(_generate_images(plugin)))
    assert_condition(
        logits.shape == (2, _CLASS_COUNT),
        f"the logits have shape {tuple(logits.shape)}; expected (images, classes) = (2, {_CLASS_COUNT})",
    )
    assert_condition(logits.isfinite().all(), "the logits contain NaN or infinite values")
    head = find_last_linear_layer(network)
    assert_condition(head.out_features == _CLASS_COUNT, "the last linear layer must output the logits")
    logits[0, 0].backward()
    tuned_weights = [weight for name, weight in network.named_parameters() if plugin.is_tuned(name)]
    assert_condition(
        any(weight is head.weight and weight.grad is not None for weight in tuned_weights),
        "the last linear layer must receive a gradient, and is_tuned() must be true for its weight",
    )


def check_network_is_deterministic_and_inputs_are_unmodified(plugin: Any) -> None:
    import torch

    network, images = _build_network(plugin), torch.from_numpy(_generate_images(plugin))
    with torch.no_grad():
        assert_condition(
            torch.equal(network(images.clone()), network(images)), "two forward passes returned different logits"
        )
    assert_condition(np.array_equal(images, _generate_images(plugin)), "the network modified its input images")
    rebuilt_parameters = dict(plugin.build(_CLASS_COUNT).named_parameters())
    for name, weight in network.named_parameters():  # Untuned parameters are not saved, so must be reproducible.
        assert_condition(
            plugin.is_tuned(name) or torch.equal(weight, rebuilt_parameters[name]),
            f"parameter {name} differs between calls of build(), but is_tuned() is false for it",
        )


def check_no_hooks_remain(plugin: Any) -> None:
    import torch

    def count_hooks() -> int:
        hook_attributes = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks")
        global_count = sum(
            len(getattr(torch.nn.modules.module, f"_global{attribute}")) for attribute in hook_attributes
        )
        return global_count + sum(
            len(getattr(module, attribute)) for module in network.modules() for attribute in hook_attributes
        )

    network = torch.nn.Identity()
    initial_count, network = count_hooks(), _build_network(plugin)
    network(torch.from_numpy(_generate_images(plugin)))
    assert_condition(count_hooks() == initial_count, "hooks remain registered after build() and a forward pass")


def check_saliency_layers_receive_gradients(plugin: Any) -> None:
    from gwtk.config.network_options import NetworkOptions
    from gwtk.network.classifier import Classifier

    layer_names = plugin.saliency_layers
    assert_condition(
        layer_names and not isinstance(layer_names, str), "saliency_layers must be a non-empty tuple of submodule names"
    )
    classifier = Classifier(_build_network(plugin), plugin, NetworkOptions(device="cpu", precision="float32"))
    activations = classifier.compute_layer_activations(_generate_images(plugin)[0, 0], 0)
    assert_condition(
        len(activations.gradients) == len(layer_names), "each saliency layer must run exactly once per forward pass"
    )
    for name, gradient in zip(layer_names, activations.gradients, strict=True):
        assert_condition(
            np.isfinite(gradient).all() and gradient.any(),
            f"the gradient at saliency layer {name} is zero or not finite",
        )


def _generate_activations(amplitude: float = 1) -> Evidence:
    """Return an image and two layers' activations that peak at 30% of the height and 70% of the width."""
    rng = np.random.default_rng(0)

    def generate_peak(size: int) -> Array:
        y, x = (np.mgrid[:size, :size] + 0.5) / size
        image: Array = np.exp(-((y - 0.3) ** 2 + (x - 0.7) ** 2) / 0.01) + 0.02 * rng.random((size, size))
        return (amplitude * image / 1.02).astype(np.float32)

    activations = [np.stack([generate_peak(size) for _ in range(4)]) for size in (32, 8)]
    return Evidence(generate_peak(64), activations, [np.full_like(layer, 0.01 * amplitude) for layer in activations])


def check_maps_peak_at_the_strongest_activation(plugin: Any) -> None:
    maps = plugin.maps(_generate_activations())
    assert_condition(isinstance(maps, list | tuple) and maps, "maps() must return a non-empty list of arrays")
    for layer_map in maps:
        assert_condition(
            np.ndim(layer_map) == 2 and np.isfinite(layer_map).all(), "each map must be a finite 2-D array"
        )
        peak_position = (np.array(np.unravel_index(layer_map.argmax(), layer_map.shape)) + 0.5) / layer_map.shape
        assert_condition(
            np.abs(peak_position - [0.3, 0.7]).max() < 0.15,
            f"a map peaks at relative position {peak_position.round(2).tolist()} (row, column); expected [0.3, 0.7]",
        )


def check_blank_image_is_supported(plugin: Any) -> None:
    assert_condition(
        all(np.ndim(layer_map) == 2 for layer_map in plugin.maps(_generate_activations(0))),
        "each map must be a 2-D array",
    )


CHECKS_BY_KIND: dict[str, list[CheckFunction]] = {
    "backbone": [
        check_network_returns_logits_and_is_trainable,
        check_network_is_deterministic_and_inputs_are_unmodified,
        check_saliency_layers_receive_gradients,
        check_no_hooks_remain,
    ],
    "saliency": [
        check_maps_peak_at_the_strongest_activation,
        check_blank_image_is_supported,
        *build_common_checks("maps", lambda: (_generate_activations(),)),
    ],
}
