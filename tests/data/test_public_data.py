"""Checks against published data sets, which are read from the folder that DEBIASQA_TEST_DATA names."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest

from debiasqa._data.corpus import load

FOLDER = Path(os.environ.get("DEBIASQA_TEST_DATA", ""))
pytestmark = pytest.mark.skipif(
    not os.environ.get("DEBIASQA_TEST_DATA"), reason="DEBIASQA_TEST_DATA is not set"
)


@pytest.mark.parametrize(
    ("file", "questions", "unanswerable", "repaired"),
    [
        ("squad/dev-v2.0-half.json", 6078, 3168, 0),
        ("other/covid-qa.json", 1380, 0, 234),
        ("other/mrqa-squad-dev.jsonl.gz", 10507, 0, 0),
        ("other/mrqa-drop-dev.jsonl", 1503, 0, 0),
        ("other/squadshifts-reddit.json", 9803, 0, 0),
        ("other/addsent.json", 3560, 0, 0),
    ],
)
def test_loads_whole(file, questions, unanswerable, repaired):
    corpus = load(FOLDER / file)
    assert (len(corpus.examples), corpus.repaired, corpus.invalid) == (questions, repaired, [])
    assert sum(not example.spans for example in corpus.examples) == unanswerable


@pytest.mark.parametrize("language", ["en", "de", "zh", "th"])
def test_only_thai_lacks_sentence_marks(caplog, language):
    corpus = load(FOLDER / f"xquad/xquad.{language}.json", language=language)
    assert (len(corpus.examples), corpus.repaired) == (1190, 0)
    assert ("no sentence marks" in caplog.text) == (language == "th")


def test_first_sentence_agrees_with_the_published_split():
    examples = load(FOLDER / "squad/dev-v1.1.json").examples
    published = set(json.loads((FOLDER / "squad/dev-first-sentence-ids.json").read_bytes()))
    assert len(examples) == 10570
    assert sum((e.position == "1") == (e.id in published) for e in examples) >= 0.99 * len(examples)


def test_training_positions():
    positions = Counter(e.training_position for e in load(FOLDER / "squad/train-sample.json").examples)
    assert positions == {"1": 6722, "2": 4675, "3": 3189, "4": 2055, "5+": 2340}


def test_mrqa_as_the_hub_strips_it_has_the_same_answers(tmp_path):
    original = FOLDER / "other/mrqa-drop-dev.jsonl"
    passages = [json.loads(line) for line in original.read_text(encoding="utf-8").splitlines()[1:]]
    stripped = [passage | {"context": passage["context"].strip()} for passage in passages]
    (tmp_path / "hub.json").write_text(json.dumps(stripped))
    hub = load(tmp_path / "hub.json")
    texts = [
        [[e.context[a:b] for a, b in e.spans] for e in corpus.examples] for corpus in (hub, load(original))
    ]
    assert (texts[0], hub.repaired) == (texts[1], 41)
