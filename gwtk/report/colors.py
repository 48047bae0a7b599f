"""Colours of class labels, which are identical in every run."""

import colorsys
import zlib

_COLOR_BY_LABEL = {
    "Blip": "#0b62d6",
    "Tomte": "#e06c00",
    "Scattered_Light": "#12873c",
    "Whistle": "#c2189b",
    "Koi_Fish": "#c81414",
    "Fast_Scattering": "#7d9a00",
    "Light_Modulation": "#6a1fd0",
    "Blip_Low_Frequency": "#009bb5",
    "Extremely_Loud": "#5c0011",
    "Low_Frequency_Burst": "#7a4a10",
    "Low_Frequency_Lines": "#00564d",
    "Repeating_Blips": "#101c70",
    "Power_Line": "#ad8b2a",
    "1400Ripples": "#e0607e",
    "Violin_Mode": "#9a7be0",
    "Scratchy": "#3d4a00",
    "Chirp": "#111111",
    "No_Glitch": "#8c8c8c",
    "Unknown": "#6b3d63",
}
"""Each has a contrast ratio of at least 3 against white."""


def get_label_color(label: str) -> str:
    """Return the label's hex colour. A custom label's hue and lightness are derived from a checksum of its name."""
    if label in _COLOR_BY_LABEL:
        return _COLOR_BY_LABEL[label]
    checksum = zlib.crc32(label.encode(errors="replace"))
    rgb = colorsys.hls_to_rgb(checksum % 360 / 360, 0.2 + 0.06 * (checksum // 360 % 3), 0.75)
    return "#" + "".join(f"{round(255 * value):02x}" for value in rgb)
