"""Writes labelled triggers in the formats that gwpy, hveto and other detector-characterization tools read."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gwtk.io.atomic import replace_atomically


class BurstTrigger(NamedTuple):
    """The field names are the columns of Omicron's HDF5 table, plus `label` and `confidence`."""

    time: float
    frequency: float
    snr: float
    q: float
    tstart: float
    tend: float
    fstart: float
    fend: float
    label: str
    confidence: float
    amplitude: float = math.nan
    phase: float = math.nan


def write_omicron_hdf5(path: Path, triggers: Sequence[BurstTrigger], segments: Sequence[tuple[float, float]]) -> None:
    """`segments` are the GPS intervals that were analysed."""
    import h5py

    label_size = max((len(trigger.label.encode()) for trigger in triggers), default=0) or 1
    dtype = [
        (name, h5py.string_dtype("utf-8", label_size) if name == "label" else float) for name in BurstTrigger._fields
    ]
    rows = [tuple(value.encode() if isinstance(value, str) else value for value in trigger) for trigger in triggers]
    with replace_atomically(path) as temporary_path, h5py.File(temporary_path, "w") as file:
        file["triggers"] = np.array(rows, dtype)
        file["segments"] = np.array(list(segments), [("start", float), ("end", float)])


def write_sngl_burst(path: Path, triggers: Sequence[BurstTrigger], detector: str, channel: str) -> None:
    """Write a gzipped LIGO_LW table. It has no column for a label, so that is its first named parameter."""
    from igwn_ligolw import ligolw, lsctables, utils

    columns = "event_id ifo channel search peak_time peak_time_ns start_time start_time_ns duration snr peak_frequency"
    columns += " central_freq bandwidth flow fhigh confidence param_one_name param_one_value"
    table = lsctables.SnglBurstTable.new(columns.split())
    for index, trigger in enumerate(triggers):
        row = lsctables.SnglBurst(event_id=index, ifo=detector, channel=channel, search="gwtk", snr=trigger.snr)
        row.peak, row.start = lsctables.LIGOTimeGPS(trigger.time), lsctables.LIGOTimeGPS(trigger.tstart)
        row.duration, row.peak_frequency = trigger.tend - trigger.tstart, trigger.frequency
        row.flow, row.fhigh = trigger.fstart, trigger.fend
        row.central_freq, row.bandwidth = (trigger.fstart + trigger.fend) / 2, trigger.fend - trigger.fstart
        row.param_one_name, row.param_one_value, row.confidence = trigger.label, trigger.confidence, trigger.confidence
        table.append(row)
    document = ligolw.Document()
    document.appendChild(ligolw.LIGO_LW()).appendChild(table)
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        utils.write_fileobj(document, file, compress="gz")
