"""Cells that a grid's `vary` made, and the rows by seed."""

import csv
import json

import pandas as pd
import pytest

import debiasqa
from debiasqa._leaderboard.plots.settings import _is_logarithmic
from tests.leaderboard import svg
from tests.leaderboard.pages import add, page, plot, table


def varied(**values):
    def change(result):
        result["cell"]["varied"] = values
        for name, value in values.items():
            plugin, _, option = name.partition(".")
            if option:
                next(p for p in result["plugins"] if p["name"] == plugin)["options"][option] = value
            else:
                result["config"][name] = value

    return change


@pytest.fixture
def by_rate(made_up):
    """At each rate, the baseline, `lm` and the control score differently."""
    for lr, scores in {1e-5: (20, 30, 60), 1e-4: (40, 70, 80), 1e-3: (10, 12, 50)}.items():
        for cell, f1 in zip(("k1/none", "k1/lm", "control/none"), scores, strict=True):
            add(made_up, cell, [f1] * 400, f"{cell.replace('/', '-')}-{lr}", varied(lr=lr))
    return made_up


def test_a_varied_setting_is_a_column_and_each_row_has_the_baseline_of_its_settings(by_rate, invoke):
    text = page(by_rate.folder)
    lines = table(text, "answered in sentence 1")
    gains = {
        line["lr"]: (line["ΔF1 (95%)"][:5], line["Gap closed"]) for line in lines if line["Method"] == "lm"
    }
    assert gains == {"1e-05": ("+10.0", "25%"), "0.0001": ("+30.0", "75%"), "0.001": ("+2.0 ", "5%")}
    assert "with lr=0.0001 scores 40.0 F1 on dev. With as many unfiltered questions it scores 80.0" in text

    rows = list(csv.DictReader((by_rate.folder / "board/leaderboard.csv").read_text("utf-8").splitlines()))
    assert {row["board"] for row in rows} == {"1"}
    assert {float(row["lr"]): row["delta_f1"] for row in rows if row["label"] == "lm"}[1e-4] == "30.0"
    assert "1e-05" in invoke("leaderboard", by_rate.folder).stdout


def test_the_plot_has_a_curve_for_each_method_on_a_logarithmic_axis(by_rate):
    page(by_rate.folder)
    path = plot(by_rate.folder, "vary-1")
    assert list(svg.legend_colours(path)) == ["lm", "none"]
    assert svg.plotted_values(path) == pytest.approx([30, 70, 12, 20, 40, 10], abs=0.01)
    assert svg.x_ticks(path) == ["1e-05", "0.0001", "0.001"]
    low, middle, high = svg.x_places(path)
    assert middle - low == pytest.approx(high - middle, abs=0.01)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([3e-5, 1e-4], True),
        ([1, 2, 4, 8], True),
        ([1, 2, 3, 4], False),
        ([0, 0.1, 1], False),
        ([2, 3], False),
    ],
)
def test_an_axis_is_logarithmic_where_that_spreads_the_values(values, expected):
    assert _is_logarithmic(values) is expected


def test_a_plain_cell_joins_the_grid_and_another_recipe_does_not(by_rate):
    add(by_rate, "k1/lm", [74] * 400, "plain", lambda result: result["config"].update(lr=1e-4), seed=1)
    for lr in (0.1, 0.2):
        add(by_rate, "k1/lm", [5] * 400, str(lr), lambda r, lr=lr: r["config"].update(lr=lr, epochs=9))
    rows = debiasqa.leaderboard(by_rate.folder)["rows"]
    assert [(row["seeds"], row["all_f1"]) for row in rows if row["lr"] == 1e-4 and row["label"] == "lm"] == [
        (2, 72)
    ]
    assert [row["board"] for row in rows if row["all_f1"] == 5] == [2, 3]


def test_a_varied_option_leaves_the_name_and_shares_one_baseline(made_up):
    made_up("k1/none", [40] * 400)
    for smoothing, f1 in ((0.0, 50), (0.5, 60)):
        add(made_up, "k1/lm", [f1] * 400, f"lm{smoothing}", varied(**{"lm.smoothing": smoothing}))
    lines = table(page(made_up.folder), "answered in sentence 1")
    assert [(line["Method"], line["lm.smoothing"], line["ΔF1 (95%)"][:5]) for line in lines] == [
        ("lm", "0.5", "+20.0"),
        ("lm", "0", "+10.0"),
        ("none", "–", "–"),
    ]
    assert svg.plotted_values(plot(made_up.folder, "vary-1")) == pytest.approx([50, 60], abs=0.01)
    assert len(debiasqa.leaderboard(made_up.folder, methods="lm")["rows"]) == 2


@pytest.mark.parametrize(("name", "values"), [("max_train", [10, 20]), ("model", ["a", "b"])])
def test_the_size_and_the_model_can_be_varied(made_up, name, values):
    for value, baseline in zip(values, (10, 30), strict=True):

        def change(result, value=value):
            varied(**{name: value})(result)
            result["model"]["name"] = result["config"]["model"]
            result["data"]["train"]["questions"] = result["config"]["max_train"] or 25

        add(made_up, "k1/none", [baseline] * 400, f"none-{value}", change)
        add(made_up, "k1/lm", [2 * baseline] * 400, f"lm-{value}", change)
    lines = table(page(made_up.folder), "answered in sentence 1")
    gains = {
        line[name.replace("_", r"\_")]: line["ΔF1 (95%)"][:5] for line in lines if line["Method"] == "lm"
    }
    assert gains == {str(values[0]): "+10.0", str(values[1]): "+30.0"}
    assert svg.x_ticks(plot(made_up.folder, "vary-1")) == list(map(str, values))


def test_a_real_grid_gives_one_table(write_suite, tmp_path):
    grid = """
        [grids.main]
        methods = ["none", "lm"]
        eval = ["dev"]
        vary = { lr = [1e-4, 1e-3], "lm.smoothing" = [0.1, 1] }
    """
    debiasqa.bench(write_suite(grid, max_train=4), out=tmp_path, device="cpu")
    report = debiasqa.leaderboard(tmp_path)
    assert report["varied"] == ["lm.smoothing", "lr"]
    cells = {(row["board"], row["label"], row["lr"], row["lm.smoothing"]) for row in report["rows"]}
    assert cells == {
        (1, "lm" if smoothing else "none", lr, smoothing)
        for lr in (1e-4, 1e-3)
        for smoothing in (None, 0.1, 1)
    }


def test_runs_have_a_flat_row_for_each_seed_that_averages_to_the_table(results, invoke):
    report = json.loads(invoke("leaderboard", results, "--json").stdout)
    assert len(report["runs"]) == len(list(results.rglob("result.json")))
    assert len({tuple(run) for run in report["runs"]}) == 1
    assert not any(isinstance(value, dict | list) for run in report["runs"] for value in run.values())

    runs = pd.DataFrame(report["runs"])
    lm = runs[runs["label"] == "lm"]
    [row] = [row for row in report["rows"] if row["label"] == "lm"]
    assert (list(lm["seed"]), round(lm["all_f1"].mean(), 2)) == ([0, 1], row["all_f1"])
    stored = json.loads((results / "dev/k1/lm-seed1/result.json").read_text())
    assert lm.iloc[1]["later_em"] == stored["scores"]["dev"]["later"]["em"]
    assert (set(lm["lr"]), set(lm["lm.smoothing"])) == ({stored["config"]["lr"]}, {0.001})
