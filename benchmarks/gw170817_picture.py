"""Plots the README's figure with gwpy's Q-transform, which is independent of gwtk: ``gw170817_picture.py FILE``."""

import sys

from common import DATA_DIRECTORY
from matplotlib.figure import Figure

import gwtk
from gwtk.report.plots import use_default_style

MERGER_GPS, GLITCH_GPS = 1187008882.43, 1187008881.389


@use_default_style
def plot_panels(panels, path):
    figure = Figure((10, 3.2), dpi=100, layout="constrained")
    for axes, (title, strain) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        tiles = strain.q_transform(
            qrange=(100, 100), frange=(35, 500), outseg=(MERGER_GPS - 4, MERGER_GPS + 0.7), tres=0.01
        )
        mesh = axes.pcolormesh(tiles.times.value - MERGER_GPS, tiles.frequencies.value, tiles.value.T, vmin=0, vmax=20)
        axes.set(title=title, yscale="log", xlabel="Seconds from the merger")
        axes.set_yticks([50, 100, 200, 400], ["50", "100", "200", "400"])
        axes.minorticks_off()
    figure.axes[0].set_ylabel("Frequency (Hz)")
    figure.colorbar(mesh, ax=figure.axes, label="Normalised energy", pad=0.01)
    figure.savefig(path)


if __name__ == "__main__":
    result = gwtk.run(DATA_DIRECTORY / "strain" / "L-L1_GWOSC_4KHZ_R1-1187008867-32.hdf5", GLITCH_GPS)
    plot_panels({"GW170817 in LIGO Livingston": result.clean + result.glitch, "After gwtk": result.clean}, sys.argv[1])
