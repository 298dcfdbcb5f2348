"""`Answerer.extract`: a value or none for each field of a document."""

import pickle
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import debiasqa
from debiasqa import Answer, Answerer, DebiasQAError
from debiasqa._data.sentences import sentence_starts
from debiasqa._readers.extractive.reader import ExtractiveReader
from debiasqa._readers.extractive.whole_values import whole_value

STORED = Path(__file__).parents[1] / "stored/release-0dd9d0d"
FIELDS = {"tree": "what oak?", "crop": "what rye?"}
FORM = "Oak elm\nAsh fir\nRye oat\nPea gum"


def second_word(question, context):
    return context.split()[1] if "oak" in question else ""


@pytest.fixture(scope="module")
def form_run(tmp_path_factory, recipe):
    """A run that was trained on a table of fields, split by line."""
    rows = [
        {"text": f"Oak {tree}\nRye {crop}\nCafe", "tree": tree, "crop": crop}
        for tree in ("elm", "ash", "fir", "yew")
        for crop in ("oat", "pea", "gum")
    ]
    out = tmp_path_factory.mktemp("forms")
    debiasqa.run(out=out, **recipe | {"train": rows[:9], "eval": rows[9:]}, fields=FIELDS, split="lines")
    return out


@pytest.fixture
def asked(monkeypatch):
    """The examples of each call of an extractive reader."""
    calls, answer_each = [], ExtractiveReader.answer_each

    def spy(readers, examples, request):
        calls.append(examples)
        return answer_each(readers, examples, request)

    monkeypatch.setattr(ExtractiveReader, "answer_each", staticmethod(spy))
    return calls


@pytest.mark.parametrize(
    "model",
    [STORED / "start", STORED / "confident", STORED / "export", second_word, "openai:mock"],
    ids=["checkpoint", "run", "export", "function", "language model"],
)
def test_every_kind_of_model_gives_each_field_the_answer_to_its_question(model, chat):
    chat.reply = lambda prompt: "oat" if "what rye?" in prompt else "no answer"
    answerer = pickle.loads(pickle.dumps(Answerer(model)))
    values = answerer.extract(FORM, FIELDS)
    assert list(values) == ["tree", "crop"]
    for name, value in values.items():
        answer = answerer.answer(FIELDS[name], FORM)
        assert (value.id, value.text, value.start, value.end) == (
            f"0:{name}",
            answer.text,
            answer.start,
            answer.end,
        )
        assert value.confidence == pytest.approx(answer.confidence, abs=1e-4)


@pytest.mark.parametrize("kind", ["run", "published", pytest.param("export", marks=pytest.mark.slow)])
def test_a_saved_model_asks_its_own_fields_in_one_batch(form_run, kind, tmp_path, request):
    folder = form_run if kind == "run" else tmp_path / kind
    if kind == "published":
        debiasqa.publish(form_run, out=folder, audit="none")
    if kind == "export":
        debiasqa.export(form_run, out=folder)
    asked = request.getfixturevalue("asked")
    assert list(Answerer(folder).extract("Oak elm. Ash.\nRye oat.")) == ["tree", "crop"]
    [examples] = asked
    assert [(e.question, e.sentence_starts) for e in examples] == [(q, (0, 14)) for q in FIELDS.values()]


def test_given_fields_replace_the_models_own_and_a_known_name_keeps_its_question(form_run, asked):
    assert list(Answerer(form_run).extract(FORM, ["crop", "due_date"])) == ["crop", "due_date"]
    assert list(Answerer(form_run, fields="tree").extract(FORM)) == ["tree"]
    assert [e.question for call in asked for e in call] == ["what rye?", "What is the due date?", "what oak?"]


@pytest.mark.parametrize("split", ["lines", "sentences"])
def test_split_reaches_every_way_of_answering(form_run, asked, split):
    text = "Oak elm. Ash fir\nand rye oat."
    starts = {name: sentence_starts(text, "en", name) for name in ("lines", "sentences")}
    assert starts["lines"] != starts["sentences"]
    Answerer(form_run, split=split).answer("what?", text)
    debiasqa.predict(form_run, question="what?", context=text, split=split)
    debiasqa.predict(form_run, input=[{"question": "what?", "context": text}], split=split)
    debiasqa.pipeline(model=form_run)(question="what?", context=text)
    assert [e.sentence_starts for [e] in asked] == [starts[split]] * 3 + [starts["lines"]]


def test_blank_and_repeated_documents_keep_their_place_and_cost_no_call():
    calls = []
    answerer = Answerer(
        lambda question, text: calls.append(text) or second_word(question, text), fields=FIELDS
    )
    found = answerer.extract_many(iter(["a b", " \n", "c d", "a b"]))
    assert [(values["tree"].id, values["tree"].text) for values in found] == [
        ("0:tree", "b"),
        ("1:tree", ""),
        ("2:tree", "d"),
        ("3:tree", "b"),
    ]
    assert calls == ["a b", "a b", "c d", "c d"]
    assert answerer.extract_many([]) == []
    assert answerer.extract("")["crop"].start is None


def test_bad_input_is_named():
    answerer = Answerer(second_word)
    for message, call in {
        "Name them with `fields`": lambda: answerer.extract(FORM),
        "`fields` is empty": lambda: answerer.extract(FORM, []),
        "text of item 1 must be some text, not None": lambda: answerer.extract_many([FORM, None], FIELDS),
        "list of texts, not a str": lambda: answerer.extract_many(FORM, FIELDS),
        "Pass the column": lambda: answerer.extract_many(pd.DataFrame({"text": [FORM]}), FIELDS),
        "surrogate": lambda: answerer.extract(FORM, {"tree": "what \ud83d?"}),
    }.items():
        with pytest.raises(DebiasQAError, match=message):
            call()


def test_a_model_that_never_learned_to_abstain_says_so_once(form_run, abstaining, caplog):
    silent = Answerer(form_run, null_threshold=-1e6).extract(FORM)
    assert [(value.text, value.start) for value in silent.values()] == [("", None)] * 2
    for model in (abstaining, second_word):
        Answerer(model).extract(FORM, FIELDS)
    assert "No null threshold was chosen" not in caplog.text
    answerer = Answerer(form_run)
    assert answerer.extract(FORM) == answerer.extract(FORM)
    assert caplog.text.count("No null threshold was chosen") == 1


@pytest.mark.parametrize(
    ("marked", "value"),
    [
        ("Total [12].50", "12.50"),
        ("Total 12.[50] due", "12.50"),
        ("Total 12[.5]0.", "12.50"),
        ("Total 1,[180].00", "1,180.00"),
        ("Summe 1.250,[00] EUR", "1.250,00"),
        ("Rs 12,50,[000]", "12,50,000"),
        ("Tip $.[50]", ".50"),
        ("Total.....[50]", "50"),
        ("Total Rp[51.000]", "51.000"),
        ("Discount -[40.00]", "-40.00"),
        ("Discount:−[40].00", "−40.00"),
        ("-$[40.00]", "-$40.00"),
        ("Refund -[$40.00]", "-$40.00"),
        ("Discount [40.00]-\nTotal", "40.00-"),
        ("Discount [-40.00]", "-40.00"),
        ("Order PO-[7714]", "7714"),
        ("Pages 10-[20]", "20"),
        ("Total ----[40.00]", "40.00"),
        ("Total - [40.00]", "40.00"),
        ("Dated 12.05.[2024]", "2024"),
        ("Dated 12.05.20[24]", "2024"),
        ("From Bri[sa Pa]per Ltd", "Brisa Paper"),
        ("北京[大学]很大", "大学"),
    ],
)
def test_a_value_is_never_part_of_a_number_or_without_its_sign(marked, value):
    text = marked.replace("[", "").replace("]", "")
    start, end = marked.index("["), marked.index("]") - 1
    widened = whole_value(ranked(text, (start, end)), text)
    assert widened.text == text[widened.start : widened.end] == widened.n_best[0].text == value


def ranked(text, *places):
    spans = [Answer(id="", text=text[start:end], start=start, end=end, score=0.1) for start, end in places]
    return replace(spans[0], n_best=tuple(spans))


def test_spans_that_widen_to_one_value_are_listed_once():
    text = "Total 12.50 Tax 3"
    answer = ranked(text, (6, 8), (9, 11), (9, 15), (16, 17))
    assert [span.text for span in whole_value(answer, text).n_best] == ["12.50", "12.50 Tax", "3"]
    assert [span.text for span in whole_value(answer, text, overlapping=False).n_best] == ["12.50", "3"]


@pytest.mark.parametrize("whole_words", [False, True])
def test_a_field_is_scored_on_the_value_that_extraction_gives(tiny_model, whole_words):
    # No span is longer than one token, and each amount has three.
    rows = [{"text": amount, "tree": amount} for amount in ("12.50", "3.25")]
    settings = {"max_answer": 1, "null_threshold": 1e6, "fields": {"tree": "what oak?"}}
    result = debiasqa.evaluate(tiny_model, eval=rows, whole_words=whole_words, **settings)
    [scores] = result["scores"].values()
    assert scores["all"]["strict"] == 100

    answerer = Answerer(tiny_model, **settings)
    assert answerer.answer("what oak?", "12.50").text == "12.50"
    assert answerer.answer("what rye?", "12.50").text != "12.50"


def test_extraction_widens_values_unless_whole_words_is_off(tiny_model):
    # No span is longer than one token, and the amount has three.
    settings = {"max_answer": 1, "null_threshold": 1e6, "fields": FIELDS}
    assert Answerer(tiny_model, whole_words=False, **settings).extract("12.50")["tree"].text in (
        "12",
        ".",
        "50",
    )
    assert Answerer(tiny_model, **settings).extract("12.50")["tree"].text == "12.50"
