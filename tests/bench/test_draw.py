"""The same questions, the same results and one board, from any copy of the data."""

import gzip
import json
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import debiasqa
from debiasqa import DebiasQAError
from debiasqa._bench.job import _draw
from debiasqa._bench.plan import plan_cells
from debiasqa._bench.questions import read_eval, read_source
from debiasqa._bench.suite import read_suite
from debiasqa._data import by_text
from tests import tiny
from tests.helpers import edit, grid, read, write_lists

STORED = Path(__file__).parents[1] / "stored/release-c019fa7"
GRIDS = grid("none", "auto", more='subsets = [1, "control", "1@0.5"]') + (
    '\n[methods.auto]\nplugins = "rotate,cfeqa"\noptions.cfeqa.alpha = "auto"'
)
SAMPLED = {"max_train": 6, "max_eval": 14, "patience": 2}


def occurs_once(example):
    return example.context.count(example.answers[0]) == 1


def write_copy(path, examples, *, change=lambda example: example):
    """Write the questions in the Hub's layout, with other ids and in another order."""
    changed = [replace(change(example), id=f"hub{number}") for number, example in enumerate(examples[::-1])]
    random.Random(0).shuffle(changed)
    return tiny.write_rows(path, changed)


def at_last_occurrence(example):
    start = example.context.rindex(example.answers[0])
    return replace(example, spans=((start, start + len(example.answers[0])),))


def indented(example):
    spans = tuple((start + 1, end + 1) for start, end in example.spans)
    return replace(example, context=f" {example.context}\n", spans=spans)


def with_second_answer(example):
    word = example.context.split()[0]
    return replace(example, answers=(*example.answers, word), spans=(*example.spans, (0, len(word))))


def answers_reversed(example):
    return replace(example, answers=example.answers[::-1], spans=example.spans[::-1])


def with_repeats(examples):
    return examples + [replace(example, id=f"{example.id}-again") for example in examples[:4]]


TRAIN = with_repeats(tiny.examples(120, seed=1))
DEV = with_repeats([with_second_answer(example) for example in tiny.examples(20, seed=2)])


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    assert any(at_last_occurrence(example).position != example.position for example in TRAIN)
    ours = {
        "train": tiny.write_rows(folder / "train.jsonl", TRAIN),
        "dev": tiny.write_rows(folder / "dev.jsonl", DEV),
    }
    theirs = {
        "train": write_copy(
            folder / "hub-train.jsonl", TRAIN, change=lambda e: indented(at_last_occurrence(e))
        ),
        "dev": write_copy(folder / "hub-dev.jsonl", DEV, change=answers_reversed),
    }
    return ours, theirs


@pytest.fixture(scope="module")
def drawn(tmp_path_factory, write_suite, copies):
    """A suite that draws by text, and the folder that each copy gives."""
    suite = write_suite(GRIDS, draw="text", **SAMPLED)
    folders = [tmp_path_factory.mktemp("drawn") for _ in copies]
    for out, data in zip(folders, copies, strict=True):
        assert states(debiasqa.bench(suite, out=out, data=data, device="cpu")) == ["finished"] * 6
    return suite, *folders


def states(report):
    return [cell["error"] or cell["state"] for cell in report["cells"]]


def test_either_copy_gives_the_same_training_and_the_same_answers(drawn):
    _, ours, theirs = drawn
    roles = set()
    for cell in ours.glob("dev/*/*"):
        other = theirs / cell.relative_to(ours)
        first, second = read(cell), read(other)
        assert all(first[key] == second[key] for key in ("training", "tuned", "scores"))
        for role, record in first["data"].items():
            assert record | {"source": ""} == second["data"][role] | {"source": ""}
            roles.add(role)
        spans, other_spans = (read(folder, "spans")["sets"]["dev"] for folder in (cell, other))
        assert spans | {"ids": []} == other_spans | {"ids": []}
        assert set(spans["ids"]) < {example.id for example in DEV}
    assert roles == {"train", "tuning", "validation", "eval/dev"}


def test_the_questions_that_are_left_out_are_counted(drawn, copies, caplog):
    suite, ours, _ = drawn
    ambiguous = sum(not occurs_once(example) for example in TRAIN)
    assert read(ours / "dev/k1/none-seed0")["cell"]["ambiguous_left_out"] == ambiguous > 0
    debiasqa.bench(suite, out=ours, data=copies[0], dry_run=True)
    assert f"{ambiguous} of the 124 questions of train are not trained on" in caplog.text


def test_the_other_copys_cells_are_finished_and_verify(drawn, copies):
    suite, ours, theirs = drawn
    for out, data in ((ours, copies[1]), (theirs, copies[0])):
        assert states(debiasqa.bench(suite, out=out, data=data, dry_run=True)) == ["finished"] * 6
        assert debiasqa.leaderboard(out, verify=True, data={"dev": data["dev"]})["verified"] == 6


def test_a_cell_from_each_copy_counts_as_one_seed(drawn):
    assert [row["seeds"] for row in debiasqa.leaderboard(drawn[1:])["rows"]] == [1] * 6


@pytest.mark.parametrize("name", ["train", "dev"])
def test_other_text_is_other_data(drawn, copies, tmp_path, name):
    suite, ours, _ = drawn
    examples = [replace(e, question=f"oak {e.question}") for e in {"train": TRAIN, "dev": DEV}[name]]
    other = tiny.write_rows(tmp_path / "other.jsonl", examples)
    report = debiasqa.bench(suite, out=ours, data=copies[0] | {name: other}, dry_run=True)
    assert all(f"the data '{name}' has other questions now" in state for state in states(report))
    with pytest.raises(DebiasQAError, match="does not match its data"):
        debiasqa.leaderboard(ours, verify=True, data={"dev": other})


@pytest.mark.parametrize(
    ("draw", "settings", "boards"), [("text", SAMPLED, 1), (None, {}, 1), (None, {"max_train": 6}, 2)]
)
def test_copies_share_a_board_unless_ids_chose_a_sample(
    write_suite, copies, tmp_path, draw, settings, boards
):
    for method, data in zip(("none", "rotate"), copies, strict=True):
        suite = write_suite(grid(method), draw=draw, **settings)
        debiasqa.bench(suite, out=tmp_path, data=data, device="cpu")
    for data in copies:
        report = debiasqa.leaderboard(tmp_path, verify=True, data={"dev": data["dev"]})
        assert (report["verified"], len({row["board"] for row in report["rows"]})) == (2, boards)


def test_a_cell_drawn_by_text_takes_slices_and_predictions_by_the_sources_ids(drawn, copies):
    cell = drawn[1] / "dev/k1/none-seed0"
    spans = read(cell, "spans")["sets"]["dev"]
    [row] = debiasqa.leaderboard(cell, slices={"one": spans["ids"][:1]})["rows"]
    assert row["slice_one_f1"] == spans["f1"][0]
    gold = {example.id: example.answers[0] for example in DEV if example.id in spans["ids"]}
    [compared] = debiasqa.compare(cell, gold)["sets"].values()
    assert compared["all"]["f1"]["difference"] == pytest.approx(100 - row["all_f1"], abs=0.01)


def test_a_language_models_cell_is_drawn_by_text_too(chat, write_suite, tmp_path):
    data = {"dev": str(write_lists(tmp_path / "lists.json", 6))}
    suite = write_suite(grid("none"), draw="text", max_eval=4)
    debiasqa.bench(suite, out=tmp_path / "out", data=data, model="openai:mock")
    cell = tmp_path / "out/dev/all/none-seed0"
    assert set(read(cell, "predictions/dev")) < {f"q{number}" for number in range(6)}
    assert debiasqa.leaderboard(cell, verify=True)["verified"] == 1
    assert debiasqa.compare(cell, cell)["sets"]["dev"]["all"]["n"] == 4


@pytest.mark.parametrize("kept", ["cells", "models"])
def test_a_releases_folder_keeps_its_draw(tmp_path, monkeypatch, caplog, kept):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    shutil.rmtree("results/models" if kept == "cells" else "results/dev")
    suite = Path("suite.toml")
    suite.write_text(f'draw = "text"\n{suite.read_text()}seeds = [0, 1]\n')
    assert states(debiasqa.bench(suite, out="results", device="cpu")) == ["finished"] * 6
    assert "drawn by ids, so new cells are too" in caplog.text
    old, new = read(STORED / "results/dev/all/rotate-seed0"), read(Path("results/dev/all/rotate-seed1"))
    assert all(new["data"][role]["sha256"] == record["sha256"] for role, record in old["data"].items())
    assert [row["seeds"] for row in debiasqa.leaderboard("results", verify=True)["rows"]] == [2, 2, 2]


def test_a_suite_without_a_draw_joins_the_cells_that_it_finds(drawn, write_suite, copies):
    def finished(draw):
        suite = write_suite(grid("none"), draw=draw, **SAMPLED)
        return states(debiasqa.bench(suite, out=drawn[1], data=copies[0], dry_run=True))[0]

    assert finished(None) == "finished"
    assert "drawn by text, and the suite draws by ids" in finished("ids")


def test_a_stopped_suite_keeps_its_draw_by_text(drawn, copies, tmp_path, monkeypatch):
    suite, ours, _ = drawn
    shutil.copytree(ours / "models", tmp_path / "models")
    monkeypatch.setattr("debiasqa._runner.train._fit", None)
    assert states(debiasqa.bench(suite, out=tmp_path, data=copies[1], device="cpu")) == ["finished"] * 6


def test_verifying_notices_questions_that_were_swapped(drawn, copies, tmp_path):
    cell = shutil.copytree(drawn[1] / "dev/k1/none-seed0", tmp_path / "cell")
    names = {example.id for example in by_text.to_score(DEV)[0]}

    def swap(document):
        scored = document["sets"]["dev"]["text_ids"]
        scored[0] = min(names - set(scored))

    edit(cell / "spans.json", swap)
    with pytest.raises(DebiasQAError, match="not the ones that it records"):
        debiasqa.leaderboard(cell, verify=True, data={"dev": copies[0]["dev"]})


def test_a_source_with_only_ambiguous_answers_is_refused(write_suite, tmp_path):
    train = tiny.write_rows(tmp_path / "train.jsonl", [tiny.example("Fir oak. Elm oak.", "oak")])
    with pytest.raises(DebiasQAError, match="occurs only once in its passage"):
        debiasqa.bench(write_suite(draw="text"), out=tmp_path / "out", data={"train": train})


def test_training_takes_each_offset_from_the_text():
    overlapping = tiny.example("Fir aaa.", "aa")
    unplaced = replace(tiny.example("  Fir oak. Elm bay.", "bay"), answers=("bay", "oak"), spans=())
    unanswerable = tiny.example("Fir oak.")
    kept = sorted(by_text.to_train([overlapping, unplaced, unanswerable]), key=lambda e: e.context)
    assert [(e.context, e.sentence_starts, e.spans) for e in kept] == [
        ("Fir oak.", (0,), ()),
        ("Fir oak. Elm bay.", (0, 9), ((4, 7), (13, 16))),
    ]


def test_white_space_within_a_training_passage_changes_no_id_and_no_hash():
    plain, spaced = tiny.example("Fir oak. Elm bay.", "bay"), tiny.example("Fir  oak. Elm\nbay.", "bay")
    assert by_text.to_train([plain])[0].id == by_text.to_train([spaced])[0].id
    assert by_text.training_hash([plain], "text") == by_text.training_hash([spaced], "text")
    assert by_text.training_hash([plain], "text") != by_text.training_hash([plain], "ids")


def hub_copy(path, source, moved=()):
    """Write a SQuAD file as the Hub has it, with other ids and rows, and the offsets in `moved` elsewhere."""
    content = gzip.decompress(source.read_bytes()) if source.suffix == ".gz" else source.read_bytes()
    rows = []
    for paragraph in (one for article in json.loads(content)["data"] for one in article["paragraphs"]):
        context = paragraph["context"]
        for qa in paragraph["qas"]:
            texts = [answer["text"] for answer in qa["answers"]][::-1]
            starts = [answer["answer_start"] for answer in qa["answers"]][::-1]
            if qa["id"] in moved:
                starts = [min({context.find(texts[0]), context.rfind(texts[0])} - set(starts))]
            answers = {"text": texts, "answer_start": starts}
            rows.append(
                {"id": f"hub{len(rows)}", "question": qa["question"], "context": context, "answers": answers}
            )
    path.write_text("".join(json.dumps(row) + "\n" for row in reversed(rows)))
    return str(path)


def test_the_small_suite_draws_the_same_questions_from_either_copy_of_squad(public_data, tmp_path):
    train, dev = public_data("squad/train-v1.1-rebuilt.json.gz"), public_data("squad/dev-v1.1.json")
    guessed = set(json.loads(public_data("squad/train-guessed-offset-ids.json").read_text()))
    hub = {
        "train": hub_copy(tmp_path / "t.jsonl", train, guessed),
        "dev": hub_copy(tmp_path / "d.jsonl", dev),
    }

    def hashes(data):
        suite = read_suite("small").model_copy(update={"draw": "text"}).with_data(data)
        cell = plan_cells(suite, list(suite.grids)[:1], {})[0]
        source = read_source(cell)
        assert (len(source.whole), len(source.pool.examples)) == (87_599, 78_161)
        settings = cell.settings.model_copy(update={"answer_sentence": "all"})
        control = replace(cell, subset="control", settings=settings)
        parts = [_draw(cell, source.pool).train, _draw(control, source.pool).train, read_eval(cell).selection]
        assert [len(part.examples) for part in parts] == [1500, 1500, 2000]
        return [source.pool.source_sha256, *(part.sha256 for part in parts)]

    assert hashes({"train": train, "dev": dev}) == hashes(hub)
