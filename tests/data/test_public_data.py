"""Checks against published data sets, which are read from the folder that DEBIASQA_TEST_DATA names."""

import json
from collections import Counter

import pytest

from debiasqa._data.corpus import load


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
def test_loads_whole(public_data, file, questions, unanswerable, repaired):
    corpus = load(public_data(file))
    assert (len(corpus.examples), corpus.repaired, corpus.invalid) == (questions, repaired, [])
    assert sum(not example.spans for example in corpus.examples) == unanswerable


@pytest.mark.parametrize("language", ["en", "de", "zh", "th"])
def test_only_thai_lacks_sentence_marks(public_data, caplog, language):
    corpus = load(public_data(f"xquad/xquad.{language}.json"), language=language)
    assert (len(corpus.examples), corpus.repaired) == (1190, 0)
    assert ("no sentence marks" in caplog.text) == (language == "th")


def test_first_sentence_agrees_with_the_published_split(public_data):
    examples = load(public_data("squad/dev-v1.1.json")).examples
    published = set(json.loads((public_data("squad/dev-first-sentence-ids.json")).read_bytes()))
    assert len(examples) == 10570
    assert sum((e.position == "1") == (e.id in published) for e in examples) >= 0.99 * len(examples)


def test_training_positions(public_data):
    positions = Counter(e.training_position for e in load(public_data("squad/train-sample.json")).examples)
    assert positions == {"1": 6722, "2": 4675, "3": 3189, "4": 2055, "5+": 2340}


def test_mrqa_as_the_hub_strips_it_has_the_same_answers(public_data, tmp_path):
    original = public_data("other/mrqa-drop-dev.jsonl")
    passages = [json.loads(line) for line in original.read_text(encoding="utf-8").splitlines()[1:]]
    stripped = [passage | {"context": passage["context"].strip()} for passage in passages]
    (tmp_path / "hub.json").write_text(json.dumps(stripped))
    hub = load(tmp_path / "hub.json")
    texts = [
        [[e.context[a:b] for a, b in e.spans] for e in corpus.examples] for corpus in (hub, load(original))
    ]
    assert (texts[0], hub.repaired) == (texts[1], 41)
