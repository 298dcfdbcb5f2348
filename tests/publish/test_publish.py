import json
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import huggingface_hub
import pytest
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

import debiasqa
from debiasqa import Answerer, DebiasQAError, Plugin, PluginOptions, hookimpl
from tests import tiny
from tests.hub_server import set_offline

PAIRS = [(e.question, e.context) for e in tiny.examples(9, seed=4)]


def answers(model, **settings):
    return Answerer(model, device="cpu", **settings).answer_many(PAIRS)


@pytest.fixture(scope="module")
def folders(invoke, finished, recipe, tmp_path_factory):
    """A run with lm, cfeqa, reread, a null threshold and a confidence, and what `publish` makes of it."""
    root = tmp_path_factory.mktemp("secret-project")
    run, out = root / "run", root / "published"
    shutil.copy(recipe["eval"], data := root / "my <b>|set.jsonl")
    settings = {"plugins": "cfeqa,reread", "null_threshold": 0.5, "max_answer": 5}
    debiasqa.evaluate(finished[0], eval=data, fit_confidence=recipe["train"], out=run, **settings)
    assert invoke("publish", run, "--out", out, "--max-eval", 4).exit_code == 0
    return run, out


def test_it_answers_as_its_run_does_and_loads_in_transformers(folders, caplog):
    run, published = folders
    assert answers(published) == answers(run)
    assert caplog.text == ""
    assert answers(published, plugins="none") == answers(run, plugins="none")
    model, tokenizer = (
        kind.from_pretrained(published) for kind in (AutoModelForQuestionAnswering, AutoTokenizer)
    )
    bare = answers(run / "model", plugins="none")
    assert answers(model, tokenizer=tokenizer, plugins="none") == bare != answers(run)


def test_it_holds_no_question_passage_or_path(folders, tmp_path_factory):
    examples = tiny.examples(25, seed=1) + tiny.examples(13, seed=2)
    secrets = [str(tmp_path_factory.getbasetemp()), "secret-project", *(e.question for e in examples)]
    secrets += [e.context[:20] for e in examples]

    def leaks(folder):
        content = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
        return [secret for secret in secrets if secret.encode() in content]

    assert leaks(folders[0])
    assert leaks(folders[1]) == []


def test_the_card_has_the_method_the_scores_and_the_audit(folders):
    card = huggingface_hub.ModelCard.load(folders[1] / "README.md")
    [scores] = json.loads((folders[0] / "result.json").read_text())["scores"].values()
    assert (card.data.pipeline_tag, card.data.base_model) == ("question-answering", None)
    assert "| lm | learned-mixin | training |" in card.text
    assert rf"| my \<b\>\|set | 13 | {scores['all']['em']:.1f} | {scores['all']['f1']:.1f} |" in card.text
    assert "moved the answers to 4 questions" in card.text


def test_a_teachers_path_stays_behind_and_a_missing_set_leaves_out_the_audit(
    recipe, tiny_model, tmp_path, caplog
):
    data = Path(shutil.copy(recipe["eval"], tmp_path))
    options = {"confreg.teacher": tiny_model}
    debiasqa.run(plugins="confreg", options=options, out=tmp_path / "run", **recipe | {"eval": data})
    data.unlink()
    debiasqa.publish(tmp_path / "run", out=tmp_path / "out")
    assert "The card has no audit" in caplog.text
    assert "has not been audited" in (tmp_path / "out/README.md").read_text()
    assert not any(tiny_model.encode() in file.read_bytes() for file in (tmp_path / "out").iterdir())


def test_what_cannot_be_published_or_opened_is_named(folders, install, recipe, tiny_model, tmp_path):
    class Reads(Plugin):
        class Options(PluginOptions):
            table: str = recipe["train"]

        @hookimpl
        def inference(self, logits):
            return logits

    install(reads=Reads)
    debiasqa.run(plugins="reads", out=tmp_path / "run", **recipe)
    for run, out, message in [
        (tmp_path / "run", tmp_path / "out", "names a path on this machine"),
        (tiny_model, tmp_path / "out", "no run folder"),
        (*folders, "is not empty"),
    ]:
        with pytest.raises(DebiasQAError, match=message):
            debiasqa.publish(run, out=out)
    (shutil.copytree(folders[1], tmp_path / "copy") / "plugins.safetensors").unlink()
    with pytest.raises(DebiasQAError, match=r"plugins\.safetensors is missing"):
        answers(tmp_path / "copy")


def test_an_upload_is_private_and_a_failed_one_keeps_the_folder(folders, tmp_path, monkeypatch):
    """Against a mock of the client, with its real signatures."""
    api = create_autospec(huggingface_hub.HfApi, instance=True)
    api.create_repo.return_value = SimpleNamespace(repo_id="owner/it")
    api.upload_folder.return_value = SimpleNamespace(repo_url="https://hub.invalid/owner/it")
    monkeypatch.setattr(huggingface_hub, "HfApi", lambda: api)
    document = debiasqa.publish(folders[0], out=tmp_path / "a", hub="it", audit="none")
    assert document["url"] == "https://hub.invalid/owner/it"
    api.create_repo.assert_called_once_with("it", private=True, exist_ok=True)
    api.upload_folder.assert_called_once_with(
        repo_id="owner/it", folder_path=tmp_path / "a", delete_patterns=None
    )
    api.upload_folder.side_effect = OSError("No route")
    with pytest.raises(DebiasQAError, match=r"No route.*hf upload owner/it"):
        debiasqa.publish(folders[0], out=tmp_path / "b", hub="it", audit="none")
    assert answers(tmp_path / "b") == answers(folders[0])


def test_it_loads_by_its_name_with_a_token_and_then_from_the_cache(folders, hub, monkeypatch):
    hub.folder, hub.token = folders[1], "hf_secret"
    with pytest.raises(DebiasQAError, match="for a private one"):
        debiasqa.pipeline(model="owner/it")
    qa = debiasqa.pipeline(model="owner/it", token="hf_secret", device="cpu")
    assert qa(*PAIRS[0]) == debiasqa.pipeline(model=folders[0], device="cpu")(*PAIRS[0])
    assert b"hf_secret" not in pickle.dumps(qa)
    set_offline(monkeypatch)
    hub.requests.clear()
    assert answers("owner/it") == answers(folders[0])
    assert hub.requests == []


def test_a_bare_model_on_the_hub_is_refused(folders, hub):
    hub.folder = folders[0] / "model"
    with pytest.raises(DebiasQAError, match="is a run's model alone"):
        answers("owner/it")
