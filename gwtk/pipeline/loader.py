"""``gwtk.load``: reads the output directory of a finished run as the result that ``gwtk.run`` returned."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from gwtk.config.layers import RECORD_FORMAT_VERSION, StrPath
from gwtk.core import Array, GwtkError
from gwtk.core.errors import format_error
from gwtk.io.file_cache import FileVersion
from gwtk.io.strain.hdf5 import open_hdf5
from gwtk.io.strain.streams import StrainStream
from gwtk.io.tables.export import to_records, unescape_formula
from gwtk.pipeline.channel import CHANNEL_SUFFIXES, Channel, SeriesKind
from gwtk.pipeline.checkpoints import CheckpointStore
from gwtk.pipeline.migrations import migrate_run_record
from gwtk.pipeline.outputs.directory import RUN_RECORD_FILENAME, TRIGGER_DIRECTORY_NAME
from gwtk.pipeline.result import Result
from gwtk.pipeline.rows import TEXT_COLUMNS, Row


def load(folder: StrPath) -> Result:
    """Open the output directory of a finished run of any release. The inputs and the model are not needed.

    >>> _ = gwtk.run("L1.hdf5", gps=1187008881.389, preset="fast", out="out")
    >>> gwtk.load("out").triggers[0].draws(100).shape[0]
    100
    """
    directory, absolute = Path(folder), Path(folder).resolve()
    try:
        record = json.loads((directory / RUN_RECORD_FILENAME).read_bytes())
        if record["format"] > RECORD_FORMAT_VERSION:
            raise GwtkError(f"{directory} was written by gwtk {record['gwtk']}, which is newer than this version.")
        if "results.csv" not in record["files"]:
            raise GwtkError(f"{directory} contains an ablation study, and not a run. Read its ablation.csv.")
        if not (directory / "results.csv").exists():
            raise GwtkError(f"The run in {directory} has not finished. Repeat its command to resume it.")
        record = migrate_run_record(record, absolute)
        rows, signals, disturbances = (
            _read_rows(directory / name) if name in record["files"] else []
            for name in ("results.csv", "signals.csv", "disturbances.csv")
        )
        channels = []
        for entry in record["channels"]:
            versions = [FileVersion.from_path(absolute / name) for name in entry["stored_in"]]
            channels.append(Channel.from_description(entry, partial(_read_series, versions, entry["name"])))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise GwtkError(f"{directory} cannot be read as the output of a run ({format_error(error):.200}).") from error
    store = CheckpointStore(absolute / TRIGGER_DIRECTORY_NAME)
    return Result(rows, signals, disturbances, directory, record["outside"], channels, store)


def _read_rows(path: Path) -> list[Row]:
    """Return a table's rows as the run had them. A skipped or failed trigger's row has no keys for its empty cells."""
    import pandas as pd

    dtypes = defaultdict(lambda: "float64", dict.fromkeys(TEXT_COLUMNS, "str") | {"passes": "Int64"})
    table = pd.read_csv(path, dtype=dtypes, keep_default_na=False, na_values="")
    defaults = {name: "" if name in TEXT_COLUMNS else None for name in table if name in (*TEXT_COLUMNS, "power_left")}
    return [
        ({} if row.get("status") in ("skipped", "failed") else defaults)
        | {
            key: unescape_formula(cell) if key in TEXT_COLUMNS else cell
            for key, cell in row.items()
            if cell is not None
        }
        for row in to_records(table)
    ]


def _read_series(versions: Sequence[FileVersion], channel: str, kind: SeriesKind, sample_slice: slice) -> Array:
    """Read from a channel's output files. Raises if a later run has replaced them."""
    try:
        recordings = [
            replace(
                {item.channel: item for item in open_hdf5(str(version.path), None)}[channel + CHANNEL_SUFFIXES[kind]],
                file_version=version,
            )
            for version in versions
        ]
    except (OSError, KeyError) as error:
        if kind == "search" and isinstance(error, KeyError):
            raise GwtkError(
                f"The run has no {channel}_search, because it is older than gwtk 0.4.0. Repeat it."
            ) from error
        raise GwtkError(f"The run's file of {channel} is missing or corrupt ({format_error(error):.200}).") from error
    return StrainStream(tuple(recordings)).read_raw(sample_slice)
