import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlparse

import pandas as pd
import pytest
from gwpy.timeseries import TimeSeries

import gwtk
from gwtk.io.strain import gwosc

START_GPS = 1_400_000_000
EVENT_FILE_NAME = f"L-L1_GWOSC_4KHZ_R1-{START_GPS}-32.hdf5"
RUN_FILE_BY_START = {start: f"L-L1_GWOSC_O10-{start}-16.hdf5" for start in (START_GPS + 200, START_GPS + 216)}


@pytest.fixture
def gwosc_requests(tmp_path, monkeypatch):
    """Serve the subset of GWOSC's API v2 that the client uses, on loopback. Yield the list of requested paths."""
    strain = gwtk.simulate(classes=["Blip"], count=2, spacing=8, snr=(30, 30)).strain
    strain.name = "L1:Strain"
    strain.write(tmp_path / "event.hdf5")
    for index, (start, name) in enumerate(RUN_FILE_BY_START.items()):
        samples = strain.value[16 * 4096 * index :][: 16 * 4096]
        TimeSeries(samples, t0=start, sample_rate=4096, name=strain.name).write(tmp_path / name)
    requested_paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            url = urlparse(self.path)
            short_url, long_url = (
                f"{host}/files/{EVENT_FILE_NAME}",
                f"{host}/files/L-L1_GWOSC_4KHZ_R1-{START_GPS - 2032}-4096.hdf5",
            )
            matches_query = {"detector": "L1", "sample-rate": "4"}.items() <= dict(parse_qsl(url.query)).items()
            listings = {
                "/api/v2/event-versions/GW1/strain-files": [
                    {"download_url": file_url} for file_url in (long_url, short_url)
                ]
                * matches_query,
                "/api/v2/runs": [{"name": "O9", "gps_start": START_GPS - 99, "gps_end": START_GPS + 99}],
                "/api/v2/runs/O9/strain-files": [{"hdf5_url": short_url}] * matches_query,
            }
            # GW3 has no event files, as in a new catalogue, and lies near the end of its run's first file.
            start, end = (float(dict(parse_qsl(url.query)).get(key, 0)) for key in ("start", "stop"))
            run_files = [
                {"hdf5_url": f"{host}/files/{RUN_FILE_BY_START[file_start]}"}
                for file_start in RUN_FILE_BY_START
                if start < file_start + 16 and file_start <= end
            ]
            listings["/api/v2/event-versions/GW3/strain-files"] = []
            listings["/api/v2/runs"].append({"name": "O10", "gps_start": START_GPS + 200, "gps_end": START_GPS + 999})
            listings["/api/v2/runs/O10/strain-files"] = run_files
            responses = {path: {"results": rows, "num_pages": 1, "next": None} for path, rows in listings.items()}
            responses["/api/v2/event-versions/GW1"] = {"gps": START_GPS + 15.6, "detectors": ["L1"], "run": "O9"}
            responses["/api/v2/event-versions/GW3"] = {"gps": START_GPS + 215, "detectors": ["L1"], "run": "O10"}
            bodies = {path: json.dumps(response).encode() for path, response in responses.items()}
            bodies[f"/files/{EVENT_FILE_NAME}"] = (tmp_path / "event.hdf5").read_bytes()
            bodies |= {f"/files/{name}": (tmp_path / name).read_bytes() for name in RUN_FILE_BY_START.values()}
            self.send_response(200 if url.path in bodies else 404)
            self.end_headers()
            self.wfile.write(bodies.get(url.path, b""))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        host = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("GWOSC_SERVER_URL", host)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield requested_paths
        server.shutdown()


def test_run_downloads_event_once_and_scans_it(cli, gwosc_requests):
    assert cli("run", "--event", "GW1", "--detector", "l1", "--no-plots", "--out", "a")[0] == 0
    assert list(pd.read_csv("a/results.csv").gps) == pytest.approx([START_GPS + 12, START_GPS + 20], abs=0.01)
    assert [path for path in gwosc_requests if "/files/" in path] == [f"/files/{EVENT_FILE_NAME}"]
    gwosc_requests.clear()
    assert cli("run", "--event", "GW1", "--detector", "L1", "--gps", START_GPS + 12, "--no-plots")[0] == 0
    assert gwosc_requests == []


def test_run_downloads_span_and_scans_only_within_it(gwosc_requests):
    rows = gwtk.run(span=(START_GPS + 15, START_GPS + 30), detector="L1").rows
    assert [row["gps"] for row in rows] == pytest.approx([START_GPS + 20], abs=0.01)


def test_run_error_names_unavailable_event_or_detector(cli_error, gwosc_requests):
    assert "GW2 could not be fetched" in cli_error("run", "--event", "GW2")
    assert "no V1 strain for GW1" in cli_error("run", "--event", "GW1", "--detector", "V1")


def test_run_requires_detector_for_span(cli_error, gwosc_requests):
    assert "requires --detector" in cli_error("run", "--span", START_GPS, START_GPS + 9)


def test_classify_downloads_strain_for_table_and_skips_unreleased_times(gwosc_requests, tmp_path):
    (tmp_path / "spy.csv").write_text(
        f"event_time,ifo\n{START_GPS + 12},L1\n{START_GPS + 20},L1\n{START_GPS + 9000},L1\n"
    )
    assert list(gwtk.classify(triggers=tmp_path / "spy.csv").table.label) == ["Blip", "Blip"]
    assert sum("/files/" in path for path in gwosc_requests) == 1


@pytest.mark.parametrize("selection", [{"event": "GW3"}, {"span": (START_GPS + 190, START_GPS + 230)}])
def test_run_downloads_interval_across_file_and_observing_run_boundaries(gwosc_requests, selection):
    rows = gwtk.run(detector="L1", preset="fast", **selection).rows
    assert [row["gps"] for row in rows] == pytest.approx([START_GPS + 212, START_GPS + 220], abs=0.01)


def test_train_subsamples_before_download_and_logs_size(monkeypatch, tmp_path, caplog):
    def fetch_unreleased_strain(_event, interval, *_):
        requested_intervals.append(interval)
        raise gwosc.StrainNotReleasedError("not released")

    requested_intervals, rows = [], [f"{START_GPS + 5000 * index},L1,{'AB'[index % 2]}\n" for index in range(100)]
    monkeypatch.setattr(gwosc, "fetch_strain", fetch_unreleased_strain)
    (tmp_path / "spy.csv").write_text("".join(["event_time,ifo,label\n", *rows]))
    with pytest.raises(gwtk.GwtkError, match="not released"), caplog.at_level("INFO", "gwtk"):
        gwtk.train(triggers=tmp_path / "spy.csv", samples=10, out=tmp_path / "model")
    assert len(requested_intervals) == 10
    assert "10 files from GWOSC, about 1.3 GB" in caplog.text


def test_fetch_strain_does_not_cache_response_without_detectors(gwosc_requests, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(gwtk.GwtkError, match="lists no detectors"):
        patch.setattr("gwosc.datasets.event_detectors", lambda *_, **__: set())
        gwosc.fetch_strain("GW1", None, [], 4096)
    assert len(gwosc.fetch_strain("GW1", None, [], 4096)[0]) == 1
