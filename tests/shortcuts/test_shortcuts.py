import subprocess
import sys
from dataclasses import replace
from importlib.metadata import EntryPoint, EntryPoints
from math import log

import pytest
from hypothesis import given
from hypothesis import strategies as st

import debiasqa
from debiasqa import DebiasQAError, Example, Shortcut
from debiasqa._data.sentences import sentence_starts
from debiasqa._model.forward import encode
from debiasqa._model.prior import AnswerPrior
from debiasqa._shortcuts import registry
from debiasqa._shortcuts.overlap import Overlap
from tests import tiny

THINGS = ["rope", "salt", "wool", "corn", "iron"]
ROWS = [
    {
        "id": str(n),
        "context": " ".join(f"The {thing} lies in shed{n}x{k}." for k, thing in enumerate(THINGS)),
        "question": f"Where is the {THINGS[n % 5]} that lies?",
        "answer": f"shed{n}x{n % 5}",
    }
    for n in range(60)
]


def sentences(context):
    return Example("", "", context, sentence_starts(context)).sentences


def reads_everything(question, context):
    return context.split(f"The {question.split()[3]} lies in ")[1].split(".")[0]


def reads_the_first_sentence(question, context):
    return sentences(context)[0].split()[-1]


def matches_words(question, context):
    return max(sentences(context), key=lambda s: len(set(s.split()) & set(question.split()))).split()[-1]


@pytest.mark.parametrize(
    ("reader", "shortcut", "level"),
    [
        (reads_the_first_sentence, "position", "biased"),
        (matches_words, "position", "fine"),
        (matches_words, "overlap", "biased"),
        (reads_everything, "position", "fine"),
        (reads_everything, "overlap", "fine"),
    ],
)
@pytest.mark.slow
def test_any_function_can_be_audited(tmp_path, reader, shortcut, level):
    found = debiasqa.audit(ROWS, model=reader, shortcut=shortcut, report=tmp_path / "a.html")
    assert (found["model"]["name"], found["model"]["verdict"]["level"]) == (reader.__name__, level)
    # Each of the five questions has its own sentence.
    assert (found["verdict"]["level"], found["verdict"]["own_places"]) == ("biased", shortcut == "position")
    assert f"{shortcut.capitalize()} audit" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_calls_are_announced_bounded_and_not_repeated_after_a_failure(caplog):
    calls = []

    def flaky(question, context):
        assert "will be called 50 times" in caplog.text
        calls.append((question, context))
        if len(calls) == 21:
            raise TimeoutError("busy")
        return reads_everything(question, context)

    with pytest.raises(DebiasQAError, match=r"after 20 of 50 calls \(TimeoutError: busy") as failure:
        debiasqa.audit(ROWS, model=flaky, max_calls=60)
    resumed = debiasqa.audit(ROWS, model=flaky, max_calls=60, answers=failure.value.answers)
    assert (len(calls), len(set(calls))) == (51, 50)
    assert resumed["model"]["f1"] == debiasqa.audit(ROWS, model=reads_everything, max_eval=10)["model"]["f1"]
    with pytest.raises(DebiasQAError, match="one question takes 6"):
        debiasqa.audit(ROWS, model=flaky, max_calls=5)
    with pytest.raises(DebiasQAError, match="must return text"):
        debiasqa.audit(ROWS, model=lambda *_: None)


@pytest.mark.processes
def test_auditing_a_function_does_not_import_torch():
    script = """if True:
        import sys, debiasqa
        debiasqa.audit("demo:test", model=lambda question, context: "it", shortcut="overlap")
        assert "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_overlap_scores():
    example = tiny.example("Oak elm. Ash, oak and OAK. Fig. 白杨。", question="Oak or ash, 杨?")
    # Of the 4 sentences, 2 have "oak", and 1 each has "ash" and "杨".
    assert Overlap().scores(example) == pytest.approx([log(3), log(3) + log(5), 0, log(5)])
    assert registry.load_shortcut("overlap").ranks(example) == [2, 0, 3, 1]


@given(st.integers(0, 500))
def test_the_added_sentence_holds_no_answer_and_only_one_shares_words(seed):
    [example] = tiny.examples(1, seed)
    example = replace(example, question=f"Which gum {example.answers[0]} tree?")
    variants = registry.load_shortcut("overlap").variants(example)
    added = []
    for changed in variants.values():
        [place] = [
            n
            for n in range(len(changed.sentences))
            if changed.sentences[:n] + changed.sentences[n + 1 :] == example.sentences
        ][:1]
        added.append(set(changed.sentences[place].lower().strip(". ").split()))
    assert added[1] == {"which", "gum", "tree"} - set(example.answers)
    assert not added[0] & {"gum", *example.answers}


def test_the_prior_counts_answers_by_the_rank_of_their_sentence():
    passage = "Oak elm. Ash fir. Yew bay."
    # The ranks of the answers' sentences are 0, 0 and 0, and the last ties for 1 and 2.
    asked = [("oak?", "elm"), ("ash?", "fir"), ("yew?", "bay"), ("yew?", "elm")]
    examples = [tiny.example(passage, answer, question) for question, answer in asked]
    system = tiny.System()
    prior = AnswerPrior(system.windows(examples))
    _, ctx = encode(system.network.backbone, system.stack, tiny.batch(system, examples[1:3]), "train", prior)
    found = ctx.answer_prior(shortcut="overlap")
    assert found[:, 0, 4:13:3].tolist() == [[0.125, 0.75, 0.125], [0.125, 0.125, 0.75]]
    assert not found.mT[~ctx.passage_mask].any()
    assert prior.probabilities("overlap").tolist() == [0.75, 0.75, 0.75, 0.125]
    with pytest.raises(DebiasQAError, match="no prior by word"):
        ctx.answer_prior("word", "overlap")


def test_subsets_and_slices_follow_the_shortcut(invoke, recipe, tmp_path):
    first, by_position = (
        debiasqa.score(recipe["train"], ["x"] * 25, shortcut=name)["scores"]["train"]["first"]["n"]
        for name in ("overlap", "position")
    )
    assert first != by_position
    result = debiasqa.run(shortcut="overlap", answer_sentence=1, out=tmp_path, **recipe)
    assert result["data"]["train"]["questions"] == first
    scored = [
        debiasqa.score(recipe["eval"], tiny.predictions(tmp_path), shortcut=s)["scores"]
        for s in ("overlap", "position")
    ]
    assert scored[0] == result["scores"] != scored[1]
    assert debiasqa.leaderboard(tmp_path, verify=True)["verified"] == 1
    compared = debiasqa.compare(tmp_path, tmp_path, data=recipe["eval"])["sets"]["test"]
    assert compared["first"]["n"] == result["scores"]["test"]["first"]["n"]
    shown = invoke("audit", recipe["train"], "--model", tmp_path, "--shortcut", "overlap").stdout
    assert "question's words added" in shown


class Faulty(Shortcut):
    def scores(self, example):
        return [1.0]

    def variants(self, example):
        return {"a": example, "b": replace(example, context=f"So. {example.context}")}


def test_a_faulty_shortcut_is_named(monkeypatch):
    with pytest.raises(DebiasQAError, match=r"No shortcut named 'overlab'.*'overlap'"):
        debiasqa.run(shortcut="overlab")
    points = EntryPoints([EntryPoint("faulty", f"{__name__}:Faulty", "debiasqa.shortcuts")])
    monkeypatch.setattr(registry, "entry_points", lambda group: points)
    with pytest.raises(DebiasQAError, match="'faulty' gave 1 scores for the 5 sentences"):
        debiasqa.audit(ROWS, shortcut="faulty")
    with pytest.raises(DebiasQAError, match=r"'faulty' failed in variants.*did not move"):
        registry.load_shortcut("faulty").variants(tiny.example("Oak elm.", "elm"))


class Placebo(Shortcut):
    score = 1.0

    def scores(self, example):
        return [self.score] * len(example.sentences)

    def variants(self, example):
        return "it has no test"


@pytest.fixture
def placebo(monkeypatch):
    points = EntryPoints([EntryPoint("placebo", f"{__name__}:Placebo", "debiasqa.shortcuts")])
    monkeypatch.setattr(registry, "entry_points", lambda group: points)
    return [row | {"question": f"Where {row['id']}?", "answer": f"shed{row['id']}x0"} for row in ROWS]


def test_a_shortcut_that_ties_every_sentence_finds_no_skew_in_skewed_data(placebo):
    assert debiasqa.audit(placebo)["verdict"]["level"] == "biased"
    findings = debiasqa.audit(placebo, shortcut="placebo")
    assert (findings["verdict"]["level"], findings["by_sentence"]["tied"]) == ("not_applicable", 100)
    assert list(findings["answer_sentence"].values()) == [12] * 5


def test_tied_sentences_are_spread_over_the_slices(placebo):
    [scores] = debiasqa.score(placebo, ["x"] * 60, shortcut="placebo")["scores"].values()
    assert all(5 <= part["n"] <= 20 for part in scores["by_sentence"].values())


def test_a_score_that_is_nan_is_refused(placebo, monkeypatch):
    monkeypatch.setattr(Placebo, "score", float("nan"))
    with pytest.raises(DebiasQAError, match=r"'placebo' failed in scores.*NaN"):
        debiasqa.audit(placebo, shortcut="placebo")


def test_tied_sentences_share_an_answer_in_the_audit():
    # The first sentence has rank 1, and the answer's ties with the last for ranks 2 and 3.
    row = {"question": "Oak?", "context": "Oak elm. Ash fir. Yew bay.", "answer": "fir"}
    spread = debiasqa.audit([row], shortcut="overlap")["by_sentence"]
    assert list(spread["observed"].values()) == [0, 50, 50, 0, 0]
    assert list(spread["expected"].values()) == pytest.approx([900 / 26, 850 / 26, 850 / 26, 0, 0])
