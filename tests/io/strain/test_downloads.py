import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

from gwtk.io.strain import downloads

BODY = bytes(range(256)) * 2048


@pytest.fixture
def server(monkeypatch):
    """Serve BODY on loopback, and yield the URL, a queue of scripted failures and the requested byte offsets."""
    failures, requested_offsets = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            failure = failures.pop(0) if failures else None
            requested_offsets.append(int(self.headers.get("Range", "bytes=0-")[6:-1]))
            if isinstance(failure, int):
                self.send_response(failure)
                self.send_header("Retry-After", "7" if failure == 429 else "0")
                self.end_headers()
                return
            offset = 0 if failure == "ignore_range" else requested_offsets[-1]
            self.send_response(206 if offset else 200)
            self.send_header("Content-Length", str(len(BODY) - offset))
            self.end_headers()
            self.wfile.write(BODY[offset : offset + (1 << 17) if failure == "truncate" else None])

        def log_message(self, *_):
            pass

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(downloads, "_RETRY_DELAYS_S", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Handler) as http_server:
        threading.Thread(target=http_server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http_server.server_port}/file", failures, requested_offsets
        http_server.shutdown()


@pytest.mark.parametrize("final_failure", [None, "ignore_range"])
def test_download_resumes_after_dropped_connection(server, tmp_path, final_failure):
    url, failures, requested_offsets = server
    failures += ["truncate", 503, "truncate", final_failure]
    downloads.download_file(url, tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == BODY
    assert requested_offsets == [0, 1 << 17, 1 << 17, 1 << 18]


def test_download_creates_no_file_on_permanent_error_and_resumes_on_next_call(server, tmp_path):
    url, failures, requested_offsets = server
    failures += ["truncate", 404]
    with pytest.raises(requests.HTTPError):
        downloads.download_file(url, tmp_path / "file")
    assert not (tmp_path / "file").exists()
    downloads.download_file(url, tmp_path / "file")
    assert ((tmp_path / "file").read_bytes(), requested_offsets[-1]) == (BODY, 1 << 17)


def test_download_retries_timeout_and_obeys_retry_after(server, tmp_path, monkeypatch):
    url, failures, _ = server
    failures += [408, 429]
    delays_s = []
    monkeypatch.setattr(downloads.time, "sleep", delays_s.append)
    downloads.download_file(url, tmp_path / "file")
    assert ((tmp_path / "file").read_bytes(), delays_s) == (BODY, [0, 7])


def test_download_replaces_invalid_file_and_stores_no_invalid_response(server, tmp_path):
    (path := tmp_path / "file").write_text("<html>")
    downloads.download_file(server[0], path, lambda file: file.read_bytes() == BODY)
    assert path.read_bytes() == BODY
    with pytest.raises(ValueError, match="not a strain file"):
        downloads.download_file(server[0], path, lambda file: False)
    assert [file.name for file in tmp_path.iterdir() if file.suffix != ".lock"] == []
