"""Models and data sets from a stand-in for the Hub on loopback, and from its cache."""

import errno
import shutil
import socket

import datasets
import huggingface_hub.constants
import pytest

from debiasqa import DebiasQAError
from debiasqa._data.corpus import load
from debiasqa._readers.span.pytorch.pretrained import load_model
from tests.data.samples import EXAMPLES, FLAT, as_lines
from tests.hub_server import COMMIT, point_at

both_kinds = pytest.mark.parametrize(
    "fetch",
    [lambda: load_model("owner/it", trained=True), lambda: load("owner/it:train")],
    ids=["model", "data"],
)


def test_a_cached_model_loads_without_a_request(hub, tiny_model, tmp_path):
    cached = tmp_path / "hub/models--owner--it"
    shutil.copytree(tiny_model, cached / "snapshots" / COMMIT)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(COMMIT)
    assert [load_model(name, trained=True).revision for name in ("owner/it", f"owner/it@{COMMIT}")] == [
        COMMIT
    ] * 2
    assert hub.requests == []


def test_a_cached_data_set_loads_without_a_request_or_a_write(hub, tmp_path):
    (tmp_path / "it").mkdir()
    (tmp_path / "it/train.jsonl").write_text(as_lines(FLAT), encoding="utf-8")
    datasets.load_dataset(str(tmp_path / "it"), cache_dir=str(tmp_path / "made"))
    shutil.copytree(tmp_path / "made/it", tmp_path / "datasets/owner___it")
    before = set((tmp_path / "datasets").rglob("*"))
    assert load("owner/it:train").examples == EXAMPLES
    assert load("owner/it:train[:2]").examples == EXAMPLES[:2]
    assert (hub.requests, set((tmp_path / "datasets").rglob("*"))) == ([], before)


@both_kinds
@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((429, ""), "rate limit is reached"),
        ((403, "GatedRepo"), "it is gated.*hf auth login"),
        ((404, "RepoNotFound"), "Check the spelling"),
        ((503, ""), "HTTP 503"),
    ],
)
def test_a_refusal_is_named_after_one_request(hub, fetch, answer, message):
    hub.answer = answer
    with pytest.raises(DebiasQAError, match=message):
        fetch()
    assert len(hub.requests) == 1


@both_kinds
def test_without_a_network_it_says_what_to_fetch(hub, monkeypatch, fetch):
    command = "run `(hf download owner/it|debiasqa audit owner/it:train)`"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_at(monkeypatch, closed.getsockname()[1])
        with pytest.raises(DebiasQAError, match=f"out of reach.*{command}"):
            fetch()
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(DebiasQAError, match=f"HF_HUB_OFFLINE is set.*{command}"):
            fetch()


@both_kinds
def test_a_read_only_cache_is_named(hub, monkeypatch, fetch):
    def refuse(*_, **__):
        raise OSError("An error of the library's own") from OSError(errno.EROFS, "Read-only file system")

    hub.answer = 404, "EntryNotFound"
    monkeypatch.setattr("transformers.AutoConfig.from_pretrained", refuse)
    monkeypatch.setattr(datasets, "load_dataset", refuse)
    with pytest.raises(DebiasQAError, match=r"cache cannot be written \(Read-only file system\).*HF_HOME"):
        fetch()
