import shelve

import numpy as np
import pytest

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._api import keywords
from debiasqa._store import settings

CHAT = {"prompt", "request", "concurrency", "timeout", "max_calls"}


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        (keywords.RunKeywords, settings.RunSettings.model_fields.keys() - CHAT),
        (keywords.EvaluateKeywords, settings.EvaluateSettings.model_fields.keys() - {"model"}),
        (keywords.AnswerKeywords, settings.AnswerSettings.model_fields.keys() - {"model"}),
        (keywords.ModelKeywords, settings.Settings.model_fields.keys() - {"model", *CHAT}),
        (keywords.WrapKeywords, settings.RunSettings.named(settings.Use.WRAP)),
    ],
)
def test_the_typed_keywords_are_the_settings(typed, names):
    assert typed.__optional_keys__ == set(names)


def test_a_keyword_of_another_type_is_read_or_refused_by_its_name(recipe, tiny_model):
    answers = {f"2-{n}": "oak" for n in range(13)}
    assert debiasqa.compare(answers, answers, data=recipe["eval"], top=None)["sets"]
    assert debiasqa.audit(recipe["eval"], model=lambda *_: "oak", max_calls="9")["model"]["questions"] <= 3
    for name, call in {
        "top": lambda: debiasqa.compare(answers, answers, top="many"),
        "language": lambda: debiasqa.score(recipe["eval"], answers, language=7),
        "out": lambda: debiasqa.export(tiny_model, out=None),
        "handle_impossible_answer": lambda: debiasqa.pipeline(
            model=tiny_model, handle_impossible_answer="False"
        ),
        "overlapping": lambda: debiasqa.Answerer(tiny_model).answer("what?", "oak", overlapping="no"),
    }.items():
        with pytest.raises(DebiasQAError, match=f"`{name}` (cannot|must) be"):
            call()


def test_an_error_names_the_argument_in_python_and_the_flag_on_the_command_line(invoke, tiny_model):
    with pytest.raises(DebiasQAError, match="`n_best` must be"):
        debiasqa.predict(tiny_model, question="what?", context="oak", n_best=0)
    done = invoke("predict", tiny_model, "--question", "what?", "--context", "oak", "--n-best", 0)
    assert "--n-best must be" in done.stderr


def test_the_command_line_spells_values_as_it_takes_them(invoke, tmp_path):
    (path := tmp_path / "mine.csv").write_text("Story,Q,answer\na,b,a\n")
    assert "with --columns context=NAME,question=NAME." in invoke("audit", path).stderr


def test_the_check_of_keywords_lets_through_what_released_programs_pass(recipe, tmp_path):
    for grids in ("control", ["control"], {"control"}):
        assert len(debiasqa.bench("smoke", out=tmp_path, grids=grids, dry_run=np.True_)["cells"]) == 1
    with shelve.open(tmp_path / "answers") as answers:
        found = debiasqa.audit(recipe["eval"], model=lambda *_: "oak", max_eval=np.int64(2), answers=answers)
        assert (found["model"]["questions"], len(answers) > 2) == (2, True)
    debiasqa.score(recipe["eval"], ["oak"] * 13, rows=f"{tmp_path}/\udce9.csv", skip_invalid=1)
    assert (tmp_path / "\udce9.csv").exists()
