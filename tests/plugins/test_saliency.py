from types import SimpleNamespace

import numpy as np
import pytest
import pytorch_grad_cam
import torch
from torch import nn

from gwtk.config.network_options import NetworkOptions
from gwtk.network.classifier import Classifier
from gwtk.network.saliency_map import compute_saliency_map
from gwtk.plugins.saliency.gradcam import GradCam
from gwtk.plugins.saliency.gradcampp import GradCamPlusPlus
from gwtk.plugins.saliency.hirescam import HiResCam
from gwtk.plugins.saliency.layercam import LayerCam
from gwtk.plugins.saliency.xgradcam import XGradCam


@pytest.mark.parametrize("method", [GradCamPlusPlus, XGradCam, GradCam, HiResCam, LayerCam])
def test_saliency_map_matches_pytorch_grad_cam(rng, method):
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(1, 8, 3, 2, 1), nn.ReLU(), nn.Conv2d(8, 8, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1),
        nn.Flatten(), nn.Linear(8, 3),
    )  # fmt: skip
    image = rng.random((32, 32), np.float32)
    with getattr(pytorch_grad_cam, method.cam_class_name)(network, [network[1]]) as reference_cam:
        expected = reference_cam(torch.from_numpy(image)[None, None], [lambda logits: logits[1]])[0]
    evidence = Classifier(
        network, SimpleNamespace(size=32, saliency_layers=["1"]), NetworkOptions(precision="float32")
    ).compute_layer_activations(image, 1)
    saliency, name = compute_saliency_map(image, lambda: evidence, [("primary", method())])
    assert name == "primary"
    assert np.corrcoef(saliency.ravel(), expected.ravel())[0, 1] > 0.9999
