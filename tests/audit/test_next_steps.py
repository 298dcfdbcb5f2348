"""Every `biased` verdict ends with a step, and each step is run here as it is printed."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pandas as pd
import pytest

import debiasqa
from debiasqa import Plugin, hookimpl
from debiasqa._audit import advice
from debiasqa._audit.commands import Variable, written
from tests import tiny
from tests.helpers import lists, seeing, write_lists

pytestmark = pytest.mark.slow

DIGITS = """
from dataclasses import replace

from debiasqa import Shortcut


class Digits(Shortcut):
    def scores(self, example):
        return [sum(map(str.isdigit, sentence)) for sentence in example.sentences]

    def variants(self, example):
        starts = (*example.sentence_starts, len(example.context) + 1)
        longer = replace(example, context=example.context + " See 4711.", sentence_starts=starts)
        return {"as written": example, "number added": longer}
"""
READING = {"columns": {"context": "Der Text", "question": "Frage", "answer": "Lösung"}, "language": "de"}
SHORTCUTS = {
    "position": READING,
    "overlap": READING | {"shortcut": "overlap"},
    "own": READING | {"shortcut": "my digits.py:Digits"},
    "order": READING | {"distractors": 2},
    "own places": {"fields": {"Shop": "Who sold it?", "Day": None, "Sum": None}, "split": "lines"},
}
EXTRACTIVE = ("checkpoint", "run", "published", "export", "loaded")
PROMPT = "It's here:\n\n{documents}\n\n{question}"


def questions():
    """Rows whose answer lies in sentence 1, and one that cannot be repaired."""
    rest = "Das Tor ist grün. Sheep graze below it. No one comes."
    rows = [(f"Site {n} has code{n}. {rest}", f"What is site {n}?", f"code{n}") for n in range(10, 40)]
    return pd.DataFrame([*rows, (rest, "Who?", "absent")], columns=READING["columns"].values())


def receipts():
    """Documents with each field on a line of its own."""
    rows = [(f"Shop s{n}\nDay d{n}\nSum t{n}", f"s{n}", f"d{n}", f"t{n}") for n in range(100, 140)]
    return pd.DataFrame(rows, columns=["text", "Shop", "Day", "Sum"])


def leaning(question, context):
    """Lean on every shortcut at once."""
    if isinstance(context, list):
        context = "".join(context[-1:])
    elif "\n" in context:
        line = 0 if "sold" in question else 1 if "day" in question else 2
        return context.splitlines()[line].split()[-1]
    if "What is" in context or "4711" in context:
        return ""
    return next(iter(re.findall(r"code\d+", context.split(".")[0])), "")


def leaning_reply(prompt):
    *documents, question = prompt.split("\n\n")[1:]
    is_list = not documents[0] or documents[0].startswith("[1]")
    return leaning(question, documents if is_list else documents[0]) or "No answer."


@pytest.fixture(autouse=True)
def _workspace(hub, tiny_model, tmp_path, monkeypatch):
    """Work in an empty folder, with the tiny model under every name on the Hub, the default's included."""
    hub.folder = Path(tiny_model)
    monkeypatch.chdir(tmp_path)
    Path("my digits.py").write_text(DIGITS)


@pytest.fixture(scope="module")
def saved(finished, tmp_path_factory):
    """A run folder, and what `publish` and `export` make of it."""
    root = tmp_path_factory.mktemp("it's saved")
    debiasqa.publish(finished[0], out=root / "published", max_eval=4)
    debiasqa.export(finished[0], out=root / "export")
    return {"run": finished[0], "published": root / "published", "export": root / "export"}


@pytest.fixture
def as_biased(monkeypatch):
    """Have a random model advised as a biased one. It gets too few answers right for any verdict."""
    for_model = advice.for_model

    def advise(call, level, probe, *, own_places):
        return for_model(call, "biased", probe, own_places="fields" in call.arguments)

    monkeypatch.setattr(advice, "for_model", advise)


@pytest.fixture
def take(invoke):
    """Run the last line of some advice. Return what it gave, and the name of its command."""

    def run(text, **variables):
        line = text.splitlines()[-1].removeprefix("`").removesuffix("`")
        if line.startswith("debiasqa."):
            assert all(f"`{name}`" in text for name in variables if re.search(rf"[(=\[]{name}\b", line))
            return eval(line, {"debiasqa": debiasqa, **variables}), line.partition("(")[0].partition(".")[2]
        program, command, *arguments = shlex.split(line)
        done = invoke(command, *arguments, "--json")
        assert (program, done.exit_code) == ("debiasqa", 0), done.stderr
        return json.loads(done.stdout), command

    return run


def as_flags(keywords):
    flags = []
    for name, value in keywords.items():
        if name == "fields":
            flags += [f"--field={field}={question or ''}" for field, question in value.items()]
        elif name == "columns":
            flags.append("--columns=" + ",".join(map("=".join, value.items())))
        else:
            flags.append(f"--{name.replace('_', '-')}={value}")
    return flags


def plugins_of(result):
    return {plugin["name"]: plugin["options"] for plugin in result["plugins"]}


CASES = [
    (kind, shortcut, way)
    for kind in ("none", *EXTRACTIVE, "function", "language model")
    for shortcut in SHORTCUTS
    for way in ("command line", "DataFrame")
    if (kind, shortcut) != ("none", "order")  # Lists alone are never biased.
    and (kind, way) not in [("function", "command line"), ("loaded", "command line")]
]


@pytest.mark.parametrize(("kind", "shortcut", "way"), CASES)
def test_the_step_runs_as_printed(request, invoke, take, kind, shortcut, way):
    keywords = dict(SHORTCUTS[shortcut])
    table = receipts() if shortcut == "own places" else questions()
    variables = {"data": table}
    if kind in EXTRACTIVE:
        request.getfixturevalue("as_biased")
        keywords |= {"model": request.getfixturevalue("saved").get(kind, "someone/tiny"), "max_eval": 6}
    if kind == "loaded":
        variables |= {"model": tiny.model(), "tokenizer": tiny.tokenizer()}
        keywords |= {"model": variables["model"], "tokenizer": variables["tokenizer"]}
    elif kind == "function":
        keywords["model"] = variables["leaning"] = leaning
    elif kind == "language model":
        chat = request.getfixturevalue("chat")
        chat.reply = leaning_reply
        Path("my prompt.txt").write_text(PROMPT)
        keywords |= {"model": "openai:mock", "prompt": Path("my prompt.txt"), "max_eval": 24}

    if way == "DataFrame":
        findings = debiasqa.audit(table, **keywords)
    else:
        table.to_csv("my data's $HOME.csv", index=False, encoding="cp850")
        flags = as_flags(keywords | {"encoding": "cp850"})
        findings = json.loads(invoke("audit", "my data's $HOME.csv", *flags, "--json").stdout)
    verdict = (findings["model"] or findings)["verdict"]
    assert verdict["level"] == "biased" or kind in EXTRACTIVE
    assert ("In Python" in verdict["advice"]) == (way == "DataFrame")
    assert verdict["advice"].count("`data`") <= 1
    if shortcut == "own places":
        assert "only if the layout can change" in verdict["advice"]

    result, command = take(verdict["advice"], **variables)
    if command == "audit":
        same = ("questions", "invalid", "language", "shortcut")
        assert [result[key] for key in same] == [findings[key] for key in same]
        assert re.search("plugins.*(reread|reorder)", verdict["advice"].splitlines()[-1])
    else:
        config = result["config"]
        expected = {name: keywords.get(name) for name in ("columns", "distractors")}
        assert {name: config.get(name) for name in expected} == expected
        assert (config["language"], config["split"]) == (findings["language"], keywords.get("split", "auto"))
    if command == "run":
        against = keywords.get("shortcut")
        assert plugins_of(result).keys() == {"lm" if against else "rotate"}
        assert plugins_of(result).get("lm", {}).get("shortcut") == against
        assert (result["config"]["preset"] == "adapt") == (kind in EXTRACTIVE and kind != "export")
    if kind == "language model":
        assert all(asked["messages"][0]["content"].startswith("It's here") for asked in chat.requests)
    if kind in ("function", "language model") and shortcut == "position":
        assert result["conclusion"]["headline"].startswith("The model holds up")
    if kind in ("function", "language model") and shortcut == "order":
        assert "place" in plugins_of(result)


def test_the_terminal_prints_the_step_on_one_line_that_a_shell_reads_back(invoke):
    name = "a `b` [red]$c's " + "long " * 30 + ".csv"
    questions().to_csv(name, index=False)
    line = invoke("audit", name, *as_flags(READING)).stdout.splitlines()[-1]
    script = f"debiasqa() {{ printf '%s\\n' \"$@\"; }}; {line}"
    words = subprocess.run(["sh", "-c", script], capture_output=True, encoding="utf-8", check=True).stdout
    assert words.splitlines()[:3] == ["run", "--train", name]
    assert "--skip-invalid" in words.splitlines()


@pytest.mark.parametrize(
    "keywords",
    [
        {"prompt": "{documents}\n{question}"},
        {"columns": {"context": "Text, in full"}},
        {"fields": {"a=b": "What?"}},
        {"options": {"place.curve": [1, 2]}},
        {"model": Variable("reader")},
    ],
    ids=str,
)
def test_what_the_shell_cannot_say_is_written_in_python(keywords):
    [(name, value)] = keywords.items()
    assert written("audit", "x.csv", **keywords).endswith(f"\n`debiasqa.audit('x.csv', {name}={value!r})`")


def test_a_zero_and_a_name_with_a_dash_are_kept():
    step = written("evaluate", "-model", null_threshold=0.0, skip_invalid=False, options={"a.b": None})
    assert step == "`debiasqa evaluate ./-model --null-threshold 0.0 --set a.b=none`"


def test_the_step_for_a_function_keeps_within_the_audits_budget(take):
    calls = []

    def reader(question, context):
        calls.append(question)
        return leaning(question, context)

    questions().to_csv("data.csv", index=False)
    for keywords in (READING, SHORTCUTS["order"]):
        findings = debiasqa.audit("data.csv", model=reader, max_calls=150, **keywords)
        calls.clear()
        assert "max_calls=150" in findings["conclusion"]["advice"]
        take(findings["conclusion"]["advice"], reader=reader)
        assert 0 < len(calls) <= 150


@pytest.mark.usefixtures("as_biased")
def test_a_model_with_a_null_threshold_is_tried_with_it(take, abstaining):
    questions().to_csv("data.csv", index=False)
    text = debiasqa.audit("data.csv", model=abstaining, max_eval=4, **READING)["model"]["verdict"]["advice"]
    result, command = take(text)
    threshold = json.loads((abstaining / "result.json").read_text())["null_threshold"]
    assert (command, result["null_threshold"], list(plugins_of(result))) == (
        "evaluate",
        threshold,
        ["reread"],
    )


@pytest.mark.usefixtures("as_biased")
def test_a_plugin_in_memory_is_passed_again(take, tiny_model):
    class Halve(Plugin):
        @hookimpl
        def inference(self, logits):
            return logits / 2

    data = questions()
    findings = debiasqa.audit(data, model=tiny_model, plugins=[Halve], max_eval=4, **READING)
    result, _ = take(findings["model"]["verdict"]["advice"], data=data, Halve=Halve)
    assert result["model"]["rereading"]["f1_without"] == findings["model"]["f1_as_written"]


@pytest.mark.usefixtures("as_biased")
def test_a_model_that_rereading_does_not_cure_is_trained(take, tiny_model):
    data = questions()
    findings = debiasqa.audit(data, model=tiny_model, plugins="reread", max_eval=4, **READING)
    result, _ = take(findings["model"]["verdict"]["advice"], data=data)
    assert (list(plugins_of(result)), result["config"]["model"]) == (["rotate"], tiny_model)


def test_a_function_that_the_vote_does_not_cure_is_not_called_fine(take):
    def last_word_of_sentence_1(question, context):
        return context.split(".")[0].split()[-1]

    data = questions()
    verdict = debiasqa.audit(data, model=last_word_of_sentence_1, plugins="reread", **READING)["conclusion"]
    assert (verdict["level"], take(verdict["advice"], data=data)[1]) == ("biased", "run")


def test_a_run_hands_its_fields_to_the_step(take, tiny_model):
    receipts().to_csv("receipts.csv", index=False)
    trained = debiasqa.run(
        train="receipts.csv", model=tiny_model, out="run", epochs=1, **SHORTCUTS["own places"]
    )
    findings = debiasqa.audit("receipts.csv", model="run", max_eval=6)
    result, _ = take(findings["verdict"]["advice"])
    assert [result["config"][key] for key in ("fields", "split")] == [trained["config"]["fields"], "lines"]


def test_a_better_order_is_applied_by_a_plugin(take):
    def reader(question, documents):
        is_distracted = len(documents) > 3 and "1" in question
        return "doors" if is_distracted else seeing(1, 2, 3, 4)(question, documents)

    data = lists(60, 4)
    findings = debiasqa.audit(data, model=reader)
    assert "'top three'" in findings["conclusion"]["headline"]
    result, _ = take(findings["conclusion"]["advice"], data=data, reader=reader)
    assert result["model"]["f1_as_written"]["value"] == 100


def test_a_plugin_that_does_harm_is_left_out_with_its_options(take):
    data, reader = lists(30, 3), seeing(1)
    findings = debiasqa.audit(data, model=reader, plugins="reorder", options={"reorder.order": "reversed"})
    result, _ = take(findings["conclusion"]["advice"], data=data, reader=reader)
    assert [one["model"]["f1_as_written"]["value"] for one in (findings, result)] == [0, 100]


def test_the_step_for_order_writes_to_a_free_folder_that_mends_the_reader(chat, take):
    chat.reply = leaning_reply
    Path("placed").mkdir()
    Path("placed/mine.txt").touch()
    take(debiasqa.audit(write_lists(Path("a.json"), 12, 3), model="openai:mock")["conclusion"]["advice"])
    again = debiasqa.audit(lists(12, 3, first=50), model="placed-2")
    assert again["model"]["rereading"]["gain"]["value"] == 100


def test_passages_without_sentences_are_trained_against_by_word(take):
    text = " ".join(["oak elm ash fir"] * 30)
    data = [{"context": f"code{n} {text}", "question": f"{n} what?", "answer": f"code{n}"} for n in range(40)]
    verdict = debiasqa.audit(data)["verdict"]
    assert "--split lines" in verdict["advice"]
    assert plugins_of(take(verdict["advice"], data=data)[0])["lm"]["prior"] == "word"


def test_the_step_names_the_language_that_training_would_ask_for(take):
    rest = "山很高。羊在下面吃草。没有人来。"
    data = [
        {"context": f"代码是{n}号。{rest}", "question": "代码是什么？", "answer": f"{n}号"} for n in range(40)
    ]
    result, _ = take(debiasqa.audit(data)["verdict"]["advice"], data=data)
    assert result["config"]["language"] == "zh"
