"""The leaderboard as a reader sees it."""

import json
import re
from importlib.metadata import distribution

import pytest

import debiasqa
from debiasqa._leaderboard.names import bundled_plugin
from debiasqa._leaderboard.plots.styles import Styles
from debiasqa._plugins.registry import load
from tests.helpers import edit
from tests.leaderboard import svg
from tests.leaderboard.pages import add, page, plot

GROUP = "debiasqa.plugins"


def test_it_opens_with_the_finding_and_a_table_for_choosing(made_up):
    for cell, f1 in (("k1/none", 40), ("k1/lm", 50), ("k1/lm+cfeqa", 70), ("control/none", 80)):
        made_up(cell, [f1] * 1000)
    opening = page(made_up.folder).split("## How to read")[0]
    for text in (
        "scores 40.0 F1 on dev. With as many unfiltered questions it scores 80.0.",
        "The best method is lm,cfeqa (learned-mixin + counterfactual inference). It gains 30.0 F1",
        "closes 75% of that gap",
        "| lm (learned-mixin) | +10.0 | yes | none |",
        "-train-dev-position.svg)",
    ):
        assert text in opening


def test_noise_is_marked_by_an_interval_over_zero_and_is_never_bold(made_up):
    """As in `test_noise_includes_the_seeds`, the margin is 6.09 for seeds, and 6.10 with passages."""
    for seed in (0, 1):
        made_up("k1/none", [40 + 2 * seed] * 1000, seed)
        made_up("k1/lm", [45 + 2 * seed] * 1000, seed)
    text = page(made_up.folder)
    assert "≈ +5.0 (−1.1 to +11.1)" in text
    assert "No method is better than that by more than noise." in text
    assert "**" not in text


def test_the_plain_name_is_the_default_and_only_the_papers_form_is_called_so(write_suite, tmp_path):
    grids = """
        [methods]
        cfeqa.options = { cfeqa.form = "authors" }
        "cfeqa default".plugins = "cfeqa"
        "cfeqa paper" = { plugins = "cfeqa", options = { cfeqa.form = "paper" } }
        "cfeqa rotated" = { plugins = "cfeqa", options = { cfeqa.alpha = 1 } }
        mine = { plugins = "cfeqa", options = { cfeqa.form = "authors", cfeqa.alpha = 1 } }
        [grids.main]
        methods = ["cfeqa", "cfeqa default", "cfeqa paper", "cfeqa rotated", "mine"]
        eval = ["dev"]
    """
    debiasqa.bench(write_suite(grids), out=tmp_path, device="cpu")
    assert {row["method"]: row["label"] for row in debiasqa.leaderboard(tmp_path)["rows"]} == {
        "cfeqa": "cfeqa (cfeqa.form=authors)",
        "cfeqa default": "cfeqa",
        "cfeqa paper": "cfeqa (paper's form)",
        "cfeqa rotated": "cfeqa (cfeqa.alpha=1)",
        "mine": "mine",
    }


def test_mixtures_get_their_own_tables_and_a_curve(write_suite, tmp_path):
    grids = '[grids.skew]\nmethods = ["none"]\nsubsets = ["1@0.5", "control", 1, "1@0.75"]\neval = ["dev"]'
    debiasqa.bench(write_suite(grids, max_train=8), out=tmp_path, device="cpu")
    rows = debiasqa.leaderboard(tmp_path)["rows"]
    assert [(row["answer_sentence"], row["answer_share"], row["train_size"]) for row in rows] == [
        ("1", None, 8),
        ("1", 0.75, 8),
        ("1", 0.5, 8),
        ("all", None, 8),
    ]
    assert "8 questions, 75% of them answered in sentence 1" in page(tmp_path)
    assert svg.x_ticks(plot(tmp_path, "skew-1")) == ["100%", "75%", "50%", "unfiltered"]


def test_plots_name_their_model_and_tables_have_labels(results):
    page(results)
    subject = f"{debiasqa.leaderboard(results)['rows'][0]['model']} on dev"
    assert [subject in svg.words(path) for path in results.glob("board/plots/*.svg")] == [True, True, True]
    latex = page(results, "tex")
    assert len(set(re.findall(r"\\label\{[\w:.+-]+\}", latex))) == latex.count(r"\caption") == 4
    assert plot(results, "position").with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_a_bundled_plugin_is_named_by_its_class_whatever_its_record_says(made_up):
    made_up("k1/none", [40] * 1000)
    made_up("k1/lm+cfeqa", [70] * 1000)

    def outdate(result):
        for plugin in result["plugins"]:
            plugin.update(title="stale", cost="stale", defaults={})
            if plugin["name"] == "lm":
                plugin["options"]["smoothing"] = 0.5

    edit(made_up.folder / "k1/lm+cfeqa-0/result.json", outdate)
    text = page(made_up.folder)
    name = "lm,cfeqa (lm.smoothing=0.5) (learned-mixin + counterfactual inference)"
    assert f"| {name} | **+30.0** | yes | calibration |" in text
    assert "stale" not in text


@pytest.mark.parametrize(
    ("recorded", "name", "cost"),
    [
        ({"package": "theirs", "title": "their method", "cost": "a lot"}, "spy (their method)", "a lot"),
        ({"package": "theirs", "title": "", "cost": ""}, "spy", "not known"),
        ({"package": "debiasqa", "title": "", "cost": ""}, "spy", "not known"),
    ],
)
def test_a_third_partys_plugin_is_named_by_its_record_and_never_imported(
    made_up, tmp_path, monkeypatch, recorded, name, cost
):
    metadata = tmp_path / "site/theirs-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: theirs\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[debiasqa.plugins]\nspy = spy_plugin:Spy\n")
    (tmp_path / "site/spy_plugin.py").write_text("raise AssertionError('It was imported.')")
    monkeypatch.syspath_prepend(tmp_path / "site")
    made_up("k1/none", [40] * 1000)
    made_up("k1/lm", [50] * 1000)

    def disown(result):
        result["plugins"][0].update(name="spy", **recorded)
        result["cell"]["method"] = "spy"

    edit(made_up.folder / "k1/lm-0/result.json", disown)
    text = page(made_up.folder)
    assert f"| {name} | **+10.0** | yes | {cost} |" in text
    assert ("spy is their method" in text) == bool(recorded["title"])


@pytest.mark.parametrize("name", sorted(distribution("debiasqa").entry_points.select(group=GROUP).names))
def test_the_forms_that_labels_name_give_the_options_that_they_stand_for(name):
    description, defaults = bundled_plugin(name), load(name, {}).options
    assert description.defaults == defaults
    for form, changed in description.forms.items():
        assert load(name, {"form": form}).options == defaults | changed
    as_published = load(name, forms=("paper", "authors")).options
    assert as_published == defaults | description.forms.get(description.paper_form, {})


def test_methods_are_chosen_and_ordered_and_keep_their_gains(results, invoke):
    whole = {
        row["label"]: row for row in debiasqa.leaderboard(results)["rows"] if row["answer_sentence"] == "1"
    }
    for given in ("lm,cfeqa,lm", ["lm,cfeqa", "lm"]):
        assert debiasqa.leaderboard(results, methods=given, out=results / "board")["rows"] == [
            whole["lm,cfeqa"],
            whole["lm"],
        ]
    assert "--methods names 'mine'" in invoke("leaderboard", results, "--methods", "lm,mine").stderr


def test_the_csv_has_the_pages_intervals_sentences_and_own_slices(made_up):
    for seed in (0, 1):
        made_up("k1/none", [40 + 2 * seed] * 1000, seed)
        made_up("k1/lm", [35 + 2 * seed, 55 + 2 * seed] * 500, seed)
    out, slices = made_up.folder / "board", {"odd": range(1, 1000, 2), "other": ["x"]}
    [row, _] = debiasqa.leaderboard(made_up.folder, slices=slices, out=out)["rows"]
    assert (row["slice_odd_f1"], row["slice_other_f1"], row["sentence_1_f1"]) == (56, None, row["first_f1"])
    text = (out / "leaderboard.md").read_text(encoding="utf-8")
    assert f"({row['interval_low']:.1f} to +{row['interval_high']:.1f})".replace("-", "−") in text
    assert "| 56.0 ± 1.4 | – |" in text


def test_a_table_sets_methods_against_test_sets_in_a_file_of_its_own(write_suite, recipe, tmp_path):
    suite = write_suite('[grids.main]\nmethods = ["none", "er"]\neval = ["dev", "other"]')
    suite.write_text(
        suite.read_text().replace("[data]\n", f"[data]\nother = {json.dumps(recipe['train'])}\n")
    )
    debiasqa.bench(suite, out=tmp_path, device="cpu")
    f1 = {
        row["eval_set"]: row["all_f1"]
        for row in debiasqa.leaderboard(tmp_path)["rows"]
        if row["label"] == "er"
    }
    assert "er is entropy regularization" in page(tmp_path)
    tabular = (tmp_path / "board/tables/sets-1.tex").read_text()
    assert tabular.startswith("\\begin{tabular}{lrr}")
    assert "Method & dev & other" in tabular
    cells = re.sub(r"\(.*?\)", "", re.search(r"\n  er [^&]*& (.*)", tabular)[1])
    assert list(map(float, re.findall(r"[\d.]+", cells))) == pytest.approx([f1["dev"], f1["other"]], abs=0.06)


def test_a_method_keeps_its_colour_in_every_figure(made_up):
    """`lm,cfeqa` is the second in the plot by position, and alone in its sweep."""
    for cell, f1 in (("k1/none", 40), ("k1/lm", 70), ("k1/lm+cfeqa", 50)):
        made_up(cell, [f1] * 100)
    page(made_up.folder)
    position = svg.legend_colours(plot(made_up.folder, "position"))
    sweep = svg.legend_colours(plot(made_up.folder, "sweep-1"))
    assert len(set(position.values())) == len(position) > 1
    assert list(sweep) == ["lm,cfeqa"]
    assert sweep["lm,cfeqa"] == position["lm,cfeqa"]


def test_no_two_methods_of_a_plot_share_a_colour():
    styles, names = Styles(), [f"method {number}" for number in range(40)]
    for name in names:
        styles.for_plot([name])
    assert len({style["color"] for style in styles.for_plot([*names, "none"]).values()}) == 41


def test_the_position_plot_says_what_it_leaves_out_and_shows_every_chosen_method(made_up):
    names = ["a", "b", "c", "d", "e"]
    made_up("k1/none", [40] * 100)
    for number, name in enumerate(names):

        def rename(result, number=number):
            result["cell"]["method"] = names[number]
            result["plugins"][0]["options"]["smoothing"] = number

        add(made_up, "k1/lm", [50 + number] * 100, name, rename)
    assert "It shows 2 of the 6 methods" in page(made_up.folder)
    assert "It shows" not in page(made_up.folder, methods=names)
    assert list(svg.legend_colours(plot(made_up.folder, "position"))) == names


def test_the_position_plot_shows_the_rows_scores(made_up):
    made_up("k1/none", [40] * 100)
    f1 = [90, 70, 55, 20, 35]

    def score(result):
        for part, value in zip(result["scores"]["dev"]["by_sentence"].values(), f1, strict=True):
            part.update(n=20, em=0, f1=value)

    edit(made_up.folder / "k1/none-0/result.json", score)
    page(made_up.folder)
    assert svg.plotted_values(plot(made_up.folder, "position")) == pytest.approx(f1, abs=0.01)
