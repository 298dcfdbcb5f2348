"""Taking a reasoning model's thinking out of its reply."""

from __future__ import annotations

import re

_NAME = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_MARKS = {
    rf"<{_NAME}>": rf"</{_NAME}>",
    r"\[THINK\]": r"\[/THINK\]",
    "◁think▷": "◁/think▷",
    r"<\|begin_of_thought\|>": r"<\|end_of_thought\|>",
    r"<\|channel>thought": r"<channel\|>",
    r"<\|channel\|>analysis": r"<\|channel\|>final<\|message\|>",
}
"""How each family of models opens and closes its thinking."""
_OPENING = re.compile("|".join(_MARKS), re.IGNORECASE)
_CLOSING = re.compile("|".join(_MARKS.values()), re.IGNORECASE)


def after_thinking(text: str) -> str:
    """Return the text that follows the last thinking. It is empty if the thinking never ends.

    A chat template may put the opening mark in the prompt, so a closing mark alone is enough.
    """
    rest = _CLOSING.split(text)[-1]
    return _OPENING.split(rest)[0].strip()
