"""A language model behind a server: its prompts, its costs and its failures."""

import json
import os
import pickle
import re
import socket
import subprocess
import sys
import threading
import time
import traceback
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

import debiasqa
from debiasqa import Answerer, DebiasQAError
from tests.chat_server import KEY, completion
from tests.helpers import lists, read, sees_last, write_lists

MODEL = "openai:mock"


def scores(result):
    return next(iter(result["scores"].values()))["all"]


def usage(result):
    return next(iter(result["usage"].values()))


def test_a_reply_is_right_if_it_contains_the_answer_and_stays_out_of_spans_json(chat, tmp_path):
    chat.reply = lambda prompt: "I think it is Code1, my friend."
    data = write_lists(tmp_path / "data.json", 2)
    result = debiasqa.evaluate(MODEL, eval=data, out=tmp_path / "out")
    assert result["scorer"] == "contains"
    assert [scores(result)[key] for key in ("n", "em", "f1")] == [2, 50, 50]
    assert usage(result) == {"calls": 2, "prompt_tokens": 14, "reply_tokens": 4, "faults": {}}
    assert "friend" not in (tmp_path / "out/spans.json").read_text() + json.dumps(result)
    assert "friend" in read(tmp_path / "out/predictions", "data")["q0"]
    assert debiasqa.leaderboard(tmp_path / "out", verify=True)["verified"] == 1
    (tmp_path / "out/predictions/data.json").unlink()
    with pytest.raises(DebiasQAError, match=r"generated answers in .* are missing"):
        debiasqa.leaderboard(tmp_path / "out", verify=True)


def test_documents_stay_text_in_a_prompt(chat, tmp_path):
    (prompt := tmp_path / "prompt.txt").write_text(
        '\ufeffAs {"answer": ""}:\r\n{documents}\r\n{question}\r\n'
    )
    documents = [{"title": "{question}", "text": r"a {0} \1 {"}, "", "b }"]
    Answerer(MODEL, prompt=prompt).answer_documents("{documents}?", documents)
    [message] = chat.requests[0]["messages"]
    assert message["content"] == 'As {"answer": ""}:\n[1] {question}: a {0} \\1 {\n\n[2] b }\n{documents}?'


@pytest.mark.parametrize(("prompt", "cause"), [("Say {question}", "needs"), ("absent.txt", "No such file")])
def test_a_prompt_that_cannot_work_is_refused(chat, prompt, cause):
    with pytest.raises(DebiasQAError, match=cause):
        Answerer(MODEL, prompt=prompt)


def test_a_reply_is_kept_under_its_model_prompt_and_settings(chat):
    def requests(model=MODEL, **settings):
        before = len(chat.requests)
        debiasqa.predict(model, input=lists(12), **settings)
        return len(chat.requests) - before

    assert [requests(), requests(), requests(concurrency=1, max_calls=0)] == [12, 10, 0]
    assert (
        requests("openai:other") == requests(max_answer=9) == requests(prompt="{documents}{question}") == 12
    )
    assert requests(request={"temperature": None, "seed": 1}) == 12
    assert chat.requests[-1].keys() == {"model", "messages", "max_tokens", "seed", "key"}
    for file in Path(os.environ["DEBIASQA_CACHE"], "replies").glob("*.json"):
        file.write_text("{")
    assert requests() == 12


def test_the_number_of_requests_is_said_first_and_bounded(chat, caplog):
    said = []
    chat.reply = lambda prompt: said.append(caplog.text) or sees_last(prompt)
    with pytest.raises(DebiasQAError, match="takes 4 calls in all, and `max_calls` is 3"):
        debiasqa.evaluate(MODEL, eval=lists(4), max_calls=3)
    assert not chat.requests
    debiasqa.evaluate(MODEL, eval=lists(4), plugins="place", calibrate=lists(6, first=10))
    assert "at most 38 times" in said[0]
    assert len(chat.requests) == 6 * 5 + 4 + 4


def test_no_more_requests_are_in_flight_than_allowed(chat):
    three, flying, most = threading.Barrier(3, timeout=30), [], []

    def reply(prompt):
        flying.append(prompt)
        three.wait()
        most.append(len(flying))
        three.wait()
        flying.remove(prompt)
        return "oak"

    chat.reply = reply
    debiasqa.predict(MODEL, input=lists(9), concurrency=3)
    assert most == [3] * 9


def test_rate_limits_and_server_errors_are_retried(chat):
    replies = iter([(429, {}), (503, {}), "code0"])
    chat.reply = lambda prompt: next(replies)
    assert scores(debiasqa.evaluate(MODEL, eval=lists(1)))["em"] == 100


def test_after_a_lasting_failure_the_same_command_pays_only_for_the_rest(chat):
    chat.reply = lambda prompt: (500, {}) if "site 27?" in prompt else "oak"
    with pytest.raises(DebiasQAError, match=r"(?s)500.*replies so far are kept"):
        debiasqa.evaluate(MODEL, eval=lists(30), concurrency=1)
    chat.reply, chat.requests = lambda prompt: "oak", []
    debiasqa.evaluate(MODEL, eval=lists(30))
    assert len(chat.requests) == 10 + 3  # Ten show that the model is the same.


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        ((200, completion(None, refusal="I cannot.")), "refused"),
        ((200, completion("", "content_filter")), "refused"),
        ((400, {"error": {"code": "content_filter"}}), "refused"),
        (" \n", "empty"),
        ((200, completion("It is", "length")), "cut"),
        ((200, completion(None, "length")), "cut"),
        ((200, completion("code1", "abort")), "aborted"),
        ((200, completion("code1", "error")), "aborted"),
        ("<think>It is code1.</think>", "empty"),
        ((200, completion([{"type": "refusal", "refusal": "No."}])), "refused"),
        ((200, {"error": {"message": "The context length is exceeded"}}), "too long"),
        ((400, {"error": {"code": "context_length_exceeded"}}), "too long"),
        ((400, {"error": {"type": "exceed_context_size_error"}}), "too long"),
    ],
)
def test_a_reply_that_is_no_ordinary_one_is_counted_and_reported(chat, invoke, tmp_path, reply, fault):
    chat.reply = lambda prompt: reply if "site 1?" in prompt else "oak"
    data = write_lists(tmp_path / "data.json", 20, length=2)
    done = invoke("evaluate", "--model", MODEL, "--eval", data, "--out", tmp_path / "out")
    assert re.search(r"Warning: 1 of 20 replies failed .* Questions: q1", done.stderr)
    assert f"{fault.capitalize()}: 1" in done.stdout
    assert usage(read(tmp_path / "out"))["faults"] == {fault: 1}
    assert len(list(Path(os.environ["DEBIASQA_CACHE"], "replies").glob("*.json"))) == 19
    failed, *others = Answerer(MODEL).answer_many((f"At site {n}?", "It has code1.") for n in range(1, 21))
    assert (failed.failed, failed.fault, failed.text, failed.score) == (True, fault, "", 0)
    assert not any(answer.failed for answer in others)
    with pytest.raises(DebiasQAError, match=rf"The reply failed \({fault}\)"):
        Answerer(MODEL).answer_documents("At site 1?", ["It has code1."])


@pytest.mark.parametrize("body", [{}, {"choices": []}, "<html>"])
def test_a_reply_that_is_no_completion_is_an_error(chat, body):
    chat.reply = lambda prompt: (200, body)
    with pytest.raises(DebiasQAError, match="no chat completion"):
        Answerer(MODEL).answer("Why?", "So.")


@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_no_message_shows_the_key(chat, caplog, status):
    chat.reply = lambda prompt: (status, {"error": {"message": f"{'x' * 250} {KEY}"}})
    with pytest.raises(DebiasQAError, match=str(status)) as failure:
        Answerer(MODEL).answer("Why?", "So.")
    assert chat.requests[0]["key"] == f"Bearer {KEY}"
    assert KEY[:9] not in "".join(traceback.format_exception(failure.value)) + caplog.text


def test_no_file_or_pickle_holds_the_key(chat, tmp_path):
    chat.reply = lambda prompt: f"Your key is {KEY}"
    debiasqa.evaluate(MODEL, eval=lists(2), out=tmp_path)
    files = [*tmp_path.rglob("*.json*"), *Path(os.environ["DEBIASQA_CACHE"]).rglob("*.json")]
    assert KEY.encode() not in b"".join(map(Path.read_bytes, files)) + pickle.dumps(Answerer(MODEL))


def test_what_a_language_model_cannot_do_is_explained(chat, monkeypatch, recipe):
    with pytest.raises(DebiasQAError, match="cannot be trained"):
        debiasqa.run(**recipe | {"model": MODEL})
    with pytest.raises(DebiasQAError, match="'cfeqa' needs the logits"):
        Answerer(MODEL, plugins="cfeqa")
    with pytest.raises(DebiasQAError, match="'place' is not calibrated"):
        Answerer(MODEL, plugins="place")
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(DebiasQAError, match=r"pip install \".\[openai\]"):
        Answerer(MODEL)


def test_a_suite_ranks_the_orders_of_each_model_with_their_costs(chat, tmp_path):
    chat.reply = sees_last
    data = {
        "train": write_lists(tmp_path / "a.json", 8, first=50),
        "nq-bm25": write_lists(tmp_path / "b.json", 20),
    }
    for name in "ab":
        report = debiasqa.bench("documents", out=tmp_path / name, data=data, model=f"openai:{name}")
        assert {cell["state"] for cell in report["cells"]} == {"finished"}
    assert debiasqa.bench("documents", out=tmp_path / "b", data=data, model="openai:b")["trainings"] == 0
    board = debiasqa.leaderboard(
        tmp_path, out=tmp_path / "board", verify=True, data={"nq-bm25": data["nq-bm25"]}
    )
    rows = {row["method"]: row for row in board["rows"] if row["model"] == "openai:a"}
    assert [rows["place (100 questions)"][key] for key in ("delta_f1", "calls", "tokens")] == [100, 20, 180]
    assert rows["reread (3 readings)"]["calls"] == 60
    page = (tmp_path / "board/leaderboard.md").read_text()
    assert "Answered by openai:b" in page
    assert "Score by the gold document's rank" in page
    assert "F1 by" not in page


@pytest.mark.hub
@pytest.mark.processes
def test_the_whole_path_on_a_real_server(monkeypatch, tmp_path, unavailable):
    from huggingface_hub import snapshot_download

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except OSError as error:
        unavailable(f"{name} cannot be downloaded: {error}")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        "--device",
        "cpu",
        "--dtype",
        "float32",
    ]
    with subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)]) as server:
        try:
            for _ in range(600):
                assert server.poll() is None
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.5)
            monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
            monkeypatch.setenv("OPENAI_API_KEY", "none")
            documents = ["The Tolvan bridge opened in 1931.", "Sheep graze on the hill."]
            rows = [
                {"question": "When did the Tolvan bridge open?", "answer": "1931", "documents": documents}
            ]
            result = debiasqa.evaluate(
                f"openai:{name}", eval=rows, plugins="reread", max_answer=20, concurrency=1, out=tmp_path
            )
            [answer] = Answerer(tmp_path, max_calls=2).answer_documents(rows[0]["question"], documents)
        finally:
            server.kill()
    assert (scores(result)["em"], usage(result)["calls"]) == (100, 2)
    assert usage(result)["prompt_tokens"] > 60
    assert "1931" in answer.text
