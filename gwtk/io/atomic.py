"""Atomic file output: a file is either complete or absent."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from gwtk.core import GwtkError

TEMPORARY_FILE_PREFIX = ".partial-"


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path in the directory of `path`, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{TEMPORARY_FILE_PREFIX}{threading.get_native_id()}-{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        if error.strerror:  # ENOSPC has no file name, and the temporary path means nothing to the user
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "backslashreplace"))


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def prepare_output_paths(output_directory: str | PathLike[str] | None, *names: str) -> list[Path]:
    """Return the paths of `names` in `output_directory`, and raise if one of them exists.

    The directory is created here, so that an invalid one fails before any processing.
    """
    if output_directory is None:
        return []
    paths = [Path(output_directory, name) for name in names]
    if existing_paths := [path for path in paths if path.exists()]:
        raise GwtkError(f"{existing_paths[0]} exists. Choose another --out, or remove it.")
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    return paths
