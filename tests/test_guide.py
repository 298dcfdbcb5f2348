import re
import shlex
from pathlib import Path

import pandas as pd

from tests import tiny
from tests.evaluation.helpers import invoke


def test_the_guide_runs_as_written(tiny_model, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs" / "guide.md").read_text(encoding="utf-8")
    page = re.sub(r'start = ".*"', lambda _: f"start = {tiny_model!r}", page)
    monkeypatch.chdir(tmp_path)
    rows = [(e.context, e.question, e.answers[0]) for e in tiny.examples(80)]
    pd.DataFrame(rows, columns=["Story", "Question", "Answer"]).to_csv("export.csv", index=False)
    names = {}
    for kind, code in re.findall(r"```(python|console)\n(.*?)```", page, re.DOTALL):
        if kind == "python":
            exec(code, names)
        else:
            assert "B - A" in invoke(*shlex.split(code)[2:]).stdout
    assert "'answer': " in capsys.readouterr().out
    assert len(pd.read_csv("errors.csv")) == len(names["test"]) == 20
