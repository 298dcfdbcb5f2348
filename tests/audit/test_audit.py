import html
import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from debiasqa._audit.audit import audit
from debiasqa._audit.findings import conclusion
from debiasqa._audit.probe import probe
from debiasqa._audit.report.excerpts import Piece, pieces
from debiasqa._audit.verdicts import judge_model
from debiasqa._data.example import POSITIONS
from debiasqa._readers.model import Model, PostprocessedReader
from debiasqa._readers.reader import Reader
from debiasqa._shortcuts.placement import place
from debiasqa._shortcuts.registry import load_shortcut
from debiasqa._util.errors import DebiasQAError
from tests.helpers import example, fake_model, unanswerable
from tests.tiny import write_rows

MARKUP = '<b title="x">[red]&amp;{{7*7}}'


@pytest.fixture
def data(tmp_path):
    examples = [replace(example(f"{MARKUP}{i}"), question=f"{MARKUP}?") for i in range(20)]
    broken = replace(example(MARKUP), answers=("absent",))
    shifted = replace(example("shifted"), spans=((18, 24),))
    return write_rows(tmp_path / "train.jsonl", [*examples, broken, shifted, unanswerable("u")])


class FirstSentenceReader(Reader):
    has_logits = True

    def answer(self, examples, request):
        return fake_model(["1"])(examples)

    def describe(self):
        return SimpleNamespace(plugins=[])


@pytest.fixture
def loaded(monkeypatch):
    """Stand a German run that reads only first sentences in for the engine, and record how it is loaded."""
    calls = []

    class Run(Model):
        takes_plugins = True

        def load(self, settings):
            assert not getattr(settings, "whole_words", False)
            calls.append((self.name, settings))
            return PostprocessedReader(FirstSentenceReader())

    monkeypatch.setattr(
        "debiasqa._audit.audit.open_model", lambda model, *_: Run(model, {"language": "de"}, [])
    )
    return calls


def test_the_json_accounts_for_every_row(invoke, data):
    findings = json.loads(invoke("audit", data, "--json").stdout)
    assert findings == audit(data)
    assert [findings[key] for key in ("questions", "repaired", "invalid", "unanswerable")] == [22, 1, 1, 1]
    assert findings["answer_sentence"] == {"1": 21, "2": 0, "3": 0, "4": 0, "5+": 0}
    assert [row["id"] for row in findings["invalid_rows"]] == [MARKUP]
    assert (findings["verdict"]["level"], findings["model"]) == ("biased", None)


def test_the_advice_repeats_how_the_data_was_read(data):
    advice = audit(data, language="de", columns={"context": "context"})["verdict"]["advice"]
    assert "--plugins rotate" in advice
    assert advice.endswith("--language de --columns context=context --skip-invalid`")


def test_the_advice_asks_for_sentences_where_there_are_none(data, tmp_path):
    long = [example(i, sentences=20) for i in range(40)]
    run_on = [replace(e, context=e.context.replace(".", "")) for e in long]
    verdict = audit(write_rows(tmp_path / "run-on.jsonl", run_on))["verdict"]
    assert verdict["level"] == "biased"
    assert "sentence_starts" in verdict["advice"]
    assert "sentence_starts" not in audit(data)["verdict"]["advice"]


def test_a_model_is_loaded_as_asked_and_judged(invoke, data, loaded):
    result = invoke("audit", data, "--model=m", "--plugins=p", "--set=p.x=1", "--max-eval=15", "--json")
    findings = json.loads(result.stdout)
    assert findings == audit(data, model="m", plugins="p", options={"p.x": "1"}, max_eval=15)
    assert (loaded[0][0], loaded[0][1].plugins, loaded[0][1].options) == ("m", ["p"], {"p.x": "1"})
    assert findings["model"]["left_out"] == {"not in the sample": 6, "unanswerable": 1}
    assert findings["model"]["verdict"]["level"] == "biased"


def test_a_run_brings_its_language_unless_one_is_given(data, loaded):
    assert audit(data, model="m")["model"]["scorer"] == "mlqa-de"
    assert audit(data, model="m", language="en")["model"]["scorer"] == "squad"


def test_the_demo_is_skewed_in_training_only():
    assert [audit(f"demo:{split}")["verdict"]["level"] for split in ("train", "test")] == ["biased", "fine"]


@pytest.mark.parametrize(
    ("data_level", "model_level", "winner", "headline"),
    [
        ("fine", "biased", "model", "model"),
        ("biased", "biased", "model", "model"),
        ("fine", "fine", "model", "model"),
        ("fine", "inconclusive", "model", "model"),
        ("biased", "fine", "data", "The model holds up, but the data is skewed"),
        ("biased", "inconclusive", "data", "The model's test is inconclusive, but the data is skewed"),
    ],
)
def test_two_verdicts_make_one(data_level, model_level, winner, headline):
    data, model = (
        {"level": level, "headline": name, "reason": name, "advice": name}
        for name, level in (("data", data_level), ("model", model_level))
    )
    one = conclusion({"verdict": data, "model": {"verdict": model}})
    assert (one["advice"], one["level"]) == (winner, data_level if winner == "data" else model_level)
    assert one["headline"].startswith(headline)


def test_the_report_has_one_verdict_and_the_next_command(data, loaded, tmp_path):
    audit(data, model="m", report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'class="verdict (\w+)"', page) == ["biased"]
    assert re.search("<pre><code>debiasqa run .*--plugins rotate.*--model m.*</code></pre>", page)


def test_the_terminal_shows_one_verdict_and_users_text(invoke, data, loaded):
    output = invoke("audit", data, "--model", "m").stdout
    assert "The data is skewed" not in output
    for text in ("Sentence 1 holds", "The model leans", "Left out, unanswerable: 1", MARKUP):
        assert text in output


def test_the_report_is_self_contained_and_users_text_stays_text(data, loaded, tmp_path):
    path = tmp_path / "new" / "report.html"
    audit(data, model=MARKUP, report=path)
    page = path.read_text(encoding="utf-8")
    assert "<b title" not in page
    assert f"{MARKUP}?" in html.unescape(page)
    assert re.findall(r'(?:src|href)="([^,"]*)', page) == ["data:image/svg+xml;base64"] * 4
    for mark in ('"gold predicted">item01', '"gold">item01', '"predicted">Site'):
        assert f"<mark class={mark}</mark>" in page


@pytest.mark.parametrize("row", [unanswerable("u"), replace(example("a"), answers=("absent",))])
def test_a_file_with_nothing_to_measure_is_still_reported(invoke, tmp_path, row):
    result = invoke("audit", write_rows(tmp_path / "d.jsonl", [row]), "--report", tmp_path / "r.html")
    assert result.exit_code == 0
    assert "nothing to measure" in result.stdout
    assert "nothing to measure" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"model": "m", "report": "train.jsonl"}, "ends in .html"),
        ({"model": "m", "report": "train.jsonl/r.html"}, "not a writable folder"),
        ({"model": "m", "max_eval": 0}, "at least 1"),
        ({"model": "m", "language": "german"}, "language code"),
        ({"plugins": "p"}, "Add `model`"),
    ],
)
def test_mistakes_are_refused_before_a_model_loads(data, loaded, monkeypatch, settings, cause):
    monkeypatch.chdir(Path(data).parent)
    with pytest.raises(DebiasQAError, match=cause):
        audit(data, **settings)
    assert not loaded


def test_overlapping_spans_are_marked_apart():
    assert pieces("abcdef", (1, 4), (3, 6)) == [
        Piece("a"),
        Piece("bc", gold=True),
        Piece("d", gold=True, predicted=True),
        Piece("ef", predicted=True),
    ]


def test_a_long_passage_is_shortened_and_says_so():
    result = pieces("x" * 5000 + "gold", (5000, 5004), None)
    assert result == [Piece("x" * 300), Piece("", skipped=4400), Piece("x" * 300), Piece("gold", gold=True)]


@pytest.mark.parametrize(
    ("with_plugin", "without", "level"),
    [(POSITIONS, ["1"], "fine"), (POSITIONS[1:], POSITIONS, "biased"), ([], [], "inconclusive")],
)
def test_a_plugin_that_rereads_is_judged_on_the_passages_as_written(with_plugin, without, level):
    placements = place([example(i, answer_in=1 + i % 5) for i in range(200)], None)
    measured = probe(placements, fake_model(with_plugin), without=("reread", fake_model(without)))
    assert judge_model(measured, load_shortcut()).level == level
    assert measured.rereading.gain.value == pytest.approx(20 * (len(with_plugin) - len(without)))


def test_the_audit_of_reread_compares_it_with_one_reading(finished, recipe, monkeypatch):
    monkeypatch.setattr("debiasqa._audit.verdicts._MIN_F1", 0)
    rereads, once = (audit(recipe["eval"], model=finished[0], plugins=p)["model"] for p in ("reread", "none"))
    assert rereads["rereading"]["f1_without"] == once["f1_as_written"]
    assert "by construction" in rereads["verdict"]["reason"]
    assert once["rereading"] is None
