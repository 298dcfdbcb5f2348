import os
import statistics
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

# Tiny models are quickest on one thread, and child processes then repeat this one's arithmetic exactly.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["TOKENIZERS_PARALLELISM"] = "false"

pytest_plugins = ["tests.chat_server", "tests.hub_server", "tests.suites"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"hub", "processes"} & {
            mark.name for mark in item.iter_markers()
        } or "public_data" in item.fixturenames:
            item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEBIASQA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A folder with a random two-layer BERT."""
    from tests import tiny

    return tiny.save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def recipe(tmp_path_factory, tiny_model):
    """Settings for a run of under a second: 25 training and 13 test questions."""
    from tests import tiny

    folder = tmp_path_factory.mktemp("data")
    return {
        "model": tiny_model,
        "train": tiny.write_rows(folder / "train.jsonl", tiny.examples(25, seed=1)),
        "eval": tiny.write_rows(folder / "test.jsonl", tiny.examples(13, seed=2)),
        "batch_size": 6,
        "lr": 1e-3,
        "max_length": 64,
        "device": "cpu",
    }


@pytest.fixture(scope="session")
def finished(tmp_path_factory, recipe):
    """The folder and the result of a run with lm and cfeqa. Tests must not change the folder.

    Its α is fixed, because on a random model the default finds nothing to correct.
    """
    import debiasqa

    out = tmp_path_factory.mktemp("run")
    return out, debiasqa.run(plugins="lm,cfeqa", options={"cfeqa.form": "rotated"}, out=out, **recipe)


@pytest.fixture(scope="session")
def abstaining(tmp_path_factory, recipe):
    """A run folder with a confidence, and a threshold by which it abstains on about half of the questions."""
    import debiasqa

    out, data = tmp_path_factory.mktemp("abstaining"), recipe["train"]
    answers = debiasqa.predict(recipe["model"], input=data, device="cpu")["answers"]
    threshold = statistics.median(answer["null_margin"] for answer in answers)
    settings = {"null_threshold": threshold, "fit_confidence": data, "eval": recipe["eval"], "device": "cpu"}
    debiasqa.evaluate(recipe["model"], out=out, **settings)
    return out


@pytest.fixture
def install(monkeypatch):
    """Make classes look like installed plugins: `install(name=Class)`."""
    from importlib.metadata import EntryPoint, EntryPoints

    from debiasqa._plugins import discovery

    points = list(discovery.entry_points(group="debiasqa.plugins"))
    monkeypatch.setattr(discovery, "entry_points", lambda group: EntryPoints(points))

    def add(**plugins):
        for name, kind in plugins.items():
            if not isinstance(kind, str):
                monkeypatch.setattr(f"tests.tiny.plugin_{name}", kind, raising=False)
                kind = f"tests.tiny:plugin_{name}"
            points.append(EntryPoint(name, kind, "debiasqa.plugins"))
        return points

    return add


@pytest.fixture(scope="session")
def invoke():
    """Run the command line in this process: `invoke("audit", path)`."""
    from debiasqa._cli import main

    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="session")
def unavailable():
    """Skip for lack of a data set or a model. Where CI has them, that is a failure."""
    return pytest.fail if os.environ.get("DEBIASQA_TEST_STRICT") else pytest.skip


@pytest.fixture(scope="session")
def public_data(unavailable):
    """The path of a published data set: `public_data("squad/dev-v1.1.json")`."""
    if not (folder := os.environ.get("DEBIASQA_TEST_DATA")):
        unavailable("DEBIASQA_TEST_DATA is not set")
    return Path(folder).joinpath
