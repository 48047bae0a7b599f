"""Options and coefficient positions for the plugins that use the discrete wavelet transform (DWT)."""

from functools import lru_cache

import numpy as np
import pywt
from pydantic import field_validator

from gwtk.core import Array, Options

DWT_EXTENSION_MODE = "periodization"


class DwtOptions(Options):
    wavelet: str = "sym8"
    """The name of a discrete wavelet in PyWavelets."""

    @field_validator("wavelet")
    @classmethod
    def _validate_wavelet(cls, name: str) -> str:
        if name not in (names := pywt.wavelist(kind="discrete")):
            raise ValueError(f"choose one of {', '.join(names)}")
        return name


def compute_coefficient_positions(coefficient_count: int, wavelet: str, level: int, detail: int) -> Array:
    """Return the energy centroid of each coefficient's basis function, as a fractional sample index.

    `detail` is 1 for the detail coefficients of `level`, and 0 for its approximation coefficients.
    """
    return np.arange(coefficient_count) * 2**level + _compute_delay_samples(wavelet, level, detail)  # type: ignore[no-any-return]


@lru_cache(maxsize=128)
def _compute_delay_samples(wavelet: str, level: int, detail: int) -> float:
    """Return the offset of the energy centroid of basis function k from sample k * 2^`level`."""
    centre_index = pywt.Wavelet(wavelet).rec_len
    bands = pywt.wavedec(np.zeros(2 * centre_index << level), wavelet, DWT_EXTENSION_MODE, level)
    bands[detail][centre_index] = 1
    energy = pywt.waverec(bands, wavelet, DWT_EXTENSION_MODE) ** 2
    return float(np.average(np.arange(len(energy)), weights=energy) - (centre_index << level))
