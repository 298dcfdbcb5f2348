"""The manual's examples, run as tests: a program that follows the manual must keep working."""

import json
import re
import shutil
import sys
import tomllib
from pathlib import Path

import click
import pandas as pd
import pytest
import transformers

import debiasqa
from tests import pages, tiny
from tests.helpers import example, lists, sees_last
from tests.pages import ROOT, follow

ALL_PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/*.md", "plugins/*/*/README.md")
    for path in ROOT.glob(pattern)
)

WITH_OWN_TEST = (
    "documents",
    "forms",
    "guide",
    "language-models",
    "leaderboard",
    "shipping",
    "trainer",
    "tutorial",
)
"""These pages start from other files than the `workspace` has."""

QUESTION_FILES = {
    "train": [
        *("train.json", "train-sample.json", "first-50.json"),
        *("covid-train.json", "tydiqa-english-train.json.gz"),
    ],
    "other": ["held-out.json", "fit.json", "covid-validation.json", "german.json", "mine.csv", "more.csv"],
    "test": [
        *("dev.json", "dev-v1.1.json", "test.json", "test.csv", "questions.csv", "rest.json", "hard.json"),
        *("reddit.json", "squadshifts-reddit.json", "addsent.json", "covid-test.json", "cuad-test.json.gz"),
    ],
}


def has_examples_to_run(page):
    for language, code in pages.blocks((ROOT / page).read_text(encoding="utf-8")):
        if language == "python":
            return True
        if language == "console" and any(map(pages.can_run, pages.command_lines(language, code))):
            return True
    return False


OTHER_PAGES = [
    page
    for page in ALL_PAGES
    if page.startswith("docs/") and Path(page).stem not in WITH_OWN_TEST and has_examples_to_run(page)
]
"""A new page joins these by itself."""


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_questions(path, examples):
    if path.suffix == ".csv":
        rows = [(e.context, e.question, e.answers[0], e.spans[0][0]) for e in examples]
        pd.DataFrame(rows, columns=["context", "question", "answer", "answer_start"]).to_csv(
            path, index=False
        )
    else:
        tiny.write_rows(path, examples)


def receipts(numbers):
    """A table of documents in which each field has its own line, and every third lacks an order."""
    rows = []
    for number in numbers:
        shop, total = f"{tiny.WORDS[number % 12].title()} Shop", f"{number + 100}.50"
        order = f"PO-{number + 7000}" if number % 3 else ""
        text = "\n".join([shop, f"Order {order}" if order else "Cash sale", "Pea soup", f"Total due {total}"])
        rows.append({"id": f"{number:04}", "text": text, "shop": shop, "order": order, "total": total})
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, recipe, finished):
    """A folder with made-up questions, predictions and runs, under the names that the pages use."""
    folder = tmp_path_factory.mktemp("workspace")
    # The runs were trained on the first set, and scored on the last.
    examples = {"train": tiny.examples(25, 1), "other": tiny.examples(30, 3), "test": tiny.examples(13, 2)}
    for role, names in QUESTION_FILES.items():
        for name in names:
            write_questions(folder / name, examples[role])
    write_questions(folder / "everything.json", examples["train"] + examples["test"])

    receipts(range(3))[["id", "text"]].to_csv(folder / "docs.csv", index=False)

    right = {e.id: e.answers[0] for e in examples["test"]}
    wrong = dict.fromkeys(right, "cafe")
    for name, predictions in {"predictions": right, "ours": right, "theirs": wrong}.items():
        (folder / f"{name}.json").write_text(json.dumps(predictions))

    for name in ("runs/mine", "squad"):
        shutil.copytree(finished[0], folder / name)
    debiasqa.run(out=folder / "runs/baseline", **recipe)
    return folder


EXPECTED = {
    "docs/adapting.md": "runs/adapted",
    "docs/bench.md": "board",
    "docs/commands.md": "Not scored: 25 questions that training or calibration used.",
    "docs/deployment.md": "published",
    "docs/scoring.md": "B is better",
}
"""What a page's commands must print. On every page, `follow` checks that each example succeeds."""


@pytest.mark.slow
@pytest.mark.parametrize("page", OTHER_PAGES)
def test_a_page_runs_as_written(page, invoke, tiny_model, workspace, request):
    shutil.copytree(workspace, ".", dirs_exist_ok=True)
    if page == "docs/scoring.md":
        shutil.copytree(request.getfixturevalue("benched")[0], "results")
    _, printed = follow(
        invoke,
        page,
        tiny_model,
        replace={"56be4db0acb8001400a502ec": "2-0"},  # A question's id.
        Plugin=debiasqa.Plugin,
        hookimpl=debiasqa.hookimpl,
    )
    if page in EXPECTED:
        assert EXPECTED[page] in " ".join("".join(printed).split())


@pytest.mark.slow
def test_the_readme_runs_as_written(invoke, tiny_model):
    rows = [(e.context, e.question, e.answers[0]) for e in map(example, range(40))]
    pd.DataFrame(rows, columns=["context", "question", "answer"]).to_csv("mine.csv", index=False)
    _, printed = follow(invoke, "README.md", tiny_model)
    assert any("--plugins rotate" in output for output in printed)
    assert Path("audit.html").exists()
    assert Path("runs/mine/result.json").exists()


@pytest.mark.slow
def test_the_guide_runs_as_written(invoke, tiny_model, capsys):
    rows = [(e.context, e.question, e.answers[0]) for e in tiny.examples(80)]
    pd.DataFrame(rows, columns=["Story", "Question", "Answer"]).to_csv("export.csv", index=False)
    names, [compared] = follow(invoke, "docs/guide.md", tiny_model)
    assert "B - A" in compared
    assert "'answer': " in capsys.readouterr().out
    assert len(pd.read_csv("errors.csv")) == len(names["test"]) == 20


@pytest.mark.slow
def test_the_guide_to_forms_runs_as_written(invoke, tiny_model, capsys):
    receipts(range(40)).to_csv("receipts.csv", index=False)
    receipts(range(40, 70)).to_csv("more.csv", index=False)
    new = receipts(range(70, 74))[["id", "text"]]
    new.to_csv("new.csv", index=False)
    _, [data_audit, trained, _, model_audit, *_] = follow(invoke, "docs/forms.md", tiny_model)
    for output in (data_audit, trained, model_audit):
        assert "Which shop" in output  # A narrow table wraps the rest.
    assert "rotate" in data_audit
    assert capsys.readouterr().out.count("What is the total?") == 2

    values = pd.read_csv("values.csv", dtype=str, keep_default_na=False)
    assert values[["id", "text"]].equals(new)
    assert list(values.columns[2:5]) == ["shop", "order", "total"]
    assert pd.read_excel("values.xlsx").total_confidence.between(0, 1).all()


@pytest.mark.slow
def test_the_guide_to_documents_runs_as_written(invoke, chat, tiny_model, capsys):
    chat.reply = sees_last
    rows = {row["question"]: row for row in lists(24)}
    _, [audited, _, _, compared, ranked, _] = follow(
        invoke,
        "docs/documents.md",
        tiny_model,
        questions=[(question, row["answers"][0]) for question, row in rows.items()],
        retrieve=lambda question: rows[question]["documents"],
    )
    assert "leans on order" in audited
    assert "B is better" in compared
    assert "calibration error" in ranked
    assert capsys.readouterr().out == "code0 0\n"


@pytest.mark.slow
def test_the_guide_to_shipping_runs_as_written(invoke, finished, recipe, capsys):
    shutil.copytree(finished[0], "runs/mine")
    shutil.copy(recipe["eval"], "test.json")
    Path("notes").mkdir()
    Path("notes/café.txt").write_text("The café opened in 1969.\n\nThe café seats 40.", encoding="utf-8")
    _, [_, exported] = follow(invoke, "docs/shipping.md", "")
    assert "answers to 13 questions" in exported
    assert capsys.readouterr().out.endswith(" from café.txt\n")


@pytest.mark.slow
def test_the_guide_to_the_trainer_runs_as_written(invoke, recipe):
    for name, role in (("train", "train"), ("validation", "eval"), ("test", "eval")):
        shutil.copy(recipe[role], f"{name}.json")
    save_generator("generator")
    names, _ = follow(
        invoke, "docs/trainer.md", recipe["model"], replace={"google/flan-t5-small": "generator"}
    )
    assert json.loads(Path("runs/mine/result.json").read_text())["config"]["lr"] == 1e-4

    untrained = transformers.AutoModelForSeq2SeqLM.from_pretrained("generator")
    assert not names["generator"].shared.weight.cpu().equal(untrained.shared.weight)
    assert names["findings"]["model"]["questions"] > 10
    assert list(names["rotated"]["id"]) == list(names["questions"]["id"]) != list(names["control"]["id"])


def save_generator(folder):
    """Save a tiny T5 that stops after one token."""
    size = len(tiny.VOCABULARY)
    config = transformers.T5Config(
        vocab_size=size, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, decoder_start_token_id=1
    )
    transformers.set_seed(0)
    model = transformers.T5ForConditionalGeneration(config)
    model.generation_config.eos_token_id = list(range(size))
    model.save_pretrained(folder)
    inputs = ["input_ids", "attention_mask"]
    vocabulary = tiny.tokenizer().get_vocab()
    transformers.BertTokenizer(vocab=vocabulary, model_input_names=inputs).save_pretrained(folder)


@pytest.mark.slow
def test_the_page_on_language_models_runs_as_written(invoke, chat, recipe, capsys):
    shutil.copy(recipe["eval"], "test.json")
    shutil.copy(recipe["eval"], "dev-v1.1.json")
    save_generator("generator")
    follow(invoke, "docs/language-models.md", "", replace={"google/flan-t5-small": "generator"})
    assert [request["max_tokens"] for request in chat.requests] == [40] * 13
    assert "F1" in capsys.readouterr().out
    assert list(Path().glob("flan-answers*"))


@pytest.mark.slow
def test_the_page_on_leaderboards_runs_as_written(invoke, results, recipe):
    shutil.copy(recipe["eval"], "dev-v1.1.json")
    follow(invoke, "docs/leaderboard.md", "")
    assert "lm,cfeqa" in Path("board/leaderboard.md").read_text(encoding="utf-8")


@pytest.fixture
def pip_install(monkeypatch):
    """Do what `pip install -e FOLDER` does, for this test only: add the package and its entry points."""
    modules = []

    def install(folder):
        project = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        lines = []
        for group, points in project["entry-points"].items():
            lines.append(f"[{group}]")
            for name, target in points.items():
                lines.append(f"{name} = {target}")
                modules.append(target.partition(":")[0])
        metadata = folder / f"{modules[-1]}-{project['version']}.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
        (metadata / "entry_points.txt").write_text("\n".join(lines))
        monkeypatch.syspath_prepend(folder.resolve())
        sys.modules.pop(modules[-1], None)  # Another test may have scaffolded the same name.

    yield install
    for module in modules:
        sys.modules.pop(module, None)


@pytest.mark.slow
def test_the_tutorial_runs_as_written(invoke, tiny_model, pip_install):
    """tests/authoring also checks and trains each of its classes."""
    follow(invoke, "docs/tutorial.md", tiny_model, pip_install=pip_install)
    configs = [json.loads(path.read_text())["config"] for path in Path("runs").glob("*/result.json")]
    assert any("headstart" in config["plugins"] for config in configs)
    assert any(config["options"].get("lm.shortcut") == "digits" for config in configs)


@pytest.mark.slow
@pytest.mark.parametrize("page", ALL_PAGES)
def test_every_example_parses(page):
    """This covers the examples that cannot run here, such as those for a GPU or a server."""
    for folder in ("RUN", "int8"):  # The benchmarks check that these exist.
        Path(folder).mkdir()
    faults = []
    for language, code in pages.blocks((ROOT / page).read_text(encoding="utf-8")):
        if language in ("python", "py"):
            compile(code, page, "exec")
        elif language == "toml":
            tomllib.loads(code)
        for words in pages.command_lines(language, code):
            try:
                pages.parse(words)
            except click.UsageError as error:
                faults.append(f"{' '.join(words)}: {error.format_message()}")
    assert faults == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "debiasqa trian",
        "debiasqa plugins check",
        "HF_HUB_OFFLINE=1 debiasqa run --presets small",
        "torchrun -m debiasqa run --epochs two",
        "python3 -m benchmarks.gpu --debiasqa run \\\n    --no-such-flag",
        "python -m benchmarks.speed --only nothing",
    ],
)
def test_a_wrong_command_does_not_parse(line):
    [words] = pages.command_lines("console", f"$ {line}  # a comment\nits output\n")
    with pytest.raises(click.UsageError):
        pages.parse(words)


def test_commands_of_other_programs_are_passed_over():
    lines = pages.command_lines("console", "$ make demo    # runs debiasqa\n$ pip install .\n$ .ci/run\n")
    assert [pages.parse(words) or pages.can_run(words) for words in lines] == [False, False, False]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_between_pages_leads_somewhere():
    broken = []
    for name in ALL_PAGES:
        page = ROOT / name
        for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            if not target.is_file() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name}: {file}#{anchor}")
    assert broken == []
