"""XGradCAM (Fu et al., arXiv:2008.02312): each channel is weighted by the activation-weighted mean of its gradient."""

from gwtk.plugins.saliency.gradient_methods import ChannelWeightedCam


class XGradCam(ChannelWeightedCam):
    cam_class_name = "XGradCAM"
