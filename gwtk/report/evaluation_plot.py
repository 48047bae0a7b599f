from pathlib import Path
from typing import Any

from gwtk.report.plots import use_default_style, write_figure

_TITLE_BY_METRIC = {
    "accuracy": "Classification accuracy",
    "coverage": "Median energy fraction inside the mask",
    "mismatch": "Median mismatch",
    "leftover_snr": "Median residual SNR",
}


@use_default_style
def draw_injection_metrics(path: Path, table: Any) -> None:
    """Plot each metric against the injected SNR, with one line per class."""
    with write_figure(path, (10, 7)) as figure:
        for axes, (metric, title) in zip(figure.subplots(2, 2).flat, _TITLE_BY_METRIC.items(), strict=True):
            for class_name, rows in table.groupby("class", sort=False):
                axes.plot(list(rows["snr"]), list(rows[metric]), "o-", label=class_name)
            axes.set(title=title, xlabel="Injected SNR")
            axes.grid(alpha=0.3)
            if metric != "mismatch":
                axes.set_ylim(0, None if metric == "leftover_snr" else 1.05)
            elif (table[metric] > 0).any():
                axes.set_yscale("log")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6)
