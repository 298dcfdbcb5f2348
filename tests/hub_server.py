"""A stand-in for the Hub on loopback."""

import hashlib
import re
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import Mock

import pytest

COMMIT = "c0ffee" + "0" * 34


def point_at(monkeypatch, port):
    template = f"http://127.0.0.1:{port}" + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
    for setting in (
        "huggingface_hub.constants.ENDPOINT",
        "huggingface_hub.hf_api.api.endpoint",
        "datasets.config.HF_ENDPOINT",
    ):
        monkeypatch.setattr(setting, f"http://127.0.0.1:{port}")
    monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)


def set_offline(monkeypatch, offline=True):
    """Do what HF_HUB_OFFLINE does when the libraries are imported."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", offline)
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", offline)


def _keep_to_loopback(monkeypatch):
    connect = socket.create_connection

    def checked(address, *args, **kwargs):
        if address[0] != "127.0.0.1":
            pytest.fail(f"A request was aimed at {address[0]}, and not at the stand-in.")
        return connect(address, *args, **kwargs)

    monkeypatch.setattr(socket, "create_connection", checked)


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub, content = self.server, b""
        hub.requests.append(self.path)
        status, code = hub.answer
        pinned = re.search(r"/resolve/([0-9a-f]{40})/", self.path)
        commit = pinned[1] if pinned else hub.commit
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            status, code = 401, "RepoNotFound"
        elif hub.folder:
            file = hub.earlier.get(commit, hub.folder) / self.path.rpartition("/")[2]
            status, code, content = (
                (200, "", file.read_bytes()) if file.is_file() else (404, "EntryNotFound", b"")
            )
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", commit)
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
    """It serves the files of `hub.folder`, or else answers with `hub.answer`. The caches start empty.

    `hub.upload(folder, commit)` makes a new commit.
    """

    def upload(folder, commit):
        server.earlier[server.commit] = server.folder
        server.folder, server.commit = folder, commit

    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.answer, server.folder, server.token = [], (500, ""), None, None
        server.commit, server.earlier, server.upload = COMMIT, {}, upload
        point_at(monkeypatch, server.server_port)
        set_offline(monkeypatch, False)
        _keep_to_loopback(monkeypatch)
        # The client waits between its retries.
        monkeypatch.setattr("huggingface_hub.utils._http.time", Mock(wraps=time, sleep=Mock()))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "datasets")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
