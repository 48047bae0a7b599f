"""Converts the files of runs that earlier releases wrote to the current format. The files are not modified."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gwtk.core import Array
from gwtk.io.strain.hdf5 import open_hdf5
from gwtk.io.strain.streams import Recording, join_recordings
from gwtk.pipeline.channel import CHANNEL_SUFFIXES, describe_channel

_RENAMED_SIGNAL_KEYS = {"top": "f_max_hz", "seen": "projections", "evidence": "improvement", "own_snr": "measured_snr"}
"""Up to 0.3.1."""


def migrate_run_record(record: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Return the content of a ``run.json`` with `channels` and `outside`, which 0.1.0 did not store."""
    if "channels" in record:
        return {"outside": 0} | record
    recordings: list[Recording] = []
    for name in record["files"]:
        with suppress(FileNotFoundError):
            stored = open_hdf5(str(directory / name), None) if name.endswith(".clean.hdf5") else []
            names = {recording.channel for recording in stored}
            recordings += [recording for recording in stored if recording.channel + CHANNEL_SUFFIXES["clean"] in names]
    channels = [
        describe_channel(stream, [recording.source for recording in stream.recordings])
        for stream in join_recordings(recordings)
    ]
    return record | {"channels": channels, "outside": 0}


def migrate_trigger_arrays(arrays: dict[str, Array]) -> dict[str, Array]:
    """Return the content of a trigger's ``.npz`` file, with an empty value for each list that 0.1.0 did not store."""
    return {"seen": np.array("[]"), "disturbances": np.array("[]"), "signals": np.zeros(0, str)} | arrays


def migrate_signal_record(stored: Any) -> Any:
    """Return a parsed `SignalRecord` with the current keys."""
    if not isinstance(stored, dict):
        return stored
    return {_RENAMED_SIGNAL_KEYS.get(key, key): migrate_signal_record(value) for key, value in stored.items()}
