"""Detection of modified files, and an LRU cache for formats that do not support partial reads."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

from cachetools import LRUCache

from gwtk.core import Array, GwtkError

_MAX_ENTRY_COST_BYTES = 50 << 20
"""Limit on the cost of one entry, so that any two fit in the cache: a read may span two consecutive files."""
_decoded_cache: LRUCache[tuple[Any, ...], Array] = LRUCache(
    2 * _MAX_ENTRY_COST_BYTES, getsizeof=lambda content: min(content.nbytes, _MAX_ENTRY_COST_BYTES)
)
_cache_lock = Lock()


def _read_size_and_timestamps(path: Path) -> tuple[int, int, int]:
    stat_result = path.stat()
    return stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns


def get_file_signature(path: Path) -> str:
    """Return a persistent cache key: the resolved path, the size and the modification time.

    Unlike `FileVersion`, it omits the ctime, so a change of permissions does not invalidate stored results.
    """
    size_bytes, mtime_ns, _ = _read_size_and_timestamps(path)
    return f"{path.resolve()} {size_bytes} {mtime_ns}"


@dataclass(frozen=True)
class FileVersion:
    """Detects a file that is modified or replaced, even by one with the same size and modification time."""

    path: Path
    size_and_timestamps: tuple[int, int, int] | None

    @classmethod
    def from_path(cls, path: Path) -> FileVersion:
        try:
            return cls(path, _read_size_and_timestamps(path))
        except FileNotFoundError:
            return cls(path, None)

    def verify_unchanged(self) -> None:
        if FileVersion.from_path(self.path) != self:
            raise GwtkError(f"{self.path} was modified or deleted after gwtk opened it. Repeat the run.")


@dataclass(frozen=True)
class CachedFileReader:
    """A `Recording.reader` that decodes a whole file, or a whole frame of it, and caches the array."""

    decoder: Callable[..., Array]
    path: Path
    decoder_arguments: tuple[str | int, ...] = ()
    """Arguments that are passed to `decoder` after `path`."""

    def __call__(self, sample_slice: slice) -> Array:
        values = self.read_all()
        return values.reshape(len(values), -1)[sample_slice, -1]

    def read_all(self) -> Array:
        key = (self, FileVersion.from_path(self.path))
        with _cache_lock:
            if key not in _decoded_cache:
                _decoded_cache[key] = self.decoder(self.path, *self.decoder_arguments)
            return _decoded_cache[key]

    def prime_cache(self, content: Array) -> None:
        """Store `content` that is already decoded, so that the first read does not decode it again."""
        with _cache_lock:
            _decoded_cache[self, FileVersion.from_path(self.path)] = content
