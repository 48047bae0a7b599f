"""HiResCAM (Draelos and Carin, arXiv:2011.08891): the element-wise product of activations and gradients."""

from gwtk.plugins.saliency.gradient_methods import PixelWeightedCam


class HiResCam(PixelWeightedCam):
    cam_class_name = "HiResCAM"
