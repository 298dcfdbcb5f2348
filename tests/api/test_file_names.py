"""A file's name where `predict` takes a text."""

import pytest

import debiasqa
from debiasqa import DebiasQAError


@pytest.mark.parametrize("argument", ["question", "context"])
@pytest.mark.parametrize("name", ["notes.txt", "my notes", "missing/Report.PDF"])
def test_it_is_refused_whether_or_not_the_file_exists(tiny_model, tmp_path, monkeypatch, argument, name):
    monkeypatch.chdir(tmp_path)
    for file in ("notes.txt", "my notes"):
        (tmp_path / file).write_text("oak")
    with pytest.raises(DebiasQAError, match=f"`{argument}` takes the text itself, and {name} is"):
        debiasqa.predict(tiny_model, **{"question": "what?", "context": "oak", argument: name})


@pytest.mark.parametrize("context", ["oak is in notes.txt", "oak " * 2000, "oak\0"], ids=range(3))
def test_a_passage_is_not_taken_for_one(tiny_model, context):
    [answer] = debiasqa.predict(tiny_model, question="what?", context=context, null_threshold=1e6)["answers"]
    assert answer["text"] == context[answer["start"] : answer["end"]] != ""
