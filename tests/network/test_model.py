import shutil

import pytest
import torch

import gwtk
from gwtk.network.model import BUNDLED_MODEL_NAMES, Model
from gwtk.plugins.backbones.resnet50 import ResNet50
from gwtk.simulation.glitches import CLASS_MODELS


@pytest.mark.parametrize(("name", "max_bytes"), list(zip(BUNDLED_MODEL_NAMES, (8e6, 5e6), strict=True)))
def test_bundled_model_is_within_size_limit_and_has_every_class(name, max_bytes):
    model = Model.from_directory(name)
    assert sum(path.stat().st_size for path in model.folder.iterdir()) < max_bytes
    assert model.card.classes == tuple(CLASS_MODELS)


def test_corrupt_weights_are_rejected(tmp_path):
    directory = shutil.copytree(Model.from_directory().folder, tmp_path / "model")
    (directory / "weights.safetensors").write_bytes(b"short")
    with pytest.raises(gwtk.GwtkError, match=r"weights.safetensors is corrupt"):
        Model.from_directory(directory)


def test_modified_base_weights_are_rejected():
    class ModifiedResNet50(ResNet50):
        def build(self, classes):
            network = super().build(classes)
            network.layer4[0].conv1.weight = torch.nn.Parameter(network.layer4[0].conv1.weight * 2)
            return network

    with pytest.raises(gwtk.GwtkError, match="base weights differ from those"):
        Model.from_directory().load_network(ModifiedResNet50(ModifiedResNet50.Options(placed=True)))


def test_backbone_without_stored_layer_is_rejected():
    with pytest.raises(gwtk.GwtkError, match="has no parameter 'maxpool"):
        Model.from_directory().load_network(ResNet50())
