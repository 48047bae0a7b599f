"""Hooks that declare the plugins. gwtk imports this module for every command, so it must have no slow imports."""

from gwtk.core import Descriptor, hookimpl


@hookimpl
def gwtk_transforms() -> list[Descriptor]:
    return [Descriptor("morse", "gwtk_morse.wavelet:MorseTransform", "Generalised Morse wavelet transform")]


@hookimpl
def gwtk_backbones() -> list[Descriptor]:
    return [Descriptor("plain", "gwtk_morse.backbone:Plain", "Five plain convolutions")]
