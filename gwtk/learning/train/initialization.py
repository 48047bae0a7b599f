"""Builds and initializes the network for training."""

import torch
from torch import nn

from gwtk.config.plugin_config import PluginConfig
from gwtk.core import Backbone, GwtkError
from gwtk.learning.train.config import TrainingConfig
from gwtk.network.classifier import find_last_linear_layer
from gwtk.network.model import ModelMetadata


def initialize_network(config: TrainingConfig, metadata: ModelMetadata) -> nn.Module:
    """Build the network with the initial model's or the backbone's weights, and freeze those that are not trained."""
    backbone: Backbone = config.backbone.build_plugin()
    torch.manual_seed(config.options.seed)
    network, initial_model, stored_names = backbone.build(len(metadata.classes)), config.initial_model, set[str]()
    if initial_model:
        if not config.backbone.has_name((initial_model.card.backbone or {})["name"]):
            raise GwtkError(
                f"The model {initial_model.folder} does not use the backbone '{config.backbone.name}'. "
                "Omit either --from or --backbone."
            )
        # The initial model's backbone options may omit a layer of the new network, which then keeps its initial values.
        initial_network = initial_model.load_network(
            PluginConfig.from_settings(
                config.backbone.registry, "backbone", initial_model.card.backbone or {}
            ).build_plugin()
        )
        stored_names = set(initial_model.read_arrays())
        # A class of the initial model keeps its output weights. Those of a new class are random.
        shared_indices = [
            (index, initial_model.card.classes.index(label))
            for index, label in enumerate(metadata.classes)
            if label in initial_model.card.classes
        ]
        with torch.no_grad():
            for new_parameter, initial_parameter in zip(
                find_last_linear_layer(network).parameters(),
                find_last_linear_layer(initial_network).parameters(),
                strict=True,
            ):
                for index, initial_index in shared_indices:
                    new_parameter[index] = initial_parameter[initial_index]
                initial_parameter.data = new_parameter.data
        network.load_state_dict(initial_network.state_dict(), strict=False)
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(config.options.all_weights or backbone.is_tuned(name) or name in stored_names)
    return network
