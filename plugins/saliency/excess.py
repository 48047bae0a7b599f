"""A baseline saliency method that uses the excess power of the image, and no network."""

import numpy as np
from pydantic import PositiveFloat
from scipy import ndimage

from gwtk.core import Array, Component, Evidence, SaliencyMethod
from gwtk.core import Options as BaseOptions


class ExcessPower(Component, SaliencyMethod):
    uses_network = False

    class Options(BaseOptions):
        blur: PositiveFloat = 2
        """Standard deviation of the Gaussian blur, in pixels."""
        floor: PositiveFloat = 2
        """Level that is subtracted from the blurred image, in units of its median."""

    def maps(self, evidence: Evidence) -> list[Array]:
        blurred = ndimage.gaussian_filter(evidence.image, self.options.blur)
        valid_pixels = blurred[evidence.image > 0]  # rows above the Nyquist frequency are zero
        floor = min(self.options.floor * np.median(valid_pixels), 0.5 * blurred.max()) if valid_pixels.size else 0
        return [np.maximum(blurred - floor, 0)]
