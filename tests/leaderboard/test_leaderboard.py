import csv
import math
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from statistics import fmean
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._cli import main
from debiasqa._leaderboard.markup import latex_text, markdown_text
from debiasqa._store.private_paths import hide_paths
from tests.helpers import edit
from tests.suites import reseed

CELL = "dev/k1/lm-seed0"


def test_means_spread_and_gap_closed(made_up):
    for seed, (baseline, method) in enumerate([(38, 52), (42, 58)]):
        made_up("k1/none", [baseline] * 400, seed)
        made_up("k1/lm", [method] * 400, seed)
    made_up("control/none", [80] * 400)
    row = made_up.row("lm")
    assert (row["seeds"], row["all_f1"], row["all_f1_sd"]) == (2, 55, round(math.sqrt(3**2 + 3**2), 2))
    assert (row["delta_f1"], row["gap_closed"]) == (15, 37.5)


def test_no_share_is_given_of_a_gap_that_is_noise(made_up):
    for cell, f1 in (("k1/none", 40), ("k1/lm", 50), ("control/none", 40.1)):
        made_up(cell, [f1] * 400)
    assert made_up.row("lm")["gap_closed"] is None


def test_an_exact_repeat_counts_once(results):
    before = debiasqa.leaderboard(results)["rows"]
    shutil.copytree(results / CELL, results / "again")
    assert debiasqa.leaderboard(results)["rows"] == before


@pytest.mark.parametrize("per_passage", [1, 4])
def test_the_interval_is_paired_and_over_passages(made_up, per_passage):
    """Passages gain 30 or lose 10, whatever their difficulty: the gain is 10 ± 1.96 · 20 / √passages."""
    baseline = [10 + 60 * (i // 8 % 2) for i in range(1600)]
    made_up("k1/none", baseline, per_passage=per_passage)
    made_up("k1/lm", [f1 + (30, -10)[i // 4 % 2] for i, f1 in enumerate(baseline)], per_passage=per_passage)
    row, margin = made_up.row("lm"), 1.96 * 20 / math.sqrt(1600 / per_passage)
    assert row["interval_high"] - 10 == pytest.approx(margin, rel=0.08)
    assert 10 - row["interval_low"] == pytest.approx(margin, rel=0.08)
    assert (row["within_noise"], row["gap_closed"]) == (False, None)


@pytest.mark.parametrize(("gain", "is_noise"), [(5.9, True), (6.3, False)])
def test_noise_includes_the_seeds(made_up, gain, is_noise):
    """Seeds 2 apart have s = √2, so with 2 degrees of freedom the margin is 4.303 · √2 · √(½ + ½) = 6.09."""
    for seed in (0, 1):
        made_up("k1/none", [40 + 2 * seed] * 1000, seed)
        made_up("k1/lm", [40 + 2 * seed + gain] * 1000, seed)
    row = made_up.row("lm")
    assert row["interval_low"] == pytest.approx(gain - 6.09, abs=0.02)
    assert not {"delta_f1_low", "delta_f1_high"} & row.keys()
    assert row["within_noise"] is is_noise


@pytest.mark.parametrize("lead", ["maker/large", "large"])
def test_the_pages_can_open_with_a_smaller_board(results, tmp_path, lead):
    for cell in ("none-seed0", "lm-seed0"):
        copy = shutil.copytree(results / "dev/k1" / cell, results / "large" / cell)
        edit(copy / "result.json", lambda result: result["model"].update(name="maker/large"))

    def opening(*flags):
        done = CliRunner().invoke(main, ["leaderboard", str(results), "--out", str(tmp_path / "b"), *flags])
        assert done.exit_code == 0
        return (tmp_path / "b/leaderboard.md").read_text("utf-8").partition("### Choosing")[0]

    assert not re.search("large scores|second seed", opening())
    assert re.search("(?s)large scores.*second seed", opening("--lead", lead))
    rows = debiasqa.leaderboard(results, lead=lead)["rows"]
    assert [row["model"] for row in rows if row["board"] == 1] == ["maker/large"] * 2
    assert len(rows) == len(debiasqa.leaderboard(results)["rows"])
    with pytest.raises(DebiasQAError, match=r"'larg', which has no result\. Did you mean 'large'"):
        debiasqa.leaderboard(results, lead="larg")


def test_every_format_is_written_and_repeats_exactly(benched, results, tmp_path):
    assert debiasqa.leaderboard(benched[0], verify=True)["verified"] == 8
    # A copy without `models` no longer knows where its data lies.
    done = CliRunner().invoke(
        main, ["leaderboard", str(results), "--out", str(tmp_path / "a"), "--verify", "--json"]
    )
    assert done.exit_code == 1
    assert "pass --data dev=SRC" in done.stderr
    report = debiasqa.leaderboard(benched[0], out=tmp_path / "a")
    debiasqa.leaderboard(shutil.copytree(benched[0] / "dev", tmp_path / "moved"), out=tmp_path / "b")
    names = sorted(str(path.relative_to(tmp_path / "a")) for path in (tmp_path / "a").rglob("*.*"))
    board = f"{report['rows'][0]['model'].lower()}-train-dev"
    assert names == [
        *(f"leaderboard.{suffix}" for suffix in ("csv", "html", "md", "tex")),
        *(
            f"plots/{board}-{plot}.{kind}"
            for plot in ("heat-map-1", "position", "sweep-1")
            for kind in ("pdf", "svg")
        ),
        *sorted(
            f"tables/{key}.tex" for key in (f"{board}-1-25", f"{board}-2-10", f"{board}-all-25", "choosing")
        ),
    ]
    assert all((tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes() for name in names)
    rows = list(csv.DictReader((tmp_path / "a/leaderboard.csv").read_text().splitlines()))
    assert sorted((row["answer_sentence"], row["plugins"], row["seeds"]) for row in rows) == [
        *(
            ("1", "lm", "2"),
            ("1", "lm,cfeqa", "2"),
            ("1", "none", "2"),
            ("2", "none", "1"),
            ("all", "none", "1"),
        )
    ]
    assert [float(row["all_f1"]) for row in rows] == [row["all_f1"] for row in report["rows"]]
    assert [row["all_f1"] for row in report["rows"][:3]] == sorted(
        (row["all_f1"] for row in report["rows"][:3]), reverse=True
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda result: result["config"].update(lr=0.5),
        lambda result: result["config"].update(max_answer=5),
        lambda result: result["model"].update(name="other"),
        lambda result: result["model"].update(revision="other"),
        lambda result: result["data"]["train"].update(source_sha256="other", source_text_sha256="other"),
        lambda result: result["data"]["eval/dev"].update(sha256="other", text_sha256="other"),
    ],
)
def test_another_model_data_or_recipe_is_ranked_apart(results, change):
    edit(results / CELL / "result.json", change)
    [apart] = [row for row in debiasqa.leaderboard(results)["rows"] if row["board"] == 2]
    assert (apart["plugins"], apart["seeds"], apart["delta_f1"]) == ("lm", 1, None)


def test_whole_numbers_may_lose_their_point(results):
    before = debiasqa.leaderboard(results)["rows"]
    path = results / CELL / "result.json"
    path.write_text(re.sub(r"(\d)\.0(?=[,\n])", r"\1", path.read_text()))
    assert '"weight_decay": 0,' in path.read_text()
    assert debiasqa.leaderboard(results)["rows"] == before


def test_other_options_are_another_method(results):
    edit(results / CELL / "result.json", lambda result: result["plugins"][0]["options"].update(smoothing=0.5))
    methods = {row["method"] for row in debiasqa.leaderboard(results)["rows"]}
    assert methods == {"none", "lm,cfeqa", "lm lm.smoothing=0.5", "lm lm.smoothing=0.001"}
    debiasqa.leaderboard(results, out=results / "board")
    note = "otherwise: lm.smoothing=0.001. In lm (lm.smoothing=0.5): lm.smoothing=0.5.\n"
    assert note in (results / "board/leaderboard.md").read_text()


def test_a_path_among_the_options_is_not_shown_and_matches_its_hidden_form(results, recipe):
    path = "/home/acme/teacher"
    for seed, stored in enumerate([path, hide_paths(path)]):
        file = results / f"dev/k1/lm-seed{seed}/result.json"
        edit(file, lambda result, stored=stored: result["plugins"][0]["options"].update(shortcut=stored))
    [row] = [row for row in debiasqa.leaderboard(results)["rows"] if row["plugins"] == "lm"]
    assert row["seeds"] == 2
    assert "acme" not in str(row)
    compared = debiasqa.compare(
        results / "dev/k1/none-seed0", results / "dev/k1/lm-seed*", data=recipe["eval"]
    )
    assert compared["runs"]["b"] == 2


def test_another_revision_of_a_bundled_plugin_is_another_method(results):
    edit(results / CELL / "result.json", lambda result: result["plugins"][0].update(revision=99))
    rows = [row for row in debiasqa.leaderboard(results)["rows"] if row["plugins"] == "lm"]
    assert [row["seeds"] for row in rows] == [1, 1]
    assert "lm lm revision=99" in [row["label"] for row in rows]


def test_seeing_test_inputs_is_marked_and_the_paper_stands_apart(results, tmp_path):
    debiasqa.leaderboard(results, out=tmp_path)
    assert "82.24" not in (tmp_path / "leaderboard.md").read_text()
    edit(
        results / CELL / "result.json",
        lambda r: r.update(saw_eval_inputs=True, config=r["config"] | {"preset": "small"}),
    )
    debiasqa.leaderboard(results, out=tmp_path)
    ours, published = (tmp_path / "leaderboard.md").read_text().split("published, and not reproduced here")
    assert "| lm † |" in ours
    assert "| lm,cfeqa (paper's form) | 82.24 | 85.60 | 80.45 | 73.79 | 77.81 | 71.69 |" in published
    assert "| lm | 81.14 |" in published
    assert "82.24" not in (tmp_path / "leaderboard.csv").read_text()


def test_run_folders_rank_too_and_what_cannot_is_named(finished, recipe, tmp_path):
    debiasqa.run(out=tmp_path / "none", **recipe)
    debiasqa.run(out=tmp_path / "demo", model=recipe["model"], max_train=3, max_eval=3, max_length=64)
    debiasqa.evaluate(finished[0], eval=recipe["eval"], out=tmp_path / "evaluated")
    shutil.copytree(tmp_path / "none", tmp_path / "unfinished", ignore=shutil.ignore_patterns("result.json"))
    report = debiasqa.leaderboard([tmp_path, finished[0], tmp_path / "none"], verify=True)
    ranked = [(row["board"], row["answer_sentence"], row["plugins"]) for row in report["rows"]]
    assert sorted(ranked) == [(1, "all", "lm,cfeqa"), (1, "all", "none"), (2, "unknown", "lm,cfeqa")]
    assert report["verified"] == 3
    assert list(report["left_out"]) == [str(tmp_path / name) for name in ("demo", "unfinished")]
    with pytest.raises(DebiasQAError, match=r"no result to rank(.|\n)*demo corpus"):
        debiasqa.leaderboard(tmp_path / "demo")


def test_evaluated_models_share_a_table_without_a_baseline(finished, recipe, tmp_path):
    for name, model in {"tuned": finished[0], "plain": recipe["model"]}.items():
        debiasqa.evaluate(model, eval=recipe["eval"], max_length=64, out=tmp_path / name)
    rows = debiasqa.leaderboard(tmp_path, out=tmp_path / "board")["rows"]
    assert [(row["board"], row["gap_closed"]) for row in rows] == [(1, None)] * 2
    page = (tmp_path / "board/leaderboard.md").read_text()
    assert "Evaluated models" in page
    assert str(finished[0].parent) not in page


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("result", lambda r: r.update(format_version=99), "has format 99"),
        ("spans", lambda s: s.update(format_version=99), "has format 99"),
        ("result", lambda r: r.pop("model"), "damaged: model is missing"),
        ("result", lambda r: r["config"].pop("lr"), "nothing valid for 'lr'"),
        ("result", lambda r: r["scores"]["dev"]["first"].update(f1="high"), "not a valid number"),
        ("result", lambda r: r["scores"]["dev"]["all"].update(f1=math.nan), "not a valid number"),
        ("result", lambda r: r["scores"]["dev"]["all"].update(em=None), "not a valid number"),
        ("result", lambda r: r["timings"].update(train_seconds=math.inf), "not a valid number"),
        ("result", lambda r: r["scores"].clear(), "has no scores"),
        ("result", lambda r: r["scores"]["dev"]["all"].update(f1=99), "does not agree"),
        ("result", lambda r: r.update(seed=1), "the same method with the same seed"),
        ("spans", lambda s: s["sets"]["dev"]["ends"].pop(), "differ in length"),
        ("spans", lambda s: s["sets"]["dev"]["ids"].reverse(), "other questions"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_written(results, tmp_path, file, change, message):
    edit(results / CELL / f"{file}.json", change)
    with pytest.raises(DebiasQAError, match=f"{CELL}.*{message}"):
        debiasqa.leaderboard(results, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_all_damaged_files_are_named_at_once(results):
    (results / CELL / "result.json").write_text('{"format_ver')
    (results / "dev/k2/none-seed0/spans.json").unlink()
    with pytest.raises(DebiasQAError, match=f"{CELL}/result.json is damaged.*\n.*k2/none-seed0/spans.json"):
        debiasqa.leaderboard(results)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("result", lambda r: r["scores"]["dev"]["later"].update(em=99), "gives later.em as 99"),
        ("spans", lambda s: s["sets"]["dev"].update(starts=[0] * 13, ends=[15] * 13), "its predictions give"),
        ("spans", lambda s: s["sets"]["dev"].update(ends=[9999] * 13), "no span of the passage"),
        (
            "spans",
            lambda s: s["sets"]["dev"].update(f1=[fmean(s["sets"]["dev"]["f1"])] * 13),
            "F1 by question",
        ),
        ("spans", lambda s: s["sets"]["dev"].update(passages=[0] * 13), "not the ones that it records"),
        (
            "spans",
            lambda s: s["sets"]["dev"].update(ids=["2-0"] * 13, text_ids=[]),
            "not the ones that it records",
        ),
        (
            "spans",
            lambda s: s["sets"]["dev"].update(ids=["x"] * 13, text_ids=[]),
            "lacks 13 of the questions",
        ),
    ],
)
def test_verify_rejects_what_the_predictions_do_not_give(results, recipe, file, change, message):
    assert debiasqa.leaderboard(results, verify=True, data={"dev": recipe["eval"]})["verified"] == 8
    edit(results / CELL / f"{file}.json", change)
    with pytest.raises(DebiasQAError, match=f"{CELL}.*{message}"):
        debiasqa.leaderboard(results, verify=True, data={"dev": recipe["eval"]})


def test_a_name_stays_text_in_every_format(results, tmp_path):
    name = "=_<script>x</script> | *b* $\\nope$ 50% & [red]北京\n#"
    for path in results.glob("dev/k1/lm*/result.json"):
        edit(path, lambda result: result["cell"].update(method=name))
    done = CliRunner().invoke(
        main, ["leaderboard", str(results), "--out", str(tmp_path)], env={"COLUMNS": "200"}
    )
    assert "[red]北京" in done.stdout

    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed((tmp_path / "leaderboard.html").read_text())
    assert tags.count("script") == 1
    assert name in texts
    assert "'=_<script>" in (tmp_path / "leaderboard.csv").read_text()
    assert f"| {markdown_text(name)} |" in (tmp_path / "leaderboard.md").read_text()
    assert f"{latex_text(name)} &" in (tmp_path / "leaderboard.tex").read_text()
    [sweep] = tmp_path.glob("plots/*-sweep-1.svg")
    assert "$\\nope$" in "".join(ElementTree.parse(sweep).getroot().itertext())


def test_escapes():
    assert markdown_text("a|b\n*c* <i> [x](http://y) &lt;") == r"a\|b \*c\* \<i\> \[x\](http\://y) \&lt;"
    assert (
        latex_text("[a]_b\n5% \\input{x} ~ --")
        == r"{[}a{]}\_b 5\% \textbackslash{}input\{x\} \textasciitilde{} -{}-"
    )


@pytest.mark.processes
def test_only_naming_a_bundled_plugin_needs_torch(benched, tmp_path):
    code = """
import sys, debiasqa
debiasqa.compare(f"{sys.argv[1]}/dev/k1/none-seed*", f"{sys.argv[1]}/dev/k1/lm-seed*")
debiasqa.leaderboard(f"{sys.argv[1]}/dev/k2", out=sys.argv[2])
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code, benched[0], tmp_path], text=True) == "False\n"


def test_verify_rejects_a_result_copied_as_another_seed(results, recipe):
    def refused(reason):
        with pytest.raises(DebiasQAError, match=f"lm-seed7.*{reason}"):
            debiasqa.leaderboard(results, verify=True, data={"dev": recipe["eval"]})

    copy = shutil.copytree(results / CELL, results / "dev/k1/lm-seed7")
    edit(copy / "result.json", lambda result: result.update(seed=7))
    refused("gives its seed as 7, and its settings give 0")
    reseed(copy, 7)
    refused("the same timings")
    edit(copy / "result.json", lambda result: result["timings"].update(train_seconds=1.0))
    refused("the same training loss")


@pytest.mark.parametrize(("mistakes", "is_copy"), [(19, False), (20, True)])
def test_seeds_with_the_very_same_mistakes_are_copies(made_up, mistakes, is_copy):
    for seed in (0, 1):
        made_up("k1/lm", [50] * mistakes + [100] * 50, seed)
    if is_copy:
        with pytest.raises(DebiasQAError, match="the same answer to every question"):
            made_up.row("lm")
    else:
        assert made_up.row("lm")["seeds"] == 2


def test_a_row_that_equals_its_baseline_gains_exactly_nothing(made_up, tmp_path):
    for seed in (0, 1):
        for method in ("none", "lm"):
            made_up(f"k1/{method}", [40 + 9 * seed] * 30, seed)
    row = made_up.row("lm")
    assert (row["delta_f1"], row["interval_low"], row["interval_high"], row["within_noise"]) == (
        0,
        0,
        0,
        True,
    )
    debiasqa.leaderboard(made_up.folder, out=tmp_path / "board")
    assert "least width" not in (tmp_path / "board/leaderboard.md").read_text()


def test_the_page_names_the_floor_where_it_sets_an_interval(made_up, tmp_path):
    made_up("k1/none", [40] * 30)
    made_up("k1/lm", [41] * 30)
    assert made_up.row("lm")["delta_f1_noise"] == 300 / 30
    debiasqa.leaderboard(made_up.folder, out=tmp_path / "board")
    page = (tmp_path / "board/leaderboard.md").read_text()
    assert "±300/n (the rule of three)" in page
    assert "the least width that this many passages allow, ±10.0." in page


def test_seeds_with_other_code_or_validation_do_not_share_a_row(results):
    first, second = (results / f"dev/k1/lm-seed{seed}/result.json" for seed in (0, 1))
    for path in (first, second):
        edit(path, lambda result: result["plugins"][0].update(package="theirs"))
    assert {row["seeds"] for row in debiasqa.leaderboard(results)["rows"] if row["method"] == "lm"} == {2}
    edit(second, lambda result: result["data"].update(validation=result["data"]["train"]))
    with pytest.raises(DebiasQAError, match="not validated on the same questions"):
        debiasqa.leaderboard(results)
    edit(second, lambda result: result["plugins"][0].update(code="other"))
    with pytest.raises(DebiasQAError, match="different code of plugin 'lm'"):
        debiasqa.leaderboard(results)
