import csv
import os
import shutil
import signal
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

import debiasqa
from debiasqa import DebiasQAError, Plugin, hookimpl
from debiasqa._bench import launch
from debiasqa._bench.suite import bundled
from debiasqa._cli import main
from debiasqa._evaluation.repeats import without_question_texts
from tests import tiny
from tests.helpers import grid, models, read


def states(report):
    return {cell["method"]: cell["state"] for cell in report["cells"]}


def test_methods_that_differ_only_at_inference_share_a_model(benched):
    out, report = benched
    assert Counter(cell["state"] for cell in report["cells"]) == {"finished": 8}
    assert models(out) == [
        *("control-none-seed0", "k1-lm-seed0", "k1-lm-seed1"),
        *("k1-none-seed0", "k1-none-seed1", "k2-none-seed0"),
    ]


@pytest.mark.parametrize(
    ("plugins", "options"),
    [
        ("lm,cfeqa", {"cfeqa.form": "authors"}),
        ("rotate,cfeqa", {"cfeqa.alpha": "auto"}),
        ("cfeqa", {"cfeqa.form": "paper"}),
        ("rp,cfeqa", {"cfeqa.space": "embeddings"}),
    ],
)
@pytest.mark.slow
def test_a_cell_equals_the_run_with_its_settings(write_suite, recipe, tmp_path, plugins, options):
    debiasqa.bench(write_suite(), out=tmp_path, plugins=plugins, options=options, name="it", device="cpu")
    settings = recipe | {"train": write_suite.train, "answer_sentence": 1, "epochs": 1, "seed": 1}
    run = debiasqa.run(plugins=plugins, options=options, out=tmp_path / "run", **settings)
    cell = tmp_path / "dev/k1/it-seed1"
    spans = read(cell, "spans")["sets"]["dev"]
    del spans["text_ids"]
    assert spans == read(tmp_path / "run", "spans")["sets"]["test"]
    assert read(cell)["scores"]["dev"] == without_question_texts(run["scores"]["test"])
    assert all(read(cell)[key] == run[key] for key in ("training", "tuned", "saw_eval_inputs"))
    assert read(cell)["model"] == run["model"] | {"name": Path(recipe["model"]).name}


def test_a_tuning_that_takes_training_questions_gets_its_own_model(write_suite, tmp_path):
    auto = '[methods.auto]\nplugins = "cfeqa"\noptions.cfeqa.alpha = "auto"'
    debiasqa.bench(write_suite(grid("none", "auto", more=auto)), out=tmp_path, device="cpu")
    plain, tuned = (read(tmp_path / f"dev/k1/{name}-seed0")["data"] for name in ("none", "auto"))
    assert tuned["train"]["questions"] + tuned["tuning"]["questions"] == plain["train"]["questions"]
    assert len(models(tmp_path)) == 2


def test_an_inference_plugin_that_embeds_in_training_is_trained_with(install, write_suite, tmp_path):
    phases = set()

    class Both(Plugin):
        @hookimpl
        def embed(self, ctx):
            phases.add(ctx.phase)

        @hookimpl
        def inference(self, logits):
            return -logits

    install(both=Both)
    debiasqa.bench(write_suite(grid("none", "both")), out=tmp_path, device="cpu")
    assert phases == {"train", "predict"}
    assert read(tmp_path / "dev/k1/both-seed0", "spans") != read(tmp_path / "dev/k1/none-seed0", "spans")


def test_the_control_is_as_large_as_the_biased_subset_and_unfiltered(benched):
    biased, control = (read(benched[0] / f"dev/{subset}/none-seed0") for subset in ("k1", "control"))
    first = sum(example.position == "1" for example in tiny.examples(40, seed=1))
    assert biased["data"]["train"]["questions"] == control["data"]["train"]["questions"] == first < 40
    assert control["config"]["answer_sentence"] == "all"
    assert biased["data"]["train"]["sha256"] != control["data"]["train"]["sha256"]


def test_a_cell_holds_no_text_and_no_path(benched, write_suite, recipe):
    cell = benched[0] / "dev/k1/lm+cfeqa-seed0"
    assert {path.name for path in cell.iterdir()} == {"result.json", "spans.json"}
    stored = "".join(path.read_text() for path in cell.iterdir())
    assert not any(
        text in stored for text in ("oak", "elm", "what", write_suite.train, recipe["eval"], recipe["model"])
    )
    assert [point["value"] for point in read(cell)["sweep"]] == [0, 1, 2]


def test_a_cell_names_only_the_questions_that_its_suite_makes_public(write_suite, tmp_path):
    examples = [
        replace(e, question=f"what {'oak' if n % 3 else 'elm'}?") for n, e in enumerate(tiny.examples(60))
    ]
    suite = write_suite(grid("none"))
    suite.write_text(f'public_questions = ["what elm?"]\n{suite.read_text()}')
    debiasqa.bench(suite, out=tmp_path, data={"dev": tiny.write_rows(tmp_path / "dev.jsonl", examples)})
    assert list(read(tmp_path / "dev/k1/none-seed0")["scores"]["dev"]["by_question"]) == [
        "question 1",
        "what elm?",
    ]


def test_only_what_is_left_is_run_and_a_saved_model_is_used_again(
    benched, write_suite, tmp_path, monkeypatch
):
    out = shutil.copytree(benched[0], tmp_path / "out")
    shutil.rmtree(out / "dev/k1/lm+cfeqa-seed1")
    monkeypatch.setattr("debiasqa._runner.train._fit", None)
    before = {path: path.stat().st_mtime_ns for path in out.glob("dev/*/*/*")}

    dry = debiasqa.bench(write_suite(), out=out, dry_run=True)
    assert [cell["path"] for cell in dry["cells"] if cell["state"] != "finished"] == ["dev/k1/lm+cfeqa-seed1"]
    assert not (out / "dev/k1/lm+cfeqa-seed1").exists()

    assert debiasqa.bench(write_suite(), out=out, device="cpu")["cells"] == benched[1]["cells"]
    assert read(out / "dev/k1/lm+cfeqa-seed1", "spans") == read(benched[0] / "dev/k1/lm+cfeqa-seed1", "spans")
    assert before == {path: path.stat().st_mtime_ns for path in before}


def test_an_interrupted_cell_goes_on_from_its_checkpoint(install, benched, write_suite, tmp_path):
    steps = []

    class Stop(Plugin):
        @hookimpl
        def loss(self):
            steps.append(None)
            if len(steps) == 1:
                os.kill(os.getpid(), signal.SIGTERM)

    install(stop=Stop)
    suite = write_suite(grid("stop"))
    with pytest.raises(KeyboardInterrupt, match="run the same command again"):
        debiasqa.bench(suite, out=tmp_path, device="cpu")
    assert states(debiasqa.bench(suite, out=tmp_path, device="cpu")) == {"stop": "finished"}
    assert len(steps) == read(tmp_path / "dev/k1/stop-seed0")["training"]["steps"] > 1
    assert read(tmp_path / "dev/k1/stop-seed0", "spans") == read(benched[0] / "dev/k1/none-seed0", "spans")


def test_a_failed_cell_is_reported_and_spoils_no_other(install, write_suite, tmp_path):
    class Diverge(Plugin):
        @hookimpl
        def loss(self):
            return {"bad": torch.tensor(torch.nan)}

    class Fail(Plugin):
        @hookimpl
        def inference(self):
            raise ValueError("[bold]no")

    install(diverge=Diverge, fail=Fail)
    suite = write_suite(grid("diverge", "fail", "none", "cfeqa"))
    done = CliRunner().invoke(main, ["bench", str(suite), "--out", str(tmp_path), "--device", "cpu"])
    assert done.exit_code == 1
    assert "Cells: 2 failed, 2 finished." in done.stdout
    assert (
        "Error in dev/k1/fail-seed0: Plugin 'fail' failed in inference(): ValueError: [bold]no" in done.stderr
    )
    assert "diverge.bad" in done.stderr
    assert sorted(path.name for path in (tmp_path / "dev/k1").iterdir()) == ["cfeqa-seed0", "none-seed0"]


def test_a_result_of_another_experiment_is_neither_counted_nor_overwritten(benched, write_suite, tmp_path):
    out = shutil.copytree(benched[0], tmp_path / "out")
    [cell] = debiasqa.bench(write_suite(grid("none"), lr=0.5), out=out)["cells"]
    assert "`lr` was 0.001, and is now 0.5" in cell["error"]
    other = tiny.write_rows(tmp_path / "other.jsonl", tiny.examples(5, seed=9))
    [cell] = debiasqa.bench(write_suite(grid("none")), out=out, data={"dev": other})["cells"]
    assert "the data 'dev' has other questions now" in cell["error"]
    (out / "dev/k1/none-seed0/spans.json").write_text("{")
    [cell] = debiasqa.bench(write_suite(grid("none")), out=out)["cells"]
    assert "spans.json is damaged" in cell["error"]
    assert read(out / "dev/k1/none-seed0") == read(benched[0] / "dev/k1/none-seed0")


@pytest.mark.parametrize(
    ("grids", "settings", "given", "message"),
    [
        (grid("lmm"), {}, {}, "In the method 'lmm': No plugin named 'lmm'"),
        (grid("bp,lm"), {}, {}, "cannot be combined"),
        (grid("none", more="subsets = [7]"), {}, {}, "wrong at grids.main.subsets.0"),
        (grid("none", more="seed = 1"), {}, {}, "wrong at grids.main.seed"),
        (grid("none", more='sweep = "cfeqa.alpha=1"'), {}, {}, "not among the plugins in use"),
        (grid("none", more="[methods.lm]"), {}, {}, "lists the method 'lm'"),
        (grid("lm", "LM", more='[methods.LM]\nplugins = "lm"'), {}, {}, "would share a folder"),
        (grid("none").replace("dev", "test"), {}, {}, "no data named 'test'"),
        (grid("none"), {"seed": 1}, {}, "Use a grid's seeds"),
        (grid("none"), {"epoch": 1}, {}, "Did you mean 'epochs'"),
        (grid("none"), {}, {"grids": ["mian"]}, "Did you mean 'main'"),
        (grid("none"), {}, {"data": {"dev": "absent.json"}}, "pass `data={'dev': SRC}`"),
        (grid("none"), {}, {"data": {"dev": ""}}, "leaves the data 'dev' to you"),
        (grid("none"), {}, {"name": "mine"}, "Pass that too"),
        (grid("none"), {}, {"device": "cpu,tpu"}, "`device` cannot be 'tpu'"),
        (grid("none"), {}, {"micro_batch_size": 0}, "`micro_batch_size` cannot be 0"),
        ("", {}, {}, "wrong at grids"),
    ],
)
def test_a_mistake_is_refused_before_any_work(write_suite, tmp_path, grids, settings, given, message):
    with pytest.raises(DebiasQAError, match=message):
        debiasqa.bench(write_suite(grids, **settings), out=tmp_path / "out", **given)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", sorted(bundled()))
@pytest.mark.slow
def test_a_bundled_suite_plans_without_its_data(name, tmp_path):
    report = debiasqa.bench(name, out=tmp_path, dry_run=True)
    assert set(states(report).values()) == {"left"}
    assert 0 < report["trainings"] < len(report["cells"])


def test_the_paper_suite_has_every_published_row(tmp_path):
    published = (bundled()["paper"].parent / "published.csv").read_text()
    cells = debiasqa.bench("paper", out=tmp_path, dry_run=True)["cells"]
    rows = {(row["subset"], row["plugins"]) for row in csv.DictReader(published.splitlines())}
    ours = {("control", "none"), ("1", "rotate"), ("1", "rotate,reread"), ("1", "cfeqa")}
    assert {(cell["subset"], cell["method"].split()[0]) for cell in cells} == rows | ours


def test_each_gpu_gets_a_job_unless_devices_are_listed(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    assert launch.devices("auto") == launch.devices("cuda") == ["cuda:0", "cuda:1", "cuda:2"]
    assert launch.devices("cuda:2, cuda:0") == ["cuda:2", "cuda:0"]
    assert launch.devices("cpu") == ["cpu"]


def test_a_cluster_needs_the_extra(write_suite, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(DebiasQAError, match=r"debiasqa\[slurm\]"):
        debiasqa.bench(write_suite(), out=tmp_path, cluster="local")


CRASH = """
import os
from debiasqa import Plugin, hookimpl

class Crash(Plugin):
    @hookimpl
    def loss(self):
        os._exit(9)
"""


@pytest.mark.processes
@pytest.mark.parametrize("where", [{"device": "cpu,cpu"}, {"device": "cpu", "cluster": "local"}])
def test_other_processes_give_the_same_results_and_survive_a_crash(benched, write_suite, tmp_path, where):
    (tmp_path / "crash.py").write_text(CRASH)
    crash = f'[methods.crash]\nplugins = "{tmp_path}/crash.py:Crash"'
    report = debiasqa.bench(write_suite(grid("crash", "lm", "lm,cfeqa", more=crash)), out=tmp_path, **where)
    assert states(report) == {"crash": "failed", "lm": "finished", "lm,cfeqa": "finished"}
    assert str(tmp_path / "models/logs") in report["cells"][0]["error"]
    for cell in ("dev/k1/lm-seed0", "dev/k1/lm+cfeqa-seed0"):
        assert read(tmp_path / cell, "spans") == read(benched[0] / cell, "spans")


def test_a_dry_run_estimates_the_time_from_the_arithmetic(write_suite, tmp_path, monkeypatch):
    monkeypatch.setattr("debiasqa._bench.estimate._rate", lambda _: 1e6)
    suite = write_suite(
        '[grids.main]\nmethods = ["none", "reread"]\nsubsets = ["all"]\neval = ["dev"]', epochs=2
    )
    # One model of two layers, 16 wide. It trains twice on 40 questions, and reads 13 once and five times.
    operations = (3 * 2 * 40 + 13 * 6) * 180 * (2 * 2 * 12 * 16**2)
    seconds = debiasqa.bench(suite, out=tmp_path, dry_run=True, device="cpu")["estimated_seconds"]
    assert seconds == pytest.approx(operations / 0.7e6)
