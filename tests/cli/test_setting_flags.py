"""Flags are made from the settings' fields."""

import click
import pytest
from click.testing import CliRunner
from pydantic import PositiveInt

from debiasqa._cli import main
from debiasqa._cli.setting_flags import all_setting_flags
from debiasqa._store.settings import AnswerSettings, EvaluateSettings, RunSettings


class Extended(RunSettings):
    beam_width: PositiveInt | None = 7
    """The number of beams."""


def command_for(kind, passed):
    return click.command()(all_setting_flags(kind)(lambda **values: passed.update(values)))


def given(arguments, kind=RunSettings):
    passed = {}
    CliRunner().invoke(command_for(kind, passed), arguments, standalone_mode=False, catch_exceptions=False)
    assert passed.keys() == kind.model_fields.keys()
    return {name: value for name, value in passed.items() if value is not None}


def test_a_new_field_gets_a_flag_with_its_type_default_and_help():
    assert given("--beam-width 3", Extended) == {"beam_width": 3}
    shown = " ".join(CliRunner().invoke(command_for(Extended, {}), "--help").stdout.split())
    assert "--beam-width INTEGER The number of beams. Default: 7." in shown


@pytest.mark.parametrize("kind", [RunSettings, EvaluateSettings, AnswerSettings])
def test_a_flag_that_is_not_given_leaves_the_choice_to_the_preset_or_the_saved_model(kind):
    assert given("", kind) == {}


@pytest.mark.parametrize("kind", [RunSettings, EvaluateSettings, AnswerSettings])
def test_every_setting_has_a_description(kind):
    assert [name for name in kind.model_fields if not kind.describe(name).endswith(".")] == []


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--lr 1e-3 --max-train 5", {"lr": 0.001, "max_train": 5}),
        ("--compile --no-whole-words", {"compile": True, "whole_words": False}),
        ("--answer-sentence 5+", {"answer_sentence": "5+"}),
        ("--eval a.json --eval b.json", {"eval": ["a.json", "b.json"]}),
        ("--plugins a,b --set a.x=1 --set b.y=z", {"plugins": "a,b", "options": {"a.x": "1", "b.y": "z"}}),
        ("--columns context=Passage,question=Q", {"columns": {"context": "Passage", "question": "Q"}}),
        ("""--request '{"seed": null}'""", {"request": {"seed": None}}),
    ],
)
def test_a_flag_is_read_as_its_setting_takes_it(arguments, expected):
    assert given(arguments) == expected


@pytest.mark.parametrize("command", [["run"], ["bench", "smoke", "--out", "results"]])
def test_plugins_given_twice_add_up(command):
    made = main.get_command(None, command[0]).make_context(
        command[0], [*command[1:], "--plugins", "lm", "--plugins", "cfeqa,reread"]
    )
    assert made.params["plugins"] == "lm,cfeqa,reread"
