"""What keeps a language model's results right, its costs bounded and its users' text private."""

import json
import os
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa._readers.chat import model as chat_module
from debiasqa._readers.chat.client import ChatClient
from debiasqa._readers.chat.truncation import at_ceiling
from debiasqa._readers.reader import Reply
from debiasqa._util.errors import BudgetSpent, RepliesFailed, UpstreamFailed
from debiasqa._windows.cache import cached
from tests.chat_server import completion
from tests.helpers import lists, sees_last, write_lists

MODEL = "openai:mock"


def f1(result):
    return next(iter(result["scores"].values()))["all"]["f1"]


def cache():
    return Path(os.environ["DEBIASQA_CACHE"])


def counted(text, prompt_tokens):
    return 200, completion(text) | {"usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 1}}


@pytest.fixture
def hanging(chat):
    """A server that never replies. The event is set once it has a request."""
    asked, over = threading.Event(), threading.Event()

    def reply(prompt):
        asked.set()
        over.wait()
        return "late"

    chat.reply = reply
    yield asked
    over.set()


@pytest.fixture
def unsent(monkeypatch):
    """No request leaves the client. This lists where each would have gone."""
    addresses = []

    async def ask(client, prompt):
        addresses.append(client.address)
        return chat_module.Completed(Reply("oak"))

    monkeypatch.setattr(ChatClient, "_ask", ask)
    return addresses


@pytest.mark.parametrize(
    "reply",
    [
        "<think>It is code0.</think>\n\ndoors",
        "It is code0.\n</think>doors",
        "<THINKING>code0</THINKING> <think>code0</think> doors <think>or code0",
        "[THINK]code0[/THINK]doors",
        "<|channel|>analysis<|message|>code0<|end|><|start|>assistant<|channel|>final<|message|>doors",
    ],
)
def test_only_the_text_after_the_thinking_counts(chat, reply):
    chat.reply = lambda prompt: reply
    for model in (MODEL, lambda *_: reply):
        assert Answerer(model).answer("Which?", "It has doors.").text == "doors"
        assert f1(debiasqa.evaluate(model, eval=lists(1), scorer="contains")) == 0


def test_a_function_fails_if_it_only_thinks_but_may_quote_a_tag():
    with pytest.raises(RepliesFailed, match="empty"):
        Answerer(lambda *_: "<think>It is oak").answer("Which?", "An oak.")
    assert Answerer(lambda *_: "<think>").answer("Which tag?", "Use <think> here.").text == "<think>"
    assert not Answerer(lambda *_: "").answer("Which?", "An oak.").failed


def test_thinking_does_not_hide_a_bias(chat):
    chat.reply = lambda prompt: f"<think>{prompt}</think>{sees_last(prompt)}"
    assert debiasqa.audit(lists(30, 3), model=MODEL)["model"]["verdict"]["level"] == "biased"


def test_an_unfinished_reply_counts_only_if_short_ones_were_asked_for(chat):
    chat.reply = lambda prompt: (200, completion("Let me see, code0 or", "length"))
    with pytest.raises(RepliesFailed, match="Raise `max_answer`"):
        debiasqa.evaluate(MODEL, eval=lists(1))
    assert f1(debiasqa.evaluate(MODEL, eval=lists(1), max_answer=8)) == 100


def test_a_command_stops_as_soon_as_over_five_percent_have_failed(chat):
    chat.reply = lambda prompt: ""
    with pytest.raises(RepliesFailed, match=r"6 of 100 replies failed \(6 empty\)"):
        debiasqa.evaluate(MODEL, eval=lists(100), concurrency=1)
    assert len(chat.requests) == 6
    with pytest.raises(RepliesFailed):
        debiasqa.audit(lists(20), model=MODEL)


def test_silence_without_documents_does_not_stop_an_audit(chat):
    chat.reply = lambda prompt: sees_last(prompt) if "[1]" in prompt else ""
    assert debiasqa.audit(lists(30, 3), model=MODEL)["model"]["verdict"]["level"] == "biased"


def test_another_reading_makes_up_for_one_that_failed(chat):
    chat.reply = lambda prompt: "" if "[1] An oak" in prompt else "oak"
    [answer] = Answerer(MODEL, plugins="reread").answer_documents("Which?", ["An oak.", "A hill."])
    assert (answer.text, answer.failed, answer.score) == ("oak", False, 0.5)


def test_another_model_behind_the_same_name_gives_its_own_answers(chat):
    rows = lists(40, gold_at=4)
    chat.reply = sees_last
    assert f1(debiasqa.evaluate(MODEL, eval=rows[:20])) == 100
    chat.reply = lambda prompt: "doors"
    assert f1(debiasqa.evaluate(MODEL, eval=rows[20:])) == 0
    assert f1(debiasqa.evaluate(MODEL, eval=rows)) == 0
    assert f1(debiasqa.evaluate(MODEL, eval=rows, max_calls=0)) == 0


def test_a_new_version_is_asked_in_full_though_it_answers_alike(chat):
    for version in ("mock-1", "mock-2"):
        chat.requests, body = [], completion("oak") | {"model": version}
        chat.reply = lambda prompt, body=body: (200, body)
        debiasqa.predict(MODEL, input=lists(30))
        assert len(chat.requests) == 30


def test_one_reply_that_differs_by_chance_does_not_cost_the_rest(chat):
    debiasqa.predict(MODEL, input=lists(30))
    once = iter(["elm"])
    chat.reply, chat.requests = lambda prompt: next(once, "oak"), []
    assert {answer["text"] for answer in debiasqa.predict(MODEL, input=lists(30))["answers"]} == {"oak"}
    assert len(chat.requests) == 11


def test_a_prompt_with_fewer_tokens_than_words_is_too_long(chat):
    chat.reply = lambda prompt: counted("oak", min(len(prompt.split()), 100))
    assert Answerer(MODEL).answer("Which?", "An oak. " * 40).text == "oak"
    for passage in ("An oak. " * 100, "橡树" * 300 + " a" * 40):
        with pytest.raises(RepliesFailed, match="too long"):
            Answerer(MODEL).answer("Which?", passage)
    with pytest.raises(RepliesFailed, match="too long"):
        debiasqa.audit(lists(10, 30), model=MODEL)


def test_prompts_that_were_cut_a_little_show_by_their_one_size(chat):
    pairs = [("Which?", "Sycamores. " * count) for count in range(30, 60)]
    chat.reply = lambda prompt: counted("oak", len(prompt) // 4)
    assert not any(answer.failed for answer in Answerer(MODEL).answer_many(pairs))
    chat.reply = lambda prompt: counted("oak", min(len(prompt) // 4, 128))
    with pytest.raises(RepliesFailed, match=r"\d+ too long"):
        Answerer(MODEL).answer_many(pairs)


def test_chunks_of_one_size_are_not_taken_for_cut_prompts():
    random = np.random.default_rng(0)
    for _ in range(200):
        lengths, questions = random.integers(4000, 6000, 300), random.integers(6, 14, 300)
        replies = {"x" * n: Reply("oak", None, 1280 + q) for n, q in zip(lengths, questions, strict=True)}
        assert at_ceiling(replies) == []


def test_max_calls_bounds_an_answerer_across_calls_and_threads(chat):
    called = []
    for model in (MODEL, lambda *_: called.append(1) or "oak"):
        answerer = Answerer(model, max_calls=3)
        with ThreadPoolExecutor(8) as pool:
            futures = [pool.submit(answerer.answer, f"Which {n}?", "An oak.") for n in range(20)]
        assert sum(isinstance(future.exception(), BudgetSpent) for future in futures) == 17
    assert len(chat.requests) == len(called) == 3


def test_only_a_command_has_a_bound_unless_one_is_given(chat, monkeypatch):
    monkeypatch.setattr(chat_module._ChatCaller, "most_for_a_command", 2)
    answerer = Answerer(MODEL)
    assert [answerer.answer(f"Which {n}?", "An oak.").text for n in range(3)] == ["oak"] * 3
    with pytest.raises(BudgetSpent):
        debiasqa.predict(MODEL, input=lists(3))


def test_a_model_of_another_server_is_not_sent_to_openai(chat, unsent, monkeypatch, tmp_path):
    debiasqa.evaluate(MODEL, eval=lists(1), out=tmp_path / "local")
    assert "127.0.0.1" not in (tmp_path / "local/result.json").read_text()
    monkeypatch.delenv("OPENAI_BASE_URL")
    unsent.clear()
    for model in (tmp_path / "local", "openai:Qwen3-8B", "openai:google/gemma-3", "openai:llama3:8b"):
        with pytest.raises(DebiasQAError, match="your documents would go there"):
            Answerer(model).answer("Which?", "An oak.")
    assert unsent == []
    debiasqa.evaluate("openai:gpt-4o-mini", eval=lists(1), out=tmp_path / "hosted")
    Answerer(tmp_path / "hosted").answer("Which?", "An oak.")
    assert unsent == ["https://api.openai.com/v1"] * 2


@pytest.mark.parametrize("command", ["evaluate", "predict", "audit", "bench"])
def test_a_server_that_hangs_is_given_up_without_a_retry(chat, hanging, invoke, tmp_path, command):
    data = write_lists(tmp_path / "data.json", 2)
    other = write_lists(tmp_path / "other.json", 4, first=50)
    arguments = {
        "evaluate": ["--eval", data],
        "predict": ["--input", data],
        "audit": [data],
        "bench": ["documents", "--out", tmp_path / "out", "--grid", "reread"],
    }[command]
    if command == "bench":
        arguments += ["--data", f"train={other}", "--data", f"nq-bm25={data}"]
    done = invoke(command, *arguments, "--model", MODEL, "--timeout", 0.2, "--concurrency", 1)
    assert done.exit_code != 0
    assert "within 0.2 seconds" in " ".join(done.output.split())
    assert len(chat.requests) <= 1


@pytest.mark.processes
def test_ctrl_c_ends_the_wait_for_a_server_that_hangs(hanging):
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    program = f"{start}; from debiasqa._cli import main; main()"
    arguments = ["predict", MODEL, "--question", "Which?", "--context", "An oak."]
    with subprocess.Popen([sys.executable, "-c", program, *arguments]) as process:
        try:
            assert hanging.wait(200)
            process.send_signal(signal.SIGINT)
            assert process.wait(100) == 130
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("status", "error", "said"),
    [
        (400, "max_tokens is too large: 99999. This model supports at most 16384.", "Lower `max_answer`"),
        (400, "'max_tokens' or 'max_completion_tokens' is too large: 9999.", "Lower `max_answer`"),
        (400, "Unsupported value: 'temperature' does not support 0.", '`request`.*"temperature": null'),
        (400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.", "`request`"),
        (200, "The provider is out of credit", "out of credit"),
        (422, [{"msg": "Field required", "input": "This prompt is too long."}], "Field required"),
    ],
)
def test_an_error_of_the_server_gets_its_own_cause(chat, status, error, said):
    chat.reply = lambda prompt: (status, {"error": {"message": error}})
    with pytest.raises(UpstreamFailed, match=said) as failure:
        Answerer(MODEL).answer("Which?", "An oak.")
    assert not isinstance(failure.value, RepliesFailed)


def test_content_in_parts_and_counts_as_strings_are_read(chat):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "code1"}]},
        {"type": "text", "text": "co"},
        {"type": "text", "text": "de0"},
    ]
    chat.reply = lambda prompt: counted(parts, "70")
    result = debiasqa.evaluate(MODEL, eval=lists(2))
    assert (f1(result), next(iter(result["usage"].values()))["prompt_tokens"]) == (50, 140)
    chat.reply = lambda prompt: counted("oak", "many")
    with pytest.raises(UpstreamFailed, match=r"usage\.prompt_tokens"):
        Answerer(MODEL).answer("Which?", "An oak.")


def test_half_a_character_in_a_reply_is_replaced(chat):
    chat.reply = lambda prompt: "oak \ud83d"
    assert debiasqa.predict(MODEL, input=lists(1))["answers"][0]["text"] == "oak ?"


@pytest.mark.parametrize("place", ["127.0.0.1:80a/v1", "127.0.0.1:99999", "127.0.0.1:0", "[::1/v1", ":8000"])
def test_a_bad_address_is_refused(chat, monkeypatch, place):
    monkeypatch.setenv("OPENAI_BASE_URL", f"http://{place}")
    with pytest.raises(DebiasQAError, match="OPENAI_BASE_URL must be an address"):
        Answerer(MODEL)


@pytest.mark.parametrize("key", ["correcthorsebattery", "hush", "pw1"])
def test_a_key_of_any_form_is_masked(chat, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    chat.reply = lambda prompt: f"Your key is {key}."
    assert debiasqa.predict(MODEL, input=lists(1))["answers"][0]["text"] == "Your key is ***."
    assert key not in json.dumps([file.read_text() for file in cache().rglob("*.json")])
    chat.reply = lambda prompt: (400, {"error": {"message": f"Bad: {key}"}})
    with pytest.raises(DebiasQAError, match=r"Bad: \*\*\*"):
        Answerer(MODEL).answer("Which?", "An oak.")


@pytest.mark.parametrize("key", ["oak", "none"])
def test_a_placeholder_or_a_word_of_the_passage_is_not_masked(chat, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    chat.reply = lambda prompt: key
    assert Answerer(MODEL).answer("Which?", "An oak.").text == key


def test_answering_neither_writes_nor_reads_the_disk(chat):
    Answerer(MODEL).answer("Which?", "An oak.")
    assert list(cache().iterdir()) == []
    [row] = lists(1)
    debiasqa.predict(MODEL, input=[row])
    chat.reply = lambda prompt: "elm"
    assert Answerer(MODEL).answer_documents(row["question"], row["documents"])[0].text == "elm"


@pytest.mark.parametrize("existing", [(), ("replies", "windows")])
@pytest.mark.parametrize("used", ["replies", "windows"])
def test_only_their_owner_can_open_the_caches(chat, used, existing):
    for name in existing:
        (cache() / name).mkdir()
        (cache() / name).chmod(0o755)
    if used == "replies":
        debiasqa.predict(MODEL, input=lists(1))
    else:
        cached("key", lambda: [{"ids": np.arange(3)}])
    modes = {folder.name: stat.S_IMODE(folder.stat().st_mode) for folder in cache().iterdir()}
    assert modes == dict.fromkeys({used, *existing}, 0o700)
