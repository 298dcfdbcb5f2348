"""Models and data sets from a stand-in for the Hub on loopback, and from its cache."""

import errno
import shutil
import socket
from pathlib import Path

import datasets
import peft
import pytest

from debiasqa import Answerer, DebiasQAError
from debiasqa._data.corpus import load
from debiasqa._model.pretrained import load_model
from debiasqa._util.hub import Loading
from tests import tiny
from tests.data.samples import EXAMPLES, FLAT, as_lines
from tests.hub_server import COMMIT, point_at, set_offline

NEWER = "beef" + "1" * 36

both_kinds = pytest.mark.parametrize(
    "fetch",
    [lambda: load_model("owner/it", trained=True), lambda: load("owner/it:train")],
    ids=["model", "data"],
)


def logit(model):
    return Answerer(model, device="cpu", null_threshold=1e6).answer("what?", "oak").logit


@pytest.fixture
def newer(tmp_path):
    return Path(tiny.save_model(tmp_path / "newer", num_hidden_layers=1))


def test_a_new_upload_is_loaded_unless_a_commit_is_pinned(hub, tiny_model, newer):
    hub.folder = Path(tiny_model)
    assert logit("owner/it") == logit(tiny_model)
    hub.upload(newer, NEWER)
    assert logit("owner/it") == logit(newer) != logit(tiny_model)
    assert logit(f"owner/it@{COMMIT}") == logit(tiny_model)
    assert load_model("owner/it", trained=True).revision == NEWER
    begun = load_model("owner/it", trained=True, loading=Loading(commit=COMMIT))
    assert (begun.revision, begun.model.config.num_hidden_layers) == (COMMIT, 2)


@pytest.mark.parametrize("kind", ["model", "adapter"])
def test_a_cached_model_loads_offline_without_a_request(hub, tiny_model, tmp_path, monkeypatch, kind):
    hub.folder = Path(tiny_model)
    if kind == "adapter":
        hub.folder = tmp_path / "adapter"
        config = peft.LoraConfig(target_modules=["value"], task_type="QUESTION_ANS", init_lora_weights=False)
        base = type(tiny.model()).from_pretrained(tiny_model)
        peft.get_peft_model(base, config).save_pretrained(hub.folder)
    assert logit("owner/it") == logit(hub.folder)
    set_offline(monkeypatch)
    hub.requests.clear()
    assert logit("owner/it") == logit(hub.folder)
    assert hub.requests == []


def test_a_cached_model_outlasts_the_hubs_failure(hub, tiny_model):
    hub.folder = Path(tiny_model)
    logit("owner/it")
    hub.folder = None
    assert logit("owner/it") == logit(tiny_model)


@pytest.fixture
def cached_data(hub, tmp_path):
    """The cache holds the rows FLAT as the commit COMMIT of owner/it."""
    (tmp_path / "it").mkdir()
    (tmp_path / "it/train.jsonl").write_text(as_lines(FLAT), encoding="utf-8")
    made = datasets.load_dataset(str(tmp_path / "it"), split="train", cache_dir=str(tmp_path / "made"))
    folder = Path(made.cache_files[0]["filename"]).parent
    shutil.copytree(folder, tmp_path / "datasets/owner___it/default/0.0.0" / COMMIT)


def test_a_cached_data_set_does_not_hide_a_new_upload(cached_data, monkeypatch):
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, **__: datasets.Dataset.from_list(FLAT[:1]))
    assert load("owner/it:train").examples == EXAMPLES[:1] != EXAMPLES


def test_a_cached_data_set_loads_offline_but_not_as_another_revision(hub, cached_data, monkeypatch):
    set_offline(monkeypatch)
    assert load("owner/it:train").examples == load(f"owner/it@{COMMIT}:train").examples == EXAMPLES
    assert load("owner/it:train[:2]").examples == EXAMPLES[:2]
    with pytest.raises(DebiasQAError, match=f"latest cached commit.*{COMMIT}"):
        load(f"owner/it@{NEWER}:train")
    assert hub.requests == []


@both_kinds
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((429, ""), "rate limit is reached"),
        ((403, "GatedRepo"), "is (a )?gated.*hf auth login"),
        ((404, "RepoNotFound"), "Check the spelling"),
        ((503, ""), "HTTP 503"),
    ],
)
def test_a_refusal_is_named(hub, fetch, answer, message):
    hub.answer = answer
    with pytest.raises(DebiasQAError, match=message):
        fetch()


@both_kinds
def test_without_a_network_it_says_what_to_fetch(hub, monkeypatch, fetch):
    command = "Run `(hf download owner/it|debiasqa audit owner/it:train)`"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(monkeypatch, closed.getsockname()[1])
        with pytest.raises(DebiasQAError, match=f"out of reach.*{command}.*HF_HUB_OFFLINE=1"):
            fetch()
        set_offline(monkeypatch)
        with pytest.raises(DebiasQAError, match=f"HF_HUB_OFFLINE is set.*{command}"):
            fetch()


@both_kinds
def test_a_read_only_cache_is_named(hub, monkeypatch, fetch):
    def refuse(*_, **__):
        raise OSError("An error of the library's own") from OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("transformers.utils.hub.cached_file", refuse)
    monkeypatch.setattr(datasets, "load_dataset", refuse)
    with pytest.raises(DebiasQAError, match=r"cache cannot be written \(Read-only file system\).*HF_HOME"):
        fetch()
