"""Output of arrays as a compressed ``.npz`` archive."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gwtk.io.atomic import replace_atomically


def write_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write `arrays` at zlib's fastest compression level, which ``np.savez_compressed`` has no parameter for."""
    with (
        replace_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, values, allow_pickle=False)
