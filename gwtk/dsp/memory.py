"""A check of large allocations against the available memory, and malloc settings that reduce page faults."""

import ctypes
import platform

from gwtk.core.errors import GwtkError

_MAX_UNCHECKED_BYTES = 1 << 28
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
"""The `mallopt` parameter codes, from glibc's malloc.h."""


def raise_malloc_thresholds() -> None:
    """Make glibc reuse large freed blocks. The setting is process-wide, so call this only in gwtk's own processes.

    By default, glibc returns each large array to the kernel, which must zero the pages for the next allocation.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 1 << 28)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 1 << 25)


def check_memory(size_bytes: int, description: str) -> None:
    """Raise `GwtkError` if `size_bytes` exceeds the available memory. `description` is the subject of the message."""
    if size_bytes > _MAX_UNCHECKED_BYTES:
        import psutil

        if size_bytes > (available_bytes := psutil.virtual_memory().available):
            raise GwtkError(
                f"{description} needs {size_bytes / 1e9:,.1f} GB, but only {available_bytes / 1e9:.1f} GB of memory is "
                "available. Use a longer hop, fewer rows or a shorter input."
            )
