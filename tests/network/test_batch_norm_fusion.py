from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

from gwtk.network.batch_norm_fusion import fuse_batch_norms

INPUT_SHAPE = (1, 1, 8, 8)


class BranchedNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        for name in ("fusable", "reused", "modified", "hooked"):
            self.add_module(name, nn.Conv2d(1, 2, 3))
            self.add_module(f"{name}_norm", nn.BatchNorm2d(2))
            self.get_submodule(f"{name}_norm").running_mean += 0.5

    def forward(self, inputs):
        reused = self.reused(inputs)
        total = self.fusable_norm(self.fusable(inputs)).relu_() + self.reused_norm(reused) + reused
        return total + self.modified_norm(self.modified(inputs).relu_()) + self.hooked_norm(self.hooked(inputs))


def test_batch_norm_is_fused_only_if_sole_consumer_of_unhooked_convolution():
    torch.manual_seed(0)
    network, image = BranchedNetwork().eval(), torch.rand(INPUT_SHAPE)
    expected = network(image)
    fuse_batch_norms(network, torch.zeros(INPUT_SHAPE), ["hooked"])
    assert [name for name, layer in network.named_children() if isinstance(layer, nn.Identity)] == ["fusable_norm"]
    assert torch.allclose(network(image), expected, atol=1e-5)


def test_fusion_does_not_affect_network_in_another_thread():
    concurrent_network, results = nn.Sequential(nn.Identity()), []

    class ConcurrentCallNetwork(BranchedNetwork):
        def forward(self, inputs):
            with ThreadPoolExecutor(1) as executor:
                results.append(executor.submit(concurrent_network, torch.ones(1)).result())
            return super().forward(inputs)

    network = ConcurrentCallNetwork().eval()
    fuse_batch_norms(network, torch.zeros(INPUT_SHAPE), [])
    assert results == [1]
    assert isinstance(network.fusable_norm, nn.Identity)
