"""Training and scoring on a table of documents."""

import json
import random
from pathlib import Path

import pandas as pd
import pytest

import debiasqa
from debiasqa import Answer, DebiasQAError
from debiasqa._data.corpus import load
from debiasqa._data.occurrences import REPEATED
from debiasqa._readers.open import open_model
from debiasqa._runner.inputs import draw_training, read_train
from debiasqa._runner.train import validate
from debiasqa._store.settings import AnswerSettings, RunSettings
from tests import tiny
from tests.helpers import grid

FIELDS = {"tree": "what oak?", "crop": "What is the crop?"}


def table(count, seed):
    """Documents that name a tree twice. Every third has no crop."""
    rng = random.Random(seed)
    rows = []
    for number in range(count):
        tree, crop, *others = rng.sample(tiny.WORDS[:12], 6)
        text = f"{others[0]}: {tree}\n{others[1]}: {crop}\n{others[2]}: {tree} {others[3]}"
        rows.append({"text": text, "tree": tree, "crop": crop if number % 3 else None})
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, tiny_model, invoke):
    """A folder with two tables, and a run that the command line trained on the first."""
    folder = tmp_path_factory.mktemp("fields")
    table(30, 1).to_csv(folder / "train.csv", index=False)
    table(6, 2).to_excel(folder / "more.xlsx", index=False)
    flags = ["--field", "tree=what oak?", "--field", "crop", "--max-length", 64, "--validation-steps", 4]
    invoke("run", "--model", tiny_model, "--train", folder / "train.csv", "--out", folder / "run", *flags)
    return folder


def asked(result):
    return sum(record["questions"] for role, record in result["data"].items() if role.startswith("eval/"))


def test_a_run_trains_on_repeated_values_and_validates_by_the_strict_match(trained):
    result = json.loads((trained / "run/result.json").read_text())
    assert result["config"]["fields"] == FIELDS
    assert (result["data"]["train"]["repairs"], result["data"]["train"]["skipped"]) == ({REPEATED: 30}, {})
    assert result["null_threshold"] is not None
    assert all("strict" in scores for scores in result["training"]["validation"])
    assert debiasqa.run(out=trained / "run", resume=True) == result


def test_a_run_its_export_and_its_published_folder_remember_the_fields(trained, tmp_path):
    exported = debiasqa.export(trained / "run", out=tmp_path / "export", check=trained / "more.xlsx")
    assert exported["agreement"]["questions"] == 12
    debiasqa.publish(trained / "run", out=tmp_path / "published", audit="none")
    for model in (trained / "run", tmp_path / "export", tmp_path / "published"):
        assert open_model(model).settings(AnswerSettings, {}).fields == FIELDS
        assert asked(debiasqa.evaluate(model, eval=trained / "more.xlsx")) == 12


def test_a_field_that_is_named_again_keeps_the_runs_question(trained, tmp_path):
    result = debiasqa.evaluate(trained / "run", eval=trained / "more.xlsx", fields="tree", out=tmp_path / "e")
    assert (result["config"]["fields"], asked(result)) == ({"tree": "what oak?"}, 6)
    assert debiasqa.leaderboard(tmp_path / "e", verify=True)["verified"] == 1


def test_further_training_keeps_the_runs_question(trained, tmp_path):
    result = debiasqa.run(
        model=trained / "run", train=table(6, 3), fields="tree", epochs=1, out=tmp_path / "r"
    )
    assert result["config"]["fields"] == {"tree": "what oak?"}


def test_a_run_with_fields_is_scored_on_a_file_of_questions_too(trained, recipe):
    assert asked(debiasqa.evaluate(trained / "run", eval=[recipe["eval"], trained / "more.xlsx"])) == 13 + 12


def test_wrap_reads_a_table():
    wrapped = debiasqa.wrap(tiny.model(), tiny.tokenizer(), train=table(5, 1), fields=["tree"], max_length=64)
    assert len(wrapped.dataset) == 5


@pytest.mark.parametrize("written", ['["tree=what oak?", "crop"]', '{ tree = "what oak?", crop = "" }'])
def test_fields_are_read_from_a_file_of_settings(written, tmp_path):
    path = Path(tmp_path, "settings.toml")
    path.write_text(f"fields = {written}")
    assert RunSettings.resolve(path, {}).fields == FIELDS


def test_the_threshold_in_validation_is_chosen_by_the_strict_match():
    """Two answers lack their sign, and a third is for an absent field. Only SQuAD's rules gain by them."""
    rows = [{"text": f"Off -{amount} of 9", "off": f"-{amount}"} for amount in (4, 5)] + [{"text": "Tea 6"}]
    examples = load(rows, fields="off").examples

    class Unsigned:
        def answer(self, examples, request):
            return [
                Answer(id=example.id, text=text, start=5, end=6, score=1.0, null_margin=-1.0)
                for example, text in zip(examples, "456", strict=True)
            ]

    on_fields = validate(Unsigned(), examples, RunSettings.layered({"fields": "off"}))
    assert on_fields == pytest.approx({"em": 100 / 3, "f1": 100 / 3, "strict": 100 / 3})
    by_squad = validate(Unsigned(), examples, RunSettings.layered({"fields": "off", "scorer": "squad"}))
    assert by_squad == pytest.approx({"em": 200 / 3, "f1": 200 / 3})


def drawn(rows, **changes):
    settings = RunSettings.layered({"train": rows}).model_copy(update=changes)
    return draw_training(read_train(settings), settings, 0).train


def test_a_repeated_answer_without_an_offset_is_placed_only_for_a_question_that_repeats():
    rows = [{"context": f"Tea {n}. Total {n}.", "question": "How much?", "answer": str(n)} for n in (4, 5)]
    train = drawn(rows)
    assert [sorted(example.spans) for example in train.examples] == [[(4, 5), (13, 14)]] * 2
    assert train.repairs == {REPEATED: 2}
    assert train.source_sha256 == read_train(RunSettings.layered({"train": rows})).sha256

    rows.append({"context": "Jam 3. Total 3.", "question": "What does jam cost?", "answer": "3"})
    with pytest.raises(DebiasQAError, match=r"Cannot train on 1 questions .* \(q3\)"):
        drawn(rows)


def test_a_run_that_was_stored_without_split_leaves_repeated_answers_out():
    rows = [{"context": f"Tea 4. Total {n}.", "question": "How much?", "answer": str(n)} for n in (4, 5)]
    assert list(drawn(rows, split=None, skip_invalid=True).skipped) == ["q1"]
    assert drawn(rows, skip_invalid=True).skipped == {}


def test_audit_score_and_a_suite_read_a_table(trained, tiny_model, tmp_path):
    more = trained / "more.xlsx"
    assert debiasqa.audit(more, model=trained / "run")["questions"] == 12
    predictions = {f"d{number}:crop": crop for number, crop in enumerate(table(6, 2).crop.fillna(""), 1)}
    assert debiasqa.score(more, predictions, fields="crop")["scores"]["more"]["all"]["strict"] == 100

    suite = tmp_path / "suite.toml"
    data = f"[data]\ntrain = '{trained / 'train.csv'}'\ndev = '{more}'\n"
    settings = f"[settings]\nmodel = '{tiny_model}'\nmax_length = 64\nepochs = 1\nfields = ['tree', 'crop']\n"
    suite.write_text(data + settings + grid("none", more='subsets = ["all"]\n'))
    debiasqa.bench(suite, out=tmp_path / "results", device="cpu")
    assert debiasqa.leaderboard(tmp_path / "results", verify=True)["verified"] == 1
