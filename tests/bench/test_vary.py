"""A grid that varies settings and options, and the rows by seed."""

import json
import shutil
from pathlib import Path

import pytest

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._evaluation.repeats import without_question_texts
from tests import tiny
from tests.helpers import grid, models, read

VARIED = "vary = { lr = [1e-3, 3e-2], lm.smoothing = [0.1, 1], 'cfeqa.alpha' = [0, 2] }"


@pytest.fixture(scope="module")
def varied(tmp_path_factory, write_suite):
    suite, out = write_suite(grid("none", "lm,cfeqa", more=VARIED)), tmp_path_factory.mktemp("varied")
    return suite, out, debiasqa.bench(suite, out=out, device="cpu")


def planned(suite, tmp_path, **given):
    cells = debiasqa.bench(suite, out=tmp_path, dry_run=True, **given)["cells"]
    return {Path(cell["path"]).name: cell["varied"] for cell in cells}


def test_each_combination_is_a_cell_and_an_option_needs_its_plugin(varied):
    _, out, report = varied
    assert [cell["state"] for cell in report["cells"]] == ["finished"] * 10
    assert [cell["varied"] for cell in report["cells"][:3]] == [
        {"lr": 0.001},
        {"lr": 0.03},
        {"cfeqa.alpha": 0, "lm.smoothing": 0.1, "lr": 0.001},
    ]
    for cell in report["cells"]:
        result = read(out / cell["path"])
        ran = result["config"] | result["config"]["options"]
        assert result["cell"]["varied"] == cell["varied"] == {name: ran[name] for name in cell["varied"]}
    assert report["trainings"] == len(models(out)) == 6


def test_a_varied_cell_equals_the_run_with_its_values(varied, write_suite, recipe):
    settings = recipe | {"train": write_suite.train, "answer_sentence": 1, "epochs": 1, "lr": 0.03}
    run = debiasqa.run(plugins="lm,cfeqa", options={"lm.smoothing": 1, "cfeqa.alpha": 2}, **settings)
    cell = read(varied[1] / "dev/k1/lm+cfeqa-cfeqa.alpha_2-lm.smoothing_1-lr_0.03-seed0")
    assert cell["training"] == run["training"]
    assert cell["scores"]["dev"] == without_question_texts(run["scores"]["test"])


def test_the_runs_are_the_leaderboards_and_come_again_without_training(varied, invoke):
    suite, out, report = varied
    assert len(report["runs"]) == 10
    ranked = {row["path"]: row for row in debiasqa.leaderboard(out)["runs"]}
    for row in ranked.values():
        del row["board"], row["label"]
    assert {row["path"]: row for row in report["runs"]} == ranked
    [row] = [row for row in report["runs"] if row["method"] == "none" and row["lr"] == 0.03]
    assert row["all_f1"] == read(out / "dev/k1/none-lr_0.03-seed0")["scores"]["dev"]["all"]["f1"]
    again = json.loads(invoke("bench", suite, "--out", out, "--json").stdout)
    assert (again["trainings"], again["runs"]) == (0, report["runs"])
    assert "none lr=0.03" in invoke("bench", suite, "--out", out).stdout


def test_settings_of_decoding_and_scoring_share_a_model(write_suite, recipe, tmp_path):
    suite = write_suite(grid("none", more="vary = { max-answer = [1, 30], max_eval = [5, 9] }"))
    report = debiasqa.bench(suite, out=tmp_path, device="cpu")
    assert len(models(tmp_path)) == 1
    settings = recipe | {"train": write_suite.train, "answer_sentence": 1, "epochs": 1}
    for cell in report["cells"]:
        run = debiasqa.run(**settings, **cell["varied"])
        assert read(tmp_path / cell["path"])["scores"]["dev"] == without_question_texts(run["scores"]["test"])
    assert len({row["all_f1"] for row in report["runs"]}) == 4
    assert debiasqa.bench(suite, out=tmp_path)["cells"] == report["cells"]

    validated = write_suite(grid("none", more="vary.max_answer = [1, 30]"), patience=2)
    assert debiasqa.bench(validated, out=tmp_path / "other", dry_run=True)["trainings"] == 2


def test_models_of_one_name_get_their_own_folders_and_show_no_path(write_suite, tmp_path):
    paths = [tiny.save_model(tmp_path / "secret" / name / "model", name) for name in ("bert", "electra")]
    suite = write_suite(grid("none", more=f"vary.model = {json.dumps(paths)}"))
    cells = debiasqa.bench(suite, out=tmp_path / "out", device="cpu")["cells"]
    results = [read(tmp_path / "out" / cell["path"]) for cell in cells]
    assert len({result["model"]["architecture"] for result in results}) == 2
    assert "secret" not in json.dumps([cells, results])


def test_a_flag_takes_the_place_of_the_varied_values(write_suite, recipe, tmp_path):
    suite = write_suite(grid("lm", more="vary = { lm.smoothing = [0.1, 1], model = ['a', 'b'], lr = [1] }"))
    given = {"model": recipe["model"], "name": "it"}
    assert planned(suite, tmp_path, plugins="rotate", **given) == {"it-lr_1-seed0": {"lr": 1}}
    assert len(planned(suite, tmp_path, plugins="lm", **given)) == 2
    assert len(planned(suite, tmp_path, plugins="lm", options={"lm.smoothing": 0.5}, **given)) == 1


def test_a_cell_in_two_grids_is_planned_once_and_a_form_can_be_varied(write_suite, tmp_path):
    second = grid("lm", more="vary.lm.smoothing = [1.0, 2]").replace("main", "second")
    third = grid("lm", more="vary.lm.form = ['clark']").replace("main", "third")
    suite = write_suite("\n".join([grid("lm", more="vary.lm.smoothing = [1]"), second, third]))
    assert list(planned(suite, tmp_path)) == [
        "lm-lm.smoothing_1-seed0",
        "lm-lm.smoothing_2-seed0",
        "lm-lm.form_clark-seed0",
    ]


def test_a_releases_plain_cell_does_not_stand_for_a_varied_one(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/release-c019fa7", tmp_path / "old"))
    suite = Path("suite.toml")
    suite.write_text(suite.read_text() + "vary.lr = [0.001]\n")
    assert "rotate-lr_0.001-seed0" in planned(suite, "results")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("vary.epoch = [1]", "Did you mean 'epochs'"),
        ("vary.lr = 0.1", "wrong at grids.main.vary.lr"),
        ("vary.lr = []", "wrong at grids.main.vary.lr"),
        ("vary.lr = [0.1, -1]", "`lr` cannot be -1"),
        ("vary.lr = [0.1, true]", "`lr` cannot be True"),
        ("vary.lr = [1e-1, 0.1]", "a value of lr twice"),
        ("vary = { max-train = [1], max_train = [2] }", "max_train twice"),
        ("vary.seed = [1, 2]", "Use a grid's seeds"),
        ("vary.precision = ['fp32', 'bf16']", "would share one model"),
        ("vary.rp.size = [1]", "no method there has the plugin 'rp'"),
        ("vary.cfeqa.alfa = [1]", "no option 'alfa'"),
        ("vary.cfeqa.alpha = [1, 'much']", "cfeqa.alpha cannot be 'much'"),
        ("vary.cfeqa.alpha = [1]\nsweep = 'cfeqa.alpha=1,2'", "both vary and sweep"),
        (f"vary = {{ epochs = {list(range(200))}, advance = {list(range(200))} }}", "80,000 cells"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_refused_before_any_work(write_suite, tmp_path, line, message):
    with pytest.raises(DebiasQAError, match=message):
        debiasqa.bench(write_suite(grid("none", "cfeqa", more=line)), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
