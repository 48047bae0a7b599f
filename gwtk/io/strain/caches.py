"""Lists of frame files: LAL's caches and Virgo's FFL files."""

import logging
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlparse

from gwtk.core import GwtkError
from gwtk.io.atomic import write_text
from gwtk.io.directories import T010150_PATTERN, sanitize_file_name
from gwtk.io.tables.text import read_lines

log = logging.getLogger("gwtk")

CACHE_SUFFIXES = (".lcf", ".cache", ".ffl")
_NUMBER_PATTERN = r"(?:[\d.]+|-)"
_ENTRY_PATTERNS = (rf"\S+\s+\S+\s+{_NUMBER_PATTERN}\s+{_NUMBER_PATTERN}\s+(.*\D.*)", rf"(.+?)(?:\s+{_NUMBER_PATTERN})*")
"""A LAL cache line, whose fields may be dashes, and an FFL line, whose numbers are optional. Both capture the path."""


def read_cache(path: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files that a cache lists, expanding nested caches.

    A path is relative to the working directory, or else to the cache's directory. `ancestors` contains the caches being
    expanded, which prevents cycles.
    """
    for line_number, line in enumerate(read_lines(str(path)), 1):
        if not (text := re.sub(r"(^|\s)#.*", "", line).strip()):
            continue
        entry = next(match[1] for pattern in _ENTRY_PATTERNS if (match := re.fullmatch(pattern, text)))
        url = urlparse(entry) if "://" in entry else None
        if url and url.scheme != "file":
            raise GwtkError(
                f"{path}, line {line_number}: {entry:.200} is a remote {url.scheme}:// address, and gwtk reads only "
                "local files. Download it, or create the cache with gw_data_find --url-type file."
            )
        file = Path(url.path if url and Path(url.path).exists() else unquote(url.path) if url else entry)
        if (path.parent / "run.json").exists() and (path.parent / file.name).exists():
            file = path.parent / file.name  # a run's directory may have been moved or copied
        file = file if file.exists() else path.parent / file
        if file.suffix.lower() not in CACHE_SUFFIXES:
            yield file
        elif file.resolve() not in ancestors:
            yield from read_cache(file, ancestors | {file.resolve()})


class CacheEntry(NamedTuple):
    file_name: str
    site: str
    tag: str
    """`site` and `tag` apply if the file's name does not state them."""
    start_gps: float
    end_gps: float


def write_cache(path: Path, entries: Iterable[CacheEntry]) -> None:
    """Write a LAL cache of files in the directory of `path`. Its readers do not decode percent escapes."""
    lines, invalid_paths = [], []
    for name, site, tag, start_gps, end_gps in entries:
        if match := T010150_PATTERN.fullmatch(name):
            site, tag = match["tag"].split("-")
        start, end, file = math.floor(start_gps), math.ceil(end_gps), str(path.parent.resolve() / name)
        if (escaped := re.sub(r"[\s#?]", lambda match: quote(match[0]), file)) != file:
            invalid_paths.append(file)
        lines.append(
            f"{site} {sanitize_file_name(tag).replace('-', '_')} {start} {end - start} file://localhost{escaped}\n"
        )
    if invalid_paths:
        log.warning(
            "Only gwtk can read %s: a LAL cache cannot contain the spaces, # or ? of %s. Use the .gwf files directly.",
            path,
            invalid_paths[0],
        )
    write_text(path, "".join(sorted(lines)))
