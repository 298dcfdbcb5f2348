"""The setting `split`: who remembers it, and what was stored without it."""

import json
import random
import shutil
from pathlib import Path

import pytest

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._data import corpus
from debiasqa._data.sentences import sentence_starts
from debiasqa._readers.open import open_model
from debiasqa._store.settings import AnswerSettings
from tests import tiny
from tests.helpers import edit, grid, read, stop

RECIPE = {"train": "train.json", "eval": "test.json", "max_length": 64, "batch_size": 6, "device": "cpu"}


def forms(count, seed):
    """Forms of four lines with no full stop. Each asks for the value on its third line."""
    rng = random.Random(seed)
    rows = []
    for number in range(count):
        words = rng.sample(tiny.WORDS[:12], 8)
        lines = [
            f"{label.title()}: {value.title()}" for label, value in zip(words[:4], words[4:], strict=True)
        ]
        row = {"context": "\n".join(lines), "question": f"what {words[2]}?", "answer": words[6].title()}
        rows.append({"id": f"{seed}-{number}", **row})
    return rows


@pytest.fixture(autouse=True)
def _among_forms(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.json").write_text(json.dumps(forms(24, 1)))
    Path("test.json").write_text(json.dumps(forms(8, 2)))


def in_first_sentence(result):
    return result["scores"]["test"]["first"]["n"]


def store_without_split(monkeypatch, write):
    """Leave what a version without the setting left: sentencex's sentences, and no such key."""
    with monkeypatch.context() as patch:
        patch.setattr(
            corpus, "sentence_starts", lambda text, language, _: sentence_starts(text, language, None)
        )
        write()

    def forget(document):
        del document["config"]["split"]
        for identity in (document.get("identity"), (document.get("cell") or {}).get("asked")):
            if identity:
                del identity["settings"]["split"]

    for name in ("result", "run", "export", "debiasqa"):
        for path in Path().rglob(f"{name}.json"):
            edit(path, forget)


def split_of(model, **given):
    return open_model(model).settings(AnswerSettings, given).split


def test_a_corpus_counts_the_passages_that_were_split_by_line():
    prose = {"id": "prose", "context": "It rose. It fell.", "question": "What then?", "answer": "fell"}
    own = forms(1, 3)[0] | {"sentence_starts": [0, 4]}
    rows = [*forms(2, 1), prose, own]
    loaded = {split: corpus.load(rows, split=split) for split in ("auto", "sentences", "lines")}
    assert [(one.passages_by_line, one.passages) for one in loaded.values()] == [(2, 3), (0, 3), (3, 3)]
    assert [len(example.sentences) for example in loaded["auto"].examples] == [4, 4, 2, 2]
    assert [len(example.sentences) for example in loaded["lines"].examples] == [4, 4, 1, 2]
    with pytest.raises(DebiasQAError, match="Did you mean 'lines'"):
        corpus.load(rows, split="line")


def test_a_run_its_export_and_its_published_folder_remember_the_split(tiny_model):
    assert in_first_sentence(debiasqa.evaluate(tiny_model, eval="test.json", max_length=64)) == 0
    assert in_first_sentence(debiasqa.run(model=tiny_model, split="sentences", out="run", **RECIPE)) == 8
    debiasqa.export("run", out="export")
    debiasqa.publish("run", out="published", audit="none")
    for model in ("run", "export", "published"):
        assert in_first_sentence(debiasqa.evaluate(model, eval="test.json")) == 8
        assert in_first_sentence(debiasqa.evaluate(model, eval="test.json", split="auto")) == 0
    assert debiasqa.leaderboard("run", verify=True)["verified"] == 1
    with pytest.raises(DebiasQAError, match="`split` was 'sentences', and is now 'auto'"):
        debiasqa.run(model=tiny_model, out="run", resume=True, **RECIPE)


def test_what_was_stored_without_the_setting_keeps_its_sentences(tiny_model, monkeypatch):
    def write():
        debiasqa.run(model=tiny_model, out="run", **RECIPE)
        debiasqa.export("run", out="export")
        debiasqa.publish("run", out="published", audit="none")

    store_without_split(monkeypatch, write)
    stored = read(Path("run"))
    for model in ("run", "export", "published"):
        again = debiasqa.evaluate(model, eval="test.json")
        assert again["data"]["eval/test"]["sha256"] == stored["data"]["eval/test"]["sha256"]
        assert (split_of(model), split_of(model, split="lines")) == (None, "lines")
    assert debiasqa.leaderboard("run", verify=True)["verified"] == 1
    assert debiasqa.run(out="run", resume=True)["scores"] == stored["scores"]
    debiasqa.publish("run", out="republished")
    assert split_of("republished") is None

    tuned = debiasqa.run(model="run", out="tuned", **RECIPE)
    assert (tuned["config"]["split"], in_first_sentence(tuned)) == ("auto", 0)


@pytest.mark.parametrize("bare", [True, False])
def test_a_run_that_began_without_the_setting_resumes(tiny_model, monkeypatch, bare):
    settings = {"model": tiny_model, **RECIPE}
    store_without_split(monkeypatch, lambda: stop(monkeypatch, out="run", **settings))
    assert in_first_sentence(debiasqa.run(out="run", resume=True, **({} if bare else settings))) == 8


def test_a_suite_that_was_stored_without_the_setting_is_finished_and_takes_new_seeds(tiny_model, monkeypatch):
    shutil.copytree(tiny_model, "start")
    head = '[data]\ntrain = "train.json"\ndev = "test.json"\n[settings]\nmodel = "start"\nmax_length = 64\n'
    suite = Path("suite.toml")
    suite.write_text(head + grid("none", more='subsets = ["all"]\n'))
    store_without_split(monkeypatch, lambda: debiasqa.bench(suite, out="results", device="cpu"))
    cells = debiasqa.bench(suite, out="results", dry_run=True)["cells"]
    assert [cell["state"] for cell in cells] == ["finished"]
    suite.write_text(suite.read_text() + "seeds = [0, 1]\n")
    debiasqa.bench(suite, out="results", device="cpu")
    assert [row["seeds"] for row in debiasqa.leaderboard("results", verify=True)["rows"]] == [2]


def test_results_with_and_without_the_setting_share_a_row_on_prose(recipe, monkeypatch):
    store_without_split(monkeypatch, lambda: debiasqa.run(out="runs/stored", **recipe))
    debiasqa.run(out="runs/new", seed=1, **recipe)
    assert [row["seeds"] for row in debiasqa.leaderboard("runs", verify=True)["rows"]] == [2]
