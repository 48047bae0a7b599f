import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gwtk.report.ablation_page import Row, compare_to_baseline
from gwtk.report.plots import use_default_style, write_figure

_COLOR_BY_COMPARISON = {"": "0.35", "better": "#1a7f37", "worse": "#cf222e"}


@use_default_style
def draw_ablation(path: Path, rows: Sequence[Row], metrics: Sequence[str]) -> None:
    """Write one panel per metric, with each variant's value and confidence interval, and a line at the baseline."""
    metrics, labels = metrics or ["accuracy"], [textwrap.fill(row["variant"][:120], 48) for row in rows]
    column_count, max_line_breaks = min(len(metrics), 4), max(label.count("\n") for label in labels)
    row_count = -(-len(metrics) // column_count)
    height = min(row_count * (0.9 + (0.24 + 0.14 * max_line_breaks) * len(rows)), 160)
    with write_figure(path, (3.5 + 2.4 * column_count, height)) as figure:
        panels = figure.subplots(row_count, column_count, sharey=True, squeeze=False).ravel()
        for axes, metric in zip(panels, metrics, strict=False):
            values, lows, highs = (
                np.array([row.get(metric + suffix) for row in rows], float) for suffix in ("", "_low", "_high")
            )
            colors = [_COLOR_BY_COMPARISON[compare_to_baseline(row, metric)] for row in rows]
            axes.hlines(range(len(rows)), lows, highs, colors)
            axes.scatter(values, range(len(rows)), c=colors, s=18)
            axes.axvline(values[0], color="0.8", zorder=0)
            axes.set_title(metric.replace("_", " "), size=10)
            if metric == "mismatch" and np.nanmax(values) > 10 * np.nanmin(values) > 0:
                axes.set_xscale("log")
        panels[0].set_yticks(range(len(rows)), labels)
        panels[0].set_ylim(len(rows) - 0.5, -0.5)
        for axes in panels[len(metrics) :]:
            axes.remove()
