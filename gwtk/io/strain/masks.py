"""GWOSC's data-quality and injection masks, which have one bit field per second."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gwtk.core import Array

MaskKind = Literal["DQMASK", "INJMASK"]
MASK_KINDS: tuple[MaskKind, ...] = ("DQMASK", "INJMASK")
_ADVANCED_ERA_BIT_NAMES, _INITIAL_ERA_BIT_NAMES = ("NO_CBC_HW_INJ", "NO_BURST_HW_INJ"), ("HW", "HW_CBC", "HW_BURST")
"""Names of the injection mask's lowest bits. A set bit means no injection from O1 on, and an injection in S5 and S6."""
_ADVANCED_ERA_GPS = 1.1e9
"""A time between the S6 and O1 runs."""


@dataclass(frozen=True, eq=False)
class QualityMask:
    kind: MaskKind
    values: Array
    start_gps: float
    bit_names: tuple[str, ...] = ()
    """Names in order from the least significant bit. Empty if the file does not specify them."""

    def compute_flags(self) -> Array:
        """Return for each second whether data is absent or, for an injection mask, a CBC or a burst is injected.

        Continuous-wave injections are ignored, because they flag whole files.
        """
        if self.kind == "DQMASK":
            return ~self._test_bit(self.bit_names or ("DATA",), "DATA", default=True)
        names = self.bit_names or (
            _ADVANCED_ERA_BIT_NAMES if self.start_gps > _ADVANCED_ERA_GPS else _INITIAL_ERA_BIT_NAMES
        )
        flags = [~self._test_bit(names, name, default=True) for name in _ADVANCED_ERA_BIT_NAMES]
        flags += [self._test_bit(names, name, default=False) for name in _INITIAL_ERA_BIT_NAMES[1:]]
        return np.any(flags, axis=0)

    def _test_bit(self, names: tuple[str, ...], name: str, *, default: bool) -> Array:
        if name not in names:
            return np.full(len(self.values), default)
        return np.asarray(np.nan_to_num(self.values).astype(int) >> names.index(name) & 1 == 1)


def get_mask_channel(strain_channel: str, kind: MaskKind) -> str:
    """Return the name of a mask's channel, by GWOSC's convention. A cleaned channel shares its input's."""
    name = re.sub(r"(_clean|_search)+$", "", strain_channel)
    return name.removesuffix("STRAIN") + kind if name.endswith("STRAIN") else f"{name}_{kind}"


def is_mask_channel(name: str) -> bool:
    return name.endswith(MASK_KINDS)
