"""The plot of a whole file's scalogram."""

from pathlib import Path

from gwtk.core import Plane
from gwtk.report.plots import draw_time_frequency_map, use_default_style, write_figure


@use_default_style
def draw_scalogram(path: Path, title: str, plane: Plane, unit: str, is_spectral: bool) -> None:
    with write_figure(path, (11, 4.5), dpi=100, layout=None) as figure:
        axes = figure.add_axes((0.07, 0.12, 0.82, 0.8))
        figure.colorbar(
            draw_time_frequency_map(axes, plane, "viridis", is_spectral),
            figure.add_axes((0.9, 0.12, 0.015, 0.8)),
            label=unit,
        )
        axes.set(title=title, xlabel="Time (s)")
