"""Traversal of input directories, and naming of output files."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

T010150_PATTERN = re.compile(r"(?P<tag>[A-Z]+-[^-]+)(?P<suffix>-\d+(\.\d+)?-\d+(\..*)?)")
"""File name or stem in the LIGO-T010150 convention: site, tag, GPS start and duration, separated by hyphens."""

_OUTPUTS_BY_MARKER_FILE = {
    "run.json": ("triggers", "models"),
    "classify.json": ("explanations", "results.csv"),
    "model.json": ("split.csv",),
    ".unfinished": (),
}
"""The files that identify a gwtk output directory, each with the names of the other outputs that it implies."""


def walk_directory(
    directory: Path, include_file: Callable[[Path], bool], ancestors: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    """Yield the subdirectories, and the files that satisfy `include_file`, recursively.

    Hidden entries, gwtk's outputs and directories that contain only such outputs are skipped. `ancestors` contains the
    resolved directories being traversed, which prevents symlink cycles.
    """
    ancestors, output_names = ancestors | {directory.resolve()}, _find_output_names(directory) or set()
    for path in sorted(directory.iterdir()):
        if path.name.startswith((".", "__MACOSX")) or path.name in output_names:
            continue
        if not path.is_dir():
            if include_file(path):
                yield path
        elif path.resolve() not in ancestors:
            descendants = list(walk_directory(path, include_file, ancestors))
            if descendants or _find_output_names(path) is None:
                yield from (path, *descendants)


def deduplicate_stems(stems: Sequence[str]) -> list[str]:
    """Return `stems` with an index added, in input order, to those that are equal when case is ignored."""
    counts = Counter(stem.lower() for stem in stems)
    used_stems, unique_stems = set(counts), []
    for stem in stems:
        if counts[stem.lower()] > 1:
            stem = next(
                name
                for index in range(1, len(used_stems) + 2)
                if (name := _add_stem_index(stem, index)).lower() not in used_stems
            )
            used_stems.add(stem.lower())
        unique_stems.append(stem)
    return unique_stems


def sanitize_file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "-", text)[:60]


def _add_stem_index(stem: str, index: int) -> str:
    match = T010150_PATTERN.fullmatch(stem)
    return f"{match['tag']}_{index}{match['suffix']}" if match else f"{stem}-{index}"


def _find_output_names(directory: Path) -> set[str] | None:
    """Return the names of gwtk's outputs in `directory`, or None if it is not an output directory."""
    if not (
        marker_files := [marker_file for marker_file in _OUTPUTS_BY_MARKER_FILE if (directory / marker_file).exists()]
    ):
        return None
    try:
        recorded_names = {str(name) for name in json.loads((directory / "run.json").read_bytes())["files"]}
    except OSError, ValueError, KeyError, TypeError:
        recorded_names = set()
    return recorded_names | {name for marker_file in marker_files for name in _OUTPUTS_BY_MARKER_FILE[marker_file]}
