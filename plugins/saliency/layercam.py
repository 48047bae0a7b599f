"""LayerCAM (Jiang et al. 2021): the element-wise product of activations and the positive part of their gradients."""

from gwtk.plugins.saliency.gradient_methods import PixelWeightedCam


class LayerCam(PixelWeightedCam):
    cam_class_name = "LayerCAM"
