"""Locks and prepares an output directory. A run resumes in its own directory, and never mixes with another run."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from gwtk.core import GwtkError
from gwtk.io.atomic import TEMPORARY_FILE_PREFIX, write_json
from gwtk.io.strain.streams import Recording

RUN_RECORD_FILENAME, TRIGGER_DIRECTORY_NAME = "run.json", "triggers"
_LOCK_FILENAME = ".lock"
_INDEX_GLOB = "[0-9]" * 5
_RESULT_GLOBS = (f"{_INDEX_GLOB}*_*.npz", f"trial_{_INDEX_GLOB}*.json")
_AUXILIARY_GLOBS = (
    f"{_INDEX_GLOB}*_*.png",
    f"{_INDEX_GLOB}*_*.psd.txt",
    "scan_*.json",
    f"search_*/{_INDEX_GLOB}*_*.npz",
)


def compute_fingerprint(record: dict[str, Any], recordings: Sequence[Recording], triggers: Any) -> str:
    """Return a hash that is equal for two runs only if they would write the same files."""
    digest = hashlib.sha256(json.dumps([record, repr(triggers)], sort_keys=True).encode())
    for item in recordings:
        fields = item.source, item.channel, item.start_gps, item.sample_interval_s, item.missing_intervals
        digest.update(repr(fields).encode())
    return digest.hexdigest()[:16]


def compute_checksums(recordings: Iterable[Recording], table_paths: Iterable[str]) -> list[dict[str, str]]:
    """Return each input's path and SHA-256. For a series in memory, the hash is of its samples."""
    checksums = {}
    for source, recording in [*((item.source, item) for item in recordings), *((path, None) for path in table_paths)]:
        if recording and recording.in_memory:
            digest = hashlib.sha256()
            for chunk in recording.iter_chunks():
                digest.update(chunk.values.tobytes())
            checksums[source] = digest.hexdigest()
        elif source not in checksums:
            with Path(source).open("rb") as file:
                checksums[source] = hashlib.file_digest(file, "sha256").hexdigest()
    return [{"path": path, "sha256": checksum} for path, checksum in checksums.items()]


@contextmanager
def lock_output_directory(
    directory: Path, record: dict[str, Any], input_paths: Sequence[str], *, overwrite: bool
) -> Iterator[None]:
    """Lock `directory` for the run that `record` describes.

    Another run's results are deleted only with `overwrite`, and `input_paths` are never deleted.
    """
    if directory.exists() and not directory.is_dir():
        raise GwtkError(f"--out {directory} is a file. Give a directory.")
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(directory / _LOCK_FILENAME).acquire(timeout=0)
    except Timeout as error:
        raise GwtkError(f"Another run is working in {directory}. Wait for it, or choose another --out.") from error
    with lock:
        _replace_previous_run(directory, record, input_paths, overwrite)
        for path in [
            *directory.glob(f"{TEMPORARY_FILE_PREFIX}*"),
            *directory.glob(f"{TRIGGER_DIRECTORY_NAME}/**/{TEMPORARY_FILE_PREFIX}*"),
        ]:
            path.unlink()
        yield


def _replace_previous_run(directory: Path, record: dict[str, Any], input_paths: Sequence[str], overwrite: bool) -> None:
    """Delete the files of any different run, and write `record`. A run with the same fingerprint is kept."""
    record_path, trigger_directory = directory / RUN_RECORD_FILENAME, directory / TRIGGER_DIRECTORY_NAME
    try:
        previous = json.loads(record_path.read_bytes())
        fingerprint, names = previous["fingerprint"], {Path(name).name for name in previous["files"]}
    except OSError, ValueError, KeyError, TypeError:
        fingerprint, names = None, set()
    if fingerprint == record["fingerprint"] and not overwrite:
        return
    results = [path for name in sorted({*names, *record["files"]}) if (path := directory / name).is_file()]
    results += [path for pattern in _RESULT_GLOBS for path in trigger_directory.glob(pattern)]
    existing = [*results, *(path for pattern in _AUXILIARY_GLOBS for path in trigger_directory.glob(pattern))]
    if record_path.is_file():
        existing.append(record_path)  # it is deleted last, so that a crash cannot mix two runs
    if conflicts := {path.resolve() for path in existing} & {Path(path).resolve() for path in input_paths}:
        raise GwtkError(f"The input {min(conflicts)} would be overwritten. Choose another --out.")
    is_failed_start = fingerprint is not None and not results
    if existing and not overwrite and not is_failed_start:
        raise GwtkError(
            f"{directory} contains a different run ({existing[-1].name}). Choose another --out, or pass --overwrite."
        )
    for path in existing:
        path.unlink()
    write_json(record_path, record)
