"""Resumable HTTP downloads, with retries and exponential backoff."""

import logging
import math
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

import requests
from filelock import FileLock
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

log = logging.getLogger("gwtk")

_RETRY_DELAYS_S = (0.5, 1, 2, 4, 8)
"""Delay before each retry. An attempt that extends the partial file resets the retry count."""
_TIMEOUT_S = 60
"""Connect and read timeout."""
_MAX_RETRY_AFTER_S = 600
"""A server that requests a longer delay is treated as unavailable."""
_RETRY_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_CHUNK_BYTES = 1 << 16
"""Size of one write, and therefore the maximum amount of data that a dropped connection loses."""


def download_file(url: str, path: Path, is_valid: Callable[[Path], bool] = Path.exists) -> None:
    """Download to `path` unless a valid file is there, resuming an earlier attempt. An invalid file is deleted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{path.name}.part")
    with FileLock(path.with_name(f".{path.name}.lock")):
        if path.exists() and is_valid(path):
            return
        path.unlink(missing_ok=True)
        log.info("Downloading %s", url)
        partial_path.touch()
        failure_count, max_size_bytes = 0, partial_path.stat().st_size
        while True:
            try:
                _resume_download(url, partial_path)
                break
            except requests.RequestException as error:
                failure_count, max_size_bytes = (
                    0 if partial_path.stat().st_size > max_size_bytes else failure_count,
                    max(max_size_bytes, partial_path.stat().st_size),
                )
                delay_s = _get_retry_delay(error.response)
                if failure_count == len(_RETRY_DELAYS_S) or delay_s > _MAX_RETRY_AFTER_S:
                    raise
                time.sleep(max(_RETRY_DELAYS_S[failure_count], delay_s))
                failure_count += 1
        if not is_valid(partial_path):
            partial_path.unlink()
            raise ValueError(f"the response from {url} is not a strain file")
        partial_path.replace(path)


def _get_retry_delay(response: requests.Response | None) -> float:
    """Return the delay in seconds that the server requests before a retry, or infinity for a permanent error."""
    if response is None:
        return 0
    if response.status_code < HTTPStatus.INTERNAL_SERVER_ERROR and response.status_code not in _RETRY_STATUSES:
        return math.inf
    try:
        return Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0


def _resume_download(url: str, partial_path: Path) -> None:
    headers = {"Accept-Encoding": "identity"}
    if offset_bytes := partial_path.stat().st_size:
        headers["Range"] = f"bytes={offset_bytes}-"
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_S) as response:
        if offset_bytes and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            partial_path.write_bytes(b"")  # it is either complete or from a different file
            return _resume_download(url, partial_path)
        response.raise_for_status()
        with partial_path.open("ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
            file.writelines(response.iter_content(_CHUNK_BYTES))
