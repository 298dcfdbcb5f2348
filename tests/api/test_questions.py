"""`load_questions` gives what `run` trains on, in the layout of SQuAD on the Hub."""

import json

import pandas as pd
import pyarrow as pa
import pytest

import debiasqa
from debiasqa import DebiasQAError, load_questions
from tests import tiny
from tests.helpers import example, with_hook


def trained_on(monkeypatch, tmp_path, **settings):
    """Start a run, and return its first epoch's questions as they are about to be cut into windows."""
    seen = []

    def spy(self, examples, **_):
        seen.extend((e.id, e.context, [start for start, _ in e.spans]) for e in examples)
        raise InterruptedError

    monkeypatch.setattr("debiasqa._windows.windows.Windower.cut", spy)
    with pytest.raises(InterruptedError):
        debiasqa.run(out=tmp_path / "run", **settings)
    return seen


@pytest.mark.parametrize("unanswerable", [0, 0.3])
@pytest.mark.parametrize(
    "settings",
    [
        {"answer_sentence": 1},
        {"answer_sentence": 2, "answer_share": 0.5, "plugins": "rotate", "seed": 3},
        {"plugins": "rotate", "options": {"rotate.share": 1}},
    ],
)
def test_it_draws_the_questions_of_a_run(recipe, tmp_path, monkeypatch, settings, unanswerable):
    source = tiny.write_rows(tmp_path / "train.jsonl", tiny.examples(90, 5, unanswerable))
    loaded = load_questions(source, max_questions=12, **settings)
    expected = trained_on(monkeypatch, tmp_path, **recipe | {"train": source}, max_train=12, **settings)
    assert [(row["id"], row["context"], row["answers"]["answer_start"]) for row in loaded] == expected
    assert len(expected) == 12


@pytest.mark.parametrize("size", [None, 29, 1000])
def test_no_question_is_lost_to_a_threshold(tmp_path, size):
    examples = tiny.examples(30, 5, unanswerable=0.3)
    loaded = load_questions(tiny.write_rows(tmp_path / "test.jsonl", examples), max_questions=size)
    assert len(loaded) == min(size or 30, 30)
    assert {"text": [], "answer_start": []} in list(loaded["answers"])


def test_the_columns_have_the_hubs_types(recipe):
    texts = [(name, pa.string()) for name in ("id", "title", "context", "question")]
    answers = pa.struct([("text", pa.list_(pa.string())), ("answer_start", pa.list_(pa.int32()))])
    assert load_questions(recipe["eval"]).features.arrow_schema == pa.schema([*texts, ("answers", answers)])


def test_rotation_moves_the_answers_with_their_offsets_and_follows_the_seed(tmp_path):
    source = tiny.write_rows(tmp_path / "train.jsonl", [example(number) for number in range(40)])
    rotated = load_questions(source, 1, None, "rotate", 1)
    starts = [row["answers"]["answer_start"][0] for row in rotated]
    assert [row["context"].index("item01") for row in rotated] == starts
    assert {row["answers"]["text"][0] for row in rotated} == {"item01"}
    assert sum(start > 30 for start in starts) > 15
    assert rotated.to_list() == load_questions(source, plugins="rotate", seed=1).to_list()
    assert rotated.to_list() != load_questions(source, plugins="rotate", seed=2).to_list()
    assert debiasqa.audit(rotated)["questions"] == 40


def test_titles_are_kept_from_a_nested_file_and_from_a_data_set(tmp_path):
    def article(title, passage):
        question = {"id": title, "question": "When?", "answers": [{"text": "1969", "answer_start": 10}]}
        return {"title": title, "paragraphs": [{"context": passage, "qas": [question]}]}

    articles = [article("Café", "It opened 1969. It seats 40."), article("Inn", "It closed 1969. It fell.")]
    (path := tmp_path / "squad.json").write_text(json.dumps({"data": articles}))
    loaded = load_questions(path, plugins="rotate")
    assert list(loaded["title"]) == list(load_questions(loaded)["title"]) == ["Café", "Inn"]


def test_the_reading_keywords_apply(tmp_path):
    rows = [("Ada Ltd\nTotal 5", "How much?", "5"), ("Bo Ltd\nTotal 6", "How much?", "7")]
    frame = pd.DataFrame(rows, columns=["Scan", "question", "answer"])
    reading = {"columns": {"context": "Scan"}, "skip_invalid": True}
    assert list(load_questions(frame, 2, split="lines", **reading)["answers"]) == [
        {"text": ["5"], "answer_start": [14]}
    ]
    with pytest.raises(DebiasQAError, match=r"no question .* in sentence 2"):
        load_questions(frame, 2, split="sentences", **reading)
    with pytest.raises(DebiasQAError, match="skip_invalid"):
        load_questions(frame, columns={"context": "Scan"})

    (path := tmp_path / "forms.csv").write_text(
        "title,text,total,tax\nBill,Total 5 €,5,\n", encoding="cp1252"
    )
    loaded = load_questions(path, fields={"total": "How much?", "tax": "What tax?"}, encoding="cp1252")
    assert [(row["title"], row["context"], row["question"], row["answers"]["text"]) for row in loaded] == [
        ("Bill", "Total 5 €", "How much?", ["5"]),
        ("Bill", "Total 5 €", "What tax?", []),
    ]


def test_an_answer_that_the_layout_cannot_hold_is_reported(caplog):
    rows = [{"id": "a", "question": "When?", "context": "In 1969.", "answers": ["1969", "the sixties"]}]
    assert list(load_questions(rows)["answers"]) == [{"text": ["1969"], "answer_start": [3]}]
    assert "no place in the passage, which is left out: a." in caplog.text


def test_a_plugin_that_acts_on_a_model_is_refused(recipe, install):
    halfway = with_hook(
        "examples", lambda self, examples: examples, loss=debiasqa.hookimpl(lambda self: None)
    )
    install(halfway=halfway)
    for plugins, cause in {
        "rotate,lm": "'lm' .*logits",
        "reread": "'reread'",
        "halfway": r"\(loss\)",
    }.items():
        with pytest.raises(DebiasQAError, match=f"{cause}.* only changes the examples"):
            load_questions(recipe["train"], plugins=plugins)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_questions": 0}, "`max_questions` must be"),
        ({"answer_sentence": 7}, "`answer_sentence` cannot be"),
        ({"answer_share": 0.5}, "Name it with `answer_sentence`"),
        ({"options": {"rotate.share": 1}}, "rotate"),
    ],
)
def test_a_wrong_setting_is_named(recipe, settings, message):
    with pytest.raises(DebiasQAError, match=message):
        load_questions(recipe["train"], **settings)
