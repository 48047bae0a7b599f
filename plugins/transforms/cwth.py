"""Phan's hop-size transform: the columns ``cwt[:, ::hop]``, without computing those in between."""

from gwtk.dsp.wavelets import HopOptions
from gwtk.plugins.transforms.cwt import Cwt


class Cwth(Cwt):
    class Options(HopOptions, Cwt.Options):
        pass
