"""Questions with several documents, in each layout that retrievers and data sets use."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._data.corpus import load
from debiasqa._data.distractors import with_distractors
from debiasqa._data.sampling import fingerprint
from tests.helpers import example, lists, read

Q = "Who dug the well?"
TEXTS = ["The barn is red. It leaks.", "A well lies here. Ilse Marr dug it.", "Nobody farms the hill."]
TITLES = ["Barn", "Well", "Hill"]
SENTENCES = [["The barn is red.", " It leaks."], ["A well lies here.", "Ilse Marr dug it."], [TEXTS[2]]]
MARKS = [False, True, False]


def objects(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


ASKED = {"question": Q, "answers": ["Ilse Marr"]}
LAYOUTS = {
    "texts": ASKED | {"documents": TEXTS},
    "under context": ASKED | {"context": TEXTS},
    "dpr": ASKED | {"ctxs": objects(title=TITLES, text=TEXTS, has_answer=MARKS, score=["3", "2", "1"])},
    "lost in the middle": ASKED | {"ctxs": objects(text=TEXTS, hasanswer=[True] * 3, isgold=MARKS)},
    "hotpotqa": ASKED
    | {"context": list(map(list, zip(TITLES, SENTENCES, strict=True))), "supporting_facts": [["Well", 1]]},
    "hotpotqa hub": ASKED
    | {
        "context": {"title": TITLES, "sentences": SENTENCES},
        "supporting_facts": {"title": ["Well"], "sent_id": [1]},
    },
    "ms marco": {
        "query": Q,
        "answers": ["Ilse Marr"],
        "passages": objects(passage_text=TEXTS, is_selected=[0, 1, 0]),
    },
    "ms marco hub": {
        "query": Q,
        "answers": ["Ilse Marr"],
        "passages": {"passage_text": TEXTS, "is_selected": [0, 1, 0]},
    },
    "musique": ASKED | {"paragraphs": objects(paragraph_text=TEXTS, is_supporting=MARKS)},
    "langchain": ASKED | {"docs": objects(page_content=TEXTS, metadata=[{"title": t} for t in TITLES])},
    "ragas": {"user_input": Q, "reference": "Ilse Marr", "reference_contexts": TEXTS},
    "ragas results": {
        "user_input": Q,
        "reference": "Ilse Marr",
        "reference_contexts": TEXTS[1:2],
        "retrieved_contexts": TEXTS,
    },
    "ragas 0.1": {"question": Q, "answer": "The barn", "ground_truth": "Ilse Marr", "contexts": TEXTS},
    "triviaqa": {
        "question": Q,
        "answer": {"value": "Ilse Marr", "aliases": ["Ilse Marr"], "type": "FreeForm"},
        "search_results": {"description": ["a", "b"], "search_context": TEXTS[1:]},
        "entity_pages": {"title": TITLES[:1], "wiki_context": TEXTS[:1]},
    },
}
SAVES = {
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "json": lambda frame, path: frame.to_json(path),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def only(row, **how):
    [question] = load([row], **how).examples
    return question


@pytest.mark.parametrize("suffix", SAVES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_question(layout, suffix, tmp_path):
    SAVES[suffix](pd.DataFrame([LAYOUTS[layout]]), path := tmp_path / f"data.{suffix}")
    [question] = load(path).examples
    assert (question.question, question.answers, question.position) == (Q, ("Ilse Marr",), "2")
    assert [(d.text, d.gold) for d in question.documents] == list(zip(TEXTS, MARKS, strict=True))


def test_titles_ids_and_dprs_training_layout():
    for layout in ("dpr", "hotpotqa", "hotpotqa hub", "langchain"):
        assert [document.title for document in only(LAYOUTS[layout]).documents] == TITLES
    assert only(LAYOUTS["hotpotqa"] | {"_id": "5f"}).id == "5f"
    assert only(LAYOUTS["ms marco"] | {"query_id": 7}).id == "7"
    a, b, c = objects(text=TEXTS)
    training = only(ASKED | {"positive_ctxs": [a], "negative_ctxs": [b], "hard_negative_ctxs": [c]})
    assert [(d.text, d.gold) for d in training.documents] == [
        (TEXTS[0], True),
        (TEXTS[2], False),
        (TEXTS[1], False),
    ]
    assert only(ASKED | {"hits": TEXTS}, columns={"documents": "hits"}).position == "2"


@pytest.mark.parametrize(
    ("answer", "text", "holds"),
    [
        ("ilse  marr", "By Ilse\nMarr.", True),
        ("12", "It has 212 steps.", False),
        ("no", "There is no gate.", False),
        ("Rene\u0301", "Ren\u00e9 dug it.", True),
        ("北京", "他住在北京市。", True),
    ],
)
def test_an_unmarked_document_is_gold_if_it_holds_the_answer(answer, text, holds):
    question = only({"question": Q, "answer": answer, "documents": [text]})
    assert (question.answers, question.documents[0].gold) == ((answer,), holds)


def test_unanswerable_questions_empty_lists_and_lone_passages_are_kept():
    rows = [
        {"question": Q, "answers": ["No Answer Present."], "documents": TEXTS},
        ASKED | {"documents": []},
        ASKED | {"documents": TEXTS[1]},
    ]
    assert [(e.answers, len(e.documents), e.position) for e in load(rows).examples] == [
        ((), 3, None),
        (("Ilse Marr",), 0, None),
        (("Ilse Marr",), 1, "1"),
    ]


def test_an_unreadable_document_keeps_its_place_and_is_counted():
    corpus = load([ASKED | {"documents": [None, {"url": "x"}, " ", TEXTS[1]]}])
    assert (corpus.examples[0].position, corpus.repaired) == ("4", 1)


@pytest.mark.parametrize(
    ("cell", "cause"), [(repr(TEXTS)[:50], "cut short"), ([{"id": 1}, {"id": 2}], "no document has a text")]
)
def test_a_list_that_cannot_be_read_is_refused(cell, cause):
    with pytest.raises(DebiasQAError, match=cause):
        load([ASKED | {"context": cell}])


def test_a_passage_that_opens_with_a_short_list_is_one_passage():
    passage = f'["Lantern", "Quay"] were its first titles. {TEXTS[1]}'
    example = load([ASKED | {"context": passage}]).examples[0]
    assert (example.context, example.documents) == (passage, None)


@pytest.mark.parametrize(
    "passage", ["[1] Ilse Marr dug it.", '["Wells"] is by Ilse Marr.', '{"by": "Ilse Marr"}']
)
def test_a_passage_stays_one_whatever_stands_beside_it(passage):
    question = only(ASKED | {"context": passage, "documents": TEXTS})
    assert (question.context, question.documents) == (passage, None)


def test_titles_and_marks_are_part_of_the_datas_identity():
    other_mark = ASKED | {"ctxs": objects(text=TEXTS, isgold=[True, False, False])}
    assert len({fingerprint([only(row)]) for row in (LAYOUTS["texts"], LAYOUTS["dpr"], other_mark)}) == 3


@given(st.lists(st.booleans(), min_size=1, max_size=8), st.integers(0, 7))
def test_moving_the_gold_document_leaves_it_the_only_one(holding, place):
    texts = [f"{n} says {'Ilse Marr' if holds else 'little'}." for n, holds in enumerate(holding)]
    moved = only(ASKED | {"documents": texts}).with_gold_at(place := place % len(texts))
    if len(set(holding)) == 1:
        assert moved is None
    else:
        assert ["Marr" in d.text for d in moved.documents] == [n == place for n in range(len(texts))]
        assert moved.documents[place].text == texts[holding.index(True)]


def test_a_multi_hop_question_keeps_its_other_step():
    moved = only(LAYOUTS["hotpotqa"] | {"supporting_facts": [["Barn", 0], ["Well", 1]]}).with_gold_at(2)
    assert [document.title for document in moved.documents] == ["Barn", "Hill", "Well"]


def test_distractors_are_the_most_similar_passages_without_the_answer():
    passages = [
        "Ilse Marr dug the well.",
        "Ilse Marr dug a second well.",
        "Who dug the old well?",
        "Rain fell.",
        "The barn.",
    ]
    source = load([{"question": Q, "context": p, "answer": p[:9]} for p in passages]).examples
    [question] = with_distractors(source[:1], 2, source)
    assert [(d.text, d.gold) for d in question.documents] == [
        (passages[2], False),
        (passages[0], True),
        (passages[4], False),
    ]
    for examples, cause in (([question], "have documents already"), ([example(1)], "only one")):
        with pytest.raises(DebiasQAError, match=cause):
            with_distractors(examples, 2, examples)


def test_a_run_trains_on_the_documents_that_hold_the_answer(recipe, tmp_path, invoke, caplog):
    rows = [*lists(6, gold_at=1), *lists(2, gold_at=None, first=6)]
    data = tmp_path / "lists.json"
    data.write_text(json.dumps([*lists(6, gold_at=1, first=8), *lists(2, gold_at=None, first=14)]))
    debiasqa.run(**recipe | {"train": rows, "eval": data}, plugins="lm,cfeqa", out=tmp_path / "run")
    result = read(tmp_path / "run")
    assert "2 of 8 questions have none, and are left out: q6, q7" in caplog.text
    assert result["data"]["train"]["questions"] == 6
    assert list(result["data"]["train"]["skipped"]) == ["q6", "q7"]
    assert result["scores"]["lists"]["all"]["n"] == 8
    assert result["scores"]["lists"]["by_sentence"]["2"]["n"] == 6
    assert "document 2" in invoke("score", data, tmp_path / "run/predictions/lists.json").stdout
    with pytest.raises(DebiasQAError, match="word for word"):
        debiasqa.run(**recipe | {"train": rows[6:]}, out=tmp_path / "other")
