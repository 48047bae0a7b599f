"""Cached downloads of strain from the Gravitational Wave Open Science Center (GWOSC)."""

import hashlib
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gwtk.core.errors import GwtkError, format_error
from gwtk.io.atomic import write_json
from gwtk.io.strain.hdf5 import open_hdf5
from gwtk.io.strain.streams import READ_ERRORS

EVENT_HALF_WINDOW_S = 16.0
MAX_DOWNLOAD_DURATION_S = 7 * 86400
"""Maximum duration of one request. A longer interval is probably an input error."""

FILE_DURATION_S, FILE_BYTES_PER_SAMPLE = 4096, 7.7
"""Duration and compressed size of an observing run's files."""

GpsInterval = tuple[float, float]


class StrainNotReleasedError(GwtkError):
    """GWOSC responded, but has no strain for the request."""


def fetch_strain(
    event: str | None, interval: GpsInterval | None, detectors: Sequence[str], sample_rate: int
) -> tuple[list[str], GpsInterval]:
    """Download the strain of `event` or `interval`, and return the local paths and the GPS interval.

    A repeated request is served from the cache, without network access.
    """
    if sample_rate not in (4096, 16384):
        raise GwtkError(f"GWOSC has strain at 4096 and 16384 Hz, not at {sample_rate}.")
    if event is None and not detectors:
        raise GwtkError("A span from GWOSC requires --detector, such as L1.")
    if interval and interval[1] - interval[0] > MAX_DOWNLOAD_DURATION_S:
        raise GwtkError(
            f"The span is {interval[1] - interval[0]:.0f} s long, "
            f"and the limit for downloads is {MAX_DOWNLOAD_DURATION_S} s."
        )
    host = os.environ.get("GWOSC_SERVER_URL", "https://gwosc.org")
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gwtk", "gwosc")
    request = [host, event, interval, sorted(detector.upper() for detector in detectors), sample_rate]
    url_cache_path = cache_directory / f"{hashlib.sha256(json.dumps(request).encode()).hexdigest()[:16]}.json"
    try:
        urls, resolved_interval = json.loads(url_cache_path.read_bytes()) if url_cache_path.exists() else ([], [])
        if not urls:
            urls, resolved_interval = _find_urls(*request)  # type: ignore[arg-type]
        files = [_download_to_cache(url, cache_directory) for url in urls]
    except GwtkError:
        raise
    except Exception as error:  # the gwosc client also propagates the errors of its HTTP and retry libraries
        url_cache_path.unlink(missing_ok=True)  # the cached URLs may have caused the error
        raise GwtkError(
            f"{event or 'The span'} could not be fetched from {host} ({format_error(error):.200})."
        ) from error
    write_json(url_cache_path, [urls, resolved_interval])
    return files, (resolved_interval[0], resolved_interval[1])


def _find_urls(
    host: str, event: str | None, interval: GpsInterval | None, detectors: list[str], sample_rate: int
) -> tuple[list[str], Any]:
    from gwosc import datasets, locate, utils

    if interval is None:
        gps = datasets.event_gps(event, host=host)
        interval = (gps - EVENT_HALF_WINDOW_S, gps + EVENT_HALF_WINDOW_S)
    urls: list[str] = []
    for detector in detectors or sorted(datasets.event_detectors(event, host=host)):
        event_urls = (
            locate.get_event_urls(event, detector=detector, sample_rate=sample_rate, host=host) if event else []
        )
        # An event may have files of several durations. Select the shortest that covers the interval to within 2 s.
        covering_urls = [url for url in event_urls if utils.full_coverage([url], (interval[0] + 2, interval[1] - 2))]
        detector_urls = sorted(covering_urls, key=lambda url: -utils.url_segment(url)[0])[:1]
        if not detector_urls and (run := _find_observing_run(interval, host)):
            detector_urls = locate.get_run_urls(
                run, detector, math.floor(interval[0]), int(interval[1]) + 1, sample_rate=sample_rate, host=host
            )
        if not (detector_urls := detector_urls or event_urls):
            raise StrainNotReleasedError(
                f"GWOSC has no {detector} strain for {event or f'GPS {interval[0]} to {interval[1]}'}."
            )
        urls += detector_urls
    if not urls:
        raise StrainNotReleasedError(
            f"GWOSC lists no detectors for {event}. Try again later, or name one with --detector."
        )
    return urls, interval


def _find_observing_run(interval: GpsInterval, host: str) -> str | None:
    """Return the observing run that contains the start of `interval`, or else the first that starts within it."""
    from gwosc.api.v2 import fetch_runs

    runs = [run for run in fetch_runs(host=host) if run["gps_start"] <= interval[1] and interval[0] < run["gps_end"]]
    return min(runs, key=lambda run: max(run["gps_start"], interval[0]))["name"] if runs else None


def _download_to_cache(url: str, cache_directory: Path) -> str:
    from gwtk.io.strain.downloads import download_file

    # Releases reuse a file name for different versions of the data.
    download_file(
        url,
        path := cache_directory / hashlib.sha256(url.encode()).hexdigest()[:8] / Path(url).name,
        _is_valid_strain_file,
    )
    return str(path)


def _is_valid_strain_file(path: Path) -> bool:
    try:
        return bool(open_hdf5(str(path), None))
    except (*READ_ERRORS, GwtkError):
        return False
