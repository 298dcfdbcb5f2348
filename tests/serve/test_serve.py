"""Real servers on loopback, each in a process of its own."""

import asyncio
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from fastapi.testclient import TestClient
from huggingface_hub import InferenceClient

import debiasqa
from debiasqa._serve import guard
from debiasqa._serve.app import make_app
from tests import tiny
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
            "windows could take over 4 times",
        ),
        (
            "/",
            {"inputs": {"question": "what?", "context": "oak " * 999}, "parameters": {"top_k": 1000}},
            413,
            "× top_k 1,000 × max_answer_len 30",
        ),
        ("/documents", {"question": "what?", "documents": ["oak " * 999], "top_k": 1000}, 413, "top_k 1,000"),
        ("/", {"inputs": [1] * 1000}, 413, "1,000 items"),
        ("/", {"inputs": ITEMS[0], "parameters": dict.fromkeys(range(99), 1)}, 413, "99 keys"),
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


def test_a_half_sent_upload_does_not_hold_sigterm_up():
    with server("-m", "debiasqa", "serve", EXPORT, "--port", "0") as child:
        with socket.create_connection(("127.0.0.1", child.port), timeout=60) as client:
            client.sendall(b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{")
            assert ask(child, "/health")[0] == 200  # By now the server has the half request too.
            child.send_signal(signal.SIGTERM)
            assert client.recv(1000).startswith(b"HTTP/1.1 503")
        child.wait(60)


def app_of(model, **settings):
    limits = guard.Limits(max_body=1_000_000, max_items=100, max_queue=4)
    return make_app(debiasqa.Answerer(model, **settings), limits, "", is_stopping=lambda: False)


async def post(app, body, wait, *, more_body=False):
    """Send a request to the app itself, and leave once `wait` returns. Gives the status."""
    unsent, replies = [{"type": "http.request", "body": body, "more_body": more_body}], []

    async def receive():
        if unsent:
            return unsent.pop()
        await wait()
        return {"type": "http.disconnect"}

    async def send(message):
        replies.append(message)

    headers = [(b"content-type", b"application/json")]
    await app(
        {"type": "http", "method": "POST", "path": "/", "query_string": b"", "headers": headers},
        receive,
        send,
    )
    return replies[0]["status"]


def test_an_upload_that_stalls_is_given_up(monkeypatch):
    monkeypatch.setattr(guard, "UPLOAD_SECONDS", 0)
    stalled = post(app_of(EXPORT), b"{", asyncio.Event().wait, more_body=True)
    assert asyncio.run(stalled) == 408


def test_work_stops_when_its_client_leaves():
    asked, begun, left = [], threading.Event(), threading.Event()

    def reader(question, context):
        asked.append(question)
        begun.set()
        left.wait(60)
        return "oak"

    async def leave():
        await asyncio.to_thread(begun.wait, 60)
        asyncio.get_running_loop().call_later(0.05, left.set)

    body = json.dumps({"inputs": [{"question": f"what {n}?", "context": "oak"} for n in range(9)]})
    asyncio.run(post(app_of(reader), body.encode(), leave))
    assert asked == ["what 0?"]


@pytest.mark.parametrize(
    ("context", "parameters"),
    [
        ("oak " * 5000, {"doc_stride": 58}),
        ("oak " * 5000, {"max_answer_len": 64, "top_k": 1000}),
        ("oak " * 245_000, {"max_seq_len": 6, "doc_stride": 0}),
        (".?" * 100, {"doc_stride": 58}),
    ],
    ids=["overlap", "answers", "short windows", "a token for each byte"],
)
def test_too_much_work_is_refused_before_a_passage_is_tokenized(monkeypatch, context, parameters):
    monkeypatch.setattr("debiasqa._api.input_checks.examples", None)
    body = {"inputs": {"question": "what?", "context": context}, "parameters": parameters}
    assert TestClient(app_of(EXPORT)).post("/", json=body).status_code == 413


def test_the_saved_threshold_and_min_confidence_apply(abstaining):
    pairs = [(e.question, e.context) for e in tiny.examples(40, seed=4, unanswerable=0.5)]
    body = {"inputs": [{"question": question, "context": context} for question, context in pairs]}
    abstentions = []
    for settings in ({}, {"min_confidence": 0.99}):
        replies = TestClient(app_of(abstaining, **settings)).post("/", json=body).json()
        expected = debiasqa.Answerer(abstaining, **settings).answer_many(pairs)
        assert [reply["answer"] for reply in replies] == [answer.text for answer in expected]
        abstentions.append(sum(not reply["answer"] for reply in replies))
    assert 0 < abstentions[0] < abstentions[1]


def test_a_foreign_checkpoint_follows_the_old_pipeline_unless_the_server_has_settings(tiny_model):
    def replies(**settings):
        return (
            TestClient(app_of(tiny_model, device="cpu", **settings)).post("/", json={"inputs": ITEMS}).json()
        )

    assert replies() == debiasqa.pipeline(model=tiny_model, device="cpu")(ITEMS)
    assert {reply["answer"] for reply in replies(null_threshold=-1e6)} == {""}
    assert not any(" " in reply["answer"] for reply in replies(max_answer=1))


def test_max_calls_holds_over_the_servers_life(chat):
    client = TestClient(app_of("openai:m", max_calls=3))
    bodies = [{"inputs": {"question": f"what {n}?", "context": "oak"}} for n in range(20)]
    assert [client.post("/", json=body).status_code for body in bodies] == [200] * 3 + [429] * 17
    assert len(chat.requests) == 3


@pytest.mark.parametrize("count", [1, 40])
def test_a_failed_reply_is_an_error_with_its_cause(chat, count):
    chat.reply = lambda prompt: " " if "what 0?" in prompt else "oak"
    body = {"inputs": [{"question": f"what {n}?", "context": "oak"} for n in range(count)]}
    reply = TestClient(app_of("openai:m")).post("/", json=body)
    assert reply.status_code == 502
    assert "empty" in reply.json()["error"]


def test_fields_get_the_answerers_values():
    text, fields = ITEMS[0]["context"], {"tree": "what oak?", "crop": "what rye?"}
    expected = debiasqa.Answerer(EXPORT).extract(text, fields)
    client = TestClient(app_of(EXPORT, fields=fields))
    for body, names in (
        ({}, ["tree", "crop"]),
        ({"fields": ["crop"]}, ["crop"]),
        ({"fields": fields}, fields),
    ):
        values = client.post("/extract", json={"text": text} | body).json()["values"]
        assert [(name, value["text"], value["start"]) for name, value in values.items()] == [
            (name, expected[name].text, expected[name].start) for name in names
        ]


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        ({"text": "oak", "fields": ["tree"]}, {}, 401, "bearer token"),
        ({"text": "oak"}, KEY, 400, "Name them with `fields`"),
        (
            {"text": "oak", "fields": {"tree": 1}},
            KEY,
            422,
            "body.fields.tree: Input should be a valid string",
        ),
        ({"text": "oak", "fields": list("abcd")}, KEY, 413, "the limit is 3"),
        ({"text": "oak", "fields": {name: name for name in "abcd"}}, KEY, 413, "the limit is 3"),
        ({"text": "oak " * 500, "fields": list("abc")}, KEY, 413, "once for each of 3 fields"),
    ],
)
def test_extraction_has_the_same_guards(served, body, headers, status, cause):
    reply = ask(served, "/extract", body, headers)
    assert (reply[0], cause in reply[1]["error"]) == (status, True), reply


def test_a_taken_port_is_named(invoke):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --host or --port" in invoke("serve", EXPORT, "--port", taken.getsockname()[1]).stderr


@pytest.mark.parametrize(
    ("host", "key", "flags", "opens"),
    [
        ("0.0.0.0", "", [], False),
        ("", " ", [], False),
        ("::", "", [], False),
        ("0.0.0.0", "sesame", [], True),
        ("0.0.0.0", "", ["--no-key"], True),
        ("localhost", "", [], True),
    ],
)
def test_an_open_address_needs_a_key(invoke, monkeypatch, host, key, flags, opens):
    def create_server(*_, **__):
        raise OSError("this test opens no port")

    monkeypatch.setattr(socket, "create_server", create_server)
    monkeypatch.setenv("DEBIASQA_API_KEY", key)
    message = invoke("serve", EXPORT, "--host", host, *flags).stderr
    assert ("opens no port" if opens else "Set DEBIASQA_API_KEY, or pass --no-key") in message
