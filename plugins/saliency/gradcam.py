"""Grad-CAM (Selvaraju et al., arXiv:1610.02391): each channel is weighted by its mean gradient."""

from gwtk.plugins.saliency.gradient_methods import ChannelWeightedCam


class GradCam(ChannelWeightedCam):
    cam_class_name = "GradCAM"
