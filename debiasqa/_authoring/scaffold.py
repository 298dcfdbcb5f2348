"""Writing a new plugin package."""

from __future__ import annotations

import os
import re
from pathlib import Path
from string import Template

from debiasqa._plugins.base import INTERFACE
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


@public
def new_plugin(name: str, *, parent: str | os.PathLike[str] = ".", shortcut: bool = False) -> Path:
    """Write an installable package with a working plugin or shortcut into the new folder `parent/name`."""
    kind = "shortcut" if shortcut else "plugin"
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise DebiasQAError(
            f"'{name}' cannot name a {kind}. Start with a letter, and use a-z, digits, - and _."
        )
    if name in ("none", "plugins", *installed(), *(one["name"] for one in list_shortcuts())):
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
        "interface": INTERFACE,
    }
    with atomic_folder(folder) as draft:
        for target, source in _FILES.items():
            path = draft / Template(target).substitute(values)
            path.parent.mkdir(parents=True, exist_ok=True)
            text = (_TEMPLATES / Template(source).substitute(values)).read_text(encoding="utf-8")
            path.write_text(Template(text).substitute(values), encoding="utf-8")
    return folder
