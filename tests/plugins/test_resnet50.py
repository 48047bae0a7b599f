import huggingface_hub
import pytest

from gwtk.core import GwtkError
from gwtk.plugins.backbones.resnet50 import ResNet50


def test_resnet50_has_expected_head_shape_and_trainable_weight_count():
    network = ResNet50().build(5)
    assert [tuple(p.shape) for p in network.fc.parameters() if p.ndim == 2] == [(128, 2048), (5, 128)]
    assert 1.7e6 < sum(p.numel() for name, p in network.named_parameters() if ResNet50().is_tuned(name)) < 1.8e6


def test_resnet50_download_error_names_weights_option(monkeypatch):
    def fail_download(*_):
        raise OSError("no network")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail_download)
    with pytest.raises(GwtkError, match=r"could not be downloaded.*no network.*backbone.weights=PATH"):
        ResNet50().build(5)
