from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate import tracking

import debiasqa
from debiasqa._cli.results import print_result
from debiasqa._runner import train
from debiasqa._runner.inputs import read_for_run
from debiasqa._store.settings import RunSettings
from debiasqa._training.resume import ResumeState
from debiasqa._util.errors import DebiasQAError
from tests import tiny
from tests.helpers import stop
from tests.hub_server import COMMIT


def script_validation(monkeypatch, *f1):
    """Make validation give these scores in turn. Returns the span head's weights at each."""
    heads, scores = [], iter(f1)

    def validate(reader, *_):
        heads.append(reader.network.pretrained.model.qa_outputs.weight.detach().clone())
        return {"em": 0.0, "f1": next(scores)}

    monkeypatch.setattr(train, "validate", validate)
    return heads


def test_a_run_folder_is_tuned_and_scored_beside_its_start(finished, recipe, tmp_path):
    folder, before = finished
    settings = recipe | {"model": folder, "max_length": None}
    result = debiasqa.run(preset="adapt", out=tmp_path, **settings)
    assert result["starting_model"]["scores"] == before["without_inference_plugins"]["scores"]
    assert result["config"]["max_length"] == 64
    assert result["data"]["train"]["questions"] + result["data"]["validation"]["questions"] == 25
    history = result["training"]["validation"]
    assert history[0]["step"] == 0
    assert {type(point["step"]) for point in history} == {int}
    assert result["training"]["best_step"] == max(history, key=lambda point: point["f1"])["step"]


def test_validation_and_test_passages_are_not_trained_on(tmp_path):
    examples = [
        tiny.example(e.context, e.answers[0], id=f"{e.id}{n}") for e in tiny.examples(40) for n in "ab"
    ]
    given = {"preset": "adapt", "train": tiny.write_rows(tmp_path / "mine.jsonl", examples)}
    inputs = read_for_run(RunSettings.resolve(None, given), 0)
    parts = [{e.context for e in part.examples} for part in (inputs.train, inputs.validation, *inputs.evals)]
    assert list(map(len, parts)) == [32, 4, 4]
    assert len(set.union(*parts)) == 40


def test_the_best_step_is_kept_and_patience_ends_training(recipe, tmp_path, monkeypatch):
    heads = script_validation(monkeypatch, 10, 30, 20, 30, 99)
    result = debiasqa.run(out=tmp_path, validation_steps=2, patience=2, epochs=5, **recipe)
    assert (result["training"]["best_step"], result["training"]["steps"]) == (2, 6)
    assert torch.equal(tiny.weights(tmp_path)["qa_outputs.weight"], heads[1])
    assert not torch.equal(heads[1], heads[3])


def test_the_strict_match_decides_where_it_is_scored_and_the_run_says_so(
    recipe, tmp_path, monkeypatch, capsys
):
    history = iter([(10, 10), (90, 20), (50, 40), (60, 40), (95, 30)])

    def validate(*_):
        f1, strict = next(history)
        return {"em": 0.0, "f1": f1, "strict": strict}

    monkeypatch.setattr(train, "validate", validate)
    result = debiasqa.run(out=tmp_path, validation_steps=1, patience=1, epochs=5, **recipe)
    assert (result["training"]["best_step"], result["training"]["steps"]) == (3, 4)
    print_result(result, as_json=False)
    assert "Kept step 3 of 4, the best in validation by the strict match." in capsys.readouterr().out


def test_the_start_is_kept_if_no_step_beats_it(recipe, tmp_path, monkeypatch, caplog):
    script_validation(monkeypatch, 50, 40)
    result = debiasqa.run(out=tmp_path, patience=1, **recipe)
    assert result["scores"] == result["starting_model"]["scores"]
    assert "its weights are kept" in caplog.text


def test_a_model_made_worse_is_said_to_be(recipe, tmp_path, monkeypatch, caplog):
    good = debiasqa.run(out=tmp_path / "good", **recipe | {"train": recipe["eval"], "epochs": 30, "lr": 1e-2})
    script_validation(monkeypatch, *range(20))
    debiasqa.run(out=tmp_path / "bad", patience=1, **recipe | {"model": tmp_path / "good", "lr": 1.0})
    assert f"worse on test: F1 fell from {good['scores']['test']['all']['f1']:.2f}" in caplog.text


@pytest.mark.slow
def test_validation_does_not_change_training_and_survives_resuming(recipe, tmp_path, monkeypatch):
    settings = recipe | {"validation": recipe["eval"], "validation_steps": 2, "checkpoint_steps": 3}
    whole = debiasqa.run(out=tmp_path / "whole", **settings)
    assert whole["training"]["loss"] == debiasqa.run(out=tmp_path / "plain", **recipe)["training"]["loss"]
    save = ResumeState.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ResumeState, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            debiasqa.run(out=tmp_path / "cut", **settings)
    resumed = debiasqa.run(out=tmp_path / "cut", resume=True)
    assert [resumed[key] == whole[key] for key in ("training", "scores", "starting_model")] == [True] * 3
    torch.testing.assert_close(
        tiny.weights(tmp_path / "cut"), tiny.weights(tmp_path / "whole"), rtol=0, atol=0
    )


def test_a_stopped_run_resumes_from_its_own_commit_after_a_new_upload(recipe, hub, tmp_path, monkeypatch):
    hub.folder = Path(recipe["model"])
    stop(monkeypatch, out=tmp_path / "run", **recipe | {"model": "owner/it"})
    hub.upload(Path(tiny.save_model(tmp_path / "other", "distilbert")), "beef" + "1" * 36)
    assert debiasqa.run(out=tmp_path / "run", resume=True)["model"]["revision"] == COMMIT


def test_no_answer_is_not_lost_in_silence(recipe, tmp_path, caplog):
    mixed = tiny.write_rows(tmp_path / "mixed.jsonl", tiny.examples(40, unanswerable=0.4))
    threshold = debiasqa.run(out=tmp_path / "v2", **recipe | {"train": mixed})["null_threshold"]
    tuned = debiasqa.run(out=tmp_path / "tuned", **recipe | {"model": tmp_path / "v2"})
    assert tuned["null_threshold"] == threshold
    assert 'weakens any skill at saying "no answer"' in caplog.text


def test_too_short_a_training_and_too_long_an_answer_are_warned_of(recipe, tmp_path, caplog):
    long = tiny.write_rows(tmp_path / "long.jsonl", [tiny.example("Oak elm ash fir.", "elm ash fir")])
    debiasqa.run(out=tmp_path / "run", max_train=6, max_answer=2, **recipe | {"eval": long})
    assert "only 2 steps" in caplog.text
    assert "1 of 1 questions have only gold answers of over 2 tokens" in caplog.text


@pytest.mark.parametrize(("most", "empty"), [(0, 0), (2, 2)])
def test_few_empty_windows(most, empty):
    passage = "Oak elm. " * 40 + "Ash fig."
    windows = tiny.System(max_length=24, advance=18).windows(
        [tiny.example(passage, "fig"), tiny.example(passage)]
    )
    kept = windows.with_few_empty(most, np.random.default_rng(0))
    answered, unanswerable = (kept.rows["last"][rows.start : rows.stop] for rows in kept.by_example())
    assert ((answered > 0).sum(), (answered == 0).sum(), len(unanswerable)) == (1, empty, max(1, empty))


def test_trackers_get_the_loss_and_the_validation(recipe, tmp_path, monkeypatch):
    events = []

    class Recorder(tracking.GeneralTracker):
        name, requires_logging_directory, tracker = "tensorboard", True, None

        def __init__(self, run_name, logging_dir):
            events.append(logging_dir)

        @tracking.on_main_process
        def log(self, values, step):
            events.append((step, *values))

        def finish(self):
            events.append("finished")

    monkeypatch.setattr(tracking, "get_available_trackers", lambda: ["tensorboard"])
    monkeypatch.setitem(tracking.LOGGER_TYPE_TO_CLASS, "tensorboard", Recorder)
    debiasqa.run(out=tmp_path, track="tensorboard", validation=recipe["eval"], **recipe)
    scored = (0, "validation/em", "validation/f1")
    assert [*events[:3], events[-1]] == [tmp_path / "logs", scored, (1, "loss/span"), "finished"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"track": "board"}, "no tracker 'board'"),
        ({"preset": "adapt", "train": None}, "Pass them as `train`"),
    ],
)
def test_mistakes(recipe, tmp_path, settings, message):
    with pytest.raises(DebiasQAError, match=message):
        debiasqa.run(out=tmp_path, **recipe | settings)
