import numpy as np
import pytest
import torch

from gwtk.config.network_options import NetworkOptions
from gwtk.network.classifier import Classifier
from gwtk.network.model import Model
from gwtk.plugins.backbones.resnet50 import ResNet50


@pytest.fixture
def images(rng):
    images = np.minimum(rng.exponential(size=(2, 224, 224)) / 13, 1).astype(np.float32)
    images[0, 90:150, 108:116] = 1
    return list(images)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.08)])
def test_batch_norm_fusion_and_precision_preserve_probabilities(images, precision, tolerance):
    network = Model.from_directory().load_network(ResNet50(ResNet50.Options(placed=True))).eval()
    with torch.no_grad():
        expected = network(torch.from_numpy(np.stack(images))[:, None]).softmax(dim=1).numpy()
    classifier = Classifier(network, ResNet50(), NetworkOptions(device="cpu", precision=precision))
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in network.modules())
    assert np.allclose(np.exp(classifier.predict_batch(images)[0]), expected, atol=tolerance)

    layer_activations = classifier.compute_layer_activations(images[0], 0)
    assert [activation.shape for activation in layer_activations.activations] == [
        (256, 56, 56),
        (512, 28, 28),
        (2048, 7, 7),
    ]
    assert all(
        gradient.shape == activation.shape and gradient.any()
        for gradient, activation in zip(layer_activations.gradients, layer_activations.activations, strict=True)
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_probabilities_match_cpu(images):
    cpu_probabilities, cuda_probabilities = (
        np.exp(
            Classifier.from_model(
                Model.from_directory(), ResNet50(), NetworkOptions(device=device, precision="float32")
            ).predict_batch(images)[0]
        )
        for device in ("cpu", "cuda")
    )
    assert np.allclose(cpu_probabilities, cuda_probabilities, atol=0.01)
