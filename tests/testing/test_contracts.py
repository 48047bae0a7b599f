import numpy as np
import pytest
import torch

from gwtk.core import Plane
from gwtk.core.registry import Registry
from gwtk.plugins.backbones.compact import CompactResNet
from gwtk.plugins.reconstructors.gate import Gate
from gwtk.plugins.saliency.excess import ExcessPower
from gwtk.plugins.transforms.cwth import Cwth
from gwtk.testing import check_plugin, checks, run_checks

BUILTIN_PLUGINS = [
    (entry.kind, entry.descriptor.name)
    for entry in Registry.discover_plugins().entries
    if entry.provider == "gwtk" and ":" not in entry.descriptor.name
]


def collect_failures(kind, name, **options):
    return {str(check): failure for check, failure in run_checks(checks(kind, name, **options)) if failure is not None}


@pytest.mark.parametrize(("kind", "name"), BUILTIN_PLUGINS)
def test_builtin_plugin_satisfies_contract(kind, name):
    assert collect_failures(kind, name) == {}


@pytest.mark.parametrize("name", ["resnet18", "convnext_atto", "vit_tiny_patch16_224", "swin_tiny_patch4_window7_224"])
def test_timm_backbone_satisfies_contract_for_cnns_and_transformers(name):
    assert collect_failures("backbone", f"timm:{name}", pretrained=False) == {}


class FlippedFrequencyTransform(Cwth):
    def transform(self, x, sample_rate, frequencies):
        plane = super().transform(x, sample_rate, frequencies)
        return plane.with_values(plane.values[::-1])


class SampleIndexTimeTransform(Cwth):
    def transform(self, x, sample_rate, frequencies):
        plane = super().transform(x, sample_rate, frequencies)
        return Plane(plane.values, plane.frequencies, plane.times * sample_rate)


class InputMutatingTransform(Cwth):
    def transform(self, x, sample_rate, frequencies):
        x -= x.mean()
        return super().transform(x, sample_rate, frequencies)


class StopGradient(torch.nn.Module):
    def forward(self, x):
        return x.detach()


class DetachedBackbone(CompactResNet):
    def build(self, classes):
        network = super().build(classes)
        network.placed = StopGradient()
        return network


class HookLeakingBackbone(CompactResNet):
    def build(self, classes):
        network = super().build(classes)
        network.layer1.register_forward_hook(lambda *arguments: None)
        return network


class TransposedSaliency(ExcessPower):
    def maps(self, evidence):
        return [layer.T for layer in super().maps(evidence)]


class RandomScorer:
    rng = np.random.default_rng(0)

    def score(self, candidate):
        return self.rng.random()


class ZeroDivisionScorer:
    def score(self, candidate):
        return 1 / int(candidate.inside.sum())


class MaskIgnoringReconstructor(Gate):
    def reconstruct(self, segment, mask):
        return super().reconstruct(segment, mask.with_values(mask.values + 1))


class ResidualReturningReconstructor(Gate):
    def reconstruct(self, segment, mask):
        return (segment.samples - super().reconstruct(segment, mask)) * mask.values.max()


@pytest.mark.parametrize(
    ("kind", "plugin", "pattern"),
    [
        ("transform", FlippedFrequencyTransform, "tone peaks at its frequency"),
        ("transform", SampleIndexTimeTransform, "must be in seconds"),
        ("transform", InputMutatingTransform, "modified an input array"),
        ("backbone", DetachedBackbone, "saliency layers receive gradients"),
        ("backbone", HookLeakingBackbone, "hooks remain registered"),
        ("saliency", TransposedSaliency, "a map peaks at relative position"),
        ("scorer", RandomScorer, "different results"),
        ("scorer", ZeroDivisionScorer, "ZeroDivisionError"),
        ("reconstructor", MaskIgnoringReconstructor, "estimate is zero for an empty mask"),
        ("reconstructor", ResidualReturningReconstructor, "recovered 0% of the glitch"),
    ],
)
def test_check_plugin_detects_contract_violation(kind, plugin, pattern):
    with pytest.raises(AssertionError, match=pattern):
        check_plugin(kind, plugin)
