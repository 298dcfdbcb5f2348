"""Real servers on loopback, each in a process of its own."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from huggingface_hub import InferenceClient

import debiasqa
from tests.helpers import ITEMS

pytestmark = pytest.mark.processes

EXPORT = str(Path(__file__).parents[1] / "stored/release-0dd9d0d/export")
KEY = {"Authorization": "Bearer sesame"}
WAITING = """
import debiasqa, logging, os, sys, time
logging.basicConfig(format="%(message)s")
logging.getLogger("debiasqa").setLevel("INFO")

def reader(question, context):
    print("In hand", file=sys.stderr, flush=True)
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.01)
    return "oak"

debiasqa.serve(reader, port=0, max_queue=1)
"""


@contextmanager
def server(*arguments, key=""):
    environment = os.environ | {"DEBIASQA_API_KEY": key}
    with subprocess.Popen(
        [sys.executable, *arguments], stderr=subprocess.PIPE, text=True, env=environment
    ) as child:
        try:
            line = next(line for line in child.stderr if line.startswith("Serving at http://127.0.0.1:"))
            child.port = int(line.rpartition(":")[2])
            yield child
        finally:
            child.kill()


def ask(child, path, body=None, headers=KEY):
    with closing(http.client.HTTPConnection("127.0.0.1", child.port, timeout=60)) as connection:
        sent = json.dumps(body) if isinstance(body, dict) else body
        connection.request(
            "GET" if body is None else "POST", path, sent, {"Content-Type": "application/json"} | headers
        )
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read())


@pytest.fixture(scope="module")
def served():
    flags = ["--port", "0", "--max-body", "5000", "--max-items", "3"]
    with server("-m", "debiasqa", "serve", EXPORT, *flags, key="sesame") as child:
        yield child


def test_hugging_faces_client_gets_the_pipelines_answers(served):
    client, qa = (
        InferenceClient(f"http://127.0.0.1:{served.port}", token="sesame"),
        debiasqa.pipeline(model=EXPORT),
    )
    assert dict(client.question_answering(**ITEMS[0])) == qa(ITEMS[0])
    assert list(map(dict, client.question_answering(**ITEMS[0], top_k=3))) == qa(ITEMS[0], top_k=3)
    with pytest.raises(Exception, match="`top_k` must be"):
        client.question_answering(**ITEMS[0], top_k=0)
    assert ask(served, "/", {"inputs": ITEMS}) == (200, qa(ITEMS))
    assert ask(served, "/", {"inputs": ITEMS[:1]}) == (200, [qa(ITEMS[0])])


def test_documents_get_the_answerers_answers(served):
    given = {
        "question": "what oak?",
        "documents": [ITEMS[0]["context"], {"text": "Elm oak.", "title": "Fir"}],
        "top_k": 2,
    }
    expected = debiasqa.Answerer(EXPORT).answer_documents(**given)
    status, reply = ask(served, "/documents", given)
    assert (status, len(expected)) == (200, 2)
    assert [(a["text"], a["document"], a["score"]) for a in reply["answers"]] == [
        (a.text, a.document, a.score) for a in expected
    ]


@pytest.mark.parametrize(
    "headers", [{}, {"Authorization": "Bearer sésame"}, {"Authorization": "Basic sesame"}]
)
def test_only_the_key_opens_the_model(served, headers):
    assert ask(served, "/", {"inputs": ITEMS[0]}, headers)[0] == 401
    assert ask(served, "/health", headers=headers) == (200, {"status": "ok"})
    assert "/documents" in ask(served, "/openapi.json", headers=headers)[1]["paths"]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/", "{", 422, "JSON"),
        ("/", b"\xff\xfe\xfd", 400, "parsing"),
        ("/", {"inputs": {"question": "what?"}}, 422, "inputs.context: Field required"),
        ("/", {"inputs": [{"question": 7, "context": "oak"}]}, 422, "inputs.0.question"),
        ("/", {"inputs": {"question": " ", "context": "oak"}}, 400, "question of item 0"),
        ("/", {"inputs": {"question": "what?", "context": "oak \ud83d"}}, 400, "surrogate"),
        ("/", {"inputs": ITEMS[0], "parameters": {"top_n": 2}}, 422, "top_n"),
        ("/", {"inputs": ITEMS * 2}, 413, "6 items, and the limit is 3"),
        (
            "/",
            {"inputs": {"question": "what?", "context": "oak " * 200}, "parameters": {"doc_stride": 58}},
            413,
            "windows",
        ),
        ("/", "x" * 5001, 413, "5,000 bytes"),
        ("/", iter([b"x" * 3000] * 2), 413, "5,000 bytes"),
        ("/documents", {"question": "what?", "documents": ["oak"] * 4}, 413, "4 items"),
        ("/documents", {"question": "what?", "documents": [{"title": "oak"}]}, 422, "documents.0.text"),
        ("/documents", {"question": "what?", "documents": ["oak"], "top_k": 0}, 400, "`top_k`"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, int | str) else "",
)
def test_bad_input_gets_its_cause(served, path, body, status, cause):
    found, reply = ask(served, path, body)
    assert found == status
    assert cause in reply["error"]


def test_a_form_is_told_to_be_json(served):
    assert "Content-Type" in ask(served, "/", "a=b", KEY | {"Content-Type": "text/plain"})[1]["error"]


def test_a_full_queue_refuses_and_sigterm_finishes_what_is_in_hand(tmp_path):
    body = {"inputs": {"question": "what?", "context": "Private oak."}}
    with server("-c", WAITING, tmp_path / "go") as child, ThreadPoolExecutor() as pool:
        first = pool.submit(ask, child, "/", body)
        assert child.stderr.readline() == "In hand\n"
        refused, health = ask(child, "/?context=Private", body), ask(child, "/health")
        child.send_signal(signal.SIGTERM)
        time.sleep(0.3)
        (tmp_path / "go").touch()
        assert (refused[0], health[0]) == (503, 200)
        assert first.result() == (200, {"score": 1.0, "start": 8, "end": 11, "answer": "oak"})
        assert "Private" not in child.stderr.read()


def test_a_taken_port_is_named_and_an_open_address_without_a_key_warns(invoke, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --host or --port" in invoke("serve", EXPORT, "--port", taken.getsockname()[1]).stderr
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    # Bound, as a wildcard needs no network, but never listening.
    monkeypatch.setattr(socket.socket, "listen", lambda *_: None)
    for host, key, warns in [("0.0.0.0", "", True), ("0.0.0.0", "sesame", False), ("127.0.0.1", "", False)]:
        monkeypatch.setenv("DEBIASQA_API_KEY", key)
        assert (
            "Set DEBIASQA_API_KEY" in invoke("serve", EXPORT, "--host", host, "--port", 0).stderr
        ) is warns
