"""Stores each finished trigger, so that an interrupted run can resume and a finished one can be loaded."""

import json
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache

from gwtk.core import Array, Box, GwtkError
from gwtk.io.archives import write_npz
from gwtk.io.atomic import replace_atomically, write_json
from gwtk.io.strain.streams import SampleBlock
from gwtk.method.conditioning.nonstationarity.disturbance import Disturbance
from gwtk.method.localization.deblending import Neighbour
from gwtk.method.signal_search.signal_record import SignalRecord
from gwtk.pipeline.migrations import migrate_signal_record, migrate_trigger_arrays
from gwtk.pipeline.rows import Row

_GLITCH_CACHE_BYTES = 64 << 20
"""The most recent glitch estimates stay in memory, because every trigger near one reads it."""


@dataclass(frozen=True)
class TriggerRecord:
    """The part of a trigger's output that stays in memory."""

    row: Row
    """Its ``id`` names the trigger's files."""
    signals: Sequence[SignalRecord] = ()
    glitch_range: tuple[int, int] | None = None
    """The indices in the stream of the subtracted samples. None if nothing was subtracted."""
    subtracted_ids: Sequence[str] = ()
    """The other triggers whose glitches had been subtracted when the residual was tested."""
    disturbances: Sequence[Disturbance] = ()
    neighbour: Neighbour | None = None


@dataclass(frozen=True)
class TriggerOutput:
    record: TriggerRecord
    glitch_strain: SampleBlock | None = None
    arrays: dict[str, Array] = field(default_factory=dict)
    single_detector: TriggerOutput | None = None
    """The output from this detector's data alone, without arrays, if the worker computed it too. It is not saved."""


class CheckpointStore:
    """Without a directory, all outputs stay in memory. With one, only the records do."""

    def __init__(self, directory: Path | None, on_change: Callable[[], None] | None = None) -> None:
        """`on_change` is called before a trigger is saved."""
        self.directory, self._on_change = directory, on_change
        self.records: dict[str, TriggerRecord] = {}
        self._in_memory: dict[str, TriggerOutput] = {}
        self._json_in_memory: dict[str, Any] = {}
        self._glitch_cache: MutableMapping[str, SampleBlock] = (
            LRUCache(_GLITCH_CACHE_BYTES, lambda block: block.values.nbytes) if directory else {}
        )

    def create_child(self, name: str) -> CheckpointStore:
        """Return an empty store in a subdirectory, with the same callback."""
        return CheckpointStore(self.directory and self.directory / name, self._on_change)

    def save_trigger(self, output: TriggerOutput) -> None:
        record, trigger_id = output.record, output.record.row["id"]
        if self._on_change:
            self._on_change()
        self._index_trigger(output)
        if self.directory is None or record.row["status"] == "failed":  # a resumed run retries a failed trigger
            self._in_memory[trigger_id] = replace(output, single_detector=None)
            return
        (self.directory / f"{trigger_id}.png").unlink(missing_ok=True)  # it shows an outdated result
        content: dict[str, Any] = {
            "row": json.dumps(record.row),
            "seen": json.dumps(record.subtracted_ids),
            "disturbances": json.dumps(record.disturbances),
            "signals": [signal.model_dump_json() for signal in record.signals],
        }
        if output.glitch_strain:
            content |= {"strain_glitch": output.glitch_strain.values, "strain_span": record.glitch_range}
        if record.neighbour:
            content["neighbour"] = [record.neighbour.time_s, *astuple(record.neighbour.box)]
        write_npz(self.directory / f"{trigger_id}.npz", content | output.arrays)

    def resume_trigger(self, trigger_id: str) -> None:
        """Add a trigger to `records`, if an earlier attempt has finished it."""
        if self.directory and (self.directory / f"{trigger_id}.npz").exists():
            self._index_trigger(self.load_trigger(trigger_id))

    def load_trigger(self, trigger_id: str) -> TriggerOutput:
        if self.directory is None or trigger_id in self._in_memory:
            return self._in_memory[trigger_id]
        if not (path := self.directory / f"{trigger_id}.npz").exists():
            raise GwtkError(f"{path} is missing, so the arrays of that trigger cannot be read.")
        with np.load(path) as archive:
            arrays = migrate_trigger_arrays(dict(archive))
        row, subtracted_ids, disturbances = (
            json.loads(str(arrays.pop(key))) for key in ("row", "seen", "disturbances")
        )
        signals = [
            SignalRecord.model_validate(migrate_signal_record(json.loads(text))) for text in arrays.pop("signals")
        ]
        glitch_strain = glitch_range = neighbour = None
        if "strain_span" in arrays:
            glitch_strain = SampleBlock(int(arrays.pop("strain_span")[0]), arrays.pop("strain_glitch"))
            glitch_range = glitch_strain.offset, glitch_strain.end
        if "neighbour" in arrays:
            time_s, *box = arrays.pop("neighbour").tolist()
            neighbour = Neighbour(time_s, Box(*box))
        disturbances = [Disturbance(*fields) for fields in disturbances]
        record = TriggerRecord(row, signals, glitch_range, subtracted_ids, disturbances, neighbour)
        return TriggerOutput(record, glitch_strain, arrays)

    def has_glitch(self, trigger_id: str) -> bool:
        """Return whether a trigger is finished and has subtracted something."""
        return trigger_id in self.records and self.records[trigger_id].glitch_range is not None

    def load_glitch(self, trigger_id: str) -> SampleBlock:
        """Return the strain that a trigger subtracted, without reading its other arrays."""
        if self.directory and trigger_id not in self._glitch_cache:
            with np.load(self.directory / f"{trigger_id}.npz") as archive:
                self._glitch_cache[trigger_id] = SampleBlock(int(archive["strain_span"][0]), archive["strain_glitch"])
        return self._glitch_cache[trigger_id]

    def needs_figure(self, trigger_id: str) -> bool:
        is_analysed = "label" in self.records[trigger_id].row
        return bool(self.directory and is_analysed and not (self.directory / f"{trigger_id}.png").exists())

    def save_figure(self, trigger_id: str, png: bytes) -> None:
        assert self.directory, "the caller must check needs_figure"
        with replace_atomically(self.directory / f"{trigger_id}.png") as temporary_path:
            temporary_path.write_bytes(png)

    def save_json(self, name: str, content: Any) -> None:
        """Save the result of any other task, such as a scan."""
        if self.directory:
            write_json(self.directory / f"{name}.json", content)
        else:
            self._json_in_memory[name] = content

    def load_json(self, name: str) -> Any:
        """Return what `save_json` saved under `name`, or None."""
        if self.directory is None or not (path := self.directory / f"{name}.json").exists():
            return self._json_in_memory.get(name)
        return json.loads(path.read_bytes())

    def _index_trigger(self, output: TriggerOutput) -> None:
        self.records[output.record.row["id"]] = output.record
        if output.glitch_strain:
            self._glitch_cache[output.record.row["id"]] = output.glitch_strain
