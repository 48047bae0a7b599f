from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from gwtk.core import Plane
from gwtk.io.atomic import replace_atomically

use_default_style = style.context(["default", {"text.parse_math": False}])
"""Decorator that undoes gwpy's import-time style changes, and stops users' labels being parsed as mathtext."""


@contextmanager
def write_figure(
    path: Path, size_inches: tuple[float, float], dpi: int = 90, layout: Literal["constrained"] | None = "constrained"
) -> Iterator[Figure]:
    """Yield a new figure, and write it to `path` as a PNG if the block succeeds."""
    figure = Figure(size_inches, dpi=dpi, layout=layout)
    yield figure
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png")


def draw_time_frequency_map(axes: Axes, plane: Plane, colormap: str, is_spectral: bool = True) -> AxesImage:
    """Draw `plane` on a logarithmic frequency axis, or against the row index if it is not `is_spectral`."""
    row_positions = np.log10(plane.frequencies) if is_spectral else np.arange(len(plane.frequencies))
    extent = (
        plane.times[0],
        max(plane.times[-1], plane.times[0] + 1e-3),
        row_positions[0],
        max(row_positions[-1], row_positions[0] + 1e-3),
    )
    image = axes.imshow(
        plane.values, colormap, vmin=float(np.percentile(plane.values, 2)), origin="lower", aspect="auto", extent=extent
    )
    if is_spectral:
        ticks = [
            tick
            for tick in np.outer(10.0 ** np.arange(-2, 6), [1, 3]).flat
            if row_positions[0] <= np.log10(tick) <= row_positions[-1]
        ]
        axes.set_yticks(np.log10(ticks), [f"{tick:g}" for tick in ticks])
    axes.set_ylabel("Frequency (Hz)" if is_spectral else "Row")
    return image
