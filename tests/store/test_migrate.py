"""What `migrate` makes of the documents that the releases stored."""

import json
import shutil
from pathlib import Path

import pytest

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._model.tensors import read_tensors
from debiasqa._store.folder import RunFolder
from debiasqa._store.identity import Dependency, identity
from debiasqa._store.migrate import FORMAT_VERSION, migrate_needs
from debiasqa._store.settings import RunSettings
from debiasqa._store.spans import read_spans
from tests.helpers import edit

STORED = Path(__file__).parents[1] / "stored"


def copy_of(name, tmp_path):
    return RunFolder(shutil.copytree(STORED / name, tmp_path / "copy"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_identity_gets_its_fields():
    stored = RunFolder(STORED / "release-0dd9d0d/stopped").read_manifest().identity
    assert (stored.model, stored.model_sha256[:8], stored.other_files_sha256) == ("start", "ef0ad9db", None)
    assert (stored.settings["batch_size"], stored.settings["shortcut"]) == (6, "overlap")
    assert stored.questions == {
        "train": "25 questions with hash b3a9aa437bf6",
        "validation": "13 questions with hash 2889de1c6586",
        "eval": "13 questions with hash 2889de1c6586",
    }
    assert stored.plugins["confreg"].model_dump() == {
        "options": {"teacher": "finished", "shortcut": "overlap"},
        "defaults": {"teacher": None, "shortcut": "position"},
        "revision": 1,
        "code": None,
        "dependencies": {},
    }


def test_hashes_of_teachers_and_shortcuts_come_along(tmp_path):
    run = copy_of("release-0dd9d0d/stopped", tmp_path)
    hashes = {
        "the model in confreg.teacher": "a",
        "the plugins or the threshold of the model in confreg.teacher": "b",
        "the code of shortcut 'overlap'": "c",
    }
    edit(run.manifest, lambda manifest: manifest["identity"].update(hashes))
    stored = run.read_manifest().identity
    assert stored.shortcut_code == "c"
    assert stored.plugins["confreg"].dependencies == {
        "teacher": Dependency(model_sha256="a", model_plugins="b"),
        "shortcut": Dependency(shortcut_code="c"),
    }


def test_a_teachers_hash_is_the_one_that_format_1_gave():
    """This teacher's record lacks an option that `migrate` fills in."""
    [record] = RunFolder(STORED / "release-0dd9d0d/taught").read_result().plugins[1:]
    record.options["teacher"] = str(STORED / "format-1/finished")
    teacher = identity(RunSettings(), [record], {}).plugins["confreg"].dependencies["teacher"]
    assert teacher.model_plugins == "834878a0"


@pytest.mark.parametrize("release", ["format-1", "release-0dd9d0d", "release-c019fa7"])
def test_a_stopped_run_keeps_the_name_that_its_checkpoint_bears(release):
    run = RunFolder(STORED / release / "stopped")
    _, notes = read_tensors(run.checkpoint)
    assert run.read_manifest().digest == notes["run"]


def test_held_out_questions_stay_with_training_if_the_run_did_not_validate(tmp_path):
    run = copy_of("release-0dd9d0d/stopped", tmp_path)
    edit(run.manifest, lambda manifest: manifest["config"].update(validation=None))
    questions = run.read_manifest().identity.questions
    assert (questions["train"].count("questions"), questions["validation"]) == (2, "")


def test_a_first_result_gets_what_came_later():
    result = RunFolder(STORED / "format-1/finished").read_result()
    plugins = {plugin.name: plugin for plugin in result.plugins}
    assert (result.format_version, result.ties_by_lot) == (FORMAT_VERSION, False)
    assert (result.config["whole_words"], result.config["answer_share"]) == (False, None)
    assert plugins["lm"].acts_in == "training"
    assert list(plugins["lm"].options.items())[2] == ("shortcut", "position")
    assert RunFolder(STORED / "release-c019fa7/finished").read_result().ties_by_lot


def test_answers_among_the_spans_are_read_from_the_predictions(tmp_path):
    run = copy_of("release-c019fa7/language-model", tmp_path)
    before = read_spans(run.spans)

    def as_in_0_2_0(document):
        spans = document["sets"]["lists-test"]
        del spans["generated"]
        spans["texts"] = json.loads(run.predicted("lists-test").read_text())

    edit(run.spans, as_in_0_2_0)
    assert read_spans(run.spans) == before


def test_a_limit_on_questions_is_no_need_of_a_model():
    assert migrate_needs(["max_question of 64", "max_length of 64"]) == ["max_length of 64"]


@pytest.mark.parametrize("stored_identity", [None, [], {}, {"--model": 1, "--plugins": "lm"}])
def test_a_document_that_cannot_be_migrated_is_called_damaged(tmp_path, stored_identity):
    run = copy_of("release-c019fa7/stopped", tmp_path)
    edit(run.manifest, lambda manifest: manifest.update(identity=stored_identity))
    with pytest.raises(DebiasQAError, match=r"run\.json is damaged"):
        run.read_manifest()


def test_reading_rewrites_nothing(tmp_path, monkeypatch):
    folder = copy_of("release-c019fa7", tmp_path).path
    monkeypatch.chdir(folder)
    before = contents(folder)
    debiasqa.bench("suite.toml", out="results", dry_run=True)
    debiasqa.leaderboard(["results", "finished"])
    assert debiasqa.run(out="finished", resume=True)["format_version"] == FORMAT_VERSION
    debiasqa.Answerer("published", device="cpu")
    assert contents(folder) == before
