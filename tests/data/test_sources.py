from unittest.mock import Mock

import datasets
import pytest

from debiasqa._data.corpus import load
from debiasqa._util.errors import DebiasQAError
from tests.data.samples import EXAMPLES, FLAT, save


@pytest.fixture
def load_dataset(monkeypatch):
    mock = Mock(return_value=datasets.Dataset.from_list(FLAT))
    monkeypatch.setattr(datasets, "load_dataset", mock)
    return mock


@pytest.mark.parametrize(
    ("file", "name"),
    [("dev-v1.1.json", "dev-v1.1"), ("xquad.de.json", "xquad.de"), ("A.JSONL.gz", "A"), ("a:b", "a:b")],
)
def test_names(tmp_path, file, name):
    assert load(save(tmp_path, FLAT).rename(tmp_path / file)).name == name


@pytest.mark.parametrize(
    "source",
    ["dev.json", "dev.json:train", "owner/set", "C:\\dev", "", "a\0b", "a" * 5000, "~nobody-here/x"],
    ids=range(8),
)
def test_a_missing_file_says_what_to_pass(load_dataset, source):
    with pytest.raises(DebiasQAError, match=r"no such file.*rajpurkar/squad:validation"):
        load(source)
    load_dataset.assert_not_called()


def test_saved_data_sets(tmp_path):
    rows = datasets.Dataset.from_list(FLAT)
    rows.save_to_disk(tmp_path / "one", num_shards=2)
    datasets.DatasetDict(train=rows, test=rows.select([1])).save_to_disk(tmp_path / "two")
    assert load(tmp_path / "one").examples == load(tmp_path / "two" / "train").examples == EXAMPLES
    test = load(f"{tmp_path / 'two'}:test")
    assert (test.name, test.examples) == ("two:test", EXAMPLES[1:2])
    with pytest.raises(DebiasQAError, match="Choose from: test, train"):
        load(tmp_path / "two")
    with pytest.raises(DebiasQAError, match="Pass one file within it"):
        load(tmp_path)
    next((tmp_path / "one").glob("*.arrow")).write_bytes(b"cut")
    with pytest.raises(DebiasQAError, match="folder is damaged"):
        load(tmp_path / "one")


@pytest.mark.parametrize(
    ("source", "name", "config", "split"),
    [
        ("rajpurkar/squad:validation", "rajpurkar/squad", None, "validation"),
        ("google/xquad:xquad.de:validation", "google/xquad", "xquad.de", "validation"),
        ("squad:train[:10%]", "squad", None, "train[:10%]"),
    ],
)
def test_hub(load_dataset, source, name, config, split):
    corpus = load(source)
    assert (corpus.name, corpus.examples) == (source, EXAMPLES)
    load_dataset.assert_called_once_with(name, config, split=split, revision=None)


def test_a_hub_error_keeps_its_cause(load_dataset):
    load_dataset.side_effect = ValueError("Unknown split 'dev'.\nA long explanation.")
    with pytest.raises(DebiasQAError, match=r"\(Unknown split 'dev'\).*pass a local file"):
        load("owner/set:dev")
