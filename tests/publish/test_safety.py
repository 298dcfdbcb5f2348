"""What `publish` must not give away or overwrite, and what it must notice."""

import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import huggingface_hub
import pytest

import debiasqa
from debiasqa import Answerer, DebiasQAError
from debiasqa._store.private_paths import names_a_path
from tests import tiny

RELEASED = Path(__file__).parents[1] / "stored/release-c019fa7/published"
DECIDING = ["config.json", "tokenizer.json", "tokenizer_config.json", "plugins.safetensors"]


@pytest.fixture(scope="module")
def published(finished, tmp_path_factory):
    out = tmp_path_factory.mktemp("published")
    debiasqa.publish(finished[0], out=out, audit="none")
    return out


@pytest.mark.parametrize("name", DECIDING)
@pytest.mark.parametrize("released", [False, True])
def test_a_lost_file_is_damage(published, tmp_path, name, released):
    copy = shutil.copytree(RELEASED if released else published, tmp_path / "copy")
    (copy / name).unlink()
    with pytest.raises(DebiasQAError, match=f"{name} is missing or damaged"):
        Answerer(copy)


def test_an_edit_is_damage_but_other_line_ends_and_a_new_card_are_not(published, tmp_path):
    copy = shutil.copytree(published, tmp_path / "copy")
    for file in copy.glob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    (copy / "README.md").write_text("Mine")
    assert Answerer(copy).answer("what?", "Oak elm.") == Answerer(published).answer("what?", "Oak elm.")
    (copy / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    with pytest.raises(DebiasQAError, match=r"tokenizer_config\.json is missing or damaged"):
        Answerer(copy)


def test_the_card_names_the_scorer(published):
    assert "by the scorer squad." in (published / "README.md").read_text()


@pytest.fixture
def api(monkeypatch):
    """A mock of the Hub's client, with its real signatures."""
    api = create_autospec(huggingface_hub.HfApi, instance=True)
    api.create_repo.return_value = SimpleNamespace(repo_id="owner/it")
    api.model_info.return_value = SimpleNamespace(private=True)
    api.list_repo_files.return_value = [".gitattributes"]
    monkeypatch.setattr(huggingface_hub, "HfApi", lambda: api)
    return api


@pytest.mark.parametrize(
    ("private", "files", "flags", "refusal"),
    [
        (True, [], [], None),
        (False, [], [], "is a public repository"),
        (False, ["config.json"], ["--replace"], "is a public repository"),
        (False, [], ["--public"], None),
        (True, ["config.json"], [], "--replace"),
        (False, ["config.json"], ["--public"], "--replace"),
        (True, ["config.json"], ["--replace"], None),
    ],
)
def test_a_public_or_occupied_repository_needs_its_flag(
    api, invoke, finished, tmp_path, private, files, flags, refusal
):
    api.model_info.return_value.private = private
    api.list_repo_files.return_value += files
    out = tmp_path / "out"
    done = invoke("publish", finished[0], "--out", out, "--hub", "it", "--audit", "none", *flags)
    if refusal:
        assert refusal in done.stderr
        assert (done.exit_code, api.upload_folder.called, out.exists()) == (1, False, False)
    else:
        leftovers = "*" if "--replace" in flags else None
        api.upload_folder.assert_called_once_with(
            repo_id="owner/it", folder_path=out, delete_patterns=leftovers
        )


def test_a_repository_that_was_made_public_meanwhile_gets_nothing(api, finished, tmp_path):
    api.model_info.side_effect = [SimpleNamespace(private=True), SimpleNamespace(private=False)]
    with pytest.raises(DebiasQAError, match="is a public repository"):
        debiasqa.publish(finished[0], out=tmp_path, hub="it", audit="none")
    api.upload_folder.assert_not_called()


@pytest.mark.parametrize("teacher", ["clients/acme/teacher", "acme/teacher"])
def test_from_another_folder_no_path_gets_out_and_no_other_file_is_audited(
    recipe, tiny_model, tmp_path, monkeypatch, teacher
):
    home, elsewhere = tmp_path / "home", tmp_path / "elsewhere"
    shutil.copytree(tiny_model, home / teacher)
    shutil.copy(recipe["eval"], home / "test.jsonl")
    monkeypatch.chdir(home)
    given = recipe | {"model": teacher, "eval": "test.jsonl", "max_eval": 9, "epochs": 1}
    debiasqa.run(plugins="confreg", options={"confreg.teacher": teacher}, out="run", **given)

    elsewhere.mkdir()
    monkeypatch.chdir(elsewhere)
    tiny.write_rows(elsewhere / "test.jsonl", tiny.examples(13, seed=9))
    with pytest.raises(DebiasQAError, match=r"test\.jsonl holds other questions"):
        debiasqa.publish(home / "run", out="out")
    shutil.copy(recipe["eval"], "test.jsonl")
    debiasqa.publish(home / "run", out="out", max_eval=4)
    card = Path("out/README.md").read_text()
    assert "teacher=teacher" in card
    assert "moved the answers to 4 questions" in card
    assert [file.name for file in Path("out").iterdir() if b"acme" in file.read_bytes()] == []


def test_a_path_is_told_from_other_text_without_looking_for_it():
    paths = ["clients/acme/table", "acme/table.csv", "./table", "~/table", r"C:\acme", {"a": ["/srv"]}]
    assert [path for path in paths if not names_a_path(path)] == []
    assert not any(map(names_a_path, ["km/h", "owner/model-v1.5", r"\d+", "table", 3]))
