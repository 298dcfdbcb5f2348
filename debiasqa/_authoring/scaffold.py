"""Writing a new plugin package."""

from __future__ import annotations

import os
import re
from pathlib import Path
from string import Template

from debiasqa._plugins.discovery import installed
from debiasqa._shortcuts.registry import list_shortcuts
from debiasqa._util.errors import DebiasQAError
from debiasqa._util.files import atomic_folder
from debiasqa._util.validation import public

_TEMPLATES = Path(__file__).with_name("templates")
_FILES = {
    "pyproject.toml": "pyproject.toml.in",
    "README.md": "$kind-card.md.in",
    "$module/__init__.py": "$kind-code.py.in",
    "tests/test_$kind.py": "$kind-test.py.in",
}
"""Each file of the new package, and its template. The names are templates too."""


@public
def new_plugin(name: str, *, parent: str | os.PathLike[str] = ".", shortcut: bool = False) -> Path:
    """Write an installable package with a working plugin or shortcut, its card and its tests.

    Args:
        name: The name of the plugin and of the new folder. It starts with a letter, and may have a-z,
            digits, - and _.
        parent: The folder in which to make the new one.
        shortcut: Whether to write a shortcut instead of a plugin.

    Returns:
        The new folder, which `pip install -e` installs.

    Example:
        ```python
        folder = debiasqa.new_plugin("headstart")
        ```
    """
    kind = "shortcut" if shortcut else "plugin"
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise DebiasQAError(
            f"'{name}' cannot name a {kind}. Start with a letter, and use a-z, digits, - and _."
        )
    shortcut_names = [described["name"] for described in list_shortcuts()]
    if name in ("none", "plugins") or name in installed() or name in shortcut_names:
        raise DebiasQAError(f"The name '{name}' is taken. Choose another.")
    folder = Path(parent, name)
    if folder.exists():
        raise DebiasQAError(f"{folder} already exists. Choose another name, or move it away.")
    words = re.split("[-_]", name)
    values = {
        "name": name,
        "module": "_".join(["debiasqa", *words]),
        "cls": "".join(word.capitalize() for word in words) + ("Shortcut" if shortcut else "Method"),
        "kind": kind,
    }
    with atomic_folder(folder) as draft:
        for target, source in _FILES.items():
            path = draft / Template(target).substitute(values)
            path.parent.mkdir(parents=True, exist_ok=True)
            text = (_TEMPLATES / Template(source).substitute(values)).read_text(encoding="utf-8")
            path.write_text(Template(text).substitute(values), encoding="utf-8")
    return folder
