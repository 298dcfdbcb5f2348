import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests import tiny
from tests.helpers import example, lists, sees_last


def follow(invoke, page, model, **names):
    """Run a page's code with a tiny model. Gives its Python names, and what each command printed."""
    text = (Path(__file__).parents[1] / page).read_text(encoding="utf-8")
    text = re.sub(r"(distilbert|cross-encoder)/[\w-]+", lambda _: model, text)
    printed = []
    for kind, code in re.findall(r"```(python|console)\n(.*?)```", text, re.DOTALL):
        if kind == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            command = shlex.split(line)[2:]
            done = invoke(*command, *(["--model", model] if command[0] == "run" else []))
            assert done.exit_code == 0, done.output
            printed.append(done.stdout)
    return names, printed


@pytest.mark.slow
def test_the_readme_runs_as_written(invoke, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [(e.context, e.question, e.answers[0]) for e in map(example, range(40))]
    pd.DataFrame(rows, columns=["context", "question", "answer"]).to_csv("mine.csv", index=False)
    _, printed = follow(invoke, "README.md", tiny_model)
    assert "without cfeqa" in printed[0]
    assert "--plugins rotate" in printed[1]
    assert Path("audit.html").exists()
    assert Path("runs/mine/result.json").exists()


@pytest.mark.slow
def test_the_guide_runs_as_written(invoke, tiny_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [(e.context, e.question, e.answers[0]) for e in tiny.examples(80)]
    pd.DataFrame(rows, columns=["Story", "Question", "Answer"]).to_csv("export.csv", index=False)
    names, [compared] = follow(invoke, "docs/guide.md", tiny_model)
    assert "B - A" in compared
    assert "'answer': " in capsys.readouterr().out
    assert len(pd.read_csv("errors.csv")) == len(names["test"]) == 20


@pytest.mark.slow
def test_the_guide_to_documents_runs_as_written(invoke, chat, tiny_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    chat.reply, rows = sees_last, {row["question"]: row for row in lists(24)}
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
def test_the_guide_to_shipping_runs_as_written(invoke, finished, recipe, tmp_path, monkeypatch, capsys):
    """Its `py` and `shell` blocks need a server or another framework, and are not run here."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(finished[0], "runs/mine")
    shutil.copy(recipe["eval"], "test.json")
    Path("notes").mkdir()
    Path("notes/café.txt").write_text("The café opened in 1969.\n\nThe café seats 40.", encoding="utf-8")
    _, [_, exported] = follow(invoke, "docs/shipping.md", "")
    assert "answers to 13 questions" in exported
    assert capsys.readouterr().out.endswith(" from café.txt\n")


@pytest.mark.slow
def test_the_guide_to_the_trainer_runs_as_written(invoke, recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, role in (("train", "train"), ("validation", "eval"), ("test", "eval")):
        shutil.copy(recipe[role], f"{name}.json")
    follow(invoke, "docs/trainer.md", recipe["model"])
    assert json.loads(Path("runs/mine/result.json").read_text())["config"]["lr"] == 1e-4


def test_every_link_between_pages_leads_somewhere():
    root, broken = Path(__file__).parents[1], []
    for page in (*root.glob("*.md"), *root.glob("docs/*.md"), *root.glob("plugins/*/*/README.md")):
        for file, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            headings = (
                re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                if target.is_file()
                else None
            )
            if headings is None or anchor not in {
                "",
                *(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings),
            }:
                broken.append(f"{page.relative_to(root)}: {file}#{anchor}")
    assert broken == []
