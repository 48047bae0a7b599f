"""Grad-CAM++ (Chattopadhay et al., arXiv:1710.11063, equation 19)."""

from gwtk.plugins.saliency.gradient_methods import ChannelWeightedCam


class GradCamPlusPlus(ChannelWeightedCam):
    cam_class_name = "GradCAMPlusPlus"
