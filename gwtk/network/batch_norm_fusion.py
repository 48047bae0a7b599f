"""Fuses batch norms into the preceding convolutions, which saves one pass over every feature map."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn
from torch.autograd.graph import Node
from torch.nn.utils.fusion import fuse_conv_bn_eval


def fuse_batch_norms(network: nn.Module, example_input: torch.Tensor, hooked_layer_names: Sequence[str]) -> None:
    """Fuse, in place, each convolution and batch norm where the batch norm is the convolution's only consumer.

    Convolutions in `hooked_layer_names` are not fused, because their outputs must not change. The connections are
    read from the autograd graph of one forward pass on `example_input`. Tracing with `torch.fx` would patch
    `nn.Module` for the whole process, and so break a network that another thread is running.
    """
    layers = {name: layer for name, layer in network.named_modules() if type(layer) in (nn.Conv2d, nn.BatchNorm2d)}
    calls: dict[nn.Module, list[tuple[Node, Node]]] = defaultdict(list)

    def record_call(layer: nn.Module, inputs: Any, output: Any) -> None:
        calls[layer].append((inputs[0].grad_fn, output.grad_fn))

    with ExitStack() as hooks, torch.enable_grad():
        for layer in layers.values():
            hooks.enter_context(layer.register_forward_hook(record_call))
        consumer_counts = _count_consumers(network(example_input.requires_grad_()).grad_fn)

    single_calls = {name: calls[layer][0] for name, layer in layers.items() if len(calls[layer]) == 1}
    producer_names = {output: name for name, (_, output) in single_calls.items()}
    for name, (input_node, _) in single_calls.items():
        if (
            consumer_counts[input_node] != 1
            or input_node not in producer_names
            or producer_names[input_node] in hooked_layer_names
        ):
            continue
        convolution, batch_norm = layers[producer_names[input_node]], layers[name]
        if (
            isinstance(convolution, nn.Conv2d)
            and isinstance(batch_norm, nn.BatchNorm2d)
            and batch_norm.track_running_stats
        ):
            network.set_submodule(producer_names[input_node], fuse_conv_bn_eval(convolution, batch_norm))
            network.set_submodule(name, nn.Identity())


def _count_consumers(output_node: Node) -> Counter[Node]:
    consumer_counts: Counter[Node] = Counter()
    pending_nodes = [output_node]
    while pending_nodes:
        for input_node, _ in pending_nodes.pop().next_functions:
            if input_node is not None:
                consumer_counts[input_node] += 1
                if consumer_counts[input_node] == 1:
                    pending_nodes.append(input_node)
    return consumer_counts
