"""Which results share a board, what a board says of its data, and in which order boards come."""

import json
import shutil

import pytest

import debiasqa
from debiasqa import DebiasQAError
from tests.helpers import edit
from tests.leaderboard import svg
from tests.leaderboard.pages import add, page, plot, table

F1 = [10, 30, 50, 70] * 100
NAMES = [f"text{number}" for number in range(len(F1))]


def on_copy(made_up, cell, f1, copy, *, order=1, has_text=True, max_train=None):
    """Make up a result on one copy of the data. With `order` -1, that copy lists its questions backwards."""

    def change(result):
        result["config"]["max_train"] = max_train
        source_text = "train text" if has_text and not max_train else None
        result["data"]["train"].update(source_sha256=copy, source_text_sha256=source_text)
        result["data"]["eval/dev"].update(sha256=copy, text_sha256="dev text" if has_text else None)

    folder = add(made_up, cell, f1[::order], f"{copy}-{cell.replace('/', '-')}-{max_train}", change)
    names = {
        "ids": [f"{copy}-{name}" for name in NAMES[::order]],
        "text_ids": NAMES[::order] if has_text else [],
    }
    edit(folder / "spans.json", lambda spans: spans["sets"]["dev"].update(names))


def test_two_copies_and_an_old_result_share_a_board_and_pair_question_by_question(made_up):
    on_copy(made_up, "k1/none", F1, "ours", has_text=False)
    on_copy(made_up, "k1/lm+cfeqa", F1, "ours")
    on_copy(made_up, "k1/lm", [f1 + 5 for f1 in F1], "theirs", order=-1)
    rows = debiasqa.leaderboard(made_up.folder, slices={"one": ["ours-text0"]})["rows"]
    assert [row["board"] for row in rows] == [1, 1, 1]
    # Every question gains 5, so the margin is the floor. Paired by their places, they would gain −55 to 65.
    assert (rows[0]["delta_f1"], rows[0]["delta_f1_noise"], rows[0]["slice_one_f1"]) == (5, 300 / 400, 15)


def test_samples_by_id_from_two_copies_stay_apart(made_up):
    for copy in ("ours", "theirs"):
        on_copy(made_up, "k1/none", F1, copy)
        on_copy(made_up, "k1/lm", F1, copy, max_train=9)
    rows = debiasqa.leaderboard(made_up.folder)["rows"]
    assert [(row["board"], row["label"]) for row in rows] == [(1, "none"), (1, "lm"), (2, "lm")]


def test_split_does_not_part_results_on_the_same_questions(results):
    before = debiasqa.leaderboard(results)["rows"]
    edit(results / "dev/k1/lm-seed0/result.json", lambda result: result["config"].update(split="lines"))
    edit(results / "dev/k1/lm-seed1/result.json", lambda result: result["config"].pop("split", None))
    assert debiasqa.leaderboard(results)["rows"] == before


def test_scores_by_the_former_rules_of_contains_are_ranked_apart(results):
    for path in results.rglob("result.json"):
        edit(path, lambda result: result.update(scorer="contains"))
    edit(
        results / "dev/k2/none-seed0/result.json", lambda result: result["scores"]["dev"]["all"].pop("strict")
    )
    assert [row["answer_sentence"] for row in debiasqa.leaderboard(results)["rows"] if row["board"] == 2] == [
        "2"
    ]


@pytest.mark.parametrize("by", ["hashes", "sources", "sets"])
def test_notes_name_the_data_and_say_who_can_repeat_a_board(results, by):
    unknown = page(results)
    assert "SQuAD" not in unknown
    assert "The results do not say whether an outsider can get its data." in unknown

    data = json.loads((results / "dev/k1/lm-seed0/result.json").read_text())["data"]
    dev = {"hashes": data["eval/dev"]["sha256"][:8], "sources": data["eval/dev"]["source"], "sets": "dev"}
    notes = f"""
        [[data]]
        title = "Our <b>tests</b>"
        {by} = ["{dev[by]}"]
        public = true
        [[data]]
        title = "Our questions"
        sources = ["train.jsonl"]
        public = %s
    """
    (results / "leaderboard-notes.toml").write_text(notes % "true")
    text = page(results / "dev")
    assert r"## Our \<b\>tests\</b\>: 13 questions" in text
    assert (
        "Training data: Our questions (train.jsonl). Its data is public, so an outsider can repeat it."
        in text
    )
    (results / "leaderboard-notes.toml").write_text(notes % "false")
    html = page(results, "html")
    assert "An outsider cannot repeat it, as train.jsonl is not public." in html
    assert "<b>" not in html


def test_the_hubs_squad_needs_no_note(made_up):
    def from_the_hub(result):
        result["data"]["train"]["source"] = "rajpurkar/squad:train"
        result["data"]["eval/dev"]["source"] = "rajpurkar/squad:validation"

    add(made_up, "k1/none", F1, "none", from_the_hub)
    text = page(made_up.folder)
    assert "dev is 400 questions of SQuAD 1.1 dev" in text
    assert "an outsider can repeat it" in text


@pytest.mark.parametrize(
    ("notes", "message"),
    [
        ('[[data]]\ntitle = "x"', "Say which data"),
        ('[[data]]\ntitle = "x"\nsets = ["dev"]\npubic = true', "data.0.pubic: it is not known"),
        ('[[data]]\ntitle = "x"\nhashes = [""]', "data.0.hashes.0"),
        ("[[data", "is not TOML"),
    ],
)
def test_a_mistake_in_the_notes_is_named(results, notes, message):
    (results / "leaderboard-notes.toml").write_text(notes)
    with pytest.raises(DebiasQAError, match=rf"leaderboard-notes\.toml.*{message}"):
        debiasqa.leaderboard(results)


def test_folders_lead_in_their_order_and_no_file_is_renamed(results, invoke):
    page(results)
    files = {path.name: path.read_bytes() for path in (results / "board/plots").glob("*.svg")}
    shutil.rmtree(results / "board")
    for name in ("a", "b"):
        copy = shutil.copytree(results / "dev/k1/none-seed0", results / name / "cell")
        other = dict.fromkeys(("source", "source_sha256", "source_text_sha256"), name)
        edit(copy / "result.json", lambda result, other=other: result["data"]["train"].update(other))

    done = invoke("leaderboard", results, "--lead", results / "b", "--lead", results / "a", "--json")
    runs = json.loads(done.stdout)["runs"]
    assert {run["board"]: run["train_source"] for run in runs} == {1: "b", 2: "a", 3: "train.jsonl"}
    page(results, lead=[results / "b", results / "a"])
    assert {name: (results / "board/plots" / name).read_bytes() for name in files} == files


def test_boards_of_one_name_do_not_overwrite_each_others_files(results):
    edit(results / "dev/k1/lm-seed0/result.json", lambda result: result["config"].update(lr=0.5))
    page(results)
    assert len(list((results / "board/plots").glob("*-position.svg"))) == 2


def test_a_submission_is_credited_in_every_format(made_up, invoke):
    link = "https://example.org/a_(b)*c?d=1&e=2#f"
    made_up("k1/none", [40] * 400)
    theirs = {"package": "my_<i>pkg", "version": "1.0"}
    folder = add(made_up, "k1/lm", [50] * 400, "lm", lambda result: result["plugins"][0].update(theirs))
    record = {"format_version": 2, "suite": "small", "grids": ["main"], "link": link} | theirs
    (folder / "submission.json").write_text(json.dumps(record))

    assert r"lm from [my\_\<i\>pkg 1.0](https://example.org/a_%28b%29%2Ac?d=1&e=2#f) |" in page(
        made_up.folder
    )
    files = {path.suffix: path.read_text("utf-8") for path in made_up.folder.glob("board/leaderboard.*")}
    assert (
        f'href="{link.replace("&", "&amp;")}" rel="nofollow noreferrer">my_&lt;i&gt;pkg 1.0<'
        in files[".html"]
    )
    assert r"pkg 1.0, https://example.org/a\_(b){*}c?d=1\&e=2\#f &" in files[".tex"]
    assert f"my_<i>pkg,1.0,{link}" in files[".csv"]
    assert "my_<i>pkg" in invoke("leaderboard", made_up.folder).stdout

    (folder / "submission.json").write_text(json.dumps(record | {"link": "javascript:alert(1)"}))
    with pytest.raises(DebiasQAError, match=r"submission\.json.*http or https"):
        debiasqa.leaderboard(made_up.folder)


def as_fields(test_set, number_errors):
    def change(result):
        scores = result["scores"].pop("dev")
        by_question = {"Total?": {"n": 300, "em": 0, "f1": 80}, "Tax?": {"n": 100, "em": 0, "f1": 20}}
        scores["all"].update(n=400, em=30, strict=25)
        result["scores"][test_set] = scores | {"by_question": by_question, "number_errors": number_errors}
        result["data"][f"eval/{test_set}"] = result["data"].pop("eval/dev") | {"sha256": test_set}
        result["config"]["answer_sentence"] = "all"

    return change


def test_fields_have_a_table_by_test_set_and_no_columns_by_sentence(made_up):
    for test_set, number_errors, scores in (("plain", 0, (90, 89)), ("rotated", 3, (70, 85))):
        for method, f1 in zip(("none", "lm"), scores, strict=True):
            name = f"{test_set}-{method}"
            folder = add(made_up, f"k1/{method}", [f1] * 400, name, as_fields(test_set, number_errors))
            edit(folder / "spans.json", lambda s, key=test_set: s.update(sets={key: s["sets"]["dev"]}))
    text = page(made_up.folder)
    assert table(text, "Trained on 25 questions, unfiltered") == [
        {"Method": "none", "plain": "90.0", "rotated": "70.0"},
        {"Method": "lm", "plain": "89.0 (−1.0)", "rotated": "85.0 (+15.0)"},
    ]
    assert list(table(text, "on plain.")[0]) == [
        "Method",
        "All F1",
        "ΔF1 (95%)",
        "All EM",
        "Seeds",
        "Training",
    ]
    assert [(line["All EM"], line["All strict"]) for line in table(text, "on rotated.")] == [
        ("30.0", "25.0")
    ] * 2
    assert svg.y_ticks(plot(made_up.folder, "plain-question")) == ["Total?", "Tax?"]


@pytest.mark.parametrize(
    ("device", "times"),
    [
        ("cuda (NVIDIA H100 80GB HBM3)", ["2.0 min (cuda)", "2.0 min (cpu)"]),
        ("cpu (Intel Xeon 2.60GHz, 2 threads)", ["2.0 min", "2.0 min"]),
    ],
)
def test_a_training_time_names_its_kind_of_device_where_the_rows_differ(made_up, device, times):
    def ran_on(name):
        return lambda result: result.update(device=name, timings=result["timings"] | {"train_seconds": 120})

    add(made_up, "k1/lm", [80] * 400, "lm", ran_on(device))
    add(made_up, "k1/none", [50] * 400, "none", ran_on("cpu (AMD EPYC, 2 threads)"))
    lines = table(page(made_up.folder), "answered in sentence 1")
    assert [line["Training"] for line in lines] == times


def test_a_runs_own_questions_are_not_published(made_up):
    def as_run(result):
        as_fields("dev", 0)(result)
        result["cell"] = None

    add(made_up, "k1/none", [50] * 400, "run", as_run)
    page(made_up.folder)
    assert svg.y_ticks(plot(made_up.folder, "question")) == ["question 1", "question 2"]
