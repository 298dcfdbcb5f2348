"""`help()` and `inspect.signature` show each setting, where the source has `**settings`."""

import inspect
import pydoc

import pytest

import debiasqa
from debiasqa._api.signatures import settings_of


@pytest.mark.parametrize(
    ("name", "setting", "default", "description"),
    [
        ("run", "lr", 1e-4, "peak learning rate"),
        ("evaluate", "whole_words", False, "before it is scored"),
        ("wrap", "epochs", 1, "passes over the training set"),
        ("export", "max_length", 384, "tokens in a window"),
        ("predict", "whole_words", True, "Widen each answer"),
        ("serve", "timeout", 300.0, "longest wait"),
        ("Answerer", "concurrency", 4, "most requests"),
    ],
)
def test_help_shows_a_setting_with_its_default_and_description(name, setting, default, description):
    function = getattr(debiasqa, name)
    parameters = inspect.signature(function).parameters
    assert parameters[setting].default == default
    assert "settings" not in parameters
    assert {keyword.name for keyword in settings_of(function)} <= parameters.keys()
    shown = pydoc.render_doc(function, renderer=pydoc.plaintext).splitlines()
    assert any(f"{setting} (default {default!r})" in line and description in line for line in shown)


def test_a_function_lists_only_the_settings_that_it_takes():
    assert "prompt" not in [keyword.name for keyword in settings_of(debiasqa.run)]
    assert "lr" not in [keyword.name for keyword in settings_of(debiasqa.wrap)]
    assert settings_of(debiasqa.score) == settings_of(debiasqa.DebiasQAError) == []
