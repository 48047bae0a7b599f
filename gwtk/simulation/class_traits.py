"""Properties of a glitch class that the method depends on, and their values for the Gravity Spy classes.

A model stores the traits of its classes in ``model.json``, so the method never depends on a label's name.
"""

from typing import Literal

from gwtk.core import Options

Morphology = Literal["simple", "track", "arch", "compound", "unknown", "chirp", "background"]


class ClassTraits(Options):
    morphology: Morphology = "simple"
    """One short transient, a narrow track, a scattering arch, a series of pulses, any shape, a merger, or noise."""
    group: str = ""
    """Classes with the same group can label different components of one glitch."""

    @property
    def is_compound(self) -> bool:
        """Return whether an additional pulse is a component of the same glitch."""
        return self.morphology in ("compound", "unknown")

    def is_distinct_from(self, other: ClassTraits) -> bool:
        """Return whether an overlapping transient with the traits `other` is separate from a glitch of this class."""
        if self.is_compound:
            return other.morphology in ("track", "arch")
        return other.group != self.group and other.morphology not in ("background", "unknown")


_MORPHOLOGIES: dict[str, Morphology] = {
    **dict.fromkeys(("Koi_Fish", "Light_Modulation", "Extremely_Loud", "Repeating_Blips", "Scratchy"), "compound"),
    **dict.fromkeys(("Whistle", "Fast_Scattering", "Low_Frequency_Lines"), "track"),
    "Scattered_Light": "arch",
    "Unknown": "unknown",
    "Chirp": "chirp",
    "No_Glitch": "background",
}
_GROUPS = {
    "Blip_Low_Frequency": "Tomte",
    "Fast_Scattering": "Scattered_Light",
    "Low_Frequency_Lines": "Scattered_Light",
}


def get_class_traits(label: str) -> ClassTraits:
    """Return the traits of a Gravity Spy class. Any other label gets the simple morphology and a separate group."""
    return ClassTraits(morphology=_MORPHOLOGIES.get(label, "simple"), group=_GROUPS.get(label, label))
