"""A trigger's figure: the scalogram before and after subtraction, saliency and masks, waveforms, and residual test.

Rendering the axes and their labels takes longer than a trigger's analysis. Each layout is therefore rendered once,
and only the trigger's images, lines and text are drawn over a copy of it (blitting).
"""

import io
import math
from collections.abc import Mapping
from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.text import Text
from PIL import Image, ImageDraw, ImageFont

from gwtk.core import Array
from gwtk.report import figure_content as content
from gwtk.report.figure_content import TriggerArrays
from gwtk.report.plots import use_default_style

_MAX_NORMALIZED_POWER = 20
"""Upper limit of the colour scale, in units of the mean noise power."""
_PANEL_ARRAY_KEYS = ("scalogram", "saliency", "scalogram_after", "surroundings")
_WAVEFORM_COLORS = {"before": "0.7", "after": "tab:blue", "signal": "#e000e0", "glitch": "tab:red"}
_UNCERTAINTY_BAND_COLOR, _MARKER_COLOR = "#ff7f0ea0", "#ff9d00"
_FREQUENCY_TICKS_HZ = np.array([1, 3, 10, 30, 100, 300, 1000, 3000])
_DPI = 100
_PILLOW_ANCHORS = {"top": "a", "center": "m", "baseline": "s"}
"""Pillow's anchor code for each of matplotlib's vertical alignments."""
_render_lock = Lock()


def render_png(row: Mapping[str, Any], arrays: TriggerArrays) -> bytes:
    """Return the figure of one row of ``results.csv`` and its arrays, encoded as PNG."""
    with _render_lock:
        layout = _get_cached_layout(*_get_layout_key(row, arrays))
        layout.update_artists(row, arrays)
        image = layout.render_image(arrays)
    png = io.BytesIO()
    image.quantize(method=Image.Quantize.FASTOCTREE).save(png, "png", compress_level=4)
    return png.getvalue()


def build_figure(row: Mapping[str, Any], arrays: TriggerArrays) -> Figure:
    """Return the figure of `render_png` as a new matplotlib figure, which can be modified and saved in any format."""
    layout = _Layout(*_get_layout_key(row, arrays))
    layout.update_artists(row, arrays)
    for axes, key in zip(layout.panels, _PANEL_ARRAY_KEYS, strict=True):
        extent = (*axes.get_xlim(), *axes.get_ylim())
        axes.imshow(_apply_colormap(arrays, key), extent=extent, aspect="auto", interpolation="nearest")
    return layout.canvas.figure


def _get_layout_key(row: Mapping[str, Any], arrays: TriggerArrays) -> tuple[float, float, tuple[float, float], str]:
    frequencies = arrays["frequencies"][: content.count_rows_below_nyquist(arrays)]
    residual_duration_s = float(arrays.get("surroundings_seconds", row["duration"]))
    return row["duration"], residual_duration_s, (float(frequencies[0]), float(frequencies[-1])), row["saliency"]


class _NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        """Render in notebooks, which display a plain `Figure` only after pyplot has been used."""
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


class _Layout:
    @use_default_style
    def __init__(
        self, duration_s: float, residual_duration_s: float, band_hz: tuple[float, float], saliency_method: str
    ) -> None:
        """Render the static background. `residual_duration_s` is the duration of the residual test's panel."""
        self.canvas = FigureCanvasAgg(figure := _NotebookFigure((11, 6.4), dpi=_DPI))
        self.panels = [
            _add_time_frequency_axes(
                figure, (0.065, 0.52), duration_s, band_hz, "Before, with bounding box", has_ticks=True
            ),
            _add_time_frequency_axes(
                figure, (0.355, 0.52), duration_s, band_hz, f"Saliency ({saliency_method}), with masks", has_ticks=False
            ),
            _add_time_frequency_axes(figure, (0.645, 0.52), duration_s, band_hz, "After", has_ticks=False),
            _add_time_frequency_axes(
                figure, (0.645, 0.125), residual_duration_s, band_hz, "After, with residual test", has_ticks=True
            ),
        ]
        self.panels[0].set_ylabel("Frequency (Hz)")
        self.panels[3].set_xlabel("Time from trigger (s)")
        color_scale = ScalarMappable(Normalize(0, _MAX_NORMALIZED_POWER), "viridis")
        figure.colorbar(color_scale, figure.add_axes((0.93, 0.125, 0.01, 0.7)), label="Power / mean noise power")
        self.waveform_axes = figure.add_axes(
            (0.065, 0.125, 0.525, 0.305), xlim=(-duration_s / 2, duration_s / 2), ylim=(-1.05, 1.05)
        )
        self.waveform_axes.set_yticks([-1, 0, 1], ["", "0", ""])
        self.waveform_axes.set_xlabel("Time from trigger (s)")
        self.waveform_axes.set_ylabel("Whitened strain (sigma)", labelpad=24)
        figure.legend(handles=_build_legend_handles(), loc="lower center", ncols=7, frameon=False, borderaxespad=0.1)
        self.canvas.draw()  # type: ignore[no-untyped-call]
        self.background = self.canvas.copy_from_bbox(figure.bbox)  # type: ignore[no-untyped-call]
        self._add_artists(duration_s)

    def _add_artists(self, duration_s: float) -> None:
        """Create the artists whose data differs between triggers."""
        figure, residual_axes = self.canvas.figure, self.panels[3]
        self.box = Rectangle((0, 0), 0, 0, fill=False, edgecolor="red")
        self.panels[0].add_patch(self.box)
        self.mask_contours, self.signal_contours = (
            LineCollection([], linewidths=1),
            LineCollection([], colors=_WAVEFORM_COLORS["signal"], linewidths=1),
        )
        self.window_lines = LineCollection([], colors=_MARKER_COLOR, linestyles="dashed")
        self.uncertainty_band = PolyCollection([], facecolors=_UNCERTAINTY_BAND_COLOR, linewidths=0, zorder=3)
        for axes, collection in (
            (self.panels[1], self.mask_contours),
            (residual_axes, self.signal_contours),
            (residual_axes, self.window_lines),
            (self.waveform_axes, self.uncertainty_band),
        ):
            axes.add_collection(collection, autolim=False)
        (self.residual_marker,) = residual_axes.plot(
            [], [], "o", mfc="none", mec=_MARKER_COLOR, ms=13, mew=1.5, clip_on=False
        )
        (self.signal_markers,) = residual_axes.plot(
            [], [], "v", color=_WAVEFORM_COLORS["signal"], mec="white", ms=9, clip_on=False
        )
        self.waveform_lines = {
            name: self.waveform_axes.plot([], [], color, linewidth=0.7)[0] for name, color in _WAVEFORM_COLORS.items()
        }
        self.waveform_lines["glitch"].set_zorder(4)
        self.texts = [
            figure.text(0.065, 0.96, "", size=14, weight="bold"),
            figure.text(0.065, 0.947, "", size=11, va="top"),
            self.waveform_axes.text(0, 1.11, "", size=11, ha="center"),
            *(self.waveform_axes.text(-0.51 * duration_s, y, "", ha="right", va="center") for y in (1, -1)),
        ]

    def update_artists(self, row: Mapping[str, Any], arrays: TriggerArrays) -> None:
        start_s, end_s, f_min_hz, f_max_hz = arrays["box"]
        self.box.set_bounds(start_s, np.log(f_min_hz), end_s - start_s, np.log(f_max_hz / f_min_hz))
        contours = content.find_mask_contours(arrays)
        self.mask_contours.set_segments([_to_axes_coordinates(path, arrays, self.panels[1]) for path, _ in contours])
        self.mask_contours.set_color([color for _, color in contours])
        self._update_residual_panel(row, arrays)
        max_amplitude = self._set_waveforms(arrays)
        headline = f"{row['label']} ({row['confidence']:.0%}) in {row['channel']} at GPS {row['gps']}"
        waveform_title = "Waveforms, {:.0f} to {:.0f} Hz".format(*content.compute_display_band(arrays))
        strings = (
            headline,
            content.format_caption(row),
            waveform_title,
            f"{max_amplitude:g}",
            f"\N{MINUS SIGN}{max_amplitude:g}",
        )
        for text, string in zip(self.texts, strings, strict=True):
            text.set_text(string)

    def _update_residual_panel(self, row: Mapping[str, Any], arrays: TriggerArrays) -> None:
        """Update the test window, signal contours and markers. A marker outside the panel is clamped to its edge."""
        axes = self.panels[3]
        time_limits, (bottom, top) = 0.99 * np.array(axes.get_xlim()), axes.get_ylim()
        self.window_lines.set_segments(
            [[(time, bottom), (time, top)] for time in np.clip(arrays.get("window", []), *time_limits)]
        )
        self.signal_contours.set_segments(
            [_to_axes_coordinates(path, arrays, axes) for path in content.find_signal_contours(arrays)]
        )
        signal_times = np.clip(arrays.get("signal_times", []), *time_limits)
        self.signal_markers.set_data(signal_times, np.full(len(signal_times), top - 0.03 * (top - bottom)))
        log_frequency = np.clip(np.log(row.get("leftover_frequency") or np.nan), bottom, top)
        self.residual_marker.set_data([np.clip(row["leftover_gps"] - row["gps"], *time_limits)], [log_frequency])

    def _set_waveforms(self, arrays: TriggerArrays) -> float:
        """Update the waveform lines, and return the amplitude that corresponds to the axis limit."""
        waveforms = content.compute_display_waveforms(arrays)
        max_amplitude = _round_up_to_two_digits(max(float(np.abs(waveform).max()) for waveform in waveforms.values()))
        for name, line in self.waveform_lines.items():
            line.set_visible(name in waveforms and bool(waveforms[name].any()))
            if name in waveforms:
                indices = content.find_block_extrema(waveforms[name])
                line.set_data(arrays["waveform_times"][indices], waveforms[name][indices] / max_amplitude)
        self.uncertainty_band.set_verts(
            [content.compute_uncertainty_polygon(arrays) / [1, max_amplitude]] if "glitch_sigma" in arrays else []
        )
        return max_amplitude

    def render_image(self, arrays: TriggerArrays) -> Image.Image:
        self.canvas.restore_region(self.background)  # type: ignore[no-untyped-call]
        pixels = np.asarray(self.canvas.buffer_rgba())  # type: ignore[no-untyped-call]
        for axes, key in zip(self.panels, _PANEL_ARRAY_KEYS, strict=True):
            left, bottom, right, top = np.rint(axes.bbox.extents).astype(int)
            size, panel_image = (right - left - 1, top - bottom - 1), Image.fromarray(_apply_colormap(arrays, key))
            pixels[1 - top : -bottom, left + 1 : right] = panel_image.resize(size, Image.Resampling.NEAREST)
        overlays = (
            self.box,
            self.mask_contours,
            self.signal_contours,
            self.window_lines,
            self.residual_marker,
            self.signal_markers,
        )
        for artist in sorted((*overlays, self.uncertainty_band, *self.waveform_lines.values()), key=Artist.get_zorder):
            self.canvas.figure.draw_artist(artist)
        image = Image.fromarray(pixels).convert("RGB")
        for text in self.texts:
            _draw_text(image, text)
        return image


_get_cached_layout = lru_cache(maxsize=12)(_Layout)


def _add_time_frequency_axes(
    figure: Figure,
    corner: tuple[float, float],
    duration_s: float,
    band_hz: tuple[float, float],
    title: str,
    has_ticks: bool,
) -> Axes:
    axes = figure.add_axes((*corner, 0.275, 0.305), xlim=(-duration_s / 2, duration_s / 2), ylim=np.log(band_hz))
    axes.set_title(title, size=11, y=1, pad=4)
    axes.set_xticks(np.array([-0.25, 0, 0.25]) * duration_s)
    ticks = [tick for tick in _FREQUENCY_TICKS_HZ if has_ticks and 0.99 * band_hz[0] <= tick <= band_hz[1]]
    axes.set_yticks(np.log(ticks), [str(tick) for tick in ticks])
    return axes


def _draw_text(image: Image.Image, text: Text) -> None:
    """Draw `text` with Pillow, which is ten times faster than matplotlib."""
    x, y = text.get_transform().transform(text.get_position())
    anchor = (
        text.get_horizontalalignment().replace("center", "middle")[0] + _PILLOW_ANCHORS[text.get_verticalalignment()]
    )
    font = _load_font(findfont(text.get_fontproperties()), float(text.get_fontsize()))
    ImageDraw.Draw(image).text((x, image.height - y), text.get_text(), "black", font, anchor)


@lru_cache
def _load_font(path: str, size_pt: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(path), size_pt * _DPI / 72, layout_engine=ImageFont.Layout.BASIC)


def _build_legend_handles() -> list[Artist]:
    labels = {"before": "before", "after": "after", "signal": "preserved signal", "glitch": "subtracted"}
    return [
        *(Line2D([], [], color=color, label=labels[name]) for name, color in _WAVEFORM_COLORS.items()),
        Rectangle((0, 0), 0, 0, color=_UNCERTAINTY_BAND_COLOR, label="90% band"),
        Line2D([], [], color=_MARKER_COLOR, linestyle="dashed", label="test window"),
        Line2D([], [], linestyle="", marker="o", mfc="none", mec=_MARKER_COLOR, ms=10, label="loudest residual"),
    ]


def _to_axes_coordinates(path: Array, arrays: TriggerArrays, axes: Axes) -> Array:
    """Convert a contour of shape (points, 2) from pixel indices to seconds and ln(frequency / Hz)."""
    (start_s, end_s), log_frequencies = axes.get_xlim(), np.log(arrays["frequencies"][:2])
    pixel_size = np.array([(end_s - start_s) / len(arrays["times"]), log_frequencies[1] - log_frequencies[0]])
    return np.asarray([start_s + pixel_size[0] / 2, log_frequencies[0]] + pixel_size * path)


def _apply_colormap(arrays: TriggerArrays, key: str) -> Array:
    """Return the panel's RGBA image, with the highest frequency in the first row."""
    values = arrays.get(key, arrays["scalogram_after"])[: content.count_rows_below_nyquist(arrays)][::-1]
    return (
        colormaps["magma"](values, bytes=True)
        if key == "saliency"
        else colormaps["viridis"](values / _MAX_NORMALIZED_POWER, bytes=True)
    )


def _round_up_to_two_digits(value: float) -> float:
    unit: float = 10 ** (math.floor(math.log10(max(value, 0.01))) - 1)
    return math.ceil(max(value, 0.01) / unit) * unit
