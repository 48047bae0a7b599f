"""Omicron's trigger tables, which list every tile above SNR 5 in one file per minute and channel."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gwtk.core import Array
from gwtk.io.strain.channels import is_strain_channel

log = logging.getLogger("gwtk")

COLUMNS = ("time", "snr", "tstart", "tend")
_MAX_CLUSTER_GAP_S = 0.1
"""Omicron adds a tile to a cluster if the tile starts within this time of the cluster's end."""

TileTable = Mapping[str, Array]
"""An array for each of `COLUMNS`. Only ``time`` is required."""


def read_hdf5(path: str) -> TileTable:
    import h5py

    with h5py.File(path, "r") as file:
        rows = file["triggers"][()]
    return {"time": rows["time"]} | {name: rows[name] for name in COLUMNS if name in rows.dtype.names}


def read_root(path: str) -> TileTable:
    import uproot

    with uproot.open(Path(path)) as file:
        names = ["time", *(name for name in COLUMNS[1:] if name in file["triggers"])]
        return dict(file["triggers"].arrays(names, library="np"))


def select_strain_tables(paths: Sequence[str]) -> list[str]:
    """Return `paths` without the tables of auxiliary channels, unless there are no others.

    A glitch in an auxiliary channel does not necessarily appear in the strain.
    """
    paths_by_channel = defaultdict(list)
    for path in paths:
        match = re.match(r"([A-Z]\d)-(.+)_OMICRON-", Path(path).name, re.IGNORECASE)
        paths_by_channel[f"{match[1]}:{match[2]}" if match else ""].append(path)
    auxiliary_channels = sorted(channel for channel in paths_by_channel if channel and not is_strain_channel(channel))
    if not auxiliary_channels or len(auxiliary_channels) == len(paths_by_channel):
        return list(paths)
    log.info(
        "Ignored Omicron's triggers in %d auxiliary channels, such as %s.",
        len(auxiliary_channels),
        auxiliary_channels[0],
    )
    return [
        path
        for channel, channel_paths in paths_by_channel.items()
        if channel not in auxiliary_channels
        for path in channel_paths
    ]


def find_cluster_times(tables: Sequence[TileTable], min_snr: float) -> tuple[list[float], int]:
    """Return the peak time of each cluster that reaches `min_snr`, and the number of rows in the other clusters."""
    times = np.concatenate([table["time"] for table in tables])
    if not len(times):
        return [], 0
    snrs = np.concatenate([table.get("snr", np.full(len(table["time"]), np.inf)) for table in tables])
    starts, ends = (np.concatenate([table.get(name, table["time"]) for table in tables]) for name in ("tstart", "tend"))
    order = np.argsort(starts, kind="stable")
    is_cluster_start = starts[order][1:] > np.maximum.accumulate(ends[order])[:-1] + _MAX_CLUSTER_GAP_S
    clusters = np.split(order, np.flatnonzero(is_cluster_start) + 1)
    loud_clusters = [cluster for cluster in clusters if snrs[cluster].max() >= min_snr]
    return [float(times[cluster[snrs[cluster].argmax()]]) for cluster in loud_clusters], len(times) - sum(
        map(len, loud_clusters)
    )
