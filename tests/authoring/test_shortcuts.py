import json

import pytest

import debiasqa
from debiasqa import DebiasQAError
from debiasqa.testing import check_shortcut


@pytest.fixture
def digits(tmp_path):
    return debiasqa.new_plugin("digits", parent=tmp_path, shortcut=True) / "debiasqa_digits/__init__.py"


def test_the_bundled_shortcuts_are_listed_and_pass(invoke):
    listed = json.loads(invoke("plugins", "list", "--json").stdout)["shortcuts"]
    assert [one["name"] for one in listed if one["summary"].startswith("Answer from")] == [
        "order",
        "overlap",
        "position",
    ]
    assert [invoke("plugins", "check", one["name"]).exit_code for one in listed] == [0] * 3


def test_a_scaffolded_shortcut_works_from_its_file(invoke, digits, recipe, tmp_path):
    spec = f"{digits}:DigitsShortcut"
    assert "debiasqa.shortcuts" in (digits.parents[1] / "pyproject.toml").read_text()
    assert invoke("plugins", "check", spec, "--shortcut").stdout == "passed  scores\npassed  variants\n"
    findings = debiasqa.audit(
        recipe["eval"], model=recipe["model"], shortcut=spec, report=tmp_path / "a.html"
    )
    assert list(findings["model"]["f1"]) == ["words added", "digits added"]
    debiasqa.run(plugins="lm", options={"lm.shortcut": spec}, shortcut=spec, out=tmp_path / "run", **recipe)

    digits.write_text("raise SystemExit('A stored result ran a file.')")
    assert "rank 1" in invoke("compare", tmp_path / "run", tmp_path / "run").stdout
    with pytest.raises(DebiasQAError, match="not run for a stored result"):
        debiasqa.leaderboard(tmp_path / "run", verify=True)


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        (
            "sum(map(str.isdigit, sentence))",
            "any(a in sentence for a in example.answers)",
            "use the gold answer",
        ),
        ("sum(map(str.isdigit, sentence))", "0", "All sentences tie"),
        ("See page 120934.", "See the next page.", "two conditions that differ"),
        ("len(example.context) + 1", "0", "must rise from 0"),
        ("{example.context} {added}", "{added} {example.context}", "did not move"),
    ],
)
def test_each_fault_is_found(digits, good, bad, message):
    digits.write_text(digits.read_text().replace(good, bad))
    with pytest.raises(AssertionError, match=message):
        check_shortcut(f"{digits}:DigitsShortcut")
