"""An inference plugin is measured against the models that it ran on."""

import pytest

import debiasqa
from debiasqa._leaderboard.rows import Gain
from debiasqa._leaderboard.sheets import interval_text
from tests.leaderboard.pages import add, page, table


def ran_on(f1, *, keep=("lm", "cfeqa"), preset=None):
    """Change a result of `lm,cfeqa` into one with the plugins in `keep`, whose model alone scored `f1`."""

    def change(result):
        result["plugins"] = [plugin for plugin in result["plugins"] if plugin["name"] in keep]
        result["cell"]["method"] = ",".join(keep)
        result["without_inference_plugins"]["scores"]["dev"]["all"]["f1"] = f1
        result["config"]["preset"] = preset

    return change


def test_one_seed_is_set_against_its_own_seed_of_the_baseline(made_up):
    for seed, f1 in enumerate((40, 50, 60)):
        made_up("k1/none", [f1] * 400, seed)
    add(made_up, "k1/lm+cfeqa", [47] * 400, "cfeqa", ran_on(40, keep=["cfeqa"]))
    assert made_up.row("cfeqa")["delta_f1"] == 7


def test_a_baseline_from_another_training_does_not_set_the_gain(made_up):
    made_up("k1/none", [40] * 400)
    made_up("control/none", [80] * 400)
    add(made_up, "k1/lm+cfeqa", [53] * 400, "cfeqa", ran_on(43, keep=["cfeqa"]))
    row = made_up.row("cfeqa")
    assert (row["delta_f1"], row["gap_closed"], row["inference_delta_f1_noise"]) == (10, 25, None)


def test_the_interval_is_paired_by_seed(made_up):
    """The changes are 4, 5 and 6, so s = 1, and the margin is 4.303 / √3 = 2.48, however the seeds differ."""
    for seed, (before, after) in enumerate([(30, 34), (50, 55), (70, 76)]):
        made_up("k1/lm", [before] * 3000, seed)
        add(made_up, "k1/lm+cfeqa", [after] * 3000, f"cfeqa{seed}", ran_on(before), seed)
    row = made_up.row("lm,cfeqa")
    assert (row["inference_delta_f1"], row["delta_f1"]) == (5, None)
    assert row["inference_delta_f1_noise"] == pytest.approx(2.48, abs=0.015)


def test_an_interval_that_just_holds_zero_shows_its_sign():
    assert interval_text(Gain(value=0.29, passage_margin=0.3, noise=0.3)) == "−0.0 to +0.6"


def test_without_a_baseline_the_opening_names_a_row_of_its_own_table(made_up):
    def in_another_form(result):
        ran_on(80)(result)
        result["plugins"][0]["options"]["alpha"] = 0.125

    made_up("k1/lm", [80] * 1000)
    add(made_up, "k1/lm+cfeqa", [81] * 1000, "cfeqa", ran_on(80))
    add(made_up, "k1/lm+cfeqa", [82] * 1000, "other", in_another_form)
    opening = page(made_up.folder).split("## How to read")[0]
    assert "scores 81.0 F1 on dev with lm,cfeqa." in opening


def test_the_pages_open_without_a_baseline_and_take_none_from_the_paper(made_up):
    made_up("k1/lm", [80] * 1000)
    add(made_up, "k1/lm+cfeqa", [81] * 1000, "cfeqa", ran_on(80, preset="paper"))
    text = page(made_up.folder)
    opening = text.split("## How to read")[0]
    assert "scores 81.0 F1 on dev with lm,cfeqa." in opening
    assert "the change from cfeqa on the same model is +1.0 F1 (95% interval +0.7 to +1.3)" in opening
    best = table(text, "on dev. Trained on 25")[0]
    assert list(best.items())[:3] == [
        ("Method", "lm,cfeqa"),
        ("All F1", "81.0"),
        ("Inference ΔF1", "+1.0 (+0.7 to +1.3)"),
    ]
    assert [row["gap_closed"] for row in debiasqa.leaderboard(made_up.folder)["rows"]] == [None, None]
    assert "## The paper's figures: as published" in text
