import numpy as np
import pytest
import torch

from gwtk.config.network_options import NetworkOptions
from gwtk.learning.train.saliency_loss import DifferentiableGradCam, capture_activations, compute_saliency_losses
from gwtk.network.classifier import Classifier
from gwtk.network.model import Model
from gwtk.network.saliency_map import compute_saliency_map
from gwtk.plugins.backbones.compact import CompactResNet
from gwtk.plugins.saliency.gradcampp import GradCamPlusPlus


def test_training_saliency_map_matches_inference_map(rng):
    image = np.minimum(rng.exponential(size=(224, 224)) / 26, 0.5).astype(np.float32)
    image[90:150, 108:116] = 0.6
    network = Model.from_directory("fast").load_network(CompactResNet()).eval()
    with capture_activations(network, CompactResNet()) as activations:
        logits = network(torch.from_numpy(image)[None, None])
    grad_cam = DifferentiableGradCam(CompactResNet())
    training_map, repeated_map = (
        grad_cam.compute_maps(logits[:, 0], activations, image.shape)[0].detach().numpy() for _ in range(2)
    )
    assert np.allclose(training_map, repeated_map)

    classifier = Classifier(network, CompactResNet(), NetworkOptions(device="cpu", precision="float32"))
    inference_map, _ = compute_saliency_map(
        image, lambda: classifier.compute_layer_activations(image, 0), [("gradcampp", GradCamPlusPlus())]
    )
    assert np.allclose(training_map, inference_map, atol=0.01)


def test_saliency_loss_is_zero_for_equal_masks_and_one_for_disjoint_masks():
    masks, images = torch.zeros(2, 8, 8), torch.full((2, 1, 32, 32), 0.1)
    masks[0, :2], masks[1, 5, 5] = 1, 1
    assert compute_saliency_losses(masks, masks, images).tolist() == [0, 0]
    assert compute_saliency_losses(masks.flip(0), masks, images).tolist() == pytest.approx([1, 1], abs=1e-4)
