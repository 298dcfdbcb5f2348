"""A stand-in for the Hub on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

COMMIT = "c0ffee" + "0" * 34


def point_at(monkeypatch, port):
    template = f"http://127.0.0.1:{port}" + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{port}")


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, content = self.server, b""
        hub.requests.append(self.path)
        status, code = hub.answer
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            status, code = 401, "RepoNotFound"
        elif hub.folder:
            file = hub.folder / self.path.rpartition("/")[2]
            status, code, content = (
                (200, "", file.read_bytes()) if file.is_file() else (404, "EntryNotFound", b"")
            )
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """It serves the files of `hub.folder`, or else answers with `hub.answer`. The caches start empty."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.answer, server.folder, server.token = [], (500, ""), None, None
        point_at(monkeypatch, server.server_port)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
